"""Files beside the training classes: as dot plots, and as counts of scores."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from cytorule.arrays import Floats, Ints
from cytorule.cells.model import CellModel
from cytorule.report import charts as kit
from cytorule.report.charts import DASHED, GREY, INK, Chart
from cytorule.report.dots import class_key, extents, label_channels, telling_pairs

BARS = 40  # into which a histogram's bins are joined
FEW_DOTS = 300  # are drawn larger, or residual disease would not show on its cloud


def over_training(model: CellModel, events: Mapping[str, Floats], remark: str = "") -> Chart:
    """Draw a row of dot plots for each title's scaled events, over the cells that the model saved."""
    cells = model.reference.cells
    assert cells is not None
    typical = np.random.default_rng(0).permutation(cells.typical())
    values, classes = cells.values[typical], cells.classes[typical]
    pairs = telling_pairs(values, model.wanted[classes], extents(values))
    limits = _limits([values, *events.values()])
    shades = np.array(kit.class_colours(model.wanted))[classes]
    key = [
        (f"Training: {name}", {**style, "alpha": 0.4})
        for name, style in class_key(model.classes, model.wanted)
    ]
    key += [("File: kept", {**kit.dot(INK), "ms": 3}), ("File: not kept", {**kit.dot(GREY), "ms": 3})]
    figure, axes = kit.panels(len(events) * len(pairs), key=key, columns=len(pairs), square=True)
    for row, (title, scaled) in enumerate(events.items()):
        kept = model.score(scaled) > model.cutoff
        panels = axes[row * len(pairs) :]
        panels[0].set_title(kit.short(title))
        for panel, pair in zip(panels, pairs, strict=False):
            _scatter(panel, values, pair, limits, size=22, shade=shades.tolist(), alpha=0.16)
            for side, shade in ((scaled[~kept], GREY), (scaled[kept], INK)):
                size = 1.6 if len(side) > FEW_DOTS else 7
                _scatter(panel, side, pair, limits, size=size, shade=shade, alpha=0.9)
            panel.grid(False)
            panel.set(xlim=limits[pair[0]], ylim=limits[pair[1]] if len(pair) > 1 else (0, 1))
            label_channels(panel, model.preprocessing, pair, limits)
            if len(pair) == 1:
                panel.set_yticks([])
    caption = (
        "A file's dots should lie on the coloured clouds of the training classes. Events with high, middling and "
        "low scores are drawn in equal numbers where there are enough, so rare cells show, and the dots do not "
        "give shares. For the same reason, a dense patch on the edge of a cloud may be only that cloud's tail: "
        "the counts of scores show whether it holds more cells than it should."
    )
    return Chart("dots", "The cells, over those of training", caption + remark, figure)


def _limits(groups: list[Floats]) -> Floats:
    ends = np.array([extents(values) for values in groups if len(values)])
    return np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)])


def _scatter(
    panel: Axes,
    values: Floats,
    pair: tuple[int, ...],
    limits: Floats,
    *,
    size: float,
    shade: str | list[str],
    alpha: float,
) -> None:
    """Events beyond the limits pile up on the edge. With a single channel they are spread up the panel."""
    shown = values.clip(*limits.T)
    heights = shown[:, pair[1]] if len(pair) > 1 else np.random.default_rng(0).random(len(values))
    panel.scatter(shown[:, pair[0]], heights, size, shade, alpha=alpha, linewidths=0, rasterized=True)


def score_counts(
    model: CellModel,
    histograms: Mapping[str, Ints],
    remark: str = "",
    *,
    unwanted: Mapping[str, float] | None = None,
) -> Chart:
    """Draw each title's scores on a logarithmic scale of counts, with the training classes at the file's size.

    `unwanted` has the unwanted share of the files for which it is known. Else it is the share that is not kept.
    """
    reference = model.reference
    # The open bin at either end is drawn as wide as the others, and one bar ends at the cutoff.
    step = reference.edges[1] - reference.edges[0]
    edges = np.concatenate([[reference.edges[0] - step], reference.edges, [reference.edges[-1] + step]])
    at_cutoff, width = int(np.abs(edges - model.cutoff).argmin()), max(1, len(edges) // BARS)
    starts = np.union1d([0], np.arange(at_cutoff % width, len(edges) - 1, width))
    bar_edges = np.append(edges[starts], edges[-1])
    sides = [reference.counts[classes].sum(axis=0) for classes in (model.wanted, ~model.wanted)]
    shades = kit.class_colours([True, False])
    key = [("File", {"color": INK}), ("Cutoff", DASHED)]
    key += [
        (f"{name} cells of training", kit.dot(shade, "s"))
        for name, shade in zip(("Wanted", "Unwanted"), shades, strict=True)
    ]
    figure, axes = kit.panels(len(histograms), key=key, height=1.9 if len(histograms) > 1 else 2.6)
    for panel, (title, counts) in zip(axes, histograms.items(), strict=True):
        events = max(1, int(counts.sum()))
        share = (unwanted or {}).get(title, counts[:at_cutoff].sum() / events)
        for side, part, shade in zip(sides, (1 - share, share), shades, strict=True):
            expected = np.add.reduceat(side, starts) * part * events / max(1, side.sum())
            kit.draw_histogram(panel, expected, bar_edges, shade)
        panel.stairs(np.add.reduceat(counts, starts), bar_edges, color=INK, linewidth=1.2)
        panel.axvline(model.cutoff, **DASHED)
        panel.set_yscale("log")
        panel.set(xlabel="Score", ylabel="Events", ylim=(0.5, 1.5 * events), title=kit.short(title, 26))
        panel.yaxis.set_major_locator(LogLocator(numticks=8))
        panel.yaxis.set_minor_locator(NullLocator())
        panel.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    caption = (
        "Events to the right of the cutoff are kept. The colours show what the file would hold if its cells "
        "scored as held-out training cells did. A line that rises above both, between their peaks, marks cells "
        "that fit neither. The end bars hold all scores beyond them."
    )
    return Chart("scores", "Scores beside those of training", caption + remark, figure)
