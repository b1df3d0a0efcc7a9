"""Yield, leak and purity as the cutoff moves, from the held-out scores of a cell rule."""

import shlex
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.cutoff import MOST_ASIDE
from cytorule.numerics.binomial import upper_limit
from cytorule.numerics.roc import roc_curve
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, DOTTED, GREY, INK, ORANGE, Chart
from cytorule.report.dots import bins_of, class_key
from cytorule.wording import percent

STOPS = 400  # of the cutoff that the reader moves
BINS = 80


class Tradeoff:
    """A fit's held-out scores, sorted by class. Classes are pooled by their numbers in the files."""

    def __init__(self, fit: CellFit):
        held = fit.held_out
        self.fit, self.wanted = fit, fit.model.wanted
        self.scores = [np.sort(held.scores[held.labels == k]) for k in range(len(self.wanted))]
        self.tested = np.array([len(own) for own in self.scores])
        self.finest = max(1e-6, 1 / self.tested[~self.wanted].max())
        corners = roc_curve(held.scores, self.wanted[held.labels]).thinned().cutoffs
        self.corners = np.unique(np.append(corners, fit.model.cutoff))

    def kept(self, cutoffs: Floats) -> Ints:
        """Return the counts above each cutoff, classes by cutoffs."""
        return np.array([len(own) - np.searchsorted(own, cutoffs, "right") for own in self.scores])

    def shares(self, cutoffs: Floats) -> Floats:
        return self.kept(cutoffs) / self.tested[:, None]

    def pooled(self, shares: Floats, classes: Mask) -> Floats:
        return np.average(shares[classes], axis=0, weights=self.fit.totals.sum(axis=0)[classes])

    def by_leak(self) -> dict[float, float]:
        """Return the cutoffs for round leaks, as far as there are cells to measure them."""
        leaks = self.pooled(self.shares(self.corners), ~self.wanted)
        usual = [leak for leak in (0.1, 0.01, 0.001) if leak >= self.finest]
        return {leak: float(self.corners[np.argmax(leaks <= leak)]) for leak in usual}

    def stops(self) -> tuple[Floats, int]:
        """Return evenly spaced cutoffs over nearly all the scores, and the saved one's place among them."""
        saved = self.fit.model.cutoff
        quantiles = np.array(
            [own[(np.array([0.01, 0.5, 0.99]) * len(own)).astype(int)] for own in self.scores]
        )
        reach = 3 * max(
            np.abs(quantiles[:, 1] - saved).max(), np.ptp(quantiles, axis=1).min()
        )  # of long tails
        ends = np.append(np.clip(quantiles, saved - reach, saved + reach), saved)
        step = 1.1 * (np.ptp(ends) or 1) / STOPS
        start = int((saved - ends.min()) / step) + STOPS // 22
        return saved + step * (np.arange(STOPS + 1) - start), start


def explorer(tradeoff: Tradeoff) -> Chart:
    fit, wanted, (stops, start) = tradeoff.fit, tradeoff.wanted, tradeoff.stops()
    model, colours = fit.model, kit.class_colours(wanted)
    figure, (scores, roc) = kit.panels(
        2, key=[*class_key(model.classes, wanted), ("Saved cutoff", DASHED)], height=2
    )
    ends = stops[[0, -1]]
    for own, shade in zip(tradeoff.scores, colours, strict=True):
        counts = np.bincount(bins_of(own, ends, BINS), minlength=BINS)
        kit.draw_histogram(scores, counts / len(own), np.linspace(ends[0], ends[1], BINS + 1), shade)
    scores.plot([model.cutoff] * 2, [0, 1], color=INK, lw=4, alpha=0.3, gid="moving-line")
    scores.axvline(model.cutoff, **DASHED)
    scores.set(
        title="Scores", xlabel="Score (cells to the right are kept)", ylabel="Share of the class", xlim=ends
    )
    kit.rare_shares(scores, "y", max(1e-4, tradeoff.finest))
    _draw_roc(roc, tradeoff, colours)
    kept, shares = tradeoff.kept(stops), tradeoff.shares(stops)
    yields, leaks = tradeoff.pooled(shares, wanted), tradeoff.pooled(shares, ~wanted)
    roc.plot(leaks[start], yields[start], **kit.dot(INK), markersize=7, gid="moving-point", clip_on=False)
    points = 72 / figure.dpi
    data = {
        "start": start,
        "cutoffs": stops.tolist(),
        "yields": yields.tolist(),
        "leaks": leaks.tolist(),
        "passed": kept[~wanted].sum(axis=0).tolist(),
        "tested": int(tradeoff.tested[~wanted].sum()),
        "unseen": float(tradeoff.pooled(np.vectorize(upper_limit)(0, tradeoff.tested, 0.05), ~wanted)),
        "classes": [[model.classes[k], shares[k].tolist()] for k in np.flatnonzero(~wanted)],
        **_command(fit),
        "line": (points * scores.transData.transform(np.column_stack([stops, 0 * stops]))[:, 0])
        .round(2)
        .tolist(),
        "point": (points * roc.transData.transform(np.column_stack([leaks, yields]))).round(2).tolist(),
        "prevalence": fit.prevalence,
        "stated": fit.target.prevalence is not None,
    }
    caption = (
        "Drag the cutoff to see what another would give on held-out cells. The command then fits a rule with "
        f"that leak as its limit{' in every sample' * (len(fit.samples) > 1)}; a guarantee needs a margin, so it "
        "will keep fewer cells than shown. The histograms' end bins hold all scores beyond them."
    )
    return Chart("scores", "What the cutoff keeps and lets through", caption, figure, data)


