import json

import numpy as np
import pytest
from cohorts import write_table

from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.features import from_headings
from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.methods.lasso_comparison import LassoComparison


def compared(path, positive, select="bee"):
    table = read_cohort(path)
    labels = Labels.of(table.roster, positive)
    return LassoComparison.of(Lasso(select), table.values, labels, from_headings(table.names), seed=0)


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
    fit = compared(write_table(tmp_path, ["ill", "well"] * 12, shift=2), "ill", "cv")
    choices, coefficients = fit.tables()
    rows = {row[0]: row[1:] for row in choices.rows}
    assert rows["CV"][0] == fit.chosen.log10_lambda
    assert rows["CV"][2] == np.count_nonzero(fit.chosen.coefficients)
    assert rows["CV, 200 repeats"][1] == pytest.approx(np.std(fit.repeated_choices / 20, ddof=1))
    assert rows["CV, 200 repeats"][1] > 0
    first = dict(zip(coefficients.columns, coefficients.rows[1], strict=True))
    assert (first["Marker"], first["CV"]) == ("CD3", fit.chosen.coefficients[0])


def test_the_ends_of_the_grid_are_pointed_out(tmp_path):
    assert (
        "smallest λ"
        in compared(write_table(tmp_path, ["ill", "well"] * 8, shift=9), "ill", "cv").findings()[0].message
    )
    assert (
        "no features"
        in compared(write_table(tmp_path, ["ill", "well"] * 50, shift=0), "ill", "ebic").findings()[0].message
    )
