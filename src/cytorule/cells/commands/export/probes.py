"""Made-up events on both sides of a model's boundary, on which an export is checked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.cells.model import CellModel
from cytorule.data.channels import channel_key
from cytorule.data.sample import Channel, Sample
from cytorule.gating.axes import Axis
from cytorule.gating.regions import Box, Ellipsoid, Polygon, Region
from cytorule.preprocessing.pipeline import Binding

DRAWS = 1000
GAP = 1e-3  # from the boundary, as a share of the way between a kept event and another


@dataclass(frozen=True)
class Decision:
    """A model matched to one sample's columns. Call it to tell which events of a raw block the model keeps."""

    model: CellModel
    sample: Sample
    _binding: Binding
    _masks: Callable[[Values], tuple[list[Mask], int]] | None  # of the parent's gates

    def __call__(self, block: Values) -> Mask:
        above = self._scores(block) > self.model.cutoff
        return above & self._masks(block)[0][-1] if self._masks else above

    def progress(self, block: Values) -> Floats:
        """The gates passed, less a fraction for a score under the cutoff; infinite once the event is kept."""
        passed = self._masks(block)[0] if self._masks else [np.ones(len(block), bool)]
        shortfall = np.maximum(self.model.cutoff - self._scores(block), 0)
        return np.where(
            passed[-1] & (shortfall == 0), np.inf, np.sum(passed, axis=0) - shortfall / (1 + shortfall)
        )

    def _scores(self, block: Values) -> Floats:
        return self.model.score(self._binding.scaled(block))


def decision(model: CellModel, sample: Sample) -> Decision:
    """Match a model to a sample, or refuse one that lacks a channel."""
    binding = model.preprocessing.bind(sample)
    return Decision(model, sample, binding, model.parent.bind_all(sample) if model.parent else None)


def stand_in(model: CellModel) -> Sample:
    """Return a sample with every channel that the model reads, spread as in training or around its gates."""
    pre, rng = model.preprocessing, np.random.default_rng(0)
    channels = {channel_key(channel.name): channel for channel in pre.channels}
    landmarks = zip(channels, pre.scales, model.reference.landmarks, strict=False)
    spans = {key: scale.inverse(marks) for key, scale, marks in landmarks}
    matrices = model.parent.matrices if model.parent else ()
    names = [name for matrix in matrices for name in matrix.detectors]
    names += [] if isinstance(pre.compensation, str) else pre.compensation.channels
    for gate in model.parent.gates if model.parent else ():
        for axis, values in _corners(gate.region):
            for signal in axis.signals:
                number = signal.compensation
                names.append(
                    matrices[number].detector(signal.name) if isinstance(number, int) else signal.name
                )
                spans[channel_key(names[-1])] = np.append(spans.get(channel_key(names[-1]), []), values)
    for name in names:
        channels.setdefault(channel_key(name), Channel(name))
    columns = []
    for key in channels:
        marks = np.sort(spans.get(key, [0.0]))
        marks = np.concatenate([[marks[0] - abs(marks[0]) / 2], marks, [marks[-1] + abs(marks[-1]) / 2]])
        columns.append(np.interp(rng.uniform(0, len(marks) - 1, DRAWS), np.arange(len(marks)), marks))
    events = np.column_stack(columns)
    return Sample("sample.fcs", tuple(channels.values()), DRAWS, lambda start, stop: events[start:stop])


def _corners(region: Region) -> list[tuple[Axis, Floats]]:
    """Return unscaled values that mark out a region along each of its axes."""
    if isinstance(region, Box):
        sides = zip(region.axes, region.low, region.high, strict=True)
        return [(axis, np.array([x for x in ends if x is not None] or [0.0])) for axis, *ends in sides]
    if isinstance(region, Polygon):
        positions = region.vertices
    elif isinstance(region, Ellipsoid):
        positions = region.centre + np.outer(
            [-1, 1], np.sqrt(abs(region.limit * region.covariance.diagonal()))
        )
    else:
        return []
    return [(axis, axis.scale.inverse(xs)) for axis, xs in zip(region.axes, positions.T, strict=True)]


def probes(kept: Decision) -> Sample:
    """Return events like the sample's, with pairs that lie just inside and just outside the model's boundary."""
    rng, sample = np.random.default_rng(0), kept.sample
    pool = sample.preview(DRAWS).astype(np.float64)
    pool[~np.isfinite(pool)] = 0
    inner, inside = _climb(kept, pool, rng)
    outer = np.where(_coins(pool, rng), inner, rng.permuted(pool, axis=0))
    crossing = inside & ~kept(outer)
    start, way = inner[crossing], (outer - inner)[crossing]
    shares = np.zeros((len(start), 1))
    for step in 0.5 ** np.arange(1, 13):
        shares[:, 0] += step * kept(start + (shares + step) * way)
    beside = [start + (shares + gap).clip(0, 1) * way for gap in (-GAP, GAP)]
    return sample.holding(np.concatenate([inner, outer, *beside]))


def _climb(kept: Decision, pool: Floats, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """Exchange values between events until many are kept, however few were. Return them, and which are."""
    events, reached = pool.copy(), kept.progress(pool)
    for _ in range(100):
        inside = np.isinf(reached)
        if inside.mean() > 0.4:
            break
        # A few kept events would crowd the rest into their corner, so until there are more, all take part.
        many = inside.mean() > 0.02
        donors = (
            events[inside] if many else np.concatenate([events[np.argsort(reached)[len(pool) // 2 :]], pool])
        )
        trial = np.where(_coins(pool, rng), donors[rng.integers(len(donors), size=len(pool))], events)
        further = kept.progress(trial)
        better = further >= reached
        events[better], reached[better] = trial[better], further[better]
    return events, np.isinf(reached)


def _coins(events: Floats, rng: np.random.Generator) -> Mask:
    return rng.integers(2, size=events.shape, dtype=bool)
