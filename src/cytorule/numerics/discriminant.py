"""Linear and quadratic discriminant analysis of any number of groups (Hokanson et al. 1999).

Both need only each group's count, mean and scatter, which take one pass and add up over blocks.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.errors import CytoruleError
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.numerics.gram import BLOCK, TILE, add_products, prefetch, symmetric, tiles

NOT_FINITE = "The values include NaN or infinity. Leave those events out."
# A channel adds nothing if earlier ones leave less than this share of its variance. That is well above rounding
# error, and far below the noise of any detector.
REDUNDANT = 1e-10


@dataclass(frozen=True)
class Moments:
    """Each group's count, mean and scatter, which is the sum of the products of deviations from the mean.

    Adding two gives the moments of all their events together.
    """

    counts: Ints  # groups
    means: Floats  # groups by channels
    scatters: Floats  # groups by channels by channels

    def __add__(self, other: "Moments") -> "Moments":
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1)
        gap = other.means - self.means
        between = (self.counts * share)[:, None, None] * gap[:, :, None] * gap[:, None, :]
        return Moments(counts, self.means + share[:, None] * gap, self.scatters + other.scatters + between)

    def __getitem__(self, groups: slice | list[int]) -> "Moments":
        return Moments(self.counts[groups], self.means[groups], self.scatters[groups])

    def merged(self) -> "Moments":
        """Return the moments of all groups taken as one."""
        return reduce(add, (self[group : group + 1] for group in range(len(self.counts))))

    @property
    def pooled(self) -> Floats:
        """The covariance within groups, with divisor N − G."""
        return self.scatters.sum(axis=0) / max(1, self.counts.sum() - len(self.counts))


@dataclass(frozen=True)
class Discriminant:
    """`X @ coefficients.T + intercepts` is each group's log density less that of group 0."""

    coefficients: Floats  # groups by channels; the first row is zero
    intercepts: Floats
    distances: Floats  # Mahalanobis D² between each two groups
    precision: Floats  # the inverse of the pooled covariance, zero for unused channels
    used: Mask  # false for a channel that, within groups, is constant or a combination of earlier ones


@dataclass(frozen=True)
class Quadratic:
    """Group g's log density is `constants[g] − ½ |whiteners[g] @ (x − means[g])|²`, up to a shared term."""

    means: Floats
    whiteners: Floats  # groups by channels by channels, lower triangular
    constants: Floats


def labelled_rows(X: ArrayLike, y: ArrayLike, dtype: DTypeLike = np.float64) -> tuple[NDArray[Any], Ints]:
    """Return events and their classes as the kernels take them."""
    values, labels = np.ascontiguousarray(X, dtype=dtype), np.ascontiguousarray(y, dtype=np.int64)
    if values.ndim != 2 or labels.shape != values.shape[:1]:
        raise CytoruleError(
            f"Values of shape {values.shape} do not match labels of shape {labels.shape}.",
            code="shape_mismatch",
        )
    return values, labels


def moments(X: ArrayLike, y: ArrayLike, groups: int) -> Moments:
    """Return the moments of `X` in each group 0, 1, ... of `y`. Rows with any other `y` are skipped.

    The sums are in double precision. An array in single precision is read as it is, to save a copy.
    """
    single = isinstance(X, np.ndarray) and X.dtype == np.float32
    values, labels = labelled_rows(X, y, np.float32 if single else np.float64)

    def of_block(start: int) -> Moments:
        group_tiles = tiles(groups, values.shape[1])
        counts, means = np.zeros(groups, np.int64), np.zeros((groups, values.shape[1]))
        scatters = np.zeros((groups, group_tiles.shape[1], group_tiles.shape[1]))
        _accumulate(
            values[start : start + BLOCK], labels[start : start + BLOCK], group_tiles, counts, means, scatters
        )
        if not np.isfinite(scatters).all():
            raise CytoruleError(NOT_FINITE, code="non_finite_values")
        return Moments(counts, means, symmetric(scatters, values.shape[1]))

    return reduce(add, parallel.run(of_block, range(0, max(1, len(values)), BLOCK)))


