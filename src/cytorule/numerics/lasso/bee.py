"""Bayesian error estimators: the posterior mean of a linear classifier's error if its classes are Gaussian.

After Dalton & Dougherty (2011), as used by Hassan et al. (2015). Each takes one classifier per row of
`coefficients`, predicting class 1 where ``coefficients @ x + intercept > 0``, and weighs the classes by
their shares. The priors assume z-scored features. The minimum over a path is a way to choose a model, and
far too low as an estimate of that model's error.
"""

import numpy as np
from scipy.special import stdtr

from cytorule.arrays import Floats, Mask

SIDES = np.array([[1.0], [-1.0]])  # class 0 is miscalled above zero, class 1 below


def scaled_identity(X: Floats, y: Mask, coefficients: Floats, intercepts: Floats) -> Floats:
    """Return the estimates for covariance σ²I over each model's non-zero features, with a flat prior."""
    members, n, means, deviations = _classes(X, y)
    used, length = (coefficients != 0).astype(np.float64), _squared_lengths(coefficients)
    freedom = (n - 1) * used.sum(axis=1) - 2
    scatter = members @ deviations**2
    scatter[scatter < 1e-24 * n * means**2] = 0  # equal values differ from their mean by rounding error
    variance = length * (scatter @ used.T) * (n + 1) / (n * np.maximum(freedom, 1))
    return _error(means @ coefficients.T + intercepts, variance, freedom, n, length == 0)


def general(X: Floats, y: Mask, coefficients: Floats, intercepts: Floats) -> Floats:
    """Return the estimates for any covariance, with the paper's prior: κ = P + 2, ν = ½, S = I, m = 0."""
    members, n, means, deviations = _classes(X, y)
    centre, shrinkage, length = means @ coefficients.T, n / (n + 0.5), _squared_lengths(coefficients)
    scatter = length + members @ (deviations @ coefficients.T) ** 2 + 0.5 * shrinkage * centre**2
    variance = scatter * (n + 1.5) / ((n + 0.5) * (n + 3))
    return _error(shrinkage * centre + intercepts, variance, n + 3, n, length == 0)


def _classes(X: Floats, y: Mask) -> tuple[Floats, Floats, Floats, Floats]:
    """Return membership, size and mean with a row per class, and each sample less its class's mean."""
    members = np.array([~y, y], dtype=np.float64)
    n = members.sum(axis=1, keepdims=True)
    means = members @ X / n
    return members, n, means, X - means[y.astype(np.intp)]


def _squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def _error(centre: Floats, variance: Floats, freedom: Floats, n: Floats, empty: Mask) -> Floats:
    """Weigh the classes' errors, given the Student t that a new sample's score follows in each."""
    known = (variance > 0) & (freedom > 0)
    t = SIDES * centre / np.sqrt(np.where(known, variance, np.inf))  # otherwise 0, for an error of ½
    errors = np.where(empty, (centre > 0) == (SIDES > 0), stdtr(np.maximum(freedom, 1), t))
    return n[:, 0] @ errors / n.sum()
