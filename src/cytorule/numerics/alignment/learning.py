"""Fitting a Student-t mixture to one class by EM (Peel & McLachlan 2000), in single precision."""

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Singles
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.alignment.components import fill_densities, nearness
from cytorule.numerics.ellipsoids import TILE, measure_tile
from cytorule.numerics.products import ROWS, aligned, multiply
from cytorule.numerics.vectors import LANES, UNITS, add, load, multiply_add, repeat, store

K_MEANS_ROUNDS, EM_ROUNDS = 5, 12
# No component is narrower than this share of a typical population. Values pile up at zero in mass cytometry and at
# the ends of a detector's range, where a component would otherwise shrink to a point.
NARROWEST = 0.2
NO_PULL = 1e-7  # an event's weight in a component, below which it adds nothing in single precision


@summing_kernel
def clusters(values: Floats, first: int, draws: Floats) -> Singles:
    """Return a rough k-means partition, as clusters by events of 0 and 1. Some clusters may be empty.

    As in k-means++, it starts from the event `first`, and from one more for each of the uniform `draws`.
    """
    (events, channels), count = values.shape, len(draws) + 1
    centres = np.zeros((count, channels))
    gaps, nearest = np.full(events, np.inf), np.zeros(events, np.uint32)
    for k in range(count):
        for j in range(channels):
            centres[k, j] = values[first, j]
        total = _claim(values, centres, k, gaps, nearest)
        if k == count - 1 or total == 0:
            break
        first, passed = 0, np.sqrt(gaps[0])
        while first < events - 1 and passed <= draws[k] * total:
            first += 1
            passed += np.sqrt(gaps[first])
    for _ in range(K_MEANS_ROUNDS - 1 if count > 1 else 0):
        centres, sizes, gaps = np.zeros((count, channels)), np.zeros(count), np.full(events, np.inf)
        for i in range(events):
            sizes[nearest[i]] += 1
        for i in range(events):
            own = nearest[i]
            for j in range(channels):
                centres[own, j] += values[i, j] / sizes[own]
        for k in range(count):
            if sizes[k]:
                _claim(values, centres, k, gaps, nearest)
    members = np.zeros((count, events), np.float32)
    for i in range(events):
        members[nearest[i], i] = 1
    return members


@inner_kernel
def _claim(values: Floats, centres: Floats, k: int, gaps: Floats, nearest: NDArray[np.uint32]) -> float:
    """Give centre k the events that are nearer to it than their squared `gaps`, and return the sum of all gaps."""
    total = 0.0
    for i in range(len(values)):
        gap = 0.0
        for j in range(values.shape[1]):
            gap += (values[i, j] - centres[k, j]) * (values[i, j] - centres[k, j])
        nearest[i] = k if gap < gaps[i] else nearest[i]
        gaps[i] = min(gap, gaps[i])
        total += np.sqrt(gaps[i])
    return total


