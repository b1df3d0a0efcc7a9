"""The rules themselves, through the estimator."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cytorule.estimators import CellClassifier

IRIS, SPECIES = load_iris(return_X_y=True)


def rings(cells, seed=0, classes=2):
    """Classes that no straight line parts: each lies at its own distance from the centre."""
    rng = np.random.default_rng(seed)
    y, X = rng.integers(classes, size=cells), rng.normal(size=(cells, 3))
    X[:, :2] *= ((1 + y + 0.15 * rng.normal(size=cells)) / np.hypot(*X[:, :2].T))[:, None]
    return X, y


@parametrize_with_checks([CellClassifier(), CellClassifier("lda")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_three_species_of_iris():
    rule = CellClassifier("lda").fit(IRIS, SPECIES)
    wrong = np.flatnonzero(rule.predict(IRIS) != SPECIES)
    assert (wrong + 1).tolist() == [71, 84, 134]
    assert rule.predict_proba(IRIS)[wrong, 1] == pytest.approx([0.253228, 0.143392, 0.729388], abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "cost", "cutoff", "errors", "posterior"),
    [
        (1 / 2, 1, 0, [2, 1], 0.436684),
        (5 / 6, 1, -1.609438, [1, 5], 0.794915),
        (5 / 6, 10, 0.693147, [3, 0], 0.794915),
    ],
)
def test_priors_and_costs_on_two_species(prior, cost, cutoff, errors, posterior):
    X, y = IRIS[50:], SPECIES[50:]
    rule = CellClassifier("lda", keep=1, priors={1: prior}, costs={2: cost}).fit(X, y)
    assert rule.rule_.weights == pytest.approx([3.556303, 5.578621, -6.970128, -12.386041], abs=1e-6)
    assert (rule.rule_.intercept, rule.cutoff_) == pytest.approx((16.663085, cutoff), abs=1e-6)
    assert np.bincount(y[rule.predict(X) != y], minlength=3)[1:].tolist() == errors
    assert rule.predict_proba(X)[20, 0] == pytest.approx(posterior, abs=1e-6)


def test_a_cost_matrix_gives_the_call_of_least_expected_cost():
    priors, costs = np.array([0.2, 0.5, 0.3]), np.array([[0, 1, 1], [1, 0, 20], [1, 3, 0]])
    rule = CellClassifier("lda", keep=[0, 1], priors=dict(enumerate(priors)), costs={(2, 1): 20, "1:2": 3})
    rule.fit(IRIS, SPECIES)
    posteriors = softmax(rule.rule_.log_likelihoods(IRIS) + np.log(priors), axis=1)
    calls = (posteriors @ costs.T).argmin(axis=1)
    assert (calls != posteriors.argmax(axis=1)).any()
    assert np.array_equal(rule.predict(IRIS), calls)
    assert np.array_equal(rule.rule_.score(IRIS) > rule.cutoff_, calls < 2)


@pytest.mark.parametrize(
    ("method", "peer"),
    [
        ("lda", LinearDiscriminantAnalysis(priors=[1 / 3] * 3)),
        ("qda", QuadraticDiscriminantAnalysis(priors=[1 / 3] * 3)),
        ("logistic", LogisticRegression(C=1e6, tol=1e-8)),
    ],
)
def test_posteriors_agree_with_scikit_learn_at_equal_priors(method, peer):
    y = np.repeat([0, 1, 2], [6000, 3000, 1000])
    X = np.random.default_rng(0).normal(size=(len(y), 3)) * (1 + y[:, None] / 4) + y[:, None]
    expected = peer.fit(X, y).predict_proba(X) / (np.bincount(y) if method == "logistic" else 1)
    found = CellClassifier(method).fit(X, y).predict_proba(X)
    assert found == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_flexible_scores_ignore_the_block(classes):
    rule = CellClassifier("flexible").fit(*rings(900, classes=classes))
    X, y = rings(3000, seed=1, classes=classes)
    assert rule.score(X, y) > 0.97
    pieces = np.concatenate([rule.rule_.score(part) for part in np.split(X, [1, 8, 1500])])
    assert np.array_equal(pieces, rule.rule_.score(X))


def test_auto_picks_a_curved_rule_for_curved_classes_whatever_the_threads(monkeypatch):
    X, y = rings(700, classes=3)
    scores = []
    for threads in "12":
        monkeypatch.setenv("CYTORULE_THREADS", threads)
        rule = CellClassifier().fit(X, y == 1)
        scores.append(rule.decision_function(X))
    assert rule.method_ == "flexible"
    assert np.array_equal(*scores)


@pytest.mark.parametrize("method", ["lda", "logistic", "qda", "gates"])
def test_the_leak_limit_holds_on_new_cells_when_the_rule_overfits(method):
    rng, runs = np.random.default_rng(2), 25
    fresh, y = rng.standard_t(4, (5000, 8)).round(), np.repeat([0, 1], [100, 40])
    leaks = []
    for seed in range(runs):
        X = (rng.standard_t(4, (len(y), 8)) + y[:, None]).round()
        leaks.append(CellClassifier(method, max_leak=0.1, random_state=seed).fit(X, y).predict(fresh).mean())
    assert np.sum(np.array(leaks) > 0.1) <= 4
    assert np.mean(leaks) > 0.01


def test_pipeline_and_grid_search_with_named_classes():
    X, y = rings(400)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), CellClassifier()), {"cellclassifier__method": ["lda", "qda"]}
    )
    search.fit(X, np.array(["tumour", "marrow"])[y])
    assert search.best_params_ == {"cellclassifier__method": "qda"}


def test_a_numpy_integer_is_the_same_seed():
    y = np.arange(2000) % 2
    X = np.random.default_rng(0).normal(size=(2000, 2)) + y[:, None]
    plain, wrapped = (CellClassifier("lda", 0.1, random_state=seed).fit(X, y) for seed in (3, np.int64(3)))
    assert plain.cutoff_ == wrapped.cutoff_


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("max_leak", [None, 0.1])
def test_single_precision_gives_the_rule_of_its_double_precision_copy(method, max_leak):
    y = np.arange(3000) % 2
    X = (np.random.default_rng(0).normal(1000, 1, (3000, 4)) + y[:, None]).astype(np.float32)
    single, double = (CellClassifier(method, max_leak).fit(values, y) for values in (X, X.astype(float)))
    assert single.decision_function(X) == pytest.approx(double.decision_function(X), abs=1e-9)


def test_gates_can_be_limited_to_rectangles():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    rule = CellClassifier("gates", rectangles=True).fit(X, X.sum(axis=1) > 1).rule_
    assert {gate.shape for gate in rule.gates} <= {"range", "rectangle"}
