"""Choose the axes of a workspace that we write: linear, log or biexponential, as in users' own."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.sample import Sample
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.grid import STEPS, Grid
from cytorule.gating.geometry.regions import Polygon
from cytorule.gating.geometry.scales import AxisScale, Biex, Hyperlog
from cytorule.gating.population import Population
from cytorule.gating.writing.portable import Ranges, Source, has_outline
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

MOST_LOG_DECADES = 12  # Gating-ML's log scale has no floor, and a plot must start somewhere

# FlowJo's usual biexponential scale has this width basis. It is close to an arcsinh whose cofactor is this
# many times the value at which its positive decades start.
WIDTH_BASIS, COFACTOR_UNITS = -100.0, 30
FEWEST_DECADES, MOST_DECADES = 2.5, 8.0
MOST_EXTRA_DECADES = 1.0  # the most negative decades that FlowJo's own dialog offers

# On the grid, an edge that is parallel to an axis moves to the nearest border between steps. So the plot is
# tried with its lower edge moved out by each of these numbers of steps, to put borders where such edges are.
SHIFTS = np.arange(0, 4, 1 / 8)


def choose_plots(
    population: Population,
    sample: Sample,
    ranges: Ranges,
    scales: Mapping[Source, AxisScale],
    steps: int = STEPS,
) -> dict[Source, Axis]:
    """Return the one axis on which to show each of the gates' channels.

    A channel keeps its axis from FlowJo if all of its polygons share that. Any other gets one that covers its
    range, and is like that of the last polygon drawn on it, or else like its entry in `scales`.
    """
    drawn = [axis for gate in population.gates if has_outline(gate) for axis in gate.axes]
    plots = {}
    for source in dict.fromkeys(axis.source for gate in population.gates for axis in gate.axes):
        own = [axis for axis in drawn if axis.source == source]
        like = own[-1] if own else Axis(source, scales.get(source, Linear()))
        # We divide values by their $PnG gain and FlowJo does not. Only its linear scale has a setting to do so.
        if gain_of(sample, source) != 1 and not isinstance(like.scale, Linear):
            like = Axis(source)
        if set(own) == {like} and None not in (like.low, like.high) and not isinstance(like.scale, Hyperlog):
            plots[source] = like
        else:
            plots[source] = _aligned(like, *ranges[source], _level_edges(population, source), steps)
    return plots


def gain_of(sample: Sample, source: Source) -> float:
    name = Axis(source).signals[0].name
    return next((channel.gain for channel in sample.channels if channel.name == name), 1.0)


def _level_edges(population: Population, source: Source) -> Floats:
    """Return the values at which polygons have an edge that does not move along this axis."""
    values = [np.empty(0)]
    for region in (gate.region for gate in population.gates if isinstance(gate.region, Polygon)):
        for axis, column in zip(region.axes, region.vertices.T, strict=True):
            if axis.source == source:
                values.append(axis.scale.inverse(column[np.isclose(column, np.roll(column, 1), rtol=1e-9)]))
    return np.concatenate(values)


def _aligned(like: Axis, low: float, high: float, edges: Floats, steps: int) -> Axis:
    """Return the plot from `low` to `high` on which the borders between steps come nearest to `edges`."""
    edges = edges[(low < edges) & (edges < high)]

    def misfit(plot: Axis) -> float:
        grid = Grid(plot, steps)
        places = grid.coordinates(plot.place(edges)) + grid.rounding
        return float(np.abs(places - places.round()).max(initial=0))

    shifts: Sequence[float] = SHIFTS.tolist() if len(edges) else [0.0]
    return min((_plot(like, low, high, shift / steps) for shift in shifts), key=misfit)


def _plot(like: Axis, low: float, high: float, margin: float) -> Axis:
    """Return an axis that covers the range, and a share `margin` more below it."""
    high = max(high, -low) or 1.0  # so that at least half of the plot is positive
    match like.scale:
        case Linear():
            return Axis(like.source, Linear(), low - margin * (high - low), high)
        case Log(floor):
            low = max(like.low or floor, high * 10.0**-MOST_LOG_DECADES)
            high = max(high, 10 * low)
            low *= (low / high) ** margin
            return Axis(like.source, Log(low), low, high)
        case Arcsinh(cofactor):
            pass
        case Logicle() | Hyperlog() | Biex():
            cofactor = abs(float(like.scale.inverse(np.zeros(1))[0])) / 3
    return biexponential(like.source, low, high, cofactor, margin)


def biexponential(source: Source, low: float, high: float, cofactor: float, margin: float = 0) -> Axis:
    """Return a biexponential axis that is like an arcsinh, ends at `high` and reaches `low` if it can."""
    decades = math.log10(high * COFACTOR_UNITS / max(cofactor, 1e-30))
    decades = round(min(max(decades, FEWEST_DECADES), MOST_DECADES), 2)
    # Add negative decades, and where those do not suffice widen the linear part.
    extra = 0.0
    while Biex(high, WIDTH_BASIS, decades, extra).inverse(np.zeros(1))[0] > low:
        if extra < MOST_EXTRA_DECADES:
            extra += 0.25
        elif decades > FEWEST_DECADES:
            decades -= 0.25
        else:
            break
    extra += margin * (decades + extra)
    # The scale's table ends a little short of its top, so the top is raised to make up for that.
    shortfall = Biex(1.0, WIDTH_BASIS, decades, extra).inverse(np.ones(1))[0]
    scale = Biex(float(high / shortfall), WIDTH_BASIS, decades, extra)
    return Axis(source, scale, *scale.inverse(np.array([0.0, 1.0])).tolist())
