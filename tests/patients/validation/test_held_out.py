import numpy as np
import pytest
from cohorts import table, trainer_of
from sklearn import metrics

from cytorule.patients.validation.cross_validation import cross_validate
from cytorule.patients.validation.held_out import HeldOut


def test_the_figures_equal_those_of_scikit_learn():
    trainer = trainer_of(table(np.random.default_rng(0), 30, shift=1.5))
    held_out = HeldOut.pooled(trainer.labels, cross_validate(trainer, repeats=2))
    truth, calls = held_out.truth, held_out.calls
    areas = [metrics.roc_auc_score(truth[own], held_out.scores[own, 1]) for own in (slice(30), slice(30, 60))]
    assert held_out.auc.value == pytest.approx(np.mean(areas))
    assert held_out.error.value == pytest.approx(metrics.zero_one_loss(truth, calls))
    assert held_out.sensitivity(1).value == pytest.approx(metrics.recall_score(truth, calls))
    assert held_out.specificity.value == pytest.approx(metrics.recall_score(truth, calls, pos_label=0))
    assert held_out.brier == pytest.approx(
        metrics.brier_score_loss(truth, held_out.pooled_probabilities[:, 1])
    )
    assert sum(band.samples for band in held_out.calibration()) == pytest.approx(30)
