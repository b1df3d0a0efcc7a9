"""A model as gates: its parent, then its rule in the shapes that gate files have."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.cells.methods import gates as gate_rule
from cytorule.cells.model import CellModel
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.classifiers.scores import Gaussians, LinearScores
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover, already_compensated
from cytorule.errors import CytoruleError
from cytorule.gating.axes import Axis, Matrix, Signal
from cytorule.gating.population import Gate, Population
from cytorule.gating.redrawing import REACH
from cytorule.gating.regions import Box, Ellipsoid, Polygon, Shape
from cytorule.io.outputs import distinct_names
from cytorule.preprocessing.scales import Log

# A gate includes its edge, but an event whose score equals the cutoff is not kept, and the cutoff is often
# the score of an event. So edges move inwards by more than rounding and less than any measurement resolves.
NUDGE = 1e-9
RADIUS = 1e8  # in standard deviations; bending and rounding then each move the plane by about 1e-7 of one


@dataclass(frozen=True)
class _Quadratic:
    """`constant + slope · x − ½ x · bend · x`, which is positive where events are kept."""

    constant: float
    slope: Floats
    bend: Floats


def model_axes(model: CellModel, sample: Sample) -> list[Axis]:
    """Return the model's channels as axes, under the sample's names."""
    pre, earlier = model.preprocessing, len(model.parent.matrices) if model.parent else 0
    binding = pre.bind(sample)
    names, spillover = [sample.channels[column].name for column in binding.columns], binding.spillover
    if isinstance(pre.compensation, Spillover) and spillover is not None:
        dyes = dict(zip(spillover.unmixing(sample)[0], spillover.channels, strict=True))
        columns = zip(binding.columns, names, strict=True)
        signals = [Signal(dyes[c], earlier) if c in dyes else Signal(name) for c, name in columns]
    else:
        compensated = pre.from_tables or (pre.compensation == "auto" and pre.compensated)
        expected = compensated and not already_compensated(names)
        signals = [Signal(name, "file" if spillover is not None or expected else "none") for name in names]
    return [
        Axis(signal, scale, scale.floor if isinstance(scale, Log) else None)
        for signal, scale in zip(signals, pre.scales, strict=True)
    ]


def as_gates(model: CellModel, axes: list[Axis]) -> Population:
    """Return the gates that hold the events which the model keeps, the last called `keep`, or refuse."""
    gates = list(model.parent.gates) if model.parent else []
    matrices = model.parent.matrices if model.parent else ()
    if isinstance(given := model.preprocessing.compensation, Spillover):
        matrices += (Matrix.of(given),)
    shapes, outside = _shapes(model, axes)
    for number, shape in enumerate(shapes, 1):
        markers = [model.preprocessing.names[[a.source for a in axes].index(x.source)] for x in shape.axes]
        name = "keep" if number == len(shapes) else f"{number} {' vs '.join(markers)}"
        gates.append(Gate(name, shape, len(gates) - 1 if gates else None, outside))
    names = distinct_names([gate.name for gate in reversed(gates)])[::-1]
    gates = [replace(gate, name=name) for gate, name in zip(gates, names, strict=True)]
    return Population(tuple(gates), matrices).with_signals(lambda signal: signal)


def _shapes(model: CellModel, axes: list[Axis]) -> tuple[list[Shape], bool]:
    """Return the rule's shapes in order, and whether the kept events are those outside."""
    cutoff = model.cutoff + NUDGE * max(1, abs(model.cutoff))
    if isinstance(model.rule, gate_rule.GateRule):
        return [_outlined(gate, cutoff, model, axes) for gate in model.rule.gates], False
    rule = _quadratic(model.rule, cutoff)
    if rule.bend.any():
        shape, outside = _ellipsoid(rule, axes)
        return [shape], outside
    used = np.flatnonzero(rule.slope)
    if len(used) > 2:
        return [_plane(rule, model.reference.landmarks, axes)], False
    if not len(used):
        raise CytoruleError("This rule does not depend on any channel.")
    side = gate_rule.ConvexGate(tuple(used.tolist()), rule.slope[None, used], np.array([rule.constant]))
    return [_outlined(side, 0.0, model, axes)], False


