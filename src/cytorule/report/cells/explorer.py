"""The histograms and ROC curve of a cell rule, with the data that let the reader drag the cutoff.

templates/explorer.js does the dragging.
"""

import shlex
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cytorule.arrays import Floats
from cytorule.cells.calibration_set import MOST_FOR_CALIBRATION
from cytorule.cells.commands.fit.result import CellFit
from cytorule.numerics.binomial import upper_limit
from cytorule.report import charts as kit
from cytorule.report.cells.command_line import command_line
from cytorule.report.cells.tradeoff import Tradeoff
from cytorule.report.charts import DASHED, INK, Chart
from cytorule.report.dots import bins_of, class_key

SLIDER_STEPS = 400
SLIDER_MARGIN = 0.1  # the slider is this much longer than the range of scores, half at each end
BINS = 80
POINTS_PER_INCH = 72  # the unit of the SVG that the page holds


def explorer(tradeoff: Tradeoff) -> Chart:
    """Return the chart of what each cutoff keeps and lets through."""
    fit, wanted = tradeoff.fit, tradeoff.wanted
    colours = kit.class_colours(wanted)
    key = [*class_key(fit.model.classes, wanted), ("Saved cutoff", DASHED)]
    figure, (histograms, roc) = kit.panels(2, key=key, height=2)
    cutoffs, saved = _slider_cutoffs(tradeoff)
    _draw_histograms(histograms, tradeoff, colours, cutoffs[[0, -1]])
    _draw_roc(roc, tradeoff, colours)
    yields, leaks = tradeoff.yields_and_leaks(cutoffs)
    roc.plot(leaks[saved], yields[saved], **kit.dot(INK), markersize=7, gid="moving-point", clip_on=False)

    def on_page(panel: Axes, x: Floats, y: Floats) -> Floats:
        pixels = panel.transData.transform(np.column_stack([x, y]))
        return np.round(POINTS_PER_INCH / figure.dpi * pixels, 2)

    shares = tradeoff.shares(cutoffs)
    leaks_if_none_passes = np.array([upper_limit(0, cells, 0.05) for cells in tradeoff.tested])
    data = {
        "start": saved,
        "cutoffs": cutoffs.tolist(),
        "yields": yields.tolist(),
        "leaks": leaks.tolist(),
        "passed": tradeoff.kept(cutoffs)[~wanted].sum(axis=0).tolist(),
        "tested": int(tradeoff.tested[~wanted].sum()),
        "unseen": float(tradeoff.pooled(leaks_if_none_passes, ~wanted)),
        "classes": [[fit.model.classes[label], shares[label].tolist()] for label in np.flatnonzero(~wanted)],
        **_for_refitting(fit),
        "line": on_page(histograms, cutoffs, np.zeros_like(cutoffs))[:, 0].tolist(),
        "point": on_page(roc, leaks, yields).tolist(),
        "prevalence": fit.prevalence,
        "stated": fit.target.prevalence is not None,
    }
    scope = " in every sample" if len(fit.samples) > 1 else ""
    caption = (
        "Drag the cutoff to see what another would give on held-out cells. The command then fits a rule with "
        f"that leak as its limit{scope}; a guarantee needs a margin, so it "
        "will keep fewer cells than shown. The histograms' end bins hold all scores beyond them."
    )
    return Chart("scores", "What the cutoff keeps and lets through", caption, figure, data)


def _slider_cutoffs(tradeoff: Tradeoff) -> tuple[Floats, int]:
    """Return evenly spaced cutoffs over nearly all the scores, and the saved one's place among them."""
    saved = tradeoff.fit.model.cutoff
    levels = np.array([0.01, 0.5, 0.99])
    low, median, high = np.array([scores[(levels * len(scores)).astype(int)] for scores in tradeoff.scores]).T
    # A long tail would squeeze the classes into a few bins, so the range is cut at three times the distance
    # to the furthest median, or three times the width of the narrowest class if that is more.
    reach = 3 * max(np.abs(median - saved).max(), (high - low).min())
    first = np.clip(low.min(), saved - reach, saved)
    last = np.clip(high.max(), saved, saved + reach)
    width = last - first if last > first else 1.0
    step = (1 + SLIDER_MARGIN) * width / SLIDER_STEPS
    place = int((saved - first) / step) + int(SLIDER_MARGIN / 2 * width / step)
    return saved + step * (np.arange(SLIDER_STEPS + 1) - place), place


def _for_refitting(fit: CellFit) -> dict[str, Any]:
    """Return the command without a target, the saved leak limits, and the least that a new fit could promise."""
    guarantee, unwanted = fit.model.guarantee, fit.totals[:, ~fit.model.wanted]
    limits = guarantee.max_leak if guarantee and guarantee.max_leak else {}
    one_limit_for_all = len(limits) == unwanted.shape[1] and len(set(limits.values())) == 1
    if one_limit_for_all:
        words = [f"{max(limits.values()):g}"]
    else:
        words = [f"{name}={limit:g}" for name, limit in limits.items()]
    # A tenth is taken off for chance in how many of a class's cells help to choose the scales.
    calibration_cells = int(0.9 * MOST_FOR_CALIBRATION * unwanted[unwanted > 0].min())
    return {
        "command": shlex.join(command_line(fit)),
        "saved": shlex.join(words),
        "least": upper_limit(0, calibration_cells, fit.target.risk),
    }


def _draw_histograms(panel: Axes, tradeoff: Tradeoff, colours: list[str], ends: Floats) -> None:
    cutoff, edges = tradeoff.fit.model.cutoff, np.linspace(ends[0], ends[1], BINS + 1)
    for scores, colour in zip(tradeoff.scores, colours, strict=True):
        counts = np.bincount(bins_of(scores, ends, BINS), minlength=BINS)
        kit.draw_histogram(panel, counts / len(scores), edges, colour)
    panel.plot([cutoff, cutoff], [0, 1], color=INK, lw=4, alpha=0.3, gid="moving-line")
    panel.axvline(cutoff, **DASHED)
    panel.set(
        title="Scores", xlabel="Score (cells to the right are kept)", ylabel="Share of the class", xlim=ends
    )
    kit.rare_shares(panel, "y", max(1e-4, tradeoff.least_leak))


def _draw_roc(panel: Axes, tradeoff: Tradeoff, colours: list[str]) -> None:
    shares, unwanted = tradeoff.shares(tradeoff.cutoffs), np.flatnonzero(~tradeoff.wanted)
    yields, leaks = tradeoff.yields_and_leaks(tradeoff.cutoffs)
    for label in unwanted:
        panel.plot(shares[label], yields, color=colours[label], linewidth=1.5 if len(unwanted) == 1 else 0.8)
    if len(unwanted) > 1:
        panel.plot(leaks, yields, color=INK, label="All unwanted")
        panel.legend(loc="lower right")
    title = f"ROC, AUC {tradeoff.fit.held_out.area.auc:.4f}"
    panel.set(
        title=title, xlabel="Leak (unwanted cells kept)", ylabel="Yield (wanted cells kept)", ylim=(0, 1.03)
    )
    # The axis resolves leaks down to 0.01%, or to the rule's own if that is smaller, as far as the cells can.
    smallest = min(1e-4, tradeoff.fit.leak) if tradeoff.fit.leak else 1e-4
    kit.rare_shares(panel, "x", max(tradeoff.least_leak, smallest))
    kit.as_percent(panel.yaxis)
