"""The shapes of gates. `contains` takes one array of positions per axis; edges follow Gating-ML 2.0."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.grid import Grid

MOST_VERTICES = 10_000  # far more than anyone draws; it bounds the time that a damaged file can take
MOST_PAIRS = 2**17  # of an edge and an event to compare in one step, so that the arrays stay in the cache
EDGES_TOGETHER = 16  # neighbouring edges span few heights, so most events need not be compared with them


class Interval(NamedTuple):
    """The limits of a range or rectangle on one axis, in unscaled values. An open end is infinite."""

    axis: Axis
    low: float
    high: float


class Box(Struct, frozen=True, tag="box"):
    """A range or rectangle: `low <= value < high` on each axis, where None is no limit.

    Its edges are straight on every scale, so its limits are kept in unscaled values.
    """

    axes: tuple[Axis, ...]
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    def __post_init__(self) -> None:
        if not (0 < len(self.axes) == len(self.low) == len(self.high)):
            raise ValueError("a range or rectangle needs one or more dimensions, each with its limits")
        if not all(axis.is_plain for axis in self.axes):
            raise ValueError("the axes of a range or rectangle must be unscaled")

    @classmethod
    def between(cls, intervals: Sequence[Interval], *, include_top_edge: bool = False) -> "Box":
        """Return the box that holds the same events as these intervals do on their plots.

        A plot piles off-scale events on its edges, so a limit that takes in an edge becomes no limit. An
        upper limit that lies exactly on the top edge takes it in only if `include_top_edge`, as in FlowJo.
        """
        lows, highs = [], []
        for axis, drawn_low, drawn_high in intervals:
            low, high = _beyond_edges(drawn_low, axis), _beyond_edges(drawn_high, axis)
            if include_top_edge and high == axis.high:
                high = np.inf
            if not low < high:
                low = high = 0.0  # holds no event
            lows.append(None if low == -np.inf else low)
            highs.append(None if high == np.inf else high)
        return cls(tuple(Axis(interval.axis.source) for interval in intervals), tuple(lows), tuple(highs))

    def contains(self, positions: Sequence[Floats]) -> Mask:
        inside = np.ones(len(positions[0]), bool)
        for values, low, high in zip(positions, self.low, self.high, strict=True):
            if low is not None:
                inside &= values >= low
            if high is not None:
                inside &= values < high
        return inside


def _beyond_edges(limit: float, axis: Axis) -> float:
    """Return a limit, made infinite if no event on the plot lies below it, or if every event does."""
    if axis.low is not None and limit <= axis.low:
        return -np.inf
    if axis.high is not None and limit > axis.high:
        return np.inf
    return float(limit)


class Polygon(Struct, frozen=True, dict=True, omit_defaults=True, tag="polygon"):
    """A polygon whose `vertices` (rows) are positions on its axes.

    Its edges belong to it, and where they cross each other the even-odd rule applies. A polygon from
    FlowJo is evaluated on that program's grid, which has `steps` along each axis. Any other has 0, and is exact.
    """

    axes: tuple[Axis, ...]
    vertices: Floats
    steps: int = 0

    def __post_init__(self) -> None:
        shape = self.vertices.shape
        if len(self.axes) != 2 or shape[1:] != (2,) or not 3 <= shape[0] <= MOST_VERTICES:
            raise ValueError(f"a polygon needs two dimensions and from 3 to {MOST_VERTICES:,} vertices")
        if not np.isfinite(self.vertices).all():
            raise ValueError("a vertex lies off its scale")
        if not np.isfinite(self.corners).all():
            raise ValueError("a vertex lies off its grid")

    @cached_property
    def grids(self) -> list[Grid]:
        """The grid of each axis, or none if the polygon is exact."""
        return [Grid(axis, self.steps) for axis in self.axes] if self.steps else []

    @cached_property
    def corners(self) -> Floats:
        """The vertices as events are compared with them: in steps, if there is a grid."""
        steps = [grid.vertex_steps(column) for grid, column in zip(self.grids, self.vertices.T, strict=False)]
        return np.column_stack(steps) if self.steps else self.vertices

    @cached_property
    def _edges(self) -> Floats:
        """A column for each edge, which runs upwards from (x0, y0) to (x1, y1), with the rows listed below."""
        starts, ends = self.corners, np.roll(self.corners, -1, axis=0)
        upwards = (starts[:, 1] <= ends[:, 1])[:, None]
        x0, y0 = np.where(upwards, starts, ends).T
        x1, y1 = np.where(upwards, ends, starts).T
        run, rise = x1 - x0, y1 - y0
        left, right = np.minimum(x0, x1), np.maximum(x0, x1)
        return np.array([x0, y0, y1, run, rise, left, right])

    def contains(self, positions: Sequence[Floats]) -> Mask:
        """An event is inside if a ray from it to the right crosses an odd number of edges.

        FlowUtils has such a function, but it leaves out the upper and right edges, and whole-number data
        often lie exactly on them.
        """
        x, y = positions
        if self.steps:
            x, y = self.grids[0].event_steps(x), self.grids[1].event_steps(y)
        inside, on_edge = np.zeros(len(x), bool), np.zeros(len(x), bool)
        events_together = MOST_PAIRS // min(EDGES_TOGETHER, len(self.vertices)) + 1
        for first in range(0, len(self.vertices), EDGES_TOGETHER):
            edges = self._edges[:, first : first + EDGES_TOGETHER]
            _, bottoms, tops, *_ = edges
            level = np.flatnonzero((y >= bottoms.min()) & (y <= tops.max()))
            for start in range(0, len(level), events_together):
                rows = level[start : start + events_together]
                odd, touching = _crossings(edges, x.take(rows), y.take(rows))
                inside[rows] ^= odd
                on_edge[rows[touching]] = True
        return inside | on_edge


def _crossings(edges: Floats, x: Floats, y: Floats) -> tuple[Mask, Ints]:
    """Return whether each event's ray crosses an odd number of these edges, and the events that lie on one."""
    x0, y0, y1, run, rise, left, right = edges[:, :, None]

    # These are edges x events. The ray surely crosses an edge that is level with it and wholly to its right.
    level = (y >= y0) & (y <= y1)
    crossed = level & (x < left)

    # Only within an edge's bounding box does it take a cross product to tell the event's side.
    in_box = np.flatnonzero(level & ~crossed & (x <= right))
    firsts = len(x) * np.arange(len(level) + 1)  # where each edge's row starts
    counts = np.diff(in_box.searchsorted(firsts))
    event = in_box - firsts[:-1].repeat(counts)
    leftness = run.repeat(counts) * (y.take(event) - y0.repeat(counts))
    leftness -= rise.repeat(counts) * (x.take(event) - x0.repeat(counts))
    crossed.reshape(-1)[in_box] = leftness > 0

    # Leaving out each edge's upper end keeps a ray through a vertex from counting twice.
    return np.logical_xor.reduce(crossed & (y < y1)), event[leftness == 0]


