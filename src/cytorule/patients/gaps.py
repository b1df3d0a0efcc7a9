"""Missing values in a feature table, which are filled in with the training samples' medians."""

from typing import Self

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats


class Gaps(Struct, frozen=True):
    """How to fill in a sample's missing values.

    Attributes
    ----------
    fill
        Each feature's median in training, or 0 if no training sample has it.
    most
        The most values that a training sample lacked. The held-out figures say nothing about a sample that
        lacks more, so it gets no call.
    """

    fill: Floats
    most: int

    @classmethod
    def of(cls, training_values: Floats) -> Self:
        """Learn from samples by features, with NaN for each missing value."""
        missing = np.isnan(training_values)
        ascending = np.sort(training_values, axis=0)  # NaN sorts last; np.nanmedian is far slower
        known, columns = (~missing).sum(axis=0), np.arange(missing.shape[1])
        medians = (ascending[(known - 1) // 2, columns] + ascending[known // 2, columns]) / 2
        return cls(np.nan_to_num(medians), int(missing.sum(axis=1).max()))

    def filled(self, values: Floats) -> Floats:
        """Return samples by features, with no value missing."""
        return np.where(np.isnan(values), self.fill, values)


def filled_in(values: Floats) -> Floats:
    """Return values filled in from all samples, for checks that learn nothing and claim no accuracy."""
    return Gaps.of(values).filled(values) if np.isnan(values).any() else values
