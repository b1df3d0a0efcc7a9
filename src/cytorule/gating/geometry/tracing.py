"""Trace a polygon or an ellipse with vertices that give the same gate on whichever scales they are joined.

A straight edge on one scale is a curve on another, and sorters join vertices on their own scales. So slanted
edges get vertices along them until the choice of scale no longer matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.grid import STEPS, Grid
from cytorule.gating.geometry.regions import Ellipsoid, Polygon
from cytorule.gating.geometry.scales import scaled
from cytorule.preprocessing.scales import Linear

# Lengths here are in steps, of which a plot usually has 256 along each axis and a population about 30.
TOLERANCE = 0.1  # how far an edge may stray from the true outline, on any scale
TOLERANCE_BY_HAND = 0.75  # about what a hand can draw, and it takes a third as many vertices
SPACING = 0.25  # of the points from which vertices are chosen
CLEARANCE = 0.01  # of a vertex from the border between two steps, so that rounding cannot decide its step
MOST_HALVINGS = 20
ELLIPSE_CORNERS = 360

# The scales on which an edge is tried are arcsinh, with these cofactors as shares of the plot's top. They are
# nearly logarithmic, like a logicle, and linear. By hand, the operator is told which axes are linear.
COFACTORS = (2e-5, 1e-3, 1e3)
COFACTORS_BY_HAND = (2e-4, 3e-3)
SHARES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])  # of the way along an edge, at which it is tried

Shape = Polygon | Ellipsoid


def traced(
    shape: Shape, plots: Sequence[Axis], reach: Floats, *, steps: int = 0, by_hand: bool = False
) -> Floats:
    """Return the vertices (rows) in unscaled values, or none if the shape lies off the plot.

    Parameters
    ----------
    shape
        On two axes.
    plots
        The axes on which it will be shown, with both of their edges. It is cut off there.
    reach
        The least and greatest value (columns) that matter on each axis (rows). Where the shape touches an edge
        of the plot, and so takes in the events that are piled there, it is extended straight out to these.
    steps
        Those of FlowJo's grid, if the result is for that. It then holds the steps whose middles lie in the shape.
    by_hand
        Whether someone will redraw it, who needs few vertices more than exact ones.
    """
    box = _box(shape, plots)
    sides = np.array([scaled(axis.scale, limits) for axis, limits in zip(shape.axes, box, strict=True)])
    corners = clipped(outline(shape), sides)
    if len(corners) < 3:
        return np.empty((0, 2))
    tracer = _Tracer(shape, [Grid(plot, steps or STEPS) for plot in plots], box, sides)
    points = tracer.points_along(corners)
    if steps:
        points = tracer.fitted_to_grid(points)
    cofactors: list[Sequence[float]] = [COFACTORS, COFACTORS]
    if by_hand:
        cofactors = [
            COFACTORS[-1:] if isinstance(plot.scale, Linear) else COFACTORS_BY_HAND for plot in plots
        ]
    units = np.array(list(product(*cofactors))) * np.abs(box).max(axis=1)
    chooser = _Chooser(tracer, points, units, TOLERANCE_BY_HAND if by_hand else TOLERANCE)
    return _extended(points.values[chooser.vertices()], box, reach)


def outline(shape: Shape) -> Floats:
    """Return the corners of a shape as positions on its axes. An ellipse is given many."""
    if isinstance(shape, Ellipsoid):
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return shape.centre + circle @ np.linalg.cholesky(shape.limit * shape.covariance).T
    if not shape.steps:
        return shape.vertices
    return np.column_stack(
        [grid.middles(steps) for grid, steps in zip(shape.grids, shape.corners.T, strict=True)]
    )


def _box(shape: Shape, plots: Sequence[Axis]) -> Floats:
    """Return the values (axes x 2) beyond which events are piled, by the shape's own axes or by the plot."""
    box = []
    for number, (own, plot) in enumerate(zip(shape.axes, plots, strict=True)):
        edges = np.array([-np.inf if own.low is None else own.low, np.inf if own.high is None else own.high])
        # FlowJo's grid piles them on the middle of its outermost steps.
        if isinstance(shape, Polygon) and shape.steps:
            grid = shape.grids[number]
            edges = own.scale.inverse(grid.middles(grid.event_steps(own.place(edges))))
        box.append(np.clip(edges, plot.low, plot.high))
    return np.array(box)


