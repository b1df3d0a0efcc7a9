"""A map from today's values to the training scale, channel by channel."""

from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, Mask, require
from cytorule.numerics.alignment import kernels
from cytorule.numerics.broken_lines import check_knots


class Correction(Struct, frozen=True):
    """In each channel, a cell that read `training[j, i]` in training reads `today[j, i]` now.

    Between and beyond these knots the map is straight. It always rises, so it keeps the order of the events.
    """

    today: Floats
    training: Floats

    def __post_init__(self) -> None:
        require(self.today.ndim == 2, "a correction needs a row of knots for each channel")
        check_knots(self.today, self.training)

    @classmethod
    def none(cls, channels: int) -> Self:
        """Return the correction that changes nothing."""
        knots = np.tile([0.0, 1.0], (channels, 1))
        return cls(knots, knots)

    @property
    def moved(self) -> Mask:
        """Whether each channel is changed at all."""
        return np.asarray((self.today != self.training).any(axis=1))

    def apply(self, values: Floats) -> Floats:
        """Return today's values, events by channels, on the training scale."""
        return self._mapped(values, self.today, self.training)

    def undo(self, values: Floats) -> Floats:
        """Return training values, events by channels, as they would read today."""
        return self._mapped(values, self.training, self.today)

    def partly(self, fraction: ArrayLike) -> Self:
        """Return this much of the correction, from 0 to 1: one fraction for all channels, or one for each."""
        fractions = np.asarray(fraction, dtype=np.float64).reshape(-1, 1)
        return type(self)(self.training + fractions * (self.today - self.training), self.training)

    def _mapped(self, values: Floats, given: Floats, wanted: Floats) -> Floats:
        require(values.ndim == 2 and values.shape[1] == len(given), f"{len(given)} channels are needed")
        return kernels.mapped(np.ascontiguousarray(values, dtype=np.float64), given, wanted)[0]
