"""How a rule does on cells that did not fit it: each fold in turn, or the reserved test cells."""

from dataclasses import dataclass, replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.cells.cutoff import choose_cutoff
from cytorule.cells.methods.comparison import best_method
from cytorule.cells.methods.fitter import Fitted
from cytorule.cells.targets import Target
from cytorule.cells.training import Learnt
from cytorule.numerics import roc


@dataclass(frozen=True)
class HeldOut:
    """Events, each with a verdict from a rule that was fitted without it.

    Attributes
    ----------
    scores
        An event was kept if its score exceeds the saved cutoff. Each fold has a cutoff of its own, so its
        scores are shifted to bring that onto the saved one.
    unshifted
        The scores as the folds' rules gave them.
    labels, groups
        Each event's class and sample.
    folds, by_sample
        The number of folds, and whether they left out whole samples of any class.
    area
        The AUC of the unshifted scores of all folds.
    tested_directly
        The classes whose events here are test cells, scored by the saved rule itself.
    """

    scores: Floats
    unshifted: Floats
    labels: Ints
    groups: Ints
    folds: int
    by_sample: bool
    area: roc.Area
    tested_directly: tuple[int, ...] = ()


def from_folds(learnt: Learnt, target: Target) -> HeldOut:
    """Return how the whole procedure does on each training event when that event's fold is left out of it.

    For each fold, the other folds choose the method, and the other samples' calibration set gives the cutoff.
    """
    events, folds = learnt.training, learnt.folds
    unshifted, margins = np.empty(len(events)), np.empty(len(events))
    for fold in range(folds.count):
        left_out = folds.of_event == fold
        other_scores = {method: trial.scores[~left_out] for method, trial in learnt.trials.items()}
        trial = learnt.trials[best_method(target, other_scores, events.labels[~left_out])]
        unshifted[left_out] = trial.scores[left_out]
        margins[left_out] = trial.scores[left_out] - _cutoff_without(fold, trial.fits[fold], learnt, target)
    return HeldOut(
        scores=margins + learnt.decision.cutoff,
        unshifted=unshifted,
        labels=events.labels,
        groups=events.groups,
        folds=folds.count,
        by_sample=bool(folds.by_sample.any()),
        area=roc.delong(unshifted, target.wanted[events.labels]),
    )


def _cutoff_without(fold: int, fitted: Fitted, learnt: Learnt, target: Target) -> float:
    """Return the cutoff for a fold's rule, set without the samples that the fold left out."""
    if not target.is_guaranteed:
        return fitted.default_cutoff
    reserved, folds = learnt.reserved, learnt.folds
    left_out = (folds.of_sample[reserved.groups] == fold) & folds.by_sample[reserved.labels]
    calibration = reserved.take(~left_out)
    return choose_cutoff(target, fitted.rule.score(calibration.values), calibration).value


def with_test_cells(cross_validated: HeldOut, learnt: Learnt, target: Target) -> HeldOut:
    """Return the held-out events with the saved rule's verdicts on test cells in place of the folds' verdicts.

    A strict cutoff rests on a few cells, so the folds' rules can keep far more or fewer than the saved one.
    The bounded classes have no test cells, and keep the folds' verdicts. Nothing is replaced unless every other
    class has test cells, nor when folds left out whole samples, which tell more about a new sample.
    """
    reserved, bounded = learnt.reserved, target.bounded
    if cross_validated.by_sample or not bounded.any() or bounded.all() or not reserved.counts().all():
        return cross_validated
    saved_scores = learnt.fitted.rule.score(reserved.values)
    fold_scores = cross_validated.scores.copy()
    for label in np.flatnonzero(bounded):
        rows = cross_validated.labels == label
        scale = saved_scores[reserved.labels == label]
        fold_scores[rows] = _quantile_mapped(fold_scores[rows], scale, learnt.decision.cutoff)
    from_fold, is_test_cell = bounded[cross_validated.labels], ~bounded[reserved.labels]
    return replace(
        cross_validated,
        scores=np.concatenate([fold_scores[from_fold], saved_scores[is_test_cell]]),
        unshifted=np.concatenate([cross_validated.unshifted[from_fold], saved_scores[is_test_cell]]),
        labels=np.concatenate([cross_validated.labels[from_fold], reserved.labels[is_test_cell]]),
        groups=np.concatenate([cross_validated.groups[from_fold], reserved.groups[is_test_cell]]),
        tested_directly=tuple(np.flatnonzero(~bounded).tolist()),
    )


def _quantile_mapped(scores: Floats, scale: Floats, cutoff: float) -> Floats:
    """Replace each score by the same quantile of `scale`, without letting any cross the cutoff.

    This puts the folds' scores on the saved rule's scale, so that all classes can share one plot.
    """
    ranks = np.empty(len(scores))
    ranks[np.argsort(scores, kind="stable")] = np.arange(len(scores))
    mapped = np.sort(scale)[((ranks + 0.5) * len(scale) / len(scores)).astype(int)]
    just_above = np.nextafter(cutoff, np.inf)
    return np.where(scores > cutoff, mapped.clip(min=just_above), mapped.clip(max=cutoff))
