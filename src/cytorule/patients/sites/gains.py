"""Correct a channel's events, from where its dim, middling and bright cells lie in the anchors."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.preprocessing.scales import Corrected, Linear, Log, PlainScale, Scale

GAINS = np.geomspace(1 / 30, 30, 681)  # that are tried, in steps of 1%
# A gain or an offset is used only if it lowers the sum of squared standard errors by this much. Akaike's 2 is
# doubled, since a subject's three levels tend to move together.
COST = 4.0
KNOTS = 33  # that follow a gain's curve on a scale that is linear near 0


@dataclass(frozen=True)
class Move:
    """Cells read `gain` times as high as at home, and then `offset` higher on the channel's scale."""

    gain: float = 1.0
    offset: float = 0.0

    def of(self, scale: PlainScale, positions: Floats) -> Floats:
        """Return where cells lie here that lay at `positions` at home."""
        return scale.forward(self.gain * scale.inverse(positions)) + self.offset

    def undone(self, scale: PlainScale, levels: Floats) -> Scale:
        """Return the scale that undoes this move. `levels` say where the cells lay at home."""
        if self == Move():
            return scale
        if self.gain == 1 or isinstance(scale, Linear):
            knots = np.array([0.0, 1.0])
        else:  # the knots span the bend on both sides of 0, beyond which a gain is a shift
            zero = float(scale.forward([0.0])[0])
            bend = float(scale.forward([GAINS[-1] * scale.inverse([zero + 0.1])[0]])[0])
            knots = zero + np.linspace(-1, 1, KNOTS) * (max(levels.max(), bend) - zero)
        return Corrected(scale, tuple(self.of(scale, knots).tolist()), tuple(knots.tolist()))


def find_move(scale: PlainScale, home: Floats, here: Floats, error: Floats) -> Move:
    """Return the simplest move that takes a channel's levels at `home` to those `here`, within their errors."""
    weights = error**-2
    # On a log scale a gain is an offset.
    gains = np.ones(1) if isinstance(scale, Log) else np.append(1, GAINS)
    gaps = here - scale.forward(gains[:, None] * scale.inverse(home))
    offsets = np.array([np.zeros(len(gains)), np.average(gaps, axis=1, weights=weights)])
    costs = (gaps - offsets[:, :, None]) ** 2 @ weights
    costs[1] += COST
    costs[:, 1:] += COST + np.log(gains[1:]) ** 2  # of gains that fit alike, the nearest to 1 wins
    with_offset, best = np.unravel_index(costs.argmin(), costs.shape)
    return Move(float(gains[best]), float(offsets[with_offset, best]))
