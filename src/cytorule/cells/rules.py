"""The rules that score a cell from its scaled values. A high score means keep.

Scores are summed in a fixed order, event by event, so they never depend on the block an event came in.
"""

import math

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, require
from cytorule.classifiers.scores import ClassScores
from cytorule.numerics.scoring import kernels

CHUNK = 2**15  # events scored at a time: few enough for their class scores to stay in the CPU's cache


def _checked(values: Floats, width: int) -> Floats:
    require(values.ndim == 2 and values.shape[1] == width, f"the rule needs {width} channels")
    return np.ascontiguousarray(values, dtype=np.float64)


class LinearRule(Struct, frozen=True, tag="linear"):
    """For two classes: `weights · x + intercept`, the log likelihood ratio of wanted to unwanted."""

    weights: Floats
    intercept: float

    def __post_init__(self) -> None:
        require(self.weights.ndim == 1 and self.weights.size, "a linear rule needs a weight per channel")

    @property
    def width(self) -> int:
        return len(self.weights)

    def score(self, values: Floats) -> Floats:
        return kernels.linear(_checked(values, self.width), self.weights, self.intercept)


class RiskRule(Struct, frozen=True, tag="risk"):
    """For any number of classes: the log of the least risk of discarding over the least risk of keeping.

    A call is one verdict on a cell: "keep" or "discard", or with a cost matrix the name of a class. `keeping`
    has a row for each call that keeps the cell, and `discarding` for each other call. A row holds what the call
    costs for each true class, times that class's prior. The call's risk is the row times the likelihoods.
    With two classes the score is their log likelihood ratio.
    """

    likelihoods: ClassScores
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

    def log_likelihoods(self, values: Floats) -> Floats:
        """Return events by classes, up to a constant for each event."""
        return np.concatenate([self.likelihoods(chunk) for chunk in self._chunks(values)])

    def score(self, values: Floats) -> Floats:
        return np.concatenate(
            [
                _least_risk(logs, self.discarding) - _least_risk(logs, self.keeping)
                for logs in map(self.likelihoods, self._chunks(values))
            ]
        )

    def _chunks(self, values: Floats) -> list[Floats]:
        return np.split(_checked(values, self.width), range(CHUNK, len(values), CHUNK))


def _least_risk(logs: Floats, calls: Floats) -> Floats:
    """With one call that is wrong for one class, as in any rule of two classes, no exponential is needed."""
    if np.count_nonzero(calls) == 1:
        return logs[:, calls.argmax()] + math.log(calls.max())
    return kernels.least_risk(logs, calls)
