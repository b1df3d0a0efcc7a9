"""From events to a rule and its cutoff, and the folds that pick a method.

Cells are divided once. Those set aside only set cutoffs or measure the saved rule. The others fit it, and are
cross-validated to pick a method and to measure it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells import cutoff as cutoffs
from cytorule.cells.cutoff import Cutoff
from cytorule.cells.methods.fitter import METHODS, SIMPLE, UNCONSTRAINED, Fitted, Fitter
from cytorule.cells.targets import Target
from cytorule.errors import CytoruleError, unknown
from cytorule.labelled.events import Events
from cytorule.numerics import roc
from cytorule.numerics.discriminant import Moments

FOLDS = 3  # of cells
FLEXIBLE_FROM = 500  # cells, below which auto tries only the simple methods
MOST_FOLDS = 5  # of whole samples


@dataclass(frozen=True)
class Folds:
    """Each event's fold. A class found in too few samples to leave any out is dealt cell by cell."""

    count: int
    of_event: Ints
    of_sample: Ints
    by_sample: Mask  # by class


@dataclass(frozen=True)
class Trial:
    """A method fitted without each fold in turn, and every event's score from the fit that left it out."""

    fits: Sequence[Fitted]
    scores: Floats


@dataclass(frozen=True)
class Learnt:
    method: str
    fitted: Fitted
    cutoff: Cutoff
    training: Events
    rest: Moments | None  # of training events that are not held in memory
    aside: Events
    folds: Folds | None  # of `training`; None if nothing was cross-validated
    trials: Mapping[str, Trial]


def learn(
    events: Events, method: str, fitter: Fitter, *, rest: Moments | None = None, controls: Mask | None = None
) -> Learnt:
    """Return the rule and cutoff for a target, or refuse one that the cells cannot support.

    With `controls`, the method is cross-validated even if there is none to pick, and a fifth of each class
    that it marks is set aside even if the target does not need it.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    rng = np.random.default_rng(fitter.seed)
    training, aside = _divide(events, fitter.target, controls, rng)
    methods = (UNCONSTRAINED if len(training) >= FLEXIBLE_FROM else SIMPLE) if method == "auto" else (method,)
    trials: dict[str, Trial] = {}
    if controls is None and (method != "auto" or training.counts().min() < FOLDS):
        method, folds = methods[0], None
        fitted = fitter.fit(method, training, rest)
    else:
        folds = deal(training, rng)
        finals, trials = cross_validate(training, folds, methods, fitter, rest=rest, final=True)
        method = pick(fitter.target, trials, training, np.ones(len(training), np.bool_))
        fitted = finals[method]
    cutoff = cutoff_of(fitted, fitter.target, aside)
    if cutoff.refusal:
        raise CytoruleError(cutoff.refusal)
    return Learnt(method, fitted, cutoff, training, rest, aside, folds, trials)


def _divide(
    events: Events, target: Target, controls: Mask | None, rng: np.random.Generator
) -> tuple[Events, Events]:
    extra = np.zeros_like(target.bounded) if controls is None else controls & ~target.bounded
    if not (target.bounded | extra).any():
        return events, events.take(np.empty(0, np.int64))
    aside = cutoffs.set_aside(events, target, rng)
    for _, _, rows in events.strata(extra):
        aside[rng.choice(rows, len(rows) // 5, replace=False)] = True
    training = events.take(~aside)
    for name, total, left in zip(events.classes, events.counts(), training.counts(), strict=True):
        if left < min(FOLDS, total) or total < 2:
            raise CytoruleError(
                f"{total} {name} cells are too few to fit a rule and set its cutoff. Record more."
            )
    return training, events.take(aside)


def deal(events: Events, rng: np.random.Generator) -> Folds:
    """Deal whole samples into folds where the classes allow it, and cells where they do not."""
    counts = np.zeros_like(events.totals)
    np.add.at(counts, (events.groups, events.labels), 1)
    present = counts > 0
    spread = present.sum(axis=0)
    count = int(min(MOST_FOLDS, spread.max())) if spread.max() > 1 else FOLDS
    order = rng.permutation(len(present))
    order = order[np.lexsort(present[order].T)]  # samples with the same classes go to different folds
    of_sample = np.empty(len(order), np.int64)
    of_sample[order] = np.arange(len(order)) % count
    by_sample = np.min([counts[of_sample != fold].sum(axis=0) for fold in range(count)], axis=0) > 1
    of_event = of_sample[events.groups]
    for _, _, rows in events.strata(~by_sample):
        of_event[rows] = (rng.permutation(len(rows)) + rng.integers(count)) % count
    return Folds(count, of_event, of_sample, by_sample)


def cross_validate(
    events: Events,
    folds: Folds,
    methods: Sequence[str],
    fitter: Fitter,
    *,
    rest: Moments | None = None,
    final: bool = False,
) -> tuple[dict[str, Fitted], dict[str, Trial]]:
    """Return each method's fit to all the events, if `final`, and its trial."""

    def run(job: tuple[str, int]) -> tuple[Fitted, Floats]:
        method, fold = job
        if fold == folds.count:
            return fitter.fit(method, events, rest), np.empty(0)
        fitted = fitter.fit(method, events.take(folds.of_event != fold))
        return fitted, fitted.rule.score(events.values[folds.of_event == fold])

    jobs = [(method, fold) for method in reversed(methods) for fold in reversed(range(folds.count + final))]
    done = dict(zip(jobs, parallel.run(run, jobs, label="Fitting"), strict=True))
    trials = {}
    for method in methods:
        scores = np.empty(len(events))
        for fold in range(folds.count):
            scores[folds.of_event == fold] = done[method, fold][1]
        trials[method] = Trial([done[method, fold][0] for fold in range(folds.count)], scores)
    return {method: done[method, folds.count][0] for method in methods if final}, trials


def pick(target: Target, trials: Mapping[str, Trial], events: Events, rows: Mask) -> str:
    """Return the method that best serves the target on some events. Ties go to the AUC, then to the first."""
    if len(trials) == 1:
        return next(iter(trials))
    labels = events.labels[rows]
    scores = {method: trial.scores[rows] for method, trial in trials.items()}
    merits = {method: target.steady_merit(scores[method], labels) for method in trials}
    best = [method for method in trials if merits[method] == max(merits.values())]
    return max(best, key=lambda name: roc.auc(scores[name], events.wanted[labels])) if best[1:] else best[0]


def cutoff_of(fitted: Fitted, target: Target, aside: Events) -> Cutoff:
    """Return the cutoff that the target asks of a fit."""
    if not target.bounded.any():
        return Cutoff(fitted.cutoff, {})
    return cutoffs.choose(target, fitted.rule.score(aside.values), aside)
