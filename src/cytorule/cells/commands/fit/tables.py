"""The tables of a fitted cell rule."""

import math
from typing import TYPE_CHECKING

import numpy as np

from cytorule.cells.commands.fit import classical
from cytorule.cells.methods.fitter import class_moments
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.rules import RiskRule
from cytorule.numerics.binomial import upper_limit
from cytorule.result import Table
from cytorule.wording import listing, percent

if TYPE_CHECKING:
    from cytorule.cells.commands.fit.result import CellFit


def brief(fit: "CellFit") -> list[Table]:
    """Return the tables that the command prints."""
    tables = [_classes(fit), _samples(fit), _tried(fit), _gates(fit), fit.model.preprocessing.table()]
    if fit.provenance.settings["panel"]:
        tables.append(_panel(fit))
    return [table for table in tables if table]


def detailed(fit: "CellFit") -> list[Table]:
    """Return the other tables, some of which take further fits."""
    panel = None if fit.provenance.settings["panel"] else _panel(fit)
    tables = [_rival(fit), panel, *_classical(fit), _cells(fit)]
    return [table for table in tables if table]


def _classes(fit: "CellFit") -> Table:
    model, area = fit.model, fit.held_out.area
    bounds = model.guarantee.bounds if model.guarantee else {}
    kept, tested = (counts.sum(axis=0).tolist() for counts in fit.counts)
    rows = []
    for label, (name, wanted, k, n) in enumerate(zip(model.classes, model.wanted, kept, tested, strict=True)):
        low, high = fit.interval(label)
        bound = f"{'at least' if wanted else 'at most'} {percent(bounds[name])}" if name in bounds else None
        depletion = f"{math.log10(n / k):.1f}" if k else f"over {-math.log10(upper_limit(0, n, 0.05)):.1f}"
        role = "keep" if wanted else "purge"
        rows.append(
            [name, role, n, k / n, f"{percent(low)} to {percent(high)}", bound, None if wanted else depletion]
        )
    columns = ["Class", "Aim", "Cells tested", "Kept", "95% interval", "Guaranteed", "Log depletion"]
    limits = f" ({_area(area.lower)} to {_area(area.upper)})" if area.lower and area.upper else ""
    note = f"AUC {_area(area.auc)}{limits}."
    if fit.target.prevalence and fit.purity is not None:
        note += f" Purity {percent(fit.purity)} when {percent(fit.prevalence)} of the cells are unwanted."
    if fit.held_out.by_sample:
        note += " Intervals count cells, and leave out the differences between samples."
    return Table(
        "classes", f"Held-out cells ({model.method})", columns, rows, {"Kept": percent}, note, brief=True
    )


def _area(auc: float) -> str:
    """Never round up to perfection."""
    return "over 0.9999" if 0.9999 < auc < 1 else f"{auc:.4f}"


def _samples(fit: "CellFit") -> Table | None:
    if len(fit.samples) < 2:
        return None
    kept, tested = fit.counts
    classes = zip(fit.model.classes, fit.model.wanted, strict=True)
    shares = [f"{'Yield' if wanted else 'Leak'} of {name}" for name, wanted in classes]
    rows = [
        [name, int(ns.sum()), *(float(k / n) if n else None for k, n in zip(ks, ns, strict=True))]
        for name, ks, ns in zip(fit.samples, kept, tested, strict=True)
    ]
    title = "Each sample, left out of fitting and of the cutoff" if fit.held_out.by_sample else "Each sample"
    folds, note = fit.learnt.folds, ""
    if folds is not None and not folds.by_sample.all():
        names = listing(np.array(fit.model.classes)[~folds.by_sample])
        note = f"Too few samples hold {names} to leave one out, so some of those cells were left out instead."
    columns = ["Sample", "Cells tested", *shares]
    return Table("samples", title, columns, rows, dict.fromkeys(shares, percent), note, brief=True)


