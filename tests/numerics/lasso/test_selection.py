"""The criteria that choose from the path, and the stability of what they choose."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import comb

from cytorule.numerics.lasso import bee
from cytorule.numerics.lasso.selection import LAMBDAS, Candidates, standardise
from cytorule.numerics.lasso.stability import dice, empty_pairs, nogueira

LINE, SIDE = np.array([[-2.0], [-1], [0], [1], [2], [3]]), np.arange(6) > 2


def one(estimator, X, y, coefficients, intercept):
    arrays = np.array(X, float), np.array(y, bool), np.array([coefficients], float), np.array([intercept])
    return estimator(*arrays)[0]


def cohort(n=40, width=8, seed=0):
    y = np.arange(n) % 3 == 0
    return np.random.default_rng(seed).normal(size=(n, width)) + np.outer(y, np.arange(width) < 3), y


def test_general_bee_worked_example():
    assert one(bee.general, LINE, SIDE, [1], -0.5) == pytest.approx(0.1092204, abs=1e-7)


def test_general_bee_equals_the_reference_cases(data):
    for case in json.loads((data / "patients" / "bee_general_cases.json").read_text())["cases"]:
        estimate = one(bee.general, case["X"], case["y"], case["coefficients"], case["intercept"])
        assert estimate == pytest.approx(case["closed_form"], abs=1e-10)


def test_scaled_identity_bee_is_the_posterior_mean_error():
    (X, y), b, rng, expected = cohort(12, 4), np.array([1, 0.5, -0.3]), np.random.default_rng(1), 0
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


def test_constant_columns_are_left_alone():
    Z, _, scale = standardise(np.column_stack([np.full(7, 0.1), np.zeros(7), np.arange(7) * 1e-20]))
    assert not Z[:, :2].any()
    assert scale[:2].tolist() == [1, 1]
    assert Z[:, 2].std() == pytest.approx(1)


@pytest.mark.parametrize("n", [40, 2500])
def test_information_criteria(n):
    X, y = cohort(n)
    fit = Candidates.fit(np.column_stack([X, np.ones(n)]), y)
    k = fit.path.sizes
    bic = 2 * np.logaddexp(0, (1 - 2 * y) * fit.scores(fit.X)).sum(axis=1) + k * np.log(n)
    assert fit.choose("bic").curve == pytest.approx(bic, rel=1e-12)
    assert fit.choose("ebic").curve == pytest.approx(bic + np.log(comb(8, k)), rel=1e-12)


def test_cross_validation_pools_repeats_and_breaks_ties_by_deviance():
    X, y = cohort()
    repeats = [np.arange(40) % 4, np.arange(40) // 8]
    errors, deviance = np.zeros((2, len(LAMBDAS)))
    for held in [folds == fold for folds in repeats for fold in set(folds)]:
        margins = (2 * y[held] - 1) * Candidates.fit(X[~held], y[~held]).scores(X[held])
        errors += (margins < 0).sum(axis=1)
        deviance += np.logaddexp(0, -margins).sum(axis=1)
    chosen = Candidates.fit(X, y).choose("cv", repeats)
    assert chosen.curve == pytest.approx(errors / 80)
    assert np.count_nonzero(errors == errors.min()) > 1
    assert chosen.index == np.where(errors == errors.min(), deviance, np.inf).argmin()


def test_a_lone_case_counts_as_an_error_in_leave_one_out():
    assert Candidates.fit(LINE, np.arange(6) == 5).choose("loo", [np.arange(6)]).curve.min() == 1 / 6


def test_units_do_not_change_the_choice():
    X, y = cohort()
    other = X * 10.0 ** np.arange(8) + 500
    first, second = (Candidates.fit(values, y).choose("bee") for values in (X, other))
    assert first.index == second.index
    assert first.scores(X) == pytest.approx(second.scores(other), abs=1e-3)


def test_stability_worked_example():
    chosen = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0], [1, 1, 0, 1, 0]], bool)
    assert nogueira(chosen)[0] == pytest.approx(11 / 56)
    assert dice(chosen) == pytest.approx((1 / 2 + 4 / 5 + 2 / 5) / 3)


def test_empty_sets():
    chosen = np.array([[0, 0], [0, 0], [1, 0], [1, 0]], bool)
    assert (dice(chosen), empty_pairs(chosen)) == (1 / 5, 1)
    assert np.isnan([dice(chosen[:2]), *nogueira(chosen[:2]), *nogueira(~chosen[:2])]).all()


def test_nogueira_interval_covers():
    rng, rates = np.random.default_rng(0), np.r_[np.full(5, 0.9), np.full(25, 0.1)]
    truth = 1 - np.mean(rates * (1 - rates)) / (rates.mean() * (1 - rates.mean()))
    estimates, errors = np.transpose([nogueira(rng.random((100, 30)) < rates) for _ in range(1000)])
    assert 0.93 < np.mean(np.abs(estimates - truth) < 1.96 * errors) < 0.97
