"""The figures and methods of `cells fit`."""

from collections.abc import Iterator

import numpy as np

from cytorule.cells.commands.fit.panel import Panel
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.commands.fit.wording import panel_verdict
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.metrics import metric_name
from cytorule.numerics.binomial import interval
from cytorule.report import charts as kit
from cytorule.report.cells import cleanup
from cytorule.report.cells.explorer import explorer
from cytorule.report.cells.purity import purity
from cytorule.report.cells.regions import boundaries, gate_sequence
from cytorule.report.cells.tradeoff import Tradeoff
from cytorule.report.charts import BLUE, DASHED, DOTTED, RINGED, Chart
from cytorule.report.dots import class_key
from cytorule.report.wording import PROGRAM, census, excerpt, preparation, the_classes
from cytorule.wording import counted, percent

TITLE = "A rule for sorting cells"

MOST_SAMPLES = 30  # rows that fit on a page
ROW_HEIGHT = 0.6  # the classes of one sample are spread over this much of its row


def charts(fit: CellFit) -> Iterator[Chart]:
    """Yield the figures of the report, in order."""
    tradeoff, rule = Tradeoff(fit), fit.model.rule
    yield explorer(tradeoff)
    if isinstance(rule, GateRule):
        yield gate_sequence(fit, rule)
    else:
        yield boundaries(fit, tradeoff.cutoffs_by_leak())
    yield purity(tradeoff)
    yield from cleanup.charts(fit.cleaning)
    if len(fit.samples) > 1:
        yield _samples(fit)
    if fit.panel:
        yield _channels(fit, fit.panel)


def _samples(fit: CellFit) -> Chart:
    model, target, kept, tested = fit.model, fit.target, fit.kept, fit.tested
    shares = kept / np.maximum(tested, 1)
    leakiest_first = np.argsort(-shares[:, ~model.wanted].max(axis=1), kind="stable")
    shown = np.sort(leakiest_first[:MOST_SAMPLES])
    classes = class_key(model.classes, model.wanted)
    key = list(classes)
    if target.min_yield is not None or target.max_leak is not None:
        key.append(("Target", DASHED))
    figure, (yields, leaks) = kit.panels(
        2, key=key, names=[fit.samples[group] for group in shown], height=2.8
    )
    for label, (_, style) in enumerate(classes):
        panel = yields if model.wanted[label] else leaks
        in_panel = np.flatnonzero(model.wanted == model.wanted[label]).tolist()
        offset = ROW_HEIGHT * ((in_panel.index(label) + 0.5) / len(in_panel) - 0.5)
        rows = np.flatnonzero(tested[shown, label])
        groups = shown[rows]
        limits = np.reshape([interval(kept[group, label], tested[group, label]) for group in groups], (-1, 2))
        panel.hlines(rows + offset, *limits.T, color=style["color"])
        panel.plot(shares[groups, label], rows + offset, **style, clip_on=False)
    if target.min_yield is not None:
        yields.axvline(target.min_yield, **DASHED)
    if target.max_leak is not None:
        for limit in np.unique(target.max_leak[target.bounded]):
            leaks.axvline(limit, **DASHED)
    yields.set(title="Yield", xlabel="Wanted cells kept", xlim=(0, 1))
    leaks.set(title="Leak", xlabel="Unwanted cells kept")
    kit.as_percent(yields.xaxis)
    kit.rare_shares(leaks, "x")
    caption = "Held-out cells, with 95% intervals from their counts."
    if fit.held_out.by_sample:
        caption += " The spread between samples is the best guide to what a new one will give."
    caption += excerpt(len(shown), len(fit.samples), "samples, those that leak most")
    return Chart("samples", "Sample by sample", caption, figure)


def _channels(fit: CellFit, panel: Panel) -> Chart:
    names = [f"all {panel.sizes[0]} channels"]
    names += [
        f"drop {name}: {size} left" for size, name in zip(panel.sizes[1:], panel.dropped[1:], strict=True)
    ]
    figure, (axis,) = kit.panels(
        key=[(f"Smallest panel that does as well ({panel.method})", RINGED)], names=names, height=2
    )
    step = list(panel.sizes).index(len(panel.smallest))
    axis.axvline(panel.yields[0], **DOTTED)
    axis.plot(panel.yields, range(len(names)), "o-", color=BLUE)
    axis.plot(panel.yields[step], step, **RINGED)
    axis.set_xlabel(metric_name(fit.target).capitalize())
    kit.as_percent(axis.xaxis)
    caption = (
        "Row by row, the least useful channel is dropped and the rule is refitted. Values are read off held-out "
        f"ROC curves, without a guarantee's margin. {panel_verdict(fit, panel)}"
    )
    return Chart("channels", "Which channels matter", caption, figure)


def methods(fit: CellFit) -> str:
    """Return the report's paragraph of methods."""
    model, area, totals = fit.model, fit.held_out.area, fit.totals.sum(axis=0)
    samples = f" in {counted(len(fit.samples), 'sample')}" if len(fit.samples) > 1 else ""
    parent = f" within the gate {model.parent.describe()}" if model.parent else ""
    limits = f" (95% interval {area.lower:.5f} to {area.upper:.5f}; DeLong)" if area.lower else ""
    return (
        f"A rule to keep {the_classes(model.keep)} was learnt with {PROGRAM} from {totals.sum():,} labelled cells "
        f"({census(model.classes, totals)}){samples}{parent}. {preparation([model.preprocessing])} "
        f"{fit.describe()} The rule kept "
        f"{percent(fit.yield_)} of wanted cells (yield) and {percent(fit.leak)} of unwanted cells (leak), with an "
        f"AUC of {area.auc:.5f}{limits}."
    )
