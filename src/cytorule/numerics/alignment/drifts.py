"""The ways in which a channel can drift.

Each way is a shape: how fast a cell at each point of the scale moves as that drift grows. A channel's drift is
a mix of the shapes, followed for one unit of time. Whatever the mix, cells then keep their order.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, check_shape, require
from cytorule.numerics.alignment import kernels
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.broken_lines import check_knots

# The shapes, and what an amount of 1 means.
GAIN = 0  # every raw value is multiplied by e
STAIN = 1  # the raw signal above the centre of the negative cells is multiplied by e
BRIGHT_STAIN = 2  # likewise above the top of the negative cells, which do not move at all
OFFSET = 3  # scaled values rise by the spread of a population
STRETCH = 4  # scaled distances from the negative cells are multiplied by e
SHAPES = 5

KNOTS = 41  # on five decades, a broken line through this many follows a gain to about 1% of the raw value
_STEP = 1e-4  # of the distance between knots, for the slope of a scale


class Scale(Protocol):
    """The map from a channel's raw values to those that are aligned, and back."""

    def forward(self, values: ArrayLike) -> Floats: ...
    def inverse(self, values: ArrayLike) -> Floats: ...


class Drifts(Struct, frozen=True):
    """The `shapes`, channels by shapes by knots, at evenly spaced knots from `low` to `high` in each channel."""

    low: Floats
    high: Floats
    shapes: Floats

    def __post_init__(self) -> None:
        require(self.low.ndim == 1 and self.low.size, "drifts need a range for each channel")
        check_shape("high", self.high, len(self.low))
        check_shape("shapes", self.shapes, len(self.low), SHAPES, KNOTS)
        check_knots(self.knots, self.knots)

    @property
    def knots(self) -> Floats:
        """Channels by knots."""
        return np.ascontiguousarray(np.linspace(self.low, self.high, KNOTS, axis=1))

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the shapes and their slopes at these values, each as events by channels by shapes."""
        return kernels.shapes_at(np.ascontiguousarray(values), self.low, self.high, self.shapes)

    def correction(self, amounts: Floats) -> Correction:
        """Return the correction for a drift by these amounts, which are channels by shapes."""
        speeds = np.einsum("js,jsk->jk", amounts, self.shapes)
        knots = self.knots
        return Correction(kernels.follow(knots, speeds), knots)


def possible_drifts(
    low: Floats, high: Floats, negatives: Floats, spreads: Floats, scales: Sequence[Scale] | None
) -> Drifts:
    """Return the drifts of channels whose values run from `low` to `high`.

    `negatives` has two rows, the centre and the top of the negative cells, and `spreads` is the standard deviation
    of a typical population. Without `scales` the values are taken as raw.
    """
    shapes = np.empty((len(low), SHAPES, KNOTS))
    for j, knots in enumerate(np.linspace(low, high, KNOTS, axis=1)):
        raw, (centre, top), slope = knots, negatives[:, j], np.ones(KNOTS)
        if scales is not None:
            step = _STEP * (knots[1] - knots[0])
            raw, (centre, top) = scales[j].inverse(knots), scales[j].inverse(negatives[:, j])
            slope = 2 * step / (scales[j].inverse(knots + step) - scales[j].inverse(knots - step))
        shapes[j, GAIN] = slope * raw
        shapes[j, STAIN] = slope * np.maximum(raw - centre, 0)
        shapes[j, BRIGHT_STAIN] = slope * np.maximum(raw - top, 0)
        shapes[j, OFFSET] = spreads[j]
        shapes[j, STRETCH] = knots - negatives[0, j]
    return Drifts(low, high, shapes)
