import numpy as np
import pytest
from cohorts import quick_fit, table, write_study

import cytorule
from cytorule import CytoruleError, patients
from cytorule.io.models.document import encode


def test_prevalence_shifts_the_odds_and_costs_the_cutoff():
    study = table(np.random.default_rng(0), 20, shift=3)
    plain, aimed = quick_fit(study), quick_fit(study, prevalence=0.1, costs={"ILL": 4})
    p, q = (np.array([c.probability for c in patients.predict(f.model, study).calls]) for f in (plain, aimed))
    np.testing.assert_allclose(q / (1 - q), p / (1 - p) / 9)
    assert [call.call == "ill" for call in patients.predict(aimed.model, study).calls] == list(q > 0.2)
    assert "Positive predictive value" in str(aimed)


def test_the_spelling_of_labels_changes_nothing_when_none_is_positive():
    found = []
    for healthy in ("healthy", "normal"):
        study = table(np.random.default_rng(0), 21, shift=2, classes=(healthy, "aml", "lymphoma"))
        study.values[::3] /= 3
        found.append(quick_fit(study, None).summary())
    for figure in ("auc", "error", "brier"):
        assert found[0]["held_out"][figure] == pytest.approx(found[1]["held_out"][figure])
    assert found[0]["permutation"] == found[1]["permutation"]
    assert found[1]["positive"] is None and "sensitivity" not in found[1]["held_out"]


def test_an_aim_for_one_of_three_classes_must_name_it():
    with pytest.raises(CytoruleError, match="Name it with `positive`"):
        quick_fit(table(np.random.default_rng(0), 12, classes=("a", "b", "c")), None, prevalence=0.1)


def test_a_fit_to_files_drops_the_idle_tube_and_notices_the_dates(cli, tmp_path, monkeypatch):
    dates = [f"{number + 1:02}-{('JAN', 'JUN')[number % 2]}-2020" for number in range(14)]
    sheet = write_study(tmp_path, subjects=14, dates=dates)
    found = cli("patients", "fit", sheet, "--positive", "AML", "--out", tmp_path / "out", "--json").json
    assert found["held_out"]["auc"] == 1 and found["panel"]["markers"][0] == "CD34 (tube B)"
    assert [c["name"] for c in found["confounders"] if c["serious"]] == ["order of dates"]
    saved = (tmp_path / "out/model.json").read_bytes()
    assert found["panel"]["steps"][1]["dropped"] == ["tube A"] and found["panel"]["chosen"] == 0
    (tube,) = quick_fit(sheet, "aml", tubes=["tube b"], channels=["CD34"]).model.tubes
    assert (tube.name, tube.markers) == ("B", ("CD34",))
    assert b"JUN" not in saved and str(tmp_path).encode() not in saved
    monkeypatch.setenv("CYTORULE_THREADS", "3")
    assert (
        encode(quick_fit(sheet, "aml").model) == saved == encode(cytorule.load(tmp_path / "out/model.json"))
    )


@pytest.mark.parametrize(
    ("subjects", "options", "message"),
    [
        (1, {}, "at least two classes"),
        (3, {}, "Only one subject is labelled 'ill'"),
        (8, {"positive": "il"}, "Did you mean ill"),
        (8, {"positive": None}, "`positive`"),
        (8, {"min_sensitivity": 0.95}, "at least 19 ill subjects.*up to 80%"),
        (8, {"costs": {"sick": 2}}, "no label 'sick'"),
        (8, {"method": "auto", "select": "bic"}, "belong to `method='lasso'`"),
        (8, {"alpha": 0}, "`alpha`"),
        (8, {"features": "means"}, "Did you mean mean"),
        (8, {"tubes": ["2"]}, "no tube '2'"),
        (8, {"transform": "log"}, "holds no events"),
    ],
)
def test_refusals(subjects, options, message):
    with pytest.raises(CytoruleError, match=message):
        quick_fit(table(np.random.default_rng(0), subjects), **options)
