"""The flexible method's network."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from cytorule.numerics import network


def outputs(layers, X):
    for weights, intercepts in layers[:-1]:
        X = np.maximum(X @ weights + intercepts, 0)
    return X @ layers[-1][0] + layers[-1][1]


def test_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=shape), rng.normal(size=(shape[0], 1))) for shape in [(5, 2), (4, 5), (3, 4)]]
    X, labels, shares = rng.normal(size=(32, 2)), rng.integers(3, size=32), rng.random(32)
    sizes = np.array([2, 5, 4, 3])
    starts, parameters, found = network.first_rows(sizes), network.table(sizes), network.table(sizes)
    for own, layer in zip(network.layers_in(parameters, sizes), layers, strict=True):
        own[0][:], own[1][:] = layer
    units, errors = np.zeros((2, len(parameters), 32), np.float32)
    units[:2] = X.T
    network.gradient(parameters, sizes, starts, units, errors, labels, shares.astype(np.float32), found)
    slopes = network.layers_in(found, sizes)

    def loss():
        logs = log_softmax(outputs([(w.T, b.T) for w, b in layers], X), axis=1)
        return -shares @ logs[np.arange(32), labels]

    for array, slope in zip(sum(layers, ()), sum(slopes, ()), strict=True):
        for place in np.ndindex(array.shape):
            before = loss()
            array[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(slope[place], abs=1e-3)


def test_network_learns_the_posteriors_of_weighted_gaussian_classes():
    rng = np.random.default_rng(1)
    means, priors = np.array([[0, 0], [1.5, 0], [0, 1.5]]), np.array([1.0, 4.0, 0.5])
    labels = rng.integers(3, size=9000)
    X = rng.normal(size=(9000, 2)) + means[labels]
    layers = network.train(X, labels, priors[labels], (16, 8, 3), 500, rng)
    truth = softmax(np.log(priors) - ((X[:, None] - means) ** 2).sum(axis=2) / 2, axis=1)
    assert np.abs(softmax(outputs(layers, X), axis=1) - truth).mean() < 0.02
