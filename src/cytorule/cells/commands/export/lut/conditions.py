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
from cytorule.gating import Population
from cytorule.gating.axes import Axis, Signal
from cytorule.gating.regions import Boolean, Box, Ellipsoid, Polygon

OTHERWISE = "`cells apply` adds `score` and `keep` channels to an FCS file for any rule"
ELLIPSE_CORNERS = 256
Curve = Callable[
    [Floats], Floats
]  # from the two ends of intervals (2 x intervals) to its least value on each
Scaling = Callable[[Floats], Floats]  # never falling
Recipe = tuple[float, ...]  # a compensated channel, as a weight on the scale values of each column of a file


@dataclass(frozen=True)
class Inequality:
    """`constant` plus each curve of its channel is above 0."""

    name: str
    constant: float
    terms: Sequence[tuple[Recipe, Curve]]


def inequalities(model: CellModel, sample: Sample) -> list[Inequality]:
    """Return inequalities that hold together only for events of `sample` that the model keeps."""
    return [*(_of_parent(model.parent, sample) if model.parent else ()), *_of_rule(model, sample)]


def _placed(scale: Scaling, ends: Floats) -> Floats:
    return scale(ends.ravel()).reshape(ends.shape)


def _weighted(weight: float, scale: Scaling, ends: Floats) -> Floats:
    return (weight * _placed(scale, ends)).min(axis=0)


def _between(low: float | None, high: float | None, scale: Scaling, ends: Floats) -> Floats:
    """0 within a range, and -1 outside it."""
    places = _placed(scale, ends)
    inside = (places >= (-np.inf if low is None else low)) & (places < (np.inf if high is None else high))
    return np.where(inside.all(axis=0), 0.0, -1.0)


def _height(xs: Floats, ys: Floats, scale: Scaling, ends: Floats) -> Floats:
    """A line through points whose `xs` never fall. It is least at an end of an interval or at a point."""
    left, right = np.sort(_placed(scale, ends), axis=0)
    least = np.minimum(np.interp(left, xs, ys), np.interp(right, xs, ys))
    for x, y in zip(xs, ys, strict=True):
        np.minimum(least, y, out=least, where=(left <= x) & (x <= right))
    return least


def _of_rule(model: CellModel, sample: Sample) -> Iterator[Inequality]:
    binding = model.preprocessing.bind(sample)
    recipes = np.zeros((len(binding.weights), len(sample.channels)))
    recipes[:, binding.sources] = binding.weights

    def term(channel: int, weight: float) -> tuple[Recipe, Curve]:
        return tuple(recipes[channel]), partial(_weighted, weight, binding.scales[channel].forward)

    rule = model.rule
    if isinstance(rule, LinearRule):
        terms = [term(channel, weight) for channel, weight in enumerate(rule.weights)]
        yield Inequality("linear rule", rule.intercept - model.cutoff, terms)
    elif isinstance(rule, GateRule):
        for number, gate in enumerate(rule.gates, 1):
            for weights, intercept in zip(gate.weights, gate.intercepts, strict=True):
                terms = [term(*pair) for pair in zip(gate.channels, weights, strict=True) if pair[1]]
                yield Inequality(f"gate {number}", intercept - model.cutoff, terms)
    else:
        raise CytoruleError(
            f"A look-up table adds up one entry a channel, which cannot express this {model.method} rule for "
            f"{len(model.classes)} classes. Fit again with --method gates, or with --method lda or logistic on "
            f"two classes; or {OTHERWISE}."
        )


def _of_parent(population: Population, sample: Sample) -> Iterator[Inequality]:
    # A signal is linear in the file's columns, so reading the identity matrix gives its weights.
    recipes = population.signals_in(sample).read(np.eye(len(sample.channels)))[0]
    needed = {len(population.gates) - 1}
    for number, gate in reversed(list(enumerate(population.gates))):
        if number not in needed:
            continue
        needed.update(gate.needs)
        region, sources = gate.region, [axis.source for axis in gate.axes]
        own = [tuple(recipes[source]) for source in sources if isinstance(source, Signal)]
        if gate.outside or len(own) < len(sources):
            raise _unsupported(
                gate.name, "keeps the outside of a region" if gate.outside else "is on a ratio"
            )
        if isinstance(region, Box):
            steps = [
                partial(_between, *limits, np.asarray) for limits in zip(region.low, region.high, strict=True)
            ]
            yield Inequality(gate.name, 0.5, list(zip(own, steps, strict=True)))
        elif not isinstance(region, Boolean):
            yield from _of_outline(gate.name, _vertices(gate.name, region), region.axes, own)
        elif region.operation == "or" or any(negated for _, negated in region.operands):
            raise _unsupported(gate.name, "combines gates with OR or NOT")


def _vertices(name: str, region: Polygon | Ellipsoid) -> Floats:
    """Return a polygon's vertices, or those of one just inside an ellipse."""
    if isinstance(region, Polygon):
        return region.vertices
    form = np.linalg.inv(region.covariance)
    tightness, directions = np.linalg.eigh((form + form.T) / 2)
    if len(tightness) > 2 or tightness.min() <= 0:
        raise _unsupported(name, "is not an ellipse on two channels")
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return region.centre + (circle * np.sqrt(region.limit / tightness)) @ directions.T


def _of_outline(name: str, vertices: Floats, axes: Sequence[Axis], own: list[Recipe]) -> list[Inequality]:
    """Return a polygon as the space between a floor and a roof, over whichever of its axes allows that."""
    for x, y in ((0, 1), (1, 0)):
        ring = np.roll(vertices[:, [x, y]], -vertices[:, x].argmin(), axis=0)
        turn = ring[:, 0].argmax()
        floor, roof = ring[: turn + 1].T, np.vstack([ring[turn:], ring[:1]])[::-1].T
        if np.trapezoid(floor[1], floor[0]) > np.trapezoid(roof[1], roof[0]):
            floor, roof = roof, floor
        stops = np.unique(ring[:, 0])
        inner = stops[:-1] + np.outer([0.01, 0.99], np.diff(stops))  # clear of upright edges
        overhangs = (np.diff(floor[0]) < 0).any() or (np.diff(roof[0]) < 0).any()
        if overhangs or (np.interp(inner, *roof) < np.interp(inner, *floor)).any():
            continue
        across, up = axes[x].place, axes[y].place
        beside = partial(_between, ring[0, 0], np.nextafter(ring[turn, 0], np.inf), across)
        above = [(own[x], partial(_height, floor[0], -floor[1], across)), (own[y], partial(_weighted, 1, up))]
        below = [(own[x], partial(_height, roof[0], roof[1], across)), (own[y], partial(_weighted, -1, up))]
        return [
            Inequality(name, 0.5, [(own[x], beside)]),
            Inequality(name, 0, above),
            Inequality(name, 0, below),
        ]
    raise _unsupported(name, "is a polygon that crosses itself or bends back along both axes")


def _unsupported(name: str, what: str) -> CytoruleError:
    return CytoruleError(
        f"The parent gate '{name}' {what}, which a look-up table cannot hold. Redraw it as a rectangle, an "
        f"ellipse or a polygon without dents and fit again, or use --to gatingml or --to flowjo; or {OTHERWISE}."
    )
