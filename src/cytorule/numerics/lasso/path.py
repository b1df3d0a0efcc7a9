"""The path of L1-penalised (or elastic-net) logistic regression."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError
from cytorule.numerics.lasso.solver import follow_path

LARGEST = 1e100  # the largest value accepted, so that sums of squares cannot overflow


@dataclass(frozen=True, eq=False)
class LassoPath:
    """A model per penalty, in the order the penalties were given, on the scale of the values given."""

    lambdas: Floats
    coefficients: Floats  # penalties by features
    intercepts: Floats

    @property
    def sizes(self) -> Ints:
        """The number of non-zero coefficients of each model."""
        return np.count_nonzero(self.coefficients, axis=1)

    def scores(self, X: Floats) -> Floats:
        """Return the log odds of class 1, penalties by rows of `X`."""
        return self.coefficients @ X.T + self.intercepts[:, None]


def lasso_path(X: ArrayLike, y: ArrayLike, lambdas: ArrayLike, *, alpha: float = 1.0) -> LassoPath:
    """Return the penalised logistic regression at each of `lambdas`.

    Minimises −log-likelihood / n + λ (α ‖b‖₁ + (1 − α) ‖b‖² / 2) with a free intercept, as glmnet does.
    The optimality conditions hold to 1e-4 λ, or to rounding error where that is larger. Of identical
    columns, the lasso uses one.

    Parameters
    ----------
    X
        Samples by features. Values are taken as given, so standardise them first if their units differ.
    y
        Each sample's class, of two. The one that sorts last (1, True) is the positive class.
    lambdas
        Positive penalties, in any order.
    alpha
        1 for the lasso, 0 for ridge, and a value between them for the elastic net.

    Returns
    -------
    LassoPath
        Its `coefficients` have a row per penalty, and its `intercepts` an entry per penalty.

    Examples
    --------
    >>> lasso_path([[-2], [-1], [1], [2]], [0, 0, 1, 1], [1, 0.1]).coefficients.round(2).tolist()
    [[0.0], [1.78]]
    """
    values, positive = _numbers(X, "X"), _positives(y)
    penalties = _numbers(lambdas, "lambdas")
    if values.ndim != 2 or positive.shape != values.shape[:1]:
        raise CytoruleError(
            f"X must be samples by features and y one label per sample, not {values.shape} and {positive.shape}.",
            code="shape_mismatch",
            parameter="y",
        )
    if penalties.ndim != 1 or not (penalties > 0).all():
        raise CytoruleError(
            "lambdas must be a list of positive numbers.", code="invalid_value", parameter="lambdas"
        )
    return solve(values, positive, penalties, alpha)


def solve(X: Floats, y: Mask, lambdas: Floats, alpha: float) -> LassoPath:
    """Return the path for finite values, both classes present, and positive penalties."""
    if not 0 <= alpha <= 1:
        raise CytoruleError(
            f"alpha is {alpha}; it must lie between 0 (ridge) and 1 (lasso).",
            code="invalid_value",
            parameter="alpha",
        )
    order = np.argsort(-lambdas)
    coefficients, intercepts, solved = follow_path(X, y, lambdas, order, float(alpha))
    if solved < len(lambdas):
        raise CytoruleError(
            f"The logistic fit did not converge at λ = {lambdas[order[solved]]:.3g}. "
            "Standardise the features or use larger penalties.",
            code="not_converged",
        )
    return LassoPath(lambdas, coefficients, intercepts)


def _numbers(values: ArrayLike, name: str) -> Floats:
    """Return finite values as the one type of array that the solver is compiled for, or refuse them."""
    try:
        numbers = np.require(values, np.float64, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
    except (TypeError, ValueError) as error:
        raise CytoruleError(
            f"{name} must hold numbers only ({error}).", code="invalid_value", parameter=name
        ) from None
    if not -LARGEST < numbers.min(initial=0) <= numbers.max(initial=0) < LARGEST:
        count = np.count_nonzero(~(np.abs(numbers) < LARGEST))
        raise CytoruleError(
            f"{name} has {count} values that are missing or beyond ±{LARGEST:g}. Leave them out.",
            code="non_finite_values",
            parameter=name,
        )
    return numbers


def _positives(y: ArrayLike) -> Mask:
    """Return which samples are of the class that sorts last, or refuse labels that are not of two classes."""
    labels = np.asarray(y)
    classes = set(labels.ravel().tolist())
    if any(label is None or label != label for label in classes):  # only NaN differs from itself
        raise CytoruleError(
            "y has missing labels. Leave those samples out.", code="missing_label", parameter="y"
        )
    if len(classes) != 2:
        raise CytoruleError(
            f"y must hold exactly two classes, and holds {len(classes)}.",
            code="not_two_classes",
            parameter="y",
        )
    return labels == max(classes)
