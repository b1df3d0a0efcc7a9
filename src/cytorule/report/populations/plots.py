"""Dot plots of a sample's populations, laid out as the person drew them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from cytorule.arrays import Floats, Mask
from cytorule.populations.methods.gater import Gater, Named
from cytorule.populations.model import PopulationModel
from cytorule.report import charts as kit
from cytorule.report.dots import draw_events, extents, label_channels, telling_pairs

MOST_PLOTS = 12
MOST_PLOTS_OF_CLASSES = 6
MOST_NAMED, LINE = 5, 0.065  # populations above a plot, and the share of its height that each takes
SIMULATED_EVENTS = 300  # of each class, to choose the channels of plots that nobody drew
OTHERS, UNASSIGNED = "#b4bcc5", "#000000"
KEY = [("In none of the plot's populations", kit.dot(OTHERS)), ("Unassigned", kit.dot(UNASSIGNED))]


@dataclass(frozen=True)
class Plot:
    """A parent's events on one or two channels, coloured by some of its children, which share no cells."""

    parent: int | None
    populations: tuple[int, ...]
    channels: tuple[int, ...]
    labelled: tuple[int, ...]  # the populations that are named on the plot


def plots_of(gater: Gater) -> list[Plot]:
    """Return the plots of the user's gating, from the top down. Plain classes are shown where they differ most."""
    hierarchy = gater.hierarchy
    if hierarchy.is_flat and not any(hierarchy.plots):
        return _plots_of_classes(gater)
    plots = []
    for choice in hierarchy.choices:
        by_channels: dict[tuple[int, ...], list[int]] = {}
        for each in choice.populations:
            by_channels.setdefault(hierarchy.plots[each] or choice.channels[:2], []).append(each)
        for channels, populations in by_channels.items():
            plots.append(Plot(hierarchy.parent_of(choice), tuple(populations), channels, tuple(populations)))
    return plots


def _plots_of_classes(gater: Gater) -> list[Plot]:
    description, everything = gater.adaptation.description, tuple(range(gater.hierarchy.size))
    present = np.flatnonzero(description.class_shares)
    values = np.concatenate([description.draw(SIMULATED_EVENTS, label) for label in present.tolist()])
    labels, limits = np.repeat(present, SIMULATED_EVENTS), extents(values)
    by_channels: dict[tuple[int, ...], list[int]] = {}
    for label in present.tolist() if len(present) > 1 else ():
        by_channels.setdefault(telling_pairs(values, labels == label, limits)[0], []).append(label)
    most_telling = sorted(by_channels, key=lambda channels: -len(by_channels[channels]))[
        :MOST_PLOTS_OF_CLASSES
    ]
    return [Plot(None, everything, channels, tuple(by_channels[channels])) for channels in most_telling]


def weakest(plots: Sequence[Plot], scores: Floats, most: int = MOST_PLOTS) -> list[Plot]:
    """Return, in their order, the `most` plots that have the populations with the lowest scores."""
    lowest = [np.nan_to_num(scores[list(plot.labelled)], nan=1).min() for plot in plots]
    return [plots[index] for index in sorted(np.argsort(lowest, kind="stable")[:most])]


def colours_of(plot: Plot) -> list[str]:
    """Return a colour for each of a plot's populations. Beyond the palette, Matplotlib's twenty follow."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    palette = [*kit.COLOURS, *(to_hex(colormaps["tab20b"](index)) for index in range(2, 42, 2))]
    return [palette[index % len(palette)] for index in range(len(plot.populations))]


def key_of(model: PopulationModel, plots: Sequence[Plot]) -> kit.Key:
    """Return the legend. Plain classes keep their colours from plot to plot, so it names them."""
    hierarchy = model.gater.hierarchy
    if not plots or any(len(plot.populations) < hierarchy.size for plot in plots):
        return KEY
    return [*zip(hierarchy.titles, map(kit.dot, colours_of(plots[0])), strict=True), KEY[1]]


def draw(
    panel: Axes, model: PopulationModel, plot: Plot, values: Floats, named: Named, prefix: str = ""
) -> None:
    """Draw one plot of a sample, under each population's name and share of the parent."""
    titles, limits = model.tree.names, extents(values)
    shown: Mask = np.ones(len(values), np.bool_) if plot.parent is None else named.members[plot.parent]
    labels = np.where(named.unassigned, len(plot.populations) + 1, len(plot.populations))
    for index, population in enumerate(plot.populations):
        labels[named.members[population]] = index
    colours = [*colours_of(plot), OTHERS, UNASSIGNED]
    draw_events(panel, values[shown], labels[shown], colours, plot.channels, limits)
    label_channels(panel, model.preprocessing, plot.channels, limits)
    panel.set_title(kit.short(prefix + ("All events" if plot.parent is None else titles[plot.parent]), 30))
    lines = [
        (f"{kit.short(titles[each], 20)} {100 * named.members[each].sum() / max(shown.sum(), 1):.3g}%", each)
        for each in plot.labelled[:MOST_NAMED]
    ]
    low, high = panel.get_ylim()
    panel.set_ylim(low, low + (high - low) / (1 - LINE * len(lines)))  # so that the names hide no cells
    for row, (text, each) in enumerate(lines):
        panel.text(
            0.02,
            1 - LINE * row,
            text,
            color=colours[plot.populations.index(each)],
            transform=panel.transAxes,
            va="top",
            size=7.5,
            weight="bold",
        )
