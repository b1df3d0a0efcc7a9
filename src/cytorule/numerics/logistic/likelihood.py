"""The log likelihood of a logistic model of two or more classes, with its derivatives, in one pass."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.discriminant import NOT_FINITE, independent, moments
from cytorule.numerics.gram import BLOCK, TILE, add_products, prefetch, symmetric, tiles
from cytorule.numerics.small_matrix import decay

# Each event adds a factor of at most the number of classes, and 15 to the power TILE still fits in a double.
MOST_CLASSES_IN_PRODUCT = 15


@dataclass(frozen=True)
class Point:
    """The log likelihood at `theta`, its gradient, and Fisher's information there."""

    theta: Floats
    value: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True)
class Likelihood:
    """Labelled events. A parameter vector holds, for each class but the first, an intercept and then slopes.

    Intercepts refer to `centre`, so that an offset in the values costs no precision.
    """

    X: Floats  # the used channels only
    y: Ints
    weights: Floats  # empty if every event counts once
    classes: int
    centre: Floats
    used: Mask  # which of the caller's channels are in X

    @classmethod
    def of(cls, X: Floats, y: Ints, weights: Floats) -> "Likelihood":
        """Return the likelihood of these events, without channels that are constant or combinations of earlier ones."""
        whole = moments(X, np.zeros(len(y), np.int64), 1)
        used = independent(whole.scatters[0])
        values = X if used.all() else np.ascontiguousarray(X[:, used])
        return cls(values, y, weights, int(y.max()) + 1, whole.means[0, used], used)

    @property
    def shape(self) -> tuple[int, int]:
        """The parameters as a matrix: the classes but the first, by the intercept and the channels."""
        return self.classes - 1, len(self.centre) + 1

    @cached_property
    def design(self) -> Floats:
        """A row of ones and the centred channels, as rows by events."""
        design = np.ones((self.shape[1], len(self.y)))
        np.subtract(self.X.T, self.centre[:, None], out=design[1:])
        return design

    def null(self) -> Floats:
        """Return the best parameters without slopes."""
        theta = np.zeros(self.shape)
        totals = np.bincount(self.y, self.weights if len(self.weights) else None)
        theta[:, 0] = np.log(totals[1:] / totals[0])
        return theta.ravel()

    def uncentring(self) -> Floats:
        """Return the matrix that turns parameters into those with intercepts at zero."""
        one = np.eye(self.shape[1])
        one[0, 1:] = -self.centre
        return np.kron(np.eye(self.shape[0]), one).astype(np.float64)

    def scores(self, theta: Floats) -> Floats:
        """Return the log odds of each class but the first against the first, as classes by events."""
        return theta.reshape(self.shape) @ self.design

    def at(self, theta: Floats, information: bool = True) -> Point:
        """Return the log likelihood and its derivatives, the second ones as zeros without `information`."""
        others, size = self.shape

        def of_block(start: int) -> tuple[float, Floats, Floats]:
            rows = slice(start, start + BLOCK)
            work = tiles(2, size)
            gradient, lower = np.zeros(self.shape), np.zeros((others, others, work.shape[1], work.shape[1]))
            data = self.X[rows], self.y[rows], self.weights[rows], self.centre
            value = _sweep(*data, theta.reshape(self.shape), information, work, gradient, lower)
            return value, gradient, lower

        values, gradients, lowers = zip(*parallel.run(of_block, range(0, len(self.y), BLOCK)), strict=True)
        if not np.isfinite(gradients).all():
            raise CytoruleError(NOT_FINITE, code="non_finite_values")
        # The information has a block for each pair of classes. Complete each block, and then the whole.
        blocks = symmetric(np.sum(lowers, axis=0), size).transpose(0, 2, 1, 3).reshape(len(theta), -1)
        return Point(theta, sum(values), np.sum(gradients, axis=0).ravel(), symmetric(blocks, len(theta)))


