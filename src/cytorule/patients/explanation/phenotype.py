"""A gate in the field's words, such as CD34+ CD45lo, and its limits in the instrument's units."""

from typing import NamedTuple

import numpy as np

from cytorule.data.column_kinds import is_scatter
from cytorule.patients.explanation.tube_cells import TubeCells, smoothed
from cytorule.patients.measurements.shares.grid import LEVELS, Levels
from cytorule.patients.model import Limit

# A dip in a marker's histogram divides two peaks if it falls below this share of the lower one, and if that peak
# reaches this share of the highest.
DIP = 0.7
LEAST_PEAK = 0.005
NEGATIVE_SDS = 2.5  # a lone negative peak ends this far above its top
# A marker that the gate does not use belongs to the phenotype if this share of the gate's cells are positive for
# it, and under half of all cells are.
MOSTLY = 0.75
MOST_OTHER_MARKERS = 3
# A limit cuts into the positive peak where that has risen to this share of its height, which leaves out a sixth of it.
# Such a gate is "hi". If it were called "+", a dimmer marker would pass for a loss of cells.
FLANK = 0.6
# Cells are "dim" only if they typically lie above this share of the negative ones. A slice of those is negative too.
DIM = 0.975


class _Peaks(NamedTuple):
    """Levels of the grid."""

    positive_from: int
    top_of_positive: int  # the highest positive peak, or LEVELS if positive cells are too few to form one
    has_negatives: bool
    within_positive: float = LEVELS  # a lower limit above this cuts into that peak


def _peaks(cells: TubeCells, channel: int) -> _Peaks:
    if is_scatter(cells.tube.markers[channel]):
        return _Peaks(0, 0, has_negatives=False)
    heights = smoothed(np.bincount(cells.levels[channel], minlength=LEVELS), 1.0)
    for level in range(1, LEVELS - 1):
        lower_peak = min(heights[:level].max(), heights[level + 1 :].max())
        is_dip = heights[level] <= heights[level - 1 : level + 2].min() and heights[level] < DIP * lower_peak
        if is_dip and lower_peak > LEAST_PEAK * heights.max():
            top = level + int(heights[level:].argmax())
            foot = max([level, *np.flatnonzero(heights[:top] < FLANK * heights[top])])
            flank = np.interp(FLANK * heights[top], heights[foot : foot + 2], [foot, foot + 1])
            return _Peaks(level, top, has_negatives=True, within_positive=float(flank) + 0.5)
    # A lone peak is of negative cells if it reaches zero. Otherwise cells are only high or low.
    low, middle = np.quantile(cells.pool.cells[:, channel], [0.025, 0.5])
    if cells.tube.preprocessing.scales[channel].inverse([low])[0] > 0:
        return _Peaks(0, 0, has_negatives=False)
    grid = cells.atlas.grid
    end = middle + NEGATIVE_SDS * (middle - low) / 2
    return _Peaks(int((end - grid.start[channel]) / grid.step[channel]) + 1, LEVELS, has_negatives=True)


def name_of(cells: TubeCells, gate: int) -> str:
    """Return the gate's markers with their signs, the positive ones first."""
    members, words = cells.members(gate), {}
    for limit in cells.tube.limits_of(gate):
        words[cells.tube.markers[limit.channel]] = _word(cells, limit, cells.levels[limit.channel, members])
    order = ("+", "hi", "mid", "dim", "lo", "-")
    ordered = sorted(words, key=lambda marker: (order.index(words[marker]), marker))
    name = " ".join(_signed(marker, words[marker]) for marker in ordered)
    return name.replace("/", "_")  # a slash divides the path of a gate


def _word(cells: TubeCells, limit: Limit, own_levels: Levels) -> str:
    peaks, grid = _peaks(cells, limit.channel), cells.atlas.grid
    has_low, has_high = np.isfinite([limit.low, limit.high])
    if not peaks.has_negatives or len(own_levels) == 0:
        return "mid" if has_low and has_high else "hi" if has_low else "lo"
    low, high = (np.array([limit.low, limit.high]) - grid.start[limit.channel]) / grid.step[limit.channel]
    if np.median(own_levels) < peaks.positive_from:
        levels = cells.levels[limit.channel]
        dim_from = np.quantile(levels[levels < peaks.positive_from], DIM)
        return "dim" if not has_high and np.median(own_levels) >= dim_from else "-"
    if peaks.top_of_positive < LEVELS and high < peaks.top_of_positive + 0.5:
        return "dim"
    return "hi" if low > peaks.within_positive else "+"


def _signed(marker: str, word: str) -> str:
    return f"{marker} {word}" if word.isalpha() and not marker[-1:].isdigit() else marker + word


def other_markers(cells: TubeCells, gate: int) -> list[str]:
    """Return the markers outside the gate for which its cells are mostly positive, unlike most cells."""
    members, used = cells.members(gate), {side.channel for side in cells.atlas.outlines[gate]}
    excess = {}
    for channel, marker in enumerate(cells.tube.markers):
        peaks = _peaks(cells, channel)
        is_positive = cells.levels[channel] >= peaks.positive_from
        own = is_positive[members].sum() / max(members.sum(), 1)
        if channel not in used and own >= MOSTLY and is_positive.mean() < 0.5:
            excess[f"{marker}+"] = own - is_positive.mean()
    return sorted(excess, key=lambda name: (-excess[name], name))[:MOST_OTHER_MARKERS]
