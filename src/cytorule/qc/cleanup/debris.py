"""Tell debris from small cells, among the events of one class in one tube.

Being small proves nothing. Debris lies below a valley in forward scatter, is far smaller than the cells above
it, has no typical size, and has no marker of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.numerics.quantiles import of_sorted

BINS = 64  # of linear forward scatter, from the smallest event to the 99th percentile
FEWEST_EVENTS = 20  # whose shape and stains can be judged
STAINS_JUDGED = 1000  # events on each side of the valley, which is enough for quartiles
VALLEY_DEPTH = 0.7  # a valley is at most this share of the lower peak beside it,
VALLEY_ERRORS = 3.0  # and lies this many standard errors of counting below it
FOOT = 0.02  # a peak ends where it falls to this share of its height, which leaves out 0.3% of a Gaussian
FEWEST_CELLS = 0.2  # if a smaller share lies above the valley, the small events are the class itself
LARGEST = 0.4  # debris over cells, by median; lymphocytes are about half as large as granulocytes
# A smear is densest at the threshold, so its lowest tenth is about as narrow as its narrowest tenth. In a
# Gaussian peak it is four times as wide.
SMEAR = 1.6
BROAD = 0.45  # the SD of log size from which an unstained peak counts as debris; a cell type has 0.1 to 0.3
SPECIFIC = 10.0  # a marker is this much brighter than the dimmest stain, whereas sticky debris takes up all
MARKED = 0.15  # if this share of the small events has a marker of its own, a population lies among them
MARGIN = 0.1  # a limit stays this far below the smallest cells
NEGLIGIBLE = 0.01  # a smaller share of debris dilutes a limit on the leak by less than a hundredth


@dataclass(frozen=True)
class SmallEvents:
    """What lies at the low end of forward scatter.

    Attributes
    ----------
    verdict
        "debris", "doubtful" for events that may be debris or small cells, or "none".
    valley, share
        Where those events end, and their share of all.
    room
        The highest limit on forward scatter that spares the cells, doubtful ones included.
    """

    verdict: Literal["debris", "doubtful", "none"]
    room: float
    valley: float = -np.inf
    share: float = 0.0


def small_events(size: Floats, stains: Values) -> SmallEvents:
    """Judge events by their forward scatter and their unscaled stains (events by channels), all finite."""
    ordered = np.sort(size)
    # A pile at zero is the noise of a weak signal, as with bacteria, and no smear.
    measured = ordered[ordered.searchsorted(0, "right") :]
    if len(measured) < 5 * FEWEST_EVENTS or measured[0] == measured[-1]:
        return SmallEvents("none", _below_all(ordered))
    edges = np.linspace(of_sorted(measured, 0.001), of_sorted(measured, 0.99), BINS + 1)
    counts = np.diff([*measured.searchsorted(edges[:-1]), measured.searchsorted(edges[-1], "right")])
    heights = np.convolve(counts[[0, *range(BINS), -1]], np.ones(3), "valid")  # counts in three bins
    centres = (edges[1:] + edges[:-1]) / 2
    bottom = _first_valley(heights)
    if bottom is None:
        return SmallEvents("none", _foot(heights, centres, ordered))
    valley = float(centres[bottom])
    small, large = np.split(ordered, [ordered.searchsorted(valley)])
    share = len(small) / len(size)
    if len(small) < FEWEST_EVENTS:
        return SmallEvents("none", _foot(heights, centres, ordered))
    spared = _below_all(small)
    if share > 1 - FEWEST_CELLS or of_sorted(small, 0.5) > LARGEST * of_sorted(large, 0.5):
        return SmallEvents("none", spared)
    sides = np.flatnonzero(size < valley), np.flatnonzero(size >= valley)
    below, above = (stains[rows[:: 1 + len(rows) // STAINS_JUDGED]].astype(np.float64) for rows in sides)
    if not _is_debris(small, below, above):
        return SmallEvents("doubtful", spared, valley, share)
    return SmallEvents("debris", max(valley, _below_all(large)), valley, share)


def common_limit(found: Sequence[SmallEvents]) -> float | None:
    """Return one limit for all tubes: above their debris, as far as that spares every class. None if clean."""
    valleys = [each.valley for each in found if each.verdict == "debris" and each.share >= NEGLIGIBLE]
    return min(max(valleys), *(each.room for each in found)) if valleys else None


def _first_valley(heights: Floats) -> int | None:
    """Return the bin in the middle of the lowest-lying valley's floor, or None if there is one peak."""
    left, right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]

    def lies_below(peaks: Floats) -> Mask:
        is_clear = peaks - heights > VALLEY_ERRORS * np.sqrt(peaks + heights)
        return np.asarray(is_clear & (heights <= VALLEY_DEPTH * peaks))

    deep = np.flatnonzero(lies_below(np.minimum(left, right)))
    if not len(deep):
        return None
    # The valley ends where the counts have clearly risen again from the lowest so far.
    start = int(deep[0])
    onwards = heights[start:]
    lowest = np.minimum.accumulate(onwards)
    risen = (onwards - lowest > VALLEY_ERRORS * np.sqrt(onwards + lowest)) & (
        lowest <= VALLEY_DEPTH * onwards
    )
    valley = onwards[: risen.argmax()]
    floor = np.flatnonzero(valley <= valley.min() + np.sqrt(valley.min() + 1))
    return start + int(floor[len(floor) // 2])


def _foot(heights: Floats, centres: Floats, ordered: Floats) -> float:
    """Return where the highest peak begins, passing over a negligible share of stray events."""
    peak = int(heights.argmax())
    before = centres[:peak][heights[:peak] <= FOOT * heights[peak]]
    return max(_below_all(ordered), float(min(before.max(initial=-np.inf), of_sorted(ordered, NEGLIGIBLE))))


def _below_all(ordered: Floats) -> float:
    """Return a limit that further events like these would pass too. Few events show less of their range."""
    lowest = float(of_sorted(ordered, 0.001))
    return lowest - abs(lowest) * (MARGIN + 1 / math.sqrt(len(ordered)))


def _is_debris(ordered: Floats, stains: Floats, stains_of_cells: Floats) -> bool:
    """Say whether small events are a smear with no marker of its own, or a very broad peak with no stain."""
    is_specific = is_brighter = np.zeros(0, bool)
    if stains.shape[1]:
        dim_end, median = of_sorted(np.sort(stains, axis=0), [0.25, 0.5])
        bright_cells, brightest_cells = of_sorted(np.sort(stains_of_cells, axis=0), [0.75, 0.99])
        background = of_sorted(np.sort(np.abs(stains), axis=0), 0.75).min()
        is_specific = (median > SPECIFIC * background) | (stains.shape[1] == 1)
        is_brighter = dim_end > bright_cells
        if _holds_marked_cells(stains, brightest_cells, background):
            return False
    tenths = np.diff(of_sorted(ordered, np.arange(0.02, 1, 0.1)))
    if tenths[0] <= SMEAR * tenths.min():
        return not (is_specific & is_brighter).any()
    lower, upper = of_sorted(ordered, [0.16, 0.84])
    is_broad = upper > lower * np.exp(2 * BROAD)
    return bool(is_broad and stains.shape[1] and not (is_specific | is_brighter).any())


def _holds_marked_cells(stains: Floats, brightest_cells: Floats, background: float) -> bool:
    """Say whether some of the small events, such as platelets among debris, are bright in one stain alone."""
    usual = np.maximum(of_sorted(np.sort(stains).T, 0.5), background)[:, None]
    marked = (stains > SPECIFIC * usual) & (stains > brightest_cells)
    return bool(marked.sum(axis=0).max() >= max(FEWEST_EVENTS, MARKED * len(stains)))