def clipped(corners: Floats, sides: Floats) -> Floats:
    """Return the part of a polygon between `sides` (axes x 2), by the method of Sutherland and Hodgman."""
    for axis, (end, sign) in product((0, 1), enumerate((1, -1))):
        side, kept = sides[axis, end], []
        for before, here in zip(np.roll(corners, 1, axis=0), corners, strict=True):
            depths = sign * (before[axis] - side), sign * (here[axis] - side)
            if depths[0] * depths[1] < 0:
                # Measure from the nearer corner. From a distant one, rounding would move the crossing.
                near, far = (before, here) if abs(depths[0]) < abs(depths[1]) else (here, before)
                kept.append(near + (far - near) * (side - near[axis]) / (far[axis] - near[axis]))
                kept[-1][axis] = side
            if depths[1] >= 0:
                kept.append(here)
        corners = np.array(kept).reshape(-1, 2)
    return corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]


@dataclass(frozen=True)
class _Points:
    """Points close together along an outline. The first is a corner, and the last is the first again.

    `steps` and `held` are set for FlowJo's grid: each point's steps, and whether the shape holds their middle.
    """

    values: Floats
    is_corner: Mask
    steps: Floats | None = None
    held: Mask | None = None


@dataclass(frozen=True)
class _Tracer:
    """A shape on the plot for which it is traced. `box` holds its limits as values, and `sides` as positions."""

    shape: Shape
    grids: Sequence[Grid]
    box: Floats
    sides: Floats

    def coordinates(self, values: Floats) -> Floats:
        """Return unscaled values as places on the plot, in steps. The last axis holds x and y."""
        columns = zip(self.grids, values.reshape(-1, 2).T, strict=True)
        places = [grid.coordinates(grid.axis.place(column)) for grid, column in columns]
        return np.column_stack(places).reshape(values.shape)

    def points_along(self, corners: Floats) -> _Points:
        closed = np.vstack([corners, corners[:1]])
        along = np.arange(len(closed), dtype=np.float64)  # a whole number is a corner
        for _ in range(MOST_HALVINGS):
            values = self._unscaled([np.interp(along, np.arange(len(closed)), column) for column in closed.T])
            is_long = np.abs(np.diff(self.coordinates(values), axis=0)).max(axis=1) > SPACING
            is_corner = along % 1 == 0
            if not is_long.any():
                break
            along = np.sort(np.concatenate([along, (along[:-1] + along[1:])[is_long] / 2]))
        if isinstance(self.shape, Ellipsoid):  # whose only true corners are where the plot cuts it
            is_corner &= (values[:, :, None] == self.box).any(axis=(1, 2))
            is_corner[np.linspace(0, len(along) - 1, 5).astype(int)] = True  # to start from
        return _Points(values, is_corner)

    def _unscaled(self, positions: Sequence[Floats]) -> Floats:
        """Return positions on the shape's axes as values, which on a side of the box are exactly its own."""
        columns = []
        for axis, column, sides, box in zip(self.shape.axes, positions, self.sides, self.box, strict=True):
            columns.append(
                np.select([column <= sides[0], column >= sides[1]], box, axis.scale.inverse(column))
            )
        return np.column_stack(columns)

    def fitted_to_grid(self, points: _Points) -> _Points:
        """Return the points with their steps. A corner on a step that is not held moves to the nearest that is."""
        values = points.values.copy()
        rounding = np.array([grid.rounding for grid in self.grids])
        places = self.coordinates(values) + rounding  # on which step n runs from n to n + 1
        steps = np.floor(places)
        held = self._holds(steps)
        for corner in np.flatnonzero(points.is_corner & ~held):
            on_side = (values[corner, :, None] == self.box).any(axis=1)  # along which it may only slide
            near = steps[corner] + np.array(list(product(*([0] if on else [-1, 0, 1] for on in on_side))))
            near = near[self._holds(near) & ((near >= 0) & (near <= self.grids[0].steps)).all(axis=1)]
            if len(near):
                moved = np.where(
                    near == steps[corner],
                    places[corner],
                    places[corner].clip(near + CLEARANCE, near + 1 - CLEARANCE),
                )
                best = np.linalg.norm(moved - places[corner], axis=1).argmin()
                values[corner] = np.where(
                    near[best] == steps[corner], values[corner], self._values(moved[[best]] - rounding)[0]
                )
                steps[corner], held[corner] = near[best], True
        return _Points(values, points.is_corner, steps, held)

    def _values(self, coordinates: Floats) -> Floats:
        """Undo `coordinates`."""
        columns = zip(self.grids, coordinates.T, strict=True)
        return np.column_stack([grid.axis.scale.inverse(grid.positions(column)) for grid, column in columns])

    def _holds(self, steps: Floats) -> Mask:
        """Return whether the shape holds the middle of each pair of steps."""
        middles = self._values(steps + [0.5 - grid.rounding for grid in self.grids])
        middles = middles.clip(*self.box.T)
        return self.shape.contains(
            [axis.place(each) for axis, each in zip(self.shape.axes, middles.T, strict=True)]
        )


