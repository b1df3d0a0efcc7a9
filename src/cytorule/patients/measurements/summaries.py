"""Reduce one file to its features in a single pass over blocks of events."""

from dataclasses import dataclass, field

import numpy as np

from cytorule.arrays import Floats, Values
from cytorule.data.sample import Sample
from cytorule.numerics import discriminant
from cytorule.patients.measurements.features import PAPER_KINDS, QUANTILES
from cytorule.patients.measurements.sketches import Sketch, sketch
from cytorule.patients.model import Tube
from cytorule.preprocessing.pipeline import Binding
from cytorule.qc.channel_health import Health

KEPT_EVENTS = 60_000  # at most, evenly spaced, for quantiles, correlations and the sketch
PROBED_EVENTS = 2_000  # the same, for the channels' health


@dataclass(frozen=True, eq=False)
class Summary:
    """One file. `values` follows `naming.tube_features`; nothing is measured on fewer than two events."""

    events: int  # in the parent gate, with finite values
    not_finite: int = 0
    values: Floats = field(default_factory=lambda: np.empty(0))
    spread: Floats = field(default_factory=lambda: np.empty(0))
    health: Health | None = None
    sketch: Sketch | None = None


class _Spaced:
    """Keeps every k-th row of a stream, doubling k whenever more than `most` rows would be held."""

    def __init__(self, most: int) -> None:
        self._most, self._step, self._seen = most, 1, 0
        self._parts: list[Values] = []

    def add(self, rows: Values) -> None:
        while self._seen + len(rows) > self._most * self._step:
            self._step *= 2
            self._parts = [self.rows()[::2]] if self._parts else []
        self._parts.append(np.ascontiguousarray(rows[-self._seen % self._step :: self._step]))
        self._seen += len(rows)

    def rows(self) -> Values:
        return self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)


class _Moments:
    """Sums and sums of squares about the first event, so that no digits cancel."""

    def __init__(self, binding: Binding) -> None:
        self._binding, width = binding, len(binding.columns)
        self.count, self._origin, self._sums = 0, np.zeros(width), np.zeros((2, width))

    def add(self, raw: Values) -> bool:
        """Take in a block, unless it holds a value that is not finite."""
        if len(raw) == 0:
            return True
        origin = self._origin if self.count else self._binding.scaled(raw[:1])[0]
        sums = self._binding.totals(raw, origin)
        if not np.isfinite(sums).all():
            return False
        self.count, self._origin, self._sums = self.count + len(raw), origin, self._sums + sums
        return True

    def mean_and_sd(self) -> tuple[Floats, Floats]:
        shift = self._sums[0] / self.count
        scatter = np.maximum(self._sums[1] - self._sums[0] * shift, 0)
        return self._origin + shift, np.sqrt(scatter / (self.count - 1))


def summarise(sample: Sample, tube: Tube, kinds: tuple[str, ...], *, health: bool = True) -> Summary:
    """Return the features of `kinds`, on compensated and scaled values. Means and SDs use every event."""
    binding = tube.preprocessing.bind(sample)
    inside = tube.parent.bind(sample) if tube.parent else None
    moments, not_finite = _Moments(binding), 0
    detailed = bool(set(kinds) - set(PAPER_KINDS))
    kept, probe = _Spaced(KEPT_EVENTS), _Spaced(PROBED_EVENTS)
    for block in sample.blocks():
        raw = block[inside(block)] if inside else block
        if not moments.add(raw):
            finite = (np.abs(binding.scaled(raw)) < 1e100).all(axis=1)
            not_finite += len(raw) - int(finite.sum())
            raw = raw[finite]
            moments.add(raw)
        if detailed:
            kept.add(raw)
        if health:
            probe.add(raw)
    if moments.count < 2:
        return Summary(moments.count, not_finite)
    mean, sd = moments.mean_and_sd()
    events = binding.scaled(kept.rows()) if detailed else np.empty((0, len(sd)))
    return Summary(
        moments.count,
        not_finite,
        _features(kinds, mean, sd, events),
        sd,
        Health.of(probe.rows()[:, binding.columns], binding.scaled(probe.rows())) if health else None,
        sketch(events, sd) if "rare" in kinds else None,
    )


def _features(kinds: tuple[str, ...], mean: Floats, sd: Floats, events: Floats) -> Floats:
    by_marker = [values for kind, values in (("mean", mean), ("sd", sd)) if kind in kinds]
    if "quantiles" in kinds:
        ordered = events.T.copy()
        ordered.sort(axis=1)
        below, part = np.divmod(np.array(QUANTILES) * (ordered.shape[1] - 1), 1)
        lower, upper = ordered[:, below.astype(int)], ordered[:, below.astype(int) + 1]
        by_marker += list((lower + part * (upper - lower)).T)
    values = np.array(by_marker).T.ravel()
    return np.append(values, _correlations(events)) if "correlations" in kinds else values


def _correlations(events: Floats) -> Floats:
    """Return Pearson's r for each pair of channels; 0 where one is constant."""
    scatter = discriminant.moments(events, np.zeros(len(events), np.int64), 1).scatters[0]
    size = np.sqrt(np.maximum(np.diag(scatter), 1e-100))
    return (scatter / np.outer(size, size))[np.triu_indices(len(size), 1)]
