"""Gradient boosting of symmetric trees for the log loss of any number of classes (Friedman 2001).

Every node on one level of a symmetric, or oblivious, tree asks the same question. An event's answers, read as a
binary number, are its leaf, so scoring needs no branches (Prokhorenkova et al. 2018). Each tree's questions are
chosen to tell one class from the rest, and its leaves then correct the scores of every class. The search for
questions therefore costs no more for thirty classes than for two.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel, summing_kernel

Bytes = NDArray[np.uint8]

# Accuracy in cross-validation changes little when these settings are varied.
DEPTH = 6
DRAWS_PER_BIN = 32  # events drawn to place the borders between bins
BINS = 128  # of each feature; a question asks whether the value is above the top of one of them
LEARNING_RATE = 0.2
PENALTY = 0.05  # the L2 penalty on a leaf's values, for weights that average 1
LARGEST_STEP = 6.0  # in log odds. Newton's step is far too long in a leaf whose events are confidently wrong.
FEATURE_SHARE = 0.25  # of those not favoured, drawn anew for each question, so that the trees differ
SEARCH_EVENTS = 4000  # about the most events on which a tree's questions are chosen


@dataclass(frozen=True)
class SymmetricTrees:
    """Bit d of an event's leaf in tree t is set if its value of `features[t, d]` exceeds `thresholds[t, d]`."""

    features: Ints
    thresholds: Floats
    leaves: Floats  # trees by leaves by classes


def train(
    X: Floats, labels: Ints, weights: Floats, rounds: int, rng: np.random.Generator, *, favoured: int
) -> SymmetricTrees:
    """Return `rounds` trees whose sum is each class's log likelihood, up to a constant for each event.

    The first `favoured` features are tried for every question, and of the others a random share.
    """
    priors = np.bincount(labels, weights) / weights.sum()
    classes = len(priors)
    borders = _borders(X, labels, rng)
    bins = _bins(np.ascontiguousarray(X.T), borders)
    posteriors = np.tile(priors, (len(X), 1))
    features, cuts = np.zeros((2, rounds, DEPTH), np.int64)
    leaves = np.zeros((rounds, 2**DEPTH, classes))
    turns, events = np.zeros(classes), np.arange(len(X))
    choices = favoured + math.ceil(FEATURE_SHARE * (len(bins) - favoured))
    for tree in range(rounds):
        # The classes take turns in proportion to the error that is left in each.
        errors = np.bincount(labels, weights * (1 - posteriors[events, labels]))
        target = np.argmax(errors / (turns + 0.5))
        turns[target] += 1
        rows, slopes, curvatures = _draw_events(posteriors[:, target], labels == target, weights, rng)
        order = rng.random((DEPTH, len(bins))) * (np.arange(len(bins)) >= favoured)
        candidates = order.argsort(axis=1, kind="stable")[:, :choices].copy()
        _choose_questions(bins.take(rows, axis=1), slopes, curvatures, candidates, features[tree], cuts[tree])
        reached = np.zeros(len(X), np.uint8)
        for level in range(DEPTH):
            reached += (bins[features[tree, level]] > int(cuts[tree, level])) * np.uint8(2**level)
        slope, curvature = np.zeros((2, 2**DEPTH, classes))
        _sum_by_leaf(posteriors, labels, weights, reached, slope, curvature)
        # Each class takes its own Newton step. With two classes both steps do the same job, so they are halved.
        steps = (classes - 1) / classes * slope / (curvature + PENALTY)
        leaves[tree] = LEARNING_RATE * steps.clip(-LARGEST_STEP, LARGEST_STEP)
        _update(posteriors, reached, np.exp(leaves[tree]))
    return SymmetricTrees(features, borders[features, cuts], leaves)