class _Chooser:
    """Chooses vertices among points. `units` holds the cofactors of each pair of scales to be tried."""

    def __init__(self, tracer: _Tracer, points: _Points, units: Floats, tolerance: float):
        self._tracer, self._points, self._units, self._tolerance = tracer, points, units, tolerance
        self._places = tracer.coordinates(points.values)
        self._turn = np.sign(_cross(self._places[:-1], self._places[1:]).sum())  # 1 if anticlockwise

    def vertices(self) -> list[int]:
        """Split each edge until it suits, and then drop each vertex that its neighbours make unnecessary."""
        corners = np.flatnonzero(self._points.is_corner).tolist()
        chosen, waiting = [corners[0]], corners[:0:-1]
        while waiting:
            if (split := self._split(chosen[-1], waiting[-1])) is not None:
                waiting.append(split)
                continue
            end = waiting.pop()
            if not self._points.is_corner[chosen[-1]] and self._split(chosen[-2], end) is None:
                chosen.pop()
            chosen.append(end)
        return chosen[:-1]

    def _split(self, start: int, end: int) -> int | None:
        """Return a point at which to split the edge between two others, or None if it suits or there is none."""
        between = np.arange(start + 1, end)
        steps, held = self._points.steps, self._points.held
        choices = between if held is None else between[held[between]]
        if len(choices) == 0:
            return None
        if steps is not None and held is not None and (steps[start] != steps[end]).any():
            depths = self._turn * _cross(steps[end] - steps[start], steps[between] - steps[start])
            lost, gained = held[between] & (depths < 0), ~held[between] & (depths >= 0)
            if lost.any() or gained.any():
                worst = between[np.where(lost | gained, np.abs(depths), -1).argmax()]
                return int(choices[np.abs(choices - worst).argmin()])
        if self._straying(start, end) <= self._tolerance:
            return None
        return int(choices[np.abs(choices - (start + end) / 2).argmin()])

    def _straying(self, start: int, end: int) -> float:
        """Return how far from the outline an edge can get, over all the scales on which it is tried."""
        first, last = np.arcsinh(self._points.values[[start, end], None] / self._units)
        joined = self._units * np.sinh(first + SHARES[:, None, None] * (last - first))
        places = self._tracer.coordinates(joined).reshape(-1, 1, 2)
        true = self._places[np.linspace(start, end, 33).round().astype(int)]
        along, offsets = np.diff(true, axis=0), places - true[:-1]
        shares = (offsets * along).sum(axis=-1) / np.maximum((along**2).sum(axis=-1), 1e-300)
        return float(
            np.linalg.norm(offsets - shares.clip(0, 1)[..., None] * along, axis=-1).min(axis=1).max()
        )


def _cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _extended(vertices: Floats, box: Floats, reach: Floats) -> Floats:
    """Return a polygon with each edge that runs along a side of the box moved straight out to `reach`."""
    for axis, (end, sign) in product((0, 1), enumerate((-1, 1))):
        side, far = box[axis, end], reach[axis, end]
        if sign * (far - side) <= 1e-9 * abs(side):
            continue
        on_side = vertices[:, axis] == side
        moved = vertices.copy()
        moved[:, axis] = far
        extended = []
        for number, (before, here, after) in enumerate(
            zip(np.roll(on_side, 1), on_side, np.roll(on_side, -1), strict=True)
        ):
            if not (here and (before or after)):
                extended.append(vertices[number])
            elif not before:
                extended += [vertices[number], moved[number]]
            else:
                extended += [moved[number]] if after else [moved[number], vertices[number]]
        vertices = np.array(extended)
    return vertices
