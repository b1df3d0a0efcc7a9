"""What names the cells of a sample: a classifier for each choice of the hierarchy, and the adaptation."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask, check_shape, require
from cytorule.classifiers.scores import ClassScores
from cytorule.jit import kernel
from cytorule.populations.hierarchy import NONE, Hierarchy
from cytorule.populations.methods.adaptation import Adaptation, Adapted


class Chooser(Struct, frozen=True):
    """The classifier of one choice.

    Attributes
    ----------
    outcomes
        The population, or NONE, that each of its classes stands for.
    scores
        Their log likelihoods. None if training showed only one outcome.
    """

    outcomes: Ints
    log_priors: Floats
    scores: ClassScores | None

    def __post_init__(self) -> None:
        classes = 1 if self.scores is None else self.scores.shape[1]
        check_shape("outcomes", self.outcomes, classes)
        check_shape("log_priors", self.log_priors, classes)

    def _log_likelihoods(self, values: Floats) -> Floats:
        if self.scores is None or not len(values):
            return np.zeros((len(values), len(self.outcomes)))
        return self.scores(np.ascontiguousarray(values))

    def probabilities(self, values: Floats) -> Floats:
        """Return the probability of each outcome, as events by outcomes."""
        log_odds = self._log_likelihoods(values) + self.log_priors
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def choose(self, values: Floats) -> Ints:
        """Return the most probable outcome for each event."""
        return self.outcomes[
            _most_probable(np.ascontiguousarray(self._log_likelihoods(values)), self.log_priors)
        ]


@kernel
def _most_probable(log_likelihoods: Floats, log_priors: Floats) -> Ints:
    """Return the `argmax` of each row's sum, at which NumPy is slow for short rows."""
    chosen = np.empty(len(log_likelihoods), np.int64)
    for event in range(len(chosen)):
        best, highest = 0, -np.inf
        for outcome in range(len(log_priors)):
            log_odds = log_likelihoods[event, outcome] + log_priors[outcome]
            best, highest = (outcome if log_odds > highest else best), max(highest, log_odds)
        chosen[event] = best
    return chosen


@dataclass(frozen=True)
class Named:
    """Populations by events, and which events are in none because they are unlike anything in training."""

    members: Mask
    unassigned: Mask


class Gater(Struct, frozen=True):
    """A hierarchy with a `Chooser` for each of its choices. It reads compensated, scaled values."""

    hierarchy: Hierarchy
    choosers: tuple[Chooser, ...]
    adaptation: Adaptation

    def __post_init__(self) -> None:
        channels = set(range(self.adaptation.description.channels))
        require(len(self.choosers) == len(self.hierarchy.choices), "each choice needs a classifier")
        require(all(set(plot) <= channels for plot in self.hierarchy.plots), "a plot shows no channel")
        for choice, chooser in zip(self.hierarchy.choices, self.choosers, strict=True):
            require(set(choice.channels) <= channels, "a choice reads no channel")
            require(set(chooser.outcomes) <= {NONE, *choice.populations}, "an outcome is not of its choice")
            require(
                chooser.scores is None or chooser.scores.shape[0] == len(choice.channels),
                "a classifier and its choice differ in their channels",
            )

    def name(self, values: Floats, adapted: Adapted, usable: Mask | None = None) -> Named:
        """Return the populations of some of a sample's events. Each event's depend on no other's.

        Events that are not `usable` are in no population. The others must be finite.
        """
        if usable is None:
            usable = np.ones(len(values), np.bool_)
        elif not usable.all():
            values = np.where(usable[:, None], values, 0)
        whole, used = adapted.corrected(values)
        unassigned = usable & self.adaptation.is_unlike(whole, adapted)
        return Named(self.members(used, usable & ~unassigned), unassigned)

    def members(self, corrected: Floats, usable: Mask) -> Mask:
        """Return populations by events, for values that are already on the training scale."""

        def choose(index: int, rows: Ints) -> Ints:
            return self.choosers[index].choose(self.hierarchy.choices[index].read(corrected, rows))

        return self.hierarchy.members(usable, choose)
