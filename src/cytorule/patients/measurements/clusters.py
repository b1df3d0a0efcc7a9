"""A quick k-means for one file's events, seeded so that a small, distant population gets a cluster.

Points are held as channels by points in single precision, which lets the processor work on many at once.
"""

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.jit import inner_kernel, summing_kernel

Singles = NDArray[np.float32]
Assignments = NDArray[np.int32]  # each point's cluster

_CHUNK = 1024  # points whose distances are worked out together; few enough to stay in the processor's cache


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
    squares = np.full(columns.shape[1], np.inf, dtype=np.float32)
    nearest = np.zeros(columns.shape[1], dtype=np.int32)
    _find_nearest(np.ascontiguousarray(columns), centres.astype(np.float32, order="C"), squares, nearest)
    return squares, nearest


def _seeded_clusters(columns: Singles, count: int) -> Assignments:
    """Choose `count` points as centres, and return each point's nearest one.

    As in k-means++, each next centre is drawn with more weight on points far from the centres so far. The
    weight is distance⁴ and not distance², so that a few distant cells outweigh the edges of large populations.

    A weighted draw is the point with the largest weight / E, where each point has its own exponential
    random number E (Efraimidis and Spirakis 2006). One set of such numbers serves for every draw.
    """
    points = columns.shape[1]
    exponentials = np.random.default_rng(0).standard_exponential(points, dtype=np.float32)
    inverse_exponentials = 1 / np.maximum(exponentials, 1e-9)
    nearest = np.zeros(points, dtype=np.int32)
    _seed(np.ascontiguousarray(columns), inverse_exponentials, count, nearest)
    return nearest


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
        for channel in range(columns.shape[0]):
            sums[nearest[point], channel] += columns[channel, point]


@summing_kernel
def _find_nearest(columns: Singles, centres: Singles, squares: Singles, nearest: Assignments) -> None:
    new_squares = np.empty(_CHUNK, dtype=np.float32)
    for start in range(0, len(squares), _CHUNK):
        for number in range(len(centres)):
            _add_centre(columns, centres, number, start, new_squares, squares, nearest)


@summing_kernel
def _seed(columns: Singles, inverse_exponentials: Singles, count: int, nearest: Assignments) -> None:
    centres = np.empty((count, len(columns)), dtype=np.float32)
    squares = np.full(len(nearest), np.inf, dtype=np.float32)
    new_squares, weights = np.empty(_CHUNK, dtype=np.float32), np.empty(_CHUNK, dtype=np.float32)
    # Positive numbers have the same order as their bits, and the greatest of integers is quicker to find.
    weight_bits = weights.view(np.int32)
    drawn = inverse_exponentials.argmax()
    for number in range(count):
        centres[number], greatest = columns[:, drawn], np.int32(-1)
        for start in range(0, len(squares), _CHUNK):
            _add_centre(columns, centres, number, start, new_squares, squares, nearest)
            size, most = min(_CHUNK, len(squares) - start), np.int32(-1)
            for i in range(size):
                point = np.uint64(start + i)
                weights[i] = squares[point] * squares[point] * inverse_exponentials[point]
            for i in range(size):
                most = max(most, weight_bits[i])
            if most > greatest:
                greatest, drawn = most, start + weight_bits[:size].argmax()


@inner_kernel
def _add_centre(
    columns: Singles,
    centres: Singles,
    number: int,
    start: int,
    new_squares: Singles,
    squares: Singles,
    nearest: Assignments,
) -> None:
    """Update `squares` and `nearest` for the points of one chunk that are nearer to this centre than to any yet.

    Points have unsigned indices, which spares the test for a negative one, and no slices are taken, since each
    costs as much as a hundred points.
    """
    size, channels = min(_CHUNK, len(squares) - start), len(columns)
    for i in range(size):
        new_squares[i] = 0
    for j in range(0, channels - 3, 4):
        c0, c1, c2, c3 = (
            centres[number, j],
            centres[number, j + 1],
            centres[number, j + 2],
            centres[number, j + 3],
        )
        for i in range(size):
            point = np.uint64(start + i)
            d0, d1 = columns[j, point] - c0, columns[j + 1, point] - c1
            d2, d3 = columns[j + 2, point] - c2, columns[j + 3, point] - c3
            new_squares[i] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
    for j in range(channels - channels % 4, channels):
        middle = centres[number, j]
        for i in range(size):
            difference = columns[j, np.uint64(start + i)] - middle
            new_squares[i] += difference * difference
    for i in range(size):
        point = np.uint64(start + i)
        nearest[point] = np.int32(number) if new_squares[i] < squares[point] else nearest[point]
        squares[point] = min(new_squares[i], squares[point])
