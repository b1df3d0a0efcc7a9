"""The kit that every figure is drawn with: one style, fixed margins and colour-blind-safe colours.

Figures are plain objects, unknown to pyplot. Margins are set in inches, since a layout engine would double
the time that a report takes.
"""

import math
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from cytorule.arrays import Floats
from cytorule.wording import percent

# Okabe and Ito's palette, then Tol's darker colours.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933")
COOL_FIRST, WARM_FIRST = (0, 2, 5, 6, 8, 3, 7, 4, 1), (1, 3, 4, 7, 8, 6, 5, 2, 0)  # places in COLOURS
BLUE, ORANGE = COLOURS[:2]
INK, GREY, PALE = "#1c2733", "#6b7785", "#e6eaee"
MARKERS = "os^Dv<>PX"
DASHED: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1}
DOTTED: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}
RINGED: dict[str, Any] = {"color": ORANGE, "marker": "o", "ls": "", "ms": 11, "fillstyle": "none", "mew": 1.5}
WIDTH = 9.0  # of every figure, in inches

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.facecolor": "white",
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "legend.borderaxespad": 0.1,
    "legend.columnspacing": 2,
    "legend.frameon": False,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.55,
    "lines.markersize": 4.5,
    "savefig.bbox": None,
    "svg.fonttype": "none",
    "svg.hashsalt": "cytorule",
    "svg.image_inline": True,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
}

Key = Sequence[tuple[str, Mapping[str, Any]]]  # a legend: each name with the style of its line or marker
_drawing = threading.RLock()  # Matplotlib's settings are global, so one thread draws at a time


@dataclass(frozen=True)
class Chart:
    """A figure with its words. `explorer` holds the data behind a cutoff that the reader can move."""

    key: str
    title: str
    caption: str
    figure: Figure
    explorer: Mapping[str, Any] | None = None


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the reports' style, and leave the caller's matplotlib settings as they were."""
    with _drawing, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        yield


def short(name: str, most: int = 36) -> str:
    """Return a user's name on one line and, if it is long, without its middle."""
    name = re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+", " ", name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def class_colours(good: Iterable[bool]) -> list[str]:
    """Return a colour per class: cool ones first for the wanted or healthy, warm ones first for the others."""
    colours: list[str] = []
    for cool in good:
        preferred = [COLOURS[index] for index in (COOL_FIRST if cool else WARM_FIRST)]
        colours.append(min(preferred, key=colours.count))  # the first of those that are least used so far
    return colours


def series(index: int) -> dict[str, Any]:
    """Return a colour and a marker, so that series can be told apart in grey print too."""
    # Once the colours run out they repeat, each with the next marker along.
    laps, place = divmod(index, len(COLOURS))
    return {"color": COLOURS[place], "marker": MARKERS[(place + laps) % len(MARKERS)]}


def dot(shade: str, marker: str = "o") -> dict[str, Any]:
    """Return the style of points that no line joins."""
    return {"color": shade, "marker": marker, "linestyle": ""}


def panels(
    count: int = 1,
    *,
    key: Key = (),
    columns: int | None = None,
    height: float = 2.3,
    names: Sequence[str] = (),
    square: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as the page, and its `count` panels, each `height` inches high.

    `key` pairs names with lines' styles for the legend. With `names`, every panel has rows 0, 1, ... from the
    top, which they label, and `height` is that of ten rows.
    """
    columns = columns or (2 if count == 4 else min(3, count))
    labels, names = [short(name, 60) for name, _ in key], [short(name) for name in names]
    # All sizes are in inches. A character takes about 0.07, and the legend wraps so that its widest entries fit.
    widths = np.cumsum(sorted((0.6 + 0.068 * len(label) for label in labels), reverse=True))
    across = max(1, int(np.sum(widths < WIDTH)))
    top = 0.3 + 0.2 * math.ceil(len(key) / across)
    left = max(0.9, 0.3 + 0.075 * max(map(len, names), default=0))
    height, gap = (max(0.7, height * len(names) / 10), 0.45) if names else (height, 0.85)
    width = (WIDTH - left - 0.25 - gap * (columns - 1)) / columns
    if square:
        width = height = min(width, 3.0)
        left = (WIDTH + 0.55 - columns * width - (columns - 1) * gap) / 2
    total = top + math.ceil(count / columns) * (height + 0.8) - 0.28
    figure = Figure(figsize=(WIDTH, total))
    axes = []
    for row, column in (divmod(index, columns) for index in range(count)):
        x, y = left + column * (width + gap), total - top - height - row * (height + 0.8)
        panel = figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total))
        for axis, bins in ((panel.xaxis, 2 + int(1.4 * width)), (panel.yaxis, 6)):
            axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
        if names:
            name_ticks(panel.yaxis, dict(enumerate(names if column == 0 else [""] * len(names))))
            panel.set_ylim(len(names) - 0.4, -0.6)
            panel.tick_params(axis="y", length=0)
        axes.append(panel)
    if key:
        handles = [Line2D([], [], **style) for _, style in key]
        figure.legend(handles, labels, loc="upper center", ncols=across)
    return figure, axes


def draw_swarm(panel: Axes, values: Floats, row: float, style: Mapping[str, Any]) -> None:
    """Draw values as points spread evenly across a row."""
    # Multiples of the golden ratio, less their whole part, spread evenly without random numbers.
    height = min(0.6, 0.1 * len(values))  # a few points stay near the middle, so that their row is plain
    offsets = height * ((0.5 + 0.618034 * np.arange(len(values))) % 1 - 0.5)
    panel.plot(values, row + offsets, **{"alpha": 0.75, **style}, rasterized=len(values) > 500)


def draw_spreads(panel: Axes, rows: Floats, shade: str) -> None:
    """Draw each row's replicates, or the first hundred, with a bar at the mean of all."""
    for row, values in enumerate(rows):
        draw_swarm(
            panel, values[:100], row, {**dot(shade), "markersize": 3, "markeredgewidth": 0, "alpha": 0.6}
        )
    panel.plot(rows.mean(axis=1), range(len(rows)), "|", color=INK, markersize=14, markeredgewidth=1.5)


def draw_histogram(panel: Axes, heights: Floats, edges: Floats, shade: str) -> None:
    x, y = np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)
    panel.fill_between(x, y, facecolor=(shade, 0.2), edgecolor=shade, linewidth=1.1)


def name_ticks(axis: Axis, names: Mapping[Any, str]) -> None:
    """Put a tick at each place that has a name. Unlike `set_ticks`, this makes no artists until they are drawn."""
    axis.set_major_locator(FixedLocator(list(names)))
    axis.set_major_formatter(FixedFormatter(list(names.values())))


def as_percent(axis: Axis) -> None:
    """Label an axis of shares in per cent. Adding 0 turns a rounded −0 into 0."""
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 8) + 0:g}%"))


def as_counts(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))


def rare_shares(panel: Axes, side: str, smallest: float = 1e-4) -> None:
    """Give the x or y side a scale of shares by decades, from 0 and `smallest` or less up to 100%."""
    decades = max(3, math.ceil(-math.log10(smallest)))
    getattr(panel, f"set_{side}scale")("symlog", linthresh=10.0**-decades, linscale=0.75)
    panel.set(**{f"{side}lim": (-0.15 * 10.0**-decades, 1.15)})
    axis = getattr(panel, f"{side}axis")
    step = 2 if side == "x" and decades > 4 else 1
    axis.set_major_locator(FixedLocator([0, *10.0 ** -np.arange(step - 1, decades + 1, step)]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
