import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr
from scipy.stats import binomtest
from sklearn.datasets import load_iris
from sklearn.metrics import roc_curve

from cytorule import CytoruleError
from cytorule.numerics import binomial, roc

scores = st.lists(st.sampled_from([-np.inf, -2.5, -0.0, 0.0, 1.0, 1.5, 7.0, np.inf]), min_size=2, max_size=25)


def joined(positives, negatives):
    return np.array(positives + negatives), np.repeat([True, False], [len(positives), len(negatives)])


@given(scores, scores)
def test_pairs_and_variance_equal_their_definitions(positives, negatives):
    above, same = np.greater.outer(positives, negatives), np.equal.outer(positives, negatives)
    wins = above + same / 2
    variance = wins.mean(1).var(ddof=1) / len(positives) + wins.mean(0).var(ddof=1) / len(negatives)
    data = joined(positives, negatives)
    assert roc.pairs(*data) == roc.Pairs(above.sum(), (~above & ~same).sum(), same.sum())
    assert roc.auc(*data) == pytest.approx(wins.mean()) == roc.roc_curve(*data).auc
    assert (roc.delong(*data).standard_error or 0) ** 2 == pytest.approx(variance)


def test_curve_equals_scikit_learn_and_survives_thinning():
    rng = np.random.default_rng(0)
    positive = rng.random(20_000) < 0.3
    values = (rng.normal(size=20_000) + 2 * positive).round(3)
    curve = roc.roc_curve(values, positive)
    false, true, _ = roc_curve(positive, values, drop_intermediate=False)
    assert np.array([curve.false_positive, curve.true_positive]) == pytest.approx(np.array([false, true]))
    assert curve.true_positive[100] == (values[positive] > curve.cutoffs[100]).mean()
    assert curve.true_positive_at(0.001) == true[false <= 0.001].max()
    thin = curve.thinned(200)
    assert len(thin.cutoffs) <= 200
    assert thin.auc == pytest.approx(curve.auc, abs=1e-3)


def test_delong_equals_proc_on_iris():
    X, y = load_iris(return_X_y=True)
    area = roc.delong(X[50:, 0], y[50:] == 2)
    assert (area.auc, area.standard_error) == pytest.approx((0.7896, 0.0448416), abs=1e-7)


def test_delong_interval_covers():
    rng, positive = np.random.default_rng(1), np.arange(600) < 100
    areas = [roc.delong(rng.normal(size=600) + 1.14 * positive, positive) for _ in range(1500)]
    assert 0.93 < np.mean([area.lower < ndtr(1.14 / 2**0.5) < area.upper for area in areas]) < 0.97


def test_perfect_separation_has_no_interval():
    assert roc.delong([1, 2, 3, 4], [0, 0, 1, 1]) == roc.Area(1.0, None, None, None)


@pytest.mark.parametrize(
    ("values", "positive", "message"),
    [([1, np.nan], [0, 1], "not numbers"), ([1, 2], [1, 1], "both classes"), ([1, 2, 3], [0, 1], "shape")],
)
def test_refusals(values, positive, message):
    with pytest.raises(CytoruleError, match=message):
        roc.auc(values, positive)


@pytest.mark.parametrize(("count", "total"), [(0, 20), (3, 20), (20, 20), (7, 100_000)])
def test_exact_limits_equal_scipy(count, total):
    assert binomial.interval(count, total, 0.9) == pytest.approx(binomtest(count, total).proportion_ci(0.9))
