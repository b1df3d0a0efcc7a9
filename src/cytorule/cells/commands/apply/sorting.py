"""One file on its way through a rule: the decisions, and the tallies behind its estimates and flags."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Values
from cytorule.cells import reference as mixture
from cytorule.cells.commands.apply.result import AppliedFile
from cytorule.cells.model import CellModel
from cytorule.data.sample import Sample
from cytorule.jit import kernel
from cytorule.wording import listing, percent

COMPARED = 50_000  # events of a file, spread evenly, that are compared with the training classes
LARGEST = 1e30  # of stored scores, well inside single precision


@dataclass(frozen=True)
class _Glimpse:
    """A few scored events of one block, each standing for `step`. Whole numbers add up alike in any order."""

    events: int
    step: int
    below: Ints
    ends: Values  # the lowest and highest value of each channel before compensation


class Sorting:
    """A model bound to one file. Blocks may come in any order, on several threads."""

    def __init__(self, model: CellModel, sample: Sample):
        self.model, self.sample, self.known = model, sample, model.reference
        self.binding = model.preprocessing.bind(sample)
        self.parent = None if model.parent is None else model.parent.bind(sample)
        self.quota = -(-COMPARED // max(1, len(sample.spans())))
        self.tallies: list[Ints] = []  # not finite, above each cut, and the histogram
        self.glimpses: list[_Glimpse] = []

    def decide(self, raw: Values) -> Floats:
        """Return the score and decision of each event, and count them."""
        scaled = self.binding.scaled(raw)
        scores = self.model.score(scaled)
        columns = np.empty((len(raw), 2))
        _store(scores, self.model.cutoff, *_beside(self.model.cutoff), columns)
        not_finite = np.isnan(scores)
        if self.parent is not None:
            outside = ~(self.parent(raw) | not_finite)
            # Plotting programs may read NaN as 0, so these events get a score under the usual range.
            columns[outside] = self.known.edges[0] - np.ptp(self.known.edges) / 10 - 1, 0
            scores[outside] = np.nan
        cuts = *self.known.cuts[: mixture.SORT], self.model.cutoff
        counts = [np.count_nonzero(mask) for mask in (not_finite, *(scores > cut for cut in cuts))]
        histogram = mixture.histogram(scores, self.known.edges)
        self.tallies.append(np.concatenate([counts, histogram]))
        if scored := int(histogram.sum()):
            step = -(-scored // self.quota)
            rows = np.flatnonzero(~np.isnan(scores))[::step] if scored < len(raw) else slice(None, None, step)
            seen = raw[rows][:, self.binding.columns]
            below = mixture.count_below(scaled[rows], self.known.landmarks)
            self.glimpses.append(_Glimpse(len(seen), step, below, np.array([seen.min(0), seen.max(0)])))
        return columns

    def account(self) -> AppliedFile:
        """Return what the blocks added up to."""
        tally = sum(self.tallies, np.zeros(5 + len(self.known.edges), np.int64))
        not_finite, above, histogram = int(tally[0]), tally[1:4], tally[4:]
        events, scored = self.sample.events, int(histogram.sum())
        outside = events - scored - not_finite
        flags, notes = map(list, self.model.preprocessing.changes(self.sample))
        notes += self.sample.notes
        if not_finite:
            text = f"{not_finite:,} of {events:,} events hold NaN or infinity and are not kept"
            (flags if not_finite > mixture.TOLERANCE * events else notes).append(text)
        before = after = None
        if scored:
            weight = sum(glimpse.step * glimpse.events for glimpse in self.glimpses)
            below = np.sum([glimpse.step * glimpse.below for glimpse in self.glimpses], axis=0) / weight
            comparison = mixture.compare(self.known, below, sum(glimpse.events for glimpse in self.glimpses))
            flags += self._drift(comparison)
            before, after = mixture.unwanted(self.known, above, scored, comparison.shares)
            if before.upper - before.lower == 1:
                before = after = None
                notes.append(
                    "the classes overlap too much, or the cells are too few, to estimate the unwanted share"
                )
        else:
            flags.append("no event lies in the parent gate" if outside else "holds no usable event")
        counts = events, int(above[mixture.SORT]), not_finite, outside
        return AppliedFile(self.sample.name, *counts, before, after, histogram, tuple(flags), tuple(notes))

    def _drift(self, comparison: mixture.Comparison) -> list[str]:
        names = np.array(self.model.preprocessing.names)
        ends = np.concatenate([glimpse.ends for glimpse in self.glimpses])
        dead = (ends.min(axis=0) == ends.max(axis=0)) & comparison.varied
        flags = [f"{name} has one value throughout, as from a dead channel" for name in names[dead]]
        worst = [j for j in np.argsort(-np.abs(comparison.displaced)) if comparison.moved[j] and not dead[j]]
        if worst:
            gaps = comparison.displaced
            shifts = [f"{names[j]} is {'brighter' if gaps[j] > 0 else 'dimmer'}" for j in worst]
            flags.append(
                f"looks like no mixture of the training classes: {listing(shifts, 4)} (up to "
                f"{percent(abs(gaps[worst[0]]))} of cells out of place); check gains and staining"
            )
        return flags


def _beside(cutoff: float) -> tuple[float, float]:
    """Return the single-precision numbers on either side of the cutoff as single precision holds it."""
    rounded = np.float32(min(max(cutoff, -LARGEST), LARGEST))
    return float(np.nextafter(rounded, -np.inf)), float(np.nextafter(rounded, np.inf))


@kernel
def _store(scores: Floats, cutoff: float, under: float, over: float, columns: Floats) -> None:
    """Decide on the exact score, and store it clear of the cutoff so that a range gate agrees with `keep`."""
    for i in range(len(scores)):
        score = scores[i]
        kept = score > cutoff
        low, high = (over if kept else -LARGEST), (LARGEST if kept else under)
        score = low if score < low else score
        columns[i, 0] = high if score > high else score
        columns[i, 1] = kept
