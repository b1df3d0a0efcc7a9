"""A draw of the training events, which a model keeps so that `cells calibrate` can align a new sample with them.

A parent gate moves too, so it cannot be applied first. The draw therefore has the events outside the gate as one
more class, and the channels that the gate is drawn on.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Values, check_shape, require
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Sample
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Signal
from cytorule.labelled.loading import Labelled
from cytorule.numerics.rounding import to_digits
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.pipeline import Preprocessing

# Shared equally among the classes, these place each to a few hundredths of its spread.
SAVED_EVENTS = 3_000
FEWEST_OF_A_CLASS = 200
SAVED_DIGITS = 5
PREVIEW_EVENTS = 20_000  # in all the files, among which events outside the parent gate are sought


class Baseline(Struct, frozen=True):
    """Training events, as `values` on the scales of `preprocessing`, which calibration never changes.

    `labels` gives each event's class. The last of `shares`, which are those of the classes in the training files,
    is for the events outside the parent gate.
    """

    preprocessing: Preprocessing
    values: Floats
    labels: Ints
    shares: Floats

    def __post_init__(self) -> None:
        check_shape("the baseline's labels", self.labels, -1)
        check_shape("the baseline's shares", self.shares, -1)
        check_shape("the baseline", self.values, len(self.labels), len(self.preprocessing.channels))
        known = self.labels.size and 0 <= self.labels.min() <= self.labels.max() < len(self.shares)
        require(known and (self.shares >= 0).all(), "the baseline's classes are impossible")

    def take(self, channels: Sequence[int]) -> "Baseline":
        """Return the same events in some of the channels."""
        values = self.values[:, list(channels)]
        return replace(self, preprocessing=self.preprocessing.take(channels), values=values)


def baseline(labelled: Labelled, seed: int) -> Baseline:
    """Return a random draw of the labelled events, and of those outside their parent gate."""
    events, parent, rng = labelled.events, labelled.parent, np.random.default_rng(seed)
    classes = len(events.classes)
    per_class = max(FEWEST_OF_A_CLASS, SAVED_EVENTS // classes)
    members = [np.flatnonzero(events.labels == label) for label in range(classes)]
    rows = np.concatenate([rng.choice(own, min(per_class, len(own)), replace=False) for own in members])
    preprocessing, values, labels = labelled.preprocessing, events.values[rows], events.labels[rows]
    shares = np.append(events.totals.sum(axis=0) / events.totals.sum(), 0.0)
    if parent is not None:
        preprocessing = _with_channels_of(parent, labelled)
        if preprocessing is not labelled.preprocessing:
            values = _read_again(labelled.samples, labelled.origins[rows], preprocessing)
        outside, outside_share = _outside(parent, labelled.samples, preprocessing)
        outside = rng.permutation(outside)[: SAVED_EVENTS // 2]
        values, labels = np.vstack([values, outside]), np.append(labels, np.full(len(outside), classes))
        shares = np.append(shares[:-1] * (1 - outside_share), outside_share)
    finite = np.isfinite(values).all(axis=1)
    return Baseline(preprocessing, to_digits(values[finite], SAVED_DIGITS), labels[finite], shares)


def columns_of(parent: Population, sample: Sample) -> dict[Signal, int]:
    """Return the column of a file that holds each signal of a gate, apart from the clock and other bookkeeping."""
    weights = parent.signals_in(sample).weights
    columns = {signal: int(own.argmax()) for signal, own in weights.items()}
    return {signal: j for signal, j in columns.items() if not named_as_bookkeeping(sample.channels[j])}


def _with_channels_of(parent: Population, labelled: Labelled) -> Preprocessing:
    """Return the rule's preprocessing, followed by any other channels that the parent gate is drawn on."""
    own, first = labelled.preprocessing, labelled.samples[0]
    missing = sorted(set(columns_of(parent, first).values()) - set(own.columns(first)))
    if not missing:
        return own
    more = learn(
        labelled.samples,
        channels=[first.channels[column].name for column in missing],
        compensation=own.compensation,
        transform="none" if own.transformed else "arcsinh",  # either leaves scatter as it would be by default
    )
    return replace(
        own,
        channels=own.channels + more.channels,
        ceilings=own.ceilings + more.ceilings,
        scales=own.scales + more.scales,
        reasons=own.reasons + more.reasons,
    )


def _read_again(samples: Sequence[Sample], origins: Ints, preprocessing: Preprocessing) -> Floats:
    """Return the events at these files and rows."""
    values = np.empty((len(origins), len(preprocessing.channels)))
    files, rows = origins.T
    for number, sample in enumerate(samples):
        binding = preprocessing.bind(sample)
        for start, stop in sample.spans():
            here = (files == number) & (rows >= start) & (rows < stop)
            if here.any():
                values[here] = binding.scaled(sample.rows(start, stop)[rows[here] - start])
    return values


def _outside(
    parent: Population, samples: Sequence[Sample], preprocessing: Preprocessing
) -> tuple[Floats, float]:
    """Return some events outside the parent gate, and their share of all events."""
    parts, seen = [], 0
    for sample in samples:
        raw: Values = sample.preview(max(1, PREVIEW_EVENTS // len(samples)))
        parts.append(preprocessing.bind(sample).scaled(raw[~parent.bind(sample)(raw)]))
        seen += len(raw)
    outside = np.concatenate(parts)
    return outside, len(outside) / seen
