"""Classifiers on plain arrays, against the likelihoods of Gaussian classes."""

import numpy as np
import pytest

from cytorule.classifiers.fitting import CLASSIFIERS, fit_classifier


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_the_calls_are_those_of_equal_priors_whatever_the_frequencies(method):
    rng, means = np.random.default_rng(0), 3 * np.eye(3)
    labels = np.repeat([0, 1, 2], [3000, 1000, 300])
    values = rng.normal(size=(len(labels), 3)) + means[labels]
    saturated = np.zeros(len(labels), bool)
    scores = fit_classifier(method, values, labels, superclasses=np.arange(3), saturated=saturated).scores
    new = rng.normal(size=(3000, 3)) + means[np.arange(3000) % 3]
    nearest = np.linalg.norm(new[:, None] - means, axis=2).argmin(axis=1)
    assert np.mean(scores(new).argmax(axis=1) == nearest) > 0.97
