"""The tables of a fitted cell rule."""

import math
from itertools import compress

import numpy as np

from cytorule.arrays import Floats
from cytorule.cells.commands.fit.discriminant_tables import discriminant_tables
from cytorule.cells.commands.fit.logistic_tables import logistic_tables
from cytorule.cells.commands.fit.performance import Performance
from cytorule.cells.commands.fit.wording import panel_verdict
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.metrics import metric_name
from cytorule.cells.rules import RiskRule
from cytorule.classifiers.discriminants import class_moments
from cytorule.face import command
from cytorule.numerics.binomial import upper_limit
from cytorule.result import Table
from cytorule.wording import listing, percent


def brief(fit: Performance) -> list[Table]:
    """Return the tables that the command prints."""
    tables = [_classes(fit), _samples(fit), _methods(fit), _gates(fit), fit.model.preprocessing.table()]
    if fit.panel_requested:
        tables.append(_panel(fit))
    return [table for table in tables if table is not None]


def detailed(fit: Performance) -> list[Table]:
    """Return the other tables, some of which take further fits."""
    tables = [_rival(fit)]
    if not fit.panel_requested:
        tables.append(_panel(fit))
    tables += [*_classical(fit), _use_of_cells(fit)]
    return [table for table in tables if table is not None]


def _classes(fit: Performance) -> Table:
    area = fit.held_out.area
    rows = [_class_row(fit, label) for label in range(len(fit.model.classes))]
    columns = ["Class", "Aim", "Cells tested", "Kept", "95% interval", "Guaranteed", "Log depletion"]
    limits = f" ({_auc(area.lower)} to {_auc(area.upper)})" if area.lower and area.upper else ""
    if area.lower and _auc(area.lower) == _auc(area.auc):
        limits = ""  # they would only repeat the figure
    note = f"AUC {_auc(area.auc)}{limits}."
    if fit.target.prevalence and fit.purity is not None:
        note += f" Purity {percent(fit.purity)} when {percent(fit.prevalence)} of the cells are unwanted."
    if fit.held_out.by_sample:
        note += " Intervals count cells, and leave out the differences between samples."
    title = f"Held-out cells ({fit.model.method})"
    return Table("classes", title, columns, rows, {"Kept": percent}, note, brief=True)


def _class_row(fit: Performance, label: int) -> list[object]:
    name, wanted, guarantee = fit.model.classes[label], fit.model.wanted[label], fit.model.guarantee
    kept, tested = int(fit.kept[:, label].sum()), int(fit.tested[:, label].sum())
    low, high = fit.interval(label)
    bound = None
    if guarantee and name in guarantee.bounds:
        bound = f"{'at least' if wanted else 'at most'} {percent(guarantee.bounds[name])}"
    if wanted:
        depletion = None
    elif kept:
        depletion = f"{math.log10(tested / kept):.1f}"
    else:
        depletion = f"over {-math.log10(upper_limit(0, tested, 0.05)):.1f}"
    aim = "keep" if wanted else "purge"
    return [name, aim, tested, kept / tested, f"{percent(low)} to {percent(high)}", bound, depletion]


def _auc(auc: float) -> str:
    """Return an AUC to four decimals, without rounding an imperfect one up to 1."""
    return "over 0.9999" if 0.9999 < auc < 1 else f"{auc:.4f}"


def _samples(fit: Performance) -> Table | None:
    if len(fit.samples) < 2:
        return None
    classes = zip(fit.model.classes, fit.model.wanted, strict=True)
    headings = [f"{'Yield' if wanted else 'Leak'} of {name}" for name, wanted in classes]
    rows = []
    for name, kept, tested in zip(fit.samples, fit.kept, fit.tested, strict=True):
        shares = [float(part / whole) if whole else None for part, whole in zip(kept, tested, strict=True)]
        rows.append([name, int(tested.sum()), *shares])
    title = "Each sample, left out of fitting and of the cutoff" if fit.held_out.by_sample else "Each sample"
    note = ""
    if not fit.learnt.folds.by_sample.all():
        names = listing(compress(fit.model.classes, ~fit.learnt.folds.by_sample))
        note = f"Too few samples hold {names} to leave one out, so some of those cells were left out instead."
    columns = ["Sample", "Cells tested", *headings]
    return Table("samples", title, columns, rows, dict.fromkeys(headings, percent), note, brief=True)


