"""Read the rectangles, polygons and ellipses of a workspace.

FlowJo stores vertices unscaled and joins them with lines that are straight on the scales shown. It piles
events that are off scale on the edge of the plot, where a gate that reaches the edge takes them in.
"""

import numpy as np

from cytorule.gating.flowjo.plots import PLOT_SIZE, PlotAxis, Plots
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Interval, Polygon, Shape
from cytorule.gating.geometry.scales import Biex, scaled
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, GATING, Element, child, kind, number, text


def read_shape(element: Element, plots: Plots) -> Shape:
    """Return the shape that the child of a <Gate> element describes."""
    if kind(element) not in ("RectangleGate", "PolygonGate", "EllipsoidGate"):
        raise ValueError(f"a {kind(element)} is not supported; redraw it as a rectangle, polygon or ellipse")
    dimensions = list(element.iterchildren(GATING + "dimension"))
    names = _channel_names(element)
    if kind(element) == "RectangleGate":
        if number(element, "percentX", 0) or number(element, "percentY", 0):
            raise ValueError("a gate placed by percentile is not supported; redraw it at fixed values")
        intervals = [_interval(each, name, plots) for each, name in zip(dimensions, names, strict=True)]
        return Box.between(intervals, include_top_edge=True)
    if len(names) != 2:
        raise ValueError(f"a {kind(element)} needs two dimensions")
    plot_axes = [plots.axis(name) for name in names]
    if kind(element) == "EllipsoidGate":
        return _ellipse(element, plot_axes)
    return _polygon(element, plot_axes)


def shown_axes(element: Element, plots: Plots) -> tuple[Axis, ...]:
    """Return the axes of the plot on which a shape was drawn."""
    return tuple(plots.axis_for_range(name).axis for name in _channel_names(element))


def _channel_names(element: Element) -> list[str]:
    dimensions = element.iterchildren(GATING + "dimension")
    return [text(child(dimension, DATA + "fcs-dimension"), DATA + "name") for dimension in dimensions]


def _interval(dimension: Element, name: str, plots: Plots) -> Interval:
    plot = plots.axis_for_range(name)
    axis, unit = plot.axis, plot.unit
    if isinstance(axis.scale, Biex):  # for rectangles, FlowJo does not pile events on the top of this scale
        axis = Axis(axis.source, low=axis.low)
    low, high = unit * elements.limits(dimension)
    return Interval(axis, low, high)


def _polygon(element: Element, plot_axes: list[PlotAxis]) -> Polygon:
    positions = [
        scaled(plot.axis.scale, plot.unit * coordinates)
        for plot, coordinates in zip(plot_axes, elements.vertices(element).T, strict=True)
    ]
    return Polygon(tuple(plot.axis for plot in plot_axes), np.column_stack(positions))


def _ellipse(element: Element, plot_axes: list[PlotAxis]) -> Ellipsoid:
    """FlowJo stores two foci, which are exact, and four handles, of which the farthest ends the long axis.

    With f the vector from the centre to a focus, the half-axes obey short² = long² - |f|², and the ellipse's
    covariance matrix is short² I + f fᵀ.
    """
    foci = elements.vertices(child(element, GATING + "foci")) / PLOT_SIZE
    handles = elements.vertices(child(element, GATING + "edge")) / PLOT_SIZE
    if len(foci) != 2:
        raise ValueError("an ellipse needs two foci")
    centre, to_focus = foci.mean(axis=0), (foci[1] - foci[0]) / 2
    long_squared = ((handles - centre) ** 2).sum(axis=1).max()
    short_squared = long_squared - to_focus @ to_focus
    if not short_squared > 0:
        raise ValueError("its ellipse has no area")
    rulers = [plot.ruler for plot in plot_axes if plot.ruler is not None]
    if len(rulers) != 2:
        raise ValueError("its ellipse is drawn on an axis without a range")
    start, span = np.array([(ruler.start, ruler.span) for ruler in rulers]).T
    covariance = (short_squared * np.eye(2) + np.outer(to_focus, to_focus)) * np.outer(span, span)
    return Ellipsoid(tuple(plot.axis for plot in plot_axes), start + span * centre, covariance, 1.0)
