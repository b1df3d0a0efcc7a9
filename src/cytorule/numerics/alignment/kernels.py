"""The inner loops of drifts and corrections, which are broken lines."""

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Mask
from cytorule.jit import inner_kernel, kernel, summing_kernel
from cytorule.numerics.alignment.shapes import OFFSET, SHAPES

LEAST_SLOPE = 1e-3  # a violent drift could otherwise squeeze two knots into one
FLOW_STEPS = 8  # with which a fourfold gain is followed to 1%
CELLS = 256  # of the even grid in which a value's piece of a broken line is looked up


@inner_kernel
def place(value: float, low: float, density: float, knots: int) -> tuple[np.uint32, float]:
    """Return the interval between knots that holds a value, or the nearest, and how far along it the value is."""
    position = (value - low) * density
    interval = np.uint32(min(max(position, 0.0), knots - 2.0))
    return interval, position - interval


@inner_kernel
def _height(heights: Floats, row: int, value: float, low: float, density: float) -> float:
    interval, along = place(value, low, density, heights.shape[1])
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
            interval, along = place(values[i, j], low[j], density, knots)
            for s in range(kinds):
                rise = shapes[j, s, interval + 1] - shapes[j, s, interval]
                heights[i, j, s] = shapes[j, s, interval] + along * rise
                slopes[i, j, s] = rise * density
    return heights, slopes