@summing_kernel
def _sweep(
    X: Floats,
    y: Ints,
    weights: Floats,
    centre: Floats,
    theta: Floats,
    information: bool,
    work: Floats,
    gradient: Floats,
    lower: Floats,
) -> float:
    """Return the log likelihood of some events, a tile at a time, and add their derivatives to the last two arrays.

    `lower[a, b]` gets the lower triangle of the information between classes a + 1 and b + 1, for b ≤ a.
    """
    others, size = theta.shape
    tile, weighted = work[0], work[1]
    shares, weight, factor = np.empty((others + 1, TILE)), np.empty(TILE), np.empty(TILE)
    value, top = 0.0, np.empty(TILE)
    for start in range(0, len(X), TILE):
        rows, labels, given = X[start : start + TILE], y[start : start + TILE], weights[start : start + TILE]
        events = len(rows)
        for i in range(events):
            prefetch(X, start + i)
            weight[i] = given[i] if len(given) else 1.0
            tile[0, i] = 1.0
            for j in range(len(centre)):
                tile[j + 1, i] = rows[i, j] - centre[j]
        value += _probabilities(tile, labels, weight, theta, shares, factor, top)
        value -= _log_sum(factor[:events], given, others < MOST_CLASSES_IN_PRODUCT)
        for a in range(others):
            for i in range(events):
                factor[i] = weight[i] * ((labels[i] == a + 1) - shares[a + 1, i])
            for j in range(size):
                total = 0.0
                for i in range(events):
                    total += factor[i] * tile[j, i]
                gradient[a, j] += total
            if not information:
                continue
            for b in range(a + 1):
                for i in range(events):
                    factor[i] = weight[i] * shares[a + 1, i] * ((a == b) - shares[b + 1, i])
                for j in range(size):
                    for i in range(events):
                        weighted[j, i] = factor[i] * tile[j, i]
                add_products(weighted, tile, events, lower[a, b])
    return value


@inner_kernel
def _probabilities(
    tile: Floats, labels: Ints, weight: Floats, theta: Floats, shares: Floats, totals: Floats, top: Floats
) -> float:
    """Fill `shares` with the probabilities, exp(score − top score) / total, as classes by events.

    Return the weighted sum of (own class's score − top score). The log likelihood is that less Σ log(totals).
    """
    classes, events, size = len(shares), len(labels), theta.shape[1]
    for i in range(events):
        top[i] = 0.0
    for g in range(classes):
        for i in range(events):
            shares[g, i] = totals[i] = 0.0
        terms = size if g > 0 else 0  # class 0 scores zero
        # Three rows at once; those past `size` hold zeros, so any factor will do.
        for j in range(0, terms, 3):
            a, b, c = theta[g - 1, j], theta[g - 1, min(j + 1, size - 1)], theta[g - 1, min(j + 2, size - 1)]
            for i in range(events):
                shares[g, i] += a * tile[j, i] + b * tile[j + 1, i] + c * tile[j + 2, i]
        for i in range(events):
            top[i] = shares[g, i] if shares[g, i] > top[i] else top[i]
    value = 0.0
    for g in range(classes):
        for i in range(events):
            shares[g, i] -= top[i]
            value += (labels[i] == g) * weight[i] * shares[g, i]
        for i in range(events):
            shares[g, i] = decay(shares[g, i])
            totals[i] += shares[g, i]
    for g in range(1, classes):  # class 0 has no parameters, so its probability is never read
        for i in range(events):
            shares[g, i] /= totals[i]
    return value


@inner_kernel
def _log_sum(totals: Floats, weights: Floats, small: bool) -> float:
    """Return Σ weight × log(total). If the totals are `small` and unweighted, the log of their product is quicker."""
    product, total = 1.0, 0.0
    if small and not len(weights):
        for i in range(len(totals)):
            product *= totals[i]
        return math.log(product)
    for i in range(len(totals)):
        total += (weights[i] if len(weights) else 1.0) * math.log(totals[i])
    return total
