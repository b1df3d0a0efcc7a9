"""A quick k-means for one file's events, seeded so that a small, distant population gets a cluster.

Points are held as channels by points in single precision, which lets the processor work on many at once.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel, summing_kernel
from cytorule.numerics.scoring.vectors import LANES, add, load, multiply_add, repeat, store, where_above

Singles = NDArray[np.float32]
Assignments = NDArray[np.int32]  # each point's cluster

_TILE = 2 * LANES  # points whose distances are worked out together, in the processor's registers


def standardised(points: Floats, origin: Floats, spread: Floats) -> Singles:
    """Return (points − origin) / spread as channels by points, given points by channels."""
    columns = np.empty(points.shape[::-1], dtype=np.float32)
    _standardise(np.ascontiguousarray(points), np.ascontiguousarray(origin), 1 / spread, columns)
    return columns


def cluster(columns: Singles, count: int, *, rounds: int = 2) -> tuple[Floats, Ints]:
    """Return `count` centres by channels, and each one's number of points, after some rounds of k-means."""
    centres, sizes = _means(columns, _seeded_clusters(columns, count), count)
    for _ in range(rounds - 1):
        _, nearest = nearest_centres(columns, centres[sizes > 0])
        centres, sizes = _means(columns, nearest, count)
    return centres, sizes


def nearest_centres(columns: Singles, centres: Floats) -> tuple[Singles, Assignments]:
    """Return each point's squared distance to the nearest centre, and that centre's index."""
    squares = np.empty(columns.shape[1], dtype=np.float32)
    nearest = np.empty(columns.shape[1], dtype=np.int32)
    _find_nearest(np.ascontiguousarray(columns), np.ascontiguousarray(-centres, np.float32), squares, nearest)
    return squares, nearest


def _seeded_clusters(columns: Singles, count: int) -> Assignments:
    """Choose `count` points as centres, and return each point's nearest one.

    As in k-means++, each next centre is drawn with more weight on points far from the centres so far. The
    weight is distance⁴ and not distance², so that a few distant cells outweigh the edges of large populations.

    A weighted draw is the point with the largest weight / E, where each point has its own exponential
    random number E (Efraimidis and Spirakis 2006). One set of such numbers serves for every draw.
    """
    channels, points = columns.shape
    # The points are padded to whole tiles. The padding has no weight, so it is never drawn.
    padded = np.zeros((channels, points + -points % _TILE), dtype=np.float32)
    padded[:, :points] = columns
    state = np.zeros((3, padded.shape[1]), dtype=np.float32)
    state[0], state[2, :points] = np.inf, _inverse_exponentials(1 << points.bit_length())[:points]
    _seed(padded, state, int(state[2].argmax()), count)
    return state[1, :points].astype(np.int32)


@lru_cache(maxsize=4)
def _inverse_exponentials(count: int) -> Singles:
    exponentials = np.random.default_rng(0).standard_exponential(count, dtype=np.float32)
    return np.asarray(1 / np.maximum(exponentials, 1e-9))


def _means(columns: Singles, nearest: Assignments, count: int) -> tuple[Floats, Ints]:
    sizes = np.bincount(nearest, minlength=count)
    sums = np.zeros((count, len(columns)))
    _add_up(columns, nearest, sums)
    return sums / np.maximum(sizes, 1)[:, None], sizes


@summing_kernel
def _standardise(points: Floats, origin: Floats, gain: Floats, columns: Singles) -> None:
    for point in range(points.shape[0]):
        for channel in range(points.shape[1]):
            columns[channel, point] = (points[point, channel] - origin[channel]) * gain[channel]


@summing_kernel
def _add_up(columns: Singles, nearest: Assignments, sums: Floats) -> None:
    for point in range(columns.shape[1]):
        own = np.uint32(nearest[point])
        for channel in range(columns.shape[0]):
            sums[own, channel] += columns[channel, point]


@kernel
def _find_nearest(columns: Singles, negated_centres: Singles, squares: Singles, nearest: Assignments) -> None:
    tile, found = np.zeros((len(columns), _TILE), dtype=np.float32), np.empty((2, _TILE), dtype=np.float32)
    zero = repeat(np.float32(0))
    for start in range(0, len(squares), _TILE):
        size = min(_TILE, len(squares) - start)
        for channel in range(len(columns)):
            if size == _TILE:
                store(tile, channel, 0, load(columns, channel, start))
                store(tile, channel, LANES, load(columns, channel, start + LANES))
            else:
                for i in range(size):
                    tile[channel, i] = columns[channel, start + i]
        least_left = least_right = repeat(np.float32(np.inf))
        nearest_left = nearest_right = zero
        for number in range(len(negated_centres)):
            left = right = zero
            for channel in range(len(columns)):
                move = repeat(negated_centres[number, channel])
                step_left, step_right = (
                    add(load(tile, channel, 0), move),
                    add(load(tile, channel, LANES), move),
                )
                left = multiply_add(step_left, step_left, left)
                right = multiply_add(step_right, step_right, right)
            this = repeat(np.float32(number))
            nearest_left = where_above(least_left, left, this, nearest_left)
            nearest_right = where_above(least_right, right, this, nearest_right)
            least_left = where_above(least_left, left, left, least_left)
            least_right = where_above(least_right, right, right, least_right)
        store(found, 0, 0, least_left)
        store(found, 0, LANES, least_right)
        store(found, 1, 0, nearest_left)
        store(found, 1, LANES, nearest_right)
        for i in range(size):
            point = np.uint64(start + i)  # an unsigned index spares the test for a negative one
            squares[point], nearest[point] = found[0, i], np.int32(found[1, i])


@kernel
def _seed(columns: Singles, state: Singles, drawn: int, count: int) -> None:
    """Draw `count` centres, the first being point `drawn`.

    The rows of `state` are each point's squared distance to its nearest centre, that centre's number, and 1 / E.
    """
    negated_centre, by_lane = np.empty(len(columns), dtype=np.float32), np.empty((2, LANES), dtype=np.float32)
    zero = repeat(np.float32(0))
    for number in range(count):
        for channel in range(len(columns)):
            negated_centre[channel] = -columns[channel, drawn]
        this, greatest, start_of_greatest = repeat(np.float32(number)), zero, zero
        for tile in range(0, columns.shape[1], _TILE):
            left = right = zero
            for channel in range(len(columns)):
                move = repeat(negated_centre[channel])
                step_left = add(load(columns, channel, tile), move)
                step_right = add(load(columns, channel, tile + LANES), move)
                left = multiply_add(step_left, step_left, left)
                right = multiply_add(step_right, step_right, right)
            for half in range(2):
                start, new = tile + half * LANES, right if half else left
                least = load(state, 0, start)
                store(state, 1, start, where_above(least, new, this, load(state, 1, start)))
                least = where_above(least, new, new, least)
                store(state, 0, start, least)
                weights = multiply_add(multiply_add(least, least, zero), load(state, 2, start), zero)
                here = repeat(np.float32(start))
                start_of_greatest = where_above(weights, greatest, here, start_of_greatest)
                greatest = where_above(weights, greatest, weights, greatest)
        store(by_lane, 0, 0, greatest)
        store(by_lane, 1, 0, start_of_greatest)
        lane = by_lane[0].argmax()
        drawn = int(by_lane[1, lane]) + lane
