"""The Bayesian error estimators."""

import json

import numpy as np
import pytest
from scipy import stats

from cytorule.numerics.lasso import bee

LINE, SIDE = np.array([[-2.0], [-1], [0], [1], [2], [3]]), np.arange(6) > 2


def one(estimator, X, y, coefficients, intercept):
    arrays = np.array(X, float), np.array(y, bool), np.array([coefficients], float), np.array([intercept])
    return estimator(*arrays)[0]


def test_general_bee_worked_example():
    assert one(bee.general, LINE, SIDE, [1], -0.5) == pytest.approx(0.1092204, abs=1e-7)


def test_general_bee_equals_the_reference_cases(data):
    for case in json.loads((data / "patients" / "bee_general_cases.json").read_text())["cases"]:
        estimate = one(bee.general, case["X"], case["y"], case["coefficients"], case["intercept"])
        assert estimate == pytest.approx(case["closed_form"], abs=1e-10)


def test_scaled_identity_bee_is_the_posterior_mean_error():
    y = np.arange(12) % 3 == 0
    X = np.random.default_rng(0).normal(size=(12, 4)) + np.outer(y, np.arange(4) < 3)
    b, rng, expected = np.array([1, 0.5, -0.3]), np.random.default_rng(1), 0
    for members, side in ((~y, 1), (y, -1)):
        own, n = X[members, :3], members.sum()
        sd = np.sqrt(((own - own.mean(axis=0)) ** 2).sum() / rng.chisquare((n - 1) * 3 - 2, 200_000))
        means = own.mean(axis=0) + rng.normal(size=(len(sd), 3)) * sd[:, None] / np.sqrt(n)
        expected += n / 12 * stats.norm.cdf(side * (means @ b - 0.6) / (sd * np.linalg.norm(b))).mean()
    assert one(bee.scaled_identity, X, y, [*b, 0], -0.6) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("estimator", [bee.general, bee.scaled_identity])
def test_an_empty_model_miscalls_one_whole_class(estimator):
    y = np.arange(6) > 3
    assert [one(estimator, LINE, y, [0], b0) for b0 in (1, 0, -1)] == pytest.approx([4 / 6, 2 / 6, 2 / 6])


def test_scaled_identity_bee_is_a_half_without_freedom_or_scatter():
    assert one(bee.scaled_identity, LINE, SIDE, [1], -0.5) == 0.5
    assert one(bee.scaled_identity, [[0.1]] * 7 + [[0.7]] * 7, np.arange(14) > 6, [1], -0.4) == 0.5
