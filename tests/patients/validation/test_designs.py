"""Signal is claimed for the cells, and never for a batch, an age effect, repeat visits or an outcome."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, read_rows, write_rows, write_study
from designs import DESIGNS, FEATURES, frame_of, noise

from cytorule import CytoruleError, patients
from cytorule.io.models.document import encode
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import measure
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation import permutation
from cytorule.patients.validation.cross_validation import cross_validate
from cytorule.patients.validation.held_out import HeldOut


def study(name, effect, seed=0):
    return DESIGNS[name](np.random.default_rng(seed), effect)[0]


@pytest.mark.parametrize("name", ["confounded_batches", "age_effect", "everything"])
def test_a_confounded_study_with_no_biology_seldom_shows_signal(name, monkeypatch):
    monkeypatch.setattr(permutation, "FIRST_ROUND", 4)
    claims, naive_aucs = 0, []
    for seed in range(12):
        data = measure(study(name, 0, seed))
        trainer = Trainer(Method(), data, Labels.of(data.roster, "case"))
        held_out = HeldOut.pooled(trainer.labels, cross_validate(trainer, 1))
        claims += permutation.permutation_test(trainer, held_out.adjusted_auc.value, 19).signal
        naive_aucs.append(held_out.unstratified_auc.value)
    assert claims <= 2 and np.mean(naive_aucs) > 0.6


def test_age_alone_and_the_cells_beyond_it_are_both_shown():
    null, real = (quick_fit(study("age_effect", effect), "case") for effect in (0, 1.5))
    assert null.headline().startswith(
        "There is no evidence that these data tell case from control beyond Age"
    )
    assert "Chance, or an effect of Age, cannot be ruled out" in str(null)
    assert "no better than chance and Age" in null.model.warnings[0].message
    assert (
        real.headline().startswith("Tells case from control beyond Age") and "slight" not in real.headline()
    )
    doubtful = replace(real, covariates=null.covariates)
    assert doubtful.headline().endswith("(p ≤ 0.05), but the AUC's interval includes 0.5, which is chance.")
    assert null.covariates.alone == real.covariates.alone and null.covariates.alone.lower > 0.5
    assert null.covariates.cells_beyond.lower < 0.5 < real.covariates.cells_beyond.lower
    assert real.summary()["covariates"]["names"] == ("Age",) and len(real.model.features) == FEATURES


def test_any_column_can_be_named_as_a_covariate():
    frame = study("age_effect", 0)
    frame["CMV"] = np.where(frame["Age"] > 57, "pos", "neg")
    frame["Lebensjahre"] = frame.pop("Age")
    result = quick_fit(frame, "case", covariates="cmv,Lebensjahre")
    assert result.covariates.names == ("CMV", "Lebensjahre") and not result.permutations.signal
    assert quick_fit(study("age_effect", 0), "case", covariates="none").permutations.signal


def test_batches_covariates_repeats_and_gaps_work_together():
    result = quick_fit(study("everything", 2), "case")
    assert result.headline().startswith("Tells case from control within batches and beyond Age and Sex")
    assert "Subjects are taken from 'Patient': 40 for 80 samples." in str(result)
    assert result.across_batches.auc.value > 0.8 and "values_filled_in" in codes(result)
    assert len(result.figures()) == 4


@pytest.mark.parametrize("heading", ["batch", "Site"])
def test_classes_that_share_no_batch_have_no_signal(heading):
    frame = study("plain", 3)
    result = quick_fit(frame | {heading: np.where(frame["label"] == "case", "A", "B")}, "case")
    assert not result.permutations.signal and "classes_do_not_overlap" in codes(result)
    assert "cannot be told from" in str(result) and result.figures()


def test_the_days_that_the_files_declare_are_batches_unless_the_user_says_otherwise(tmp_path):
    sheet = write_study(tmp_path, tubes=("A",), dates=["02-JAN-2020", "09-JUN-2020"] * 6)
    result = quick_fit(sheet, "aml", features="mean")
    assert not result.permutations.signal and "(from the files' date)" in str(result)
    assert "no batch in common" in result.headline() and "p = 1" not in result.headline()
    pooled = quick_fit(sheet, "aml", features="mean", columns={"batch": "none"})
    assert pooled.permutations.signal and "may reflect the date" in pooled.headline()


def test_a_run_number_for_each_sample_makes_no_batches():
    result = quick_fit(study("plain", 2) | {"Run": np.arange(60) + 100}, "case")
    assert result.permutations.signal and "batch" not in result.headline()


def test_the_auc_of_an_unseen_batch_is_not_lowered_by_the_batches_offsets():
    rng, ill, late = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) // 30
    values = noise(rng, 60) + 3 * np.outer(late, np.arange(FEATURES) < 5)
    across = quick_fit(frame_of(ill, values, 2, batch=late), "case", method="lasso").across_batches
    assert across.auc.value > 0.95 > 0.85 > across.unstratified_auc.value


@pytest.mark.parametrize("replicates", [1, 2])
def test_an_effect_within_pairs_is_measured_there(replicates):
    rng = np.random.default_rng(0)
    people, ill = np.repeat(np.arange(15), 1 + replicates), np.tile([1] + [0] * replicates, 15)
    values = 20 * noise(rng, 15)[people] + noise(rng, len(people))
    result = quick_fit(frame_of(ill, values, 2, subject=people), "case")
    assert result.headline().startswith("Tells case from control within pairs")
    figures = result.summary()["held_out"]
    assert figures["auc"] > 0.9 and figures["unstratified_auc"] < 0.7
    assert "effect_only_within_pairs" in codes(result) & codes(result.model)


def test_pairs_whose_halves_were_run_apart_have_no_signal():
    frame = study("pairs", 3)
    assert not quick_fit(frame | {"batch": frame["label"]}, "case").permutations.signal


def test_shuffles_keep_each_batchs_classes_and_the_cases_age():
    frame = study("everything", 0)
    labels, rng = Labels.of(measure(frame).roster, "case"), np.random.default_rng(0)
    shuffles = np.array([labels.shuffled(rng).class_of for _ in range(100)])
    assert (shuffles @ frame["Site"] == labels.class_of @ frame["Site"]).all()
    assert (shuffles[:, ::2] == shuffles[:, 1::2]).all() and np.mean(shuffles != labels.class_of) > 0.15
    age = frame["Age"] - frame["Age"].mean()
    assert np.mean(shuffles @ age) == pytest.approx(labels.class_of @ age, rel=0.1)


@pytest.mark.parametrize("name", ["repeat_visits", "unnamed_repeats"])
def test_repeats_stop_the_fit_until_the_user_answers(name, cli, tmp_path):
    frame, people = DESIGNS[name](np.random.default_rng(0), 0)
    path = write_rows(tmp_path / "t.csv", [list(frame), *zip(*frame.values(), strict=True)])
    command = ("patients", "fit", path, "--positive", "case", "--out", tmp_path / "out", "--no-report")
    assert "--column subject=none" in cli(*command, status=2).err
    unrelated = quick_fit(path, "case", columns={"subject": "none"})
    assert "Each sample was taken as a subject of its own" in str(unrelated)
    assert not quick_fit(frame | {"Who": people}, "case", columns={"subject": "who"}).permutations.signal


def test_the_order_of_a_tables_rows_and_columns_changes_nothing():
    frame, rng = study("everything", 1) | {"X": np.arange(80)}, np.random.default_rng(0)
    rows = rng.permutation(80)
    mixed = {str(name): np.array(frame[name])[rows] for name in rng.permutation(list(frame))}
    one, other = quick_fit(frame, "case"), quick_fit(mixed, "case")
    assert one.summary() == other.summary() and one.contents() == other.contents()
    curves = [
        patients.study(each, positive="case", shares=[0.5], draws=2, criteria=["bee"])
        for each in (frame, mixed)
    ]
    np.testing.assert_array_equal(curves[0].aucs, curves[1].aucs)


def test_the_order_of_a_sheets_files_changes_nothing(tmp_path):
    sheet = write_study(tmp_path, subjects=6)
    rows = [list(row.values())[::-1] for row in read_rows(sheet)]
    turned = write_rows(tmp_path / "turned.csv", [("label", "tube", "sample", "file"), *rows[::-1]])
    one, other = quick_fit(sheet, "aml"), quick_fit(turned, "aml")
    assert one.summary() == other.summary() and encode(one.model) == encode(other.model)
    headings, *measured = patients.features(sheet).rows()
    assert patients.features(turned).rows() == [headings, *measured[::-1]]  # rows follow their sheet
    calls = [patients.predict(one.model, each).calls for each in (sheet, turned)]
    assert [call.probability for call in calls[0]] == pytest.approx(
        [call.probability for call in calls[1][::-1]]
    )


def test_held_out_csv_holds_each_samples_prediction(tmp_path):
    result = quick_fit(study("plain", 2), "case")
    for _ in range(2):  # the second replaces the first
        result.write(tmp_path, report=False)
    rows = read_rows(tmp_path / "held_out.csv")
    assert [row["sample"] for row in rows] == list(result.roster.samples)
    assert all(
        (float(row["probability"]) > 0.5) == (row["held-out call"] == row["label"] == "case")
        for row in rows[:9]
    )
    assert str(result.permutations) == "p ≤ 0.05"


@pytest.mark.parametrize("outcome", [np.arange(60) / 7, np.arange(60) % 12])
def test_an_outcome_in_numbers_is_refused_as_such(outcome):
    with pytest.raises(CytoruleError, match="Only classes are supported"):
        quick_fit(study("plain", 0) | {"label": outcome}, None)


def test_the_real_inputs(data):
    clinical = quick_fit(data / "faults/clinical_columns.csv", "relapse")
    assert not clinical.permutations.signal and clinical.covariates.names == ("Age", "Sex")
    assert "clinical records: OS months" in str(clinical)
    with pytest.raises(CytoruleError, match="P01_visit1"):
        quick_fit(data / "faults/repeat_visits.csv", "case")
    finding = quick_fit(data / "faults/two_valued_finding.csv", "apl", keep_columns="PML-RARA")
    assert finding.held_out.auc.value == 1
    assert "4 of 7,760 values are missing" in str(measure(data / "patients/tables/trisomy21.csv").notes)
    assert measure(data / "patients/tables/surgical_infection.csv").values.shape == (93, 1125)
