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
from cytorule.wording import joined, percent

# When one rule's figures are shown for another (the folds' for the saved rule, or a quick method's for a slow
# one), the reader is told if the two differ by more than this. Smaller gaps are common by chance.
NOTABLE_GAP = 0.05

METHOD_NAMES = {
    "lda": "linear discriminant analysis",
    "qda": "quadratic discriminant analysis",
    "logistic": "logistic regression",
    "flexible": "a blend of boosted symmetric trees, a neural network and a linear discriminant",
    "gates": "a search for a sequence of one- and two-channel gates",
}


def headline(fit: Performance) -> str:
    """Return what was measured, and then what is guaranteed."""
    measured, guarantee = _measured(fit), fit.model.guarantee
    if guarantee is None:
        return f"{measured} No guarantee was asked for."
    if _some_samples_are_too_small(fit):
        scope = ", in each sample that has enough of them"
    elif guarantee.samples > 1:
        scope = f" in each of {guarantee.samples} samples"
    else:
        scope = ""
    return f"{measured} With {percent(guarantee.confidence)} confidence, {_promise(fit)}{scope}."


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
        names = fit.model.preprocessing.names
        used = joined(dict.fromkeys(names[j] for gate in rule.gates for j in gate.channels))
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
