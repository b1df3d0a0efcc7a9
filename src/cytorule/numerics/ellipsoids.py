"""Squared Mahalanobis distances of many events from many centres, in single precision.

The kernels read standardised values, `(x − centre) · scale`, for which seven digits are plenty.
"""

import numpy as np

from cytorule.arrays import Floats, Singles, require
from cytorule.jit import exact_inner_kernel, kernel
from cytorule.numerics.products import ROWS, aligned, multiply
from cytorule.numerics.vectors import LANES, UNITS, load, multiply_add, repeat, store

TILE = 2 * LANES  # events that are measured together, with a row for each channel
WILDEST = 1e12  # standardised values are pulled in to this, so that their squares cannot overflow


class Ellipsoids:
    """Components from which the squared distance is ‖(x − means[k]) · whiteners[k]‖², with upper triangular whiteners.

    An event's distances do not depend on the other events.
    """

    def __init__(self, means: Floats, whiteners: Floats) -> None:
        count, channels = means.shape
        sharpness = np.sqrt((whiteners**2).sum(axis=2).mean(axis=0))
        self.centre, self.scale = means.mean(axis=0), np.where(sharpness > 0, sharpness, 1)
        self._terms = np.zeros((count, channels + UNITS, channels + 1), np.float32)
        last_first = whiteners[:, :, ::-1]
        self._terms[:, :channels, :channels] = last_first.transpose(0, 2, 1) / self.scale
        self._terms[:, :channels, channels] = np.einsum("ki,kij->kj", self.centre - means, last_first)
        # The weights and intercepts of linear scores, of which the nearest standardised mean has the highest.
        standard = (means - self.centre) * self.scale
        self._guessing = np.zeros((count + ROWS, channels + 1), np.float32)
        self._guessing[:count] = np.column_stack([standard, -(standard**2).sum(axis=1) / 2])

    def distances(self, values: Floats) -> Singles:
        """Return squared distances, events by components."""
        out = np.empty((len(self._terms), len(values)), np.float32)
        _measure(self._checked(values), self.centre, self.scale, self._terms, out)
        return out.T

    def bounds(self, values: Floats) -> Singles:
        """Return each event's squared distance from one component, which is usually the nearest."""
        return _measure_from_guess(
            self._checked(values), self.centre, self.scale, self._guessing, self._terms
        )

    def _checked(self, values: Floats) -> Floats:
        require(values.shape[1:] == self.centre.shape, f"{len(self.centre)} channels are needed")
        return np.ascontiguousarray(values, dtype=np.float64)


@exact_inner_kernel
def measure_tile(tile: Singles, terms: Singles, out: Singles) -> None:
    """Put a tile's squared distances from one component in the first row of `out`.

    `terms` has a row for each whitened value, the last one first, and then UNITS rows of zeros. The row of value u
    holds its weights on the channels up to u, and last of all its intercept.
    Each event goes through the same instructions, so its distance does not depend on the others.
    """
    channels = terms.shape[1] - 1
    for column in range(0, TILE, LANES):
        total = repeat(0)
        # The last rows are the longest, so they are grouped first, and any padding falls among the short ones.
        for end in range(channels, 0, -UNITS):
            u = np.uint32(channels - end)
            a, b, c = (
                repeat(terms[u, channels]),
                repeat(terms[u + 1, channels]),
                repeat(terms[u + 2, channels]),
            )
            d, e, f = (
                repeat(terms[u + 3, channels]),
                repeat(terms[u + 4, channels]),
                repeat(terms[u + 5, channels]),
            )
            for j in range(end):
                x = load(tile, j, column)
                a = multiply_add(x, repeat(terms[u, j]), a)
                b = multiply_add(x, repeat(terms[u + 1, j]), b)
                c = multiply_add(x, repeat(terms[u + 2, j]), c)
                d = multiply_add(x, repeat(terms[u + 3, j]), d)
                e = multiply_add(x, repeat(terms[u + 4, j]), e)
                f = multiply_add(x, repeat(terms[u + 5, j]), f)
            for whitened in (a, b, c, d, e, f):
                total = multiply_add(whitened, whitened, total)
        store(out, 0, column, total)


@exact_inner_kernel
def _standard(value: float, centre: float, scale: float) -> float:
    return min(max((value - centre) * scale, -WILDEST), WILDEST)


@kernel
def _measure(values: Floats, centre: Floats, scale: Floats, terms: Singles, out: Singles) -> None:
    """Fill `out` with squared distances, components by events."""
    tile, found = aligned(len(centre), TILE), aligned(1, TILE)
    for start in range(0, len(values), TILE):
        events = values[start : start + TILE]
        for i in range(len(events)):
            for j in range(len(centre)):
                tile[j, i] = _standard(events[i, j], centre[j], scale[j])
        for k in range(len(terms)):
            measure_tile(tile, terms[k], found)
            for i in range(len(events)):
                out[k, np.uint64(start + i)] = found[0, i]


@kernel
def _measure_from_guess(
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
                measure_tile(waiting[k * channels :], terms[k], found)
                for n in range(TILE):
                    out[rows[k, n]] = found[0, n]
                sizes[k] = 0
    for k in range(count):
        measure_tile(waiting[k * channels :], terms[k], found)
        for n in range(sizes[k]):
            out[rows[k, n]] = found[0, n]
    return out
