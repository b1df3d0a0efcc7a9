"""Label files and spillover matrices, as programs write them."""

import numpy as np
import pytest
from table_forms import FORMS, save

from cytorule import CytoruleError
from cytorule.io.side_files import read_labels, read_matrix

DIVA = "Fluorochrome,- % Fluorochrome,Spectral Overlap"
NAMES = ("FITC-A", "PE-A", "APC-A")
MATRIX = [[1.0, 0.125, -0.01], [0.02, 1.0, 0.05], [0.0, 0.003, 1.0]]


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "f.csv").write_text(content, encoding="utf-8")
        return tmp_path / "f.csv"

    return write


@pytest.mark.parametrize("form", FORMS)
def test_labels_in_every_form(tmp_path, form):
    labels = ["T, naïve", "B", "B", "007"]
    path = save([["label", "note"], *([label, "fine"] for label in labels)], tmp_path, form)
    assert read_labels(path, 4).tolist() == labels


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"T"\n"B"\n"t "\n', ["T", "B", "T"]),
        ("rare\nB\nB\n", ["rare", "B", "B"]),
        ("manual gating\nT\nB\nB\n", ["T", "B", "B"]),
        ('"","x"\n"1","T"\n"2","B"\n"3","B"\n', ["T", "B", "B"]),
        (",0\n0,1\n1,0\n2,1.0\n", ["1", "0", "1"]),
        ("Gated in May\n\nLabel\nT\nB\nB\n", ["T", "B", "B"]),
        ("label\nT\n\nB\n", ["T", "", "B"]),
        ("NA\n+\n-\n", ["", "+", "-"]),
        ("T\nB\n\n", ["T", "B"]),
        ("T, naive\nB\nT, naive\n", ["T, naive", "B", "T, naive"]),
    ],
)
def test_labels(file, content, expected):
    assert read_labels(file(content), len(expected)).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label\nT\nB\n", "2 labels for 3 events"),
        ("T\nB\nT\nB\n", "4 labels for 3 events"),
        ("a,b\nT,x\nB,y\nB,y\n", "Head the one with the labels 'label'"),
    ],
)
def test_labels_are_never_shifted_or_guessed(file, content, message):
    with pytest.raises(CytoruleError, match=message):
        read_labels(file(content), 3)


@pytest.mark.parametrize("form", FORMS)
def test_matrix_in_every_form(tmp_path, form):
    names, matrix = read_matrix(save([list(NAMES), *MATRIX], tmp_path, form))
    assert (names, matrix.tolist()) == (NAMES, MATRIX)


@pytest.mark.parametrize(
    "content",
    [
        ",FITC-A :: CD4,PE-A::CD8\nFITC-A :: CD4,1,0.2\nPE-A::CD8,0.05,1",
        "Matrix 1\r<\t>\rFITC-A\tPE-A\r1.0000\t0.2000\r0.0500\t1.0000\r",
        "dye,FITC-A,PE-A,remark\nPE-A,5,100,new\nFITC-A,100,20,old",
        "FITC-A,PE-A,\n5%,100%,PE-A\n100%,20%,FITC-A",
        "Fluorochrome,- % Fluorochrome,Spectral Overlap\nPE,FITC,20.00\nFITC,PE,5.00",
    ],
)
def test_matrix(file, content):
    names, matrix = read_matrix(file(content))
    assert names == ("FITC-A", "PE-A")
    np.testing.assert_allclose(matrix, [[1, 0.2], [0.05, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0.2\n0.05,1", "needs a row of detector names"),
        ("a,b\n1,0.2", "1 row for 2 detectors"),
        ("a,b\n1.01,-0.2\n-0.05,1.01", "not its inverse"),
        ("a,b\n1,0.2\n,1", "line 3, column a is empty"),
        (",a,b\na,,0.2\nb,0.05,1", "line 2, column a is empty"),
        (",a,b\na,1,\nb,0.05,1", "line 2, column b is empty"),
        (",a,b\na,,\nb,0.05,1", "(?s)line 2, column a is empty.*line 2, column b is empty"),
        (",a,b\na,,0.2\nb,0.05,", "(?s)line 2, column a is empty.*line 3, column b is empty"),
        (",a,b\na,,0.2\nb,,1", "(?s)line 2, column a is empty.*line 3, column a is empty"),
        ("Day 1\na,b,c\n1,,\n0.1,1,\n0,0.1,1", "line 3, column b is empty"),
        (",a,b\na,NA,0.2\nb,0.05,1", "line 2, column a holds 'NA'"),
        (",a,b\na,inf,0.2\nb,0.05,1", "line 2, column a holds 'inf'"),
        (",a,b\na,one,0.2\nb,0.05,1", "line 2, column a holds 'one'"),
        (f"{DIVA}\nPE,FITC,\nFITC,PE,5", "line 2, column Spectral Overlap is empty"),
        (f"{DIVA}\nPE,,20\nFITC,PE,5", "line 2, column - % Fluorochrome is empty"),
        ("a,b\n1,0.2\nlow,1", "line 3, column a holds 'low'"),
    ],
)
def test_matrix_refusals(file, content, message):
    with pytest.raises(CytoruleError, match=message):
        read_matrix(file(content))
