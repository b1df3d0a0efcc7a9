"""A quick k-means for one file's events, seeded so that a small, distant population gets a cluster.

Points are held as channels by points in single precision, which lets the processor work on many at once.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Singles
from cytorule.jit import exact_inner_kernel, kernel
from cytorule.numerics.products import aligned
from cytorule.numerics.vectors import (
    LANES,
    Vector,
    add,
    load,
    multiply_add,
    repeat,
    store,
    where_above,
)

Assignments = NDArray[np.int32]  # each point's cluster

_TILE = 4 * LANES  # points whose distances are worked out together, in the processor's registers
# Seeds are drawn among the points whose merit is within this factor of the greatest. It bears only on speed.
_SHORTLIST = 100


def standardised(points: Floats, origin: Floats, spread: Floats) -> Singles:
    """Return (points − origin) / spread as channels by points, given points by channels."""
    columns = np.empty(points.shape[::-1], dtype=np.float32)
    _standardise(np.ascontiguousarray(points.T), np.ascontiguousarray(origin), 1 / spread, columns)
    return columns


def cluster(columns: Singles, count: int, *, rounds: int = 2) -> tuple[Floats, Ints]:
    """Return `count` centres by channels, and each one's number of points, after some rounds of k-means.

    As in k-means++, each next seed is drawn with more weight on points far from the seeds so far. The weight
    is distance⁴ and not distance², so that a few distant cells outweigh the edges of large populations.

    A weighted draw is the point of greatest *merit*, weight / E, where each point has its own exponential
    random number E (Efraimidis and Spirakis 2006). One set of such numbers serves for every draw.
    """
    inverses, first_seed = _inverse_exponentials(columns.shape[1])
    return _cluster(_padded(columns), inverses, first_seed, count, rounds)


def nearest_centres(columns: Singles, centres: Floats) -> tuple[Singles, Assignments]:
    """Return each point's squared distance to the nearest centre, and that centre's index."""
    squares, nearest = _nearest(_padded(columns), np.ascontiguousarray(-centres, np.float32))[
        :, : columns.shape[1]
    ]
    return squares, nearest.astype(np.int32)


def _padded(columns: Singles) -> Singles:
    """Return the points with enough further ones, all 0, to fill a tile."""
    if columns.shape[1] < _TILE:
        return np.pad(columns, ((0, 0), (0, _TILE - columns.shape[1])))
    return np.ascontiguousarray(columns)


@lru_cache(maxsize=4)
def _inverse_exponentials(count: int) -> tuple[Singles, int]:
    """Return 1 / E for each point, and which is greatest."""
    exponentials = np.random.default_rng(0).standard_exponential(count, dtype=np.float32)
    inverses = np.reciprocal(np.maximum(exponentials, np.float32(1e-9)))
    return inverses, int(inverses.argmax())


@kernel
def _cluster(
    columns: Singles, inverses: Singles, first_seed: int, count: int, rounds: int
) -> tuple[Floats, Ints]:
    negated = np.empty((count, len(columns)), dtype=np.float32)
    for channel in range(len(columns)):
        negated[0, channel] = -columns[channel, first_seed]
    found = _nearest(columns, negated[:1])
    drawn = np.int64(1)
    while drawn < count:
        more = _draw_centres(columns, found[0], inverses, negated[drawn:])
        if more == 0:  # every point lies on a seed
            break
        _offer_centres(columns, negated[drawn : drawn + more], drawn, found)
        drawn += more

    centres, sizes = _means(columns, found[1, : len(inverses)], count)
    for _ in range(rounds - 1):
        kept = 0
        for number in range(count):
            for channel in range(len(columns)):
                negated[kept, channel] = -centres[number, channel]
            kept += sizes[number] > 0
        centres, sizes = _means(columns, _nearest(columns, negated[:kept])[1, : len(inverses)], count)
    return centres, sizes


@kernel
def _standardise(by_channel: Floats, origin: Floats, gain: Floats, columns: Singles) -> None:
    for channel in range(len(by_channel)):
        given, wanted, own_origin, own_gain = (
            by_channel[channel],
            columns[channel],
            origin[channel],
            gain[channel],
        )
        for point in range(len(given)):
            wanted[point] = (given[point] - own_origin) * own_gain


@kernel
def _means(columns: Singles, nearest: Singles, count: int) -> tuple[Floats, Ints]:
    """Return the mean of each cluster's points, and their number."""
    centres, sizes = np.zeros((count, len(columns))), np.zeros(count, dtype=np.int64)
    for point in range(len(nearest)):
        own = np.uint32(nearest[point])  # an unsigned index spares the test for a negative one
        sizes[own] += 1
        for channel in range(len(columns)):
            centres[own, channel] += columns[channel, point]
    for number in range(count):
        for channel in range(len(columns)):
            centres[number, channel] /= max(sizes[number], 1)
    return centres, sizes


