"""Gates for other programs, whose meaning does not depend on the axes on which those programs show them."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError
from cytorule.gating.geometry.axes import Axis, Ratio, Signal
from cytorule.gating.geometry.regions import Ellipsoid, Polygon
from cytorule.gating.geometry.scales import AxisScale, Biex, scaled
from cytorule.gating.geometry.tracing import traced
from cytorule.gating.population import Gate
from cytorule.preprocessing.scales import Arcsinh, Log

# A log scale puts every low value at its floor. A vertex this far under the floor takes those events in.
UNDER_FLOOR = 1e-12

Source = Signal | Ratio
Ranges = Mapping[Source, tuple[float, float]]  # the least and greatest unscaled value that matter
Scales = Mapping[Source, AxisScale]  # that a plot of each should be like
Plots = Mapping[Source, Axis]  # the axis on which each is shown, with both of its edges


def has_outline(gate: Gate) -> bool:
    """Say whether a gate is a polygon or an ellipse, whose shape depends on its scales."""
    return isinstance(gate.region, Polygon | Ellipsoid) and len(gate.axes) == 2


def portable(gate: Gate, plots: Plots, ranges: Ranges, *, steps: int = 0, by_hand: bool = False) -> Gate:
    """Return a polygon or an ellipse as a polygon in unscaled values, and any other gate as it is.

    The options are those of `tracing.traced`.
    """
    if not (has_outline(gate) and isinstance(gate.region, Polygon | Ellipsoid)):
        return gate
    axes = [plots[axis.source] for axis in gate.axes]
    reach = np.array([[*ranges[axis.source], axis.low, axis.high] for axis in axes], dtype=np.float64)
    reach = np.column_stack([reach.min(axis=1), reach.max(axis=1)])
    vertices = traced(gate.region, axes, reach, steps=steps, by_hand=by_hand)
    if len(vertices) < 3:
        raise CytoruleError(f"Gate '{gate.name}' lies wholly off the plot.", code="cannot_export")
    return replace(gate, region=Polygon(tuple(Axis(axis.source) for axis in axes), vertices))


def standard_axis(axis: Axis, ranges: Ranges) -> Axis:
    """Return the nearest axis that Gating-ML has and all of its readers understand alike.

    Only a log scale keeps an edge. Some readers ignore it, so where events lie far below, an arcsinh serves instead.
    """
    scale = axis.scale
    if isinstance(scale, Log):
        floor = axis.low or scale.floor
        if axis.low is not None and ranges[axis.source][0] < floor / 2:
            return Axis(axis.source, Arcsinh(floor))
        return Axis(axis.source, scale, axis.low)
    return Axis(axis.source, scale.logicle() if isinstance(scale, Biex) else scale)


def joined(gate: Gate, axes: Mapping[Source, Axis]) -> Gate:
    """Return a `portable` gate as it is read by a program that joins its vertices on these axes."""
    if not isinstance(gate.region, Polygon):
        return gate
    own = tuple(axes[axis.source] for axis in gate.axes)
    columns = [_positions(axis, values) for axis, values in zip(own, gate.region.vertices.T, strict=True)]
    return replace(gate, region=Polygon(own, np.column_stack(columns)))


def in_values(gate: Gate) -> Gate:
    """Undo `joined`."""
    if not isinstance(gate.region, Polygon):
        return gate
    columns = [axis.scale.inverse(each) for axis, each in zip(gate.axes, gate.region.vertices.T, strict=True)]
    return replace(
        gate, region=Polygon(tuple(Axis(axis.source) for axis in gate.axes), np.column_stack(columns))
    )


def _positions(axis: Axis, values: Floats) -> Floats:
    positions = scaled(axis.scale, values)
    if isinstance(axis.scale, Log):
        return positions - UNDER_FLOOR * (values <= max(axis.scale.floor, axis.low or 0))
    return positions
