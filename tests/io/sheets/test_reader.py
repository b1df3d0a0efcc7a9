"""Sample sheets and feature tables give one result however they were saved."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_forms import FORMS, save

from cytorule import CytoruleError
from cytorule.findings import messages
from cytorule.io.outputs import csv_bytes
from cytorule.io.sheets.reader import read_cohort, read_file_sheet

TABLE = [
    ["sample", "label", "subject", "CD4 mean", "Größe µm"],
    ["007", "aml", "Müller", 1234.5, -0.25],
    ["7", "normal", "Müller", 2.125, 3e-05],
    ["1.10", "normal, old", "NA2", 12.0, 1000000.0],
]
SHEET = [
    ["file", "sample", "tube", "label"],
    ["data/a.fcs", "007", "T", "leucémie"],
    ["data/b.fcs", "007", "B", "leucémie"],
    ["data/c.fcs", "7", "T", "normal"],
    ["data/d.fcs", "7", "B", "normal"],
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for name in "abcdef":
        (tmp_path / "data" / f"{name}.fcs").write_text(name)
    return tmp_path


def written(folder, content, **options):
    (folder / "s.csv").write_text(content, encoding="utf-8")
    return read_cohort(folder / "s.csv", **options)


def refusal(folder, content, **options):
    with pytest.raises(CytoruleError) as caught:
        written(folder, content, **options)
    return str(caught.value)


@pytest.mark.parametrize("form", FORMS)
def test_feature_table_in_every_form(tmp_path, form):
    table = read_cohort(save(TABLE, tmp_path, form))
    assert table.roster.samples == ("007", "7", "1.10")
    assert table.roster.labels == ("aml", "normal", "normal, old")
    assert table.roster.subjects == ("Müller", "Müller", "NA2")
    assert table.names == ("CD4 mean", "Größe µm")
    assert table.values.tolist() == [row[3:] for row in TABLE[1:]]


@pytest.mark.parametrize("form", FORMS)
def test_sheet_in_every_form(folder, form):
    cohort = read_cohort(save(SHEET, folder, form))
    assert (cohort.roster.samples, cohort.roster.labels) == (("007", "7"), ("leucémie", "normal"))
    assert cohort.tubes == ("T", "B")
    assert cohort.files == {(sample, tube): folder / file for file, sample, tube, _ in SHEET[1:]}


def test_sheet_as_typed_on_windows(folder):
    rows = ["File Name, SAMPLE ,Tube,Label ,Patient ID", r"Data\A.FCS,s1,T,AML,p", r"data\b.fcs,S1 ,b,,p"]
    rows += [r".\data\c.fcs,s2,t, aml.,P", "data/d.fcs,s2,B,AML,", "data/e.fcs,s3,T,ok", "data/f.fcs,s3,B,ok"]
    cohort = written(folder, "\n".join(rows))
    assert cohort.roster.labels == ("AML", "AML", "ok")
    assert cohort.roster.subjects == ("p", "p", "s3")
    assert [file.read_text() for file in cohort.files.values()] == list("abcdef")


@pytest.mark.parametrize("title", ["", "Study 4, May\n", "# a, b; c\n", "Study 4; May, 2024\n\n"])
@pytest.mark.parametrize(("delimiter", "inner"), [";,", "\t,", "\t;", ",;"])
@pytest.mark.parametrize("note", ["Smith, J, 54, F", "CD3,CD4,CD8,CD19,CD45,CD56,CD16,CD14,CD33,CD34"])
def test_the_separator_is_one_that_the_headings_hold(folder, title, delimiter, inner, note):
    rows = [["file", "sample", "label", "panel"]]
    rows += [[f"data\\{name}.fcs", name, "aml", note.replace(",", inner)] for name in "abcdef"]
    assert written(folder, title + "\n".join(map(delimiter.join, rows))).roster.samples == tuple("abcdef")


def test_every_problem_is_reported_at_once(folder):
    shutil.copy(folder / "data/c.fcs", folder / "data/copy.fcs")
    rows = [
        "file,sample,tube,label,subject,batch",
        "data/a.fcs,1,T,aml,x,b1",
        "data/b.fcs,1,B,normal,y,b2",
        "",
    ]
    rows += ["data/c.fcs,2,T,aml", "data/gone.fcs,2,B,aml", "data/copy.fcs,3,T,aml", "data/a.fcs,4,T,"]
    rows += ["data/d.fcs,4,T,", "data/e.fcs,,B,aml", "data/f.fcs,5,,aml"]
    message = refusal(folder, "\n".join(rows))
    for problem in (
        "sample 1 has label 'aml' on line 2 and 'normal' on line 3",
        "sample 1 has subject 'x' on line 2 and 'y' on line 3",
        "sample 1 has batch 'b1' on line 2 and 'b2' on line 3",
        "line 6 names data/gone.fcs",
        "data/c.fcs, data/copy.fcs hold the same bytes (lines 5 and 7)",
        "data/a.fcs is listed more than once (lines 2 and 8)",
        "sample 3 (line 7) has no tube B",
        "sample 4 has no label (lines 8 and 9)",
        "sample 4 is on lines 8 and 9 with tube T",
        "line 10 has no sample name",
        "sample 5 has no tube name on line 11",
    ):
        assert problem in message


def test_a_moved_sheet_gets_one_problem(folder):
    assert "none of its 2 files was found" in refusal(folder, "file,sample,label\na.fcs,1,x\nb.fcs,2,y")


def test_prediction_allows_gaps(folder):
    cohort = written(folder, "file,sample,tube\ndata/a.fcs,1,T\ndata/b.fcs,2,B", labelled=False)
    assert (cohort.roster.labels, list(cohort.files)) == (("", ""), [("1", "T"), ("2", "B")])
    table = written(folder, "sample,a,b\n1,n/a,inf\n2,1.5,2", labelled=False)
    np.testing.assert_array_equal(table.values, [[np.nan, np.nan], [1.5, 2]])


def test_identifiers_never_become_features(tmp_path):
    names = "Unnamed: 0,X,PatientID,MRN,Batch,rep,Visit date,diagnosis,score,Time,code,note,x_1,cluster1,age"
    rows = [f"s{i},a,{i},{i + 1},{i},{i},1,2,45000,1,0.5,3.5,00{i},fine,0.5,0.25,{40 + i}" for i in range(6)]
    table = written(tmp_path, "\n".join([f"sample,label,{names}", *rows]))
    assert table.names == ("x_1", "cluster1") and list(table.roster.covariates) == ["age"]
    assert tuple(messages(table.notes)) == (
        "Subjects are taken from 'PatientID' and 'MRN': 6 for 6 samples.",
        "Taken as records of how the samples were run: Visit date.",
        "Left out as identifiers or bookkeeping: Time, X, diagnosis, rep, score.",
        "Left out because they do not hold numbers: code, note.",
    )


def test_table_as_flowjo_exports_it(tmp_path):
    rows = [',label,"CD4+,CD8- | Freq."', "a.fcs,x,12.5 %", "b.fcs,y,40 %", "Mean,,26.25 %", "SD,,19.4 %"]
    table = written(tmp_path, "\n".join(rows))
    assert (table.roster.samples, table.values.tolist()) == (("a.fcs", "b.fcs"), [[12.5], [40]])
    assert messages(table.notes) == ["Left out line 4, a summary.", "Left out line 5, a summary."]
    assert written(tmp_path, "sample,a\nJB,2\nSD,3", labelled=False).roster.samples == ("JB", "SD")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sample;a;b\ns;1.234;0,5\nt;987;1 234,5", [[1234, 0.5], [987, 1234.5]]),
        ('sample,a,b\ns,"1,234",0.5\nt,−2,１２', [[1234, 0.5], [-2, 12]]),
        ("sample,a\ns,1.234\nt,5.678", [[1.234], [5.678]]),
        ("sample;a\n1.5;1,234\n2.5;2,5E-1", [[1.234], [0.25]]),
    ],
)
def test_the_whole_table_settles_the_decimal_mark(tmp_path, content, expected):
    assert written(tmp_path, content, labelled=False).values.tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'sample,label,a\ns,x,12\nt,y,"1,234"',
            "line 3, column a holds '1,234', and nothing in the table shows",
        ),
        ("sample;label;a\ns;x;1.234\nt;y;12", "line 2, column a holds '1.234'"),
        (
            "sample;label;a\ns;x;1,5\nt;y;2,5\nu;y;3.5",
            "line 4, column a holds '3.5' among numbers such as 12,5",
        ),
        ("sample,label,a\ns,x,<LOD\nt,y,<LOD\nu,y,2.5", "line 2, column a holds '<LOD'"),
        ("sample,label,a\ns,x,12.5%\nt,y,0.3\nu,y,0", "percentages, but on line 3 what may be a fraction"),
        ("sample,label,a\ns,x,1_2\nt,y,2.5", "line 2, column a holds '1_2'"),
        ("sample,label,a\ns,x,1,5\nt,y,2", "line 2 has 4 cells under 3 headings"),
        ("sample,label,a\ns,x,1,5\nt,y,2,5", "line 2 has 4 cells under 3 headings"),
        (
            "sample,label,a\ns,x,#DIV/0!\nt,y,2\nu,y,inf",
            "column a has an infinite value on line 4",
        ),
        ("sample,label,a\ns,x,1\nS,x,2", "is on lines 2 and 3"),
        ("sample,label,a,a\ns,x,1,2", "columns 3 and 4 are both called 'a'"),
        ("sample,label,Label,a\ns,x,y,2", "2 columns called label"),
        ("sample,lable,a\ns,x,1", "Did you mean lable?"),
        ("sample,label,note\ns,x,fine", "neither the 'file' column"),
        ("sample,label,a", "no samples"),
        ("\n\n", "is empty"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    assert message in refusal(tmp_path, content)


def test_worksheets_that_could_both_be_meant(tmp_path):
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        for name in ("train", "test"):
            pd.DataFrame(TABLE[1:], columns=TABLE[0]).to_excel(book, sheet_name=name)
    with pytest.raises(CytoruleError, match="'train' and 'test' could both be meant"):
        read_cohort(tmp_path / "s.xlsx")


def test_a_cell_merged_over_rows_belongs_to_each(tmp_path):
    book = openpyxl.Workbook()
    for row in (["sample", "label", "subject", "a"], ["s", "x", "p", 0.5], ["t", "y", None, 1.5]):
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "s.xlsx")
    assert read_cohort(tmp_path / "s.xlsx").roster.subjects == ("p", "p")


def test_a_workbook_s_numbers_do_not_follow_the_mark_of_its_text(tmp_path):
    rows = [["sample", "label", "a"], [1, 0, 1.234], [2, 1, "2,5"]]
    table = read_cohort(save(rows, tmp_path, "xlsx"))
    assert (table.roster.samples, table.roster.labels) == (("1", "2"), ("0", "1"))
    assert table.values.tolist() == [[1.234], [2.5]]


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx"])
def test_a_file_that_is_no_table(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(CytoruleError, match=f"{name} cannot be read"):
        read_cohort(tmp_path / name)


def test_frames(folder, monkeypatch):
    columns = {name: list(cells) for name, *cells in zip(*TABLE, strict=True)}
    for frame in (pl.DataFrame(columns), pd.DataFrame(columns), pd.DataFrame(columns).set_index("sample")):
        table = read_cohort(frame)
        assert table.roster.samples == ("007", "7", "1.10")
        assert table.values.tolist() == [row[3:] for row in TABLE[1:]]
    monkeypatch.chdir(folder)
    assert read_cohort(pd.DataFrame(SHEET[1:], columns=SHEET[0])).files["7", "B"] == folder / "data/d.fcs"


@given(
    st.text("=+-@'\",;#aé范1", min_size=1, max_size=6),
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2),
)
def test_our_own_csv_reads_back(tmp_path_factory, name, values):
    path = tmp_path_factory.getbasetemp() / "own.csv"
    rows = [["sample", "label", f"{name}b"], [name, f"{name}x", values[0]], ["other", "y", values[1]]]
    path.write_bytes(csv_bytes(rows))
    table = read_cohort(path)
    assert (table.roster.samples[0], table.roster.labels[0], table.names) == (name, f"{name}x", (f"{name}b",))
    assert table.values[:, 0].tolist() == values


def test_a_sheet_of_files_needs_only_their_subjects(folder):
    rows = ["file,sample,Donor", "data/a.fcs,s,p", "data/b.fcs,s,P", "data/c.fcs,s,q", "data/d.fcs,s,"]
    (folder / "s.csv").write_text("\n".join([*rows, "data/e.fcs,t,p"]))
    subjects = read_file_sheet(folder / "s.csv").subjects_by_file()
    assert {path.stem: subject for path, subject in subjects.items()} == dict(
        zip("abce", "ppqp", strict=True)
    )
    with pytest.raises(CytoruleError, match=r"no column 'subject'.*the columns file and subject"):
        read_file_sheet({"file": ["a.fcs"]})


@pytest.mark.parametrize(("rows", "features"), [(4, ("X", "a")), (8, ("a",))])
def test_a_count_is_taken_for_row_numbers_only_if_it_is_long(rows, features):
    frame = {"sample": list("abcdefgh")[:rows], "label": ["x", "y"] * (rows // 2)}
    assert read_cohort(frame | {"X": np.arange(rows) + 1, "a": np.arange(rows) / 3}).names == features
