"""The patient classifier as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError
from cytorule.estimators.seeds import seed_of
from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.methods.method import Method


class PatientClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The classifier of `cytorule patients fit`, on a row of features per sample.

    Labels of 0 and 1, or False and True, make 1 or True the positive class. With any other labels,
    the class that varies least serves as the controls.

    Parameters
    ----------
    method
        "auto" (ridge regression on features measured against the controls) or "lasso".
    select, alpha
        The lasso's criterion for its penalty, and the L1 share of that penalty. Changing either implies
        "lasso".
    prevalence, costs, min_sensitivity
        The share of `classes_[-1]` in use; the cost of missing each class, by label; or the share of
        `classes_[-1]` to catch. The last two move `predict` away from the likeliest class.
    random_state
        Seeds the inner cross-validation. None gives the same result as the command.

    Attributes
    ----------
    rule_, decision_
        From features to scores, and from scores to probabilities and calls. The lasso's coefficients,
        on the z-scored scale, are `rule_.weights`.
    """

    def __init__(
        self,
        method: str = "auto",
        select: str = "bee",
        random_state: Any = None,
        *,
        alpha: float = 1.0,
        prevalence: float | None = None,
        costs: dict[Any, float] | None = None,
        min_sensitivity: float | None = None,
    ) -> None:
        self.method = method
        self.select = select
        self.random_state = random_state
        self.alpha = alpha
        self.prevalence = prevalence
        self.costs = costs
        self.min_sensitivity = min_sensitivity

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to samples by features. Samples of one of `groups` (subjects) stay together in inner splits."""
        values, y = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(y)
        check_consistent_length(values, groups)
        self.classes_, class_of = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            message = "y holds one class, and a classifier needs at least two."
            raise CytoruleError(message, code="too_few_classes", parameter="y")
        subject_of = np.arange(len(class_of)) if groups is None else np.unique(groups, return_inverse=True)[1]
        has_positive = self.classes_.tolist() == [0, 1]  # which False and True equal too
        labels = Labels(tuple(map(str, self.classes_)), class_of, subject_of, has_positive)
        aim = Aim(self.prevalence, self.costs or {}, self.min_sensitivity)
        aim.check(labels)
        lasso = Lasso(self.select, self.alpha)
        implies_lasso = self.method == "auto" and lasso != Lasso()
        method = Method("lasso" if implies_lasso else self.method, lasso, aim)
        self.rule_, self.decision_ = method.fit(values, labels, seed_of(self.random_state))
        return self

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return rules.scores(self.rule_, validate_data(self, X, dtype=np.float64, reset=False))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds of `classes_[1]`; with more classes, log probabilities up to a constant."""
        scores = self._scores(X)
        logits = self.decision_.logits(scores)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return samples by `classes_`."""
        scores = self._scores(X)
        return self.decision_.probabilities(scores)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each sample's label."""
        scores = self._scores(X)
        return self.classes_[self.decision_.calls(scores)]
