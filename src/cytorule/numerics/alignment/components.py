"""The inner loops over events and Student-t components, in single precision.

They read standardised values, `(x − centre) · scale`, for which seven digits are plenty.
"""

import numpy as np

from cytorule.arrays import Floats
from cytorule.jit import exact_inner_kernel, inner_kernel, kernel, summing_kernel
from cytorule.numerics.alignment.kernels import place
from cytorule.numerics.products import ROWS, Singles, aligned, multiply
from cytorule.numerics.scoring.vectors import LANES, load, multiply_add, repeat, store

TILE = 2 * LANES  # events that are measured together, with a row for each channel
WILDEST = 1e12  # standardised values are pulled in to this, so that their squares cannot overflow
# An event with less of its weight in a component is not counted there, which saves most work.
NEGLIGIBLE = 0.005
NO_PULL = 1e-7  # an event's weight in a component, below which it adds nothing in single precision


@exact_inner_kernel
def _measure(tile: Singles, terms: Singles, out: Singles) -> None:
    """Put a tile's squared distances from one component in the first row of `out`.

    Row u of `terms` gives whitened value u: its weights on the channels up to u, and last of all its intercept.
    Each event goes through the same instructions, so its distance does not depend on the others.
    """
    channels = terms.shape[1] - 1
    first = second = repeat(0)
    for unit in range(0, channels, ROWS):
        u = np.uint32(unit)
        a = e = repeat(terms[u, channels])
        b = f = repeat(terms[u + 1, channels])
        c = g = repeat(terms[u + 2, channels])
        d = h = repeat(terms[u + 3, channels])
        for j in range(min(unit + ROWS, channels)):
            x, y = load(tile, j, 0), load(tile, j, LANES)
            p, q = repeat(terms[u, j]), repeat(terms[u + 1, j])
            r, s = repeat(terms[u + 2, j]), repeat(terms[u + 3, j])
            a, e = multiply_add(x, p, a), multiply_add(y, p, e)
            b, f = multiply_add(x, q, b), multiply_add(y, q, f)
            c, g = multiply_add(x, r, c), multiply_add(y, r, g)
            d, h = multiply_add(x, s, d), multiply_add(y, s, h)
        first = multiply_add(d, d, multiply_add(c, c, multiply_add(b, b, multiply_add(a, a, first))))
        second = multiply_add(h, h, multiply_add(g, g, multiply_add(f, f, multiply_add(e, e, second))))
    store(out, 0, 0, first)
    store(out, 0, LANES, second)


@exact_inner_kernel
def _standard(value: float, centre: float, scale: float) -> float:
    return min(max((value - centre) * scale, -WILDEST), WILDEST)


@kernel
def measure(values: Floats, centre: Floats, scale: Floats, terms: Singles, out: Singles) -> None:
    """Fill `out` with squared distances, components by events."""
    tile, found = aligned(len(centre), TILE), aligned(1, TILE)
    for start in range(0, len(values), TILE):
        events = values[start : start + TILE]
        for i in range(len(events)):
            for j in range(len(centre)):
                tile[j, i] = _standard(events[i, j], centre[j], scale[j])
        for k in range(len(terms)):
            _measure(tile, terms[k], found)
            for i in range(len(events)):
                out[k, np.uint64(start + i)] = found[0, i]


@kernel
def distances_from_guess(
    values: Floats, centre: Floats, scale: Floats, guessing: Singles, terms: Singles
) -> Singles:
    """Return each event's squared distance from the component whose linear score in `guessing` is highest."""
    count, channels = len(terms), len(centre)
    out, tile, scores = (
        np.empty(len(values), np.float32),
        aligned(channels + 1, TILE),
        aligned(len(guessing), TILE),
    )
    # Each component gathers a tile of the events that wait to be measured against it.
    waiting, found = aligned(count * channels, TILE), aligned(1, TILE)
    rows, sizes = np.empty((count, TILE), np.uint64), np.zeros(count, np.uint32)
    guesses = np.empty(TILE, np.uint32)
    for i in range(TILE):
        tile[channels, i] = 1
    for start in range(0, len(values), TILE):
        events = values[start : start + TILE]
        for i in range(len(events)):
            for j in range(channels):
                tile[j, i] = _standard(events[i, j], centre[j], scale[j])
        multiply(guessing, tile, scores, count, channels + 1, TILE)
        for i in range(TILE):
            guesses[i], found[0, i] = 0, scores[0, i]
        for k in range(count):
            for i in range(TILE):
                guesses[i] = k if scores[k, i] > found[0, i] else guesses[i]
                found[0, i] = max(found[0, i], scores[k, i])
        for i in range(len(events)):
            k = guesses[i]
            for j in range(channels):
                waiting[np.uint64(k * channels + j), sizes[k]] = tile[j, i]
            rows[k, sizes[k]] = start + i
            sizes[k] += 1
            if sizes[k] == TILE:
                _measure(waiting[k * channels :], terms[k], found)
                for n in range(TILE):
                    out[rows[k, n]] = found[0, n]
                sizes[k] = 0
    for k in range(count):
        _measure(waiting[k * channels :], terms[k], found)
        for n in range(sizes[k]):
            out[rows[k, n]] = found[0, n]
    return out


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
            _measure(tiles[t], terms, found)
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