def independent(covariance: Floats) -> Mask:
    """Return which channels are neither constant nor, to rounding, a combination of earlier ones."""
    left = covariance.copy()  # the covariance that the channels used so far do not explain
    used = np.zeros(len(left), dtype=np.bool_)
    for j in range(len(left)):
        used[j] = left[j, j] > REDUNDANT * covariance[j, j] > 0
        if used[j]:
            left -= np.outer(left[j], left[j] / left[j, j])
    return used


def linear(groups: Moments) -> Discriminant:
    """Return Fisher's linear discriminant. Add the log priors to its scores for log posteriors."""
    pooled, used = _usable(groups)
    whitener = _whitener(pooled, used)
    centres = (groups.means - groups.means[0]) @ whitener.T
    coefficients = centres @ whitener
    intercepts = -0.5 * (coefficients * (groups.means + groups.means[0])).sum(axis=1)
    distances = ((centres[:, None] - centres) ** 2).sum(axis=2)
    return Discriminant(coefficients, intercepts, distances, whitener.T @ whitener, used)


def quadratic(groups: Moments, borrowed: float = 1.0) -> Quadratic:
    """Return a Gaussian for each group, with a covariance of its own.

    Each group borrows the pooled covariance with the weight of `borrowed` events, so that one with
    fewer events than channels, or with a channel at its floor, still has a density.
    """
    pooled, used = _usable(groups)
    covariances = (groups.scatters + borrowed * pooled) / (groups.counts - 1 + borrowed)[:, None, None]
    whiteners = np.array([_whitener(covariance, used) for covariance in covariances])
    return Quadratic(groups.means, whiteners, np.log(whiteners[:, used, used]).sum(axis=1))


def _usable(groups: Moments) -> tuple[Floats, Mask]:
    """Return the pooled covariance and the channels to use, or refuse groups that give no discriminant."""
    if len(groups.counts) < 2 or not groups.counts.all():
        raise CytoruleError(
            f"A discriminant needs events in two or more classes; found {groups.counts.tolist()}.",
            code="empty_class",
        )
    pooled = groups.pooled
    used = independent(pooled)
    if not used.any():
        raise CytoruleError(
            "No channel varies within the classes. Choose other channels, or add events.",
            code="constant_channels",
        )
    return pooled, used


def _whitener(covariance: Floats, used: Mask) -> Floats:
    """Return the lower-triangular W for which W @ x has unit covariance, with zeros for unused channels."""
    whitener = np.zeros_like(covariance)
    inner = np.ix_(used, used)
    spread = np.sqrt(covariance.diagonal()[used])
    root = np.linalg.cholesky(covariance[inner] / np.outer(spread, spread))
    whitener[inner] = np.tril(np.linalg.inv(root)) / spread
    return whitener


@summing_kernel
def _accumulate(
    X: Values, y: Ints, group_tiles: Floats, counts: Ints, means: Floats, scatters: Floats
) -> None:
    """Copy events into a tile for their group, and add each full tile to that group's moments."""
    filled, sums = np.zeros(len(counts), np.int64), np.empty(X.shape[1])
    for i in range(len(X)):
        prefetch(X, i)
        g = y[i]
        if 0 <= g < len(counts):
            place = filled[g]
            for j in range(X.shape[1]):
                group_tiles[g, j, place] = X[i, j]
            filled[g] = place + 1
            if place + 1 == TILE:
                _add_tile(group_tiles[g], filled[g], counts[g], means[g], scatters[g], sums)
                counts[g] += TILE
                filled[g] = 0
    for g in range(len(counts)):
        if filled[g]:
            _add_tile(group_tiles[g], filled[g], counts[g], means[g], scatters[g], sums)
            counts[g] += filled[g]


@inner_kernel
def _add_tile(tile: Floats, events: int, count: int, mean: Floats, scatter: Floats, sums: Floats) -> None:
    """Update a mean and scatter from deviations, which stay small however far the values are from zero.

    With deviations d from the mean so far, the scatter grows by Σdd′ − (Σd)(Σd)′ / (count + events).
    """
    for j in range(len(mean)):
        centre = mean[j] if count else tile[j, 0]  # the first event stands in until there is a mean
        total = 0.0
        for i in range(events):
            tile[j, i] -= centre
            total += tile[j, i]
        sums[j] = total
        mean[j] = centre + total / (count + events)
    add_products(tile, tile, events, scatter)
    for j in range(len(mean)):
        step = sums[j] / (count + events)
        for k in range(j + 1):
            scatter[j, k] -= step * sums[k]
