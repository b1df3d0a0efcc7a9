"""A model as gates: its parent, then its rule in the shapes that gate files have."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats
from cytorule.cells.commands.calibrate.gates import on_plain_scales
from cytorule.cells.methods.gates import BoxOutline, ConvexGate, GateRule
from cytorule.cells.model import CellModel
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.classifiers.scores import Gaussians, LinearScores
from cytorule.errors import CytoruleError
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Interval, Polygon, Shape
from cytorule.gating.population import Population
from cytorule.gating.writing.from_model import chained
from cytorule.gating.writing.portable import UNDER_FLOOR

# A gate includes its edge, but an event whose score equals the cutoff is not kept, and the cutoff is often
# the score of an event. So edges move inwards by more than rounding and less than any measurement resolves.
NUDGE = 1e-9

# An open side of a polygon is first closed at this many times the channel's range, which is beyond any event.
# It is cut back to the plot when it is written.
REACH = 100

# The radius, in standard deviations, of the sphere that stands in for a plane. A smaller one would curve away
# from the plane and a larger one would be lost to rounding; here each error is about 1e-7 standard deviations.
RADIUS = 1e8
LANDMARK_SDS = 5  # a channel's outermost landmarks are about this many standard deviations apart


@dataclass(frozen=True)
class _Quadratic:
    """`constant + slope · x − ½ x · curvature · x`, which is positive where events are kept."""

    constant: float
    slope: Floats
    curvature: Floats


class _Drawing(NamedTuple):
    shapes: list[Shape]  # each applied to the events that pass the one before
    outside: bool = False  # whether the kept events are those outside the shape


def as_gates(model: CellModel, axes: list[Axis]) -> Population:
    """Return the gates that hold the events which the model keeps, the last called `keep`, or refuse."""
    shapes, outside = _drawing(model, axes)
    sources = [axis.source for axis in axes]
    named = []
    for number, shape in enumerate(map(on_plain_scales, shapes), 1):
        markers = [model.preprocessing.names[sources.index(axis.source)] for axis in shape.axes]
        named.append(("keep" if number == len(shapes) else f"{number} {' vs '.join(markers)}", shape))
    return chained(model.preprocessing, model.parent, named, outside=outside)


def _refusal(message: str) -> CytoruleError:
    return CytoruleError(message, code="cannot_export", parameter="to")


def _drawing(model: CellModel, axes: list[Axis]) -> _Drawing:
    cutoff = model.cutoff + NUDGE * max(1, abs(model.cutoff))
    if isinstance(model.rule, GateRule):
        return _Drawing([_outlined(gate, cutoff, model, axes) for gate in model.rule.gates])
    rule = _quadratic(model.rule, cutoff)
    if rule.curvature.any():
        return _ellipsoid(rule, axes)
    used = np.flatnonzero(rule.slope)
    if len(used) == 0:
        raise _refusal("This rule does not depend on any channel.")
    if len(used) > 2:
        return _Drawing([_plane(rule, model.reference.landmarks, axes)])
    one_side = ConvexGate(tuple(used.tolist()), rule.slope[None, used], np.array([rule.constant]))
    return _Drawing([_outlined(one_side, 0.0, model, axes)])


def _quadratic(rule: LinearRule | RiskRule, cutoff: float) -> _Quadratic:
    """Return the rule's score less the cutoff, or refuse a rule whose score is not quadratic."""
    flat = np.zeros((rule.width, rule.width))
    if isinstance(rule, LinearRule):
        return _Quadratic(rule.intercept - cutoff, rule.weights, flat)
    likelihoods = rule.likelihoods
    if not isinstance(likelihoods, LinearScores | Gaussians):
        raise _refusal("No gate has the shape of a flexible rule.")
    if np.count_nonzero(rule.discarding) > 1 or np.count_nonzero(rule.keeping) > 1:
        raise _refusal("No gate has the shape of a rule that weighs more than two classes.")

    # With two classes, the score is the log of the ratio of their costs, plus the wanted class's log likelihood,
    # less the other's.
    signs = np.sign(rule.discarding[0]) - np.sign(rule.keeping[0])  # 1 for the wanted class, −1 for the other
    constant = np.log(rule.discarding.sum() / rule.keeping.sum()) - cutoff
    if isinstance(likelihoods, LinearScores):
        return _Quadratic(constant + likelihoods.intercepts @ signs, likelihoods.weights @ signs, flat)

    # A Gaussian with mean m and precision P has the log likelihood (offset − ½ m·Pm) + Pm·x − ½ x·Px.
    precisions = likelihoods.whiteners @ likelihoods.whiteners.transpose(0, 2, 1)
    slopes = np.einsum("kij,kj->ki", precisions, likelihoods.means)
    constants = likelihoods.offsets - (slopes * likelihoods.means).sum(axis=1) / 2
    return _Quadratic(constant + constants @ signs, signs @ slopes, np.tensordot(signs, precisions, 1))


