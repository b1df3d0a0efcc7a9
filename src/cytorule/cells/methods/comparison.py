"""Cross-validate methods, and choose the one that best serves a target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints
from cytorule.cells.methods.fitter import Fitted, Fitter
from cytorule.cells.metrics import smoothed_metric
from cytorule.cells.targets import Target
from cytorule.labelled.events import Events
from cytorule.labelled.folds import Folds
from cytorule.numerics import roc
from cytorule.numerics.discriminant import Moments


@dataclass(frozen=True)
class Trial:
    """One method, cross-validated."""

    fits: Sequence[Fitted]  # by the fold that was left out
    scores: Floats  # for each event, from the fit that left it out
    full_fit: Fitted | None  # to all the events, if that was asked for


def cross_validate(
    events: Events,
    folds: Folds,
    methods: Sequence[str],
    fitter: Fitter,
    *,
    full_fit: bool = False,
    streamed: Moments | None = None,
) -> dict[str, Trial]:
    """Return a trial of each method.

    With `full_fit`, each is also fitted to all the events and to `streamed`, in the same parallel step.
    """

    left_out = [np.flatnonzero(folds.of_event == fold) for fold in range(folds.count)]

    def run(job: tuple[str, int | None]) -> tuple[Fitted, Floats]:
        method, fold = job
        if fold is None:
            return fitter.fit(method, events, streamed), np.empty(0)
        fitted = fitter.fit(method, events.take(folds.of_event != fold))
        return fitted, fitted.rule.score(events.values.take(left_out[fold], axis=0))

    left_out_folds = [None, *range(folds.count)] if full_fit else list(range(folds.count))
    # The slowest methods are listed last. Starting them first keeps every core busy to the end.
    jobs = [(method, fold) for method in reversed(methods) for fold in left_out_folds]
    fits = {}
    scores = {method: np.empty(len(events)) for method in methods}
    outcomes = parallel.run(run, jobs, label="Fitting")
    for (method, fold), (fitted, fold_scores) in zip(jobs, outcomes, strict=True):
        fits[method, fold] = fitted
        if fold is not None:
            scores[method][left_out[fold]] = fold_scores
    return {
        method: Trial(
            [fits[method, fold] for fold in range(folds.count)], scores[method], fits.get((method, None))
        )
        for method in methods
    }


def best_method(target: Target, scores: Mapping[str, Floats], labels: Ints) -> str:
    """Return the method whose scores best serve the target. Ties go to the higher AUC, then to the first."""
    if len(scores) == 1:
        return next(iter(scores))
    metrics = {method: smoothed_metric(target, scores[method], labels) for method in scores}
    tied = [method for method in scores if metrics[method] == max(metrics.values())]
    if len(tied) == 1:
        return tied[0]
    return max(tied, key=lambda method: roc.auc(scores[method], target.wanted[labels]))
