"""The printable sheet of `cells export`, from which gates are redrawn by hand."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from cytorule.arrays import Floats
from cytorule.cells.commands.export.sheet import VERTEX_DIGITS, Sheet, Step
from cytorule.cells.commands.export.wording import number, shape_of
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Polygon
from cytorule.gating.geometry.scales import Biex
from cytorule.preprocessing.scales import Linear
from cytorule.report.charts import BLUE, GREY, INK, WIDTH, Chart, name_ticks, short
from cytorule.report.dots import decade_ticks, draw_events
from cytorule.wording import percent

TITLE = "Gates to draw by hand"

SIDE = 3.1  # of a plot, in inches
LINE = 0.2  # the height of a row of coordinates, in inches
ROWS = 15  # of coordinates, before a second column is begun
OUTSIDE = "#a9b2bc"  # the colour of events that a gate rejects, which is pale in grey print too


def charts(result: Sheet) -> Iterator[Chart]:
    for place, step in enumerate(result.steps, 1):
        if not step.axes:  # a Boolean gate, which the table describes
            continue
        size = step.frequency
        caption = f"Show {step.parent} on these axes, and draw the {shape_of(step.gate)}. "
        if size.of_parent is None:
            caption += f"Its parent holds no event of {result.sample}."
        else:
            caption += (
                f"Expect {percent(size.of_parent)} of parent: in {result.sample} it holds {size.events:,} of "
                f"{size.parent_events:,} events."
            )
        share = "" if size.of_parent is None else f": {percent(size.of_parent)} of parent"
        yield Chart(
            f"gate-{place}", f"'{step.gate.name}' within {step.parent}{share}", caption, _figure(step)
        )


def methods(result: Sheet) -> str:
    return (
        "The counts are those of the gates exactly as printed, with their vertices joined on the axes shown. A "
        "vertex on the edge of a plot should go to the edge of yours, to take in the events that are piled there. "
        "Ranges and rectangles are the same on any axis. A polygon needs linear axes where they are linear here, "
        "and biexponential, logicle or log axes elsewhere. The coordinates hold only at the detector settings and "
        "compensation of this sample."
    )


def _scale_name(axis: Axis) -> str:
    return "biexponential" if isinstance(axis.scale, Biex) else type(axis.scale).__name__.lower()


def _figure(step: Step) -> Figure:
    rows = _coordinates(step)
    per_column = len(rows) if len(rows) <= ROWS else -(-len(rows) // 2)
    height = max(SIDE + 0.7, LINE * (per_column + 4))
    figure = Figure(figsize=(WIDTH, height))
    panel = figure.add_axes((0.8 / WIDTH, 1 - (SIDE + 0.15) / height, SIDE / WIDTH, SIDE / height))
    _draw_plot(panel, step)

    def write(x: float, row: float, text: str, align: str = "right", **style: str) -> None:
        figure.text(x / WIDTH, 1 - (0.25 + LINE * row) / height, text, ha=align, size=10.5, **style)  # type: ignore[arg-type]

    for row, (letter, title, axis) in enumerate(zip("xy", step.titles, step.axes, strict=False)):
        write(4.3, row, f"{letter}: {short(title)}, {_scale_name(axis)}", "left")
    headings = ("Vertex", "x", "y") if isinstance(step.gate.region, Polygon) else ("Axis", "From", "Up to")
    for column, first in enumerate(range(0, len(rows), per_column)):
        for row, cells in enumerate([headings, *rows[first : first + per_column]]):
            for x, cell in zip((4.8, 5.65, 6.5), cells, strict=True):
                write(x + 2.4 * column, row + 2.4, cell, weight="normal" if row else "bold")
    return figure


def _coordinates(step: Step) -> list[tuple[str, str, str]]:
    region = step.gate.region
    if isinstance(region, Box):
        limits = [
            ["no limit" if each is None else number(each, 6) for each in side]
            for side in (region.low, region.high)
        ]
        return list(zip("xy", *limits, strict=False))
    vertices = region.vertices if isinstance(region, Polygon) else np.empty((0, 2))
    return [
        (str(place), number(x, VERTEX_DIGITS), number(y, VERTEX_DIGITS))
        for place, (x, y) in enumerate(vertices, 1)
    ]


def _draw_plot(panel: Axes, step: Step) -> None:
    limits = np.array([axis.place(np.array([-np.inf, np.inf])) for axis in step.axes])
    if len(step.events):
        # One histogram for all events, since two that were each scaled to their mode would mislead.
        labels = step.inside.astype(np.int64) * (len(step.axes) == 2)
        colours = [OUTSIDE if len(step.axes) == 2 else GREY, BLUE]
        draw_events(panel, step.events, labels, colours, range(len(step.axes)), limits)
    panel.set(**dict(zip(("xlim", "ylim"), limits, strict=False)))
    for drawn, axis, title, (low, high) in zip(
        (panel.xaxis, panel.yaxis), step.axes, step.titles, limits, strict=False
    ):
        drawn.set_label_text(short(title))
        if not isinstance(axis.scale, Linear):
            name_ticks(drawn, decade_ticks(axis.scale, low, high))  # type: ignore[arg-type]
        elif high > 1000:
            drawn.set_major_formatter(EngFormatter(sep=""))

    corners = _corners(step)
    if len(step.axes) == 1:
        panel.axvspan(*corners[:, 0], facecolor=(BLUE, 0.15), edgecolor=INK, linewidth=1.2)
        return
    panel.fill(*corners.T, fill=False, edgecolor=INK, linewidth=1.2, clip_on=False, zorder=3)
    if isinstance(step.gate.region, Polygon):
        _number_vertices(panel, corners, limits)


def _corners(step: Step) -> Floats:
    """Return the gate's corners as places on the plot, or the two ends of a range."""
    region = step.gate.region
    if isinstance(region, Box):
        low = [-np.inf if limit is None else limit for limit in region.low]
        high = [np.inf if limit is None else limit for limit in region.high]
        values = np.array([low, high] if len(low) == 1 else [low, [high[0], low[1]], high, [low[0], high[1]]])
    else:
        values = region.vertices if isinstance(region, Polygon) else np.empty((0, 2))
    return np.column_stack([axis.place(column) for axis, column in zip(step.axes, values.T, strict=True)])


def _number_vertices(panel: Axes, corners: Floats, limits: Floats) -> None:
    """Mark every vertex, and number those that have room."""
    panel.plot(*corners.T, "o", color=INK, markersize=3, clip_on=False, zorder=4)
    shares = (corners - limits[:, 0]) / np.ptp(limits, axis=1)
    numbered: list[Floats] = []
    for place, (corner, share) in enumerate(zip(corners, shares, strict=True), 1):
        if all(np.hypot(*(share - other)) > 0.06 for other in numbered):
            numbered.append(share)
            offset = np.where(share > 0.9, -8, 7)  # in points, and away from the plot's far edges
            box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}
            panel.annotate(
                str(place),
                tuple(corner),
                tuple(offset),
                textcoords="offset points",
                ha="center",
                va="center",
                size=7.5,
                bbox=box,
                zorder=5,
            )
