"""Learn a `Decision` from the training samples' cross-validated scores."""

import math

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.patients.decision import Decision
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.multinomial import posterior_mode

# The normal prior of the calibration. Without it, a few subjects whose classes happen not to overlap would
# give an infinite slope, and every probability would be 0 or 1. The default method aims its scores at ±1, so
# a slope of 2 gives a typical case a probability of 98%.
PRIOR_SLOPE = 2.0
PRIOR_SLOPE_SD = 1.5
PRIOR_OFFSET_SD = 1.0
# Scores with no sign of signal get this slope. It keeps their order, and gives about the class shares.
LEAST_SLOPE = 0.02


def fit_decision(labels: Labels, aim: Aim, inner_scores: Floats | None, *, log_odds: bool) -> Decision:
    """Return the decision that suits `aim`.

    Parameters
    ----------
    inner_scores
        The training samples by classes, each scored by a rule that did not see its subject. None if there are
        too few subjects for that, or if the scores are not needed.
    log_odds
        Whether the positive class's score is its log odds already, for equally common classes. Such scores
        are not calibrated.
    """
    # A class that is absent from a fold counts as half a sample, so that its share has a logarithm.
    counts = np.maximum(np.bincount(labels.class_of, minlength=len(labels.classes)), 0.5)
    shares = counts / counts.sum()
    if log_odds:
        # The two classes score −s and s, which differ by twice the log odds.
        slope, offsets = 0.5, np.log(shares)
    elif inner_scores is None:
        slope, offsets = PRIOR_SLOPE, np.zeros(len(shares))
    else:
        slope, offsets = _calibrate(inner_scores, labels)

    priors = shares
    if aim.prevalence is not None:
        others = (1 - aim.prevalence) * shares[:-1] / shares[:-1].sum()
        priors = np.append(others, aim.prevalence)
    decision = Decision(slope, offsets, shares, priors, aim.cost_of(labels.classes))
    if aim.min_sensitivity is None or inner_scores is None:
        return decision
    threshold = _threshold(decision.probabilities(inner_scores), labels, aim.min_sensitivity)
    return replace(decision, threshold=threshold)


def _threshold(probabilities: Floats, labels: Labels, sensitivity: float) -> float:
    """Return the probability that a new case reaches with a chance of at least `sensitivity`.

    A new case falls below the r-th lowest of n earlier ones with chance r / (n + 1). Here n counts
    subjects, and the rank is then scaled to their samples.
    """
    cases = np.sort(probabilities[labels.class_of == len(labels.classes) - 1, -1])
    subjects = int(labels.subject_counts()[-1])
    rank = max(1, math.floor((subjects + 1) * (1 - sensitivity) + 1e-9))
    return float(cases[(rank - 1) * len(cases) // subjects])


def _calibrate(scores: Floats, labels: Labels) -> tuple[float, Floats]:
    """Return the slope and offsets of softmax(slope · scores + offsets), each subject counting once."""
    classes = len(labels.classes)
    weights = 1 / labels.by_subject()[labels.subject_of, labels.class_of]
    # Samples by classes by parameters. The slope is the first parameter, and the offsets follow.
    design = np.concatenate([scores[:, :, None], np.tile(np.eye(classes), (len(scores), 1, 1))], axis=2)
    prior_mean = np.append(PRIOR_SLOPE, np.zeros(classes))
    # Only differences between offsets matter. The factor of 2 gives each difference an SD of PRIOR_OFFSET_SD.
    prior_precision = np.append(PRIOR_SLOPE_SD**-2, np.full(classes, 2 * PRIOR_OFFSET_SD**-2))
    fitted = posterior_mode(design, labels.class_of, weights, prior_mean, prior_precision)
    if fitted[0] < LEAST_SLOPE:
        # A very tight prior holds the slope there while the offsets are fitted again.
        prior_mean[0], prior_precision[0] = LEAST_SLOPE, 1e9
        fitted = posterior_mode(design, labels.class_of, weights, prior_mean, prior_precision)
    return float(fitted[0]), fitted[1:]
