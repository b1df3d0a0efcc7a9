"""Drawn gates, moved into today's units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Polygon, Shape
from cytorule.gating.geometry.scales import scaled
from cytorule.gating.geometry.tracing import outline
from cytorule.numerics.broken_lines import needed_knots
from cytorule.preprocessing.scales import Corrected, Log, Scale
from cytorule.wording import listing

# A moved polygon's edges curve. They are followed at this many points, and drawn to this share of the gate's size.
EDGE_POINTS = 32
TOLERANCE = 0.003

Move = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Drift:
    """One channel's scale in training and today. Call it for today's reading of unscaled training values."""

    training: Scale
    today: Scale

    def __call__(self, values: Floats) -> Floats:
        moved = self.today.inverse(self.training.forward(values))
        if isinstance(self.training, Log):  # which cannot tell apart the values under its floor
            moved *= np.minimum(values / self.training.floor, 1)
        return moved


def moved_parent(parent: Population, drifts: Mapping[Signal, Drift]) -> Population:
    """Return the gates that hold the same cells today. An axis with no drift, such as time, stays as it is."""
    gates = [
        gate if isinstance(gate.region, Boolean) else replace(gate, region=_moved(gate.region, drifts))
        for gate in parent.gates
    ]
    return replace(parent, gates=tuple(gates))


def _moved(shape: Shape, drifts: Mapping[Signal, Drift]) -> Shape:
    if not any(axis.source in drifts for axis in shape.axes):
        return shape
    moves = [_along(axis, drifts) for axis in shape.axes]
    if isinstance(shape, Box):
        low, high = (
            tuple(
                None if limit is None else float(move(np.array([limit]))[0])
                for move, limit in zip(moves, limits, strict=True)
            )
            for limits in (shape.low, shape.high)
        )
        return Box(shape.axes, low, high)
    if isinstance(shape, Ellipsoid):  # it stays one, and reaches as far as its moved ends along each axis
        reach = np.sqrt(shape.covariance.diagonal() * (shape.limit or 1))
        ends = _each(moves, np.array([shape.centre - reach, shape.centre + reach]))
        stretch = (ends[1] - ends[0]) / (2 * reach)
        return replace(
            shape, centre=ends.mean(axis=0), covariance=shape.covariance * np.outer(stretch, stretch)
        )
    size = np.maximum(np.ptp(_each(moves, shape.vertices), axis=0), 1e-100)
    edges = [_each(moves, np.linspace(start, end, EDGE_POINTS)) for start, end in _edges(shape)]
    corners = [edge[needed_knots(edge / size, TOLERANCE)[:-1]] for edge in edges]
    return Polygon(shape.axes, np.concatenate(corners))


def _along(axis: Axis, drifts: Mapping[Signal, Drift]) -> Move:
    """Return the move of positions on an axis. A point on its edge stays, as off-scale events are piled there."""
    if not isinstance(axis.source, Signal) or axis.source not in drifts:
        return lambda positions: positions
    drift = drifts[axis.source]
    low, high = axis.place(np.array([-1e30, 1e30]))

    def move(positions: Floats) -> Floats:
        moved = scaled(axis.scale, drift(axis.scale.inverse(positions)))
        return np.where(positions <= low, positions, np.where(positions >= high, positions, moved))

    return move


def _each(moves: list[Move], points: Floats) -> Floats:
    return np.column_stack([move(column) for move, column in zip(moves, points.T, strict=True)])


def _edges(polygon: Polygon) -> list[tuple[Floats, Floats]]:
    return list(zip(polygon.vertices, np.roll(polygon.vertices, -1, axis=0), strict=True))


def on_plain_scales(shape: Shape) -> Shape:
    """Return a shape that holds the same events without any corrected scale, which no gate file has, or refuse."""
    scales = {j: axis.scale for j, axis in enumerate(shape.axes) if isinstance(axis.scale, Corrected)}
    if not scales or isinstance(shape, Box):
        return shape
    axes = tuple(
        replace(axis, scale=scales[j].base) if j in scales else axis for j, axis in enumerate(shape.axes)
    )
    if isinstance(shape, Polygon):
        vertices = np.concatenate([_cut_at_knots(start, end, scales) for start, end in _edges(shape)])
        for j, scale in scales.items():
            vertices[:, j] = scale.to_base(vertices[:, j])
        return Polygon(axes, vertices)
    bent = [axes[j].signals[0].name for j, scale in scales.items() if not scale.is_straight]
    if not bent:
        centre, stretch = shape.centre.copy(), np.ones(len(axes))
        for j, scale in scales.items():
            stretch[j] = np.ptp(scale.today) / np.ptp(scale.training)
            centre[j] = scale.today[0] + stretch[j] * (centre[j] - scale.training[0])
        return Ellipsoid(axes, centre, shape.covariance * np.outer(stretch, stretch), shape.limit)
    if len(axes) == 2:
        return on_plain_scales(Polygon(shape.axes, outline(shape)))
    raise CytoruleError(
        f"Calibration moved the dim and the bright cells of {listing(bent, 4)} by different amounts, which bends "
        "this rule's boundary, and no gate on more than two channels can follow that.",
        code="cannot_export",
        parameter="to",
    )


def _cut_at_knots(start: Floats, end: Floats, scales: Mapping[int, Corrected]) -> Floats:
    """Return an edge's start, and the points where it passes a knot. Between those it stays straight."""
    shares = [0.0]
    for j, scale in scales.items():
        low, high = sorted([start[j], end[j]])
        shares += [
            (knot - start[j]) / (end[j] - start[j]) for knot in scale.training[1:-1] if low < knot < high
        ]
    return start + np.unique(shares)[:, None] * (end - start)
