"""The inner loops of the alignment."""

import numpy as np

from cytorule.arrays import Floats, Values
from cytorule.jit import inner_kernel, kernel, summing_kernel

FLOW_STEPS = 8  # with which a fourfold gain is followed to 1%
NEGLIGIBLE = (
    0.005  # an event with less of its weight in a component is not counted there, which saves most work
)


@inner_kernel
def _place(value: float, low: float, density: float, knots: int) -> tuple[int, float]:
    """Return the interval between knots that holds a value, or the nearest, and how far along it the value is."""
    position = (value - low) * density
    interval = int(min(max(position, 0.0), knots - 2.0))
    return interval, position - interval


@inner_kernel
def _height(heights: Floats, row: int, value: float, low: float, density: float) -> float:
    interval, along = _place(value, low, density, heights.shape[1])
    return float(heights[row, interval] + along * (heights[row, interval + 1] - heights[row, interval]))


@kernel
def shapes_at(values: Floats, low: Floats, high: Floats, shapes: Floats) -> tuple[Floats, Floats]:
    """Return the shapes and their slopes at the values, each as events by channels by shapes."""
    channels, kinds, knots = shapes.shape
    heights, slopes = np.empty((len(values), channels, kinds)), np.empty((len(values), channels, kinds))
    for j in range(channels):
        density = (knots - 1) / (high[j] - low[j])
        for i in range(len(values)):
            interval, along = _place(values[i, j], low[j], density, knots)
            for s in range(kinds):
                rise = shapes[j, s, interval + 1] - shapes[j, s, interval]
                heights[i, j, s] = shapes[j, s, interval] + along * rise
                slopes[i, j, s] = rise * density
    return heights, slopes


@kernel
def follow(knots: Floats, speeds: Floats) -> Floats:
    """Return where each knot is after moving for one unit of time at the `speeds`, by the midpoint method."""
    moved = knots.copy()
    channels, count = knots.shape
    half_way = np.empty(count)
    for j in range(channels):
        low, density = knots[j, 0], 1 / (knots[j, 1] - knots[j, 0])
        for _ in range(FLOW_STEPS):
            for k in range(count):
                half_way[k] = moved[j, k] + _height(speeds, j, moved[j, k], low, density) * (0.5 / FLOW_STEPS)
            for k in range(count):
                moved[j, k] += _height(speeds, j, half_way[k], low, density) * (1 / FLOW_STEPS)
        for k in range(1, count):  # a violent drift could otherwise squeeze two knots into one
            moved[j, k] = max(moved[j, k], moved[j, k - 1] + 1e-3 / density)
    return moved


@kernel
def mapped(values: Floats, given: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Return events under each channel's broken line, and for each event the log of the product of the slopes."""
    result, log_slopes = values.copy(), np.zeros(len(values))
    slopes, logs = np.empty(given.shape[1] - 1), np.empty(given.shape[1] - 1)
    for j in range(len(given)):
        moved = False
        for k in range(len(slopes)):
            slopes[k] = (wanted[j, k + 1] - wanted[j, k]) / (given[j, k + 1] - given[j, k])
            logs[k] = np.log(slopes[k])
            moved |= given[j, k] != wanted[j, k] or given[j, k + 1] != wanted[j, k + 1]
        if not moved:
            continue
        for i in range(len(values)):
            piece, pieces = 0, len(slopes)
            while pieces > 1:  # a binary search without branches, which the processor could not predict
                half = pieces // 2
                piece += half * (given[j, piece + half] <= values[i, j])
                pieces -= half
            result[i, j] = wanted[j, piece] + slopes[piece] * (values[i, j] - given[j, piece])
            log_slopes[i] += logs[piece]
    return result, log_slopes


@summing_kernel
def pulls(
    values: Floats,
    members: Floats,
    nearness: Values,
    means: Floats,
    precisions: Floats,
    heights: Floats,
    slopes: Floats,
) -> Floats:
    """Return the slope of each component's log likelihood in each amount of drift: components by channels by shapes.

    `members` is each event's weight in each component and `nearness` its Student-t weight there. Undoing a little
    more of the shape v changes the log likelihood of an event x by v(x) · nearness × precision (x − mean) − v′(x),
    where the last term allows for the change of scale.
    """
    channels, kinds = heights.shape[1:]
    totals = np.zeros((len(means), channels, kinds))
    residual = np.empty(channels)
    for i in range(len(values)):
        least = NEGLIGIBLE * members[i].sum()
        for k in range(len(means)):
            if members[i, k] <= least:
                continue
            for j in range(channels):
                residual[j] = values[i, j] - means[k, j]
            for j in range(channels):
                force = 0.0
                for other in range(channels):
                    force += precisions[k, j, other] * residual[other]
                force *= nearness[i, k]
                for s in range(kinds):
                    totals[k, j, s] += members[i, k] * (force * heights[i, j, s] - slopes[i, j, s])
    return totals