def _borders(X: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """Return the tops of all but the last bin, by feature: quantiles at which each class counts the same.

    A border lies midway between two distinct values, so that rounding cannot carry a common value across it.
    """
    shares = 1 / np.bincount(labels)[labels]
    drawn = np.sort(X[rng.choice(len(X), DRAWS_PER_BIN * BINS, p=shares / shares.sum())].T, axis=1)
    borders = np.empty((len(drawn), BINS - 1))
    for feature, values in enumerate(drawn):
        below = values[DRAWS_PER_BIN::DRAWS_PER_BIN]
        above = np.append(values, values[-1] + 1)[np.searchsorted(values, below, side="right")]
        borders[feature] = (below + above) / 2
    return borders


@kernel
def _bins(columns: Floats, borders: Floats) -> Bytes:
    """Return the number of borders below each value, as features by events."""
    bins = np.empty(columns.shape, np.uint8)
    for feature in range(len(columns)):
        for i in range(columns.shape[1]):
            value, below = columns[feature, i], 0
            for b in range(borders.shape[1]):
                below += borders[feature, b] < value
            bins[feature, i] = below
    return bins


def _draw_events(
    posteriors: Floats, members: NDArray[np.bool_], weights: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Return some events, with the slope and curvature of their loss for one class, weighted to stand for all.

    An event's chance is in proportion to its error, so those that are already well classified cost little time.
    """
    slopes, curvatures = weights * (members - posteriors), weights * posteriors * (1 - posteriors)
    sizes = np.abs(slopes) + 1e-12
    chances = np.minimum(1, SEARCH_EVENTS * sizes / sizes.sum())
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, slopes[rows] / chances[rows], curvatures[rows] / chances[rows]


@kernel
def _choose_questions(
    bins: Bytes, slopes: Floats, curvatures: Floats, candidates: Ints, features: Ints, cuts: Ints
) -> None:
    """Fill in each level's feature, from that level's `candidates`, and the last bin that answers no.

    The best question has the greatest sum of slope² / (curvature + penalty) over the leaves that it makes.
    """
    reached = np.zeros(len(slopes), np.uint8)
    sums, gains = np.zeros((2 ** len(features), BINS, 2)), np.zeros(BINS)
    lows, low_curvatures = np.empty(BINS), np.empty(BINS)
    for level in range(len(features)):
        best = -1.0
        for feature in candidates[level]:
            for b in range(BINS):
                gains[b] = 0.0
            for i in range(len(slopes)):
                leaf, b = reached[i], bins[feature, i]
                # Both are read before either is written, which lets the processor add them as a pair.
                slope, curvature = sums[leaf, b, 0] + slopes[i], sums[leaf, b, 1] + curvatures[i]
                sums[leaf, b, 0], sums[leaf, b, 1] = slope, curvature
            for leaf in range(1 << level):
                slope = curvature = 0.0
                for b in range(BINS):
                    slope += sums[leaf, b, 0]
                    curvature += sums[leaf, b, 1]
                    lows[b], low_curvatures[b] = slope, curvature
                    sums[leaf, b, 0] = sums[leaf, b, 1] = 0.0
                if slope == 0 and curvature == 0:  # no event reached this leaf
                    continue
                for b in range(BINS):
                    low, low_curvature = lows[b], low_curvatures[b]
                    gains[b] += low * low / (low_curvature + PENALTY)
                    gains[b] += (slope - low) * (slope - low) / (curvature - low_curvature + PENALTY)
            for b in range(BINS - 1):
                if gains[b] > best:
                    best, features[level], cuts[level] = gains[b], feature, b
        for i in range(len(slopes)):
            reached[i] += (bins[features[level], i] > cuts[level]) << level


@kernel
def _sum_by_leaf(
    posteriors: Floats, labels: Ints, weights: Floats, reached: Bytes, slopes: Floats, curvatures: Floats
) -> None:
    """Add up the slope and curvature of the log likelihood, by leaf and class."""
    for i in range(len(labels)):
        leaf, weight = reached[i], weights[i]
        slopes[leaf, labels[i]] += weight
        for k in range(posteriors.shape[1]):
            slopes[leaf, k] -= weight * posteriors[i, k]
            curvatures[leaf, k] += weight * posteriors[i, k] * (1 - posteriors[i, k])


@summing_kernel
def _update(posteriors: Floats, reached: Bytes, factors: Floats) -> None:
    """Multiply each event's posteriors by its leaf's factors, and make them sum to 1 again."""
    for i in range(len(reached)):
        total = 0.0
        for k in range(posteriors.shape[1]):
            posteriors[i, k] *= factors[reached[i], k]
            total += posteriors[i, k]
        scale = 1 / total
        for k in range(posteriors.shape[1]):
            posteriors[i, k] *= scale
