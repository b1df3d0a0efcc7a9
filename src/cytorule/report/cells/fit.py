"""The figures and methods of `cells fit`."""

from collections.abc import Iterator

import numpy as np

from cytorule.cells.commands.fit.panel import Panel
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.methods.gates import GateRule
from cytorule.numerics.binomial import interval
from cytorule.report import charts as kit
from cytorule.report.cells.regions import boundaries, gate_sequence
from cytorule.report.cells.tradeoff import Tradeoff, explorer, purity
from cytorule.report.charts import BLUE, DASHED, DOTTED, RINGED, Chart
from cytorule.report.dots import class_key
from cytorule.report.wording import PROGRAM, census, counted, excerpt, preparation, the_classes
from cytorule.wording import percent

MOST_SAMPLES = 30


def charts(fit: CellFit) -> Iterator[Chart]:
    tradeoff, rule = Tradeoff(fit), fit.model.rule
    yield explorer(tradeoff)
    yield gate_sequence(fit, rule) if isinstance(rule, GateRule) else boundaries(fit, tradeoff.by_leak())
    yield purity(tradeoff)
    if len(fit.samples) > 1:
        yield _samples(fit)
    if fit.panel:
        yield _channels(fit, fit.panel)


def _samples(fit: CellFit) -> Chart:
    model, target, (kept, tested) = fit.model, fit.target, fit.counts
    shares = kept / np.maximum(tested, 1)
    rows = np.sort(np.argsort(-shares[:, ~model.wanted].max(axis=1), kind="stable")[:MOST_SAMPLES])
    key = class_key(model.classes, model.wanted)
    aimed = [("Target", DASHED)] * bool(target.min_yield or target.max_leak is not None)
    figure, (yields, leaks) = kit.panels(2, key=key + aimed, names=[fit.samples[s] for s in rows], height=2.8)
    for k, (_, style) in enumerate(key):
        panel, present = yields if model.wanted[k] else leaks, np.flatnonzero(tested[rows, k])
        side = np.flatnonzero(model.wanted == model.wanted[k])
        y, own = present + 0.6 * (k > side).sum() / len(side) - 0.3 * (1 - 1 / len(side)), rows[present]
        limits = np.reshape([interval(kept[s, k], tested[s, k]) for s in own], (-1, 2))
        panel.hlines(y, *limits.T, color=style["color"])
        panel.plot(shares[own, k], y, **style, clip_on=False)
    if target.min_yield:
        yields.axvline(target.min_yield, **DASHED)
    for limit in () if target.max_leak is None else np.unique(target.max_leak[target.bounded]):
        leaks.axvline(limit, **DASHED)
    yields.set(title="Yield", xlabel="Wanted cells kept", xlim=(0, 1))
    leaks.set(title="Leak", xlabel="Unwanted cells kept")
    kit.as_percent(yields.xaxis)
    kit.rare_shares(leaks, "x")
    caption = "Held-out cells, with 95% intervals from their counts."
    if fit.held_out.by_sample:
        caption += " The spread between samples is the best guide to what a new one will give."
    caption += excerpt(len(rows), len(fit.samples), "samples, those that leak most")
    return Chart("samples", "Sample by sample", caption, figure)


def _channels(fit: CellFit, panel: Panel) -> Chart:
    names = [f"all {panel.sizes[0]} channels"]
    names += [
        f"drop {name}: {size} left" for size, name in zip(panel.sizes[1:], panel.dropped[1:], strict=True)
    ]
    figure, (axis,) = kit.panels(
        key=[(f"Smallest as good for {panel.method}", RINGED)], names=names, height=2
    )
    step = list(panel.sizes).index(len(panel.smallest))
    axis.axvline(panel.yields[0], **DOTTED)
    axis.plot(panel.yields, range(len(names)), "o-", color=BLUE)
    axis.plot(panel.yields[step], step, **RINGED)
    axis.set_xlabel(fit.target.measure.capitalize())
    kit.as_percent(axis.xaxis)
    caption = (
        "Row by row, the least useful channel is dropped and the rule is refitted. Values are read off held-out "
        f"ROC curves, without a guarantee's margin. {fit.panel_verdict(panel)}"
    )
    return Chart("channels", "Which channels matter", caption, figure)


def methods(fit: CellFit) -> str:
    model, area, totals = fit.model, fit.held_out.area, fit.totals.sum(axis=0)
    samples = f" in {counted(len(fit.samples), 'sample')}" * (len(fit.samples) > 1)
    parent = f" within the gate {model.parent.describe()}" if model.parent else ""
    limits = f" (95% interval {area.lower:.5f} to {area.upper:.5f}; DeLong)" if area.lower else ""
    return (
        f"A rule to keep {the_classes(model.keep)} was learnt with {PROGRAM} from {totals.sum():,} labelled cells "
        f"({census(model.classes, totals)}){samples}{parent}. {preparation([model.preprocessing])} "
        f"{fit.describe()} The rule kept "
        f"{percent(fit.yield_)} of wanted cells (yield) and {percent(fit.leak)} of unwanted cells (leak), with an "
        f"AUC of {area.auc:.5f}{limits}."
    )