def _measure(fit: "CellFit") -> str:
    return fit.target.measure[0].upper() + fit.target.measure[1:]


def _tried(fit: "CellFit") -> Table | None:
    if len(fit.tried) < 2:
        return None
    rows = [[name, merit, "chosen" if name == fit.model.method else ""] for name, merit in fit.tried.items()]
    note = "Read off cross-validated ROC curves of all samples together, without a guarantee's margin."
    if fit.tried[fit.model.method] < max(fit.tried.values()):
        note += " The chosen method is the best on average from a quarter of this leak to four times it."
    columns = ["Method", _measure(fit), "Choice"]
    return Table("methods", "Methods tried", columns, rows, {_measure(fit): percent}, note, brief=True)


def _gates(fit: "CellFit") -> Table | None:
    names, rule = fit.model.preprocessing.names, fit.model.rule
    rows = [["parent", fit.model.parent.describe()]] if fit.model.parent else []
    if isinstance(rule, GateRule):
        for number, gate in enumerate(rule.gates, 1):
            rows.append([str(number), f"{gate.shape} on {' and '.join(names[j] for j in gate.channels)}"])
    note = "For the sorter, 'cytorule cells export' writes the gates and lists their limits." * isinstance(
        rule, GateRule
    )
    return Table("gates", "Gates", ["Step", "Gate"], rows, note=note, brief=True) if rows else None


def _panel(fit: "CellFit") -> Table | None:
    panel = fit.panel
    if panel is None:
        return None
    note = fit.panel_verdict(panel)
    rows = list(zip(panel.sizes, panel.dropped, panel.yields, strict=True))
    columns, asked = ["Channels", "Dropped", _measure(fit)], fit.provenance.settings["panel"]
    return Table(
        "panel", f"Dropping channels ({panel.method})", columns, rows, {_measure(fit): percent}, note, asked
    )


def _rival(fit: "CellFit") -> Table | None:
    if fit.rival is None:
        return None
    rows = [["gates", fit.yield_], [fit.rival.method, fit.rival.yield_]]
    note = f"The best rule that need not be made of gates, at the gates' leak of {percent(fit.leak)}."
    if fit.rival.yield_ <= fit.yield_:
        note += " It does no better, so here the gates cost nothing."
    return Table("gate_cost", "What gates cost in yield", ["Method", "Yield"], rows, {"Yield": percent}, note)


def _cells(fit: "CellFit") -> Table:
    counts = np.array([fit.totals.sum(axis=0), *fit.used.values()]).T.tolist()
    rows = [[name, *row] for name, row in zip(fit.model.classes, counts, strict=True)]
    columns = ["Class", "In the files", "For fitting", "Set aside", "Cross-validated"]
    note = "Cells set aside take no part in fitting or in picking a method. They set any guaranteed cutoff."
    return Table("cells", "How the cells were used", columns, rows, note=note)


def _classical(fit: "CellFit") -> list[Table]:
    """The 1999 paper's tables for the rule's own method, or for both of its methods as a comparison."""
    learnt, target, method = fit.learnt, fit.target, fit.model.method
    events, folds = learnt.training, learnt.folds
    assert folds is not None
    trials = fit.trials
    logs = np.zeros((len(events), len(events.classes)))
    for fold, fitted in enumerate(trials["lda"].fits):
        rows = folds.of_event == fold
        if isinstance(fitted.rule, RiskRule):
            logs[rows] = fitted.rule.log_likelihoods(events.values[rows])
        else:
            logs[rows] = trials["lda"].scores[rows, None] * events.wanted
    return classical.tables(
        method,
        events.values,
        events.labels,
        groups=class_moments(events, learnt.rest)[0],
        held_logs=logs,
        held_odds=trials["logistic"].scores,
        names=events.classes,
        wanted=events.wanted,
        channels=fit.model.preprocessing.names,
        priors=target.priors,
        costs=None if target.costs is None else target.costs.T,
    )
