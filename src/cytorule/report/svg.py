"""Turn a figure into the SVG that a page holds."""

import io
from typing import TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from cytorule.arrays import Floats

Place = TypeVar("Place", float, Floats)

DOTS_PER_INCH = 144  # of the parts that are pictures, such as clouds of cells


def svg(figure: Figure) -> str:
    """Return a figure as an SVG element in which text is still text. This uses the figure up."""
    for panel in figure.axes:
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_visible(False)
            panel.add_artist(_StampedAxis(axis))
    stream = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(stream, format="svg", dpi=DOTS_PER_INCH, metadata=no_metadata)
    text = stream.getvalue()
    return text[text.index("<svg") :]


class _StampedAxis(Artist):
    """Draws a bottom or left axis with its first tick as a stamp for all the major ticks.

    Matplotlib makes five artists for each tick and measures its label three times, which would be half of the time
    that a report takes. In a page no tick can be edited, so one is enough.
    """

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self.set_zorder(axis.get_zorder())
        self._axis = axis
        self._tick = axis.get_major_ticks(1)[0]
        self._is_x = isinstance(axis, XAxis)

    def draw(self, renderer: RendererBase) -> None:
        places, texts = self._ticks_in_view()
        self._draw_lines(renderer, places)
        label, title = self._tick.label1, self._axis.label
        # A power of ten that the labels leave out.
        if factor := self._axis.get_major_formatter().get_offset():
            title.set_text(f"{title.get_text()} (× {factor})")
        boxes = [self._axis.axes.bbox]
        for place, text in zip(places, texts, strict=True):
            label.set_position(self._xy(place, 0))
            label.set_text(text)
            label.draw(renderer)
            if title.get_text() and not (self._is_x and len(boxes) > 1):  # labels differ only in width
                boxes.append(label.get_window_extent(renderer))
        self._draw_title(renderer, Bbox.union(boxes))

    def _ticks_in_view(self) -> tuple[Floats, list[str]]:
        places = np.asarray(self._axis.get_majorticklocs(), np.float64)
        texts = self._axis.get_major_formatter().format_ticks(places.tolist())
        scale = self._axis.get_transform().transform
        low, high = scale(self._axis.get_view_interval())
        along = (scale(places) - low) / (high - low)
        # A tick at an end may be rounded past it.
        in_view = np.flatnonzero(np.abs(along - 0.5) <= 0.5 + 1e-10)
        return places[in_view], [texts[index] for index in in_view]

    def _draw_lines(self, renderer: RendererBase, places: Floats) -> None:
        """Draw the grid as one line, which NaN breaks into pieces, and the marks as another's markers."""
        grid, marks = self._tick.gridline, self._tick.tick1line
        grid.set_data(*self._xy(np.repeat(places, 3), np.tile([0, 1, np.nan], len(places))))
        marks.set_data(*self._xy(places, np.zeros_like(places)))
        grid.draw(renderer)
        marks.draw(renderer)

    def _draw_title(self, renderer: RendererBase, taken: Bbox) -> None:
        """Draw the axis's title clear of its labels."""
        title, gap = self._axis.label, renderer.points_to_pixels(self._axis.labelpad)
        title.set_position(self._xy(0.5, (taken.y0 if self._is_x else taken.x0) - gap))
        title.draw(renderer)

    def _xy(self, along: Place, across: Place) -> tuple[Place, Place]:
        return (along, across) if self._is_x else (across, along)
