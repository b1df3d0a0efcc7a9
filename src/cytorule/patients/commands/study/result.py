"""What `patients study` found: learning curves, model sizes and stability, by criterion."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.numerics.lasso.stability import dice, empty_pairs, nogueira
from cytorule.patients.methods.lasso import TITLES, Folding
from cytorule.patients.model import Tube
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import joined, listing, percent

DEFAULT = "default"  # stands among the criteria for the default method, which selects no features
MEASURES = {
    "error": "Held-out error",
    "auc": "Held-out AUC",
    "features": "Number of features",
    "features_sd": "SD of the number of features",
    "dice": "Dice stability",
    "nogueira": "Nogueira stability",
}
NOTES = {
    "dice": "Random sets of k features out of P score about k / P, so large models look stable.",
    "nogueira": "0 by chance and 1 for identical sets. Large shares overlap, which makes them agree more.",
}


def title(criterion: str) -> str:
    return "Default method" if criterion == DEFAULT else TITLES[criterion]


@dataclass(frozen=True, eq=False)
class StudyResult(FolderResult):
    """Each model was trained on a stratified draw of whole subjects, and tested on all other samples."""

    positive: str
    samples: int
    tubes: tuple[Tube, ...]  # none for a feature table, which has no kinds either
    names: tuple[str, ...]  # the lasso's features
    kinds: tuple[str, ...]
    default_width: int  # the number of the default method's features
    default_kinds: tuple[str, ...]
    criteria: tuple[str, ...]
    folding: Folding
    shares: Floats
    sizes: Floats  # the mean number of training samples at each share
    errors: Floats  # shares by draws by criteria, as are the next three
    aucs: Floats
    at_end: Mask  # the smallest λ of the grid was chosen
    chosen: Mask  # with a last axis for features
    notes: tuple[str, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients study"
    outputs: ClassVar[Mapping[str, Recogniser]] = {
        "study.csv": marked("^share,training_samples,"),
        "selected.csv": marked("^share,criterion,"),
    }

    @property
    def draws(self) -> int:
        return self.errors.shape[1]

    @property
    def frequency(self) -> Floats:
        """The share of draws that select a feature: shares by criteria by features."""
        return self.chosen.mean(axis=1)

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """Each measure as shares by criteria, NaN where undefined.

        A standard error (`_se`) is that of the random draws on this cohort, and not that of another cohort.
        """
        curves = {}
        for name, values in (("error", self.errors), ("auc", self.aucs)):
            curves[name] = values.mean(axis=1)
            curves[f"{name}_se"] = values.std(axis=1, ddof=1) / np.sqrt(self.draws)
        sets, counts = self.chosen.swapaxes(1, 2), self.chosen.sum(axis=3)
        agreement = np.array([[(dice(one), empty_pairs(one), *nogueira(one)) for one in row] for row in sets])
        selection = {"features": counts.mean(axis=1), "features_sd": counts.std(axis=1, ddof=1)}
        selection |= zip(
            ("dice", "dice_empty_pairs", "nogueira", "nogueira_se"), np.moveaxis(agreement, 2, 0), strict=True
        )
        selection["at_grid_end"] = self.at_end.mean(axis=1)
        selects = np.array(self.criteria) != DEFAULT
        return curves | {name: np.where(selects, values, np.nan) for name, values in selection.items()}

    def headline(self) -> str:
        sentences = [f"Detecting {self.positive} in {self.samples} samples, over {self.draws} draws a share."]
        for row in sorted({0, len(self.shares) - 1}):
            errors, aucs = self.curves["error"][row], self.curves["auc"][row]
            lowest = percent(errors.min())
            best = [k for k, error in enumerate(errors) if percent(error) == lowest]
            names = joined(title(self.criteria[k]) for k in best)
            verdict = (
                f"{lowest} for {names}" if len(best) == len(errors) else f"lowest for {names}, at {lowest}"
            )
            areas = " to ".join(dict.fromkeys(f"{area:.3f}" for area in (aucs[best].min(), aucs[best].max())))
            sentences.append(
                f"With {self.sizes[row]:.0f} training samples the held-out error is {verdict} (AUC {areas})."
            )
        return " ".join(sentences)

    def attention(self) -> list[str]:
        notes = [
            *self.notes,
            "Every draw reuses this one cohort, and the best of several methods is partly lucky. For a "
            "figure with an interval, run 'patients fit'.",
        ]
        ends = self.at_end.mean(axis=(0, 1))
        if often := [
            f"{title(c)} in {percent(end)}" for c, end in zip(self.criteria, ends, strict=True) if end >= 0.05
        ]:
            notes.append(
                f"The smallest λ of the grid, all but no penalty, was chosen by {listing(often)} of draws."
            )
        return notes

    def tables(self) -> list[Table]:
        return [self._table(name) for name in MEASURES if not np.isnan(self.curves[name]).all()]

    def _table(self, measure: str) -> Table:
        shown = [k for k, name in enumerate(self.criteria) if name != DEFAULT or measure in ("error", "auc")]
        titles = [title(self.criteria[k]) for k in shown]
        rows = np.column_stack([self.shares, self.sizes, self.curves[measure][:, shown]])
        layout = "{:.1f}" if measure.startswith("features") else "{:.3f}"
        return Table(
            measure,
            MEASURES[measure],
            ["Training share", "Samples", *titles],
            [_plain(row) for row in rows],
            {"Training share": percent, **dict.fromkeys(titles, layout.format)},
            NOTES.get(measure, ""),
            brief=measure in ("error", "auc"),
        )

    def rows(self) -> list[list[Any]]:
        """Return study.csv: a heading, then a row per share and criterion."""
        measures = np.stack(list(self.curves.values()), axis=2)
        return [["share", "training_samples", "criterion", *self.curves]] + [
            [float(self.shares[row]), float(self.sizes[row]), self.criteria[k], *_plain(measures[row, k])]
            for row, k in np.ndindex(measures.shape[:2])
        ]

    def selection_rows(self) -> list[list[Any]]:
        """Return selected.csv: a heading, then how often each feature was selected, if ever."""
        frequency = self.frequency
        return [["share", "criterion", "feature", "frequency"]] + [
            [float(self.shares[row]), self.criteria[k], self.names[j], float(frequency[row, k, j])]
            for row, k, j in np.argwhere(frequency)
        ]

    def contents(self) -> dict[str, bytes]:
        return {"study.csv": csv_bytes(self.rows()), "selected.csv": csv_bytes(self.selection_rows())}

    def fields(self) -> dict[str, Any]:
        heading, *rows = self.rows()
        results = [dict(zip(heading, row, strict=True)) for row in rows]
        return {"positive": self.positive, "draws": self.draws, "results": results, "notes": self.attention()}


def _plain(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else float(value) for value in values]
