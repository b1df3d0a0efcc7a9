"""The cell rules as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from cytorule.arrays import Floats, Ints
from cytorule.cells.methods.fitter import Fitter
from cytorule.cells.rules import RiskRule
from cytorule.cells.targets import make_target, wanted_classes
from cytorule.cells.training import learn_without_testing
from cytorule.classifiers.fitting import QUICK_METHODS
from cytorule.data.names import as_list, text
from cytorule.errors import CytoruleError
from cytorule.estimators.seeds import seed_of
from cytorule.labelled.events import Events

# The side that the cutoff chooses leads by at least this, so that rounding cannot hand a cell to the other.
LEAST_MARGIN = 1e-9


class CellClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The rules of `cells fit`, over values that are already compensated and scaled.

    With more than two classes, `predict` gives the likeliest wanted class for a cell that is kept and the
    likeliest unwanted class for any other. If neither `keep` nor a guarantee is asked for, it simply gives the
    class of least expected cost.

    Parameters
    ----------
    method
        "lda", "qda", "logistic", "flexible", "gates", or "auto" for the best of the first four.
    max_leak, min_yield, min_purity, prevalence, confidence, priors, costs, allow_small
        The target, as for `cytorule.cells.fit`, with classes named by their values in `y`.
    random_state
        An integer or a NumPy RandomState. None is the same as 0.
    keep
        The wanted class, or a list of them. By default it is the last of `classes_`.
    max_gates
        The most gates in a rule of the method "gates".
    rectangles
        With the method "gates", draw only ranges and rectangles.

    Attributes
    ----------
    method_
        The method that was used.
    rule_, cutoff_
        A cell is kept when `rule_.score(X) > cutoff_`.
    """

    def __init__(
        self,
        method: str = "auto",
        max_leak: float | Mapping[Any, float] | None = None,
        confidence: float = 0.95,
        random_state: Any = None,
        *,
        keep: Any = None,
        min_yield: float | None = None,
        min_purity: float | None = None,
        prevalence: float | None = None,
        priors: Mapping[Any, float] | None = None,
        costs: Mapping[Any, float] | None = None,
        allow_small: bool = False,
        max_gates: int = 5,
        rectangles: bool = False,
    ):
        self.method = method
        self.max_leak = max_leak
        self.confidence = confidence
        self.random_state = random_state
        self.keep = keep
        self.min_yield = min_yield
        self.min_purity = min_purity
        self.prevalence = prevalence
        self.priors = priors
        self.costs = costs
        self.allow_small = allow_small
        self.max_gates = max_gates
        self.rectangles = rectangles

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the rule and set its cutoff. With `groups`, each event's sample, a target holds in each."""
        events = self._events(X, y, groups)
        keep = [events.classes[-1]] if self.keep is None else as_list(self.keep)
        self.target_ = make_target(
            events.classes,
            wanted_classes(events.classes, keep),
            max_leak=self.max_leak,
            min_yield=self.min_yield,
            min_purity=self.min_purity,
            prevalence=self.prevalence,
            confidence=self.confidence,
            priors=self.priors,
            costs=self.costs,
            allow_small=self.allow_small,
        )
        if self.method == "gates" and len(self.classes_) > 2:
            message = "Only binary classification is supported by gates. Label cells as wanted or not."
            raise CytoruleError(message, code="too_many_classes", parameter="method")
        # A quick method that fits every event finds any NaN or infinity itself, which saves a pass over X.
        if self.method not in QUICK_METHODS or self.target_.is_guaranteed:
            assert_all_finite(events.values, input_name="X")
        fitter = Fitter(self.target_, self.max_gates, seed_of(self.random_state), rectangles=self.rectangles)
        self.method_, fitted, decision = learn_without_testing(events, self.method, fitter)
        self.rule_, self.cutoff_ = fitted.rule, decision.cutoff
        return self

    def _events(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Events:
        """Check the arrays, set `classes_`, and return them as labelled events."""
        # The discriminants read single precision as it is. A copy would take longer than their fit.
        dtypes = [np.float64, np.float32] if self.method in ("lda", "qda") else np.float64
        values, y = validate_data(self, X, y, dtype=dtypes, order="C", ensure_all_finite=False)
        self.classes_, labels = _encode(y)
        # Checking the classes is quicker than checking y. They are doubled because scikit-learn warns of a
        # target in which most values occur only once.
        check_classification_targets(np.repeat(self.classes_, 2))
        if len(self.classes_) < 2:
            message = "A rule needs cells of two or more classes, and y holds only one class."
            raise CytoruleError(message, code="too_few_classes", parameter="y")
        classes = tuple(map(text, self.classes_))
        if groups is None:
            return Events.from_arrays(values, labels, classes)
        check_consistent_length(labels, groups)
        samples, codes = _encode(column_or_1d(groups))
        return Events.from_arrays(values, labels, classes, groups=codes, samples=tuple(map(text, samples)))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the score less the cutoff, positive for `classes_[1]`; with more classes, a column for each."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        if len(self.classes_) > 2:
            return self._decisions_by_class(values)
        margins = self.rule_.score(values) - self.cutoff_
        if self.target_.wanted[1]:
            return margins
        # Here `classes_[1]` is the unwanted class. A score equal to the cutoff is discarded, so must be positive.
        return np.where(margins == 0, np.finfo(float).tiny, -margins)

    def _decisions_by_class(self, values: Floats) -> Floats:
        """Return events by classes. The highest value in each row marks the class that is called."""
        target, wanted = self.target_, self.target_.wanted
        decisions = self._log_posteriors(values)
        if target.costs is not None:
            expected_costs = softmax(decisions, axis=1) @ target.cost_matrix.T
            decisions = -np.log(expected_costs + 1e-300)  # the tiny term avoids the log of zero
        if self.keep is None and not target.is_guaranteed:
            return decisions
        # Shift each side so that the best unwanted class is at zero, and the best wanted one at the cell's
        # margin over the cutoff. The cutoff then chooses the side, and the order within each side stays.
        margins = (self.rule_.score(values) - self.cutoff_)[:, None]
        margins = np.where(margins > 0, np.maximum(margins, LEAST_MARGIN), np.minimum(margins, -LEAST_MARGIN))
        best_wanted = decisions[:, wanted].max(axis=1, keepdims=True)
        best_unwanted = decisions[:, ~wanted].max(axis=1, keepdims=True)
        return decisions - np.where(wanted, best_wanted - margins, best_unwanted)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each event's class."""
        decisions = self.decision_function(X)
        if decisions.ndim == 1:
            return self.classes_[(decisions > 0).astype(int)]
        return self.classes_[decisions.argmax(axis=1)]

    @available_if(lambda self: self.method != "gates")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the classes' posterior probabilities under the priors. Costs and the cutoff play no part."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return softmax(self._log_posteriors(values), axis=1)

    def _log_posteriors(self, values: Floats) -> Floats:
        """Return events by classes, up to a constant for each event."""
        priors = np.log(1 if self.target_.priors is None else self.target_.priors)
        if isinstance(self.rule_, RiskRule):
            return self.rule_.log_likelihoods(values) + priors
        # With two classes the score is the wanted one's log likelihood, taking the other's as zero.
        return np.where(self.target_.wanted, self.rule_.score(values)[:, None], 0.0) + priors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.method != "gates"
        return tags


def _encode(y: Any) -> tuple[NDArray[Any], Ints]:
    """Return the sorted distinct values, and each event's index into them.

    `np.unique` sorts every event, which takes longer than fitting a discriminant. Small whole numbers are
    counted instead.
    """
    lowest, highest = (y.min(), y.max()) if y.dtype.kind in "biu" else (-1, -1)
    if lowest < 0 or highest >= 1000:
        return np.unique(y, return_inverse=True)
    codes = y.astype(np.int64, copy=False)
    # 0 and 1 need no counting.
    occurs = np.bincount(codes if highest > 1 else np.array([lowest, highest])) > 0
    if not occurs.all():
        codes = (np.cumsum(occurs) - 1)[codes]
    return np.flatnonzero(occurs).astype(y.dtype), codes
