"""Boosted symmetric trees, against known likelihoods."""

import numpy as np
import pytest

from cytorule.numerics import boosting


def summed(trees, X):
    bits = X[:, trees.features] > trees.thresholds
    reached = bits @ 2 ** np.arange(bits.shape[2])
    return trees.leaves[np.arange(len(trees.leaves)), reached].sum(axis=1)


def train(X, labels, weights=None, rounds=60, seed=0):
    weights = np.ones(len(X)) if weights is None else weights
    return boosting.train(X, labels, weights, rounds, np.random.default_rng(seed), favoured=X.shape[1] // 2)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_sums_are_the_log_likelihoods_of_the_weighted_counts(classes):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(3000, 1)).astype(float)
    labels = np.minimum(rng.poisson(0.7 + X[:, 0]), classes - 1)
    weights = rng.uniform(0.2, 1.8, len(X))
    table = np.zeros((3, classes))
    np.add.at(table, (X[:, 0].astype(int), labels), weights)
    expected = np.log(table / table.sum(axis=0))
    found = summed(train(X, labels, weights), np.arange(3.0)[:, None])
    assert found - found[:, :1] == pytest.approx(expected - expected[:, :1], abs=1e-3)


def test_a_rare_class_in_a_box_is_found_among_many_classes_and_idle_features():
    def draw(seed):
        X = np.random.default_rng(seed).uniform(size=(6000, 8))
        labels = (3 * X[:, 0]).astype(int) + 3 * (3 * X[:, 1]).astype(int)
        return X, np.where((X[:, 2] > 0.9) & (X[:, 3] < 0.1), 9, labels)

    (X, labels), (new, truth) = draw(0), draw(1)
    calls = (summed(train(X, labels, rounds=100), new) + np.log(np.bincount(labels))).argmax(axis=1)
    assert np.mean(calls == truth) > 0.98
    assert np.mean(calls[truth == 9] == 9) > 0.8


def test_thresholds_avoid_common_values():
    X = np.random.default_rng(0).poisson(2, (1000, 3)) / 10
    trees = train(X, (X.sum(axis=1) > 0.6).astype(int), rounds=10)
    assert np.abs(trees.thresholds.reshape(-1, 1) - np.unique(X)[:6]).min() > 0.04


def test_the_seed_decides_the_trees():
    X = np.random.default_rng(0).normal(size=(500, 8))
    labels = (X[:, 0] * X[:, 1] > 0).astype(int)
    first, again, other = (train(X, labels, rounds=5, seed=seed).leaves for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
