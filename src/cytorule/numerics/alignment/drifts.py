"""The ways in which a channel can drift.

Each way is a shape: how fast a cell at each point of the scale moves as that drift grows. A channel's drift is
a mix of the shapes, followed for one unit of time. Whatever the mix, cells then keep their order.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, check_shape, require
from cytorule.numerics.alignment import kernels
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.shapes import BRIGHT_STAIN, GAIN, OFFSET, SHAPES, STAIN, STRETCH
from cytorule.numerics.broken_lines import check_knots

KNOTS = 41  # on five decades, a broken line through this many follows a gain to about 1% of the raw value
FARTHEST = 100  # times a channel's range: wilder values are pulled in to this
_RIDGE = 1e-3
_STEP = 1e-4  # of the space between knots, for slopes by finite differences


class Scale(Protocol):
    """The map from a channel's raw values to those that are aligned, and back."""

    def forward(self, values: ArrayLike) -> Floats: ...
    def inverse(self, values: ArrayLike) -> Floats: ...


class Drifts(Struct, frozen=True, dict=True):
    """The `shapes`, channels by shapes by knots, at evenly spaced knots from `low` to `high` in each channel."""

    low: Floats
    high: Floats
    shapes: Floats

    def __post_init__(self) -> None:
        require(self.low.ndim == 1 and self.low.size, "drifts need a range for each channel")
        check_shape("high", self.high, len(self.low))
        check_shape("shapes", self.shapes, len(self.low), SHAPES, KNOTS)
        check_knots(self.knots, self.knots)

    @cached_property
    def knots(self) -> Floats:
        """Channels by knots."""
        return self.low[:, None] + np.outer(self.high - self.low, np.arange(KNOTS) / (KNOTS - 1))

    def pulled_in(self, values: Floats) -> Floats:
        """Return events without wild values, which could overflow."""
        reach = FARTHEST * (self.high - self.low)
        return values.clip(self.low - reach, self.high + reach)

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the shapes and their slopes at these values, each as events by channels by shapes."""
        return kernels.shapes_at(np.ascontiguousarray(values), self.low, self.high, self.shapes)

    def correction(self, amounts: Floats) -> Correction:
        """Return the correction for a drift by these amounts, which are channels by shapes."""
        return Correction(kernels.follow(self.knots, self.shapes, amounts)[0], self.knots)

    def effects(self, amounts: Floats) -> Floats:
        """Return what a little more of each amount does to the corrected values, as a mix of the shapes.

        The result is channels by shapes by amounts. With no drift it is the identity. After a large one it is not,
        since drifts act on each other: an offset matters twice as much once the gain has halved.
        """
        _, on_the_way = kernels.follow(self.knots, self.shapes, amounts)
        return kernels.effects(self.knots, self.shapes, on_the_way, self._as_shapes)

    @cached_property
    def _as_shapes(self) -> Floats:
        """Channels by shapes by knots: the weights that give the mix of shapes which is closest to a broken line."""
        products = self.shapes @ self.shapes.transpose(0, 2, 1)
        # On some scales two shapes are alike, or one is zero. The ridge then leaves them as they are.
        ridge = np.eye(SHAPES) * (_RIDGE * products + 1e-12 * products.max(axis=(1, 2), keepdims=True))
        return np.ascontiguousarray(np.linalg.solve(products + ridge, self.shapes))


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
        shapes[j, BRIGHT_STAIN] = slope * (raw - centre) * np.clip((raw - top) / (top - centre), 0, 1)
        shapes[j, OFFSET] = spreads[j]
        shapes[j, STRETCH] = knots - negatives[0, j]
    return Drifts(low, high, shapes)
