"""Score events with symmetric trees and a network, a tile of events at a time, in single precision.

A tile has a row for each channel and a column for each event, so one instruction serves many events. It is small
enough to stay in the processor's nearest cache. Every event goes through the same instructions, whichever column
it is in, so its score does not depend on the other events.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.jit import exact_inner_kernel, kernel
from cytorule.numerics.scoring.vectors import LANES, add, load, multiply_add, repeat, store, where_above

Singles = NDArray[np.float32]
Places = NDArray[np.uint32]

TILE = 4 * LANES  # events in a tile
UNITS = 4  # outputs of a layer that are summed together, so that each input is read once for all of them
MOST_LEAVES = 2**24  # in all the trees; leaves are counted in single precision, which is exact up to here
CACHE_LINE = 64  # bytes; a vector that straddles two lines takes twice as long to read or write


def score(
    X: Floats,
    centre: Floats,
    scale: Floats,
    directions: Floats,
    features: Ints,
    thresholds: Floats,
    leaves: Floats,
    layers: Sequence[tuple[Floats, Floats]],
    linear: tuple[Floats, Floats],
) -> Floats:
    """Return events by classes: the sum of the trees, the network and a linear term, with zero for class 0.

    The arguments are the fields of `classifiers.scores.Flexible`, with each layer as weights and intercepts.
    """
    width, outputs = linear[0].shape
    maps = [(directions, np.zeros(directions.shape[1])), linear, *layers]
    # All the linear maps work in one tile. It begins with the channels, and each map has rows for its outputs.
    sizes = [_padded(len(intercepts), UNITS) for _, intercepts in maps]
    starts = width + np.cumsum([0, *sizes])
    weights = np.zeros((starts[-1], 1 + max(len(matrix) for matrix, _ in maps)), np.float32)
    steps = np.empty((len(maps), 5), np.int64)
    for step, (matrix, intercepts) in enumerate(maps):
        rows = slice(starts[step], starts[step] + len(intercepts))
        weights[rows, 0], weights[rows, 1 : 1 + len(matrix)] = intercepts, matrix.T
        source = starts[step - 1] if step > 2 else 0  # the network's later layers read the one before
        steps[step] = source, len(matrix), starts[step], starts[step + 1], 2 <= step < len(maps) - 1
    table = _aligned(leaves.shape[0] * leaves.shape[1], _padded(outputs, LANES) if outputs > 1 else 1)
    table[:, :outputs] = leaves.reshape(-1, outputs)
    scores = np.empty((len(X), 1 + outputs))
    _score_tiles(
        X,
        centre,
        scale,
        steps,
        weights,
        features,
        thresholds.astype(np.float32),
        table,
        _aligned(starts[-1], TILE),
        _aligned(len(leaves), TILE).view(np.uint32),
        _aligned(TILE, table.shape[1]),
        scores,
    )
    return scores


def _padded(count: int, multiple: int) -> int:
    return count + -count % multiple


def _aligned(rows: int, columns: int) -> Singles:
    """Return a table of zeros that begins at the start of a cache line."""
    spare = np.zeros(rows * columns + CACHE_LINE, np.float32)
    start = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    return spare[start : start + rows * columns].reshape(rows, columns)


@kernel
def _score_tiles(
    X: Floats,
    centre: Floats,
    scale: Floats,
    steps: Ints,
    weights: Singles,
    features: Ints,
    thresholds: Singles,
    leaves: Singles,
    tile: Singles,
    reached: Places,
    sums: Singles,
    scores: Floats,
) -> None:
    """Fill `scores`. `tile`, `reached` and `sums` are room to work in."""
    linear, network = steps[1, 2], steps[-1, 2]  # the rows of the tile where their outputs begin
    for start in range(0, len(X), TILE):
        events, out = X[start : start + TILE], scores[start : start + TILE]
        for j in range(len(centre)):
            middle, factor = centre[j], scale[j]
            for i in range(len(events)):
                tile[j, i] = (events[i, j] - middle) * factor
        for s in range(len(steps)):
            _layer(tile, weights, steps[s, 0], steps[s, 1], steps[s, 2], steps[s, 3], steps[s, 4])
        _find_leaves(tile, features, thresholds, reached)
        if leaves.shape[1] == 1:
            _sum_numbers(leaves, reached, sums)
        else:
            _sum_vectors(leaves, reached, sums)
        for i in range(len(out)):
            out[i, 0] = 0.0
        for k in range(scores.shape[1] - 1):
            from_linear, from_network = tile[linear + k], tile[network + k]
            for i in range(len(out)):
                out[i, k + 1] = np.float64(sums[i, k]) + from_linear[i] + from_network[i]


@exact_inner_kernel
def _layer(
    tile: Singles, weights: Singles, source: int, inputs: int, first: int, end: int, rectify: int
) -> None:
    """Fill the tile's rows from `first` to `end` with sums of its `inputs` rows from `source` on.

    Row k of `weights` holds the intercept and then the weights for row k of the tile.
    """
    zero = repeat(0)
    for unit in range(first, end, UNITS):
        k = np.uint32(unit)
        for i in range(0, TILE, LANES):
            a, b = repeat(weights[k, 0]), repeat(weights[k + 1, 0])
            c, d = repeat(weights[k + 2, 0]), repeat(weights[k + 3, 0])
            for j in range(inputs):
                values = load(tile, source + j, i)
                a = multiply_add(values, repeat(weights[k, j + 1]), a)
                b = multiply_add(values, repeat(weights[k + 1, j + 1]), b)
                c = multiply_add(values, repeat(weights[k + 2, j + 1]), c)
                d = multiply_add(values, repeat(weights[k + 3, j + 1]), d)
            if rectify:
                a, b = where_above(a, zero, a, zero), where_above(b, zero, b, zero)
                c, d = where_above(c, zero, c, zero), where_above(d, zero, d, zero)
            store(tile, k, i, a)
            store(tile, k + 1, i, b)
            store(tile, k + 2, i, c)
            store(tile, k + 3, i, d)


@exact_inner_kernel
def _find_leaves(tile: Singles, features: Ints, thresholds: Singles, reached: Places) -> None:
    """Set `reached`, trees by events, to the number of the leaf that is reached, counting through all the trees."""
    trees, depth = features.shape
    zero = repeat(0)
    for t in range(trees):
        a = b = c = d = repeat(t << depth)
        for level in range(depth):
            row, threshold, bit = features[t, level], repeat(thresholds[t, level]), repeat(1 << level)
            a = add(a, where_above(load(tile, row, 0), threshold, bit, zero))
            b = add(b, where_above(load(tile, row, LANES), threshold, bit, zero))
            c = add(c, where_above(load(tile, row, 2 * LANES), threshold, bit, zero))
            d = add(d, where_above(load(tile, row, 3 * LANES), threshold, bit, zero))
        store(reached, t, 0, a)
        store(reached, t, LANES, b)
        store(reached, t, 2 * LANES, c)
        store(reached, t, 3 * LANES, d)


@exact_inner_kernel
def _sum_numbers(leaves: Singles, reached: Places, sums: Singles) -> None:
    """Add up leaves that hold one number. Four events are summed together, so that no addition waits for another."""
    for i in range(0, TILE, 4):
        a = b = c = d = np.float32(0)
        for t in range(len(reached)):
            a += leaves.flat[reached[t, i]]
            b += leaves.flat[reached[t, i + 1]]
            c += leaves.flat[reached[t, i + 2]]
            d += leaves.flat[reached[t, i + 3]]
        sums[i, 0], sums[i + 1, 0], sums[i + 2, 0], sums[i + 3, 0] = a, b, c, d


@exact_inner_kernel
def _sum_vectors(leaves: Singles, reached: Places, sums: Singles) -> None:
    """Add up leaves that hold a number for each class, with the classes in the lanes."""
    for k in range(0, leaves.shape[1], LANES):
        for i in range(0, TILE, 4):
            a = b = c = d = repeat(0)
            for t in range(len(reached)):
                a = add(a, load(leaves, reached[t, i], k))
                b = add(b, load(leaves, reached[t, i + 1], k))
                c = add(c, load(leaves, reached[t, i + 2], k))
                d = add(d, load(leaves, reached[t, i + 3], k))
            store(sums, i, k, a)
            store(sums, i + 1, k, b)
            store(sums, i + 2, k, c)
            store(sums, i + 3, k, d)
