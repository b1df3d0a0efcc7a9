"""Kernels that score events.

Each event's terms are added in one fixed order, so its score is the same to the last digit in any file and any
block. A matrix product from BLAS does not promise that, and an event on the cutoff could then change sides.
"""

import math

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel

TILE = 136  # events that `gaussians` works on together, so that its inner loops use vector instructions


@kernel
def linear(X: Floats, weights: Floats, intercept: float) -> Floats:
    """Return `intercept + X · weights`, adding the channels from first to last."""
    scores = np.empty(len(X))
    for i in range(len(X)):
        total = intercept
        for j in range(len(weights)):
            total += X[i, j] * weights[j]
        scores[i] = total
    return scores


@kernel
def layer(X: Floats, weights: Floats, intercepts: Floats, rectify: bool) -> Floats:
    """Return `X · weights + intercepts`, with negative values set to zero if `rectify`."""
    width, outputs = weights.shape
    out = np.empty((len(X), outputs))
    for i in range(len(X)):
        for k in range(outputs):
            out[i, k] = intercepts[k]
        for j in range(width):
            value = X[i, j]
            for k in range(outputs):
                out[i, k] += value * weights[j, k]
        if rectify:
            for k in range(outputs):
                out[i, k] = 0.0 if out[i, k] < 0 else out[i, k]
    return out


@kernel
def gaussians(X: Floats, means: Floats, whiteners: Floats, offsets: Floats) -> Floats:
    """Return `offsets[c] − ½‖(x − means[c]) · whiteners[c]‖²` for each event and class."""
    classes, width = means.shape
    out, centred = np.empty((len(X), classes)), np.empty((width, TILE))
    tile, white, distances = np.empty((width, TILE)), np.empty(TILE), np.empty(TILE)
    used = np.empty(width, np.int64)  # the channels with a weight, which are half of them in a triangle
    for start in range(0, len(X), TILE):
        count = min(TILE, len(X) - start)
        for i in range(count):
            for j in range(width):
                tile[j, i] = X[start + i, j]
        for c in range(classes):
            for i in range(count):
                distances[i] = 0.0
            for j in range(width):
                mean = means[c, j]
                for i in range(count):
                    centred[j, i] = tile[j, i] - mean
            for k in range(width):
                for i in range(count):
                    white[i] = 0.0
                terms = 0
                for j in range(width):
                    used[terms] = j
                    terms += whiteners[c, j, k] != 0
                # Four terms are added in one pass, in their order, to spare loads and stores.
                for n in range(0, terms - 3, 4):
                    p, q, r, s = used[n], used[n + 1], used[n + 2], used[n + 3]
                    wp, wq = whiteners[c, p, k], whiteners[c, q, k]
                    wr, ws = whiteners[c, r, k], whiteners[c, s, k]
                    for i in range(count):
                        half = white[i] + wp * centred[p, i] + wq * centred[q, i]
                        white[i] = half + wr * centred[r, i] + ws * centred[s, i]
                for n in range(terms - terms % 4, terms):
                    p, wp = used[n], whiteners[c, used[n], k]
                    for i in range(count):
                        white[i] += wp * centred[p, i]
                for i in range(count):
                    distances[i] += white[i] * white[i]
            for i in range(count):
                out[start + i, c] = offsets[c] - distances[i] / 2
    return out


@kernel
def trees(
    X: Floats, channels: Ints, thresholds: Floats, leaves: Floats, columns: Ints, classes: int
) -> Floats:
    """Return the sum of the leaves that each event reaches, as events by classes.

    Every tree is complete, and is a row of `channels`, `thresholds` and `leaves`. Node n has the children 2n + 1
    and, for values above its threshold, 2n + 2. Tree t adds to class `columns[t]`. All events descend a level
    together, which needs no branches.
    """
    out = np.zeros((len(X), classes))
    nodes = np.empty(len(X), np.uint32)
    inner = channels.shape[1]  # the number of nodes that are not leaves
    for t in range(len(leaves)):
        for i in range(len(X)):
            nodes[i] = 0
        passed = 0  # the number of nodes in the levels so far
        while passed < inner:
            for i in range(len(X)):
                node = nodes[i]
                nodes[i] = 2 * node + 1 + (X[i, np.uint32(channels[t, node])] > thresholds[t, node])
            passed = 2 * passed + 1
        for i in range(len(X)):
            out[i, columns[t]] += leaves[t, nodes[i] - inner]
    return out


@kernel
def least_risk(logs: Floats, calls: Floats) -> Floats:
    """Return the least over rows r of `log Σ calls[r, c] · exp(logs[c])`, for each event.

    With `logs` the classes' log likelihoods, and `calls[r, c]` the prior of class c times the cost of giving it
    call r, this is the log of the best call's expected cost, up to a term that all calls share.
    """
    out = np.empty(len(logs))
    for i in range(len(logs)):
        for r in range(len(calls)):
            top = -math.inf  # taken out of the sum, so that exp cannot overflow
            for c in range(calls.shape[1]):
                if calls[r, c] > 0 and logs[i, c] > top:
                    top = logs[i, c]
            total = 0.0
            for c in range(calls.shape[1]):
                if calls[r, c] > 0:
                    total += calls[r, c] * math.exp(logs[i, c] - top)
            risk = top + math.log(total)
            if r == 0 or risk < out[i]:
                out[i] = risk
    return out
