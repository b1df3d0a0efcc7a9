"""How far the plots of an export must reach, so that its vertices lie on them and few events lie beyond."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.data.sample import Channel, Sample, is_time
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.grid import STEPS
from cytorule.gating.geometry.regions import Box, Ellipsoid, Polygon
from cytorule.gating.geometry.scales import AxisScale, scaled
from cytorule.gating.geometry.tracing import clipped, outline
from cytorule.gating.population import Gate, Population
from cytorule.gating.writing.portable import Ranges, Source
from cytorule.preprocessing.channel_kinds import is_scatter
from cytorule.preprocessing.scales import Arcsinh, Corrected, Linear, Log

# The outermost landmarks leave out 0.5% of the training cells at each end. A plot reaches further by this share
# of the distance between them, which is a standard deviation or more.
MARGIN = 0.25

# A few stray events must not squeeze all the others into a corner of a plot that piles them on its edges anyway.
MOST_NEGATIVE = 0.02  # as a share of the plot's top, unless training cells lay lower
MOST_STRETCH = 2

BEYOND_PILE = 4  # users zoom in on their plots, but seldom by more than this

# A polygon that must not take in the events piled on an edge of its plot stops this share of the plot short of it.
CLEAR_OF_PILE = 0.02

USUAL_COFACTOR = 1e-3  # as a share of the top, for a fluorescence channel that the model has no scale for


class Extents:
    """The range and scale of each axis of some gates.

    `landmarks` holds, for the model's own axes, positions that span its training cells. The first `drawn` gates
    are the user's, whose polygons must fit on the plots. Later polygons are cut off at the plots' edges.
    """

    def __init__(
        self, population: Population, sample: Sample, landmarks: Mapping[Axis, Floats], *, drawn: int
    ):
        self._population, self._drawn = population, drawn
        weights = population.signals_in(sample).weights
        channels = {signal: sample.channels[each.argmax()] for signal, each in weights.items()}
        self._tops: dict[Source, float] = {signal: _top(channel) for signal, channel in channels.items()}
        self.scales: dict[Source, AxisScale] = {}
        self._ranges: dict[Source, tuple[float, float]] = {}
        for axis, positions in landmarks.items():
            self._ranges[axis.source] = _around_training(axis, channels[axis.signals[0]], positions)
            self.scales[axis.source] = _plain(axis.scale)
        for number, gate in enumerate(population.gates):
            for axis, values in _marks(gate):
                if axis.source not in self._ranges:
                    channel = channels[axis.signals[0]]
                    top = _top(channel) if isinstance(axis.source, Signal) else 0
                    top = top or float(np.abs(values).max(initial=0)) or 1.0
                    self._ranges[axis.source] = (0.0, top)
                    self.scales[axis.source] = _usual_scale(axis, channel, top)
                if isinstance(gate.region, Box):
                    self._make_room_for_limits(axis.source, values)
                elif number < drawn:
                    self._widen(axis.source, values)

    def _make_room_for_limits(self, source: Source, limits: Floats) -> None:
        """A limit on or beyond the edge of a plot would take in every event that is piled there."""
        low, high = self._ranges[source]
        near = limits[(2 * low - high < limits) & (limits < 2 * high - low)]
        room = 1e-4 * (high - low)
        self._widen(source, np.concatenate([near - room, near + room]))

    def _widen(self, source: Source, values: Floats) -> None:
        low, high = self._ranges[source]
        self._ranges[source] = float(values.min(initial=low)), float(values.max(initial=high))

    def ranges(self, sample: Sample | None, *, piled: bool) -> Ranges:
        """Return the ranges, widened for the events of a sample that the gates keep.

        If the program has the outliers `piled` on the edges of its plots, the ranges need not reach them all.
        """
        ranges = dict(self._ranges)
        if sample is None:
            return ranges if piled else self._generous()
        keeps = self._population.bind(sample)
        for block in sample.blocks():
            for source, values in self._population.values_in(sample, block[keeps(block)]).items():
                values = values[np.isfinite(values)]
                if piled:
                    low, high = self._ranges[source]
                    values = values.clip(min(MOST_STRETCH * low, -MOST_NEGATIVE * high), MOST_STRETCH * high)
                low, high = ranges[source]
                # Some readers leave out the events on a polygon's upper and right edges.
                beyond = 1e-6 * (high - low)
                ranges[source] = (
                    float((values - beyond).min(initial=low)),
                    float((values + beyond).max(initial=high)),
                )
        return ranges

    def clear_of_piles(self, ranges: Ranges) -> tuple[Population, Ranges]:
        """Return the gates and wider ranges, such that no learnt polygon gains the events that lie off a plot.

        Those are piled on the plot's edge. Where a slanted side crosses that edge, the pile brings in events that
        lie outside the polygon. The polygon then ends at its range, and the plot goes on a little further.
        """
        gates, wider = list(self._population.gates), dict(ranges)
        for number, gate in enumerate(gates):
            polygon = gate.region
            if number < self._drawn or not isinstance(polygon, Polygon):
                continue
            box = np.array([scaled(axis.scale, np.array(ranges[axis.source])) for axis in polygon.axes])
            cuts = np.array([[-np.inf, np.inf]] * 2)
            for (across, axis), end in product(enumerate(polygon.axes), (0, 1)):
                if self._can_lie_beyond(axis, ranges, end) and _narrows_beyond(polygon, box, across, end):
                    cuts[across, end] = box[across, end]
                    edge = box[across, end] + CLEAR_OF_PILE * (box[across, end] - box[across, 1 - end])
                    ends = [*wider[axis.source], float(axis.scale.inverse(np.array([edge]))[0])]
                    wider[axis.source] = min(ends), max(ends)
            gates[number] = replace(gate, region=replace(polygon, vertices=clipped(polygon.vertices, cuts)))
        return replace(self._population, gates=tuple(gates)), wider

    def _can_lie_beyond(self, axis: Axis, ranges: Ranges, end: int) -> bool:
        """Say whether events can lie below (0) or above (1) a range. They cannot where the instrument's ends."""
        low, high = ranges[axis.source]
        if end:
            return not 0 < self._tops.get(axis.source, 0) <= high
        return not isinstance(axis.scale, Log) and not (isinstance(axis.scale, Linear) and low == 0)

    def _generous(self) -> Ranges:
        """Return ranges for unseen events, which must also reach those that a gate's own axis piles on its edges."""
        ranges = {
            source: (min(low, MOST_STRETCH * low), high) for source, (low, high) in self._ranges.items()
        }
        for axis in (axis for gate in self._population.gates for axis in gate.axes):
            low, high = ranges[axis.source]
            if axis.high is not None:
                high = max(high, BEYOND_PILE * axis.high)
            may_be_negative = not isinstance(axis.scale, Log) or axis.signals[0].compensation != "none"
            if axis.low is not None and may_be_negative:
                low = min(low, -high / BEYOND_PILE)
            ranges[axis.source] = low, high
        return ranges


