"""What each criterion would choose on one cohort: figure 1 and tables 3 to 5 of Hassan et al. (2015)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints
from cytorule.findings import Finding
from cytorule.numerics.lasso.selection import CRITERIA, LOG10_LAMBDAS, Selection
from cytorule.numerics.roc import auc
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import Feature
from cytorule.patients.methods.lasso import CRITERION_TITLES, Lasso
from cytorule.result import Table

CV_REPEATS = 200  # to show how much cross-validation's choice depends on its folds


@dataclass(frozen=True, eq=False)
class LassoComparison:
    """The `chosen` model of two classes, beside the other criteria's. Those are fitted when first asked for."""

    chosen: Selection
    lasso: Lasso
    labels: Labels
    features: Sequence[Feature]
    seed: int

    @classmethod
    def of(cls, lasso: Lasso, values: Floats, labels: Labels, features: Sequence[Feature], seed: int) -> Self:
        """Return the comparison for the model that `lasso.fit_rule` gives with the same arguments."""
        chosen = lasso.choose(lasso.candidates(values, labels), labels, seed)
        return cls(chosen, lasso, labels, features, seed)

    @property
    def sizes(self) -> Ints:
        """The number of non-zero coefficients at each penalty."""
        return self.chosen.candidates.path.sizes

    @cached_property
    def selections(self) -> dict[str, Selection]:
        """What each criterion chooses, with its value at every penalty."""
        return {
            criterion: replace(self.lasso, select=criterion).choose(
                self.chosen.candidates, self.labels, self.seed
            )
            for criterion in CRITERIA
        }

    @cached_property
    def repeated_choices(self) -> Ints:
        """The index of the penalty that cross-validation chooses in each of CV_REPEATS repeats."""
        once = replace(self.lasso, select="cv", cv_repeats=1)

        def choose(repeat: int) -> int:
            return once.choose(self.chosen.candidates, self.labels, (self.seed, repeat)).index

        return np.array(parallel.run(choose, range(CV_REPEATS), label="Repeating cross-validation"))

    def findings(self) -> list[Finding]:
        """Return a warning if the chosen penalty is at either end of its range."""
        title = CRITERION_TITLES[self.lasso.select]
        if not self.chosen.coefficients.any():
            message = f"{title} chose the model with no features, which gives every sample the same call."
            return [Finding("no_features_selected", "warning", message, parameter="select")]
        if self.chosen.at_end:
            message = (
                f"{title} chose the smallest λ of the grid (log10 λ = {self.chosen.log10_lambda:g}). The model "
                "is all but unpenalised, so its coefficients and probabilities are more extreme than the data "
                "warrant."
            )
            return [Finding("smallest_penalty", "warning", message, parameter="select")]
        return []

    def tables(self) -> list[Table]:
        """Return the criteria's choices and their coefficients. This takes some 2,000 more fits."""
        return [self._choices_table(), self._coefficients_table()]

    def _choices_table(self) -> Table:
        rows = [
            [CRITERION_TITLES[criterion], *self._means_and_sds(np.array([selection.index]))]
            for criterion, selection in self.selections.items()
        ]
        rows.append([f"CV, {CV_REPEATS} repeats", *self._means_and_sds(self.repeated_choices)])
        columns = ["log10 λ", "SD of log10 λ", "Features", "SD of features", "Training AUC", "SD of AUC"]
        note = (
            f"The last row is the mean and SD over repeats of {self.lasso.cv_folds}-fold cross-validation. "
            "Training AUC is measured on the samples that were fitted, and says nothing of new ones."
        )
        return Table("criteria", "What each criterion chooses", ["Criterion", *columns], rows, note=note)

    def _means_and_sds(self, penalties: Ints) -> list[float | None]:
        """Return the mean and SD of log10 λ, of the model's size and of its AUC, over some penalties' indices."""
        candidates = self.chosen.candidates
        aucs = np.array(
            [auc(scores, candidates.y) for scores in candidates.path.scores(candidates.Z)[penalties]]
        )
        cells: list[float | None] = []
        for values in (LOG10_LAMBDAS[penalties], self.sizes[penalties], aucs):
            cells.append(float(values.mean()))
            cells.append(float(values.std(ddof=1)) if len(penalties) > 1 else None)
        return cells

    def _coefficients_table(self) -> Table:
        models = self.selections.values()
        coefficients = np.column_stack([model.coefficients for model in models])
        rows: list[list[object]] = [["", "Intercept", "", *(model.intercept for model in models)]]
        for feature, by_criterion in zip(self.features, coefficients.tolist(), strict=True):
            if any(by_criterion):
                cells = [None if coefficient == 0 else coefficient for coefficient in by_criterion]
                rows.append([feature.tube, " with ".join(feature.markers), feature.kind, *cells])
        columns = ["Tube", "Marker", "Feature", *(CRITERION_TITLES[name] for name in self.selections)]
        saved = CRITERION_TITLES[self.lasso.select]
        note = f"Log odds of {self.labels.classes[1]} per SD. The saved model is {saved}'s."
        return Table("criteria_coefficients", "Coefficients by tube and marker", columns, rows, note=note)
