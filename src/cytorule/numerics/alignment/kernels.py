"""The inner loops of the alignment."""

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Values
from cytorule.jit import inner_kernel, kernel, summing_kernel

TILE = 128  # events that stay in the processor's cache while each of their channels is handled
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
    densities = np.empty(channels)
    for j in range(channels):
        densities[j] = (knots - 1) / (high[j] - low[j])
    for i in range(len(values)):
        for j in range(channels):
            density = densities[j]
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
    channels, knots = given.shape
    slopes, logs = np.empty((channels, knots - 1)), np.empty((channels, knots - 1))
    moved = np.zeros(channels, np.bool_)
    for j in range(channels):
        for k in range(knots - 1):
            slopes[j, k] = (wanted[j, k + 1] - wanted[j, k]) / (given[j, k + 1] - given[j, k])
            logs[j, k] = np.log(slopes[j, k])
            moved[j] |= given[j, k] != wanted[j, k] or given[j, k + 1] != wanted[j, k + 1]
    column, pieces = np.empty(TILE), np.empty(TILE, np.uint64)
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        tile, tile_logs = result[start : start + count], log_slopes[start : start + count]
        for j in range(channels):
            if not moved[j]:
                continue
            for i in range(count):
                column[i], pieces[i] = tile[i, j], 0
            # Counting the knots below many events at once is quicker than a search for each.
            for k in range(1, knots - 1):
                knot = given[j, k]
                for i in range(count):
                    pieces[i] += np.uint64(knot <= column[i])
            for i in range(count):
                piece = pieces[i]
                tile[i, j] = wanted[j, piece] + slopes[j, piece] * (column[i] - given[j, piece])
                tile_logs[i] += logs[j, piece]
    return result, log_slopes


@kernel
def residuals(values: Floats, means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the values less each mean, and those times the weights, as components by events by channels."""
    plain = np.empty((len(means), len(values), values.shape[1]))
    weighted = np.empty(plain.shape)
    for k in range(len(means)):
        for i in range(len(values)):
            for j in range(values.shape[1]):
                residual = values[i, j] - means[k, j]
                plain[k, i, j], weighted[k, i, j] = residual, residual * weights[k, i]
    return plain, weighted


@kernel
def hashes(bits: NDArray[np.uint64], factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a number for each row that looks random. There is an odd factor for each column, and one more."""
    keys = np.empty(len(bits), np.uint64)
    for i in range(len(bits)):
        key = np.uint64(0)
        for j in range(bits.shape[1]):
            key += (bits[i, j] ^ (bits[i, j] >> np.uint64(32))) * factors[j + 1]
        keys[i] = (key ^ (key >> np.uint64(29))) * factors[0]
    return keys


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
