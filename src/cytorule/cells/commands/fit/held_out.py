"""How a rule does on cells that did not fit it: those set aside, or each fold in turn."""

from dataclasses import dataclass, replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.cells.targets import Target
from cytorule.cells.training import Learnt, cutoff_of, pick
from cytorule.numerics import roc


@dataclass(frozen=True)
class HeldOut:
    """Events with a verdict from a rule that was fitted without them."""

    scores: Floats  # an event was kept if this exceeds the saved cutoff; each fold's are shifted to suit
    unshifted: Floats
    labels: Ints
    groups: Ints
    folds: int
    by_sample: bool
    area: roc.Area
    direct: tuple[int, ...] = ()  # the classes on which the saved rule itself was measured


def of_folds(learnt: Learnt, target: Target) -> HeldOut:
    """Return how the whole procedure does on each training event when that event's fold is left out of it.

    For each fold the other folds pick the method, and cells set aside from the other samples set the cutoff.
    """
    events, aside, folds = learnt.training, learnt.aside, learnt.folds
    assert folds is not None
    unshifted, margins = np.empty((2, len(events)))
    for fold in range(folds.count):
        left_out = folds.of_event == fold
        trial = learnt.trials[pick(target, learnt.trials, events, ~left_out)]
        others = aside.take((folds.of_sample[aside.groups] != fold) | ~folds.by_sample[aside.labels])
        unshifted[left_out] = trial.scores[left_out]
        margins[left_out] = trial.scores[left_out] - cutoff_of(trial.fits[fold], target, others).value
    area = roc.delong(unshifted, events.wanted[events.labels])
    scores = margins + learnt.cutoff.value
    return HeldOut(
        scores, unshifted, events.labels, events.groups, folds.count, bool(folds.by_sample.any()), area
    )


def with_saved_rule(crossed: HeldOut, learnt: Learnt, target: Target) -> HeldOut:
    """Measure the saved rule itself on the classes whose cells set aside chose no cutoff, if all have some.

    A strict cutoff rests on a few cells, so the folds' rules can keep far more or fewer than the saved one.
    The bounded classes keep the folds' verdicts, and their scores are carried by rank to the saved rule's scale.
    """
    aside, cutoff, free = learnt.aside, learnt.cutoff.value, ~target.bounded
    if crossed.by_sample or free.all() or not (free.any() and aside.counts().all()):
        return crossed
    own, scores = learnt.fitted.rule.score(aside.values), crossed.scores.copy()
    for label in np.flatnonzero(target.bounded):
        rows, scale = np.flatnonzero(crossed.labels == label), np.sort(own[aside.labels == label])
        rows = rows[np.argsort(scores[rows], kind="stable")]
        carried = scale[((np.arange(len(rows)) + 0.5) * len(scale) / len(rows)).astype(int)]
        kept = scores[rows] > cutoff
        scores[rows] = np.where(kept, carried.clip(np.nextafter(cutoff, np.inf)), carried.clip(max=cutoff))
    folded, direct = ~free[crossed.labels], free[aside.labels]
    return replace(
        crossed,
        scores=np.concatenate([scores[folded], own[direct]]),
        unshifted=np.concatenate([crossed.unshifted[folded], own[direct]]),
        labels=np.concatenate([crossed.labels[folded], aside.labels[direct]]),
        groups=np.concatenate([crossed.groups[folded], aside.groups[direct]]),
        direct=tuple(np.flatnonzero(free).tolist()),
    )
