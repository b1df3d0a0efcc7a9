"""The discriminant, logistic regression and ROC curve on 2,000,000 events, against scikit-learn on one thread."""

import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
from harness import Row, best, threads
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from cytorule.estimators import CellClassifier
from cytorule.numerics import discriminant, roc
from cytorule.numerics.logistic import regression as logistic

EVENTS, CHANNELS = 2_000_000, 12


def megabytes(function: Callable[[], object]) -> float:
    """Return the most memory that a call holds beyond its input."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def race(
    work: str, ours: dict[str, Callable], peer: str, theirs: Callable, times: int, limit: float
) -> Iterator[Row]:
    """Yield a row for each of our interfaces, once it has given the peer's answer."""
    answer, slow = theirs(), best(theirs, seconds=2, warm=False)
    for interface, function in ours.items():
        np.testing.assert_allclose(function(), answer, rtol=1e-3)  # the peer stops its iterations early
        fast = best(function, warm=False)
        note = f"{megabytes(function):.0f} MB beyond the input"
        yield Row(f"{work}, {interface}", fast, {peer: slow}, limit, f"{times}×", slow >= times * fast, note)


def single_precision(rng: np.random.Generator) -> Iterator[Row]:
    """FCS files hold single precision, in which scikit-learn then works. We still sum in double precision."""
    y = rng.integers(2, size=1_700_000)
    X = (rng.normal(size=(len(y), 14)) @ (np.eye(14) + 0.05) + 0.6 * y[:, None]).astype(np.float32)
    yield from race(
        "Discriminant fit, 1,700,000 × 14 in single precision",
        {"estimator": lambda: CellClassifier(method="lda").fit(X, y).rule_.weights},
        "scikit-learn (lsqr)",
        lambda: LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).coef_[0],
        15,
        best(X.max),
    )


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=EVENTS)
    X = rng.standard_t(8, (EVENTS, CHANNELS)) @ (np.eye(CHANNELS) + 0.05) + 0.6 * y[:, None]
    scores, positive = X[:, 0].copy(), y == 1
    with threads(1):
        one_pass, one_sort = best(X.max), best(lambda: np.sort(scores))
        yield from race(
            "Discriminant fit, 2,000,000 × 12",
            {
                "function": lambda: discriminant.linear(discriminant.moments(X, y, 2)).coefficients[1],
                "estimator": lambda: CellClassifier(method="lda").fit(X, y).rule_.weights,
            },
            "scikit-learn (lsqr)",
            lambda: LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).coef_[0],
            15,
            one_pass,
        )
        yield from single_precision(rng)
        yield from race(
            "Logistic fit, 2,000,000 × 12",
            {
                "function": lambda: logistic.fit(X, y).coefficients[1],
                "estimator": lambda: CellClassifier(method="logistic").fit(X, y).rule_.weights,
            },
            "scikit-learn (newton-cholesky)",
            lambda: LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y).coef_[0],
            6,
            one_pass,
        )
        yield from race(
            "ROC and AUC, 2,000,000 scores",
            {
                "AUC alone": lambda: roc.auc(scores, positive),
                "curve and AUC": lambda: roc.roc_curve(scores, positive).auc,
            },
            "scikit-learn",
            lambda: metrics.auc(*metrics.roc_curve(positive, scores, drop_intermediate=False)[:2]),
            10,
            one_sort,
        )