def _command(fit: CellFit) -> dict[str, Any]:
    """Return the command without a target, the saved leak limits, and the least that a new fit could promise."""
    guarantee, unwanted = fit.model.guarantee, fit.totals[:, ~fit.model.wanted]
    limits = (guarantee and guarantee.max_leak) or {}
    words = [f"{name}={limit:g}" for name, limit in limits.items()]
    if len(limits) == unwanted.shape[1] and len(set(limits.values())) == 1:
        words = [f"{max(limits.values()):g}"]
    cells = int(0.9 * MOST_ASIDE * unwanted[unwanted > 0].min())  # some go to choosing the scales
    least = upper_limit(0, cells, 1 - fit.target.confidence)
    return {"command": shlex.join(fit.command_line()), "saved": shlex.join(words), "least": least}


def _draw_roc(panel: Axes, tradeoff: Tradeoff, colours: list[str]) -> None:
    wanted, shares = tradeoff.wanted, tradeoff.shares(tradeoff.corners)
    yields, unwanted = tradeoff.pooled(shares, wanted), np.flatnonzero(~wanted)
    for k in unwanted:
        panel.plot(shares[k], yields, color=colours[k], linewidth=1.5 if len(unwanted) == 1 else 0.8)
    if len(unwanted) > 1:
        panel.plot(tradeoff.pooled(shares, ~wanted), yields, color=INK, label="All unwanted")
        panel.legend(loc="lower right")
    title = f"ROC, AUC {tradeoff.fit.held_out.area.auc:.4f}"
    panel.set(
        title=title, xlabel="Leak (unwanted cells kept)", ylabel="Yield (wanted cells kept)", ylim=(0, 1.03)
    )
    kit.rare_shares(panel, "x", max(tradeoff.finest, min(1e-4, tradeoff.fit.leak or 1)))
    kit.as_percent(panel.yaxis)


def purity(tradeoff: Tradeoff) -> Chart:
    fit, wanted, shares = tradeoff.fit, tradeoff.wanted, tradeoff.shares(tradeoff.corners)
    yields, leaks = tradeoff.pooled(shares, wanted), tradeoff.pooled(shares, ~wanted)
    others = [share for share in (0.5, 0.1, 0.01) if not 0.5 < share / fit.prevalence < 2][-2:]
    styles: dict[float, dict[str, Any]] = {fit.prevalence: {"color": BLUE, "linewidth": 2}}
    styles |= {p: {"color": shade, "linewidth": 1} for p, shade in zip(others, (ORANGE, GREY), strict=False)}
    key = [(f"{percent(share)} unwanted", styles[share]) for share in sorted(styles, reverse=True)]
    figure, (panel,) = kit.panels(key=[*key, ("Saved cutoff", kit.dot(INK))], height=2.1)
    seen = leaks > 0
    for share, style in styles.items():
        impure = share * leaks[seen] / (share * leaks[seen] + (1 - share) * yields[seen])
        panel.plot(yields[seen], impure, **style)
    panel.axhline(fit.prevalence, **DOTTED)
    if fit.purity is not None and fit.leak:
        panel.plot(fit.yield_, 1 - fit.purity, **kit.dot(INK), markersize=7)
    kit.rare_shares(panel, "y", max(1e-5, tradeoff.finest * min(styles)))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(1 - share)))
    panel.invert_yaxis()
    panel.set(xlabel="Yield", ylabel="Purity")
    span = max(0.01, 1 - yields[seen].min())
    panel.set_xlim(max(0, 1 - 1.1 * span), 1 + 0.02 * span)
    kit.as_percent(panel.xaxis)
    origin = "as stated" if fit.target.prevalence else "as in the training files"
    caption = (
        f"Purity depends on the sample. The thick line is for {percent(fit.prevalence)} unwanted cells ({origin}), "
        "and the dotted one is that sample unsorted. Lines end where no held-out unwanted cell gets through, since "
        "purity cannot be measured beyond that."
    )
    return Chart("purity", "Purity against yield", caption, figure)
