from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, table
from sites import Subjects, is_stopped, trained, wrong_and_unflagged

from cytorule import patients
from cytorule.patients.commands.predict.cohort import Group
from cytorule.patients.sites.mixes import candidate_mixes
from cytorule.patients.sites.shift import Shift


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


@pytest.mark.parametrize("heading", ["batch", "site", "Cytometer"])
def test_only_the_shifted_batch_or_site_is_stopped(model, heading):
    new, places = cohort(1, 0), ("a",) * 20 + ("b",) * 10
    new.values[20:, :3] += [6, 1, 3]
    columns = {"batches": places} if heading == "batch" else {"technical_covariates": {heading: places}}
    result = patients.predict(model, replace(new, roster=replace(new.roster, **columns)))
    assert f"10 samples of {heading} b" in str(result)
    assert [call.call for call in result.calls] == ["healthy"] * 20 + [None] * 10


@pytest.mark.parametrize("batches", [None, ()])
def test_a_further_column_of_places_does_not_hide_the_shifted_site(model, batches):
    new = cohort(1, 0)
    new.values[20:, :3] += [6, 1, 3]
    columns = {"site": ("a",) * 20 + ("b",) * 10, "hospital": tuple("pqrstu" * 5)}
    result = patients.predict(
        model, replace(new, roster=replace(new.roster, batches=batches, technical_covariates=columns))
    )
    assert "10 samples of site b" in str(result)
    assert [call.call for call in result.calls] == ["healthy"] * 20 + [None] * 10
    assert all(
        [finding.code for finding in call.findings].count("cohort_shift") <= 1 for call in result.calls
    )


@pytest.mark.parametrize(("moved", "is_withheld"), [([6, 1, 5], True), ([6, 1, 3], False)])
def test_a_site_whose_columns_divide_it_is_still_judged_whole_and_only_once(model, moved, is_withheld):
    new = cohort(1, 0, 9, moved=moved)
    columns = {"batches": tuple("aabbccdde"), "technical_covariates": {"instrument": tuple("ABABABABA")}}
    result = patients.predict(model, replace(new, roster=replace(new.roster, **columns)))
    assert str(result).count("have shifted together") == 1 and "The 9 samples have" in str(result)
    assert is_stopped(result) == is_withheld
    assert [call.call for call in result.calls] == [call.call for call in patients.predict(model, new).calls]


@pytest.mark.parametrize("subjects", [1, 2, 4])
def test_the_calls_of_a_few_shifted_subjects_are_flagged_and_not_withheld(model, subjects):
    result = patients.predict(model, cohort(1, 0, subjects, moved=[6, 1, 5]))
    assert all(call.call and "shift" in call.flags[0] for call in result.calls)
    assert "possible_shift" in codes(result)
    at_home = patients.predict(model, cohort(1, 0, subjects))
    assert codes(at_home) == {"cohort_not_judged"}


def test_harmless_shifts_pass_where_the_classes_overlap():
    def overlapping(seed, subjects):
        made = table(np.random.default_rng(seed), subjects)
        made.values[1::2, :2] += 1.8
        return made

    fitted = trained(overlapping(0, 200), "ill")
    cohorts = [overlapping(seed, 30) for seed in range(1, 11)]
    for each in cohorts:
        each.values[:, 5] += 3
    assert sum(patients.predict(fitted, each).is_stopped for each in cohorts) <= 1


def test_controls_are_not_lent_the_spread_of_cases_that_vary_widely():
    training = table(np.random.default_rng(0), 60)
    training.values[1::2, 0] += np.geomspace(3, 300, 30)
    assert trained(training, "ill").home.spreads[0, 0] < 5


def test_the_calls_left_by_a_shift_are_not_offered_as_a_validation(model):
    result = patients.predict(model, cohort(1, 10, moved=[6, 1, 3]))
    assert result.is_stopped and "specificity" not in result.headline()
    assert [result.summary()["validation"][name] for name in ("auc", "sensitivity", "accuracy")] == [None] * 3


def test_a_shift_that_mimics_the_disease_is_pointed_out_with_labels_and_without(model):
    new = cohort(1, 0, moved=[4, 4])
    assert "class_missed" in codes(patients.predict(model, new))
    unlabelled = replace(new, roster=replace(new.roster, labels=("",) * 30))
    assert "other_mix" in codes(patients.predict(model, unlabelled))
    assert not codes(patients.predict(model, replace(unlabelled, values=cohort(1, 15).values)))


def test_the_mixes_that_are_tried_are_few_and_hold_every_pure_class():
    for classes in (2, 3, 8):
        mixes = candidate_mixes(classes)
        assert len(mixes) <= 70 and np.allclose(mixes.sum(axis=1), 1) and (mixes.max(axis=0) == 1).all()


def test_a_cohort_in_other_units_is_withheld_and_that_is_said_once(model):
    new = cohort(1, 15)
    result = patients.predict(model, replace(new, values=1000 * new.values))
    assert not any(call.call for call in result.calls) and [f.code for f in result.findings()] == [
        "cohort_shift"
    ]


@pytest.mark.parametrize(("doubted", "code"), [(2, "harmless_shift"), (9, "possible_shift")])
def test_a_shift_that_flags_many_calls_is_not_called_harmless(doubted, code):
    shift = Shift(10, np.ones(1), np.ones(1, bool), 0.2 * (np.arange(10) < doubted), is_calibrated=False)
    assert Group(None, np.arange(10), shift, {"CD4": 3.0}).finding("home").code == code


def test_a_calibrated_model_is_still_stopped_by_a_further_shift(model):
    local = patients.calibrate(model, cohort(2, 0, 10, moved=[6, 1, 3])).model
    assert all(call.call for call in patients.predict(local, cohort(1, 15, moved=[6, 1, 3])).calls)
    result = patients.predict(local, cohort(1, 0, moved=[12, 1, 6]))
    assert result.is_stopped and all(call.flags for call in result.calls if call.call != "healthy")


def test_a_gain_that_turns_controls_into_cases_is_noticed_by_the_cases_beyond_them():
    rng = np.random.default_rng(0)
    fitted = trained(Subjects.draw("brighter", 20, 20, rng).table())
    cohorts = [Subjects.draw("brighter", 10, 10, rng).at([1.42, 1, 1, 1, 1]) for _ in range(10)]
    assert np.mean([wrong_and_unflagged(patients.predict(fitted, each.table())) for each in cohorts]) < 0.1
