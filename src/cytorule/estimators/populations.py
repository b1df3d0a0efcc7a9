"""`populations fit` and `populations apply` as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError
from cytorule.estimators.seeds import seed_of
from cytorule.labelled.events import Events
from cytorule.populations.gated.examples import Examples
from cytorule.populations.hierarchy import NONE
from cytorule.populations.methods.adaptation import ENOUGH_EVENTS, Adapted, register
from cytorule.populations.methods.training import Recipe, fit_gater
from cytorule.populations.methods.validation import recipes, validate


class PopulationClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Name each cell of a new sample, after undoing that sample's drift.

    The rows given to `predict` are taken to be one whole sample, unless `groups` says otherwise. So a cell's
    name depends on the other cells, as it does when a person moves a gate. Fewer than 200 rows are not adapted to.

    Parameters
    ----------
    method
        "lda", "qda", "flexible", or "auto" for the better of "lda" and "flexible".
    adapt
        Whether to undo each sample's drift.
    random_state
        For every random draw. None gives the same model each time.

    Attributes
    ----------
    classes_
        The labels, sorted.
    method_, gates_follow_
        The classifier that was chosen, and whether the labels followed the cells from sample to sample.
    """

    def __init__(self, *, method: str = "auto", adapt: bool = True, random_state: Any = None):
        self.method = method
        self.adapt = adapt
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the classes.

        Parameters
        ----------
        X, y
            Compensated, transformed values as events by channels, and each event's label.
        groups
            Each event's sample. With several, the fit learns how far to adapt.
        """
        values, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            message = "Two or more classes are needed, and y has only one class."
            raise CytoruleError(message, code="too_few_classes", parameter="y")
        sample_of, seed = _samples(values, groups), seed_of(self.random_state)
        samples = tuple(map(str, range(sample_of.max() + 1)))
        events = Events.from_arrays(
            values, codes, tuple(map(str, self.classes_)), groups=sample_of, samples=samples
        )
        examples = Examples.of_classes(events, sample_of, samples)
        candidates = recipes(self.method, len(examples.samples))
        recipe: Recipe = candidates[0]
        if len(candidates) > 1 and len(values) >= ENOUGH_EVENTS:  # fewer could not tell the recipes apart
            recipe = validate(examples, self.method, None, seed).recipe
        self.method_, self.gates_follow_ = recipe.method, recipe.gates_follow
        self.gater_ = fit_gater(examples, register(examples, None, seed), recipe, seed)
        return self

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> NDArray[Any]:
        """Return the most probable class of every event, even of those that `unassigned` marks.

        Parameters
        ----------
        X, groups
            The events, and each one's sample if there are several.
        """
        probabilities = self.predict_proba(X, groups)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Return the probability of each class, given its share in training, as events by classes.

        Parameters
        ----------
        X, groups
            As for `predict`.
        """
        values, samples = self._adapted(X, groups)
        (chooser,) = self.gater_.choosers
        probabilities = np.full((len(values), len(self.classes_)), 1 / len(self.classes_))
        if NONE not in chooser.outcomes:  # which it is only if no class had enough events
            probabilities[:] = 0
            for rows, adapted in samples:
                corrected = adapted.used.apply(values[rows])
                probabilities[np.ix_(rows, chooser.outcomes)] = chooser.probabilities(corrected)
        return probabilities

    def unassigned(self, X: ArrayLike, groups: ArrayLike | None = None) -> Mask:
        """Return which events are unlike anything in training.

        Parameters
        ----------
        X, groups
            As for `predict`.
        """
        values, samples = self._adapted(X, groups)
        unlike = np.zeros(len(values), np.bool_)
        for rows, adapted in samples:
            unlike[rows] = self.gater_.adaptation.is_unlike(adapted.whole.apply(values[rows]), adapted)
        return unlike

    def _adapted(self, X: ArrayLike, groups: ArrayLike | None) -> tuple[Floats, list[tuple[Ints, Adapted]]]:
        """Return the checked values, and each sample's rows with its correction."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        sample_of, adaptation = _samples(values, groups), self.gater_.adaptation
        samples = [np.flatnonzero(sample_of == each) for each in range(sample_of.max() + 1)]
        return values, [
            (rows, adaptation.adapt(values[rows]) if self.adapt else adaptation.unadapted())
            for rows in samples
        ]


def _samples(values: Floats, groups: ArrayLike | None) -> Ints:
    if groups is None:
        return np.zeros(len(values), np.int64)
    check_consistent_length(values, groups)
    return np.unique(np.asarray(groups), return_inverse=True)[1]
