"""What `patients study` found: learning curves, model sizes and stability, by criterion."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.face import command
from cytorule.findings import Finding, messages
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.numerics.lasso.stability import dice, empty_pairs, nogueira
from cytorule.patients.commands.study.planning import (
    USUAL_ACCURACIES,
    USUAL_MARGINS,
    Curve,
    ForAccuracy,
    ForMargin,
)
from cytorule.patients.methods.lasso import CRITERION_TITLES, Lasso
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
ACCURACY_MEASURES = ("error", "auc")  # the others describe a selection of features
NOTES = {
    "dice": "Random sets of k features out of P score about k / P, so large models look stable.",
    "nogueira": "0 by chance and 1 for identical sets. Large shares overlap, which makes them agree more.",
}


def title(criterion: str) -> str:
    """Return what tables and figures call a criterion."""
    return "Default method" if criterion == DEFAULT else CRITERION_TITLES[criterion]


@dataclass(frozen=True, eq=False)
class StudyResult(FolderResult):
    """Each model was trained on a stratified draw of whole subjects, and tested on all other samples.

    Attributes
    ----------
    positive, samples, tubes
        The label that was detected, the size of the study, and its tubes (none for a feature table).
    names, kinds
        The lasso's features, and their kinds (none for a feature table).
    default_features, default_kinds
        The number and the kinds of the default method's features.
    criteria, lasso
        What was compared, and the settings that the lasso's criteria share.
    shares, sizes
        The shares of the subjects that were trained on, and the mean number of samples in each.
    subjects, training_subjects, commonest
        The number of subjects in all and at each share, and the share of samples in the larger class.
    accuracy, margin
        What the user wants to plan for, if anything.
    errors, aucs
        Shares by draws by criteria.
    at_end
        Shares by draws by criteria: whether the smallest penalty of the grid was chosen.
    chosen
        Shares by draws by criteria by features: whether the feature was selected.
    notes
        Findings about the sheet, its files and the shares.
    """

    positive: str
    samples: int
    tubes: tuple[Tube, ...]
    names: tuple[str, ...]
    kinds: tuple[str, ...]
    default_features: int
    default_kinds: tuple[str, ...]
    criteria: tuple[str, ...]
    lasso: Lasso
    shares: Floats
    sizes: Floats
    subjects: int
    training_subjects: Ints
    commonest: float
    accuracy: float | None
    margin: float | None
    errors: Floats
    aucs: Floats
    at_end: Mask
    chosen: Mask
    notes: tuple[Finding, ...]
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
        selects_features = np.array(self.criteria) != DEFAULT
        for name, values in self._selection_curves().items():
            curves[name] = np.where(selects_features, values, np.nan)
        return curves

    def _selection_curves(self) -> dict[str, Floats]:
        counts = self.chosen.sum(axis=3)
        curves = {"features": counts.mean(axis=1), "features_sd": counts.std(axis=1, ddof=1)}
        shape = (len(self.shares), len(self.criteria))
        for name in ("dice", "dice_empty_pairs", "nogueira", "nogueira_se"):
            curves[name] = np.empty(shape)
        for row, column in np.ndindex(shape):
            selections = self.chosen[row, :, column]  # draws by features
            curves["dice"][row, column] = dice(selections)
            curves["dice_empty_pairs"][row, column] = empty_pairs(selections)
            curves["nogueira"][row, column], curves["nogueira_se"][row, column] = nogueira(selections)
        curves["at_grid_end"] = self.at_end.mean(axis=1)
        return curves

    @property
    def planned_for(self) -> str:
        """The criterion whose curve the plan rests on. Taking the best of them would be taking its luck too."""
        return DEFAULT if DEFAULT in self.criteria else self.criteria[0]

    @cached_property
    def curve(self) -> Curve:
        errors = self.curves["error"][:, self.criteria.index(self.planned_for)]
        return Curve(self.training_subjects, errors, self.subjects)

    def for_accuracies(self) -> list[ForAccuracy]:
        return [
            self.curve.for_accuracy(each) for each in ([self.accuracy] if self.accuracy else USUAL_ACCURACIES)
        ]

    def for_margins(self) -> list[ForMargin]:
        return [self.curve.for_margin(each) for each in ([self.margin] if self.margin else USUAL_MARGINS)]

    def _plan(self) -> Table:
        rows = [[f"An accuracy of {100 * each.accuracy:g}%", each.answer()] for each in self.for_accuracies()]
        rows += [
            [f"An interval of ±{100 * each.margin:g} points", each.answer()] for each in self.for_margins()
        ]
        reached = self.curve.reached
        note = (
            f"{title(self.planned_for)}: {percent(reached.value)} right with {self.training_subjects[-1]} training "
            f"subjects (95% interval {percent(reached.lower)} to {percent(reached.upper)}). Always calling the larger "
            f"class gets {percent(self.commonest)}. An interval for sensitivity counts only the cases."
        )
        return Table(
            "plan", "How many subjects it would take", ["Wanted", "Takes"], rows, note=note, brief=True
        )

    def headline(self) -> str:
        sentences, answers = [], [f"{wanted} takes {answer}." for wanted, answer in self._plan().rows]
        if self.accuracy:
            sentences.append(answers[0])
        if self.accuracy and self.accuracy <= self.commonest:
            sentences.append(f"Always calling the larger class already gets {percent(self.commonest)}.")
        if self.margin:
            sentences.append(answers[-1])
        sentences.append(
            f"Detecting {self.positive} in {self.samples} samples, over {self.draws} draws a share."
        )
        sentences.append(self._best_at(0))
        if len(self.shares) > 1:
            sentences.append(self._best_at(len(self.shares) - 1))
        return " ".join(sentences)

    def _best_at(self, row: int) -> str:
        """Return a sentence on the criteria with the lowest error at one share. Errors that print alike tie."""
        errors = self.curves["error"][row]
        lowest = percent(errors.min())
        best = [column for column, error in enumerate(errors) if percent(error) == lowest]
        names = joined(title(self.criteria[column]) for column in best)
        verdict = f"{lowest} for {names}" if len(best) == len(errors) else f"lowest for {names}, at {lowest}"
        aucs = self.curves["auc"][row, best]
        least, most = f"{aucs.min():.3f}", f"{aucs.max():.3f}"
        auc = least if least == most else f"{least} to {most}"
        return f"With {self.sizes[row]:.0f} training samples the held-out error is {verdict} (AUC {auc})."

    def findings(self) -> list[Finding]:
        message = (
            "Every draw reuses this one cohort, and the best of several methods is partly lucky. For a "
            f"figure with an interval, run {command('patients fit')}."
        )
        findings = [*self.notes, Finding("one_cohort", "note", message)]
        shares_at_end = zip(self.criteria, self.at_end.mean(axis=(0, 1)), strict=True)
        at_end = [
            f"{title(criterion)} in {percent(share)}" for criterion, share in shares_at_end if share > 0
        ]
        if at_end:
            message = (
                f"The smallest λ of the grid, all but no penalty, was chosen by {listing(at_end)} of draws."
            )
            findings.append(Finding("smallest_penalty", "note", message))
        return findings

    def tables(self) -> list[Table]:
        return [
            *(self._table(name) for name in MEASURES if not np.isnan(self.curves[name]).all()),
            self._plan(),
        ]

    def criteria_with(self, measure: str) -> list[int]:
        """Return the indices of the criteria that a measure applies to."""
        return [
            column
            for column, criterion in enumerate(self.criteria)
            if criterion != DEFAULT or measure in ACCURACY_MEASURES
        ]

    def _table(self, measure: str) -> Table:
        shown = self.criteria_with(measure)
        titles = [title(self.criteria[column]) for column in shown]
        rows = np.column_stack([self.shares, self.sizes, self.curves[measure][:, shown]])
        layout = "{:.1f}" if measure.startswith("features") else "{:.3f}"
        return Table(
            key=measure,
            title=MEASURES[measure],
            columns=["Training share", "Samples", *titles],
            rows=[_none_for_nan(row) for row in rows],
            formats={"Training share": percent, **dict.fromkeys(titles, layout.format)},
            note=NOTES.get(measure, ""),
            brief=measure in ACCURACY_MEASURES,
        )

    def rows(self) -> list[list[Any]]:
        """Return study.csv: the headings, then a row per share and criterion."""
        rows: list[list[Any]] = [["share", "training_samples", "criterion", *self.curves]]
        for row, share in enumerate(self.shares.tolist()):
            for column, criterion in enumerate(self.criteria):
                measures = np.array([curve[row, column] for curve in self.curves.values()])
                rows.append([share, float(self.sizes[row]), criterion, *_none_for_nan(measures)])
        return rows

    def selection_rows(self) -> list[list[Any]]:
        """Return selected.csv: the headings, then how often each feature was selected, if ever."""
        frequency = self.frequency
        rows: list[list[Any]] = [["share", "criterion", "feature", "frequency"]]
        for row, column, feature in np.argwhere(frequency):
            share, how_often = float(self.shares[row]), float(frequency[row, column, feature])
            rows.append([share, self.criteria[column], self.names[feature], how_often])
        return rows

    def contents(self) -> dict[str, bytes]:
        return {"study.csv": csv_bytes(self.rows()), "selected.csv": csv_bytes(self.selection_rows())}

    def fields(self) -> dict[str, Any]:
        headings, *rows = self.rows()
        return {
            "positive": self.positive,
            "draws": self.draws,
            "results": [dict(zip(headings, row, strict=True)) for row in rows],
            "plan": {
                "criterion": self.planned_for,
                "accuracy": [asdict(each) for each in self.for_accuracies()],
                "margin": [asdict(each) for each in self.for_margins()],
            },
            "notes": messages(self.findings()),
        }


def _none_for_nan(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else float(value) for value in values]