def _quadratic(rule: LinearRule | RiskRule, cutoff: float) -> _Quadratic:
    flat = np.zeros((rule.width, rule.width))
    if isinstance(rule, LinearRule):
        return _Quadratic(rule.intercept - cutoff, rule.weights, flat)
    likelihoods = rule.likelihoods
    if not isinstance(likelihoods, LinearScores | Gaussians):
        raise CytoruleError("No gate has the shape of a flexible rule.")
    if np.count_nonzero(rule.discarding) > 1 or np.count_nonzero(rule.keeping) > 1:
        raise CytoruleError("No gate has the shape of a rule that weighs more than two classes.")
    signs = np.sign(rule.discarding[0]) - np.sign(rule.keeping[0])  # 1 for the wanted class, −1 for the other
    constant = np.log(rule.discarding.sum() / rule.keeping.sum()) - cutoff
    if isinstance(likelihoods, LinearScores):
        return _Quadratic(constant + likelihoods.intercepts @ signs, likelihoods.weights @ signs, flat)
    precisions = likelihoods.whiteners @ likelihoods.whiteners.transpose(0, 2, 1)
    slopes = np.einsum("kij,kj->ki", precisions, likelihoods.means)
    heights = likelihoods.offsets - (slopes * likelihoods.means).sum(axis=1) / 2
    return _Quadratic(constant + heights @ signs, signs @ slopes, np.tensordot(signs, precisions, 1))


def _outlined(gate: gate_rule.ConvexGate, cutoff: float, model: CellModel, axes: list[Axis]) -> Shape:
    limits = np.zeros((len(axes), 2))
    for k in gate.channels:
        top, landmarks = model.preprocessing.channels[k].range or 1, model.reference.landmarks[k]
        far = REACH * max(top, np.abs(axes[k].scale.inverse(landmarks)).max())
        limits[k] = axes[k].place(np.array([-far, far])) - [1e-12, 0]  # takes in events piled on a floor
    outline = gate.outline(cutoff, limits)
    own = [axes[channel] for channel in outline.channels]
    if isinstance(outline, gate_rule.BoxOutline):
        return _box(own, outline.low, outline.high)
    if len(outline.vertices) < 3:
        raise CytoruleError("This rule keeps no event.")
    return Polygon(tuple(own), outline.vertices)


def _box(axes: list[Axis], lows: Floats, highs: Floats) -> Box:
    with np.errstate(over="ignore"):
        ends = [axis.scale.inverse(np.array(pair)) for axis, *pair in zip(axes, lows, highs, strict=True)]
    return Box.between([(axis, low, high) for axis, (low, high) in zip(axes, ends, strict=True)])


def _ellipsoid(rule: _Quadratic, axes: list[Axis]) -> tuple[Shape, bool]:
    units = np.sqrt(np.abs(rule.bend.diagonal())).clip(1e-150)  # channels may differ in size by 10⁵
    bends = np.linalg.eigvalsh(rule.bend / np.outer(units, units))
    if bends[0] * bends[-1] <= 0:
        raise CytoruleError(
            "The boundary of this quadratic rule is open, and a gate can only be an ellipsoid."
        )
    sign = np.sign(bends[0])
    covariance = np.linalg.inv(sign * rule.bend)
    centre = sign * covariance @ rule.slope
    limit = float(sign * (2 * rule.constant + rule.slope @ centre))
    if limit <= 0:
        raise CytoruleError(f"This rule keeps {'no' if sign > 0 else 'every'} event.")
    if len(axes) == 1:
        reach = np.sqrt(limit * covariance[0])
        return _box(axes, centre - reach, centre + reach), bool(sign < 0)
    return Ellipsoid(tuple(axes), centre, (covariance + covariance.T) / 2, limit), bool(sign < 0)


def _plane(rule: _Quadratic, landmarks: Floats, axes: list[Axis]) -> Ellipsoid:
    """No gate adds up scaled channels, but a vast sphere is flat where it touches the plane near the data."""
    middle = np.median(landmarks, axis=1)
    spread = np.ptp(landmarks, axis=1) / 5
    spread[spread == 0] = 1
    normal = rule.slope * spread
    length = np.linalg.norm(normal)
    inwards = RADIUS * (1 + 1e-15) - (rule.constant + rule.slope @ middle) / length
    return Ellipsoid(tuple(axes), middle + spread * inwards * normal / length, np.diag(spread**2), RADIUS**2)
