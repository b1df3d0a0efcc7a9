"""Ridge regression of ±1 on many columns, with the two classes weighted equally."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from cytorule.arrays import Floats, Mask, Values

# The penalty. The prior variances of each kind of column add up to about 1, however many columns there are,
# so one value serves every panel.
RIDGE = 0.6


def _sample_weights(target: Mask) -> Floats:
    return np.where(target, 0.5 / target.mean(), 0.5 / (1 - target.mean()))


def balanced_ridge(design: Values, target: Mask, variances: Floats) -> tuple[Floats, float]:
    """Return the weights and the intercept, given each weight's prior variance."""
    if design.shape[1] > len(design):  # then the system by samples is the smaller
        ridge = KernelRidge(gram_of(design, variances), target)
        return variances * (ridge.dual @ design), ridge.intercept
    sample_weights = _sample_weights(target)
    middle = sample_weights @ design / len(target)
    root_weights, prior_sd = np.sqrt(sample_weights), np.sqrt(variances)
    predictors = (design - middle) * prior_sd * root_weights[:, None]
    factor = cho_factor(predictors.T @ predictors + RIDGE * np.eye(len(middle)), check_finite=False)
    weights = prior_sd * cho_solve(factor, predictors.T @ np.where(target, root_weights, -root_weights))
    return weights, -float(middle @ weights)


def gram_of(design: Values, variances: Floats) -> Floats:
    """Return samples by samples: the prior covariance of their scores."""
    scaled = design * np.sqrt(variances).astype(design.dtype)
    return np.asarray(scaled @ scaled.T, dtype=np.float64)


class KernelRidge:
    """The regression as solved from a `gram_of`. The columns' weights are `variances * (dual @ design)`.

    It is also a Bayesian model, in which the labels are normal with covariance σ²(gram + RIDGE · I) and σ² is
    unknown. That gives the evidence for one set of columns against another.
    """

    def __init__(self, gram: Floats, target: Mask) -> None:
        sample_weights = _sample_weights(target)
        self._averaging, self._root_weights = sample_weights / len(target), np.sqrt(sample_weights)
        covariance = self._balanced(self._balanced(gram).T) + RIDGE * np.eye(len(gram))
        self._factor = cho_factor(covariance, check_finite=False)
        self._response = np.where(target, self._root_weights, -self._root_weights)
        self._solution = cho_solve(self._factor, self._response, check_finite=False)
        dual = self._root_weights * self._solution
        self.dual: Floats = dual - self._averaging * dual.sum()
        self.intercept = -float(self._averaging @ gram @ self.dual)

    def _balanced(self, columns: Floats) -> Floats:
        return (columns - self._averaging @ columns) * self._root_weights[:, None]

    def log_evidence(self) -> float:
        """Return the log Bayes factor of this regression against labels that are pure noise."""
        samples = len(self.dual)
        log_determinant = 2 * np.log(self._factor[0].diagonal()).sum() - samples * np.log(RIDGE)
        unexplained = RIDGE * (self._response @ self._solution) / (self._response @ self._response)
        return float(-log_determinant / 2 - (samples - 1) / 2 * np.log(unexplained))

    def log_evidence_for(self, columns: Floats) -> Floats:
        """Return the log Bayes factor for adding each of these columns by itself, with a prior variance of 1."""
        balanced = self._balanced(columns)
        whitened = solve_triangular(self._factor[0], balanced, trans="T", check_finite=False)
        precision = 1 + np.einsum("sf,sf->f", whitened, whitened)
        explained = (self._solution @ balanced) ** 2 / (precision * (self._response @ self._solution))
        return -np.log(precision) / 2 - (len(self.dual) - 1) / 2 * np.log1p(-explained)
