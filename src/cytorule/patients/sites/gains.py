"""Correct a channel's events, from where its dim, middling and bright cells lie in the anchors."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from cytorule.arrays import Floats
from cytorule.numerics.broken_lines import through_knots
from cytorule.preprocessing.scales import Corrected, Linear, Log, PlainScale, Scale
from cytorule.qc.channel_health import LEVELS

GAINS = np.geomspace(1 / 30, 30, 681)  # that are tried, in steps of 1%
# A gain or an offset is used only if it lowers the sum of squared standard errors by this much. Akaike's 2 is
# doubled, since a subject's levels tend to move together. A move of the bright cells alone needs three errors.
COST, BRIGHT_COST = 4.0, 9.0
# One level may be passed over at this cost. Where a population is more or less common than at home, a percentile can
# jump from one peak to the other although no cell has moved.
PASSING_COST = 12.0
MOST_PARTS = 2  # of gain, offset and the bright cells' own move
KNOTS = 33  # that follow a gain's curve on a scale that is linear near 0
# The bright cells' own move sets in between these shares of the way from the dim cells to them. It may squeeze or
# stretch that part of the scale by up to the factor.
RAMP = np.array([0.3, 0.8])
MOST_SQUEEZED = 5.0
TINY = 1e-9  # stands in for a value that is too low to have a logarithm


@dataclass(frozen=True)
class Move:
    """Cells read `gain` times as high as at home, and then `offset` higher on the channel's scale.

    The bright ones read `bright` higher still, since a marker's background can change while its stain does not, or the
    other way round.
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
        # Without a gain the knots are not taken through the scale, since they may lie under a log scale's floor.
        today = (knots if self.gain == 1 else scale.forward(self.gain * scale.inverse(knots))) + self.offset
        if self.bright:
            start, end = ramp = through_knots(_ramp(levels), knots, today)
            before = np.union1d(today, [2 * start - end, start, end, 2 * end - start])
            knots = through_knots(before, today, knots)
            today = before + self.bright * np.interp(before, ramp, [0, 1])
            is_apart = np.append(True, (np.diff(knots) > 0) & (np.diff(today) > 0))
            knots, today = knots[is_apart], today[is_apart]
        return Corrected(scale, tuple(today.tolist()), tuple(knots.tolist()))


def _ramp(levels: Floats) -> Floats:
    """Return where the bright cells' move sets in, which is above any level of the dim cells, and where it is whole."""
    start, end = levels[0] + RAMP * (levels[-1] - levels[0])
    return np.array([levels[levels < (levels[0] + levels[-1]) / 2].max(initial=start), end])


def find_move(scale: PlainScale, home: Floats, here: Floats, error: Floats) -> Move:
    """Return the simplest move that takes a channel's levels at `home` to those `here`, within their errors.

    They are those of `LEVELS` and then, unless the model is of format 1, that of the bright cells.
    """
    # On a log scale a gain is an offset.
    gains = np.ones(1) if isinstance(scale, Log) else np.append(1, GAINS)
    gaps = here - scale.forward(gains[:, None] * scale.inverse(home))  # gains by levels
    ramp = _ramp(home)
    ramp_widths = np.diff(scale.forward(gains[:, None] * scale.inverse(ramp)))[:, 0]
    has_bright = len(home) > len(LEVELS) and (ramp_widths > 0).all()
    shapes = np.column_stack([np.ones(len(home)), np.interp(home, ramp, [0, 1])])
    # Of gains that fit alike, the nearest to 1 wins.
    gain_costs = np.where(np.arange(len(gains)) > 0, COST + np.log(gains) ** 2, 0)

    candidates = []
    choices = product([None, *range(len(home))], [0, 1], [0, 1] if has_bright else [0])
    for passed, with_offset, with_bright in choices:
        terms = [with_offset, with_bright]
        weights = np.where(np.arange(len(home)) == passed, 0, 1 / error)
        design = weights[:, None] * shapes * terms
        amounts = (weights * gaps) @ np.linalg.pinv(design).T * terms  # gains by (offset, bright)
        costs = ((weights * gaps - amounts @ design.T) ** 2).sum(axis=1)
        costs += gain_costs + np.dot(terms, [COST, BRIGHT_COST]) + PASSING_COST * (passed is not None)
        if with_bright:
            # As for a gain, a huge change of stain is less likely than that other cells are the brightest here.
            unmoved = np.maximum(scale.inverse(here[-1] - amounts[:, 1]), TINY)
            costs += (np.log(np.maximum(scale.inverse(here[-1:]), TINY)) - np.log(unmoved)) ** 2
            stretches = 1 + amounts[:, 1] / ramp_widths
            costs[(stretches < 1 / MOST_SQUEEZED) | (stretches > MOST_SQUEEZED)] = np.inf
        # A move with more parts could fit almost anything.
        costs[(gain_costs > 0) + sum(terms) > min(MOST_PARTS, np.count_nonzero(weights) - 1)] = np.inf
        best = costs.argmin()
        candidates.append((costs[best], Move(float(gains[best]), *amounts[best].tolist())))
    return min(candidates, key=lambda candidate: candidate[0])[1]
