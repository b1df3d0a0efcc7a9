import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris

from cytorule import CytoruleError
from cytorule.numerics.discriminant import linear, moments, quadratic

X, y = load_iris(return_X_y=True)


def test_three_groups_equal_sas_and_mass():
    fit = linear(moments(X, y, 3))
    assert fit.distances[[0, 0, 1], [1, 2, 2]] == pytest.approx([89.86419, 179.38471, 17.20107], abs=1e-5)
    posteriors = softmax(X @ fit.coefficients.T + fit.intercepts, axis=1)
    wrong = np.flatnonzero(posteriors.argmax(axis=1) != y)
    assert list(wrong + 1) == [71, 84, 134]
    assert posteriors[wrong, 1] == pytest.approx([0.253228, 0.143392, 0.729388], abs=1e-6)


@given(st.integers(1, 1500), st.integers(1, 8), st.floats(0, 1), st.sampled_from([0, 1e9]))
def test_moments_of_blocks_add_up_however_far_from_zero(events, channels, cut, offset):
    rng = np.random.default_rng(events)
    values, labels = rng.normal(size=(events, channels)) + offset, rng.integers(-1, 3, events)
    k = int(cut * events)
    found = moments(values[:k], labels[:k], 3) + moments(values[k:], labels[k:], 3)
    for group in np.unique(labels[labels >= 0]):
        own = values[labels == group] - offset
        assert found.counts[group] == len(own)
        assert found.means[group] - offset == pytest.approx(own.mean(axis=0), abs=1e-6)
        assert found.scatters[group] == pytest.approx((own - own.mean(0)).T @ (own - own.mean(0)), abs=1e-3)


def test_moments_do_not_depend_on_threads(monkeypatch):
    values = np.random.default_rng(0).normal(size=(200_000, 3))
    found = []
    for threads in "13":
        monkeypatch.setenv("CYTORULE_THREADS", threads)
        found.append(moments(values, values[:, 0] > 0, 2).scatters)
    assert np.array_equal(*found)


def test_constant_and_collinear_channels_change_nothing():
    padded = np.column_stack([X, np.full(150, 0.1), X[:, 0] - 3 * X[:, 2]])
    plain, fit = linear(moments(X, y, 3)), linear(moments(padded, y, 3))
    assert list(fit.used) == [True] * 4 + [False] * 2
    assert fit.coefficients == pytest.approx(np.pad(plain.coefficients, [(0, 0), (0, 2)]))


def test_quadratic_gives_gaussian_densities():
    fit = quadratic(moments(X, y, 3), borrowed=0)
    for group in range(3):
        white = (X - fit.means[group]) @ fit.whiteners[group].T
        ours = fit.constants[group] - (white**2).sum(axis=1) / 2 - 2 * np.log(2 * np.pi)
        own = X[y == group]
        assert ours == pytest.approx(multivariate_normal(own.mean(axis=0), np.cov(own.T)).logpdf(X))


def test_quadratic_survives_a_class_smaller_than_the_panel():
    assert np.isfinite(quadratic(moments(X[:102], y[:102], 3)).constants).all()


@pytest.mark.parametrize(
    ("values", "labels", "message"),
    [(X[:50], y[:50], "two or more"), (X * 0, y, "No channel varies"), (X + np.inf, y, "NaN")],
)
def test_refusals(values, labels, message):
    with pytest.raises(CytoruleError, match=message):
        linear(moments(values, labels, 3))
