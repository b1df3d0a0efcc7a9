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

from cytorule.arrays import Floats, Ints, Singles
from cytorule.jit import exact_inner_kernel, kernel, summing_kernel
from cytorule.numerics.products import aligned
from cytorule.numerics.vectors import (
    LANES,
    add,
    add_pair,
    divide,
    load,
    multiply_add,
    repeat,
    store,
    where_above,
)

Bytes = NDArray[np.uint8]
Rows = NDArray[np.uint32]

# Accuracy in cross-validation changes little when these settings are varied.
DEPTH = 6
DRAWS_PER_BIN = 32  # events drawn to place the borders between bins
BIN_BITS = 7
BINS = 2**BIN_BITS  # of each feature; a question asks whether the value is above the top of one of them
LEARNING_RATE = 0.2
PENALTY = 0.05  # the L2 penalty on a leaf's values, for weights that average 1
LARGEST_STEP = 6.0  # in log odds. Newton's step is far too long in a leaf whose events are confidently wrong.
FEATURE_SHARE = 0.25  # of those not favoured, drawn anew for each question, so that the trees differ
SEARCH_EVENTS = 4000  # about the most events on which a tree's questions are chosen
LEAST_POSTERIOR = 1e-20  # smaller ones would become slow subnormal numbers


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
    bins_by_event = np.ascontiguousarray(bins.T)
    # The classes are the columns of these tables, and so the lanes of a vector.
    posteriors, truths, factors = (
        aligned(len(X), classes),
        aligned(classes, classes),
        aligned(2**DEPTH, classes),
    )
    posteriors[:, :classes], truths[:, :classes] = priors, np.eye(classes)
    features, cuts = np.zeros((2, rounds, DEPTH), np.int64)
    leaves = np.zeros((rounds, 2**DEPTH, classes))
    turns, errors = np.zeros(classes), np.bincount(labels, weights) * (1 - priors)
    choices = favoured + math.ceil(FEATURE_SHARE * (len(bins) - favoured))
    for tree in range(rounds):
        # The classes take turns in proportion to the error that is left in each.
        target = int(np.argmax(errors / (turns + 0.5)))
        turns[target] += 1
        rows, derivatives = _draw_events(posteriors, labels, weights, target, rng.random())
        order = rng.random((DEPTH, len(bins))) * (np.arange(len(bins)) >= favoured)
        candidates = order.argsort(axis=1, kind="stable")[:, :choices].astype(np.uint32)
        _choose_questions(bins_by_event, rows, derivatives, candidates, features[tree], cuts[tree])
        reached = _reach(bins, features[tree], cuts[tree])
        slope, curvature = _sum_by_leaf(posteriors, truths, labels, weights, reached)
        # Each class takes its own Newton step. With two classes both steps do the same job, so they are halved.
        steps = (classes - 1) / classes * slope[:, :classes] / (curvature[:, :classes] + PENALTY)
        leaves[tree] = LEARNING_RATE * steps.clip(-LARGEST_STEP, LARGEST_STEP)
        factors[:, :classes] = np.exp(leaves[tree])
        errors = _update(posteriors, reached, factors, labels, weights)[:classes]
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
            value, below = columns[feature, i], np.uint64(0)
            for level in range(1, BIN_BITS + 1):  # a binary search without branches
                step = np.uint64(BINS >> level)
                below += step * np.uint64(borders[feature, below + step - np.uint64(1)] < value)
            bins[feature, i] = below
    return bins


@kernel
def _draw_events(
    posteriors: Singles, labels: Ints, weights: Floats, target: int, start: float
) -> tuple[Rows, Singles]:
    """Return some events, with the slope and curvature of their loss for one class, weighted to stand for all.

    An event's chance is in proportion to its error, so those that are already well classified cost little time.
    This is systematic sampling: an event is drawn when the sum of the chances, from `start`, passes a whole number.
    """
    own, sizes, total = np.empty(len(labels), np.float32), np.empty(len(labels)), 0.0
    for i in range(len(labels)):
        own[i] = posteriors[i, target]
        sizes[i] = weights[i] * abs((labels[i] == target) - own[i]) + 1e-12
        total += sizes[i]
    rows, count, passed, rate = np.empty(len(labels) + 1, np.uint32), 0, start, SEARCH_EVENTS / total
    for i in range(len(labels)):
        passed += min(1.0, rate * sizes[i])
        rows[count] = i
        count += passed >= count + 1
    derivatives = np.empty((count, 2), np.float32)
    for n in range(count):
        row = rows[n]
        weight = weights[row] / min(1.0, rate * sizes[row])
        derivatives[n, 0] = weight * ((labels[row] == target) - own[row])
        derivatives[n, 1] = weight * own[row] * (1 - own[row])
    return rows[:count], derivatives


