"""The sentences about a fitted cell rule: its headline, its verdict on the panel, and its methods text."""

from itertools import compress

import numpy as np

from cytorule.cells.commands.fit.panel import Panel
from cytorule.cells.commands.fit.performance import Performance
from cytorule.cells.cutoff import uncovered_strata
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.metrics import metric_name
from cytorule.face import option
from cytorule.labelled.events import cells_of
from cytorule.numerics import binomial
from cytorule.wording import joined, percent

# When one rule's figures are shown for another (the folds' for the saved rule, or a quick method's for a slow
# one), the reader is told if the two differ by more than this. Smaller gaps are common by chance.
NOTABLE_GAP = 0.05

# When the wanted cells are a smaller share than this, a leak that sounds small can spoil the sort, so the headline
# gives the purity too. At 1% wanted, a leak of 1% means that half of the kept cells are unwanted.
SHOW_PURITY_BELOW = 0.25

METHOD_NAMES = {
    "lda": "linear discriminant analysis",
    "qda": "quadratic discriminant analysis",
    "logistic": "logistic regression",
    "flexible": "a blend of boosted symmetric trees, a neural network and a linear discriminant",
    "gates": "a search for a sequence of one- and two-channel gates",
}


def headline(fit: Performance) -> str:
    """Return what was measured, what is guaranteed, and the reason if the two seem to disagree."""
    sentences = [_measured(fit), _purity_of_rare_cells(fit), _guaranteed(fit), _why_measured_is_worse(fit)]
    return " ".join(filter(None, sentences))


def _guaranteed(fit: Performance) -> str:
    guarantee = fit.model.guarantee
    if guarantee is None:
        return "No guarantee was asked for."
    if _some_samples_are_too_small(fit):
        scope = ", in each sample that has enough of them"
    elif guarantee.samples > 1:
        scope = f" in each of {guarantee.samples} samples"
    else:
        scope = ""
    return f"With {percent(guarantee.confidence)} confidence, {_promise(fit)}{scope}."


def _some_samples_are_too_small(fit: Performance) -> bool:
    return bool(uncovered_strata(fit.target, fit.learnt.reserved).any())


def _measured(fit: Performance) -> str:
    wanted, events = fit.target.wanted, fit.learnt.training
    leaks = np.where(wanted, 0, fit.kept_by_class)
    if (~wanted).sum() == 1:
        unwanted = events.named(~wanted)
    elif leaks.any():
        worst = cells_of([events.classes[leaks.argmax()]])
        unwanted = f"unwanted cells ({percent(leaks.max())} of {worst}, which leak most)"
    else:
        unwanted = "unwanted cells"
    text = (
        f"Keeps {percent(fit.yield_)} of {events.named(wanted, 'wanted cells')} "
        f"and lets through {percent(fit.leak)} of {unwanted}."
    )
    yield_is_from_folds = not any(wanted[label] for label in fit.held_out.tested_directly)
    in_training = fit.pooled(fit.kept_in_training, wanted)
    if yield_is_from_folds and in_training < fit.yield_ - NOTABLE_GAP:
        text += (
            f" That is in cross-validation: the saved rule keeps only {percent(in_training)} of the wanted "
            "cells that it was fitted to."
        )
    return text


def _purity_of_rare_cells(fit: Performance) -> str:
    wanted_share = 1 - fit.prevalence
    if wanted_share >= SHOW_PURITY_BELOW or not fit.yield_:
        return ""
    # To see no leak is not to have none, so the purity is then that of the largest leak that could have been missed.
    unwanted_tested = int(fit.tested[:, ~fit.target.wanted].sum())
    purity = fit.purity_at(fit.leak or binomial.upper_limit(0, unwanted_tested, 0.05))
    assert purity is not None
    source = "" if fit.target.prevalence else ", as in these files"
    return (
        f"When {percent(wanted_share)} of the cells are wanted{source}, "
        f"the kept cells are {'about' if fit.leak else 'probably over'} {percent(purity)} pure."
    )


def _why_measured_is_worse(fit: Performance) -> str:
    """Explain the held-out figure that lies furthest beyond its guaranteed bound, if any does."""
    guarantee, classes, wanted = fit.model.guarantee, fit.model.classes, fit.target.wanted
    if guarantee is None:
        return ""
    bounds = np.array([guarantee.bounds.get(name, np.nan) for name in classes])
    errors = np.where(wanted, 1 - fit.kept_by_class, fit.kept_by_class)
    allowed = np.where(wanted, 1 - bounds, bounds)
    beyond = np.flatnonzero(errors > allowed)
    if not len(beyond):
        return ""
    label = int(beyond[np.argmax(errors[beyond] / allowed[beyond])])
    figure, side = ("yield", "below") if wanted[label] else ("leak", "above")
    opening = f"The measured {figure} of {cells_of([classes[label]])} is {side} its bound"
    if fit.learnt.folds.by_sample[label]:
        return (
            f"{opening} because each sample was tested as if it were new, with a rule and a cutoff made "
            "without it. The guarantee does not cover a new sample."
        )
    tested = int(fit.tested[:, label].sum())
    wrong = round(errors[label] * tested)
    if binomial.lower_limit(wrong, tested, 0.025) <= allowed[label]:
        return f"{opening} by no more than chance allows: it rests on {wrong:,} of {tested:,} cells."
    return (
        f"{opening} by more than chance in counting explains. It was measured with the rules of "
        f"cross-validation, but the saved rule may be among the {percent(fit.target.risk)} that miss their "
        "target. Check it on a control tube."
    )