def _narrows_beyond(polygon: Polygon, box: Floats, across: int, end: int) -> bool:
    """Say whether a point that a polygon holds on one side of `box` (axes x 2) leaves it on moving straight out."""
    scale = polygon.axes[across].scale
    side, opposite = scale.inverse(box[across, [end, 1 - end]])
    far = scaled(scale, np.array([side + BEYOND_PILE * (side - opposite)]))[0]
    along = np.linspace(box[1 - across, 0], box[1 - across, 1], STEPS)
    on_side, far_out = (
        polygon.contains([along, np.full(STEPS, place)] if across else [np.full(STEPS, place), along])
        for place in (box[across, end], far)
    )
    return bool((on_side & ~far_out).any())


def _plain(scale: AxisScale) -> AxisScale:
    return scale.base if isinstance(scale, Corrected) else scale


def _top(channel: Channel) -> float:
    """Return the value at the top of a channel's range, or 0 if it declares none."""
    return float(channel.scale_values(np.array(channel.range or 0)))


def _around_training(axis: Axis, channel: Channel, landmarks: Floats) -> tuple[float, float]:
    first, last = landmarks.min(), landmarks.max()
    margin = MARGIN * (last - first) or 1.0
    low, lowest, highest, high = axis.scale.inverse(np.array([first - margin, first, last, last + margin]))
    scale, top = _plain(axis.scale), _top(channel)
    if isinstance(scale, Log):
        low = scale.floor
    elif isinstance(scale, Linear) and top and lowest >= 0:  # such as scatter, whose plot starts at 0
        low = 0.0
    elif not isinstance(scale, Linear):
        low = min(low, 0.0)
    if highest <= top < MOST_STRETCH * high:  # the plot ends where the instrument's does, if that is near
        high = top
    elif top < highest < MOST_STRETCH * top:  # compensation can raise saturated events above it
        high = 1.01 * highest
    return float(low), float(high)


def _marks(gate: Gate) -> list[tuple[Axis, Floats]]:
    """Return each axis of a gate, with the unscaled values that mark out the gate and its plot."""
    region = gate.region
    if isinstance(region, Box):
        columns = [
            np.array([limit for limit in limits if limit is not None])
            for limits in zip(region.low, region.high, strict=True)
        ]
    elif isinstance(region, Polygon | Ellipsoid) and len(region.axes) == 2:
        columns = []
        for axis, positions in zip(region.axes, outline(region).T, strict=True):
            edges = [edge for edge in (axis.low, axis.high) if edge is not None]
            columns.append(np.array(edges) if len(edges) == 2 else axis.scale.inverse(positions))
    else:
        columns = [np.empty(0) for _ in gate.axes]
    return list(zip(gate.axes, columns, strict=True))


def _usual_scale(axis: Axis, channel: Channel, top: float) -> AxisScale:
    if channel.decades:
        return Log(channel.offset)
    is_linear = is_scatter(channel) or is_time(channel.name) or not channel.range
    return Linear() if is_linear or not isinstance(axis.source, Signal) else Arcsinh(USUAL_COFACTOR * top)
