"""The inner loops over events and Student-t components, in single precision."""

import numpy as np

from cytorule.arrays import Floats
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.alignment.kernels import place
from cytorule.numerics.ellipsoids import TILE, measure_tile
from cytorule.numerics.products import ROWS, Singles, aligned, multiply

# An event with less of its weight in a component is not counted there, which saves most work.
NEGLIGIBLE = 0.005
NO_PULL = 1e-7  # an event's weight in a component, below which it adds nothing in single precision


@inner_kernel
def _whiten(matrix: Floats, inverse: Floats) -> None:
    """Replace the lower triangle of `matrix` by its Cholesky factor, and fill `inverse` with the factor's inverse."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(rest) if i == j else rest * inverse[j, j]
        reciprocal = 1 / matrix[i, i]
        for j in range(len(matrix)):
            inverse[i, j] = reciprocal if i == j else 0.0
        for k in range(i):
            factor = matrix[i, k] * reciprocal
            for j in range(k + 1):
                inverse[i, j] -= factor * inverse[k, j]


@inner_kernel
def _reshape(
    values: Singles, pulls: Singles, size: float, least_variance: float, mean: Singles, matrix: Floats
) -> None:
    """Fill the lower triangle of a component's scale matrix, given each event's weight in it."""
    channels, width = len(matrix), values.shape[1]
    residuals, scatter = aligned(len(values), width), aligned(width, width)
    count = 0
    for i in range(len(values)):
        if pulls[i] > NO_PULL:
            root = np.sqrt(pulls[i])
            for j in range(width):
                residuals[count, j] = (values[i, j] - mean[j]) * root
            count += 1
    multiply(residuals.T, residuals, scatter, channels, count, channels)
    # Correlations are shrunk as if each channel had added one event without any, and a component of
    # very few events leans on the typical spread.
    for j in range(channels):
        for other in range(j):
            matrix[j, other] = scatter[j, other] / (size + channels)
        matrix[j, j] = (scatter[j, j] + 1) / (size + 1) + least_variance


@summing_kernel
def refit(
    values: Singles, tiles: Singles, pulls: Singles, sizes: Floats, means: Singles, least_variance: float
) -> tuple[Floats, Singles]:
    """Return the transposes of the whiteners that fit weighted events, and the events' squared distances.

    The events are given twice: as `values`, with padded columns, and as `tiles`. `pulls` is their weight in each
    component, which like the distances is components by events.
    """
    channels = tiles.shape[1]
    matrix, inverses = np.empty((channels, channels)), np.empty((len(means), channels, channels))
    terms = np.zeros((channels + ROWS, channels + 1), np.float32)
    distances, found = np.empty((len(means), len(values)), np.float32), aligned(1, TILE)
    for k in range(len(means)):
        _reshape(values, pulls[k], sizes[k], least_variance, means[k], matrix)
        _whiten(matrix, inverses[k])
        for unit in range(channels):
            intercept = 0.0
            for j in range(unit + 1):
                terms[unit, j] = inverses[k, unit, j]
                intercept -= inverses[k, unit, j] * means[k, j]
            terms[unit, channels] = intercept
        for t in range(len(tiles)):
            measure_tile(tiles[t], terms, found)
            for i in range(min(TILE, len(values) - t * TILE)):
                distances[k, np.uint64(t * TILE + i)] = found[0, i]
    return inverses, distances


@summing_kernel
def pulls(
    values: Floats,
    counts: Singles,
    members: Singles,
    nearness: Singles,
    means: Floats,
    scale: Floats,
    precisions: Singles,
    low: Floats,
    high: Floats,
    shapes: Floats,
) -> Floats:
    """Return the slope of each component's log likelihood in each amount of drift: components by channels by shapes.

    `members` is each event's weight in each component and `nearness` its Student-t weight there, both components by
    events. `precisions` are those of standardised values, with padded columns. Undoing a little more of the shape v
    changes the log likelihood of an event x by v(x) · nearness × precision (x − mean) − v′(x), where the last term
    allows for the change of scale. A shape is straight between its knots, so both terms are gathered there.
    """
    channels, kinds, knots = shapes.shape
    totals, at_knots = np.empty((len(means), channels, kinds)), np.empty((channels, knots))
    rows, densities = np.empty(len(values) + 1, np.uint32), np.empty(channels)
    residuals = np.zeros((TILE, channels), np.float32)
    forces = aligned(TILE, channels)
    for j in range(channels):
        densities[j] = (knots - 1) / (high[j] - low[j])
    for k in range(len(means)):
        count = 0
        for i in range(len(values)):
            rows[count] = i
            count += members[k, i] > np.float32(NEGLIGIBLE) * counts[i]
        for j in range(channels):
            for knot in range(knots):
                at_knots[j, knot] = 0.0
        for start in range(0, count, TILE):
            some = rows[start : min(start + TILE, count)]
            for n in range(len(some)):
                for j in range(channels):
                    residuals[n, j] = (values[some[n], j] - means[k, j]) * scale[j]
            multiply(residuals, precisions[k], forces, len(some), channels, channels)
            for n in range(len(some)):
                i = some[n]
                weight, pull = members[k, i], members[k, i] * nearness[k, i]
                for j in range(channels):
                    interval, along = place(values[i, j], low[j], densities[j], knots)
                    force = pull * forces[n, j] * scale[j]
                    upper = force * along - weight * densities[j]
                    at_knots[j, interval] += force - upper
                    at_knots[j, interval + np.uint32(1)] += upper
        for j in range(channels):
            for s in range(kinds):
                total = 0.0
                for knot in range(knots):
                    total += at_knots[j, knot] * shapes[j, s, knot]
                totals[k, j, s] = total
    return totals
