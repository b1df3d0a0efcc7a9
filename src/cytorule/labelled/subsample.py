"""Read labelled tubes block by block, holding a bounded draw of their events and the moments of the rest.

A stratum is one class in one sample. Here it goes by one number: sample × the number of classes + class.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.gating import Population
from cytorule.labelled.events import Events
from cytorule.labelled.tubes import UNNAMED, Tube, distinct_labels
from cytorule.numerics.discriminant import Moments, moments
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.cleanup.flow import Stretches

MOST_VALUES = 6_000_000  # numbers (events × columns) held in memory: 48 MB at 8 bytes each
VALUES_BESIDE_CHANNELS = 6  # an event also comes to have a class, a sample, a fold and scores

# The scales are chosen from at most this share of the events. The others are then wholly new to the model,
# as a calibration set must be.
SHARE_FOR_SCALES = 0.2
PREVIEW_BLOCKS = 4  # of each file, spread over its acquisition
PREVIEW_EVENTS = 20_000  # of each file, at most
LEAST_PREVIEW_EVENTS = 100  # of each file, however many files there are

# In place of a stratum, for events that are not used. Those in unstable flow count as outside the parent.
OUTSIDE_PARENT, UNLABELLED = -1, -2


class _Block(NamedTuple):
    tube: int
    start: int
    stop: int


@dataclass(frozen=True)
class _ReadBlock:
    """The events held from one block, and what is kept of the others."""

    values: Floats
    origins: Ints
    strata: Ints
    saturated: Mask
    chose_scales: Mask
    totals: Ints  # by stratum: the usable events, whether held or not
    unlabelled: int
    not_finite: int
    streamed: Moments | None


@dataclass(frozen=True)
class Subsample:
    """The events that are held, the moments of the other usable ones, and the numbers that were unusable."""

    events: Events
    origins: Ints  # two columns: each held event's tube, and its row there
    streamed: Moments | None
    unlabelled: int
    not_finite: int


class TubeReader:
    """Tubes whose classes and samples are numbered alike, read block by block, each within its own parent gate."""

    def __init__(
        self, tubes: Sequence[Tube], parents: Sequence[Population] | None, unstable: Sequence[Stretches] = ()
    ):
        self.classes = distinct_labels(tube.labels for tube in tubes)
        self.samples = distinct_labels(tube.groups for tube in tubes)
        self._tubes = [
            Tube(tube.sample, tube.labels.recoded(self.classes), tube.groups.recoded(self.samples))
            for tube in tubes
        ]
        self._unstable = unstable
        self._parent_tests = [
            parents[index].bind(tube.sample) if parents else None for index, tube in enumerate(tubes)
        ]
        self._blocks = [
            _Block(index, start, stop)
            for index, tube in enumerate(tubes)
            for start, stop in tube.sample.spans()
        ]

    def read_block(self, index: int, start: int, stop: int) -> tuple[Values, Ints]:
        """Return raw events of one tube, and each one's stratum, OUTSIDE_PARENT or UNLABELLED."""
        tube, in_parent = self._tubes[index], self._parent_tests[index]
        raw = tube.sample.rows(start, stop)
        labels, groups = tube.labels.codes(start, raw), tube.groups.codes(start, raw)
        strata = groups * len(self.classes) + labels
        strata[(labels == UNNAMED) | (groups == UNNAMED)] = UNLABELLED
        if in_parent is not None:
            strata[~in_parent(raw)] = OUTSIDE_PARENT
        if self._unstable and self._unstable[index].spans:
            strata[self._unstable[index].holds(start, stop)] = OUTSIDE_PARENT
        return raw, strata

    def previews(self) -> list[Values]:
        """Return the raw events of each tube that the scales may be chosen from."""
        return [self._preview(index) for index in range(len(self._tubes))]

    def _preview(self, index: int) -> Values:
        sample = self._tubes[index].sample
        spans = sample.spans()
        parts = []
        for start, stop in spans[:: math.ceil(len(spans) / PREVIEW_BLOCKS)]:
            raw, strata = self.read_block(index, start, stop)
            parts.append(raw[_chooses_scales(start, stop) & (strata != OUTSIDE_PARENT)])
        events = np.concatenate(parts)
        if not len(events):
            return sample.preview(LEAST_PREVIEW_EVENTS)
        room = MOST_VALUES // (events.shape[1] * len(self._tubes)) + LEAST_PREVIEW_EVENTS
        step = len(events) // min(PREVIEW_EVENTS, room) + 1
        return events[::step].copy()  # a copy, so that the whole array can be freed

    def subsample(self, preprocessing: Preprocessing, *, seed: int, at_least: int) -> Subsample:
        """Read every event, and hold as many as memory allows, and no fewer than `at_least` of each stratum."""
        class_count = len(self.classes)
        bindings = [preprocessing.bind(tube.sample) for tube in self._tubes]
        shares = self._shares_to_hold(len(preprocessing.channels), at_least)

        def read(block: _Block) -> _ReadBlock:
            raw, strata = self.read_block(*block)
            binding = bindings[block.tube]
            values = binding.scaled(raw)
            # Saturated values are rare, so finding their rows is far quicker than `any` along each row.
            saturated = np.zeros(len(raw), np.bool_)
            saturated[np.flatnonzero(binding.saturated(raw)) // values.shape[1]] = True
            labelled = usable = strata >= 0
            if not np.isfinite(values).all():
                usable = labelled & np.isfinite(values).all(axis=1)
            held, streamed = usable, None
            if shares.min() < 1:
                chances = np.random.default_rng([seed, *block]).random(len(raw))
                held = usable & (chances < shares[np.where(usable, strata, 0)])
                groups = strata % class_count + class_count * saturated
                groups[held | ~usable] = -1  # `moments` skips a negative group
                streamed = moments(values, groups, 2 * class_count)
            rows = np.flatnonzero(held)
            return _ReadBlock(
                values=values[rows],
                origins=np.column_stack([np.full(len(rows), block.tube), block.start + rows]),
                strata=strata[rows],
                saturated=saturated[rows],
                chose_scales=_chooses_scales(block.start, block.stop)[rows],
                totals=np.bincount(strata[usable], minlength=len(shares)),
                unlabelled=int(np.count_nonzero(strata == UNLABELLED)),
                not_finite=int(np.count_nonzero(labelled & ~usable)),
                streamed=streamed,
            )

        parts, streamed = [], None
        for part in parallel.stream(read, self._blocks, label="Reading events"):
            # The moments are added up as they come, since those of every block together could be large.
            if part.streamed is not None:
                streamed = part.streamed if streamed is None else streamed + part.streamed
            parts.append(replace(part, streamed=None))
        groups, labels = np.divmod(np.concatenate([part.strata for part in parts]), class_count)
        events = Events(
            values=np.concatenate([part.values for part in parts]),
            labels=labels,
            groups=groups,
            saturated=np.concatenate([part.saturated for part in parts]),
            chose_scales=np.concatenate([part.chose_scales for part in parts]),
            classes=self.classes,
            samples=self.samples,
            totals=np.sum([part.totals for part in parts], axis=0).reshape(-1, class_count),
        )
        unlabelled = sum(part.unlabelled for part in parts)
        origins = np.concatenate([part.origins for part in parts])
        return Subsample(events, origins, streamed, unlabelled, sum(part.not_finite for part in parts))

    def _shares_to_hold(self, channel_count: int, at_least: int) -> Floats:
        """Return the share of each stratum to hold: all of the small ones, and equal numbers of the others."""
        stratum_count = len(self.samples) * len(self.classes)
        room = MOST_VALUES // (channel_count + VALUES_BESIDE_CHANNELS)
        if sum(tube.sample.events for tube in self._tubes) <= room:
            return np.ones(stratum_count)

        def count(block: _Block) -> Ints:
            _, strata = self.read_block(*block)
            return np.bincount(strata[strata >= 0], minlength=stratum_count)

        counts = sum(parallel.stream(count, self._blocks, label="Counting events"))
        # If the k smallest strata are held whole, the others share what room is left. Take the k that leaves each
        # of them the most.
        ascending = np.sort(counts)
        room_left = room - (np.cumsum(ascending) - ascending)
        each = np.max(room_left / np.arange(stratum_count, 0, -1))
        return np.minimum(1, max(each, at_least) / np.maximum(counts, 1))


def _chooses_scales(start: int, stop: int) -> Mask:
    """Return whether each event of a block is one that the scales may be chosen from.

    That depends only on its position, times the golden ratio. The fractional parts of those products spread
    evenly, and never fall into step with labels that repeat, as taking every fifth event could.
    """
    products = np.arange(start, stop) * 0.6180339887498949
    return products - np.floor(products) < SHARE_FOR_SCALES