@kernel
def _choose_questions(
    bins: Bytes, rows: Rows, derivatives: Singles, candidates: Rows, features: Ints, cuts: Ints
) -> None:
    """Fill in each level's feature, from that level's `candidates`, and the last bin that answers no.

    The best question has the greatest sum of slope² / (curvature + penalty) over the leaves that it makes.
    `bins` is events by features.
    """
    choices = candidates.shape[1]
    # Candidates are the columns of these tables, and are taken one vector at a time. In `sums` each has a slope and
    # a curvature side by side, for each bin. `parted` has the rows of slopes, and then those of curvatures.
    sums, parted = aligned(BINS, 2 * LANES), aligned(2 * BINS, LANES)
    gains, some = aligned(BINS, choices), np.empty(LANES, np.uint32)
    reached, in_leaf = np.zeros(len(rows), np.uint8), np.empty(len(rows) + 1, np.uint32)
    for level in range(len(features)):
        for leaf in range(1 << level):
            count = 0
            for n in range(len(rows)):
                in_leaf[count] = n
                count += reached[n] == leaf
            for first in range(0, choices if count else 0, LANES):
                for c in range(LANES):
                    some[c] = candidates[level, min(first + c, choices - 1)]
                for n in range(count):
                    drawn = in_leaf[n]
                    row, slope, curvature = rows[drawn], derivatives[drawn, 0], derivatives[drawn, 1]
                    for c in range(LANES):
                        add_pair(sums, bins[row, some[c]], 2 * c, slope, curvature)
                _add_gains(sums, parted, gains, first)
        best = np.float32(-1)
        for c in range(choices):
            for cut in range(BINS - 1):
                if gains[cut, c] > best:
                    best, features[level], cuts[level] = gains[cut, c], candidates[level, c], cut
                gains[cut, c] = 0
        for n in range(len(rows)):
            reached[n] += (bins[rows[n], features[level]] > cuts[level]) << level


@exact_inner_kernel
def _add_gains(sums: Singles, parted: Singles, gains: Singles, first: int) -> None:
    """Add the worth in one leaf of some candidates' questions to their columns of `gains`, and empty their `sums`."""
    numbers, slopes, curvatures = sums.reshape(-1), parted[:BINS].reshape(-1), parted[BINS:].reshape(-1)
    for n in range(len(slopes)):
        slopes[n], curvatures[n] = numbers[2 * n], numbers[2 * n + 1]
    for n in range(len(numbers)):
        numbers[n] = 0
    minus, penalty = repeat(-1), repeat(PENALTY)
    slope = curvature = low = low_curvature = repeat(0)
    for b in range(BINS):
        slope, curvature = add(slope, load(parted, b, 0)), add(curvature, load(parted, BINS + b, 0))
    for b in range(BINS):
        low, low_curvature = add(low, load(parted, b, 0)), add(low_curvature, load(parted, BINS + b, 0))
        high, high_curvature = multiply_add(low, minus, slope), multiply_add(low_curvature, minus, curvature)
        gain = multiply_add(low, divide(low, add(low_curvature, penalty)), load(gains, b, first))
        store(gains, b, first, multiply_add(high, divide(high, add(high_curvature, penalty)), gain))


@kernel
def _reach(bins: Bytes, features: Ints, cuts: Ints) -> Bytes:
    """Return the leaf that each event reaches in one tree. `bins` is features by events."""
    reached = np.zeros(bins.shape[1], np.uint8)
    for level in range(len(features)):
        own, cut, bit = bins[features[level]], np.uint8(cuts[level]), np.uint8(1 << level)
        for i in range(len(reached)):
            reached[i] |= bit if own[i] > cut else np.uint8(0)
    return reached


@kernel
def _sum_by_leaf(
    posteriors: Singles, truths: Singles, labels: Ints, weights: Floats, reached: Bytes
) -> tuple[Singles, Singles]:
    """Return the slope and curvature of the log likelihood, by leaf and class."""
    width = posteriors.shape[1]
    slopes, curvatures = aligned(2**DEPTH, width), aligned(2**DEPTH, width)
    zero, one, minus = repeat(0), repeat(1), repeat(-1)
    for i in range(len(labels)):
        leaf, weight = reached[i], repeat(weights[i])
        for k in range(0, width, LANES):
            own = load(posteriors, i, k)
            error = multiply_add(own, minus, load(truths, labels[i], k))
            variance = multiply_add(own, multiply_add(own, minus, one), zero)
            store(slopes, leaf, k, multiply_add(weight, error, load(slopes, leaf, k)))
            store(curvatures, leaf, k, multiply_add(weight, variance, load(curvatures, leaf, k)))
    return slopes, curvatures


@summing_kernel
def _update(posteriors: Singles, reached: Bytes, factors: Singles, labels: Ints, weights: Floats) -> Floats:
    """Multiply each event's posteriors by its leaf's factors, make them sum to 1, and return each class's error."""
    width, zero, least = posteriors.shape[1], repeat(0), repeat(LEAST_POSTERIOR)
    errors, lanes = np.zeros(width), aligned(1, LANES)
    for i in range(len(reached)):
        leaf, by_lane, total = reached[i], zero, np.float32(0)
        for k in range(0, width, LANES):
            by_lane = multiply_add(load(posteriors, i, k), load(factors, leaf, k), by_lane)
        store(lanes, 0, 0, by_lane)
        for lane in range(LANES):
            total += lanes[0, lane]
        label = np.uint64(labels[i])
        errors[label] += weights[i] * (1 - posteriors[i, label] * factors[leaf, label] / total)
        for k in range(0, width, LANES):
            own = divide(multiply_add(load(posteriors, i, k), load(factors, leaf, k), zero), repeat(total))
            store(posteriors, i, k, where_above(own, least, own, least))
    return errors
