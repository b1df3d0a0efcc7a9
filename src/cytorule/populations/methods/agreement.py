"""How well named cells agree with a person's gates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.populations.gated.examples import Examples
from cytorule.populations.numbering import Numbering


def mean_of_known(values: Floats, axis: int | None = None) -> Floats:
    """Return the mean without NaN, and NaN where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis) / np.isfinite(values).sum(axis))


@dataclass(frozen=True)
class Agreement:
    """Numbers of cells, as samples by populations: gated by hand, named by the model, and both.

    They are NaN where a sample has no such gate. `scored` marks the populations that count towards a mean.
    """

    manual: Floats
    named: Floats
    both: Floats
    events: Floats
    scored: Mask

    @classmethod
    def of(cls, examples: Examples, named: Mask, tested: Mask | None = None) -> Self:
        """Return the agreement of `named`, populations by events, on the `tested` events or on all."""
        weights = examples.weights if tested is None else examples.weights * tested
        events = np.bincount(examples.sample_of, weights, len(examples.samples)).astype(float)

        def count(members: Mask) -> Floats:
            sums = [
                np.bincount(examples.sample_of[rows], weights[rows], len(events))
                for rows in map(np.flatnonzero, members)
            ]
            return np.where(examples.drawn, np.transpose(sums), np.nan)

        manual = examples.members
        return cls(count(manual), count(named), count(manual & named), events, examples.hierarchy.scored)

    def __add__(self, other: "Agreement") -> "Agreement":
        """Return the agreement on the events of both."""
        sums = self.manual + other.manual, self.named + other.named, self.both + other.both
        return Agreement(*sums, self.events + other.events, self.scored)

    @property
    def f1(self) -> Floats:
        """Samples by populations: the harmonic mean of recall and precision, or NaN if none was gated by hand."""
        return 2 * self.both / np.where(self.manual > 0, self.manual + self.named, np.nan)

    @property
    def by_population(self) -> Floats:
        """Each population's mean F1 over the samples."""
        return mean_of_known(self.f1, axis=0)

    @property
    def by_sample(self) -> Floats:
        """Each sample's macro F1: the mean over its populations."""
        return mean_of_known(self.f1[:, self.scored], axis=1)

    @property
    def macro_f1(self) -> float:
        """The mean of the samples' macro F1."""
        return float(mean_of_known(self.by_sample))

    @property
    def share_errors(self) -> Floats:
        """Samples by populations: the named share of all events, less the manual share."""
        return (self.named - self.manual) / np.maximum(self.events, 1)[:, None]


def confusion(examples: Examples, named: Mask, unassigned: Mask) -> Floats:
    """Return numbers of cells by their manual number (rows) and their named number, as in `Numbering`."""
    numbering, parents = Numbering.of(examples.hierarchy), examples.hierarchy.tree.parents
    size, found = len(numbering.words), named & examples.drawn[examples.sample_of].T
    counts = np.zeros(size * size)
    for column in set(numbering.columns):
        own = [each + 1 for each, place in enumerate(numbering.columns) if place == column]
        # A cell in none of this column's populations counts as the nearest one above them.
        shown = [
            each for each in range(len(parents)) if any(number in numbering.ranges[each] for number in own)
        ]
        manual, ours = np.zeros((2, len(unassigned)), np.int64)
        for each in shown:
            manual[examples.members[each]], ours[found[each]] = each + 1, each + 1
        ours[unassigned] = numbering.unassigned
        counted = np.isin(manual, own) | np.isin(ours, own) | (column == 0)
        counts += np.bincount(manual * size + ours, examples.weights * counted, size * size)
    return counts.reshape(size, size)
