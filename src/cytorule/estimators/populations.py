"""`populations fit` and `populations apply` as a scikit-learn classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.data.sample import BLOCK_VALUES
from cytorule.errors import CytoruleError
from cytorule.estimators.seeds import seed_of
from cytorule.labelled.events import Events
from cytorule.numerics.alignment.mixture import lots, lowest
from cytorule.populations.gated.examples import Examples
from cytorule.populations.hierarchy import NONE
from cytorule.populations.methods.adaptation import DRAWN_EVENTS, ENOUGH_EVENTS, Adapted, register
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

        def choose(values: Floats, adapted: Adapted) -> Ints:
            return self.gater_.choosers[0].choose(adapted.used.apply(values))

        chosen = self._by_block(choose, X, groups)
        return np.asarray(self.classes_[np.where(chosen == NONE, 0, chosen)])

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Return the probability of each class, given its share in training, as events by classes.

        Parameters
        ----------
        X, groups
            As for `predict`.
        """

        def probabilities(values: Floats, adapted: Adapted) -> Floats:
            (chooser,), shape = self.gater_.choosers, (len(values), len(self.classes_))
            if NONE in chooser.outcomes:  # which it is only if no class had enough events
                return np.full(shape, 1 / len(self.classes_))
            found = np.zeros(shape)
            found[:, chooser.outcomes] = chooser.probabilities(adapted.used.apply(values))
            return found

        return self._by_block(probabilities, X, groups)

    def unassigned(self, X: ArrayLike, groups: ArrayLike | None = None) -> Mask:
        """Return which events are unlike anything in training.

        Parameters
        ----------
        X, groups
            As for `predict`.
        """

        def is_unlike(values: Floats, adapted: Adapted) -> Mask:
            return self.gater_.adaptation.is_unlike(adapted.whole.apply(values), adapted)

        return self._by_block(is_unlike, X, groups, strangers=True)

    def _by_block(
        self,
        function: Callable[[Floats, Adapted], NDArray[Any]],
        X: ArrayLike,
        groups: ArrayLike | None,
        *,
        strangers: bool = False,
    ) -> NDArray[Any]:
        """Return the answers of `function`, which is given each block of a sample's events and its adaptation."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=[np.float64, np.float32], order="C", reset=False)
        sample_of, adaptation = _samples(values, groups), self.gater_.adaptation
        samples = np.split(np.argsort(sample_of, kind="stable"), np.bincount(sample_of).cumsum()[:-1])
        size = BLOCK_VALUES // values.shape[1] + 1

        def adapt(rows: Ints) -> Adapted:
            if not self.adapt:
                return adaptation.unadapted()
            drawn = lowest(
                np.concatenate([lots(values[block]) for block in _blocks(rows, size)]), DRAWN_EVENTS
            )
            return adaptation.adapt(values[rows[drawn]].astype(np.float64), strangers=strangers)

        blocks = [
            (block, adapted)
            for rows, adapted in zip(samples, parallel.run(adapt, samples), strict=True)
            for block in _blocks(rows, size)
        ]
        found = np.concatenate(parallel.run(lambda task: function(values[task[0]], task[1]), blocks))
        answers = np.empty_like(found)
        answers[np.concatenate(samples)] = found
        return answers


def _blocks(rows: Ints, size: int) -> list[Ints]:
    return np.split(rows, range(size, len(rows), size))


def _samples(values: Floats, groups: ArrayLike | None) -> Ints:
    if groups is None:
        return np.zeros(len(values), np.int64)
    check_consistent_length(values, groups)
    return np.unique(np.asarray(groups), return_inverse=True)[1]