def _promise(fit: Performance) -> str:
    target, wanted = fit.target, fit.target.wanted
    if target.min_purity is not None:
        return (
            f"the kept cells are at least {percent(target.min_purity)} pure "
            f"when {percent(fit.prevalence)} of the cells sorted are unwanted"
        )
    if target.min_yield is not None:
        cells = fit.learnt.training.named(wanted) if wanted.sum() == 1 else "the cells of each wanted class"
        return f"at least {percent(target.min_yield)} of {cells} are kept"
    assert target.max_leak is not None
    parts = []
    for limit in np.unique(target.max_leak[target.bounded]):
        names = list(compress(fit.model.classes, target.max_leak == limit))
        if len(names) > 1 and len(names) == (~wanted).sum():
            parts.append(f"{percent(limit)} of the cells of each unwanted class")
        elif len(names) > 2:
            parts.append(f"{percent(limit)} of the cells of each of {len(names)} classes")
        else:
            parts += [f"{percent(limit)} of {cells_of([name])}" for name in names]
    return f"at most {joined(parts)} pass"


def panel_verdict(fit: Performance, panel: Panel) -> str:
    """Return what the dropping of channels shows. A stand-in far worse than the rule cannot speak for it."""
    method, rule, ask_for_panel = fit.model.method, fit.model.rule, option("panel", True)
    smallest = f"The smallest panel within one percentage point of the full one is {joined(panel.smallest)}."
    if panel.method == method:
        return smallest
    if isinstance(rule, GateRule):
        used = joined(fit.model.preprocessing.names)
        return (
            f"The gates need only {used}. These figures are for {panel.method}; {ask_for_panel} gives theirs."
        )
    stand_in, saved = fit.metric_of(panel.method), fit.tried[method]
    if stand_in >= saved - NOTABLE_GAP:
        return f"{smallest} Here {panel.method} stands in for {method}, which {ask_for_panel} would use."
    return (
        f"These figures are for {panel.method}, which reaches only {percent(stand_in)} where the saved rule "
        f"reaches {percent(saved)}, so they do not show which channels that rule needs. "
        f"For that, give {ask_for_panel}."
    )


def methods(fit: Performance) -> str:
    """Return the sentences of `CellFit.describe`."""
    method, held_out = fit.model.method, fit.held_out
    sentences = [f"The rule was fitted to {fit.cells_fitted.sum():,} cells by {METHOD_NAMES[method]}."]
    others = [METHOD_NAMES[name] for name in fit.tried if name != method]
    if others:
        sentences.append(
            f"That method was chosen by cross-validated {metric_name(fit.target)}, over {joined(others)}."
        )
    sentences.append(_how_the_cutoff_was_set(fit))
    unit = "whole samples" if held_out.by_sample else "cells"
    sentences.append(
        f"Yield, leak and AUC come from {held_out.folds}-fold cross-validation over {unit}, in which each fold "
        "was tested with a rule and a cutoff made without it, and any choice of method was made on the other "
        "folds' scores."
    )
    if held_out.tested_directly:
        cells = cells_of(fit.model.classes[label] for label in held_out.tested_directly)
        sentences.append(
            f"The share of {cells} kept is instead the saved rule's, on cells used for nothing else."
        )
    return " ".join(sentences)


def _how_the_cutoff_was_set(fit: Performance) -> str:
    target = fit.target
    if target.is_guaranteed:
        cells = fit.learnt.reserved.counts()[target.bounded].sum()
        proviso = " with enough of its cells" if _some_samples_are_too_small(fit) else ""
        return (
            f"The cutoff was set from order statistics of {cells:,} other cells (Tong, Feng and Li 2018), "
            f"so that the target holds with {percent(target.confidence)} confidence "
            f"for each class in each training sample{proviso}."
        )
    if target.priors is not None:
        return "The cutoff minimises the expected cost under the stated priors and costs."
    aim = "The gates maximise F1" if fit.model.method == "gates" else "The classes had equal priors"
    return f"{aim}, and the cutoff carries no guarantee."