def _outlined(gate: ConvexGate, cutoff: float, model: CellModel, axes: list[Axis]) -> Shape:
    """Return a learnt gate as a range, rectangle or polygon. An open polygon is closed far beyond the data."""
    limits = np.zeros((len(axes), 2))
    for channel in gate.channels:
        axis = axes[channel]
        brightest = np.abs(axis.scale.inverse(model.reference.landmarks[channel])).max()
        far = REACH * max(model.preprocessing.channels[channel].range or 1, brightest)
        low, high = axis.place(np.array([-far, far]))
        limits[channel] = low - UNDER_FLOOR, high
    outline = gate.outline(cutoff, limits)
    own_axes = [axes[channel] for channel in outline.channels]
    if isinstance(outline, BoxOutline):
        return _box(own_axes, outline.low, outline.high)
    if len(outline.vertices) < 3:
        raise _refusal("This rule keeps no event.")
    return Polygon(tuple(own_axes), outline.vertices)


def _box(axes: list[Axis], lows: Floats, highs: Floats) -> Box:
    """Return the box between these scaled limits."""
    intervals = []
    for axis, low, high in zip(axes, lows, highs, strict=True):
        with np.errstate(over="ignore"):  # a limit that overflows becomes infinite, which is no limit
            unscaled_low, unscaled_high = axis.scale.inverse(np.array([low, high]))
        intervals.append(Interval(axis, unscaled_low, unscaled_high))
    return Box.between(intervals)


def _ellipsoid(rule: _Quadratic, axes: list[Axis]) -> _Drawing:
    """Complete the square. The boundary is closed only if the score curves the same way in every direction."""
    units = np.sqrt(np.abs(rule.curvature.diagonal())).clip(1e-150)  # channels may differ in size by 10⁵
    eigenvalues = np.linalg.eigvalsh(rule.curvature / np.outer(units, units))
    if eigenvalues.min() * eigenvalues.max() <= 0:
        raise _refusal("The boundary of this quadratic rule is open, and a gate can only be an ellipsoid.")
    sign = np.sign(eigenvalues[0])
    keeps_outside = bool(sign < 0)
    covariance = np.linalg.inv(sign * rule.curvature)
    centre = sign * covariance @ rule.slope
    limit = float(sign * (2 * rule.constant + rule.slope @ centre))
    if limit <= 0:
        raise _refusal("This rule keeps every event." if keeps_outside else "This rule keeps no event.")
    if len(axes) == 1:
        half_width = np.sqrt(limit * covariance[0])
        return _Drawing([_box(axes, centre - half_width, centre + half_width)], keeps_outside)
    return _Drawing([Ellipsoid(tuple(axes), centre, (covariance + covariance.T) / 2, limit)], keeps_outside)


def _plane(rule: _Quadratic, landmarks: Floats, axes: list[Axis]) -> Ellipsoid:
    """Return a vast sphere that touches the rule's plane near the data, where it is as good as flat.

    No gate adds up more than two scaled channels, so this is the only way to write such a linear rule.
    """
    middle = np.median(landmarks, axis=1)
    spread = np.ptp(landmarks, axis=1) / LANDMARK_SDS
    spread[spread == 0] = 1
    normal = rule.slope * spread  # in standard deviations, as the distances below are
    length = np.linalg.norm(normal)
    middle_to_plane = (rule.constant + rule.slope @ middle) / length
    middle_to_centre = RADIUS * (1 + 1e-15) - middle_to_plane  # errs inwards by more than the rounding
    centre = middle + spread * middle_to_centre * normal / length
    return Ellipsoid(tuple(axes), centre, np.diag(spread**2), RADIUS**2)