@kernel
def follow(knots: Floats, shapes: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """Return where each knot is after moving for one unit of time with a mix of the shapes, by the midpoint method.

    Also return where it was in the middle of each step, as channels by steps by knots.
    """
    moved = knots.copy()
    channels, count = knots.shape
    on_the_way, speeds = np.empty((channels, FLOW_STEPS, count)), np.zeros((channels, count))
    for j in range(channels):
        for s in range(shapes.shape[1]):
            for k in range(count):
                speeds[j, k] += amounts[j, s] * shapes[j, s, k]
        low, density = knots[j, 0], 1 / (knots[j, 1] - knots[j, 0])
        for half_way in on_the_way[j]:
            for k in range(count):
                half_way[k] = moved[j, k] + _height(speeds, j, moved[j, k], low, density) * (0.5 / FLOW_STEPS)
            for k in range(count):
                moved[j, k] += _height(speeds, j, half_way[k], low, density) * (1 / FLOW_STEPS)
        for k in range(1, count):
            moved[j, k] = max(moved[j, k], moved[j, k - 1] + LEAST_SLOPE / density)
    return moved, on_the_way


@summing_kernel
def effects(knots: Floats, shapes: Floats, on_the_way: Floats, as_shapes: Floats) -> Floats:
    """Return `Drifts.effects`, given the knots' places `on_the_way` from `follow`.

    A little more of the shape v pushes a knot by v(x) at each place x on its way. Where the scale has by then been
    stretched by a factor J, that push is worth v(x) / J on the training scale.
    """
    channels, _, count = shapes.shape
    found, pushes = np.zeros((channels, SHAPES, SHAPES)), np.empty((SHAPES, count))
    for j in range(channels):
        low, density = knots[j, 0], 1 / (knots[j, 1] - knots[j, 0])
        pushes[:] = 0
        for places in on_the_way[j]:
            for k in range(count):
                before, after = max(k - 1, 0), min(k + 1, count - 1)
                stretch = (places[after] - places[before]) * density / (after - before)
                worth = 1 / (FLOW_STEPS * max(stretch, LEAST_SLOPE))
                for amount in range(SHAPES):
                    pushes[amount, k] += worth * _height(shapes[j], amount, places[k], low, density)
        for amount in range(SHAPES):
            for s in range(SHAPES):
                surplus = 0.0
                for k in range(count):
                    surplus += as_shapes[j, s, k] * (pushes[amount, k] - shapes[j, amount, k])
                found[j, s, amount] = (s == amount) + surplus
    return found


@kernel
def mapped(values: Floats, given: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Return events under each channel's broken line, and for each event the log of the product of the slopes."""
    result, log_slopes = np.empty(values.shape), np.empty(len(values))
    channels, knots = given.shape
    # For each piece of each line: its start, its end, its height at the start, its slope, and the log of that.
    lines = np.empty((channels, knots - 1, 5))
    firsts, densities = np.empty((channels, CELLS), np.uint32), np.empty(channels)
    moved = np.zeros(channels, np.bool_)
    for j in range(channels):
        for k in range(knots - 1):
            slope = (wanted[j, k + 1] - wanted[j, k]) / (given[j, k + 1] - given[j, k])
            end = given[j, k + 1] if k < knots - 2 else np.nan  # no value passes the end of the last piece
            line = lines[j, k]
            line[0], line[1], line[2], line[3], line[4] = given[j, k], end, wanted[j, k], slope, np.log(slope)
            moved[j] |= given[j, k] != wanted[j, k] or given[j, k + 1] != wanted[j, k + 1]
        densities[j], first = CELLS / (given[j, knots - 1] - given[j, 0]), 0
        for cell in range(CELLS):
            while (lines[j, first, 1] - given[j, 0]) * densities[j] < cell:
                first += 1
            firsts[j, cell] = first
    cells = np.empty(channels, np.uint32)
    lows = given[:, 0].copy()
    for i in range(len(values)):
        for j in range(channels):
            position = (values[i, j] - lows[j]) * densities[j]
            cells[j] = np.int32(min(position, CELLS - 1.0) if position > 0 else 0.0)
        total = 0.0
        for j in range(channels):
            value, piece = values[i, j], np.uint64(firsts[j, cells[j]])
            # A cell seldom holds more than one knot, so the first step is taken without a branch.
            piece += np.uint64(lines[j, piece, 1] <= value)
            while lines[j, piece, 1] <= value:
                piece += np.uint64(1)
            height = lines[j, piece, 2] + lines[j, piece, 3] * (value - lines[j, piece, 0])
            result[i, j] = height if moved[j] else value
            total += lines[j, piece, 4]
        log_slopes[i] = total
    return result, log_slopes


@kernel
def hashes(bits: NDArray[np.uint64], factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a number for each row that looks random. There is an odd factor for each column, and one more."""
    keys = np.empty(len(bits), np.uint64)
    for i in range(len(bits)):
        key = np.uint64(0)
        for j in range(bits.shape[1]):
            own = bits[i, j] if bits[i, j] << np.uint64(1) else np.uint64(0)  # −0 counts as 0
            key += (own ^ (own >> np.uint64(32))) * factors[j + 1]
        keys[i] = (key ^ (key >> np.uint64(29))) * factors[0]
    return keys


@summing_kernel
def curvature(weights: Floats, parts: Floats, couplings: Floats, within: Floats, effects: Floats) -> Floats:
    """Return a symmetric matrix, with a row for each channel j and amount a, and a column for each l and b.

    It is the sum over k of `weights[k] · couplings[k, j, l] · u[k, j, a] · u[k, l, b]`, where u[k, j] is
    `parts[k, j] @ effects[j]`. Each channel's own block also has `effects[j].T @ within[j] @ effects[j]`.
    """
    terms, channels, _ = parts.shape
    total, right = np.zeros((channels * SHAPES, channels * SHAPES)), np.empty(channels * SHAPES)
    mixed = np.zeros((terms, channels * SHAPES))
    for j in range(channels):
        for a in range(SHAPES):
            for s in range(SHAPES):
                for k in range(terms):
                    mixed[k, j * SHAPES + a] += parts[k, j, s] * effects[j, s, a]
                for b in range(SHAPES):
                    for t in range(SHAPES):
                        total[j * SHAPES + a, j * SHAPES + b] += (
                            effects[j, s, a] * within[j, s, t] * effects[j, t, b]
                        )
        for k in range(terms):
            for other in range(j + 1):
                coupling = weights[k] * couplings[k, j, other]
                for b in range(SHAPES):
                    right[np.uint64(other * SHAPES + b)] = coupling * mixed[k, np.uint64(other * SHAPES + b)]
            for a in range(SHAPES):
                own = np.uint64(j * SHAPES + a)
                left = mixed[k, own]
                for column in range((j + 1) * SHAPES):
                    total[own, column] += left * right[column]
    for row in range(len(total)):
        for column in range(row):
            total[column, row] = total[row, column]
    return total


@summing_kernel
def witnessed(
    pulls: Floats,
    resting: Floats,
    sizes: Floats,
    seen: Floats,
    offsets: Floats,
    matrices: Floats,
    least: float,
) -> tuple[Floats, Floats]:
    """Return how much the events of each component count, and their pull beyond the resting one, channels by shapes.

    They count for less the further that components wander from their places, beyond what chance explains. That is
    measured in spreads, from the pull towards an offset, and is taken to be at least `least`.
    """
    count, channels, _ = pulls.shape
    forces, total, weight = np.empty(channels), 0.0, 0.0
    for k in range(count):
        for j in range(channels):
            forces[j] = (pulls[k, j, OFFSET] / sizes[k] - resting[k, j, OFFSET]) / offsets[j]
        square = 0.0
        for j in range(channels):
            for other in range(channels):
                square += forces[j] * matrices[k, j, other] * forces[other]
        own = seen[k] / (1 + seen[k] * least**2)
        total += own * (square / channels - 1 / max(seen[k], 1.0))
        weight += own
    voices, excess = np.empty(count), np.zeros((channels, SHAPES))
    for k in range(count):
        voices[k] = 1 / (1 + sizes[k] * max(total / weight, least**2))
        for j in range(channels):
            for s in range(SHAPES):
                excess[j, s] += voices[k] * (pulls[k, j, s] - sizes[k] * resting[k, j, s])
    return voices, excess


@kernel
def is_in_a_box(points: Floats, centres: Floats, reaches: Floats) -> Mask:
    """Return which points lie within reach of one of the centres in every channel."""
    inside = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        for k in range(len(centres)):
            beyond = 0
            for j in range(len(reaches)):
                beyond += abs(points[i, j] - centres[k, j]) > reaches[j]
            if not beyond:
                inside[i] = True
                break
    return inside
