from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, write_rows
from msgspec import structs
from sites import Subjects, accuracy, is_stopped

import cytorule
from cytorule import CytoruleError, patients

GAINS = np.array([1.7, 0.6, 1, 1.4, 1])


def draw(controls, cases, seed):
    return Subjects.draw("diffuse", controls, cases, np.random.default_rng(seed))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    sheet = draw(15, 15, 0).sheet(tmp_path_factory.mktemp("home"))
    return quick_fit(sheet, "case", features="mean,quantiles,rare").model


@pytest.fixture(scope="module")
def table_model():
    return quick_fit(draw(30, 30, 0).table(), "case").model


def test_ten_controls_restore_the_calls_from_files(cli, model, tmp_path):
    new = draw(15, 15, 1)
    home, away = patients.predict(model, new.sheet(tmp_path / "home")), new.at(GAINS).sheet(tmp_path / "away")
    assert is_stopped(patients.predict(model, away)) and not is_stopped(home)

    controls = draw(10, 0, 2).at(GAINS).sheet(tmp_path)
    rows = [(path.name, name, "Control") for (name, _), path in controls.files.items()]
    sheet = write_rows(tmp_path / "local.csv", [("file", "sample", "label"), *rows])
    cytorule.save(model, tmp_path / "model.json")
    said = cli(
        "patients", "calibrate", tmp_path / "model.json", sheet, "--out", tmp_path / "out", "--json"
    ).json
    np.testing.assert_allclose(
        [each["gain"] * np.exp(each["offset"]) for each in said["channels"]], GAINS, rtol=0.15
    )
    assert "How this site differs" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    result = patients.predict(tmp_path / "out/model.json", away)
    assert accuracy(result) >= accuracy(home) - 2 / 30 and not any(call.flags for call in result.calls)
    assert (
        patients.predict(tmp_path / "out/model.json", sheet).validation is None
    )  # it has learnt from them all
    again = patients.calibrate(tmp_path / "out/model.json", sheet)
    assert again.fields()["channels"] == said["channels"]


def test_ten_controls_restore_the_accuracy_from_a_table(table_model):
    new = draw(60, 60, 1)
    home, away = accuracy(patients.predict(table_model, new.table())), new.at(GAINS).table()
    models = [
        patients.calibrate(table_model, draw(10, 0, seed).at(GAINS).table()).model for seed in range(2, 8)
    ]
    assert accuracy(patients.predict(table_model, away)) < 0.6
    assert np.mean([accuracy(patients.predict(each, away)) for each in models]) > home - 0.03


def test_reference_samples_need_no_labels(table_model):
    references, new = draw(1, 2, 3), draw(40, 40, 1)
    references.roster = replace(references.roster, labels=("reference",) * 3)
    here = references.at(GAINS).table()
    with pytest.raises(CytoruleError, match="not reference"):
        patients.calibrate(table_model, here)
    result = patients.calibrate(table_model, here, reference=references.table())
    home = accuracy(patients.predict(table_model, new.table()))
    assert accuracy(patients.predict(result.model, new.at(GAINS).table())) > home - 0.03


def test_too_few_subjects_are_refused_and_few_are_warned_of(table_model):
    with pytest.raises(CytoruleError, match="at least 3 subjects"):
        patients.calibrate(table_model, draw(2, 0, 1).table())
    assert "few_subjects" in codes(patients.calibrate(table_model, draw(3, 0, 1).table()))


def test_a_dead_channel_is_left_out_and_not_corrected(model, tmp_path):
    local = draw(5, 0, 1)
    local.cells[0][:, 1] = 0
    result = patients.calibrate(model, local.sheet(tmp_path))
    assert result.local.subjects == 4 and "dead_channel" in codes(result)


def test_a_model_without_a_description_of_its_training_still_works_and_says_so(table_model):
    old, away = structs.replace(table_model, home=None), draw(30, 30, 1).at(GAINS).table()
    before = patients.predict(old, away)
    result = patients.calibrate(old, draw(10, 0, 2).at(GAINS).table())
    assert is_stopped(before) and "earlier_format" in codes(before) & codes(result)
    assert accuracy(patients.predict(result.model, away)) > 0.75
