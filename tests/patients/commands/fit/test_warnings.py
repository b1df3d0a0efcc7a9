from types import SimpleNamespace

import numpy as np
import pytest
from cohorts import codes, quick_fit, table

from cytorule.io.models.from_format_1.patients import migrate
from cytorule.patients.commands.fit import warnings
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.validation.intervals import Estimate
from cytorule.patients.validation.permutation import PermutationTest


def figures(auc, error):
    labels = SimpleNamespace(
        design=SimpleNamespace(batch_of=np.arange(2)), is_paired=np.ones(2, bool), targets=list
    )
    return SimpleNamespace(labels=labels, auc=Estimate(auc, 0, 1), error=Estimate(error, 0, 1))


@pytest.mark.parametrize(
    ("auc", "error", "warned"), [(0.87, 0.13, False), (0.82, 0.1, True), (0.9, 0.18, True)]
)
def test_only_a_clear_loss_on_an_unseen_batch_is_warned_of(auc, error, warned):
    assert bool(warnings.batch_warnings(figures(0.9, 0.1), figures(auc, error), Aim())) == warned


def test_only_the_figure_that_is_worse_on_an_unseen_batch_is_called_worse():
    (calls,) = warnings.batch_warnings(figures(0.55, 0.3), figures(0.75, 0.7), Aim())
    (auc,) = warnings.batch_warnings(figures(0.9, 0.3), figures(0.75, 0.2), Aim())
    assert "worse: 70% of calls wrong" in calls.message and "AUC" not in calls.message
    assert "worse: AUC 0.750" in auc.message and "calls" not in auc.message


@pytest.mark.parametrize(("subjects", "warned"), [(14, True), (26, False)])
def test_a_class_of_few_subjects_is_warned_of(subjects, warned):
    labels = Labels.of(table(np.random.default_rng(0), subjects).roster, "ill")
    assert bool(warnings.size_warnings(labels)) == warned


@pytest.mark.parametrize(("caught", "warned"), [(0.4, True), (0.6, False)])
def test_a_class_that_is_mostly_missed_is_warned_of(caught, warned):
    held_out = SimpleNamespace(
        labels=SimpleNamespace(classes=("a", "b")), sensitivity=lambda _: Estimate(caught, 0, 1)
    )
    assert bool(warnings.sensitivity_findings(held_out, PermutationTest(np.empty(0), 0.01), Aim())) == warned


def test_saved_warnings_get_the_same_codes_when_read_from_format_1():
    model = quick_fit(table(np.random.default_rng(0), 16, batches=("early", "late") * 8)).model
    assert {"confounded", "no_signal"} <= codes(model)
    migrated = migrate({"cautions": [warning.message for warning in model.warnings]})
    assert migrated == {"warnings": [{"code": each.code, "message": each.message} for each in model.warnings]}
