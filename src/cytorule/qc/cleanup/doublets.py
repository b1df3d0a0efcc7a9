"""Tell doublets from large cells, among the events of one class in one tube.

Two cells in a row give twice the pulse area of one, at little more than its height. A large cell's pulse is
wide too, but it is also high. The limit is on area over height, which a change of gain leaves as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask

FEWEST_EVENTS = 20  # that can show a population of large cells
LEAST_MARGIN = 1.25  # a doublet's ratio is at least this many times that of single cells,
SPREADS = 4.0  # and this many of their SDs above it
HEIGHT_STEP = 0.15  # single cells are followed upwards in steps of this much log height
# If the ratio varies almost as much as the area, then height does not follow size and wide means only large.
MOST_SPREAD = 0.7
LEAST_AREA = 1.5  # of doublets over single cells, by median; it would be 2 but for saturation
# The most that a pair reaches, over the highest and brightest single cells.
PAIR_HEIGHT, PAIR_STAIN = 1.3, 2.5
UNEXPLAINED = 0.15  # if this share of the wide events cannot be pairs, they are a population
NEGLIGIBLE = 0.01  # a smaller share of doublets dilutes a limit on the leak by less than a hundredth


@dataclass(frozen=True)
class WideEvents:
    """`room` is the lowest limit on area over height that spares the cells, and `share` lies beyond it."""

    room: float
    share: float = 0.0


def wide_events(area: Floats, height: Floats, stains: Floats) -> WideEvents:
    """Judge events by the area and height of forward scatter, and their unscaled stains (events by channels)."""
    positive = (area > 0) & (height > 0)
    if positive.mean() < 1 - NEGLIGIBLE:  # the pulses are lost in noise
        return WideEvents(np.inf)
    area, height, stains = area[positive], height[positive], stains[positive]
    ratio = area / height
    spread = _lower_spread(ratio)
    margin = max(LEAST_MARGIN, np.exp(SPREADS * spread))
    limit = _following_large_cells(ratio, height, float(np.median(ratio) * margin), margin * np.exp(spread))
    wide = ratio > limit
    if wide.sum() < FEWEST_EVENTS:
        return WideEvents(limit)
    is_telling = spread < MOST_SPREAD * _lower_spread(area)
    if not is_telling or np.median(area[wide]) < LEAST_AREA * np.median(area[~wide]):
        return WideEvents(max(limit, float(np.quantile(ratio, 0.998))))
    large = wide & _beyond_pairs(ratio <= np.median(ratio) * np.exp(spread), height, stains)
    if large.sum() >= max(FEWEST_EVENTS / 2, UNEXPLAINED * wide.sum()):
        limit = float(np.median(ratio[large]) * margin)
    return WideEvents(limit, float(np.mean(ratio > limit)))


def common_limit(found: Sequence[WideEvents]) -> float | None:
    """Return the limit on area over height that spares every class, or None if no tube needs or allows one."""
    limit = max(each.room for each in found)
    return limit if np.isfinite(limit) and any(each.share >= NEGLIGIBLE for each in found) else None


def _lower_spread(values: Floats) -> float:
    """Return the SD of the logs, from their lower half, which doublets do not reach."""
    lower, middle = np.quantile(values, [0.16, 0.5])
    return float(np.log(middle / lower))


def _following_large_cells(ratio: Floats, height: Floats, limit: float, margin: float) -> float:
    """Raise the limit wherever the narrowest of the higher pulses, which are single cells, come close to it."""
    steps = np.floor(np.log(height / np.median(height)) / HEIGHT_STEP)
    for step in np.unique(steps[steps >= 0]):
        ratios = ratio[steps == step]
        if len(ratios) >= FEWEST_EVENTS and (narrow := np.quantile(ratios, 0.1)) <= limit:
            limit = max(limit, float(narrow * margin))
    return limit


def _beyond_pairs(single: Mask, height: Floats, stains: Floats) -> Mask:
    """Return the events that are higher or brighter than two of the surely single ones could be."""
    too_high = height > PAIR_HEIGHT * np.quantile(height[single], 0.99)
    too_bright = stains > PAIR_STAIN * np.quantile(np.abs(stains[single]), 0.99, axis=0)
    return np.asarray(too_high | too_bright.any(axis=1))
