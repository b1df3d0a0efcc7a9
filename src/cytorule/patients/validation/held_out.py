"""The figures of a cross-validation: AUC, error, sensitivity, specificity and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.labels import Labels
from cytorule.patients.methods.training import Fold
from cytorule.patients.validation.comparisons import adjusted_scores, auc_within, information
from cytorule.patients.validation.intervals import Estimate, auc_estimate, share_estimate
from cytorule.patients.validation.reliability import CalibrationBand, calibration_bands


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
    strata
        By sample: the groups within which scores are compared.
    """

    labels: Labels
    rows: Ints
    scores: Floats
    pooled_probabilities: Floats
    calls: Ints
    strata: Ints

    @classmethod
    def pooled(cls, labels: Labels, folds: Sequence[Fold]) -> Self:
        return cls(
            labels,
            rows=np.concatenate([fold.split.test for fold in folds]),
            scores=np.concatenate([fold.scores for fold in folds]),
            pooled_probabilities=np.concatenate([fold.probabilities for fold in folds]),
            calls=np.concatenate([fold.calls for fold in folds]),
            strata=labels.strata,
        )

    @property
    def truth(self) -> Ints:
        """The true class for each prediction."""
        return self.labels.class_of[self.rows]

    @cached_property
    def scores_by_repeat(self) -> Floats:
        """Repeats by samples by classes."""
        by_sample = self.scores[np.argsort(self.rows, kind="stable")]
        return by_sample.reshape(len(self.labels), -1, self.scores.shape[1]).swapaxes(0, 1)

    @cached_property
    def auc(self) -> Estimate:
        """The AUC within batches and pairs. With more than two classes, it and its limits are their means."""
        return _mean([self.class_auc(index) for index in self.labels.scored_classes])

    @cached_property
    def adjusted_auc(self) -> Estimate:
        """The same between samples with the same covariates. The test for signal is of this figure."""
        return _mean([self.class_auc(index, adjusted=True) for index in self.labels.scored_classes])

    @property
    def unstratified_auc(self) -> Estimate:
        """The AUC between any two samples, whatever their batches and subjects."""
        return replace(self, strata=np.zeros_like(self.strata)).auc

    def class_auc(self, index: int, *, adjusted: bool = False) -> Estimate:
        """Return the AUC of one class against the rest, averaged over the repeats."""
        labels, target = self.labels, self.labels.class_of == index
        scores = self.scores_by_repeat[:, :, index].T
        if adjusted:
            scores = adjusted_scores(scores, labels)
        area = float(np.mean([auc_within(of_repeat, target, self.strata) for of_repeat in scores.T]))
        others, members = labels.against_rest(target).subject_counts().tolist()
        worth = information(target, labels, adjusted=adjusted) if self.strata.any() or adjusted else 1
        return auc_estimate(area, max(1, worth * members), max(1, worth * others))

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
        return calibration_bands(stated, came_true, repeats=len(self.rows) / len(self.labels))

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


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    return Estimate(*np.mean([(each.value, each.lower, each.upper) for each in estimates], axis=0).tolist())
