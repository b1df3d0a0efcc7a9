"""The figures of a cross-validation: AUC, error, sensitivity, specificity and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.numerics import roc
from cytorule.patients.labels import Labels
from cytorule.patients.methods.training import Fold
from cytorule.patients.validation.intervals import Estimate, auc_estimate, share_estimate

BAND_EDGES = (0.0, 0.1, 0.3, 0.7, 0.9, 1.0)  # of probability, in the table of calibration


@dataclass(frozen=True)
class CalibrationBand:
    """The held-out probabilities from `lower` to `upper`, and how often they came true."""

    lower: float
    upper: float
    samples: float  # averaged over the repeats
    mean_probability: float
    share_true: float


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The predictions of all folds and repeats, pooled. Each is from a model that never saw its subject.

    Attributes
    ----------
    labels
        Of the study's samples.
    rows
        The sample that each prediction is for. A sample is predicted once in each repeat.
    scores, pooled_probabilities
        Predictions by classes. The probabilities are for the training mix of classes.
    calls
        The class that each prediction calls.
    """

    labels: Labels
    rows: Ints
    scores: Floats
    pooled_probabilities: Floats
    calls: Ints

    @classmethod
    def pooled(cls, labels: Labels, folds: Sequence[Fold]) -> Self:
        return cls(
            labels,
            rows=np.concatenate([fold.split.test for fold in folds]),
            scores=np.concatenate([fold.scores for fold in folds]),
            pooled_probabilities=np.concatenate([fold.probabilities for fold in folds]),
            calls=np.concatenate([fold.calls for fold in folds]),
        )

    @property
    def truth(self) -> Ints:
        """The true class for each prediction."""
        return self.labels.class_of[self.rows]

    @property
    def auc(self) -> Estimate:
        """The AUC. With more than two classes, it and its limits are the means over the classes."""
        each = [self.class_auc(index) for index in self.labels.scored_classes]
        return Estimate(*np.mean([(auc.value, auc.lower, auc.upper) for auc in each], axis=0).tolist())

    def class_auc(self, index: int) -> Estimate:
        """Return the AUC of one class against the rest."""
        others, members = self.labels.against_rest(self.labels.class_of == index).subject_counts().tolist()
        return auc_estimate(roc.auc(self.scores[:, index], self.truth == index), members, others)

    @property
    def error(self) -> Estimate:
        """The share of calls that are wrong."""
        return share_estimate(np.mean(self.calls != self.truth), len(np.unique(self.labels.subject_of)))

    def sensitivity(self, index: int) -> Estimate:
        """Return the share of one class's samples that are called that class."""
        right = self.calls[self.truth == index] == index
        return share_estimate(np.mean(right), int(self.labels.subject_counts()[index]))

    @property
    def specificity(self) -> Estimate:
        """The share of the other classes' samples that are not called positive."""
        positive = len(self.labels.classes) - 1
        subjects = np.unique(self.labels.subject_of[self.labels.class_of != positive])
        return share_estimate(np.mean(self.calls[self.truth != positive] != positive), len(subjects))

    @property
    def rates(self) -> dict[str, Estimate]:
        """Each class's share of right calls, under its title and in the order of showing."""
        classes = self.labels.classes
        if len(classes) == 2:
            return {
                f"Sensitivity ({classes[1]})": self.sensitivity(1),
                f"Specificity ({classes[0]})": self.sensitivity(0),
            }
        return {f"Sensitivity ({name})": self.sensitivity(index) for index, name in enumerate(classes)}

    @property
    def probabilities(self) -> Floats:
        """Samples by classes, averaged over the repeats."""
        return self._mean_by_sample(self.pooled_probabilities)

    @property
    def call_shares(self) -> Floats:
        """Samples by classes: the share of the repeats in which the sample was called that class."""
        return self._mean_by_sample(self._indicators(self.calls))

    @property
    def share_called_wrongly(self) -> Floats:
        """For each sample, the share of the repeats in which its call was wrong."""
        return 1 - self.call_shares[np.arange(len(self.labels)), self.labels.class_of]

    @property
    def brier(self) -> float:
        """The Brier score, which is the mean squared error of the probabilities. Lower is better."""
        return self._brier_of(self.pooled_probabilities)

    @property
    def baseline_brier(self) -> float:
        """The Brier score of giving every sample the classes' shares as its probabilities."""
        return self._brier_of(self._indicators(self.truth).mean(axis=0))

    def calibration(self) -> list[CalibrationBand]:
        """Return the bands that hold any probability of a scored class."""
        scored = self.labels.scored_classes
        stated = self.pooled_probabilities[:, scored]
        came_true = self._indicators(self.truth)[:, scored]
        band_of = np.digitize(stated, BAND_EDGES[1:-1])
        repeats = len(self.rows) / len(self.labels)
        bands = []
        for band, (lower, upper) in enumerate(pairwise(BAND_EDGES)):
            inside = band_of == band
            if inside.any():
                samples = float(inside.sum() / repeats)
                mean_probability, share_true = float(stated[inside].mean()), float(came_true[inside].mean())
                bands.append(CalibrationBand(lower, upper, samples, mean_probability, share_true))
        return bands

    def _indicators(self, classes: Ints) -> Floats:
        """Return a row for each entry, with 1 in the column of its class and 0 in the others."""
        return np.eye(len(self.labels.classes))[classes]

    def _mean_by_sample(self, by_prediction: Floats) -> Floats:
        totals = np.zeros((len(self.labels), by_prediction.shape[1]))
        np.add.at(totals, self.rows, by_prediction)
        return totals / np.bincount(self.rows)[:, None]

    def _brier_of(self, probabilities: Floats) -> float:
        # Halving the sum over the classes gives the usual score for two classes.
        return float(((probabilities - self._indicators(self.truth)) ** 2).sum(axis=1).mean() / 2)


def mean_auc(scores: Floats, labels: Labels) -> float:
    """Return the AUC of scores (samples by classes), averaged over the scored classes."""
    aucs = [roc.auc(scores[:, index], labels.class_of == index) for index in labels.scored_classes]
    return float(np.mean(aucs))
