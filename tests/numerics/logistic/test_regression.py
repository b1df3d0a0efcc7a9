import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog, minimize
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_iris

from cytorule import CytoruleError
from cytorule.numerics.logistic import regression as logistic


def simulated(events, channels, classes, seed=0, shift=0.7):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(events) % classes)
    return rng.standard_t(6, (events, channels)) + shift * rng.normal(size=(classes, channels))[y], y


def parameters(fit):
    return np.column_stack([fit.intercepts, fit.coefficients])[1:]


@pytest.mark.parametrize(("events", "classes"), [(700, 2), (700, 4), (700, 17), (100_000, 2)])
def test_inference_equals_statsmodels(events, classes):
    X, y = simulated(events, 3, classes)
    ours, theirs = logistic.infer(X, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    assert ours.estimates == pytest.approx(theirs.params.T, abs=1e-5)
    assert ours.standard_errors == pytest.approx(theirs.bse.T, rel=1e-5)
    assert np.dstack([ours.lower, ours.upper]) == pytest.approx(theirs.conf_int(), abs=1e-5)
    assert ours.deviance == pytest.approx(-2 * theirs.llf)


def test_a_weight_counts_an_event_so_many_times():
    X, y = simulated(300, 2, 3)
    weights = np.arange(300) % 4
    repeated = logistic.fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert parameters(logistic.fit(X, y, weights)) == pytest.approx(parameters(repeated))


def test_units_offsets_and_redundant_channels_change_nothing():
    X, y = simulated(500, 2, 2)
    awkward = np.column_stack([X[:, 0] * 1e6 + 1e10, np.full(500, 0.3), X[:, 1] * 1e-6, X.sum(axis=1)])
    plain, fit = logistic.fit(X, y), logistic.fit(awkward, y)
    assert list(fit.used) == [True, False, True, False]
    assert fit.coefficients[1] * [1e6, 1, 1e-6, 1] == pytest.approx(
        np.insert(plain.coefficients[1], [1, 2], 0)
    )


def test_a_far_outlier_is_not_taken_for_separation():
    X, y = simulated(500, 2, 2)
    plain = logistic.fit(X, y)
    fit = logistic.fit(np.vstack([X, 1e5 * plain.coefficients[1]]), np.append(y, 1))
    assert not fit.separated
    assert parameters(fit) == pytest.approx(parameters(plain), abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_separation_is_found_exactly_where_a_linear_programme_finds_it(classes):
    verdicts = []
    for seed in range(60):
        X, y = simulated(7 * classes, 2, classes, seed, shift=1.3)
        X = X.round() if seed % 2 else X  # ties make quasi-complete separation
        design, unit = sm.add_constant(X), np.eye(classes)
        leads = np.array(
            [np.kron(unit[k] - other, row) for row, k in zip(design, y, strict=True) for other in unit]
        )
        best = linprog(-leads.sum(axis=0), -leads, np.zeros(len(leads)), bounds=(-1, 1))
        verdicts.append(-best.fun > 1e-7)
        assert logistic.fit(X, y).separated == verdicts[-1], seed
    assert 10 < sum(verdicts) < 50


def test_firth_equals_brglm_and_has_profile_limits():
    found = logistic.infer(np.arange(1, 7)[:, None], [0, 0, 0, 1, 1, 1])
    assert found.fit.separated
    assert found.estimates[0] == pytest.approx([-3.951194, 1.128912], abs=1e-6)
    assert found.standard_errors[0] == pytest.approx([3.187025, 0.854908], abs=1e-6)
    assert (found.lower[0, 1], found.upper[0, 1]) == pytest.approx((0.00173, 6.07001), abs=1e-5)


@pytest.mark.parametrize("table", [[[8, 3], [0, 5]], [[8, 3, 4], [0, 5, 2]], [[200_000, 60_000], [0, 4]]])
def test_firth_adds_a_half_to_each_cell_of_a_table(table):
    rows, y = (np.repeat(index.ravel(), np.ravel(table)) for index in np.indices(np.shape(table)))
    odds = np.log(np.add(table, 0.5) / np.add(table, 0.5)[:, :1])[:, 1:]
    assert parameters(logistic.fit(rows[:, None], y)) == pytest.approx(
        np.c_[odds[0], odds[1] - odds[0]], abs=1e-4
    )


def test_multinomial_firth_maximises_the_penalised_likelihood():
    X, y = load_iris(return_X_y=True)
    design = sm.add_constant(X[:, 2:])

    def loss(theta):
        scores = design @ np.vstack([np.zeros(3), theta.reshape(2, 3)]).T
        p = softmax(scores, axis=1)[:, 1:]
        spread = p[:, :, None] * (np.eye(2) - p[:, None])
        information = np.einsum("iab,ij,ik->ajbk", spread, design, design).reshape(6, 6)
        return -log_softmax(scores, axis=1)[range(150), y].sum() - np.linalg.slogdet(information)[1] / 2

    ours = parameters(logistic.fit(X[:, 2:], y)).ravel()
    assert minimize(loss, ours).fun == pytest.approx(loss(ours), abs=1e-7)


def test_large_separated_data_get_a_finite_rule_that_parts_them():
    X, y = simulated(20_000, 12, 2, shift=8)
    found = logistic.infer(X, y)
    assert found.fit.separated
    assert found.lower is None
    assert np.array_equal(X @ found.fit.coefficients[1] + found.fit.intercepts[1] > 0, y)


def test_refusals():
    X, y = simulated(100_000, 1, 2)
    with pytest.raises(CytoruleError, match="each class"):
        logistic.fit(X, y * 2)
    with pytest.raises(CytoruleError, match="weight"):
        logistic.fit(X, y, -y)
    X[77] = np.nan
    with pytest.raises(CytoruleError, match="NaN"):
        logistic.fit(X, y)
