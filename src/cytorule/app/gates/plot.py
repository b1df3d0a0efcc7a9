"""A plot of one population, as plain values for the browser, and gates to and from places on it.

A place on a plot is a pair of shares from 0 to 1, across from the left and up from the bottom.
"""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.image import imsave
from matplotlib.ticker import EngFormatter, MaxNLocator
from msgspec.structs import replace
from scipy.ndimage import gaussian_filter

from cytorule.app.gates.gating import Gating
from cytorule.arrays import Floats, Ints
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Interval, Polygon, Region
from cytorule.preprocessing.scales import Linear
from cytorule.report.dots import decade_ticks
from cytorule.wording import percent

BINS = 320  # along each axis
SMOOTHING = 2.5  # in bins: a dot's colour shows the density around it, as in FlowJo's pseudocolour plots
CURVE_POINTS = 60  # along an ellipse, or along each edge of a polygon that is shown on other scales


class Plot:
    """The events of `parent`, or all events for None, on two axes or as a histogram on one."""

    def __init__(self, gating: Gating, parent: int | None, axes: Sequence[Axis]) -> None:
        self.gating, self.parent, self.axes = gating, parent, tuple(axes)
        gating.load(self.axes)
        self._low, self._high = np.array([gating.limits(axis) for axis in self.axes]).T

    def picture(self) -> dict[str, Any]:
        """Return the dots as an image, or the histogram's heights, and each axis's title and ticks."""
        bins = self._bins()
        picture: dict[str, Any] = {"axes": [self._described(side) for side in range(len(self.axes))]}
        if len(bins) == 1:
            heights = gaussian_filter(np.bincount(bins[0], minlength=BINS).astype(float), 1)
            return picture | {"heights": (heights / max(heights.max(), 1)).round(3).tolist()}
        counts = np.bincount(bins[1] * BINS + bins[0], minlength=BINS**2).reshape(BINS, BINS)
        density = np.log1p(gaussian_filter(counts.astype(float), SMOOTHING) * 10)
        colours = colormaps["turbo"](0.08 + 0.87 * density / max(density.max(), 1), bytes=True)
        colours[counts == 0] = 0
        image = io.BytesIO()
        imsave(image, colours, origin="lower", format="png", pil_kwargs={"compress_level": 1})
        return picture | {"image": f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"}

    def _bins(self) -> list[Ints]:
        """Return each shown event's bin on each axis. Events beyond an edge pile up on it."""
        columns = [self.gating.positions(axis) for axis in self.axes]
        shown = np.logical_and.reduce([~np.isnan(column) for column in columns])
        if self.parent is not None:
            shown &= self.gating.masks()[self.parent]
        if not shown.all():
            columns = [column[shown] for column in columns]
        return [
            ((column - low) * (BINS / (high - low))).clip(0, BINS - 1).astype(np.int64)
            for column, low, high in zip(columns, self._low, self._high, strict=True)
        ]

    def _described(self, side: int) -> dict[str, Any]:
        axis, low, high = self.axes[side], self._low[side], self._high[side]
        if isinstance(axis.scale, Linear):
            name = EngFormatter(sep="") if high > 1000 else "{:g}".format
            ticks = {
                value: name(value) for value in MaxNLocator(6).tick_values(low, high) if low <= value <= high
            }
        else:
            ticks = decade_ticks(axis.scale, low, high)  # type: ignore[arg-type]
        places = [[float((position - low) / (high - low)), label] for position, label in ticks.items()]
        return {"title": self.gating.title(axis), "ticks": places}

    def shapes(self, chosen: int | None) -> list[dict[str, Any]]:
        """Return the outline of each gate that lies on this plot. Only the `chosen` one can be dragged."""
        shapes = []
        for number, frequency in enumerate(self.gating.frequencies()):
            gate = self.gating.gates[number]
            sources = [axis.source for axis in gate.axes]
            if (
                gate.parent != self.parent
                or not sources
                or not set(sources) <= {axis.source for axis in self.axes}
            ):
                continue
            kind, outline = self._outline(gate.region)
            share = "" if frequency.of_parent is None else percent(frequency.of_parent)
            points = np.nan_to_num(outline).clip(-1e3, 1e3).tolist()
            shapes.append(
                {
                    "number": number,
                    "name": gate.name,
                    "share": share,
                    "kind": kind,
                    "points": points,
                    "chosen": number == chosen,
                }
            )
        return shapes

    def _outline(self, region: Region) -> tuple[str, Floats]:
        """Return how a region can be dragged ("box", "polygon" or "fixed"), and the places of its corners."""
        if isinstance(region, Box):
            return "box", self._corners(region)
        assert isinstance(region, Polygon | Ellipsoid)
        if isinstance(region, Polygon) and region.axes == self.axes:
            return "polygon", (region.vertices - self._low) / (self._high - self._low)
        if isinstance(region, Polygon):
            edges = np.linspace(region.vertices, np.roll(region.vertices, -1, axis=0), CURVE_POINTS, axis=1)
            curve = edges.reshape(-1, 2)
        else:
            angles = np.linspace(0, 2 * np.pi, CURVE_POINTS)
            circle = np.column_stack([np.cos(angles), np.sin(angles)]) * np.sqrt(region.limit)
            curve = region.centre + circle @ np.linalg.cholesky(region.covariance).T
        values = {
            axis.source: axis.scale.inverse(column) for axis, column in zip(region.axes, curve.T, strict=True)
        }
        positions = np.column_stack([axis.place(values[axis.source]) for axis in self.axes])
        return "fixed", (positions - self._low) / (self._high - self._low)

    def _corners(self, box: Box) -> Floats:
        """Return the lower left and upper right corners. A side without a limit lies on the plot's edge."""
        corners = np.array([[0.0, 0.0], [1.0, 1.0]])
        for box_axis, *limits in zip(box.axes, box.low, box.high, strict=True):
            side = [axis.source for axis in self.axes].index(box_axis.source)
            for corner, limit in enumerate(limits):
                if limit is not None:
                    position = self.axes[side].place(np.array([limit]))[0]
                    corners[corner, side] = (position - self._low[side]) / (
                        self._high[side] - self._low[side]
                    )
        return corners.clip(0, 1)

    def region(self, kind: str, places: Sequence[Sequence[float]], old: Region | None = None) -> Region:
        """Return the region that was drawn at these places, or the one that `old` was dragged to."""
        shares = np.array(places, dtype=float)[:, : len(self.axes)]
        positions = self._low + shares * (self._high - self._low)
        if kind == "polygon" and isinstance(old, Polygon):
            return replace(old, vertices=positions)
        if kind == "polygon":
            return Polygon(self.axes, positions)
        intervals = []
        for axis, along, drawn in zip(self.axes, shares.T, positions.T, strict=True):
            low, high = axis.scale.inverse(np.sort(drawn))
            # A side on the edge of the plot takes in the events that are piled up there.
            intervals.append(
                Interval(axis, -np.inf if along.min() <= 0 else low, np.inf if along.max() >= 1 else high)
            )
        return Box.between(intervals)
