"""The 2015 paper: its published fits, its tables, and the resampling study."""

import csv
import json

import numpy as np
import pytest
from cohorts import write_study

import cytorule
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.commands.study.run import draw, training_counts
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import from_headings
from cytorule.patients.methods import lasso as lasso_fit
from cytorule.report.patients import study as patients_study

NAMES = [f"Tube{tube}_CD{marker}_mean" for tube in (1, 2) for marker in (3, 4, 8)]


def write_table(folder, labels, *, shift=3.0, replicates=1):
    """Only the first feature tells the classes apart. A subject's replicates are nearly equal."""
    rng, path = np.random.default_rng(0), folder / "table.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sample", "label", "subject", *NAMES])
        for subject, label in enumerate(labels):
            values = rng.normal(size=6) + shift * (label == "ill") * (np.arange(6) == 0)
            for copy in range(replicates):
                writer.writerow([f"S{subject}-{copy}", label, subject, *values + 0.01 * rng.normal(size=6)])
    return path


def account(path, positive, select="bee"):
    table = read_cohort(path)
    labels = Labels.of(table.roster, positive)
    return lasso_fit.describe(
        table.values, labels, from_headings(table.names), select=select, alpha=1, seed=0
    )


@pytest.mark.parametrize("name", ["train_49.csv", "train_98.csv"])
def test_the_published_fit(data, cli, tmp_path, name):
    folder = data / "patients" / "aml"
    paper = json.loads((folder / "published.json").read_text())[name]
    options = ("--positive", "aml", "--method", "lasso", "--select", "bee", "--permutations", 19)
    fit = cli("patients", "fit", folder / name, *options, "--out", tmp_path, "--no-report", "--json").json
    assert fit["log10_lambda"] == paper["log10_lambda"]
    assert fit["intercept"] == pytest.approx(paper["intercept"], abs=0.02)
    ours, theirs = fit["coefficients"], paper["coefficients"]
    assert ours.keys() == theirs.keys()
    for coefficients in (ours, theirs):  # side scatter is nearly the same in these two tubes
        coefficients["Tube1_SSC_mean"] += coefficients.pop("Tube3_SSC_mean")
    assert ours == pytest.approx(theirs, abs=0.02)


def test_the_papers_tables(tmp_path):
    fit = account(write_table(tmp_path, ["ill", "well"] * 12, shift=2), "ill", "cv")
    choices, coefficients = fit.tables()
    rows = {row[0]: row[1:] for row in choices.rows}
    assert rows["CV"][0] == fit.chosen.log10_lambda
    assert rows["CV"][2] == np.count_nonzero(fit.chosen.coefficients)
    assert rows["CV, 200 repeats"][1] == pytest.approx(np.std(fit.repeated / 20, ddof=1))
    assert rows["CV, 200 repeats"][1] > 0
    first = dict(zip(coefficients.columns, coefficients.rows[1], strict=True))
    assert (first["Marker"], first["CV"]) == ("CD3", fit.chosen.coefficients[0])


def test_the_ends_of_the_grid_are_pointed_out(tmp_path):
    assert (
        "smallest λ"
        in account(write_table(tmp_path, ["ill", "well"] * 8, shift=9), "ill", "cv").attention()[0]
    )
    assert (
        "no features"
        in account(write_table(tmp_path, ["ill", "well"] * 50, shift=0), "ill", "ebic").attention()[0]
    )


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
    assert f"0.9,bee,{NAMES[0]},1.0" in (out / "selected.csv").read_text()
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
        train, test, _ = draw(labels, training_counts(labels, rng.uniform(0.01, 0.99)), 0, number)
        assert not set(subjects[train]) & set(subjects[test])
        assert set(labels.y[train]) == set(labels.y[test]) == {0, 1}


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
