"""How much AUC a smaller panel may lose on new subjects, as an upper confidence bound."""

import math
from statistics import NormalDist

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.patients.validation.comparisons import pair_weights, wins
from cytorule.patients.validation.held_out import HeldOut

Z_ONE_SIDED = 1.645  # for 95%, since the named markers are chosen once more and are to hold nine times in ten
# A disease has subtypes, and a marker that no subject so far needed may be what shows the next. With twenty
# subjects of a class, a subtype of one in nine has a 90% chance of being among them. With fewer, no panel is
# supported: of those named from 10 or 15 cases of leukaemia, over a third lost more than their bound.
FEWEST_SUBJECTS = 20
# Two panels that agree on every subject so far may differ on the next, so the variance allows for one more subject
# of each class, who loses this share of their comparisons.
UNSEEN_LOSS = 0.2


def most_auc_lost(whole: HeldOut, smaller: HeldOut) -> float:
    """Return the bound, given both panels' predictions on the same folds. It is that of the worst class."""
    labels = whole.labels
    if labels.subject_counts().min() < FEWEST_SUBJECTS:
        return 1.0
    bounds = []
    for index, target in zip(labels.scored_classes, labels.targets(), strict=True):
        others, members = labels.against_rest(target).subject_counts().tolist()
        loss, variance = _paired_loss(whole, smaller, index, target)
        variance += (UNSEEN_LOSS / members) ** 2 + (UNSEEN_LOSS / others) ** 2
        # A panel that keeps the classes far apart can lose little, however few the subjects.
        least_auc = _least_binormal_auc(smaller.scores_by_repeat[:, :, index], target, members, others)
        bounds.append(min(loss + Z_ONE_SIDED * math.sqrt(variance), 1 - least_auc))
    return max(bounds)


def _paired_loss(whole: HeldOut, smaller: HeldOut, index: int, target: Mask) -> tuple[float, float]:
    """Return the loss of AUC, and its variance over subjects in the manner of DeLong et al. (1988)."""
    weights = pair_weights(target, whole.strata)
    repeats = zip(whole.scores_by_repeat[:, :, index], smaller.scores_by_repeat[:, :, index], strict=True)
    lost = np.mean(
        [wins(of_whole, target) - wins(of_smaller, target) for of_whole, of_smaller in repeats], axis=0
    )
    loss = float((weights * lost).sum())
    deviations = weights * (lost - loss)
    influence = np.zeros(len(target))
    influence[target], influence[~target] = deviations.sum(axis=1), deviations.sum(axis=0)
    return loss, float((np.bincount(whole.labels.subject_of, influence) ** 2).sum())


def _least_binormal_auc(scores: Floats, target: Mask, members: int, others: int) -> float:
    """Return a lower bound on the AUC of normal scores (repeats by samples), from Φ(gap / √(sum of variances))."""
    cases, controls = scores[:, target], scores[:, ~target]
    variances = np.array([cases.var(ddof=1), controls.var(ddof=1)]) + 1e-12
    gap = (cases.mean() - controls.mean()) / math.sqrt(variances.sum())
    shares, counts = variances / variances.sum(), np.array([members, others])
    # By the delta method.
    error = math.sqrt((shares / counts + (gap * shares) ** 2 / (2 * (counts - 1))).sum())
    return NormalDist().cdf(gap - Z_ONE_SIDED * error)
