from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, table

from cytorule import patients


def cohort(seed, cases, subjects=30, moved=()):
    """Cases are 4 SDs higher in f0 and f1. `moved` shifts everyone, feature by feature."""
    new = table(np.random.default_rng(seed), subjects)
    new.values[:cases, :2] += 4
    new.values[:, : len(moved)] += moved
    labels = ("ill",) * cases + ("healthy",) * (subjects - cases)
    return replace(new, roster=replace(new.roster, labels=labels))


@pytest.fixture(scope="module")
def model():
    return quick_fit(cohort(0, 20, 40)).model


@pytest.mark.parametrize("cases", [0, 3, 15, 30])
def test_no_mix_of_classes_is_taken_for_a_shift(model, cases):
    assert (
        sum("cohort_shift" in codes(patients.predict(model, cohort(seed, cases))) for seed in range(1, 21))
        <= 1
    )


def test_calls_that_a_shift_explains_are_withheld_and_that_is_said_once(model):
    result = patients.predict(model, cohort(1, 0, moved=[6, 1, 3]))
    assert not any(call.call == "ill" for call in result.calls)
    assert all(
        call.probability is None and "shift" in call.flags[0] for call in result.calls if not call.call
    )
    (said,) = [finding.message for finding in result.findings() if "shift" in finding.message]
    assert "calibrate" in said and "f2" in said and len(result.findings()) == 1


def test_a_shift_that_leaves_the_score_alone_passes(model):
    result = patients.predict(model, cohort(1, 15, moved=[0, 0, 2]))
    assert "harmless_shift" in codes(result) and all(call.call for call in result.calls)


def test_only_the_shifted_batch_is_stopped(model):
    new = cohort(1, 0)
    new.values[20:, :3] += [6, 1, 3]
    result = patients.predict(
        model, replace(new, roster=replace(new.roster, batches=("a",) * 20 + ("b",) * 10))
    )
    assert [call.call for call in result.calls] == ["healthy"] * 20 + [None] * 10


def test_too_few_subjects_are_not_judged_together_and_that_is_said(model):
    result = patients.predict(model, cohort(1, 0, 4, moved=[6, 1, 3]))
    assert not result.groups and "cohort_not_judged" in codes(result)
