"""Events that a person has gated, in memory."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.labelled.events import Events
from cytorule.populations.hierarchy import NONE, Choice, Hierarchy


@dataclass(frozen=True, eq=False)
class Examples:
    """Events with their manual populations. A sample is one measurement, and a donor may have several.

    Attributes
    ----------
    events
        Each event's class is the smallest population that holds it, and its group is its donor.
    members
        Populations by events.
    sample_of, samples
        The index of each event's sample, and the samples' names.
    drawn
        Samples by populations: whether the person gated it there. If not, its members there are unknown.
    weights
        How many of the files' events each one stands for.
    pure
        Whether each class came in tubes of its own. The classes' sizes then mean nothing, and a tube has no
        other classes to be aligned by, so all the tubes count as one sample.
    """

    hierarchy: Hierarchy
    events: Events
    members: Mask
    sample_of: Ints
    samples: tuple[str, ...]
    drawn: Mask
    weights: Floats
    pure: bool

    @classmethod
    def of_classes(cls, events: Events, sample_of: Ints, samples: tuple[str, ...]) -> Self:
        """Return events whose classes are the populations."""
        class_count = len(events.classes)
        strata = np.unique(sample_of * class_count + events.labels)
        pure = len(strata) == len(np.unique(sample_of))
        if pure:
            sample_of, samples = np.zeros_like(sample_of), ("the pure tubes",)
        return cls(
            hierarchy=Hierarchy.flat(events.classes, events.values.shape[1]),
            events=events,
            members=np.arange(class_count)[:, None] == events.labels,
            sample_of=sample_of,
            samples=samples,
            drawn=np.ones((len(samples), class_count), np.bool_),
            weights=weights_of(events),
            pure=pure,
        )

    def take(self, chosen: Mask) -> Self:
        """Return some of the events."""
        return replace(
            self,
            events=self.events.take(chosen),
            members=self.members.compress(chosen, axis=1),
            sample_of=self.sample_of[chosen],
            weights=self.weights[chosen],
        )

    def rows_by_sample(self) -> dict[int, Ints]:
        """Return the rows of each sample that has any."""
        return {
            int(each): np.flatnonzero(self.sample_of == each)
            for each in np.flatnonzero(np.bincount(self.sample_of))
        }

    def outcomes(self, choice: Choice) -> tuple[Ints, Ints]:
        """Return the rows of the events whose outcome of a choice is known, and those outcomes.

        A cell in two of the populations goes to the smaller. In a sample that lacks one of the choice's
        gates, a cell in none of the others may or may not belong to it, so such cells are left out.
        """
        populations = sorted(
            choice.populations, key=lambda each: self.weights.compress(self.members[each]).sum()
        )
        outcomes = np.full(len(self.events), NONE)
        for population in reversed(populations):
            outcomes[np.flatnonzero(self.members[population])] = population
        all_drawn = np.asarray(self.drawn[:, populations].all(axis=1))[self.sample_of]
        rows = np.flatnonzero(
            (outcomes != NONE) | (all_drawn & self.within(self.hierarchy.parent_of(choice)))
        )
        return rows, outcomes[rows]

    def within(self, population: int | None) -> Mask:
        """Return the events of a population or, in samples that skip it, of the nearest one above."""
        if population is None:
            return np.ones(len(self.events), np.bool_)
        drawn = self.drawn[self.sample_of, population]
        if drawn.all():
            return np.asarray(self.members[population])
        return np.where(drawn, self.members[population], self.within(self.hierarchy.tree.parents[population]))


def weights_of(events: Events) -> Floats:
    """Return how many of the files' events each held event stands for."""
    return (events.totals / np.maximum(events.counts_by_sample(), 1))[events.groups, events.labels]
