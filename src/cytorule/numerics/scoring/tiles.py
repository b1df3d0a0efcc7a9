"""Score events with symmetric trees and a network, a tile of events at a time, in single precision.

A tile has a row for each channel and a column for each event, so one instruction serves many events. It is small
enough to stay in the processor's nearest cache. Every event goes through the same instructions, whichever column
it is in, so its score does not depend on the other events.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Singles, aligned_zeros
from cytorule.jit import exact_inner_kernel, kernel
from cytorule.numerics.vectors import (
    CHOICES,
    LANES,
    UNITS,
    add,
    load,
    look_up,
    multiply_add,
    repeat,
    store,
    where_above,
)

Places = NDArray[np.uint32]

TILE = 4 * LANES  # events in a tile
MOST_LEAVES = 2**24  # in all the trees; leaves are counted in single precision, which is exact up to here


class Packed(NamedTuple):
    """A classifier as the kernel reads it."""

    centre: Floats
    scale: Floats
    steps: Ints  # for each linear map: the arguments of `_layer`
    weights: Singles
    features: Ints
    thresholds: Singles
    leaves: Singles
    lanes: int  # that an event's sum of leaves takes
    classes: int


def pack(
    centre: Floats,
    scale: Floats,
    directions: Floats,
    features: Ints,
    thresholds: Floats,
    leaves: Floats,
    layers: Sequence[tuple[Floats, Floats]],
    linear: tuple[Floats, Floats],
) -> Packed:
    """Lay out the fields of `classifiers.scores.Flexible`, with each layer given as weights and intercepts."""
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
    if leaves.shape[1:] == (CHOICES, 1):  # a row for each tree
        lanes, table = 1, aligned_zeros((len(leaves), CHOICES), np.float32)
        table[:] = leaves[:, :, 0]
    else:  # a row for each leaf
        lanes = _padded(outputs, LANES)
        table = aligned_zeros((leaves.size // outputs, lanes), np.float32)
        table[:, :outputs] = leaves.reshape(-1, outputs)
    return Packed(
        centre, scale, steps, weights, features, thresholds.astype(np.float32), table, lanes, 1 + outputs
    )


def score(X: Floats, packed: Packed) -> Floats:
    """Return events by classes: the sum of the trees, the network and a linear term, with zero for class 0."""
    centre, scale, steps, weights, features, thresholds, leaves, lanes, classes = packed
    tile, sums = aligned_zeros((len(weights), TILE), np.float32), aligned_zeros((TILE, lanes), np.float32)
    reached = aligned_zeros((len(features), TILE), np.uint32)
    scores = np.empty((len(X), classes))
    _score_tiles(X, centre, scale, steps, weights, features, thresholds, leaves, tile, reached, sums, scores)
    return scores


def _padded(count: int, multiple: int) -> int:
    return count + -count % multiple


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
        if sums.shape[1] == 1:
            _sum_numbers(tile, features, thresholds, leaves, sums)
        else:
            _find_leaves(tile, features, thresholds, reached)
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

    Row k of `weights` holds the intercept and then the weights for row k of the tile. Several rows are summed
    together, so that each input is read once for all of them.
    """
    zero = repeat(0)
    for unit in range(first, end, UNITS):
        k = np.uint32(unit)
        for i in range(0, TILE, LANES):
            a, b, c = repeat(weights[k, 0]), repeat(weights[k + 1, 0]), repeat(weights[k + 2, 0])
            d, e, f = repeat(weights[k + 3, 0]), repeat(weights[k + 4, 0]), repeat(weights[k + 5, 0])
            for j in range(inputs):
                values = load(tile, source + j, i)
                a = multiply_add(values, repeat(weights[k, j + 1]), a)
                b = multiply_add(values, repeat(weights[k + 1, j + 1]), b)
                c = multiply_add(values, repeat(weights[k + 2, j + 1]), c)
                d = multiply_add(values, repeat(weights[k + 3, j + 1]), d)
                e = multiply_add(values, repeat(weights[k + 4, j + 1]), e)
                f = multiply_add(values, repeat(weights[k + 5, j + 1]), f)
            for row, total in enumerate((a, b, c, d, e, f), unit):
                store(tile, row, i, where_above(total, zero, total, zero) if rectify else total)


@exact_inner_kernel
def _leaves_reached(tile: Singles, features: Ints, thresholds: Singles, tree: int) -> tuple[Any, ...]:
    """Return the number of the leaf that each event reaches in a tree, as four vectors."""
    a = b = c = d = repeat(0)
    bit = repeat(1)
    for level in range(features.shape[1]):
        row, threshold = features[tree, level], repeat(thresholds[tree, level])
        a = where_above(load(tile, row, 0), threshold, add(a, bit), a)
        b = where_above(load(tile, row, LANES), threshold, add(b, bit), b)
        c = where_above(load(tile, row, 2 * LANES), threshold, add(c, bit), c)
        d = where_above(load(tile, row, 3 * LANES), threshold, add(d, bit), d)
        bit = add(bit, bit)
    return a, b, c, d


@exact_inner_kernel
def _sum_numbers(tile: Singles, features: Ints, thresholds: Singles, leaves: Singles, sums: Singles) -> None:
    """Add up leaves that hold one number, with the events in the lanes. `leaves` has a row for each tree."""
    a = b = c = d = repeat(0)
    for t in range(len(features)):
        p, q, r, s = _leaves_reached(tile, features, thresholds, t)
        a, b = add(a, look_up(leaves, t, p)), add(b, look_up(leaves, t, q))
        c, d = add(c, look_up(leaves, t, r)), add(d, look_up(leaves, t, s))
    for place, total in enumerate((a, b, c, d)):
        store(sums, place * LANES, 0, total)


@exact_inner_kernel
def _find_leaves(tile: Singles, features: Ints, thresholds: Singles, reached: Places) -> None:
    """Set `reached`, trees by events, to the number of the leaf that is reached, counting through all the trees."""
    trees, depth = features.shape
    for t in range(trees):
        earlier = repeat(t << depth)
        for place, leaves in enumerate(_leaves_reached(tile, features, thresholds, t)):
            store(reached, t, place * LANES, add(leaves, earlier))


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
