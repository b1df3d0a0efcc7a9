"""Logistic regression of two or more classes by Newton's method, with Firth's penalty under separation."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError
from cytorule.numerics.discriminant import labelled_rows
from cytorule.numerics.logistic import firth
from cytorule.numerics.logistic.likelihood import Likelihood
from cytorule.wording import listing

Z95 = 1.959963984540054  # the normal quantile for two-sided 95% limits
MOST_NEWTON_STEPS = 100
MOST_HALVINGS = 40  # of one step

# A fit to this many events starts from a pilot fit to one in PILOT_RATIO of them. That changes only the speed.
LARGE = 100_000
PILOT_RATIO = 25


@dataclass(frozen=True)
class Logistic:
    """`X @ coefficients.T + intercepts` is each class's log odds against class 0."""

    coefficients: Floats  # classes by channels; zero for class 0 and for unused channels
    intercepts: Floats
    used: Mask  # false for a channel that is constant or a combination of earlier ones
    separated: bool  # the likelihood has no maximum, so these are Firth's estimates


@dataclass(frozen=True)
class Inference:
    """A fit with its uncertainty. Each class but the first has a row: the intercept, then used channels."""

    fit: Logistic
    estimates: Floats
    standard_errors: Floats
    lower: Floats | None  # Wald limits, or profile limits of the penalised likelihood under separation
    upper: Floats | None
    deviance: float  # −2 log L, without the penalty
    null_deviance: float  # with intercepts only


def fit(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Logistic:
    """Return the maximum-likelihood fit of classes `y` (0, 1, ...). A weight of 2 counts an event twice."""
    return _as_fit(*_estimate(*_checked(X, y, weights)))


def infer(X: ArrayLike, y: ArrayLike) -> Inference:
    """Return the fit with standard errors, 95% limits and deviances.

    Under separation Wald's limits mislead, and profile limits take a refit at every step of their search.
    Large separated data therefore get none.
    """
    data, theta, separated = _estimate(*_checked(X, y, None))
    point, contrasts = data.at(theta), data.uncentring()
    estimates = (contrasts @ theta).reshape(data.shape)
    variances = (contrasts @ np.linalg.solve(point.information, contrasts.T)).diagonal()
    errors = np.sqrt(variances).reshape(data.shape)
    lower = upper = None
    if not separated:
        lower, upper = estimates - Z95 * errors, estimates + Z95 * errors
    elif firth.is_small(data):
        best = firth.Penalised.at(data, theta)
        searches = [(row, goal) for goal in (-Z95, Z95) for row in contrasts]
        limits = parallel.run(lambda search: firth.profile_limit(best, *search), searches, label="Limits")
        lower, upper = np.reshape(limits, (2, *data.shape))
    deviances = -2 * point.value, -2 * data.at(data.null()).value
    return Inference(_as_fit(data, theta, separated), estimates, errors, lower, upper, *deviances)


def _checked(X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> tuple[Floats, Ints, Floats]:
    """Return the values, classes and weights of the events that have any weight. No weights give an empty array."""
    values, labels = labelled_rows(X, y)
    counted = np.empty(0) if weights is None else np.ascontiguousarray(weights, dtype=np.float64)
    if weights is not None:
        if counted.shape != labels.shape or not (np.isfinite(counted) & (counted >= 0)).all():
            raise CytoruleError(
                "Give one finite weight per event, and none below zero.",
                code="invalid_value",
                parameter="weights",
            )
        if not counted.all():
            values, labels, counted = values[counted > 0], labels[counted > 0], counted[counted > 0]
    if not len(labels) or labels.min() < 0 or not np.bincount(labels, minlength=2).all():
        found = listing(np.unique(labels)) or "none"
        raise CytoruleError(
            f"Logistic regression needs events in each class 0, 1, ...; found {found}.", code="empty_class"
        )
    return values, labels, counted


def _as_fit(data: Likelihood, theta: Floats, separated: bool) -> Logistic:
    beta = np.vstack([np.zeros(data.shape[1]), (data.uncentring() @ theta).reshape(data.shape)])
    coefficients = np.zeros((len(beta), len(data.used)))
    coefficients[:, data.used] = beta[:, 1:]
    return Logistic(coefficients, beta[:, 0].copy(), data.used, separated)


def _estimate(X: Floats, y: Ints, weights: Floats) -> tuple[Likelihood, Floats, bool]:
    """Return the likelihood, the estimates, and whether the classes are separated."""
    if len(y) >= LARGE and (piloted := _piloted(X, y, weights)):
        data, estimates = piloted
        return data, estimates, False
    data = Likelihood.of(X, y, weights)
    theta = _newton(data, data.null())
    if theta is None:
        return data, firth.maximise(data, data.null()).theta, True
    return data, theta, False


def _piloted(X: Floats, y: Ints, weights: Floats) -> tuple[Likelihood, Floats] | None:
    """Fit a sample first, which usually leaves two passes over all events. Return None if that does not serve.

    If every channel is needed and a maximum exists for the sample, the same is true of the whole.
    """
    rows = np.sort(np.random.default_rng(0).integers(len(y), size=len(y) // PILOT_RATIO))
    pilot = Likelihood.of(X.take(rows, axis=0), y[rows], weights[rows] if len(weights) else weights)
    if not (pilot.used.all() and np.bincount(pilot.y, minlength=y.max() + 1).all()):
        return None
    if (start := _newton(pilot, pilot.null(), tolerance=1e-4)) is None:
        return None
    data = replace(pilot, X=X, y=y, weights=weights)
    point = data.at(start)
    # This near the maximum the information hardly changes, so later passes compute only the gradient.
    inverse = np.linalg.inv(point.information)
    last_gain = math.nan  # which fails both tests on the first pass
    while True:
        step = inverse @ point.gradient
        gain = float(point.gradient @ step)
        if gain * gain <= -1e-10 * point.value * last_gain:  # the next would be about gain² / last_gain
            return data, point.theta + step
        if gain > last_gain / 10:  # too slow, so the information does need updating
            theta = _newton(data, start)
            return None if theta is None else (data, theta)
        point, last_gain = data.at(point.theta + step, information=False), gain


def _newton(data: Likelihood, theta: Floats, tolerance: float = 1e-9) -> Floats | None:
    """Return the maximum, or None if the classes are completely or quasi-completely separated.

    A Newton step that changes no event's log odds by as much as 1 proves that a maximum exists: the
    probabilities it predicts to first order are all positive and solve the likelihood equations, which
    by Stiemke's lemma no separated data allow. Under separation, steps stay long while they gain nothing.
    """
    lightest = float(data.weights.min()) if len(data.weights) else 1.0
    point, stalled = data.at(theta), 0
    for _ in range(MOST_NEWTON_STEPS):
        # An event on the wrong side would cost at least ln 2 times its weight, so here none is.
        if point.value > -lightest / 2:
            return None
        try:
            step = np.linalg.solve(point.information, point.gradient).astype(np.float64)
        except np.linalg.LinAlgError:
            return None
        if point.gradient @ step < -tolerance * point.value:
            change_in_log_odds = np.ptp(np.append(data.scores(step), 0))  # the 0 is class 0's score
            if change_in_log_odds < 0.5:
                return point.theta + step
            stalled += 1
            if stalled > 3:
                return None
        trials = (data.at(point.theta + step / 2**halvings) for halvings in range(MOST_HALVINGS))
        # Take the longest step that loses no more than rounding error. The log likelihood is negative.
        point = next((trial for trial in trials if trial.value >= point.value * (1 + 1e-11)), point)
    return None
