"""The result of `cells stability`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.stability.resampling import (
    DISCRIMINANT,
    EQUAL_PRIORS,
    RULES,
    TEST_SHARE,
    Refits,
    scenario_names,
)
from cytorule.face import command
from cytorule.findings import Finding, messages
from cytorule.gating import Population
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.labelled.events import Events, cells_of
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import joined, listing, percent

# A rule counts as stable if, in 9 replicates of 10, its error rates are this close to the main mixture's.
# Two percentage points of yield or leak would seldom change a decision about a sort.
STABLE_WITHIN = 0.02
STABLE_SHARE = 0.9  # of the replicates: not all, so that one unlucky draw does not decide
# Drawing this many times a pool takes nearly all of its cells (86%), so that replicates hardly differ.
OVERDRAWN = 2

SPREAD_COLUMNS = ("Mean", "SD", "Least", "Most")


def _spread(values: Floats) -> dict[str, float]:
    return {
        "mean": float(values.mean()),
        "sd": float(values.std(ddof=1)),
        "min": float(values.min()),
        "max": float(values.max()),
    }


@dataclass(frozen=True)
class Stability(FolderResult):
    """How linear rules vary when they are refitted to mixtures of the cells.

    Attributes
    ----------
    shown
        A random draw of the cells, for dot plots.
    wanted, rare
        Whether each class is kept, and whether it is on the rarer side of the mixture.
    sizes, main
        The cells of each class in the main mixture, and the rules fitted to it.
    scarce
        The rules fitted to further mixtures, by their number of rare cells.
    saturated
        The number of saturated events, which were never drawn.
    """

    shown: Events = field(repr=False)
    preprocessing: Preprocessing = field(repr=False)
    parent: Population | None = field(repr=False)
    wanted: Mask
    rare: Mask
    sizes: Ints
    cost: float
    main: Refits = field(repr=False)
    scarce: dict[int, Refits] = field(repr=False)
    saturated: int
    input_findings: tuple[Finding, ...]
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
        return scenario_names(self.cost)

    def rates(self, refits: Refits) -> dict[str, Floats]:
        """Return wanted cells "lost", unwanted cells kept ("leak") and every "error", as replicates by scenarios.

        Classes are pooled by their numbers in the main mixture.
        """
        weights = {
            "lost": np.where(self.wanted, self.sizes, 0),
            "leak": np.where(self.wanted, 0, self.sizes),
            "error": self.sizes,
        }
        return {name: refits.errors @ (weight / weight.sum()) for name, weight in weights.items()}

    def _lost_and_leak(self, refits: Refits) -> tuple[Floats, Floats]:
        """Return both rates of the discriminant at equal priors, by replicate."""
        rates = self.rates(refits)
        return rates["lost"][:, EQUAL_PRIORS], rates["leak"][:, EQUAL_PRIORS]

    def gap(self, refits: Refits) -> float:
        """Return how far loss or leak at equal priors lies from the main mixture's, in 9 replicates of 10.

        Both were tested on the same cells, so little of the difference is the luck of the test.
        """
        lost, leak = self._lost_and_leak(refits)
        main_lost, main_leak = self._lost_and_leak(self.main)
        return float(np.quantile(np.maximum(abs(lost - main_lost), abs(leak - main_leak)), STABLE_SHARE))

    @property
    def _pools(self) -> Floats:
        """The number of cells of each class that a replicate draws from."""
        return (1 - TEST_SHARE) * self.shown.totals.sum(axis=0)

    @property
    def _judged(self) -> list[int]:
        """The numbers of rare cells whose stability can be judged.

        A draw larger than its pool repeats the same cells, and so agrees with the main mixture regardless.
        """
        return [count for count in self.scarce if count <= round(self._pools[self.rare].sum())]

    @property
    def fewest_stable(self) -> int | None:
        """The fewest rare cells at which, and at every larger number judged, the discriminant is stable."""
        unstable = [count for count in self._judged if self.gap(self.scarce[count]) > STABLE_WITHIN]
        return min((count for count in self._judged if count > max(unstable, default=0)), default=None)

    def _rare_name(self) -> str:
        return self.shown.named(
            self.rare, "wanted cells" if self.wanted[self.rare].all() else "unwanted cells"
        )

    def headline(self) -> str:
        lost, leak = self._lost_and_leak(self.main)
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

    def findings(self) -> list[Finding]:
        found = list(self.input_findings)
        for name, size, pool in zip(self.shown.classes, self.sizes, self._pools, strict=True):
            if size > OVERDRAWN * pool:
                message = (
                    f"The {size:,} {cells_of([name])} of a mixture are drawn from only {pool:,.0f}, so the study "
                    "cannot show what more cells would gain."
                )
                found.append(Finding("small_pool", "warning", message, parameter="cells"))
        not_judged = [f"{count:,}" for count in self.scarce if count not in self._judged]
        if not_judged:
            message = (
                f"Stability with {joined(not_judged)} {self._rare_name()} cannot be judged: there are only "
                f"{self._pools[self.rare].sum():,.0f} to draw from."
            )
            found.append(Finding("small_pool", "warning", message, parameter="rare_cells"))
        if len(self.shown.samples) > 1:
            message = (
                f"The samples were pooled. For how a rule varies between samples, use {command('cells fit')}."
            )
            found.append(Finding("samples_pooled", "note", message))
        if self.saturated:
            message = f"{self.saturated:,} saturated events were never drawn, but count in the error rates."
            found.append(Finding("saturated_events", "note", message))
        separated = self.main.separated.sum()
        if separated:
            message = f"The classes were separated in {separated} mixtures; those logistic fits are Firth's."
            found.append(Finding("classes_separated", "note", message))
        return found

    def tables(self) -> list[Table]:
        return [self._errors(), self._scarcity(), self._coefficients(), self.preprocessing.table()]

    def _errors(self) -> Table:
        classes = self.shown.classes
        rates = {}  # by kind of error: replicates by scenarios
        for label, name in enumerate(classes):
            fate = "lost" if self.wanted[label] else "kept"
            rates[f"{cells_of([name])} {fate}"] = self.main.errors[:, :, label]
        rates["all errors"] = self.rates(self.main)["error"]
        rows = [
            [scenario, kind, *_spread(rate[:, index]).values()]
            for index, scenario in enumerate(self.scenarios)
            for kind, rate in rates.items()
        ]
        mixture = listing(
            f"{size:,} {cells_of([name])}" for size, name in zip(self.sizes, classes, strict=True)
        )
        note = f"Mixtures of {mixture}. The cost is that of getting {self._rare_name()} wrong."
        columns, formats = ["Rule", "Error", *SPREAD_COLUMNS], dict.fromkeys(SPREAD_COLUMNS, percent)
        return Table("errors", "Errors on cells not drawn", columns, rows, formats, note, brief=True)

    def _scarcity(self) -> Table:
        rows = []
        for count, refits in self.scarce.items():
            row: list[float] = [count]
            for values in (refits.distances, *self._lost_and_leak(refits)):
                row += [values.mean(), values.std(ddof=1)]
            rows.append([*row, self.gap(refits), *refits.areas.mean(axis=0)])
        shares = ["Lost", "SD of lost", "Leak", "SD of leak", "Gap from main"]
        columns = ["Cells", "D²", "SD of D²", *shares, "AUC", "Logistic AUC"]
        note = (
            "The discriminant at equal priors. In 9 replicates of 10, loss and leak were within the gap of "
            f"the main mixture's; stable means within {100 * STABLE_WITHIN:g} points."
        )
        title = f"With other numbers of {self._rare_name()}"
        return Table("rare", title, columns, rows, dict.fromkeys(shares, percent), note, brief=bool(rows))

    def _terms(self, refits: Refits, rule: int) -> list[tuple[str, Floats]]:
        """Return the name of each of a rule's figures, with its value in every replicate."""
        slopes = zip(self.preprocessing.names, refits.coefficients[:, rule].T, strict=True)
        return [("Constant", refits.intercepts[:, rule]), *slopes, ("AUC", refits.areas[:, rule])]

    def _coefficients(self) -> Table:
        rows: list[list[Any]] = [[RULES[DISCRIMINANT], "D²", *_spread(self.main.distances).values()]]
        for rule, name in enumerate(RULES):
            rows += [[name, term, *_spread(values).values()] for term, values in self._terms(self.main, rule)]
        note = "Coefficients apply to compensated, scaled values. A high score means keep."
        return Table("coefficients", "Coefficients", ["Rule", "Term", *SPREAD_COLUMNS], rows, note=note)

    def contents(self) -> dict[str, bytes]:
        return {f"{table.key}.csv": csv_bytes([table.columns, *table.rows]) for table in self.tables()}

    def fields(self) -> dict[str, Any]:
        scarce = [
            {"cells": count, "gap": self.gap(refits), **self._fields_of(refits)}
            for count, refits in self.scarce.items()
        ]
        return {
            "replicates": self.replicates,
            "cells": dict(zip(self.shown.classes, self.sizes.tolist(), strict=True)),
            **self._fields_of(self.main),
            "rare": scarce,
            "fewest_stable": self.fewest_stable,
            "attention": messages(self.findings()),
        }

    def _fields_of(self, refits: Refits) -> dict[str, Any]:
        rates = self.rates(refits)
        errors = {
            scenario: {name: _spread(rate[:, index]) for name, rate in rates.items()}
            for index, scenario in enumerate(self.scenarios)
        }
        terms = {
            name: {term: _spread(values) for term, values in self._terms(refits, rule)}
            for rule, name in enumerate(RULES)
        }
        return {"d2": _spread(refits.distances), "errors": errors, **terms}
