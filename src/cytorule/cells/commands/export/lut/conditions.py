"""A model as inequalities, each a sum of functions of one compensated channel: all that a table can hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cytorule.arrays import Floats
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.model import CellModel
from cytorule.cells.rules import LinearRule
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Signal
from cytorule.gating.geometry.grid import Grid
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Polygon

ELLIPSE_CORNERS = 256  # an inscribed polygon with this many loses 0.01% of the ellipse's area
# Whole steps of FlowJo's grid lie exactly on a polygon's outline, and belong to it. This much of a step takes
# them in, and no other: on a grid of 1,024, the next lies at least twice as far out.
ON_OUTLINE = 1 / 2048

# A curve takes the two ends of each slot (2 x slots, unscaled), and gives its least value within each slot.
Curve = Callable[[Floats], Floats]
Scaling = Callable[[Floats], Floats]  # from unscaled values to positions on an axis; it never falls
ColumnWeights = tuple[float, ...]  # a compensated channel, as a weight on each column of a file


@dataclass(frozen=True)
class Inequality:
    """It holds if `constant` plus the sum of the terms is above 0. A term is a curve of one compensated channel."""

    name: str
    constant: float
    terms: Sequence[tuple[ColumnWeights, Curve]]


def inequalities(model: CellModel, sample: Sample) -> list[Inequality]:
    """Return inequalities that hold together only for events of `sample` that the model keeps."""
    of_parent = [] if model.parent is None else list(_of_parent(model.parent, sample))
    return [*of_parent, *_of_rule(model, sample)]


def cannot_hold(cause: str) -> CytoruleError:
    """Return the refusal for a model that no table can hold, ending with the route that always works."""
    return CytoruleError(
        f"{cause}; or {command('cells apply')} adds `score` and `keep` channels to an FCS file for any rule.",
        code="cannot_export",
        parameter="to",
    )


def _scaled_ends(scale: Scaling, ends: Floats) -> Floats:
    return scale(ends.ravel()).reshape(ends.shape)


def _weighted(weight: float, scale: Scaling, ends: Floats) -> Floats:
    """The curve of a weight times the scaled value. It is least at one end of a slot."""
    return (weight * _scaled_ends(scale, ends)).min(axis=0)


def _between(low: float | None, high: float | None, scale: Scaling, ends: Floats) -> Floats:
    """The curve that is 0 within a range and -1 outside it. With a constant of 0.5 it rejects what is outside."""
    places = _scaled_ends(scale, ends)
    inside = (places >= (-np.inf if low is None else low)) & (places < (np.inf if high is None else high))
    return np.where(inside.all(axis=0), 0.0, -1.0)


def _height(xs: Floats, ys: Floats, scale: Scaling, ends: Floats) -> Floats:
    """The curve that joins points whose `xs` never fall. It is least at an end of a slot or at one of the points."""
    left, right = np.sort(_scaled_ends(scale, ends), axis=0)
    least = np.minimum(np.interp(left, xs, ys), np.interp(right, xs, ys))
    for x, y in zip(xs, ys, strict=True):
        np.minimum(least, y, out=least, where=(left <= x) & (x <= right))
    return least


def _of_rule(model: CellModel, sample: Sample) -> Iterator[Inequality]:
    binding = model.preprocessing.bind(sample)
    channel_weights = np.zeros((len(binding.weights), len(sample.channels)))
    channel_weights[:, binding.sources] = binding.weights

    def term(channel: int, weight: float) -> tuple[ColumnWeights, Curve]:
        return tuple(channel_weights[channel]), partial(_weighted, weight, binding.scales[channel].forward)

    rule = model.rule
    if isinstance(rule, LinearRule):
        terms = [term(channel, weight) for channel, weight in enumerate(rule.weights)]
        yield Inequality("linear rule", rule.intercept - model.cutoff, terms)
    elif isinstance(rule, GateRule):
        for number, gate in enumerate(rule.gates, 1):
            for weights, intercept in zip(gate.weights, gate.intercepts, strict=True):
                pairs = zip(gate.channels, weights, strict=True)
                terms = [term(channel, weight) for channel, weight in pairs if weight != 0]
                yield Inequality(f"gate {number}", intercept - model.cutoff, terms)
    else:
        raise cannot_hold(
            f"A look-up table adds up one entry a channel, which cannot express this {model.method} rule for "
            f"{len(model.classes)} classes. Fit again with {option('method', 'gates')}, or on two classes with "
            f"{option('method', 'lda')} or {option('method', 'logistic')}"
        )


def _of_parent(population: Population, sample: Sample) -> Iterator[Inequality]:
    """Yield the inequalities of the last gate and of all that it is built on. AND needs none of its own."""
    weights = population.signals_in(sample).weights
    needed = {len(population.gates) - 1}
    for number, gate in reversed(list(enumerate(population.gates))):
        if number not in needed:
            continue
        needed.update(gate.needs)
        if gate.outside:
            raise _unsupported(gate.name, "keeps the outside of a region")
        channels = []
        for axis in gate.axes:
            if not isinstance(axis.source, Signal):
                raise _unsupported(gate.name, "is on a ratio")
            channels.append(tuple(weights[axis.source]))

        region = gate.region
        if isinstance(region, Boolean):
            if region.operation == "or" or region.has_negation:
                raise _unsupported(gate.name, "combines gates with OR or NOT")
        elif isinstance(region, Box):
            terms = [
                (channel, partial(_between, low, high, axis.place))
                for channel, axis, low, high in zip(
                    channels, region.axes, region.low, region.high, strict=True
                )
            ]
            yield Inequality(gate.name, 0.5, terms)
        elif isinstance(region, Polygon) and region.grids:
            in_steps: list[Scaling] = [partial(_steps, grid) for grid in region.grids]
            yield from _of_outline(gate.name, region.corners, in_steps, channels, slack=ON_OUTLINE)
        else:
            places: list[Scaling] = [axis.place for axis in region.axes]
            yield from _of_outline(gate.name, _vertices(gate.name, region), places, channels)


def _steps(grid: Grid, values: Floats) -> Floats:
    return grid.event_steps(grid.axis.place(values))


def _vertices(name: str, region: Polygon | Ellipsoid) -> Floats:
    """Return a polygon's vertices, or those of one just inside an ellipse."""
    if isinstance(region, Polygon):
        return region.vertices
    precision = np.linalg.inv(region.covariance)
    eigenvalues, directions = np.linalg.eigh((precision + precision.T) / 2)
    if len(eigenvalues) > 2 or eigenvalues.min() <= 0:
        raise _unsupported(name, "is not an ellipse on two channels")
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return region.centre + (circle * np.sqrt(region.limit / eigenvalues)) @ directions.T


