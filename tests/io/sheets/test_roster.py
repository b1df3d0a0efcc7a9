"""Columns that tell who a sample is from, or how it was run, never pass for measurements."""

from contextlib import nullcontext

import numpy as np
import pytest
from cohorts import read_rows, write_study

from cytorule import CytoruleError, patients
from cytorule.findings import messages
from cytorule.io.models.document import encode
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import measure
from cytorule.patients.validation.confounders import confounders

PEOPLE = np.repeat(np.arange(20), 2)
ILL = (PEOPLE < 10).astype(int)


def noise(columns):
    """Twenty people with two samples each; the first ten have AML."""
    values = np.random.default_rng(0).normal(size=(2, 40))
    labels = np.where(ILL, "aml", "normal")
    return {"sample": [f"s{n}" for n in range(40)], "label": labels, "a": values[0], "b": values[1]} | columns


def sheet_with(folder, columns):
    rows = read_rows(write_study(folder, subjects=12, tubes=("A",)))
    frame = {name: [row[name] for row in rows] for name in rows[0]}
    return frame | {"file": [str(folder / name) for name in frame["file"]]} | columns


def serious(source):
    data = measure(source)
    return [c.name for c in confounders(data, Labels.of(data.roster, "aml"), 0) if c.serious]


@pytest.mark.parametrize(
    "heading",
    [
        "Patient No",
        "Patient #",
        "Subject number",
        "Patient name",
        "MRN",
        "Participant",
        "PID",
        "PTID",
        "mouse_id",
        "AnimalCode",
        "Hospital No.",
        "individual",
    ],
)
def test_the_usual_headings_give_the_subject(heading):
    table = read_cohort(noise({heading: PEOPLE + 5000}))
    assert (table.roster.subjects, table.names) == (tuple(map(str, PEOPLE + 5000)), ("a", "b"))
    assert messages(table.notes) == [f"Subjects are taken from '{heading}': 20 for 40 samples."]


def test_samples_that_share_any_subject_column_are_one_subject():
    ids, names = [f"P{n}" for n in PEOPLE], [f"Name {n}" for n in PEOPLE]
    ids[1], ids[3], names[5] = "", "mistyped", ""
    roster = read_cohort(noise({"subject": [""] * 40, "Patient name": names, "Patient ID": ids})).roster
    assert roster.subjects == tuple(f"P{n}" for n in PEOPLE)


def test_subject_columns_that_disagree_are_settled_by_the_plain_heading():
    donors = [f"D{n % 7}" for n in range(40)]
    with pytest.raises(CytoruleError, match="'Donor' and 'Patient ID' disagree"):
        read_cohort(noise({"Patient ID": PEOPLE, "Donor": donors}))
    assert len(set(read_cohort(noise({"subject": PEOPLE, "Donor": donors})).roster.subjects)) == 20


@pytest.mark.parametrize(
    "other",
    [{"Donor": ["sibling", "haplo"] * 20}, {"Patient name": ["anon"] * 40}, {"PID": list("ABCDE") * 8}],
)
def test_categories_under_a_subjects_heading_join_nobody(other):
    assert len(set(read_cohort(noise({"Patient ID": PEOPLE} | other)).roster.subjects)) == 20


def test_a_few_people_under_a_subjects_heading_are_not_taken_for_categories():
    with pytest.raises(CytoruleError, match="disagree"):
        read_cohort(noise({"Patient ID": PEOPLE, "Donor": [f"D{n // 3}" for n in PEOPLE]}))
    kinds = [f"kind {n % 4}" for n in PEOPLE]
    assert len(set(read_cohort(noise({"Patient ID": PEOPLE, "Donor": kinds})).roster.subjects)) == 20


def test_a_subject_column_may_have_many_typing_errors():
    names = [f"Name {person}{'x' * (row % 4 == 0)}" for row, person in enumerate(PEOPLE)]  # 30 for 20 people
    assert len(set(read_cohort(noise({"Patient ID": PEOPLE, "Patient name": names})).roster.subjects)) == 20


def test_a_clinical_date_is_neither_a_feature_nor_a_covariate():
    table = read_cohort(
        noise({"Treatment start date": 45_000 * ILL, "Date of relapse": PEOPLE, "Post": PEOPLE / 3})
    )
    assert table.names == ("a", "b", "Post") and not table.roster.technical_covariates


def test_ungated_is_the_event_count_only_where_there_is_no_other():
    ungated = {"ungated | Count": 500 + PEOPLE}
    assert list(read_cohort(noise(ungated)).roster.technical_covariates) == ["ungated | Count"]
    both = read_cohort(noise(ungated | {"Total events": 9000 + PEOPLE}))
    assert list(both.roster.technical_covariates) == ["Total events"]


