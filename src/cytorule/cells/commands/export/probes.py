"""Made-up events on which an export is checked: a stand-in for a sample, and probes beside the boundary."""

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.cells.commands.export.checks import BoundModel
from cytorule.cells.model import CellModel
from cytorule.data.channels import channel_key
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Polygon, Region

EVENTS = 1000  # in a stand-in, and of each kind of probe

# A probe lies this far from the boundary, as a share of the way from a kept event to a rejected one: near
# enough to catch a misplaced edge, and far enough that rounding cannot decide its side.
GAP = 1e-3
BISECTIONS = 12  # which find the boundary to within a quarter of that gap

# To find kept events, rejected ones copy values from other events. They copy only from kept events once this
# share is kept. Any sooner, and they would all gather around the same few.
SHARE_TO_COPY_ONLY_KEPT = 0.02

# The search stops when this share of the events is kept, or after this many rounds.
SHARE_TO_STOP = 0.4
MOST_ROUNDS = 100


def stand_in(model: CellModel) -> Sample:
    """Return a sample with every channel that the model reads, spread as in training or around its gates."""
    preprocessing = model.preprocessing
    channels = {channel_key(channel.name): channel for channel in preprocessing.channels}
    landmarks = {  # unscaled values that mark out where each channel's events should lie
        key: scale.inverse(marks)
        for key, scale, marks in zip(channels, preprocessing.scales, model.reference.landmarks, strict=False)
    }
    gates = () if model.parent is None else model.parent.gates
    matrices = () if model.parent is None else model.parent.matrices

    detectors = [name for matrix in matrices for name in matrix.channels]
    if isinstance(preprocessing.compensation, Spillover):
        detectors += preprocessing.compensation.channels
    for gate in gates:
        for axis, values in _corners(gate.region):
            for signal in axis.signals:
                name = signal.name
                if isinstance(signal.compensation, int):
                    name = matrices[signal.compensation].channel_of(name)
                detectors.append(name)
                landmarks[channel_key(name)] = np.append(landmarks.get(channel_key(name), []), values)
    for name in detectors:
        channels.setdefault(channel_key(name), Channel(name))

    rng = np.random.default_rng(0)
    events = np.column_stack([_spread_around(landmarks.get(key, np.zeros(1)), rng) for key in channels])
    return Sample("sample.fcs", tuple(channels.values()), EVENTS, lambda start, stop: events[start:stop])


def _spread_around(landmarks: Floats, rng: np.random.Generator) -> Floats:
    """Return random values, equally many between each landmark and the next, and beyond each end."""
    marks = np.sort(landmarks)
    marks = np.concatenate([[marks[0] - abs(marks[0]) / 2], marks, [marks[-1] + abs(marks[-1]) / 2]])
    return np.interp(rng.uniform(0, len(marks) - 1, EVENTS), np.arange(len(marks)), marks)


def _corners(region: Region) -> list[tuple[Axis, Floats]]:
    """Return each of a region's axes, with unscaled values that mark the region out along it."""
    if isinstance(region, Box):
        corners = []
        for axis, low, high in zip(region.axes, region.low, region.high, strict=True):
            limits = [limit for limit in (low, high) if limit is not None]
            corners.append((axis, np.array(limits or [0.0])))
        return corners
    if isinstance(region, Polygon):
        positions = region.vertices
    elif isinstance(region, Ellipsoid):
        half_widths = np.sqrt(abs(region.limit * region.covariance.diagonal()))
        positions = np.array([region.centre - half_widths, region.centre + half_widths])
    else:
        return []
    return [(axis, axis.scale.inverse(column)) for axis, column in zip(region.axes, positions.T, strict=True)]


def probes(bound: BoundModel) -> Sample:
    """Return events like the sample's, with pairs that lie just inside and just outside the model's boundary."""
    rng = np.random.default_rng(0)
    pool = bound.sample.preview(EVENTS).astype(np.float64)
    pool[~np.isfinite(pool)] = 0
    inner, is_kept = _mostly_kept(bound, pool, rng)
    # Giving an event random values in about half of its channels usually takes it outside.
    outer = np.where(_coin_flips(pool, rng), inner, rng.permuted(pool, axis=0))

    # Bisect the line from each kept event to its rejected partner.
    crosses = is_kept & ~bound.keeps(outer)
    start, way = inner[crosses], (outer - inner)[crosses]
    shares = np.zeros((len(start), 1))
    for step in 0.5 ** np.arange(1, BISECTIONS + 1):
        still_kept = bound.keeps(start + (shares + step) * way)
        shares[still_kept] += step
    just_inside = start + (shares - GAP).clip(0, 1) * way
    just_outside = start + (shares + GAP).clip(0, 1) * way
    return bound.sample.holding(np.concatenate([inner, outer, just_inside, just_outside]))


def _mostly_kept(bound: BoundModel, pool: Floats, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """Return events of which many are kept, however few of `pool` were, and which those are.

    In each round every event tries the values of another in about half of its channels, and holds on to them
    unless they take it further from being kept.
    """
    events, progress = pool.copy(), _progress(bound, pool)
    for _ in range(MOST_ROUNDS):
        is_kept = np.isinf(progress)
        if is_kept.mean() > SHARE_TO_STOP:
            break
        if is_kept.mean() > SHARE_TO_COPY_ONLY_KEPT:
            sources = events[is_kept]
        else:
            better_half = events[np.argsort(progress)[len(pool) // 2 :]]
            sources = np.concatenate([better_half, pool])
        trial = np.where(_coin_flips(pool, rng), sources[rng.integers(len(sources), size=len(pool))], events)
        trial_progress = _progress(bound, trial)
        better = trial_progress >= progress
        events[better], progress[better] = trial[better], trial_progress[better]
    return events, np.isinf(progress)


def _progress(bound: BoundModel, events: Floats) -> Floats:
    """Return how near each event is to being kept, which is infinite once it is.

    Otherwise it is the number of parent gates passed, less a fraction that grows as the score falls short.
    """
    passed = bound.gate_masks(events)
    shortfall = np.maximum(bound.model.cutoff - bound.scores(events), 0)
    is_kept = passed[-1] & (shortfall == 0)
    return np.where(is_kept, np.inf, np.sum(passed, axis=0) - shortfall / (1 + shortfall))


def _coin_flips(events: Floats, rng: np.random.Generator) -> Mask:
    return rng.integers(2, size=events.shape, dtype=bool)
