"""The method of Hassan et al. (2015) on a cohort, and the paper's account of one fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints
from cytorule.errors import CytoruleError
from cytorule.numerics.lasso.selection import CRITERIA, LOG10_LAMBDAS, Candidates, Selection
from cytorule.numerics.roc import auc
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import Feature
from cytorule.result import Table

SPREAD_REPEATS = 200  # of cross-validation, to show how much its choice depends on the folds
TITLES = {
    "bee": "BEE",
    "bee-general": "BEE (general)",
    "cv": "CV",
    "loo": "Leave-one-out",
    "bic": "BIC",
    "ebic": "EBIC",
}


@dataclass(frozen=True)
class Folding:
    """How "cv" divides the subjects: into `folds` stratified parts, afresh `repeats` times."""

    folds: int = 10
    repeats: int = 1

    def __post_init__(self) -> None:
        if self.folds < 2 or self.repeats < 1:
            raise CytoruleError(
                f"Cross-validation needs at least 2 folds and 1 repeat, not {self.folds} and {self.repeats}."
            )

    def deal(self, labels: Labels, criterion: str, seed: int | Sequence[int]) -> list[Ints]:
        """Return each sample's fold once per repeat, if the criterion needs folds."""
        if criterion != "cv":
            return [labels.subjects]
        rng = np.random.default_rng(seed)
        return [labels.folds(self.folds, rng) for _ in range(self.repeats)]


TENFOLD = Folding()


def fit_lasso(
    X: Floats, labels: Labels, *, select: str, alpha: float, seed: int, folding: Folding = TENFOLD
) -> Selection:
    """Z-score raw features, fit the path for the last of two classes, and choose a model by `select`."""
    return Candidates.fit(X, labels.y == 1, alpha).choose(select, folding.deal(labels, select, seed))


@dataclass(frozen=True, eq=False)
class LassoAccount:
    """Figure 1 and tables 3 to 5 of the paper, for one cohort. Each part is computed when first asked for."""

    chosen: Selection
    select: str
    labels: Labels
    features: Sequence[Feature]
    folding: Folding
    seed: int

    @property
    def log10_lambdas(self) -> Floats:
        return LOG10_LAMBDAS

    @property
    def sizes(self) -> Ints:
        """The number of non-zero coefficients at each penalty."""
        return self.chosen.candidates.path.sizes

    @cached_property
    def selections(self) -> dict[str, Selection]:
        """What each criterion chooses, with its curve along the path."""
        choose = self.chosen.candidates.choose
        return {name: choose(name, self.folding.deal(self.labels, name, self.seed)) for name in CRITERIA}

    @cached_property
    def repeated(self) -> Ints:
        """The position on the path that cross-validation chooses in each of SPREAD_REPEATS repeats."""
        task = partial(self._choose_once, Folding(self.folding.folds))
        return np.array(parallel.run(task, range(SPREAD_REPEATS), label="Repeating cross-validation"))

    def _choose_once(self, folding: Folding, repeat: int) -> int:
        return self.chosen.candidates.choose("cv", folding.deal(self.labels, "cv", (self.seed, repeat))).index

    def attention(self) -> list[str]:
        """Return what the reader must know about the choice of λ."""
        title = TITLES[self.select]
        if not self.chosen.coefficients.any():
            return [f"{title} chose the model with no features, which gives every sample the same call."]
        if self.chosen.at_end:
            return [
                f"{title} chose the smallest λ of the grid (log10 λ = {self.chosen.log10_lambda:g}). The model "
                "is all but unpenalised, so its coefficients and probabilities are more extreme than the data "
                "warrant."
            ]
        return []

    def tables(self) -> list[Table]:
        """Return the criteria's choices and their coefficients, which takes some 2,000 more paths."""
        return [self._choices(), self._coefficients()]

    def _choices(self) -> Table:
        rows = [[TITLES[name], *self._spread(np.array([one.index]))] for name, one in self.selections.items()]
        rows.append([f"CV, {SPREAD_REPEATS} repeats", *self._spread(self.repeated)])
        columns = ["log10 λ", "SD of log10 λ", "Features", "SD of features", "Training AUC", "SD of AUC"]
        note = (
            f"The last row is the mean and SD over repeats of {self.folding.folds}-fold cross-validation. "
            "Training AUC is measured on the samples that were fitted, and says nothing of new ones."
        )
        return Table("criteria", "What each criterion chooses", ["Criterion", *columns], rows, note=note)

    def _spread(self, indices: Ints) -> list[float | None]:
        fit = self.chosen.candidates
        areas = np.array([auc(scores, fit.y) for scores in fit.path.scores(fit.Z)[indices]])
        cells: list[float | None] = []
        for values in (LOG10_LAMBDAS[indices], self.sizes[indices], areas):
            cells += [float(values.mean()), float(values.std(ddof=1)) if len(indices) > 1 else None]
        return cells

    def _coefficients(self) -> Table:
        models = self.selections.values()
        weights = np.column_stack([model.coefficients for model in models])
        rows: list[list[object]] = [["", "Intercept", "", *(model.intercept for model in models)]]
        for feature, row in zip(self.features, weights.tolist(), strict=True):
            if any(row):
                marker = " with ".join(feature.markers) or feature.name
                rows.append([feature.tube, marker, feature.kind, *(weight or None for weight in row)])
        columns = ["Tube", "Marker", "Feature", *(TITLES[name] for name in self.selections)]
        note = f"Log odds of {self.labels.classes[1]} per SD. The saved model is {TITLES[self.select]}'s."
        return Table("criteria_coefficients", "Coefficients by tube and marker", columns, rows, note=note)


def describe(
    X: Floats,
    labels: Labels,
    features: Sequence[Feature],
    *,
    select: str,
    alpha: float,
    seed: int,
    folding: Folding = TENFOLD,
) -> LassoAccount:
    """Return the account of the model that `fit_lasso` gives for the same arguments."""
    chosen = fit_lasso(X, labels, select=select, alpha=alpha, seed=seed, folding=folding)
    return LassoAccount(chosen, select, labels, features, folding, seed)
