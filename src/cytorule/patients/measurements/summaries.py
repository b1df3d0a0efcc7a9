"""Reduce one file to its features in a single pass over blocks of events."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.data.sample import Sample
from cytorule.io.models.document import MAX_NUMBER
from cytorule.patients.measurements.bright_cells import bright_levels
from cytorule.patients.measurements.features import PAPER_KINDS, QUANTILES
from cytorule.patients.measurements.shares.pool import draw_cells
from cytorule.patients.measurements.sketches import Sketch, sketch
from cytorule.patients.measurements.statistics import correlations, quantiles
from cytorule.patients.model import Tube
from cytorule.preprocessing.pipeline import Binding
from cytorule.qc.channel_health import CHECKED_EVENTS, Health

# Quantiles, correlations and the sketch use at most this many evenly spaced events, which bounds memory.
# At least half as many are kept, so a population of 0.1% still has 30 cells.
KEPT_EVENTS = 60_000


@dataclass(frozen=True, eq=False)
class Summary:
    """What is kept of one file. With fewer than two events, only the counts are filled in."""

    events: int  # in the parent gate, with finite values
    not_finite: int = 0  # events that were left out for a missing or infinite value
    values: Floats = field(default_factory=lambda: np.empty(0))  # the tube's part of `panel_features`
    spread: Floats = field(default_factory=lambda: np.empty(0))  # each channel's SD
    health: Health | None = None
    bright: Floats = field(default_factory=lambda: np.empty(0))  # `bright_levels`, if there is a health
    sketch: Sketch | None = None
    cells: Floats = field(default_factory=lambda: np.empty((0, 0)))  # a fair draw of the scaled events


class EvenSample:
    """Keeps every k-th row of a stream, doubling k whenever more than `most` rows would be held."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._step = 1
        self._seen = 0
        self._parts: list[Values] = []

    def add(self, rows: Values) -> None:
        while self._seen + len(rows) > self._most * self._step:
            self._step *= 2
            if self._parts:
                self._parts = [self.rows()[::2]]
        # The next row whose position in the stream is a multiple of the step.
        first = -self._seen % self._step
        self._parts.append(rows if self._step == 1 else rows[first :: self._step].copy("K"))
        self._seen += len(rows)

    def rows(self) -> Values:
        return self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)


class _Moments:
    """Running sums for each channel's mean and SD.

    Values are summed as differences from the first event. Otherwise a large mean would cancel the
    digits of a small SD.
    """

    def __init__(self, binding: Binding) -> None:
        self.count = 0
        self._binding = binding
        self._origin = np.zeros(len(binding.columns))
        self._totals = np.zeros((2, len(binding.columns)))  # the sums, and the sums of squares

    def add(self, raw: Values, scaled: Floats | None) -> bool:
        """Take in a block of raw events, and fill in `scaled`. If a value is not finite, take none and return False."""
        if len(raw) == 0:
            return True
        origin = self._origin if self.count else self._binding.scaled(raw[:1])[0]
        totals = self._binding.totals(raw, origin, scaled)
        if not np.isfinite(totals).all():
            return False
        self.count += len(raw)
        self._origin = origin
        self._totals += totals
        return True

    def mean_and_sd(self) -> tuple[Floats, Floats]:
        sums, sums_of_squares = self._totals
        shift = sums / self.count
        scatter = np.maximum(sums_of_squares - sums * shift, 0)
        return self._origin + shift, np.sqrt(scatter / (self.count - 1))


def summarise(
    sample: Sample, tube: Tube, kinds: tuple[str, ...], *, health: bool = True, cells: int = 0
) -> Summary:
    """Return the features of `kinds`, on compensated and scaled values, and a draw of up to `cells` events.

    Means, SDs and shares use every event. There are shares only once the tube has its atlas.
    """
    binding = tube.preprocessing.bind(sample)
    needs_events = any(kind not in PAPER_KINDS for kind in kinds)
    moments = _Moments(binding)
    for_features, for_health = EvenSample(KEPT_EVENTS), EvenSample(CHECKED_EVENTS)
    not_finite = 0
    for raw in _gated_blocks(sample, tube):
        scaled = _room_for(raw, binding) if needs_events else None
        if not moments.add(raw, scaled):
            finite = _is_finite(binding.scaled(raw))
            not_finite += len(raw) - int(finite.sum())
            raw = raw[finite]
            scaled = _room_for(raw, binding) if needs_events else None
            moments.add(raw, scaled)
        if scaled is not None:
            for_features.add(scaled)
        if health:
            for_health.add(raw)
    if moments.count < 2:
        return Summary(moments.count, not_finite)

    mean, sd = moments.mean_and_sd()
    events = np.asfortranarray(for_features.rows(), np.float64) if needs_events else np.empty((0, len(sd)))
    channel_health, bright = None, np.empty(0)
    if health:
        raw = for_health.rows()
        checked = binding.scaled(raw)
        channel_health = Health.of(raw[:, binding.columns], checked)
        bright = bright_levels(events if needs_events else checked)
    values = _feature_values(kinds, mean, sd, events)
    if tube.atlas:
        values = np.append(values, tube.atlas.logits(count_shares(sample, tube)))
    return Summary(
        events=moments.count,
        not_finite=not_finite,
        values=values,
        spread=sd,
        health=channel_health,
        bright=bright,
        sketch=sketch(events, sd) if "rare" in kinds else None,
        cells=draw_cells(events, sd, cells),
    )


def count_shares(sample: Sample, tube: Tube) -> Floats:
    """Return the share of a file's usable events in each gate and cluster of the tube's atlas."""
    assert tube.atlas is not None
    counts, total = [], 0
    for events in scaled_blocks(sample, tube):
        counts.append(tube.atlas.count(events))
        total += len(events)
    return np.asarray(np.sum(counts, axis=0) / total)


def scaled_blocks(sample: Sample, tube: Tube) -> Iterator[Floats]:
    """Yield a file's usable events, compensated and scaled: those in the parent gate that are finite."""
    binding = tube.preprocessing.bind(sample)
    for raw in _gated_blocks(sample, tube):
        events = _room_for(raw, binding)
        _, squares = binding.totals(raw, np.zeros(events.shape[1]), events)
        all_finite = squares.sum() < MAX_NUMBER**2  # far quicker than a test of each event
        yield events if all_finite else events[_is_finite(events)]


def _room_for(raw: Values, binding: Binding) -> Floats:
    """Return an array for a block's scaled values. Each channel's are adjacent, as all that follows wants them."""
    return np.empty((len(raw), len(binding.columns)), order="F")


def _gated_blocks(sample: Sample, tube: Tube) -> Iterator[Values]:
    in_parent = tube.parent.bind(sample) if tube.parent else None
    for block in sample.blocks():
        yield block[in_parent(block)] if in_parent else block


def _is_finite(events: Floats) -> Mask:
    return np.asarray((np.abs(events) < MAX_NUMBER).all(axis=1))


def _feature_values(kinds: tuple[str, ...], mean: Floats, sd: Floats, events: Floats) -> Floats:
    statistics = []  # each has a value for every channel
    if "mean" in kinds:
        statistics.append(mean)
    if "sd" in kinds:
        statistics.append(sd)
    if "quantiles" in kinds:
        statistics.extend(quantiles(events, QUANTILES, mean, sd))
    values = np.array(statistics).T.ravel()
    if "correlations" in kinds:
        return np.append(values, correlations(events))
    return values
