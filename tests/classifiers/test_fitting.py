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


def test_flexible_is_as_good_in_any_units_and_beside_a_constant_channel():
    """It scores in single precision, which could not hold these values as they are."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 3)) * [1, 1, 0]
    labels = (np.hypot(values[:, 0], values[:, 1]) > 1.2).astype(np.int64)
    values = values * [1, 1e-60, 1] + [1e9, 0, 0.1]
    options = {"superclasses": np.arange(2), "saturated": np.zeros(2000, bool)}
    scores = fit_classifier("flexible", values[:2000], labels[:2000], **options).scores
    assert np.mean(scores(values[2000:]).argmax(axis=1) == labels[2000:]) > 0.97


def test_flexible_follows_gates_drawn_on_a_few_of_many_channels():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12_000, 30)) @ (np.eye(30) + 0.1)
    labels = (values[:, :4] > 0.3) @ 2 ** np.arange(4)
    options = {"superclasses": np.arange(16), "saturated": np.zeros(6000, bool)}
    scores = fit_classifier("flexible", values[:6000], labels[:6000], **options).scores
    calls = (scores(values[6000:]) + np.log(np.bincount(labels[:6000]))).argmax(axis=1)
    assert np.mean(calls == labels[6000:]) > 0.97
