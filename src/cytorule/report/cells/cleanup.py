"""The figure of what the clean-up left out of training."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from cytorule.arrays import Floats
from cytorule.gating.geometry.regions import Box, Polygon
from cytorule.labelled.cleaning import Cleaning
from cytorule.qc.cleanup.channels import ratio_of
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, ORANGE, Chart
from cytorule.report.dots import draw_events, extents

BINS = 80
MOST_FILES = 12  # rows that fit in a panel


def charts(cleaning: Cleaning) -> Iterator[Chart]:
    """Yield one figure, with a panel for each kind of event that went, or none if nothing did."""
    if not cleaning.removed:
        return
    gates = () if cleaning.gates is None else cleaning.gates.gates
    unstable = [number for number, file in enumerate(cleaning.removed) if file.unstable][:MOST_FILES]
    key = [("Used", kit.dot(BLUE)), ("Left out", kit.dot(ORANGE))]
    figure, panels = kit.panels(len(gates) + bool(unstable), key=key)
    events = cleaning.shown
    for gate, panel in zip(gates, panels, strict=False):
        region = gate.region
        if isinstance(region, Box) and (floor := region.low[0]) is not None:
            _debris(panel, events[:, 0], floor)
            events = events[events[:, 0] >= floor]
        elif isinstance(region, Polygon):
            _doublets(panel, events[:, ::-1], ratio_of(region))
        for axis, shown in zip((panel.xaxis, panel.yaxis), gate.axes, strict=False):
            axis.set_label_text(kit.short(shown.signals[0].name))
            axis.set_major_formatter(EngFormatter(sep=""))
    if unstable:
        _stretches(panels[-1], cleaning, unstable)
    caption = "Check that nothing you count as a cell was left out."
    if gates:
        caption += " The plots of scatter pool a draw from every class and file, and a dashed line is a gate."
    yield Chart("cleanup", "What the clean-up left out", caption, figure)


def _debris(panel: Axes, size: Floats, floor: float) -> None:
    edges = np.linspace(0, np.quantile(size, 0.995), BINS + 1)
    panel.hist(
        [size[size >= floor], size[size < floor]],
        edges.tolist(),
        stacked=True,
        rwidth=1,
        color=[BLUE, ORANGE],
    )
    panel.axvline(floor, **DASHED)
    panel.set(title="Debris", ylabel="Events", yticks=[])


def _doublets(panel: Axes, pulses: Floats, ratio: float) -> None:
    """`pulses` has the columns height and area."""
    limits = extents(pulses)
    is_wide = pulses[:, 1] > ratio * pulses[:, 0]
    draw_events(panel, pulses, is_wide.astype(np.int64), [BLUE, ORANGE], [0, 1], limits)
    panel.plot(limits[0], ratio * limits[0], **DASHED)
    panel.set(title="Doublets")


def _stretches(panel: Axes, cleaning: Cleaning, numbers: list[int]) -> None:
    for row, number in enumerate(numbers):
        file, spans = cleaning.removed[number], cleaning.stretches[number].spans
        panel.broken_barh([(0, file.events)], (row, 0.4), color=BLUE)
        panel.broken_barh([(start, stop - start) for start, stop in spans], (row, 0.4), color=ORANGE)
        panel.text(0, row - 0.05, kit.short(file.sample), va="bottom", fontsize=8)
    panel.set(
        title="Unstable flow", xlabel="Events in order", yticks=[], ylim=(max(len(numbers), 3) - 0.4, -0.6)
    )
    panel.grid(False)