def _methods(fit: Performance) -> Table | None:
    if len(fit.tried) < 2:
        return None
    chosen, heading = fit.model.method, metric_name(fit.target).capitalize()
    rows = [[method, value, "chosen" if method == chosen else ""] for method, value in fit.tried.items()]
    note = "Read off cross-validated ROC curves of all samples together, without a guarantee's margin."
    if fit.tried[chosen] < max(fit.tried.values()):
        note += " The chosen method is the best on average from a quarter of this leak to four times it."
    columns = ["Method", heading, "Choice"]
    return Table("methods", "Methods tried", columns, rows, {heading: percent}, note, brief=True)


def _gates(fit: Performance) -> Table | None:
    names, rule = fit.model.preprocessing.names, fit.model.rule
    rows, note = [], ""
    if fit.model.parent:
        rows.append(["parent", fit.model.parent.describe()])
    if isinstance(rule, GateRule):
        for number, gate in enumerate(rule.gates, 1):
            rows.append([str(number), f"{gate.shape} on {' and '.join(names[j] for j in gate.channels)}"])
        note = f"For the sorter, {command('cells export')} writes the gates and lists their limits."
    return Table("gates", "Gates", ["Step", "Gate"], rows, note=note, brief=True) if rows else None


def _panel(fit: Performance) -> Table | None:
    panel, heading = fit.panel, metric_name(fit.target).capitalize()
    if panel is None:
        return None
    return Table(
        "panel",
        f"Dropping channels ({panel.method})",
        ["Channels", "Dropped", heading],
        list(zip(panel.sizes, panel.dropped, panel.yields, strict=True)),
        {heading: percent},
        panel_verdict(fit, panel),
        brief=fit.panel_requested,
    )


def _rival(fit: Performance) -> Table | None:
    if fit.rival is None:
        return None
    rows = [["gates", fit.yield_], [fit.rival.method, fit.rival.yield_]]
    note = f"The best rule that need not be made of gates, at the gates' leak of {percent(fit.leak)}."
    if fit.rival.yield_ <= fit.yield_:
        note += " It does no better, so here the gates cost nothing."
    return Table("gate_cost", "What gates cost in yield", ["Method", "Yield"], rows, {"Yield": percent}, note)


def _use_of_cells(fit: Performance) -> Table:
    counts = {
        "In the files": fit.totals.sum(axis=0),
        "For fitting": fit.cells_fitted,
        "Set aside": fit.learnt.reserved.counts(),
        "Cross-validated": fit.learnt.training.counts(),
    }
    rows = [
        [name, *(int(column[label]) for column in counts.values())]
        for label, name in enumerate(fit.model.classes)
    ]
    note = "Cells set aside take no part in fitting or in picking a method. They set any guaranteed cutoff."
    return Table("cells", "How the cells were used", ["Class", *counts], rows, note=note)


def _classical(fit: Performance) -> list[Table]:
    """Return the 1999 paper's tables for "lda" or "logistic", or for both as a comparison with other methods."""
    events, channels = fit.learnt.training, fit.channels_offered
    tables = []
    if fit.model.method != "logistic":
        moments, _ = class_moments(
            events.values,
            events.labels,
            len(events.classes),
            saturated=events.saturated,
            streamed=fit.learnt.streamed,
        )
        tables += discriminant_tables(events, fit.target, channels, moments, _held_out_lda_scores(fit))
    if fit.model.method != "lda":
        tables += logistic_tables(events, fit.target.wanted, channels, fit.trials["logistic"].scores)
    return tables


def _held_out_lda_scores(fit: Performance) -> Floats:
    """Return the discriminant's log likelihoods, events by classes, each from the fold that left it out."""
    events, trial = fit.learnt.training, fit.trials["lda"]
    scores = np.zeros((len(events), len(events.classes)))
    for fold, fitted in enumerate(trial.fits):
        rows = fit.learnt.folds.of_event == fold
        if isinstance(fitted.rule, RiskRule):
            scores[rows] = fitted.rule.log_likelihoods(events.values[rows])
        else:  # two classes: the score is the wanted class's log likelihood, taking the other's as zero
            scores[rows, fit.target.wanted.argmax()] = trial.scores[rows]
    return scores