@summing_kernel
def fit_mixture(values: Floats, members: Singles) -> tuple[Floats, Singles, Floats]:
    """Return each component's size, its padded mean, and the transpose of its whitener.

    `values` are in units of a typical spread. `members`, components by events, is where EM starts, and is used up.
    """
    (events, channels), count = values.shape, len(members)
    # The events are held twice: as padded rows, and as tiles with a row for each channel.
    rows, tiles = aligned(events, channels), aligned((events // TILE + 1) * channels, TILE)
    for i in range(events):
        for j in range(channels):
            rows[i, j] = tiles[i // TILE * channels + j, i % TILE] = values[i, j]
    pulls, distances = aligned(count + ROWS, events), np.empty((count, events), np.float32)
    for k in range(count):
        for i in range(events):
            distances[k, i] = channels  # at which the nearness is 1
    sizes, heights, means = np.empty(count), np.empty(count), aligned(count + ROWS, channels)
    matrix, inverses = np.empty((channels, channels)), np.empty((count, channels, channels))
    residuals, totals = aligned(events, channels), np.empty(events, np.float32)
    for _ in range(EM_ROUNDS):
        count = _weigh(members[:count], distances, channels, sizes, pulls)
        multiply(pulls, rows, means, count, events, channels)
        for k in range(count):
            _reshape(rows, pulls[k], sizes[k], residuals, means[k], matrix)
            heights[k] = np.log(sizes[k]) + _whiten(matrix, inverses[k])
            _measure(tiles, means[k], inverses[k], distances[k])
        fill_densities(distances[:count], heights, channels, members)
        for i in range(events):
            totals[i] = 0
        for k in range(count):
            for i in range(events):
                totals[i] += members[k, i]
        for k in range(count):
            for i in range(events):
                members[k, i] /= totals[i]
    return sizes[:count], means[:count], inverses[:count]


@inner_kernel
def _weigh(members: Singles, distances: Singles, channels: int, sizes: Floats, pulls: Singles) -> int:
    """Fill in the size of each component that has enough events and their weights in it, and return the number kept."""
    largest, kept = 0.0, 0
    for k in range(len(members)):
        size = 0.0
        for i in range(members.shape[1]):
            size += members[k, i]
        sizes[k], largest = size, max(size, largest)
    for k in range(len(members)):
        if sizes[k] >= min(channels + 1, largest):
            sizes[kept] = sizes[k]
            for i in range(members.shape[1]):
                pulls[kept, i] = members[k, i] * nearness(distances[k, i], channels)
            kept += 1
    return kept


@inner_kernel
def _reshape(
    rows: Singles, pulls: Singles, size: float, residuals: Singles, mean: Singles, matrix: Floats
) -> None:
    """Turn the weighted sum in `mean` into the mean, and fill the lower triangle of the scale matrix."""
    channels, width = len(matrix), rows.shape[1]
    scatter, less, total, count = aligned(width, width), aligned(1, width), 0.0, 0
    for i in range(len(rows)):
        total += pulls[i]
    for j in range(width):
        mean[j] /= total
        less[0, j] = -mean[j]
    for i in range(len(rows)):
        if pulls[i] > NO_PULL:
            root = repeat(np.sqrt(pulls[i]))
            for j in range(0, width, LANES):
                store(
                    residuals,
                    count,
                    j,
                    multiply_add(add(load(rows, i, j), load(less, 0, j)), root, repeat(0)),
                )
            count += 1
    multiply(residuals.T, residuals, scatter, channels, count, channels)
    # Correlations are shrunk as if each channel had added one event without any, and a component of
    # very few events leans on the typical spread.
    for j in range(channels):
        for other in range(j):
            matrix[j, other] = scatter[j, other] / (size + channels)
        matrix[j, j] = (scatter[j, j] + 1) / (size + 1) + NARROWEST**2


@inner_kernel
def _whiten(matrix: Floats, inverse: Floats) -> float:
    """Fill `inverse` with the inverse of the Cholesky factor of `matrix`, and return the log of its determinant."""
    volume = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(rest) if i == j else rest * inverse[j, j]
        reciprocal = 1 / matrix[i, i]
        volume += np.log(reciprocal)
        for j in range(len(matrix)):
            inverse[i, j] = reciprocal if i == j else 0.0
        for k in range(i):
            factor = matrix[i, k] * reciprocal
            for j in range(k + 1):
                inverse[i, j] -= factor * inverse[k, j]
    return volume


@inner_kernel
def _measure(tiles: Singles, mean: Singles, inverse: Floats, distances: Singles) -> None:
    """Fill in each event's squared distance from one component."""
    channels = len(inverse)
    terms, found = np.zeros((channels + UNITS, channels + 1), np.float32), aligned(1, TILE)
    for unit in range(channels):
        row, intercept = channels - 1 - unit, 0.0
        for j in range(unit + 1):
            terms[row, j] = inverse[unit, j]
            intercept -= inverse[unit, j] * mean[j]
        terms[row, channels] = intercept
    for start in range(0, len(distances), TILE):
        measure_tile(tiles[start // TILE * channels :], terms, found)
        for i in range(min(TILE, len(distances) - start)):
            distances[np.uint64(start + i)] = found[0, i]