@kernel
def _nearest(columns: Singles, negated_centres: Singles) -> Singles:
    """Return two rows: each point's squared distance to the nearest centre, and that centre's number."""
    found = np.zeros((2, columns.shape[1]), dtype=np.float32)
    found[0] = np.inf
    _offer_centres(columns, negated_centres, np.int64(0), found)
    return found


@kernel
def _offer_centres(
    columns: Singles, negated_centres: Singles, first_number: np.int64, found: Singles
) -> None:
    """Update what `_nearest` has `found`, given further centres."""
    channels, points = columns.shape
    tile, zero = aligned(channels, _TILE), repeat(np.float32(0))
    for planned in range(0, points, _TILE):
        start = min(planned, points - _TILE)  # the last tile overlaps the one before, which changes nothing
        for channel in range(channels):
            for place in range(0, _TILE, LANES):
                store(tile, channel, place, load(columns, channel, start + place))
        # The tile is four vectors, a to d. Each has its sum of squares, and the best centre so far.
        best_a, best_b = _best(found, start), _best(found, start + LANES)
        best_c, best_d = _best(found, start + 2 * LANES), _best(found, start + 3 * LANES)
        for number in range(len(negated_centres)):
            a = b = c = d = zero
            for channel in range(channels):
                move = repeat(negated_centres[number, channel])
                a = _plus_square(a, add(load(tile, channel, 0), move))
                b = _plus_square(b, add(load(tile, channel, LANES), move))
                c = _plus_square(c, add(load(tile, channel, 2 * LANES), move))
                d = _plus_square(d, add(load(tile, channel, 3 * LANES), move))
            this = repeat(np.float32(first_number + number))
            best_a, best_b = _better(best_a, a, this), _better(best_b, b, this)
            best_c, best_d = _better(best_c, c, this), _better(best_d, d, this)
        for vector, (squares, numbers) in enumerate((best_a, best_b, best_c, best_d)):
            store(found, 0, start + vector * LANES, squares)
            store(found, 1, start + vector * LANES, numbers)


@exact_inner_kernel
def _best(found: Singles, start: int) -> tuple[Vector, Vector]:
    return load(found, 0, start), load(found, 1, start)


@exact_inner_kernel
def _plus_square(total: Vector, step: Vector) -> Vector:
    return multiply_add(step, step, total)


@exact_inner_kernel
def _better(best: tuple[Vector, Vector], squares: Vector, number: Vector) -> tuple[Vector, Vector]:
    least, nearest = best
    return where_above(least, squares, squares, least), where_above(least, squares, number, nearest)


@kernel
def _draw_centres(columns: Singles, squares: Singles, inverses: Singles, negated_centres: Singles) -> int:
    """Fill in as many next centres as can be drawn from a shortlist of points, and return how many that is.

    A new centre can only lower a point's merit. So while the best of the shortlist stays above the merit that it
    took to be listed, it is the best of all points, and the others' distances need not be worked out.
    """
    merits = np.empty(len(inverses), dtype=np.float32)
    for point in range(len(merits)):
        merits[point] = squares[point] * squares[point] * inverses[point]
    least_merit = _greatest(merits) / np.float32(_SHORTLIST)
    listed, count = np.empty(len(merits), dtype=np.uint32), 0
    for point in range(len(merits)):
        if merits[point] >= least_merit and merits[point] > 0:
            listed[count] = point
            count += 1
    shortlist = np.zeros((len(columns), max(count, _TILE)), dtype=np.float32)
    found, own_inverses = (
        np.zeros((2, max(count, _TILE)), dtype=np.float32),
        np.empty(count, dtype=np.float32),
    )
    for place in range(count):
        found[0, place], own_inverses[place] = squares[listed[place]], inverses[listed[place]]
        for channel in range(len(columns)):
            shortlist[channel, place] = columns[channel, listed[place]]

    merits = merits[:count]
    for drawn in range(len(negated_centres)):
        for place in range(count):
            merits[place] = found[0, place] * found[0, place] * own_inverses[place]
        greatest, best = _greatest(merits), 0
        if greatest == 0 or greatest < least_merit:
            return drawn
        while best < count - 1 and merits[best] != greatest:
            best += 1
        for channel in range(len(columns)):
            negated_centres[drawn, channel] = -shortlist[channel, best]
        _offer_centres(shortlist, negated_centres[drawn : drawn + 1], np.int64(drawn), found)
    return len(negated_centres)


@exact_inner_kernel
def _greatest(merits: Singles) -> np.float32:
    """Numbers that are not negative are ordered as their bits are, and integers are compared in vector registers."""
    bits, greatest = merits.view(np.int32), np.int32(0)
    for place in range(len(bits)):
        greatest = max(greatest, bits[place])
    return np.int32(greatest).view(np.float32)
