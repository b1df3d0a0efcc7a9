"""Choosing one model from the path, by each of the criteria of Hassan et al. (2015)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import unknown
from cytorule.jit import summing_kernel
from cytorule.numerics.lasso import bee
from cytorule.numerics.lasso.path import LassoPath, solve
from cytorule.numerics.small_matrix import decay

CRITERIA = ("bee", "bee-general", "cv", "loo", "bic", "ebic")
LOG10_LAMBDAS = -np.arange(181) / 20  # the paper's grid: 0, −0.05, ..., −9
LAMBDAS = 10**LOG10_LAMBDAS
FACTORS_PER_LOG = 1000  # a product of this many factors of at most 2 cannot overflow


def standardise(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Return z-scores (divisor n), centres and scales. A constant column has scale 1 and z-scores of 0."""
    centre = X.mean(axis=0)
    Z = np.subtract(X, centre, order="C")
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(X))
    constant = scale <= 1e-12 * np.abs(centre)  # such a column varies by rounding error alone
    Z[:, constant], scale[constant] = 0, 1
    Z /= scale
    return Z, centre, scale


@dataclass(frozen=True, eq=False)
class Candidates:
    """The path over LAMBDAS on z-scored features, with the data it was fitted to."""

    X: Floats
    y: Mask
    alpha: float
    Z: Floats  # (X − centre) / scale
    centre: Floats
    scale: Floats
    path: LassoPath

    @classmethod
    def fit(cls, X: Floats, y: Mask, alpha: float = 1.0) -> Self:
        """Fit finite raw features to labels of both classes."""
        Z, centre, scale = standardise(X)
        return cls(X, y, alpha, Z, centre, scale, solve(Z, y, LAMBDAS, alpha))

    def scores(self, X: Floats) -> Floats:
        """Return log odds for rows of raw features, penalties by rows."""
        return self.path.scores((X - self.centre) / self.scale)

    def choose(self, criterion: str, folds: Sequence[Ints] = ()) -> "Selection":
        """Return the model at the criterion's minimum.

        "cv" and "loo" pool the errors over `folds`, which holds each sample's fold once per repeat; their
        ties go to the lower held-out deviance. Other ties go to the largest penalty.
        """
        if criterion in ("cv", "loo"):
            curve, deviance = np.mean([self._cross_validate(fold) for fold in folds], axis=0)
            ranking = np.lexsort((deviance, curve.round(12)))  # rounded, so that equal errors do tie
            return Selection(self, curve, int(ranking[0]))
        if criterion in ("bee", "bee-general"):
            estimator = bee.scaled_identity if criterion == "bee" else bee.general
            curve = estimator(self.Z, self.y, self.path.coefficients, self.path.intercepts)
        elif criterion in ("bic", "ebic"):
            curve = self._bic(extended=criterion == "ebic")
        else:
            raise unknown("criterion", criterion, CRITERIA, parameter="select")
        return Selection(self, curve, int(curve.argmin()))

    def _bic(self, *, extended: bool) -> Floats:
        """Return the BIC, deviance + k ln n, of each model with k features.

        The extended BIC adds 2γ ln C(P, k), with γ = ½ and P the number of features that vary.
        """
        k, width = self.path.sizes, np.count_nonzero(self.Z.any(axis=0))
        curve = _deviance(self.path.scores(self.Z), self.y) + k * np.log(len(self.y))
        if extended:
            return curve + gammaln(width + 1) - gammaln(k + 1) - gammaln(width - k + 1)
        return curve

    def _cross_validate(self, fold: Ints) -> tuple[Floats, Floats]:
        """Return the held-out error and deviance at each penalty, with scaling refitted in each fold."""
        scores = np.empty((len(LAMBDAS), len(self.y)))
        for number in np.unique(fold):
            held = fold == number
            y = self.y[~held]
            if y.any() and not y.all():
                scores[:, held] = self.fit(self.X[~held], y, self.alpha).scores(self.X[held])
            else:  # only one class is left to learn from, so every model predicts it
                scores[:, held] = 1.0 if y.any() else -1.0
        return ((scores > 0) != self.y).mean(axis=1), _deviance(scores, self.y)


def _deviance(scores: Floats, y: Mask) -> Floats:
    """Return −2 log-likelihood for each row of log odds."""
    deviance = np.zeros(len(scores))
    _add_deviance(scores, np.where(y, 1.0, -1.0), deviance)
    return deviance


@summing_kernel
def _add_deviance(scores: Floats, label: Floats, deviance: Floats) -> None:
    """Add 2 Σ log(1 + exp(−label × score)) to each row's deviance, where a label is ±1.

    Each term is (|score| − label × score) + 2 log(1 + exp(−|score|)). Logarithms are slow, so the second parts
    are multiplied together and share one.
    """
    for row in range(len(scores)):
        for start in range(0, len(label), FACTORS_PER_LOG):
            stop = start + FACTORS_PER_LOG
            some, labels = scores[row, start:stop], label[start:stop]
            wrong, product = 0.0, 1.0
            for i in range(len(some)):
                wrong += abs(some[i]) - labels[i] * some[i]
                product *= 1.0 + decay(some[i])
            deviance[row] += wrong + 2 * math.log(product)


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen model, on the z-scored scale. The minimum of `curve` is no estimate of its error."""

    candidates: Candidates
    curve: Floats  # the criterion at each of LAMBDAS
    index: int  # of the chosen penalty

    @property
    def centre(self) -> Floats:
        return self.candidates.centre

    @property
    def scale(self) -> Floats:
        return self.candidates.scale

    @property
    def coefficients(self) -> Floats:
        return self.candidates.path.coefficients[self.index].copy()

    @property
    def intercept(self) -> float:
        return float(self.candidates.path.intercepts[self.index])

    @property
    def log10_lambda(self) -> float:
        return float(LOG10_LAMBDAS[self.index])

    @property
    def at_end(self) -> bool:
        """Whether the criterion was still falling at the smallest penalty."""
        return self.index == len(LAMBDAS) - 1

    def scores(self, X: Floats) -> Floats:
        """Return the log odds of class 1 for rows of raw features."""
        return (X - self.centre) / self.scale @ self.coefficients + self.intercept
