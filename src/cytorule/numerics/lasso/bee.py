"""Bayesian error estimators: the posterior mean of a linear classifier's error if its classes are Gaussian.

After Dalton & Dougherty (2011), as used by Hassan et al. (2015). Each takes one classifier per row of
`coefficients`, predicting class 1 where ``coefficients @ x + intercept > 0``, and weighs the classes by
their shares. The priors assume z-scored features. The minimum over a path is a way to choose a model, and
far too low as an estimate of that model's error.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from cytorule.arrays import Floats, Mask

WRONG_SIDE = np.array([[1.0], [-1.0]])  # the sign of a wrong score, for class 0 and for class 1
PRIOR_WEIGHT = 0.5  # ν in the paper: the prior mean counts as half a sample


class _Classes(NamedTuple):
    members: Floats  # classes by samples, 1 where the sample belongs to the class
    sizes: Floats  # classes by one
    means: Floats  # classes by features
    deviations: Floats  # samples by features: each sample less its class's mean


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
    centre, length = means @ coefficients.T, _squared_lengths(coefficients)
    shrinkage = n / (n + PRIOR_WEIGHT)  # of the posterior mean towards the prior's zero
    scatter = length + members @ (deviations @ coefficients.T) ** 2 + PRIOR_WEIGHT * shrinkage * centre**2
    freedom = n + 3  # κ + n − P + 1
    variance = scatter * (n + (PRIOR_WEIGHT + 1)) / ((n + PRIOR_WEIGHT) * freedom)
    return _error(shrinkage * centre + intercepts, variance, freedom, n, length == 0)


def _classes(X: Floats, y: Mask) -> _Classes:
    members = np.array([~y, y], dtype=np.float64)
    n = members.sum(axis=1, keepdims=True)
    means = members @ X / n
    return _Classes(members, n, means, X - means[y.astype(np.intp)])


def _squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def _error(centre: Floats, variance: Floats, freedom: Floats, n: Floats, empty: Mask) -> Floats:
    """Return each model's error: the mean of the classes' errors, weighted by their sizes `n`.

    In each class a new sample's score follows Student's t. `centre`, `variance` (its squared scale) and `freedom`
    describe that, as classes by models. A model that is `empty` of features gives every sample the same score.
    """
    known = (variance > 0) & (freedom > 0)
    # t is 0 if unknown, which gives an error of ½.
    t = WRONG_SIDE * centre / np.sqrt(np.where(known, variance, np.inf))
    errors = np.where(empty, (centre > 0) == (WRONG_SIDE > 0), stdtr(np.maximum(freedom, 1), t))
    return n[:, 0] @ errors / n.sum()
