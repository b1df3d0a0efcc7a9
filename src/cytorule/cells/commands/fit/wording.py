"""What is said of a fitted cell rule: its headline, its warnings and its methods text."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from cytorule.labelled.events import cells_of
from cytorule.numerics import binomial
from cytorule.wording import joined, listing, percent

if TYPE_CHECKING:
    from cytorule.cells.commands.fit.result import CellFit

FEW_CELLS = 100  # of a class
SHORTFALL = 0.05  # in yield, of the saved rule against the folds, that the headline mentions
METHOD_NAMES = {
    "lda": "linear discriminant analysis",
    "qda": "quadratic discriminant analysis",
    "logistic": "logistic regression",
    "flexible": "a blend of boosted trees (LightGBM), a neural network and a linear discriminant",
    "gates": "a search for a sequence of one- and two-channel gates",
}


def headline(fit: "CellFit") -> str:
    wanted, named = fit.target.wanted, fit.learnt.training.named
    leaks = np.where(wanted, 0, np.divide(*(counts.sum(axis=0) for counts in fit.counts)))
    unwanted = named(~wanted) if (~wanted).sum() == 1 else "unwanted cells"
    if (~wanted).sum() > 1 and leaks.any():
        worst = cells_of([fit.model.classes[leaks.argmax()]])
        unwanted += f" ({percent(leaks.max())} of {worst}, which leak most)"
    measured = (
        f"Keeps {percent(fit.yield_)} of {named(wanted, 'wanted cells')} "
        f"and lets through {percent(fit.leak)} of {unwanted}."
    )
    own = np.average(fit.kept_in_training[wanted], weights=fit.totals.sum(axis=0)[wanted])
    if not wanted[list(fit.held_out.direct)].any() and own < fit.yield_ - SHORTFALL:
        measured += (
            f" That is in cross-validation: the saved rule keeps only {percent(own)} of the wanted cells "
            "that it was fitted to."
        )
    guarantee, small = fit.model.guarantee, fit.learnt.cutoff.small
    if guarantee is None:
        return f"{measured} No guarantee was asked for."
    scope = f" in each of {guarantee.samples} samples" * (guarantee.samples > 1)
    if small:
        scope = ", in each sample that has enough of them"
    return f"{measured} With {percent(guarantee.confidence)} confidence, {_promise(fit)}{scope}."


def _promise(fit: "CellFit") -> str:
    target, wanted, named = fit.target, fit.target.wanted, fit.learnt.training.named
    if target.min_purity is not None:
        return (
            f"the kept cells are at least {percent(target.min_purity)} pure "
            f"when {percent(fit.prevalence)} of the cells sorted are unwanted"
        )
    if target.max_leak is None:
        cells = named(wanted) if wanted.sum() == 1 else "the cells of each wanted class"
        return f"at least {percent(target.min_yield or 0)} of {cells} are kept"
    parts = []
    for limit in np.unique(target.max_leak[target.bounded]):
        alike = target.max_leak == limit
        if alike.sum() == (~wanted).sum() > 1:
            parts.append(f"{percent(limit)} of the cells of each unwanted class")
        elif alike.sum() > 2:
            parts.append(f"{percent(limit)} of the cells of each of {alike.sum()} classes")
        else:
            parts += [
                f"{percent(limit)} of {cells_of([name])}" for name in compress(fit.model.classes, alike)
            ]
    return f"at most {joined(parts)} pass"


def attention(fit: "CellFit") -> list[str]:
    target, fitted, notes = fit.target, fit.learnt.fitted, list(fit.notes)
    named = fit.learnt.training.named
    if (fit.held_out.area.lower or fit.held_out.area.auc) <= 0.5:
        notes.append("The rule tells the classes apart no better than chance.")
    if target.bounded.any():
        notes += _scope(fit)
    if target.max_leak is not None and (free := ~target.wanted & ~target.bounded).any():
        notes.append(f"No leak limit was set for {named(free)}.")
    notes += _slack(fit)
    if (few := fit.totals.sum(axis=0) < FEW_CELLS).any():
        notes.append(f"The rule and its figures are uncertain, since there are few {named(few)}.")
    if fitted.separated:
        notes.append(
            "The classes are completely or almost completely separated, so ordinary logistic estimates "
            "do not exist. These are Firth's penalised estimates."
        )
    if fitted.saturated:
        notes.append(
            f"{fitted.saturated:,} saturated events were left out of fitting the discriminant. "
            "They get a decision like any other, and count in the yield and leak."
        )
    return notes


def _slack(fit: "CellFit") -> list[str]:
    """The cutoff uses up the leak that is allowed, even where that gains no wanted cell."""
    if fit.target.max_leak is None and fit.target.min_purity is None:
        return []
    scores, labels = fit.held_out.scores, fit.held_out.labels
    wanted, kept = fit.target.wanted[labels], scores > fit.model.cutoff
    good, bad = np.sort(scores[kept & wanted]), scores[kept & ~wanted]
    if len(good) < FEW_CELLS or len(bad) < 10:
        return []
    removed = float(np.mean(bad < good[len(good) // 1000]))
    if removed < 0.5:
        return []
    stricter = "smaller --max-leak" if fit.target.min_purity is None else "higher --min-purity"
    return [
        f"A {stricter} may cost almost no yield: {percent(removed)} of the unwanted cells that passed "
        "score below 99.9% of the wanted cells that did."
    ]


def _scope(fit: "CellFit") -> list[str]:
    """Say what the confidence covers, and name the samples that missed the target when left out."""
    target, (kept, tested) = fit.target, fit.counts
    events, folds, notes = fit.learnt.training, fit.learnt.folds, []
    for label in sorted({label for label, _ in fit.learnt.cutoff.small}):
        names = listing(fit.samples[s] for k, s in fit.learnt.cutoff.small if k == label)
        notes.append(f"No guarantee for {cells_of([events.classes[label]])} in {names}: there are too few.")
    if folds is None or not (folds.by_sample & target.bounded).any():
        return [
            *notes,
            "The confidence covers further cells of the same material, "
            "not another donor, stain or instrument setting.",
        ]
    notes.append(
        "The confidence covers further cells of these samples, not a new donor. "
        "For that, the figures of each sample when left out show what to expect."
    )
    if target.min_purity is None:
        errors = np.where(target.wanted, tested - kept, kept)
        allowed = 1 - (target.min_yield or 0) if target.max_leak is None else target.max_leak
        missed = (np.vectorize(binomial.lower_limit)(errors, tested, 0.05) > allowed) & target.bounded
        if missed.any():
            notes.append(
                f"When left out, {listing(np.array(fit.samples)[missed.any(axis=1)])} missed the target. "
                "A new sample may too."
            )
    return notes


def prose(fit: "CellFit") -> str:
    """Return the sentences of `CellFit.describe`."""
    target, used, held_out = fit.target, fit.used, fit.held_out
    sentences = [f"The rule was fitted to {used['fit'].sum():,} cells by {METHOD_NAMES[fit.model.method]}."]
    if others := [METHOD_NAMES[name] for name in fit.tried if name != fit.model.method]:
        sentences.append(
            f"That method was chosen by cross-validated {target.measure}, over {joined(others)}."
        )
    if target.bounded.any():
        sentences.append(
            f"The cutoff was set from order statistics of {used['calibrate'][target.bounded].sum():,} other cells "
            f"(Tong, Feng and Li 2018), so that the target holds with {percent(target.confidence)} confidence "
            f"for each class in each training sample{' with enough of its cells' * bool(fit.learnt.cutoff.small)}."
        )
    elif target.priors is not None:
        sentences.append("The cutoff minimises the expected cost under the stated priors and costs.")
    else:
        aim = "The gates maximise F1" if fit.model.method == "gates" else "The classes had equal priors"
        sentences.append(f"{aim}, and the cutoff carries no guarantee.")
    sentences.append(
        f"Yield, leak and AUC come from {held_out.folds}-fold cross-validation over "
        f"{'whole samples' if held_out.by_sample else 'cells'}, in which each fold was tested with a "
        "rule and a cutoff made without it, and any choice of method was made on the other folds' scores."
    )
    if held_out.direct:
        cells = cells_of(fit.model.classes[label] for label in held_out.direct)
        sentences.append(
            f"The share of {cells} kept is instead the saved rule's, on cells used for nothing else."
        )
    return " ".join(sentences)