class Ellipsoid(Struct, frozen=True, tag="ellipsoid"):
    """The events whose squared Mahalanobis distance from `centre` is at most `limit`."""

    axes: tuple[Axis, ...]
    centre: Floats
    covariance: Floats
    limit: float

    def __post_init__(self) -> None:
        size = len(self.axes)
        if size < 2 or self.centre.shape != (size,) or self.covariance.shape != (size, size):
            raise ValueError("an ellipsoid needs two or more dimensions, and a centre and matrix to match")
        # The rank is judged on the correlations, since the axes may differ greatly in their units.
        with np.errstate(all="ignore"):
            spread = np.sqrt(self.covariance.diagonal())
            correlation = self.covariance / spread / spread[:, None]
        finite = np.isfinite(self.centre).all() and np.isfinite(correlation).all()
        invertible = finite and spread.min() > 1e-100 and np.linalg.matrix_rank(correlation) == size
        if not (invertible and self.limit >= 0):
            raise ValueError("its ellipsoid has no area or lies off its scale")

    def contains(self, positions: Sequence[Floats]) -> Mask:
        offsets = np.array(positions) - self.centre[:, None]
        return np.einsum("ij,ij->j", np.linalg.inv(self.covariance) @ offsets, offsets) <= self.limit


class Boolean(Struct, frozen=True, tag="boolean"):
    """The events in all, or any, of some other gates. An operand is a gate's number and whether to negate it."""

    operation: Literal["and", "or"]
    operands: tuple[tuple[int, bool], ...]

    def __post_init__(self) -> None:
        if not self.operands:
            raise ValueError("a Boolean gate needs other gates to combine")

    @property
    def has_negation(self) -> bool:
        return any(negated for _, negated in self.operands)


Shape = Box | Polygon | Ellipsoid
Region = Shape | Boolean
