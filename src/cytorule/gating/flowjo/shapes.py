"""Read the rectangles, polygons and ellipses of a workspace.

FlowJo stores vertices unscaled and joins them with lines that are straight on the scales shown. It piles
events that are off scale on the edge of the plot, where a gate that reaches the edge takes them in.
"""

import numpy as np

from cytorule.arrays import Floats
from cytorule.gating.flowjo.plots import PLOT_SIZE, PlotAxis, Plots
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Interval, Polygon, Shape
from cytorule.gating.geometry.scales import Biex, scaled
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, GATING, Element, child, kind, number, text
from cytorule.preprocessing.scales import Log

CURLY_QUADRANT = "CurlyQuad"

# FlowJo does not store or publish the bend of a curly quadrant. At d of the plot's 256 steps from the centre,
# an arm is taken to have moved by BEND * d ** BEND_POWER steps. The GateLab project fitted these numbers to 44
# counts stored by FlowJo, and reports that they meet each to within 0.6% of its parent.
BEND, BEND_POWER = 0.012, 1.5
ARM_POINTS = 64


def read_shape(element: Element, plots: Plots) -> Shape:
    """Return the shape that the child of a <Gate> element describes."""
    if kind(element) not in ("RectangleGate", "PolygonGate", "EllipsoidGate", CURLY_QUADRANT):
        raise ValueError(f"a {kind(element)} is not supported; redraw it as a rectangle, polygon or ellipse")
    dimensions = list(element.iterchildren(GATING + "dimension"))
    names = _channel_names(element)
    if number(element, "percentX", 0) or number(element, "percentY", 0):
        raise ValueError("a gate placed by percentile is not supported; redraw it at fixed values")
    if kind(element) == "RectangleGate":
        intervals = [_interval(each, name, plots) for each, name in zip(dimensions, names, strict=True)]
        return Box.between(intervals, include_top_edge=True)
    if len(names) != 2:
        raise ValueError(f"a {kind(element)} needs two dimensions")
    plot_axes = [plots.axis(name) for name in names]
    if kind(element) == "EllipsoidGate":
        return _ellipse(element, plot_axes)
    if kind(element) == CURLY_QUADRANT:
        return _curly_quadrant(dimensions, plot_axes)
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
    axes = tuple(plot.axis for plot in plot_axes)
    has_edges = all(axis.low is not None for axis in axes)  # a time axis has none until it is put on a clock
    steps = int(number(element, "gateResolution", 0)) if has_edges else 0
    positions = []
    for plot, coordinates in zip(plot_axes, elements.vertices(element).T, strict=True):
        values, scale = plot.unit * coordinates, plot.axis.scale
        if steps and isinstance(scale, Log):  # on the grid, a vertex under the floor stays there if it can
            positions.append(np.log10(np.where(values > 0, values, scale.floor)))
        else:
            positions.append(scaled(scale, values))
    return Polygon(axes, np.column_stack(positions), steps)


def _plot_frame(plot_axes: list[PlotAxis], shape: str) -> Floats:
    """Return the position of each axis's lower edge, and in a second row the length of each axis."""
    rulers = [plot.ruler for plot in plot_axes if plot.ruler is not None]
    if len(rulers) != 2:
        raise ValueError(f"its {shape} is drawn on an axis without a range")
    return np.array([(ruler.start, ruler.span) for ruler in rulers]).T


def _curly_quadrant(dimensions: list[Element], plot_axes: list[PlotAxis]) -> Polygon:
    """Return one of the four parts of a cross whose upper arm bends right, and whose right arm bends up."""
    _, span = _plot_frame(plot_axes, "curly quadrant")
    limits = np.array([elements.limits(dimension) for dimension in dimensions])
    if (np.isfinite(limits).sum(axis=1) != 1).any():
        raise ValueError("a curly quadrant needs one limit on each axis")
    is_right, is_upper = np.isfinite(limits[:, 0])
    pairs = zip(plot_axes, limits[np.isfinite(limits)], strict=True)
    centre = np.concatenate([plot.axis.place(np.array([plot.unit * limit])) for plot, limit in pairs])

    along = 2 * PLOT_SIZE * np.linspace(0, 1, ARM_POINTS) ** 2  # closest together where the arm bends most
    bent = np.column_stack([along, BEND * along**BEND_POWER])
    straight = np.array([[0, 0], [-along[-1], 0]])
    level = bent if is_right else straight
    upright = (bent if is_upper else straight)[:, ::-1]
    outline = np.vstack([level, level[-1] + upright[-1], upright[:0:-1]])
    return Polygon(tuple(plot.axis for plot in plot_axes), centre + span * outline / PLOT_SIZE)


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
    start, span = _plot_frame(plot_axes, "ellipse")
    covariance = (short_squared * np.eye(2) + np.outer(to_focus, to_focus)) * np.outer(span, span)
    return Ellipsoid(tuple(plot.axis for plot in plot_axes), start + span * centre, covariance, 1.0)
