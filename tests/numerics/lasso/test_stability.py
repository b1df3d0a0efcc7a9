"""How alike the chosen features are."""

import numpy as np
import pytest

from cytorule.numerics.lasso.stability import dice, empty_pairs, nogueira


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
