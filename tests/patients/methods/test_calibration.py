import numpy as np
import pytest
from cohorts import table

from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.methods.calibration import fit_decision
from cytorule.patients.methods.method import Method


def test_probabilities_and_aims_hold_on_new_subjects():
    rng, new = np.random.default_rng(0), table(np.random.default_rng(1), 1000, shift=1.5)
    ill, caught, stated = np.array(new.roster.labels) == "ill", [], []
    for _ in range(30):
        old = table(rng, 58, shift=1.5)
        rule, decision = Method(aim=Aim(min_sensitivity=0.9)).fit(old.values, Labels.of(old.roster, "ill"), 0)
        scores = rules.scores(rule, new.values)
        caught.append(decision.calls(scores)[ill].mean())
        stated.append(decision.probabilities(scores)[:, 1])
    assert np.mean(caught) == pytest.approx(0.9, abs=0.03)
    p, truth = np.ravel(stated), np.tile(ill, 30)
    for band in (p < 0.2, (p > 0.4) & (p < 0.6), p > 0.8):
        assert p[band].mean() == pytest.approx(truth[band].mean(), abs=0.05)


def decision_for(scores):
    """The first half of the subjects are healthy."""
    ill = (np.arange(len(scores)) >= len(scores) / 2).astype(int)
    labels = Labels(("healthy", "ill"), ill, np.arange(len(scores)))
    return fit_decision(labels, Aim(), np.column_stack([-scores, scores]), log_odds=False)


def test_a_few_subjects_that_do_not_overlap_give_confidence_but_no_certainty():
    decision = decision_for(np.repeat([-1.0, 1.0], 4))
    assert 0.97 < decision.probabilities(np.array([[-1.0, 1.0]]))[0, 1] < 0.997


def test_scores_that_point_the_wrong_way_give_about_the_class_shares_in_the_same_order():
    decision = decision_for(np.repeat([1.0, -1.0], 20))
    assert 0.505 < decision.probabilities(np.array([[-1.0, 1.0]]))[0, 1] < 0.515
