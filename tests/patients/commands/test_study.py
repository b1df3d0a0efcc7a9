import csv

import numpy as np
import pytest
from cohorts import (
    TABLE_HEADINGS,
    table,
    write_study,
    write_table,
)

import cytorule
from cytorule import patients
from cytorule.patients.commands.study.draws import draw, training_counts
from cytorule.patients.labels import Labels
from cytorule.report.patients import study as patients_study


def test_study_of_sixteen_samples(cli, tmp_path):
    table, out = write_table(tmp_path, ["ill", "well"] * 8), tmp_path / "study"
    rows = cli("patients", "study", table, "--positive", "ill", "--draws", 6, "--out", out, "--json").json[
        "results"
    ]
    assert sorted({row["training_samples"] for row in rows}) == [4, 6, 8, 10, 12, 14]
    largest = {row["criterion"]: row for row in rows if row["training_samples"] == 14}
    assert list(largest) == ["bee", "bee-general", "cv", "loo", "bic", "ebic", "default"]
    assert largest["bee"]["auc"] > 0.8
    assert largest["default"]["dice"] is None
    written = list(csv.DictReader((out / "study.csv").read_text().splitlines()))
    assert [float(row["error"]) for row in written] == [row["error"] for row in rows]
    assert f"0.9,bee,{TABLE_HEADINGS[0]},1.0" in (out / "selected.csv").read_text()
    assert "Nogueira" in (out / "report.html").read_text(encoding="utf-8")


def test_study_of_a_sheet(tmp_path):
    sheet = write_study(tmp_path)
    result = cytorule.patients.study(
        sheet, positive="aml", criteria=["bee", "default"], shares=[0.7], draws=4
    )
    assert {name.rsplit("_", 1)[1] for name in result.names} == {"mean", "sd"}
    assert result.curves["auc"].min() > 0.8
    text = patients_study.methods(result)
    assert all(words in text for words in ("compensation", "arcsinh", "(12 features", "correlations"))


def test_shares_count_subjects_and_not_their_replicates(tmp_path):
    table = write_table(tmp_path, ["ill", "well"] * 6, replicates=4)
    result = cytorule.patients.study(table, positive="ill", criteria=["bee"], shares=[0.7], draws=5)
    assert result.sizes.tolist() == [32]


def test_a_draw_keeps_subjects_whole_and_both_classes_on_both_sides():
    rng = np.random.default_rng(0)
    for number in range(200):
        subjects = np.r_[np.arange(6), rng.integers(0, 12, 8)]
        labels = Labels(("a", "b"), np.r_[np.arange(6) % 2, rng.integers(0, 2, 8)], subjects)
        split = draw(labels, training_counts(labels, rng.uniform(0.01, 0.99)), 0, number).split
        train, test = split.train, split.test
        assert not set(subjects[train]) & set(subjects[test])
        assert set(labels.class_of[train]) == set(labels.class_of[test]) == {0, 1}


def test_results_depend_on_the_seed_alone(tmp_path, monkeypatch):
    table = write_table(tmp_path, ["ill", "well", "other"] * 8, shift=1)

    def errors(threads, criteria, shares, seed=0):
        monkeypatch.setenv("CYTORULE_THREADS", threads)
        options = {"criteria": criteria, "shares": shares, "seed": seed}
        return cytorule.patients.study(table, positive="ill", draws=25, **options).errors[-1, :, -1].tolist()

    assert (
        errors("1", ["cv"], [0.6]) == errors("3", ["bic", "cv"], [0.3, 0.6]) != errors("1", ["cv"], [0.6], 1)
    )


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        (2, [], "'ill' has 2"),
        (5, ["--criteria", "bee,bci"], "no criterion 'bci'"),
        (5, ["--draws", "1"], "at least 2"),
        (5, ["--alpha", "0"], "--alpha"),
        (5, ["--cv-folds", "1"], "at least 2 folds"),
        (5, ["--shares", "50"], "between 0 and 1"),
    ],
)
def test_refusals(cli, tmp_path, cases, options, message):
    table, out = write_table(tmp_path, ["ill"] * cases + ["well"] * 5), tmp_path / "study"
    assert (
        message in cli("patients", "study", table, "--positive", "ill", *options, "--out", out, status=2).err
    )
    assert not out.exists()


def test_the_headline_names_every_method_that_ties(tmp_path):
    path = write_table(tmp_path, ["ill", "well"] * 10, shift=50)
    result = cytorule.patients.study(path, positive="ill", criteria="bee, bic", shares=[0.8], draws=2)
    assert "error is 0% for BEE and BIC (AUC 1.000)" in result.headline()


@pytest.mark.parametrize(("subjects", "included"), [(30, True), (60, False)])
def test_leave_one_out_is_a_default_only_for_small_studies(subjects, included):
    result = patients.study(table(np.random.default_rng(0), subjects), positive="ill", shares=[0.2], draws=2)
    assert ("loo" in result.criteria) == included
