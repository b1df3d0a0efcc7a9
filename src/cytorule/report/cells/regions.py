"""Where a cell rule draws its line: boundaries on pairs of channels, or a sequence of gates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from cytorule.arrays import Floats
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.methods.gates import BoxOutline, GateRule
from cytorule.cells.model import Rule
from cytorule.cells.rules import LinearRule
from cytorule.report import charts as kit
from cytorule.report import dots
from cytorule.report.charts import INK, Chart
from cytorule.wording import percent

GRID = 80  # steps along each axis at which a curved boundary is worked out
BLUR = 3.0  # grid steps over which kept and discarded cells are counted
STRAY_CELLS = 2.5  # kept cells must outnumber discarded ones by more than this to get a line round them
SAVED: dict[str, Any] = {"color": INK, "linestyle": "-", "linewidth": 1.6}


def boundaries(fit: CellFit, by_leak: Mapping[float, float]) -> Chart:
    """Return dot plots with the boundary at the saved cutoff, and at the cutoffs for some round leaks."""
    model, shown, limits = fit.model, fit.shown, dots.extents(fit.shown.values)
    lines = [("Saved cutoff", model.cutoff, SAVED)]
    for (leak, cutoff), dashes in zip(by_leak.items(), (":", "--", "-."), strict=False):
        lines.append((f"{percent(leak)} leak", cutoff, {"color": INK, "linestyle": dashes, "linewidth": 0.8}))
    pairs = dots.telling_pairs(shown.values, model.wanted[shown.labels], limits)
    key = dots.class_key(model.classes, model.wanted) + [(name, style) for name, _, style in lines]
    figure, axes = kit.panels(len(pairs), key=key, square=True)
    scores = model.rule.score(shown.values)
    for panel, pair in zip(axes, pairs, strict=True):
        dots.draw_events(panel, shown.values, shown.labels, kit.class_colours(model.wanted), pair, limits)
        dots.label_channels(panel, model.preprocessing, pair, limits)
        for _, cutoff, style in lines:
            _draw_boundary(panel, model.rule, shown.values, scores, pair, limits, cutoff, style)
    shading = ", darker where dense" if model.rule.width > 1 else ""
    caption = f"A random {len(shown):,} of the training cells{shading}."
    if model.rule.width > 2:
        meaning = "where the typical cell at that spot scores the cutoff"
        if not isinstance(model.rule, LinearRule):
            meaning = "around the region where most of these cells are kept"
        caption += (
            f" The pairs are those that part the classes best. The rule uses all {model.rule.width} channels at "
            f"once, so the lines are a guide and not gates: each runs {meaning}."
        )
    return Chart("boundaries", "The classes and the rule's boundary", caption, figure)


def _draw_boundary(
    panel: Axes,
    rule: Rule,
    values: Floats,
    scores: Floats,
    pair: Sequence[int],
    limits: Floats,
    cutoff: float,
    style: Mapping[str, Any],
) -> None:
    if isinstance(rule, LinearRule):
        dots.draw_lines(panel, values, pair, rule.weights[None], np.array([rule.intercept - cutoff]), **style)
        return
    x, y = np.meshgrid(_bin_centres(*panel.get_xlim()), _bin_centres(*panel.get_ylim()))
    if rule.width <= 2:  # the plot shows every channel, so the rule itself can score the grid
        points = np.column_stack([x.ravel(), y.ravel()])[:, : rule.width]
        margins = rule.score(points).reshape(x.shape) - cutoff
    else:  # each cell votes for its bin, +1 if kept and −1 if not, and the votes are smoothed
        across, up = dots.bins_of(values, limits, GRID).T[list(pair)]
        votes = np.bincount(up * GRID + across, np.where(scores > cutoff, 1, -1), GRID**2).reshape(x.shape)
        blur = np.exp(-0.5 * (np.subtract.outer(range(GRID), range(GRID)) / BLUR) ** 2)
        margins = (blur @ votes @ blur).astype(np.float64) - STRAY_CELLS
    if margins.min() < 0 < margins.max():
        panel.contour(
            x, y, margins, [0], colors=INK, linestyles=style["linestyle"], linewidths=style["linewidth"]
        )


def _bin_centres(low: float, high: float) -> Floats:
    return low + (np.arange(GRID) + 0.5) * (high - low) / GRID


def gate_sequence(fit: CellFit, rule: GateRule) -> Chart:
    """Return a dot plot for each gate, of the cells that passed the gates before it."""
    model, shown, limits = fit.model, fit.shown, dots.extents(fit.shown.values)
    key = [*dots.class_key(model.classes, model.wanted), ("Gate", SAVED)]
    figure, axes = kit.panels(len(rule.gates), key=key, square=True)
    # An open side of a gate is drawn a whole plot's width outside the plot, where it cannot be seen.
    beyond = limits + np.ptp(limits, axis=1)[:, None] * (-1, 1)
    weights = (shown.totals.sum(axis=0) / shown.counts())[shown.labels]
    inside, wanted = np.ones(len(shown), dtype=bool), model.wanted[shown.labels]
    for step, (panel, gate) in enumerate(zip(axes, rule.gates, strict=True), 1):
        events = shown.take(inside)
        dots.draw_events(
            panel, events.values, events.labels, kit.class_colours(model.wanted), gate.channels, limits
        )
        dots.label_channels(panel, model.preprocessing, gate.channels, limits)
        outline = gate.outline(model.cutoff, beyond)
        corners = _corners(outline, beyond) if isinstance(outline, BoxOutline) else outline.vertices
        if len(corners):
            panel.add_patch(Polygon(corners, facecolor=(INK, 0.05), edgecolor=INK, linewidth=1.6))
        inside &= gate.margin(shown.values) > model.cutoff
        yield_ = np.average(inside[wanted], weights=weights[wanted])
        leak = np.average(inside[~wanted], weights=weights[~wanted])
        panel.set_title(f"{step}. Yield {percent(yield_)}, leak {percent(leak)}")
    caption = (
        "Each plot has the cells that passed the gates before it, and a cell is kept if it lies in every shaded "
        f"gate. The titles give what is left of these {len(shown):,} training cells, and are not held-out figures."
    )
    if fit.rival:
        caption += (
            f" On held-out cells the gates keep {percent(fit.yield_)}; at the same leak, the best rule that is not "
            f"made of gates ({fit.rival.method}) keeps {percent(fit.rival.yield_)}."
        )
    return Chart("gates", "The gates, in order", caption, figure)


def _corners(box: BoxOutline, beyond: Floats) -> Floats:
    """Return the corners of a range or rectangle, or none if it is empty."""
    if not (box.low < box.high).all():
        return np.empty((0, 2))
    ends = beyond[list(box.channels)]
    sides = np.clip(np.column_stack([box.low, box.high]), ends[:, :1], ends[:, 1:])
    left, right = sides[0]
    # A range is drawn on a histogram of height 1, as a band that reaches past its top and bottom.
    bottom, top = sides[1] if len(sides) == 2 else (-1, 2)
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
