"""Read labelled tubes block by block, holding a bounded draw of their events and the moments of the rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.errors import CytoruleError
from cytorule.gating import Population
from cytorule.labelled.events import Events
from cytorule.labelled.tubes import Tube, distinct
from cytorule.numerics.discriminant import Moments, moments
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.wording import listing

MOST_VALUES = 6_000_000  # held in memory
SCALING_SHARE = 0.2  # of the events, chosen by position, are all that the scales are learnt from


def _for_scaling(start: int, stop: int) -> Mask:
    """Multiples of the golden ratio spread evenly, and follow no pattern that labels could."""
    turns = np.arange(start, stop) * 0.6180339887498949
    return turns - np.floor(turns) < SCALING_SHARE


class Study:
    """Tubes with shared numbers for their classes and samples, read block by block."""

    def __init__(self, tubes: list[Tube], parent: Population | None):
        self.parent = parent
        self.classes = distinct(tube.labels for tube in tubes)
        self.samples = distinct(tube.groups for tube in tubes)
        self.tubes = [Tube(t.sample, t.labels.into(self.classes), t.groups.into(self.samples)) for t in tubes]
        self.inside = [parent.bind(tube.sample) if parent else None for tube in tubes]
        self.spans = [(index, *span) for index, tube in enumerate(tubes) for span in tube.sample.spans()]
        self.strata = len(self.samples) * len(self.classes)

    def block(self, span: tuple[int, int, int]) -> tuple[Values, Ints]:
        """Return raw events and their strata, sample × classes + class; −1 outside the parent, −2 unlabelled."""
        index, start, stop = span
        tube, inside = self.tubes[index], self.inside[index]
        raw = tube.sample.rows(start, stop)
        labels, groups = tube.labels.codes(start, raw), tube.groups.codes(start, raw)
        strata = np.where((labels < 0) | (groups < 0), -2, groups * len(self.classes) + labels)
        return raw, strata if inside is None else np.where(inside(raw), strata, -1)

    def previews(self) -> list[Values]:
        """Return the raw events of each tube that the scales may be learnt from."""
        previews = []
        for index, tube in enumerate(self.tubes):
            spans, parts = tube.sample.spans(), []
            for start, stop in spans[:: -(-len(spans) // 4)]:
                raw, strata = self.block((index, start, stop))
                parts.append(raw[_for_scaling(start, stop) & (strata != -1)])
            rows = np.concatenate(parts)
            most = min(20_000, MOST_VALUES // (rows.shape[1] * len(self.tubes)) + 100)
            previews.append(rows[:: len(rows) // most + 1].copy() if len(rows) else tube.sample.preview(100))
        return previews

    def shares(self, width: int, at_least: int) -> Floats:
        """Return the share of each stratum to hold: all of the small ones, and equal numbers of the rest."""
        room = MOST_VALUES // (width + 6)  # an event also has a class, a sample, a fold and scores
        if sum(tube.sample.events for tube in self.tubes) <= room:
            return np.ones(self.strata)
        counts = sum(parallel.stream(lambda span: self.tally(self.block(span)[1])[2:], self.spans))
        ordered = np.sort(counts)
        most = np.max((room - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1))
        return np.minimum(1, max(most, at_least) / np.maximum(counts, 1))

    def tally(self, strata: Ints) -> Ints:
        """Count the unlabelled events, those outside the parent, and those of each stratum."""
        return np.bincount(strata + 2, minlength=self.strata + 2)

    def draw(
        self, scaling: Preprocessing, wanted: Mask, seed: int, at_least: int, notes: list[str]
    ) -> tuple[Events, Moments | None]:
        """Return the events to hold and the moments of the others, and note what was left out."""
        count = len(self.classes)
        bindings = [scaling.bind(tube.sample) for tube in self.tubes]
        shares = self.shares(len(scaling.channels), at_least)

        def split(span: tuple[int, int, int]) -> tuple[tuple[Any, ...], Ints, Moments | None]:
            raw, strata = self.block(span)
            binding = bindings[span[0]]
            values, saturated = binding.scaled(raw), np.zeros(len(raw), np.bool_)
            saturated[np.flatnonzero(binding.saturated(raw)) // values.shape[1]] = True
            tally = self.tally(strata)
            if not np.isfinite(values).all():
                strata = np.where(np.isfinite(values).all(axis=1), strata, -1)
            held, rest = strata >= 0, None
            if shares.min() < 1:
                held &= np.random.default_rng([seed, *span]).random(len(raw)) < shares[strata]
                others = np.where(held | (strata < 0), -1, strata % count + count * saturated)
                rest = moments(values, others, 2 * count)
            columns = values, strata, saturated, ~_for_scaling(*span[1:])
            rows = np.flatnonzero(held)
            return tuple(column[rows] for column in columns), np.stack([tally, self.tally(strata)]), rest

        parts, tally, rest = [], np.zeros((2, self.strata + 2), np.int64), None
        for columns, counts, sums in parallel.stream(split, self.spans):
            parts.append(columns)
            tally += counts
            rest = rest + sums if rest and sums else sums
        values, strata, saturated, spare = map(np.concatenate, zip(*parts, strict=True))
        totals = tally[1, 2:].reshape(-1, count)
        events = Events(
            values,
            strata % count,
            strata // count,
            saturated,
            spare,
            self.classes,
            wanted,
            self.samples,
            totals,
        )
        if unlabelled := tally[0, 0]:
            notes.append(f"{unlabelled:,} events have no label or no sample, and were left out.")
        if broken := tally[0, 2:].sum() - totals.sum():
            notes.append(f"{broken:,} events hold a value that is not a finite number, and were left out.")
        return _without_empty(events, rest)


def _without_empty(events: Events, rest: Moments | None) -> tuple[Events, Moments | None]:
    """Drop the unwanted classes and the samples that have no usable event, as when outside the parent gate."""
    present, sampled = events.totals.sum(axis=0) > 0, events.totals.sum(axis=1) > 0
    if not (present[events.wanted].all() and present[~events.wanted].any()):
        empty = listing(np.array(events.classes)[~present])
        raise CytoruleError(f"No usable event is of class {empty}. Check the labels, and any parent gate.")
    events = replace(
        events,
        labels=(np.cumsum(present) - 1)[events.labels],
        groups=(np.cumsum(sampled) - 1)[events.groups],
        classes=tuple(np.array(events.classes)[present].tolist()),
        samples=tuple(np.array(events.samples)[sampled].tolist()),
        wanted=events.wanted[present],
        totals=events.totals[sampled][:, present],
    )
    return events, rest and rest[np.flatnonzero(np.tile(present, 2)).tolist()]
