"""Redraw a polygon or an ellipse on other scales, where its straight edges become curves."""

from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import MOST_VERTICES, Ellipsoid, Polygon
from cytorule.gating.geometry.scales import scaled

# How far a new edge may stray from the true curve, as a share of the gate's size. That is about the resolution
# of single precision, in which events are stored.
TOLERANCE = 2e-7

# An open side of a gate is closed at this many times the channel's range: beyond any event, yet near enough
# that rounding does not move the edges which lead there.
REACH = 100

# A log scale puts every low value at its floor. A vertex this far under the floor takes those events in.
UNDER_FLOOR = 1e-12

ELLIPSE_ARCS = 8  # to start from
MOST_HALVINGS = 30


def redrawn(shape: Polygon | Ellipsoid, axes: Sequence[Axis]) -> Polygon | Ellipsoid:
    """Return a shape on `axes` that holds the same events, with as many vertices as that takes."""
    pairs = list(zip(shape.axes, axes, strict=True))
    if all(old.scale == new.scale for old, new in pairs):
        same_edges = all(old.low in (None, new.low) and old.high in (None, new.high) for old, new in pairs)
        if same_edges or isinstance(shape, Ellipsoid):
            return shape

    def on_new_axes(steps: Floats, *, reach_out: bool = True) -> Floats:
        coordinates = zip(_outline(shape, steps).T, pairs, strict=True)
        return np.column_stack(
            [_moved(positions, old, new, reach_out) for positions, (old, new) in coordinates]
        )

    # Halve every piece of the outline whose curve strays from its chord, until none does.
    pieces = len(shape.vertices) if isinstance(shape, Polygon) else ELLIPSE_ARCS
    steps = np.arange(pieces + 1.0)
    size = np.maximum(np.ptp(on_new_axes(steps, reach_out=False), axis=0), 1e-100)
    for _ in range(MOST_HALVINGS):
        ends = on_new_axes(steps) / size
        starts, lengths = steps[:-1], np.diff(steps)
        bent = np.zeros(len(starts), bool)
        for share in (0.25, 0.5, 0.75):  # an S-shaped curve crosses its chord in the middle
            points = on_new_axes(starts + share * lengths) / size
            bent |= _distance(points, ends[:-1], ends[1:]) > TOLERANCE
        if not bent.any() or len(steps) > MOST_VERTICES:
            break
        steps = np.sort(np.concatenate([steps, (starts + lengths / 2)[bent]]))
    return Polygon(tuple(axes), on_new_axes(steps[:-1]))


def _outline(shape: Polygon | Ellipsoid, steps: Floats) -> Floats:
    """Return points along a shape's outline. One step is an edge of a polygon, or an arc of an ellipse."""
    if isinstance(shape, Polygon):
        closed = np.vstack([shape.vertices, shape.vertices[:1]])
        return np.column_stack([np.interp(steps, np.arange(len(closed)), column) for column in closed.T])
    angles = steps * 2 * np.pi / ELLIPSE_ARCS
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return shape.centre + circle @ np.linalg.cholesky(shape.limit * shape.covariance).T


def _moved(positions: Floats, old: Axis, new: Axis, reach_out: bool) -> Floats:
    """Return positions on one axis as positions on another.

    The old axis may pile off-scale events on its edges, where the new one leaves them spread out. If
    `reach_out`, a point on such an edge moves far outwards, so that the gate still takes those events in.
    """
    values = old.scale.inverse(positions)
    far = REACH * max(abs(old.low or 0), abs(old.high or 0), 1)
    if reach_out and old.low is not None:
        values[positions <= scaled(old.scale, np.array([old.low]))] = -far
    if reach_out and old.high is not None:
        values[positions >= scaled(old.scale, np.array([old.high]))] = far
    return scaled(new.scale, values) - np.where(values == -far, UNDER_FLOOR, 0)


def _distance(points: Floats, starts: Floats, ends: Floats) -> Floats:
    """Return each point's distance from its line segment."""
    along, offsets = ends - starts, points - starts
    shares = (offsets * along).sum(axis=1) / np.maximum((along**2).sum(axis=1), 1e-300)
    return np.linalg.norm(offsets - shares.clip(0, 1)[:, None] * along, axis=1)
