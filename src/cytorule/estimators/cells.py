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
from cytorule.cells.methods.fitter import SIMPLE, Fitter
from cytorule.cells.rules import RiskRule
from cytorule.cells.targets import make_target
from cytorule.cells.training import learn
from cytorule.data.names import as_list, index_of, text
from cytorule.errors import CytoruleError
from cytorule.estimators.seeds import seed_of
from cytorule.labelled.events import Events


class CellClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The rules of `cells fit`, over values that are already compensated and scaled.

    The parameters are those of `cytorule.cells.fit`, with classes named by their values in `y`. `keep` lists
    the wanted classes, and is by default the last of `classes_`. With more than two classes, `predict` gives
    the likeliest wanted class for a cell that is kept and the likeliest unwanted class for any other; if
    neither `keep` nor a target is given, it simply gives the class of least expected cost.

    Attributes
    ----------
    method_ : the method that was used.
    rule_, cutoff_ : a cell is kept when `rule_.score(X) > cutoff_`.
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

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the rule and set its cutoff. With `groups`, each event's sample, a target holds in each."""
        events = self._events(X, y, groups)
        aims = (
            "max_leak",
            "min_yield",
            "min_purity",
            "prevalence",
            "confidence",
            "priors",
            "costs",
            "allow_small",
        )
        self.target_ = make_target(events.classes, events.wanted, **{aim: getattr(self, aim) for aim in aims})
        if self.method == "gates" and len(self.classes_) > 2:
            raise CytoruleError(
                "Only binary classification is supported by gates. Label cells as wanted or not."
            )
        if (
            self.method not in SIMPLE or self.target_.bounded.any()
        ):  # otherwise the fit itself meets every value
            assert_all_finite(events.values, input_name="X")
        learnt = learn(events, self.method, Fitter(self.target_, self.max_gates, seed_of(self.random_state)))
        self.method_, self.rule_, self.cutoff_ = learnt.method, learnt.fitted.rule, learnt.cutoff.value
        return self

    def _events(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Events:
        values, y = validate_data(self, X, y, dtype=np.float64, order="C", ensure_all_finite=False)
        self.classes_, labels, counts = _encode(y)
        check_classification_targets(np.repeat(self.classes_, 2))
        if len(self.classes_) < 2:
            raise CytoruleError("A rule needs cells of two or more classes, and y holds only one class.")
        names = tuple(map(text, self.classes_))
        keep = [names[-1]] if self.keep is None else as_list(self.keep)
        wanted = np.isin(range(len(names)), [index_of(name, names) for name in keep])
        if wanted.all() or not wanted.any():
            raise CytoruleError("keep must name some of the classes, but not all.")
        samples, codes, totals = np.array(["all"]), np.zeros(len(labels), np.int64), counts[None]
        if groups is not None:
            check_consistent_length(labels, groups)
            samples, codes, _ = _encode(column_or_1d(groups))
            totals = np.bincount(codes * len(names) + labels, minlength=len(samples) * len(names)).reshape(
                -1, len(names)
            )
        none = np.zeros(len(labels), np.bool_)
        return Events(values, labels, codes, none, ~none, names, wanted, tuple(map(text, samples)), totals)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the score less the cutoff, positive for `classes_[1]`; with more classes, a column for each."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        target = self.target_
        if len(self.classes_) == 2:
            margins = self.rule_.score(values) - self.cutoff_
            # A score equal to the cutoff is discarded, whichever class that makes it.
            return margins if target.wanted[1] else np.where(margins == 0, np.finfo(float).tiny, -margins)
        logs = self._log_posteriors(values)
        if target.costs is not None:
            costs = target.costs if target.costs.ndim == 2 else target.costs * (1 - np.eye(len(target.costs)))
            logs = -np.log(softmax(logs, axis=1) @ costs.T + 1e-300)
        if self.keep is None and not target.bounded.any():
            return logs
        margins = (self.rule_.score(values) - self.cutoff_)[:, None]
        margins = np.where(margins > 0, np.maximum(margins, 1e-9), np.minimum(margins, -1e-9))
        best = (logs[:, side].max(axis=1, keepdims=True) for side in (target.wanted, ~target.wanted))
        return logs - np.where(target.wanted, next(best) - margins, next(best))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each event's class."""
        decisions = self.decision_function(X)
        return self.classes_[(decisions > 0).astype(int) if decisions.ndim == 1 else decisions.argmax(axis=1)]

    @available_if(lambda self: self.method != "gates")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the classes' posterior probabilities under the priors. Costs and the cutoff play no part."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return softmax(self._log_posteriors(values), axis=1)

    def _log_posteriors(self, values: Floats) -> Floats:
        """Up to a constant for each event."""
        priors = np.log(1 if self.target_.priors is None else self.target_.priors)
        if isinstance(self.rule_, RiskRule):
            return self.rule_.log_likelihoods(values) + priors
        return self.rule_.score(values)[:, None] * self.target_.wanted + priors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.method != "gates"
        return tags


def _encode(y: Any) -> tuple[NDArray[Any], Ints, Ints]:
    """Return the distinct values, each event's index into them, and their counts; small integers unsorted."""
    if y.dtype.kind in "biu" and y.min() >= 0 and y.max() < 1000:
        codes = y.astype(np.int64, copy=False)
        counts = np.bincount(codes)
        found = np.flatnonzero(counts)
        codes = codes if counts.all() else (np.cumsum(counts > 0) - 1)[codes]
        return found.astype(y.dtype), codes, counts[found]
    return np.unique(y, return_inverse=True, return_counts=True)
