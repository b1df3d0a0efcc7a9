"""The rules that score a cell from its scaled values. A high score means keep.

Scores are summed in a fixed order, event by event, so they never depend on the block an event came in.
"""

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, require
from cytorule.classifiers.scores import Blend, Gaussians, LinearScores
from cytorule.numerics import scoring

CHUNK = 1024  # events whose hidden layers stay in the processor's cache


def _checked(X: Floats, width: int) -> Floats:
    require(X.ndim == 2 and X.shape[1] == width, f"the rule needs {width} channels")
    return np.ascontiguousarray(X, dtype=np.float64)


class LinearRule(Struct, frozen=True, tag="linear"):
    """For two classes: `weights · x + intercept`, the log likelihood ratio of wanted to unwanted."""

    weights: Floats
    intercept: float

    def __post_init__(self) -> None:
        require(self.weights.ndim == 1 and self.weights.size, "a linear rule needs a weight per channel")

    @property
    def width(self) -> int:
        return len(self.weights)

    def score(self, X: Floats) -> Floats:
        return scoring.linear(_checked(X, self.width), self.weights, self.intercept)


class RiskRule(Struct, frozen=True, tag="risk"):
    """For any number of classes: the log of the least risk of discarding over the least risk of keeping.

    Each row of `keeping` and `discarding` is a call that keeps or discards the cell, and holds what that call
    costs for each true class, times the class's prior. Its risk is that row times the classes' likelihoods.
    With two classes the score is their log likelihood ratio.
    """

    likelihoods: LinearScores | Gaussians | Blend
    keeping: Floats
    discarding: Floats

    def __post_init__(self) -> None:
        for calls in (self.keeping, self.discarding):
            require(
                calls.size and calls.shape[1:] == self.likelihoods.shape[1:], "a cost per class is needed"
            )
            require(np.all(calls >= 0) and np.all(calls.sum(axis=1) > 0), "costs must be positive")

    @property
    def width(self) -> int:
        return self.likelihoods.shape[0]

    def log_likelihoods(self, X: Floats) -> Floats:
        """Return events by classes, up to a constant for each event."""
        X = _checked(X, self.width)
        return np.concatenate([self.likelihoods(X[i : i + CHUNK]) for i in range(0, max(len(X), 1), CHUNK)])

    def score(self, X: Floats) -> Floats:
        logs = self.log_likelihoods(X)
        return scoring.least_risk(logs, self.discarding) - scoring.least_risk(logs, self.keeping)
