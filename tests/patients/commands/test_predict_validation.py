import shutil
from dataclasses import replace

import numpy as np
import pytest
from cohorts import MARKERS, codes, quick_fit, read_rows, table, write_rows, write_study
from scipy.stats import binomtest, norm
from sites import trained
from sklearn.metrics import confusion_matrix, roc_auc_score

import cytorule
from cytorule import patients
from cytorule.io.models.document import encode
from cytorule.patients.commands.predict.validation import Validation


@pytest.fixture(scope="module")
def training():
    return table(np.random.default_rng(0), 40, shift=2)


@pytest.fixture(scope="module")
def model(training):
    return quick_fit(training).model


def test_the_figures_agree_with_scikit_learn_and_scipy(model):
    new = table(np.random.default_rng(1), 60, shift=2)
    new.values[0, 0] = np.nan
    result = patients.predict(model, new)
    said, calls, labels = result.fields()["validation"], result.calls[1:], result.labels[1:]
    assert said["auc"] == pytest.approx(roc_auc_score(labels, [call.probability for call in calls]))
    counts = confusion_matrix(labels, [call.call for call in calls])
    assert said["confusion"] == np.column_stack([counts, [1, 0]]).tolist() and said["withheld"] == 1 / 60
    for name, row in (("specificity", 0), ("sensitivity", 1)):
        exact = binomtest(counts[row, row], counts[row].sum())
        assert [said[name], *said[f"{name}_interval"]] == pytest.approx(
            [exact.statistic, *exact.proportion_ci()]
        )
    assert sum(band["samples"] for band in said["calibration"]) == 59 and "validation" in result.figures()


def test_one_class_gives_only_the_figures_that_it_can(model):
    new = table(np.random.default_rng(1), 6, classes=("healthy",))
    said = patients.predict(model, new).fields()["validation"]
    assert said["auc"] is said["sensitivity"] is None and said["specificity"] > 0.5


def test_labels_under_another_heading_are_not_passed_over_in_silence(model):
    new = table(np.random.default_rng(1), 10, shift=2)
    unlabelled = {"sample": new.roster.samples, **dict(zip(new.names, new.values.T, strict=True))}
    assert "no_labels" not in codes(patients.predict(model, unlabelled))

    frame = unlabelled | {"Diagnosis": new.roster.labels}
    result = patients.predict(model, frame)
    said = {finding.code: finding.message for finding in result.findings()}
    assert result.validation is None and "Diagnosis" in said["unused_columns"] and "no_labels" in said

    named = patients.predict(model, frame, columns={"label": "Diagnosis"})
    assert named.validation.subjects == 10 and "no_labels" not in codes(named)


def test_replicates_give_one_call_and_count_once(model, tmp_path):
    result = patients.predict(model, table(np.random.default_rng(1), 10, shift=2, replicates=3))
    result.write(tmp_path, report=False)
    rows = read_rows(tmp_path / "subjects.csv")
    assert result.validation.subjects == len(rows) == 10
    own = [call.probability for call in result.calls[:3]]
    assert min(own) < float(rows[0]["probability of ill"]) < max(own)


def test_training_rows_are_noticed_and_not_counted(model, training):
    new = table(np.random.default_rng(1), 10, shift=2)
    new.values[:4] = training.values[10:14].round(2)
    result = patients.predict(model, new)
    assert result.validation.subjects == 6 and "training_sample" in codes(result)
    assert patients.predict(model, replace(training)).validation is None


def test_a_renamed_training_file_is_noticed_by_a_model_that_holds_no_name(tmp_path):
    (tmp_path / "new").mkdir()
    fitted = quick_fit(write_study(tmp_path, subjects=8), "aml", features="mean").model
    new = write_study(tmp_path / "new", subjects=4, seed=1)
    shutil.copy(tmp_path / "S6A.fcs", new.with_name("S0A.fcs"))
    assert [bool(call.notes) for call in patients.predict(fitted, new).calls] == [True, False, False, False]
    assert b"S6" not in encode(fitted)


def test_a_training_file_is_noticed_after_export_as_a_rounded_table_of_events(tmp_path):
    fitted = trained(write_study(tmp_path, subjects=8, tubes=("A",)), "aml")
    events = np.vstack(list(cytorule.read(tmp_path / "S6A.fcs").blocks()))
    write_rows(tmp_path / "x.csv", [MARKERS, *events.round(1).tolist()])
    sheet = write_rows(tmp_path / "new.csv", [("file", "sample", "label"), ("x.csv", "x", "normal")])
    assert "training_sample" in codes(patients.predict(fitted, sheet))


def test_strangers_are_not_taken_for_training_samples(model):
    assert patients.predict(model, table(np.random.default_rng(1), 200, shift=2)).validation.subjects == 200
    old, new = (table(np.random.default_rng(seed), 40, shift=2, width=2) for seed in (0, 1))
    grades = trained(replace(old, values=old.values.round()), "ill")
    result = patients.predict(grades, replace(new, values=new.values.round()))
    assert result.validation.subjects == 40 and "training_samples_unknown" in codes(result)


def test_with_three_classes_the_headline_also_counts_the_mix_ups_among_the_rest():
    classes = ("a", "b", "ill")
    fitted = trained(table(np.random.default_rng(0), 45, shift=8, classes=classes), "ill")
    new = table(np.random.default_rng(1), 30, shift=8, classes=classes)
    new.values[1::3, 0] -= 8
    assert "for ill against the rest, and accuracy 67%" in patients.predict(fitted, new).headline()


def test_the_auc_s_interval_covers_the_truth_for_few_and_varied_cases(model):
    rng, truth = np.random.default_rng(0), (np.arange(110) < 10).astype(int)
    area, covered = norm.cdf(1.5 / np.hypot(1, 4)), []
    for _ in range(300):
        scores = np.where(truth, rng.normal(1.5, 4, 110), rng.normal(size=110))
        found = Validation(model, truth, np.outer(scores, [-1, 1]), truth[:0]).figures["auc"]
        covered.append(found.lower <= area <= found.upper)
    assert 0.91 < np.mean(covered) < 0.99
