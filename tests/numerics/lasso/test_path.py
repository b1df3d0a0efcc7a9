"""The path solver, against outside answers and against its own optimality conditions."""

import doctest

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris

from cytorule import CytoruleError, lasso_path
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.lasso import path as lasso
from cytorule.numerics.lasso.selection import LAMBDAS, standardise


def violation(X, y, lambdas=LAMBDAS, alpha=1.0):
    """The largest error in the optimality conditions, relative to λ."""
    path = lasso_path(X, y, lambdas, alpha=alpha)
    b, scores = path.coefficients, path.scores(X)
    residuals = np.where(y, expit(-scores), -expit(scores)) / (len(y) * path.lambdas[:, None])
    pull = residuals @ X - (1 - alpha) * b
    errors = np.where(b != 0, np.abs(pull - alpha * np.sign(b)), np.abs(pull) - alpha)
    return max(errors.max(), np.abs(residuals.sum(axis=1)).max())


@pytest.fixture(scope="module")
def iris():
    X, y = load_iris(return_X_y=True)
    return standardise(X[50:])[0], y[50:]


def test_iris_equals_glmnet(iris):
    # glmnet(x, y, "binomial", lambda = 0.05, standardize = FALSE, thresh = 1e-14)
    path = lasso_path(*iris, [0.05])
    assert path.intercepts[0] == pytest.approx(0.083822, abs=1e-4)
    assert path.coefficients[0] == pytest.approx([0, 0, 1.206603, 1.746532], abs=1e-4)


def test_the_first_feature_enters_at_lambda_max(iris):
    assert lasso_path(*iris, [9, 0.4140646, 0.4140]).sizes.tolist() == [0, 0, 1]


def test_elastic_net_equals_glmnet(iris):
    # glmnet(x, y, "binomial", alpha = 0.3, lambda = 0.05, standardize = FALSE, thresh = 1e-14)
    path = lasso_path(*iris, [0.05], alpha=0.3)
    assert [*path.intercepts, *path.coefficients[0]] == pytest.approx(
        [0.056731, 0.000000, -0.136176, 1.247343, 1.438350], abs=1e-4
    )


def test_penalties_may_come_in_any_order_and_labels_as_text(iris):
    X, y = iris
    mixed = lasso_path(X.tolist(), np.where(y == 2, "yes", "no"), [0.01, 0.2, 0.01, 0.05])
    falling = lasso_path(X, y, [0.2, 0.05, 0.01])
    assert mixed.coefficients == pytest.approx(falling.coefficients[[2, 0, 2, 1]], abs=1e-3)


DESIGNS = {
    "plain": lambda X, rng: X,
    "binary": lambda X, rng: (X > 0.5).astype(float),
    "duplicate and constant": lambda X, rng: np.column_stack([X, X, -X, np.full(len(X), 0.1)]),
    "nearly duplicate": lambda X, rng: np.hstack([X, X + 0.01 * rng.normal(size=X.shape)]),
    "averages of others": lambda X, rng: np.hstack([X, (X + np.roll(X, 1, axis=1)) / 2]),
    "low rank": lambda X, rng: X[:, :3] @ rng.normal(size=(min(3, X.shape[1]), X.shape[1])),
    "not standardised": lambda X, rng: (X + 2) * 10 ** rng.uniform(-3, 0, X.shape[1]),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_optimal_on_awkward_data(design):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        n, width = rng.choice([2, 5, 16, 40, 100]), rng.choice([1, 2, 5, 20, 60])
        y = np.r_[True, False, rng.random(n - 2) < rng.choice([0.05, 0.5])]
        X = DESIGNS[design](rng.normal(size=(n, width)) + rng.choice([0, 1, 5]) * y[:, None], rng)
        lambdas = LAMBDAS if seed % 3 else rng.choice(LAMBDAS, 4)
        assert violation(X, y, lambdas, rng.choice([1, 1, 0.5, 0])) <= 1e-4, seed


def test_optimal_where_classes_are_barely_separable():
    rng = np.random.default_rng(0)
    for _ in range(200):
        X = rng.normal(size=(90, 1)) + 0.3 * rng.standard_t(3, size=(90, rng.integers(15, 40)))
        assert violation(standardise(X)[0], np.arange(90) < 12) <= 1e-4


@pytest.mark.parametrize("name", ["train_49.csv", "train_98.csv"])
def test_optimal_on_the_papers_data(data, name):
    table = read_cohort(data / "patients" / "aml" / name)
    assert violation(standardise(table.values)[0], np.array(table.roster.labels) == "aml") <= 1e-4


def test_the_lasso_uses_one_copy_of_a_column_and_the_elastic_net_both(iris):
    X, y = iris
    doubled = np.hstack([X, X, np.ones((100, 1))])
    assert not lasso_path(doubled, y, LAMBDAS).coefficients[:, 4:].any()
    net = lasso_path(doubled, y, [0.05], alpha=0.5).coefficients[0]
    assert net[:4] == pytest.approx(net[4:8], abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[0], [np.nan], [1]]}, "1 values that are missing"),
        ({"X": [["a"], ["b"], ["c"]]}, "numbers only"),
        ({"X": [0, 1, 2]}, "samples by features"),
        ({"y": [0, 1]}, "one label per sample"),
        ({"y": [1, 1, 1]}, "exactly two classes"),
        ({"y": [0, np.nan, 0]}, "missing labels"),
        ({"lambdas": [0.1, 0]}, "positive"),
        ({"alpha": 2}, "alpha is 2"),
        ({"X": [[0], [1e200], [-1e200]]}, "2 values that are missing or beyond"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(CytoruleError, match=message):
        lasso_path(**{"X": [[0], [1], [2]], "y": [0, 1, 0], "lambdas": [0.1], **change})


def test_docstring_example():
    assert doctest.testmod(lasso) == (0, 1)