def test_a_model_holds_nothing_that_identifies_a_patient():
    secret = 987_650 + PEOPLE
    headings = ("MRN", "PID", "NHS number", "Date of birth", "SSN", "Zip code")
    model = patients.fit(noise(dict.fromkeys(headings, secret)), positive="aml", permutations=19).model
    assert [feature.name for feature in model.features] == ["a", "b"] and b"9876" not in encode(model)


@pytest.mark.parametrize(
    ("heading", "cells", "warned"),
    [
        ("Case", PEOPLE + 100, True),
        ("Study ID", PEOPLE + 100, True),
        ("Proband", [f"K{n}" for n in PEOPLE], True),
        ("Accession", np.arange(40) + 100, False),
        ("sex", ["F", "M"] * 20, False),
        ("visit", [1, 2] * 20, False),
    ],
)
def test_repeats_in_what_may_name_the_person_are_asked_about(heading, cells, warned):
    with pytest.raises(CytoruleError, match=f"share a value in '{heading}'") if warned else nullcontext():
        read_cohort(noise({heading: cells}))
    assert "share a value" not in str(read_cohort(noise({heading: cells, "subject": PEOPLE})).notes)


def test_a_sheet_names_the_columns_that_it_ignores(tmp_path):
    cohort = read_cohort(
        sheet_with(tmp_path, {"Case": np.arange(12), "CRP": [50] * 12, "subject": [""] * 12})
    )
    assert messages(cohort.notes) == [
        "These columns of the sheet are not used: CRP, Case. To allow for one, give `covariates`."
    ]


@pytest.mark.parametrize("heading", ["Batch ID", "run", "Plate no", "staining_batch"])
def test_the_usual_headings_give_the_batch(tmp_path, heading):
    assert serious(sheet_with(tmp_path, {heading: ["x", "y"] * 6})) == ["batch"]


def test_a_sheets_dates_and_notes_reach_the_fit_but_not_its_feature_table(tmp_path):
    sheet = sheet_with(
        tmp_path, {"date": ["2024-01-02", "2024-06-01"] * 6, "age": [50] * 12, "CRP": [5] * 12}
    )
    assert serious(sheet) == ["'date' column"] and "not used: CRP" in str(measure(sheet).notes)
    assert patients.features(sheet).rows()[0][:5] == ["sample", "label", "batch", "age", "A_CD3_mean"]


def test_the_tubes_of_a_sample_may_be_on_different_plates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = read_rows(write_study(tmp_path, subjects=2))
    frame = {name: [row[name] for row in rows] for name in rows[0]}
    for heading in ("plate", "Staining batch"):
        assert read_cohort(frame | {heading: list("1234")}).roster.batches == ("1", "3")


@pytest.mark.parametrize("heading", ["date", "Acquisition Date", "Site", "instrument", "Operator", "$CYT"])
def test_a_covariate_that_gives_the_label_away_is_found(heading):
    assert serious(noise({heading: ILL + 7})) == [f"'{heading}' column"]
    assert serious(noise({heading: PEOPLE % 2})) == []


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%Y"])
def test_dates_are_put_in_order_however_they_are_written(layout):
    days = np.datetime64("2023-11-20") + 3 * np.arange(40)
    dates = ["", *(day.strftime(layout) for day in days[1:].tolist())]
    assert serious(noise({"date": dates})) == ["order in the 'date' column"]


@pytest.mark.parametrize("heading", ["Count", "$TOT", "All Events #Events", "Total events"])
@pytest.mark.parametrize("mark", ["", ",", "."])
def test_an_event_count_is_checked_and_never_learnt(heading, mark):
    frame = noise({heading: [f"{n:,}".replace(",", mark) for n in 801 + 11 * np.arange(40)]})
    assert read_cohort(frame).names == ("a", "b") and serious(frame) == [f"'{heading}' column"]


def test_measurements_with_like_names_stay():
    names = ("CD4 count", "Lymphocytes | Count", "PT", "Blasts #Events", "validated", "platelets")
    assert read_cohort(noise(dict.fromkeys(names, PEOPLE + 0.5))).names[2:] == names


def test_a_copy_of_the_label_is_no_feature():
    frame = noise({"is_aml": ILL, "y": 2 - ILL, "flat": np.ones(40)})
    assert read_cohort(frame).names == ("a", "b", "flat")
    assert (
        "copies of the label, with one value in each class: is_aml, y." in read_cohort(frame).notes[0].message
    )
    three = frame | {"label": np.where(PEOPLE > 14, "mds", frame["label"])}
    assert read_cohort(three).names == ("a", "b", "flat")
    assert "is_aml" in read_cohort(frame, labelled=False).names
    with pytest.raises(CytoruleError, match="no feature but y"):
        read_cohort({name: frame[name] for name in ("sample", "label", "y")})


def test_a_folder_points_to_the_command_that_drafts_a_sheet(tmp_path):
    with pytest.raises(CytoruleError, match=r"cytorule\.patients\.sheet"):
        read_cohort(tmp_path)
