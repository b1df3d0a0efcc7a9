"""A drafted sheet guesses only what is safe, and reads back."""

import shutil

import numpy as np
import pytest
from cohorts import read_rows, write_rows

import cytorule
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.io.sheets.reader import read_cohort


def make(folder, files):
    rng = np.random.default_rng(0)
    for name, marker in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_fcs(folder / name, [Channel("FSC-A"), Channel("PE-A", marker)], rng.random((3, 2)))


def drafted(folder, files):
    make(folder, files)
    return [(entry.sample, entry.tube, entry.label) for entry in cytorule.patients.sheet(folder).entries]


def test_the_draft_of_a_tidy_study_is_ready_to_use(tmp_path, cli):
    tubes = {"T": "CD3", "B": "CD19"}
    names = [f"{group}/P{n}" for group in ("aml", "healthy") for n in (1, 2, 10)]
    make(tmp_path / "study", {f"{name}_{tube}.FCS": tubes[tube] for name in names for tube in tubes})
    out = tmp_path / "sheets" / "samples.csv"
    assert "Listed 12 files of 6 samples" in cli("patients", "sheet", tmp_path / "study", "--out", out).out
    assert out.read_text().splitlines()[1] == "../study/aml/P1_B.FCS,aml_P1,B,aml,"
    roster = read_cohort(out).roster
    assert roster.samples == tuple(name.replace("/", "_") for name in names)
    assert roster.labels == ("aml",) * 3 + ("healthy",) * 3
    assert "may hold labels" in cli("patients", "sheet", tmp_path / "study", "--out", out, status=2).err


@pytest.mark.parametrize(
    ("pattern", "tubes"),
    [
        ("{n}_{t}.fcs", ["1", "2"]),
        ("{n}/tube{t}.fcs", ["tube1", "tube2"]),
        ("stain{t}/{n}.lmd", ["stain1", "stain2"]),
        ("{n}_Tube_{t}_{run:03}.fcs", ["1", "2"]),
        ("{n}/{run:05}.fcs", ["panel1", "panel2"]),
    ],
)
def test_tubes_are_paired_by_name(tmp_path, pattern, tubes):
    files = {pattern.format(n=n, t=t, run=2 * n + t): f"CD{t}" for n in (1, 2, 3) for t in (1, 2)}
    assert sorted(drafted(tmp_path, files)) == [(n, tube, "") for n in "123" for tube in tubes]


@pytest.mark.parametrize("pattern", ["{run:04}.fcs", "day1_{run:04}.fcs"])
def test_tubes_that_names_do_not_pair_are_left_to_the_user(tmp_path, pattern):
    rows = drafted(tmp_path, {pattern.format(run=run): f"CD{run % 2}" for run in range(6)})
    assert rows == [("", "panel1", ""), ("", "panel2", "")] * 3
    assert "Fill in 'sample'" in cytorule.patients.sheet(tmp_path).findings()[0].message


@pytest.mark.parametrize(
    "folders", [("day1", "day2"), ("train", "test"), ("batch A", "batch B"), ("aml", ".")]
)
def test_folders_that_are_not_classes(tmp_path, folders):
    rows = drafted(tmp_path, {f"{folder}/{n}.fcs": "CD3" for folder in folders for n in range(3)})
    assert len({sample for sample, _, _ in rows}) == 6
    assert {label for _, _, label in rows} == {""}


def test_what_is_left_out_is_named(tmp_path):
    files = {f"s{n}.fcs": "CD34" for n in range(4)} | {"s4.fcs": "cd 34 PE", "odd.fcs": "CD8", "bare.fcs": ""}
    make(tmp_path, files | {"Compensation Controls_PE.fcs": "CD34", "._s0.fcs": "CD34"})
    shutil.copy(tmp_path / "s1.fcs", tmp_path / "s1 (copy).fcs")
    (tmp_path / "broken.fcs").write_text("nothing")
    draft = cytorule.patients.sheet(tmp_path)
    assert [entry.sample for entry in draft.entries] == [f"s{n}" for n in range(5)]
    assert set(draft.left_out) == {
        "odd.fcs",
        "bare.fcs",
        "Compensation Controls_PE.fcs",
        "s1 (copy).fcs",
        "broken.fcs",
    }
    assert all(name in str(draft) for name in draft.left_out)


def test_a_folder_without_fcs_files(tmp_path, cli):
    assert "no event file" in cli("patients", "sheet", tmp_path, "--out", tmp_path / "s.csv", status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("folders", "each", "labelled"), [(4, 3, True), (7, 3, False), (2, 2, False)])
def test_only_a_few_well_filled_folders_become_labels(tmp_path, folders, each, labelled):
    rows = drafted(
        tmp_path, {f"{name * 3}/{n}.fcs": "CD3" for name in "abcdefg"[:folders] for n in range(each)}
    )
    assert all(bool(label) == labelled for _, _, label in rows)


@pytest.mark.parametrize(("others", "panels"), [(3, 2), (2, 1)])
def test_a_panel_that_few_files_have_is_not_a_tube(tmp_path, others, panels):
    make(tmp_path, {f"{n}_T.fcs": "CD3" for n in range(10)} | {f"{n}_B.fcs": "CD19" for n in range(others)})
    assert len(cytorule.patients.sheet(tmp_path).panels) == panels


@pytest.mark.parametrize("groups", [("case", "control"), ("Patients", "Donors")])
def test_folders_of_cases_and_controls_give_labels(tmp_path, groups):
    found = drafted(tmp_path, {f"{group}/{group[:2]}{n}.fcs": "CD3" for group in groups for n in range(3)})
    assert {label for *_, label in found} == set(groups)


def test_a_folder_of_csv_events_is_joined_to_a_clinical_sheet_beside_them(tmp_path, cli):
    for number, name in enumerate(["P01_v1", "P01_v2", "P02_v1", "P10_v1", "P11_v1"]):
        write_rows(tmp_path / f"{name}.csv", [("CD3", "CD4"), (number, 1.5), (2.5, 3.5)])
    clinical = [
        ("Patient ID", "Diagnosis", "Age", "DOB"),
        *((f"p{n}", f"d{n}", 40 + n, "1970") for n in (10, 2, 1, 7)),
    ]
    command = ("patients", "sheet", tmp_path, "--clinical", write_rows(tmp_path / "clinic.csv", clinical))
    assert "--column label=HEADING" in cli(*command, "--out", tmp_path / "s.csv", status=2).err
    said = cli(*command, "--column", "label=Diagnosis", "--out", tmp_path / "s.csv").out
    assert "matches P11_v1" in said and "rows of the clinical sheet: p7" in said
    rows = read_rows(tmp_path / "s.csv")
    assert rows[1] == {"file": "P01_v2.csv", "sample": "P01_v2", "label": "d1", "subject": "p1", "Age": "41"}
    assert [row["label"] for row in rows] == ["d1", "d1", "d2", "d10", ""]


def test_a_bare_number_is_joined_only_where_it_can_mean_one_thing(tmp_path):
    make(tmp_path, dict.fromkeys(["S001.fcs", "S002.fcs", "S009_run1.fcs"], "CD3"))
    draft = cytorule.patients.sheet(tmp_path, clinical={"No": [2, 1], "label": ["b", "a"]})
    assert [entry.label for entry in draft.entries] == ["a", "b", ""]
