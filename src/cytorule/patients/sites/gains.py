"""Correct a channel's events, from where its dim, middling and bright cells lie in the anchors."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.numerics.broken_lines import through_knots
from cytorule.patients.sites.anchors import CLEAR
from cytorule.preprocessing.scales import Corrected, Linear, Log, PlainScale, Scale
from cytorule.qc.channel_health import LEVELS

GAINS = np.geomspace(1 / 30, 30, 681)  # that are tried, in steps of 1%
# A gain or an offset is used only if it lowers the sum of squared standard errors by this much. Akaike's 2 is
# doubled, since a subject's three levels tend to move together.
COST = 4.0
KNOTS = 33  # that follow a gain's curve on a scale that is linear near 0
# Cells must keep their order, so the stretch in which the move of the brightest sets in loses at most this share.
MOST_SQUEEZED = 0.8


@dataclass(frozen=True)
class Move:
    """Cells read `gain` times as high as at home, and then `offset` higher on the channel's scale.

    The brightest read `bright` higher still. A marker that few cells have needs that, because the other levels all lie
    among its negative cells, whose background can change while the stain does not, or the other way round.
    """

    gain: float = 1.0
    offset: float = 0.0
    bright: float = 0.0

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
        today = scale.forward(self.gain * scale.inverse(knots)) + self.offset
        if self.bright:  # it sets in at the last level but one, and is complete half-way to the last
            start, end = through_knots(levels[-2:], knots, today)
            ramp = np.linspace(start - (end - start) / 2, end, 4)
            before = np.union1d(today, ramp)
            knots = through_knots(before, today, knots)
            today = before + self.bright * np.interp(before, ramp[1:3], [0, 1])
            is_apart = np.append(True, (np.diff(knots) > 0) & (np.diff(today) > 0))
            knots, today = knots[is_apart], today[is_apart]
        return Corrected(scale, tuple(today.tolist()), tuple(knots.tolist()))


def find_move(scale: PlainScale, home: Floats, here: Floats, error: Floats) -> Move:
    """Return the simplest move that takes a channel's levels at `home` to those `here`, within their errors.

    They are those of `LEVELS`, and then perhaps that of the brightest cells.
    """
    weights = error[: len(LEVELS)] ** -2
    # On a log scale a gain is an offset.
    gains = np.ones(1) if isinstance(scale, Log) else np.append(1, GAINS)
    by_gain = scale.forward(gains[:, None] * scale.inverse(home))
    gaps = (here - by_gain)[:, : len(LEVELS)]
    offsets = np.array([np.zeros(len(gains)), np.average(gaps, axis=1, weights=weights)])
    costs = (gaps - offsets[:, :, None]) ** 2 @ weights
    costs[1] += COST
    costs[:, 1:] += COST + np.log(gains[1:]) ** 2  # of gains that fit alike, the nearest to 1 wins
    with_offset, best = np.unravel_index(costs.argmin(), costs.shape)
    gain, offset = float(gains[best]), float(offsets[with_offset, best])

    left, room = here[-1] - by_gain[best, -1] - offset, (by_gain[best, -1] - by_gain[best, -2]) / 2
    if len(home) == len(LEVELS) or room <= 0 or abs(left) < CLEAR * error[-1]:
        return Move(gain, offset)
    return Move(gain, offset, float(max(left, -MOST_SQUEEZED * room)))
