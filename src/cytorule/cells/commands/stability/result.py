"""What `cells stability` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.gating import Population
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.labelled.events import Events, cells_of
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import joined, listing, percent

TESTED = 0.3  # of each class, set aside anew in each replicate
STEADY = 0.02  # how far an error rate may differ, in 9 replicates of 10, for a rule to count as stable
RULES = ("discriminant", "logistic")
SPREAD = ("Mean", "SD", "Least", "Most")


@dataclass(frozen=True)
class Refits:
    """Rules fitted to one kind of mixture. Replicates run along the first axis of each array.

    `X @ coefficients + intercept` is the log odds of wanted to unwanted: at equal priors for the
    discriminant, and at the mixture's frequencies for logistic regression.
    """

    coefficients: Floats  # then by `RULES` and by channel
    intercepts: Floats  # then by `RULES`
    distances: Floats  # D²
    errors: Floats  # then by scenario and class: the share of cells set aside that went the wrong way
    areas: Floats  # then by `RULES`: the AUC on cells set aside
    separated: Mask  # the logistic fit is Firth's


def _spread(values: Floats) -> dict[str, float]:
    figures = values.mean(), values.std(ddof=1), values.min(), values.max()
    return dict(zip(("mean", "sd", "min", "max"), map(float, figures), strict=True))


@dataclass(frozen=True)
class Stability(FolderResult):
    """Refits to mixtures of `sizes` cells per class, and to `scarce` ones with fewer `rare` cells."""

    shown: Events = field(repr=False)
    preprocessing: Preprocessing = field(repr=False)
    parent: Population | None = field(repr=False)
    sizes: Ints
    rare: Mask  # by class
    cost: float
    main: Refits = field(repr=False)
    scarce: dict[int, Refits] = field(repr=False)
    saturated: int  # events that were never drawn
    notes: tuple[str, ...]
    provenance: Provenance

    command: ClassVar[str] = "cells stability"
    outputs: ClassVar[Mapping[str, Recogniser]] = {
        "errors.csv": marked("^Rule,Error,"),
        "rare.csv": marked("^Cells,D²,"),
        "coefficients.csv": marked("^Rule,Term,"),
        "channels.csv": marked("^Channel,Scale,"),
    }

    @property
    def replicates(self) -> int:
        return len(self.main.distances)

    @property
    def scenarios(self) -> tuple[str, ...]:
        costly = f"frequency priors, {self.cost:g}:1 cost"
        return (
            "equal priors",
            "frequency priors",
            costly,
            "logistic, frequency priors",
            "logistic, equal priors",
        )

    def rates(self, refits: Refits) -> dict[str, Floats]:
        """Return wanted cells lost, unwanted cells kept and all errors, as replicates by scenarios."""
        wanted = self.shown.wanted
        weights = {"lost": self.sizes * wanted, "leak": self.sizes * ~wanted, "error": self.sizes}
        return {name: refits.errors @ (weight / weight.sum()) for name, weight in weights.items()}

    def gap(self, refits: Refits) -> float:
        """Return how far loss or leak at equal priors lies from the main mixture's, in 9 replicates of 10.

        Both were tested on the same cells, so little of the difference is the luck of the test.
        """
        these, those = self.rates(refits), self.rates(self.main)
        gaps = [np.abs(these[name] - those[name])[:, 0] for name in ("lost", "leak")]
        return float(np.quantile(np.max(gaps, axis=0), 0.9))

    @property
    def _pools(self) -> Floats:
        """The cells of each class that a replicate draws from."""
        return (1 - TESTED) * self.shown.totals.sum(axis=0)

    @property
    def _judged(self) -> list[int]:
        """A larger draw than its pool repeats the same cells, and so agrees with the main mixture regardless."""
        return [count for count in self.scarce if count <= round(self._pools[self.rare].sum())]

    @property
    def fewest_stable(self) -> int | None:
        """The fewest rare cells at which, and at every larger number judged, the discriminant is stable."""
        unstable = max((count for count in self._judged if self.gap(self.scarce[count]) > STEADY), default=0)
        return min((count for count in self._judged if count > unstable), default=None)

    def _rare_name(self) -> str:
        return self.shown.named(
            self.rare, "wanted cells" if self.shown.wanted[self.rare].all() else "unwanted cells"
        )

    def headline(self) -> str:
        lost, leak, _ = (rate[:, 0] for rate in self.rates(self.main).values())
        text = (
            f"Over {self.replicates} mixtures, the discriminant at equal priors lost {percent(lost.mean())} "
            f"of wanted cells ({percent(lost.min())} to {percent(lost.max())}) and kept "
            f"{percent(leak.mean())} of unwanted cells ({percent(leak.min())} to {percent(leak.max())})."
        )
        if self.fewest_stable:
            return f"{text} It was stable with as few as {self.fewest_stable:,} {self._rare_name()}."
        if self._judged:
            return f"{text} It was not stable with {max(self._judged):,} {self._rare_name()}."
        return text

    def attention(self) -> list[str]:
        lines = list(self.notes)
        for name, size, pool in zip(self.shown.classes, self.sizes, self._pools, strict=True):
            if size > 2 * pool:
                lines.append(
                    f"The {size:,} {cells_of([name])} of a mixture are drawn from only {pool:,.0f}, so the study "
                    "cannot show what more cells would gain."
                )
        if beyond := [f"{count:,}" for count in self.scarce if count not in self._judged]:
            lines.append(
                f"Stability with {joined(beyond)} {self._rare_name()} cannot be judged: there are only "
                f"{self._pools[self.rare].sum():,.0f} to draw from."
            )
        if len(self.shown.samples) > 1:
            lines.append("The samples were pooled. For how a rule varies between samples, use `cells fit`.")
        if self.saturated:
            lines.append(
                f"{self.saturated:,} saturated events were never drawn, but count in the error rates."
            )
        if separated := int(self.main.separated.sum()):
            lines.append(
                f"The classes were separated in {separated} mixtures; those logistic fits are Firth's."
            )
        return lines

    def tables(self) -> list[Table]:
        return [self._errors(), self._scarcity(), self._coefficients(), self.preprocessing.table()]

    def _errors(self) -> Table:
        classes = zip(self.shown.classes, self.shown.wanted, strict=True)
        kinds = [f"{cells_of([name])} {'lost' if wanted else 'kept'}" for name, wanted in classes]
        rates = np.dstack([self.main.errors, self.rates(self.main)["error"]])
        rows = [
            [scenario, kind, *_spread(rates[:, s, k]).values()]
            for s, scenario in enumerate(self.scenarios)
            for k, kind in enumerate([*kinds, "all errors"])
        ]
        mixture = listing(
            f"{size:,} {cells_of([name])}" for size, name in zip(self.sizes, self.shown.classes, strict=True)
        )
        note = f"Mixtures of {mixture}. The cost is that of getting {self._rare_name()} wrong."
        columns = ["Rule", "Error", *SPREAD]
        return Table(
            "errors", "Errors on cells not drawn", columns, rows, dict.fromkeys(SPREAD, percent), note, True
        )

    def _scarcity(self) -> Table:
        rows = []
        for count, refits in self.scarce.items():
            lost, leak, _ = (rate[:, 0] for rate in self.rates(refits).values())
            pairs = [(values.mean(), values.std(ddof=1)) for values in (refits.distances, lost, leak)]
            rows.append([count, *np.ravel(pairs), self.gap(refits), *refits.areas.mean(axis=0)])
        shares = ["Lost", "SD of lost", "Leak", "SD of leak", "Gap from main"]
        columns = ["Cells", "D²", "SD of D²", *shares, "AUC", "Logistic AUC"]
        note = (
            "The discriminant at equal priors. In 9 replicates of 10, loss and leak were within the gap of "
            f"the main mixture's; stable means within {100 * STEADY:g} points."
        )
        title = f"With other numbers of {self._rare_name()}"
        return Table("rare", title, columns, rows, dict.fromkeys(shares, percent), note, bool(rows))

    def _terms(self, refits: Refits, rule: int) -> list[tuple[str, Floats]]:
        slopes = zip(self.preprocessing.names, refits.coefficients[:, rule].T, strict=True)
        return [("Constant", refits.intercepts[:, rule]), *slopes, ("AUC", refits.areas[:, rule])]

    def _coefficients(self) -> Table:
        rows: list[list[Any]] = [[RULES[0], "D²", *_spread(self.main.distances).values()]]
        for rule, name in enumerate(RULES):
            rows += [[name, term, *_spread(values).values()] for term, values in self._terms(self.main, rule)]
        note = "Coefficients apply to compensated, scaled values. A high score means keep."
        return Table("coefficients", "Coefficients", ["Rule", "Term", *SPREAD], rows, note=note)

    def _summary(self, refits: Refits) -> dict[str, Any]:
        rates = self.rates(refits)
        errors = {
            scenario: {name: _spread(rate[:, s]) for name, rate in rates.items()}
            for s, scenario in enumerate(self.scenarios)
        }
        terms = {
            name: {term: _spread(values) for term, values in self._terms(refits, rule)}
            for rule, name in enumerate(RULES)
        }
        return {"d2": _spread(refits.distances), "errors": errors, **terms}

    def contents(self) -> dict[str, bytes]:
        return {f"{table.key}.csv": csv_bytes([table.columns, *table.rows]) for table in self.tables()}

    def fields(self) -> dict[str, Any]:
        scarce = [
            {"cells": n, "gap": self.gap(fits), **self._summary(fits)} for n, fits in self.scarce.items()
        ]
        return {
            "replicates": self.replicates,
            "cells": dict(zip(self.shown.classes, self.sizes.tolist(), strict=True)),
            **self._summary(self.main),
            "rare": scarce,
            "fewest_stable": self.fewest_stable,
            "attention": self.attention(),
        }
