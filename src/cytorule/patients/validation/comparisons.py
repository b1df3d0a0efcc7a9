"""The AUC of a study with batches, pairs or covariates, in which only like is compared with like.

An AUC is the share of (case, control) pairs of samples in which the case scores higher. Here a pair counts only
if both are in one stratum (see `Labels.strata`), with a weight of one over the stratum's size. That combines the
strata's own AUCs, each by about the inverse of its variance.
"""

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients.design import indicators
from cytorule.patients.labels import Labels


def can_compare(labels: Labels) -> bool:
    """Say whether any stratum holds two classes."""
    return any(_shares_a_stratum(target, labels.strata).any() for target in labels.targets())


def _shares_a_stratum(target: Mask, strata: Ints) -> Mask:
    return np.asarray(strata[target, None] == strata[~target])


def pair_weights(target: Mask, strata: Ints) -> Floats:
    """Return the weight of each pair, as cases by controls. If no stratum has both, all pairs count alike."""
    weights = _shares_a_stratum(target, strata) / np.bincount(strata)[strata[target], None]
    if not weights.any():
        weights += 1
    return np.asarray(weights / weights.sum())


def wins(scores: Floats, target: Mask) -> Floats:
    """Return cases by controls: 1 where the case scores higher, 0 where lower, and a half for a tie."""
    return np.asarray(np.sign(scores[target, None] - scores[~target]) + 1) / 2


def auc_within(scores: Floats, target: Mask, strata: Ints) -> float:
    """Return the AUC of one score per sample, compared within strata."""
    losses = (pair_weights(target, strata) * (1 - wins(scores, target))).sum()
    return max(0.0, 1 - float(losses))  # counting losses keeps a perfect AUC at exactly 1


def mean_auc(scores: Floats, labels: Labels, *, adjusted: bool = False) -> float:
    """Return the AUC of scores (samples by classes) within strata, averaged over the scored classes.

    If `adjusted`, what the covariates explain is first taken out of the scores.
    """
    if adjusted:
        scores = adjusted_scores(scores, labels)
    scored = zip(labels.scored_classes, labels.targets(), strict=True)
    return float(np.mean([auc_within(scores[:, index], target, labels.strata) for index, target in scored]))


def adjusted_scores(scores: Floats, labels: Labels) -> Floats:
    """Return scores (samples by columns) as they would be if the samples of a stratum had the same covariates.

    The covariates' effect is estimated within the classes, as in an analysis of covariance.
    """
    terms = _varying_terms(labels)
    if not terms.size:
        return scores
    predictors = np.hstack([terms, _centred(indicators(labels.class_of), labels.strata)])
    weights = np.linalg.lstsq(predictors, scores, rcond=1e-9)[0]
    return np.asarray(scores - terms @ weights[: terms.shape[1]])


def information(target: Mask, labels: Labels, *, adjusted: bool = False) -> float:
    """Return the share of a class's variance that the strata, and if `adjusted` the covariates, leave unexplained.

    A confounded study is worth as much as a balanced one of this share of its size.
    """
    left = _centred(target[:, None].astype(np.float64), labels.strata)
    terms = _varying_terms(labels)
    if adjusted and terms.size:
        left = left - terms @ np.linalg.lstsq(terms, left, rcond=1e-9)[0]
    return float((left**2).mean() / target.var())


def _varying_terms(labels: Labels) -> Floats:
    """Return the terms of the design that vary within strata. Batches do, if they divide a pair."""
    terms = _centred(labels.design.terms(), labels.strata)
    return terms[:, np.abs(terms).max(axis=0) > 1e-9]


def _centred(values: Floats, strata: Ints) -> Floats:
    totals = np.zeros((strata.max() + 1, values.shape[1]))
    np.add.at(totals, strata, values)
    return np.asarray(values - totals[strata] / np.bincount(strata)[strata, None])
