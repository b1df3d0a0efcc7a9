"""Ridge regression of ±1 on many columns, with the two classes weighted equally.

A validation solves thousands of these. Each is done by a few kernels, so that threads seldom wait for one another.
"""

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.jit import inner_kernel, kernel, summing_kernel

# The penalty. The prior variances of each kind of column add up to about 1, however many columns there are,
# so one value serves every panel.
RIDGE = 0.6


def _sample_weights(target: Mask) -> Floats:
    share = np.count_nonzero(target) / len(target)
    return np.where(target, 0.5 / share, 0.5 / (1 - share))


def balanced_ridge(design: Values, target: Mask, variances: Floats) -> tuple[Floats, float]:
    """Return the weights and the intercept, given each weight's prior variance."""
    if design.shape[1] > len(design):  # then the system by samples is the smaller
        ridge = KernelRidge(gram_of(design, variances), target)
        return variances * (ridge.dual @ design), ridge.intercept
    sample_weights = _sample_weights(target)
    middle = sample_weights @ design / len(target)
    root_weights, prior_sd = np.sqrt(sample_weights), np.sqrt(variances)
    predictors = (design - middle) * prior_sd * root_weights[:, None]
    products = predictors.T @ predictors + RIDGE * np.eye(len(middle))
    weights = prior_sd * np.linalg.solve(
        products, predictors.T @ np.where(target, root_weights, -root_weights)
    )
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
        response = np.where(target, self._root_weights, -self._root_weights)
        self._lower, self._solution, mean_column = _solve(gram, self._averaging, self._root_weights, response)
        self._misfit = response @ self._solution
        dual = self._root_weights * self._solution
        self.dual: Floats = dual - self._averaging * dual.sum()
        self.intercept = -float(mean_column @ self.dual)

    @property
    def unexplained(self) -> float:
        """The estimate of σ², as a share of what it would be without any column."""
        return float(RIDGE * self._misfit / len(self.dual))  # the response's sum of squares is its length

    def log_evidence(self) -> float:
        """Return the log Bayes factor of this regression against labels that are pure noise."""
        samples = len(self.dual)
        log_determinant = 2 * np.log(self._lower.diagonal()).sum() - samples * np.log(RIDGE)
        return float(-log_determinant / 2 - (samples - 1) / 2 * np.log(self.unexplained))

    def log_evidence_for(self, columns: Floats) -> Floats:
        """Return the log Bayes factor for adding each of these columns by itself, with a prior variance of 1."""
        balanced = (columns - self._averaging @ columns) * self._root_weights[:, None]
        along_solution = self._solution @ balanced
        divide_by_lower(self._lower, balanced)
        precision = 1 + np.einsum("sf,sf->f", balanced, balanced)
        explained = along_solution**2 / (precision * self._misfit)
        return -np.log(precision) / 2 - (len(self.dual) - 1) / 2 * np.log1p(-explained)


@summing_kernel
def _solve(
    gram: Floats, averaging: Floats, root_weights: Floats, response: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the Cholesky factor of the covariance, covariance⁻¹ · response, and `gram @ averaging`.

    The covariance is the gram of the samples once they are centred on their weighted mean and multiplied by
    `root_weights`, plus RIDGE · I.
    """
    samples = len(gram)
    mean_column, covariance, solution = np.empty(samples), np.empty((samples, samples)), np.empty(samples)
    for row in range(samples):
        mean_column[row] = _dot(gram[row], averaging)
    overall = _dot(mean_column, averaging)
    for row in range(samples):
        for column in range(samples):
            centred = gram[row, column] - mean_column[row] - mean_column[column] + overall
            covariance[row, column] = centred * root_weights[row] * root_weights[column]
        covariance[row, row] += RIDGE
    lower = cholesky(covariance)
    for row in range(samples):  # solve L y = response
        solution[row] = (response[row] - _dot(lower[row, :row], solution)) / lower[row, row]
    for row in range(samples - 1, -1, -1):  # and then L′ x = y
        solution[row] /= lower[row, row]
        known = solution[row]
        for earlier in range(row):
            solution[earlier] -= lower[row, earlier] * known
    return lower, solution, mean_column


@inner_kernel
def _dot(left: Floats, right: Floats) -> float:
    """Return the sum of the products, over the length of `left`."""
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


@kernel
def cholesky(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor. Unlike NumPy's and SciPy's, this lets other threads run meanwhile."""
    return np.asarray(np.linalg.cholesky(matrix), np.float64)


@summing_kernel
def divide_by_lower(lower: Floats, columns: Floats) -> None:
    """Replace `columns` with lower⁻¹ · columns, for a lower triangular matrix."""
    left = np.empty(columns.shape[1])
    for row in range(len(lower)):
        for column in range(len(left)):
            left[column] = columns[row, column]
        for first in range(0, row - row % 4, 4):  # four rows at a time, to load and store `left` less often
            a, b, c, d = (
                lower[row, first],
                lower[row, first + 1],
                lower[row, first + 2],
                lower[row, first + 3],
            )
            for column in range(len(left)):
                left[column] -= a * columns[first, column] + b * columns[first + 1, column]
                left[column] -= c * columns[first + 2, column] + d * columns[first + 3, column]
        for earlier in range(row - row % 4, row):
            a = lower[row, earlier]
            for column in range(len(left)):
                left[column] -= a * columns[earlier, column]
        for column in range(len(left)):
            columns[row, column] = left[column] / lower[row, row]
