"""Fit any of the classifiers by name."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.classifiers.discriminants import class_moments, fit_lda, fit_qda
from cytorule.classifiers.scores import ClassScores, LinearScores
from cytorule.errors import unknown
from cytorule.numerics.discriminant import Moments
from cytorule.numerics.logistic import regression

QUICK_METHODS = ("lda", "logistic", "qda")
CLASSIFIERS = (*QUICK_METHODS, "flexible")  # from the simplest to the most complex


@dataclass(frozen=True)
class Classifier:
    """Class scores, with what happened in fitting them that a reader should be told."""

    scores: ClassScores
    saturated: int = 0  # the number of saturated events that were left out
    separated: bool = False  # logistic regression found the classes separated, and used Firth's penalty


def fit_classifier(
    method: str,
    values: Floats,
    labels: Ints,
    *,
    superclasses: Ints,
    saturated: Mask,
    streamed: Moments | None = None,
    seed: int = 0,
) -> Classifier:
    """Return a classifier whose scores are log likelihoods: the classes' frequencies play no part in them.

    Parameters
    ----------
    method
        One of `CLASSIFIERS`.
    values, labels
        Scaled events by channels, and the index of each event's class.
    superclasses
        A number for each class. "flexible" spends most of its effort on the boundaries between classes
        whose numbers differ.
    saturated
        Whether each event is at the top of a detector's range. "lda" and "qda" may leave those out.
    streamed
        The moments of events that are not in memory, as for `class_moments`. Only "lda" and "qda" use them.
    seed
        For the random draws of "flexible".
    """
    class_count = len(superclasses)
    if method in ("lda", "qda"):
        moments, left_out = class_moments(values, labels, class_count, saturated=saturated, streamed=streamed)
        return Classifier(fit_lda(moments) if method == "lda" else fit_qda(moments), saturated=left_out)
    if method == "logistic":
        fit = regression.fit(values, labels)
        # The regression gives log posteriors. Taking off the log frequencies leaves log likelihoods.
        intercepts = fit.intercepts - np.log(np.bincount(labels, minlength=class_count))
        scores = LinearScores(np.ascontiguousarray(fit.coefficients.T), intercepts)
        return Classifier(scores, separated=fit.separated)
    if method == "flexible":
        from cytorule.classifiers.flexible import fit_flexible  # applying a model loads no learner

        return Classifier(fit_flexible(values, labels, superclasses, seed))
    raise unknown("method", method, CLASSIFIERS, parameter="method")
