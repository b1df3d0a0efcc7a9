"""The criteria that choose from the path."""

import numpy as np
import pytest
from scipy.special import comb

from cytorule.numerics.lasso.selection import LAMBDAS, Candidates, standardise

LINE = np.arange(-2.0, 4)[:, None]


def cohort(n=40, width=8, seed=0):
    y = np.arange(n) % 3 == 0
    return np.random.default_rng(seed).normal(size=(n, width)) + np.outer(y, np.arange(width) < 3), y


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
