"""A quick k-means for one file's events, seeded so that a small, distant population gets a cluster.

Points are held as channels by points in single precision, which lets the processor work on many at once.
"""

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.jit import summing_kernel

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
    for number, centre in enumerate(centres.astype(np.float32)):
        _add_centre(columns, centre, number, squares, nearest)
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
    squares = np.full(points, np.inf, dtype=np.float32)
    nearest = np.zeros(points, dtype=np.int32)
    drawn = int(inverse_exponentials.argmax())
    for number in range(count):
        _add_centre(columns, columns[:, drawn].copy(), number, squares, nearest)
        drawn = int((squares * squares * inverse_exponentials).argmax())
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
def _add_centre(
    columns: Singles, centre: Singles, number: int, squares: Singles, nearest: Assignments
) -> None:
    """Update `squares` and `nearest` for each point that is nearer to this centre than to any before it."""
    new_squares = np.empty(_CHUNK, dtype=np.float32)
    for start in range(0, len(squares), _CHUNK):
        best_squares = squares[start : start + _CHUNK]
        best_centres = nearest[start : start + _CHUNK]
        for i in range(len(best_squares)):
            new_squares[i] = 0
        for channel in range(len(centre)):
            values, middle = columns[channel, start : start + _CHUNK], centre[channel]
            for i in range(len(best_squares)):
                new_squares[i] += (values[i] - middle) * (values[i] - middle)
        for i in range(len(best_squares)):
            best_centres[i] = number if new_squares[i] < best_squares[i] else best_centres[i]
            best_squares[i] = min(new_squares[i], best_squares[i])
