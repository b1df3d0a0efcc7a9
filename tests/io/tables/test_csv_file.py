"""The encoding and the separator of a text file are found, and its blocks hold whole rows."""

import random

import pytest

from cytorule import CytoruleError
from cytorule.io.tables import csv_file
from cytorule.io.tables.csv_file import open_csv

WESTERN = ["é", "µl", "Zoë", "±5", "°C", "ÅÄÖ", "–", "ß", "€", "’"]
OTHER = ["γδ T", "CD4⁺", "≥3", "正常"]


def cells_of(path):
    return [row.cells for block in open_csv(path).blocks() for row in block.rows()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_one_accent_or_symbol_is_enough(tmp_path, encoding):
    for word in WESTERN if encoding == "cp1252" else WESTERN + OTHER:
        (tmp_path / "t.csv").write_text(f"sample,label\n1,{word}\n", encoding)
        assert cells_of(tmp_path / "t.csv") == [["sample", "label"], ["1", word]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_is_found_wherever_the_sample_ends(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(csv_file, "SAMPLE_SIZE", 64)
    for padding in range(50, 140):
        (tmp_path / "t.csv").write_text(f"a,b\n1,{'x' * padding}\n2,é€é\n", encoding)
        assert cells_of(tmp_path / "t.csv")[-1] == ["2", "é€é"]


def test_the_separator_of_a_thousand_headings_with_commas(tmp_path):
    headings = [
        f"Lymphocytes/Single Cells/CD3+, CD4+/Q{n}: CD25- , CD127+ | Freq. of Parent" for n in range(1000)
    ]
    rows = [headings, ["12,5"] * 1000, ["3,25"] * 1000]
    (tmp_path / "t.csv").write_text("\n".join(map(";".join, rows)))
    assert cells_of(tmp_path / "t.csv") == rows


def test_a_list_in_each_of_many_rows_does_not_outvote_the_headings(tmp_path):
    rows = [f"P{number}.fcs;CD3,CD4,CD8,CD19,CD45" for number in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["Study 4", "file;panel", *rows]))
    assert open_csv(tmp_path / "t.csv").delimiter == ";"


def test_blocks_of_any_size_give_the_same_rows_and_lines(tmp_path):
    rng = random.Random(0)
    cells = ["1", '"a\nb"', '5" tube', '"say ""x"""', ' "c,\n\nd"', ""]
    lines = ["a,b", *(f"{row},{rng.choice(cells)}" for row in range(100))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    file = open_csv(tmp_path / "t.csv")
    [whole] = file.blocks()
    assert len(whole.rows()) == 101
    for size in (1, 7, 50):
        assert [row for block in file.blocks(size=size) for row in block.rows()] == whole.rows()


def test_a_file_that_is_not_text(tmp_path):
    (tmp_path / "t.csv").write_bytes(random.Random(0).randbytes(5000))
    with pytest.raises(CytoruleError, match="not text") as refusal:
        cells_of(tmp_path / "t.csv")
    assert refusal.value.code == "unreadable_file"