def _of_outline(
    name: str, vertices: Floats, places: Sequence[Scaling], channels: list[ColumnWeights], slack: float = 0
) -> list[Inequality]:
    """Return a polygon as the space between a floor and a roof, over whichever of its axes allows that."""
    for x, y in ((0, 1), (1, 0)):
        # Cut the outline at its leftmost and rightmost vertices, into two chains that run from left to right.
        ring = np.roll(vertices[:, [x, y]], -vertices[:, x].argmin(), axis=0)
        rightmost = ring[:, 0].argmax()
        floor, roof = ring[: rightmost + 1], np.vstack([ring[rightmost:], ring[:1]])[::-1]
        if np.trapezoid(floor[:, 1], floor[:, 0]) > np.trapezoid(roof[:, 1], roof[:, 0]):
            floor, roof = roof, floor
        (floor_x, floor_y), (roof_x, roof_y) = floor.T, roof.T

        bends_back = (np.diff(floor_x) < 0).any() or (np.diff(roof_x) < 0).any()
        # Compare the heights just beside each vertex, since at an upright edge a chain has no single height.
        corners = np.unique(ring[:, 0])
        beside = corners[:-1] + np.outer([0.01, 0.99], np.diff(corners))
        if bends_back or (np.interp(beside, roof_x, roof_y) < np.interp(beside, floor_x, floor_y)).any():
            continue

        across, up = places[x], places[y]
        left, right = corners[0], np.nextafter(corners[-1], np.inf)  # a polygon includes its right edge
        within_width = [(channels[x], partial(_between, left, right, across))]
        above_floor = [
            (channels[x], partial(_height, floor_x, -floor_y, across)),
            (channels[y], partial(_weighted, 1, up)),
        ]
        below_roof = [
            (channels[x], partial(_height, roof_x, roof_y, across)),
            (channels[y], partial(_weighted, -1, up)),
        ]
        return [
            Inequality(name, 0.5, within_width),
            Inequality(name, slack, above_floor),
            Inequality(name, slack, below_roof),
        ]
    raise _unsupported(name, "is a polygon that crosses itself or bends back along both axes")


def _unsupported(name: str, what: str) -> CytoruleError:
    return cannot_hold(
        f"The parent gate '{name}' {what}, which a look-up table cannot hold. Redraw it as a rectangle, an "
        f"ellipse or a polygon without dents and fit again, or use {option('to', 'gatingml')} or "
        f"{option('to', 'flowjo')}"
    )
