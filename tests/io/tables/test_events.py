"""Event tables are read alike in every form, and copied without harm."""

import csv
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from table_forms import FORMS, TEXT_FORMS, save

from cytorule import CytoruleError, read
from cytorule.data import sample as samples
from cytorule.data.names import coded, merged
from cytorule.data.sample import Channel
from cytorule.io.copies import write_with
from cytorule.io.tables import csv_events, csv_file

VALUES = np.random.default_rng(0).normal(500, 900, (60, 2)).round(2)
LABELS = ["normal"] * 50 + ["tumeur é"] * 10  # a long file's start is all ASCII
ROWS = [["FSC-A", "Comp-PE-A :: CD4", "label", "sample"]]
ROWS += [[*values, label, "007"] for values, label in zip(VALUES.tolist(), LABELS, strict=True)]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])


@pytest.fixture(params=["short", "long"])
def length(request, monkeypatch):
    """Make a small file stand for a long one, which is read in several blocks and kept on disk."""
    monkeypatch.setattr(samples, "BLOCK_VALUES", 34)
    if request.param == "long":
        monkeypatch.setattr(csv_events, "TOP_BLOCK_SIZE", 200)
        monkeypatch.setattr(csv_events, "HEADING_DEPTH", 8)
        monkeypatch.setattr(csv_events, "LARGEST_IN_MEMORY", 0)
        monkeypatch.setattr(csv_file, "BLOCK_SIZE", 500)


def check(sample, kept=slice(None)):
    assert sample.channels[:2] == (Channel("FSC-A"), Channel("Comp-PE-A", "CD4"))
    np.testing.assert_array_equal(np.concatenate(list(sample.blocks()))[:, :2], VALUES[kept])
    assert merged(sample.text["label"]).tolist() == np.array(LABELS)[kept].tolist()
    assert set(merged(sample.text["sample"])) == {"007"}


def scored(sample, folder, **options):
    def compute(block):
        return np.column_stack([block[:, 0].astype(float) / 7, block[:, 0] > 500])

    write_with(sample, folder / "draft.part", ["score", "keep"], compute, **options)
    return (folder / "draft.part").replace(folder / f"scored{sample.path.suffix}")


def check_copies(sample, folder):
    copy = read(scored(sample, folder))
    check(copy)
    (folder / "again").mkdir()
    kept = VALUES[:, 0] > 500
    again = read(scored(copy, folder / "again", only="keep"))
    check(again, kept)
    assert [channel.name for channel in again.channels[2:]] == ["score", "keep"]
    np.testing.assert_allclose(copy.values[:, 2:], np.column_stack([VALUES[:, 0] / 7, kept]), rtol=1e-15)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_and_copied(tmp_path, form, length):
    sample = read(save(ROWS, tmp_path, form))
    assert (len(sample.channels), sample.kind) == (2, "csv" if form in TEXT_FORMS else "xlsx")
    check(sample)
    check_copies(sample, tmp_path)


def test_line_breaks_inside_quotes(tmp_path, length):
    rows = [["a", "note"], *([value, "one\n" * 9] for value in VALUES[:, 0].tolist())]
    np.testing.assert_array_equal(read(save(rows, tmp_path, "clean")).values, VALUES[:, :1])


def test_a_row_that_is_too_long_is_named(tmp_path, length):
    with pytest.raises(CytoruleError, match="line 62 has 5 cells under 4 headings"):
        read(save([*ROWS, [1, 5, 2.5, "x", "y"]], tmp_path, "byte-order mark"))


@pytest.mark.parametrize("change", [{}, {"label": "category"}, {"FSC-A": str}, {"FSC-A": "Float64"}])
def test_parquet(tmp_path, change, length):
    FRAME.astype(change).set_index(FRAME.index.to_numpy() ** 2).to_parquet(
        tmp_path / "t.parquet", row_group_size=7
    )
    sample = read(tmp_path / "t.parquet")
    check(sample)
    assert len(sample.channels) == 2
    copy = scored(sample, tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(copy).iloc[:, :4], pd.read_parquet(sample.path))
    assert pyarrow.parquet.read_schema(copy).field("keep").type == "int8"
    check(read(scored(sample, tmp_path, only="keep")), VALUES[:, 0] > 500)


def test_frames_and_arrays():
    for frame in (FRAME, FRAME.convert_dtypes(), pl.from_pandas(FRAME), FRAME.to_records(index=False)):
        check(read(frame))
    np.testing.assert_array_equal(read(np.asfortranarray(VALUES)).rows(3, 9), VALUES[3:9])
    assert np.isnan(read(np.ma.masked_less(VALUES, 0)).values).sum() == (VALUES < 0).sum()
    with pytest.raises(CytoruleError, match=r"shape \(60,\)"):
        read(VALUES[:, 0])


@pytest.mark.parametrize(
    ("value", "precision"), [(0.5, np.float32), (0.1, np.float64), (2**24 + 1, np.float64)]
)
def test_single_precision_only_where_it_is_exact(value, precision):
    values = read(pd.DataFrame({"a": [1, value]})).values
    assert (values.dtype, values[1, 0]) == (precision, value)


@pytest.mark.parametrize("held", [0, 2**26])
def test_a_column_that_starts_blank_and_a_line_break_in_a_label(tmp_path, monkeypatch, held):
    monkeypatch.setattr(csv_events, "LARGEST_IN_MEMORY", held)
    monkeypatch.setattr(csv_file, "BLOCK_SIZE", 5000)
    frame = pd.DataFrame({"CD3": np.arange(3000) / 7, "CD4": [np.nan] * 500 + [1.5] * 2500, "label": "a"})
    for label in ("T cell", "T\n1,2,cell"):
        frame.assign(label=label).to_csv(tmp_path / "events.csv", index=False)
        sample = read(tmp_path / "events.csv")
        np.testing.assert_array_equal(sample.values, frame[["CD3", "CD4"]])
        assert set(sample.text["label"]) == {label}


def test_parquet_with_half_precision_and_a_column_of_lists(tmp_path):
    columns = {"CD3": np.array([1.5, 2], np.float16), "CD4": [3.0, 4.0], "outline": [[1], [2, 3]]}
    pd.DataFrame(columns).to_parquet(tmp_path / "events.parquet")
    assert read(tmp_path / "events.parquet").values.tolist() == [[1.5, 3], [2, 4]]


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (pa.string_view(), ["a", None, "é" * 20]),
        (pa.binary_view(), [b"a", None, b"b"]),
        (pa.list_(pa.string_view()), [["a"], None, ["b", "c"]]),
        (pa.struct({"name": pa.string_view()}), [{"name": "a"}, None, {"name": "b"}]),
    ],
)
def test_kept_events_of_parquet_with_views(tmp_path, kind, cells):
    table = pa.table({"CD3": [1.0, 600.0, 700.0], "note": pa.array(cells, kind)})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    copy = pyarrow.parquet.read_table(scored(read(tmp_path / "t.parquet"), tmp_path, only="keep"))
    assert copy.select(["CD3", "note"]).equals(table.slice(1))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("form", ["clean", "xlsx"])
def test_a_full_disk_is_an_os_error(tmp_path, form):
    (tmp_path / "draft.part").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        scored(read(save(ROWS, tmp_path, form)), tmp_path)


def test_missing_values_are_nan(tmp_path, length):
    rows = [*ROWS, ["", "n/a", "NA", "1"], ["#N/A", "-inf", "x", "1"]]
    sample = read(save(rows, tmp_path, "clean"))
    np.testing.assert_array_equal(sample.values[-2:], [[np.nan, np.nan], [np.nan, -np.inf]])
    assert merged(sample.text["label"])[-2] == ""
    assert scored(sample, tmp_path).read_text("utf-8").splitlines()[-2] == ",n/a,NA,1,,0"
    pl.DataFrame({"a": [1, None], "label": ["x", None]}).write_parquet(tmp_path / "t.parquet")
    sample = read(tmp_path / "t.parquet")
    assert np.isnan(sample.values[1, 0]) and merged(sample.text["label"]).tolist() == ["x", ""]


def test_a_stray_word_is_refused(tmp_path, length):
    rows = [*ROWS, [1.5, "high", "x", "1"]]
    with pytest.raises(CytoruleError, match=r"line 62, column Comp-PE-A :: CD4 holds 'high'"):
        read(save(rows, tmp_path, "clean"))
    with pytest.raises(CytoruleError, match="row 61, column Comp-PE-A :: CD4 holds 'high'"):
        read(pd.DataFrame(rows[1:], columns=rows[0]))


def test_a_column_that_starts_empty_is_still_a_channel(tmp_path, length):
    rows = [
        ["a", "late"],
        *([value, "" if row < 55 else 2.5] for row, value in enumerate(VALUES[:, 0].tolist() * 3)),
    ]
    assert read(save(rows, tmp_path, "decimal commas")).values[-1].tolist() == [VALUES[-1, 0], 2.5]


def test_points_group_thousands_where_commas_are_decimal(tmp_path, length):
    rows = [["a", "b"], *[[0.5, "987"]] * 200, [0.5, "1.234"]]
    assert read(save(rows, tmp_path, "decimal commas")).values[-1].tolist() == [0.5, 1234]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "1.5,2.5\n3.5,4.5\n", "where channel names should be"),
        ("t.csv", "829,990\n145,976\n", "where channel names should be"),
        ("t.csv", "1.5,2.5,tumour\n3.5,4.5,normal\n", "where channel names should be"),
        ("t.csv", "a,b\n", "no events"),
        ("t.csv", "a,b\nx,y\n", "no column of numbers"),
        ("t.parquet", "a,b\n1,2\n", "t.parquet cannot be read"),
        ("t.h5ad", "a,b\n1,2\n", "t.h5ad cannot be read"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(CytoruleError, match=message):
        read(tmp_path / name)


def test_a_damaged_parquet_file(tmp_path):
    content = FRAME.to_parquet()
    (tmp_path / "t.parquet").write_bytes(content[:4] + bytes(40) + content[44:])
    with pytest.raises(CytoruleError, match=r"t\.parquet cannot be read"):
        read(tmp_path / "t.parquet").rows(0, 1)


def test_padding_with_nul(tmp_path, length):
    path = save(ROWS, tmp_path, "decimal commas")
    path.write_bytes(path.read_bytes().replace(b"normal", b"normal\0", 2))
    check(read(path))


def test_text_stays_text_in_a_csv_copy(tmp_path, length):
    rows = [
        ["a", "=b", "note"],
        *[[600.5, "-1.50", "007"]] * 60,
        [600.5, "-2", "=1+1"],
        [600.5, "3", 'x,"y"'],
    ]
    rows += [[600.5, "4", "'=2"], [600.5, "5", "-"]]
    with scored(read(save(rows, tmp_path, "clean")), tmp_path).open(newline="") as stream:
        copy = list(csv.reader(stream))
    assert copy[0] == ["a", "'=b", "note", "score", "keep"]
    assert copy[1] == ["600.5", "-1.50", "007", str(600.5 / 7), "1"]
    assert [row[2] for row in copy[-4:]] == ["'=1+1", 'x,"y"', "'=2", "-"]


def test_text_stays_text_in_a_workbook_copy(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "note"], [1.5, "=1+1"], [None, "{=A1}"], [2.5, "007"]):
        book.active.append(row)
    book.active["B2"].data_type = "s"
    book.save(tmp_path / "t.xlsx")
    copy = openpyxl.load_workbook(scored(read(tmp_path / "t.xlsx"), tmp_path)).active
    assert [(cell.value, cell.data_type) for cell in copy["B"][1:]] == [
        ("=1+1", "s"),
        ("{=A1}", "s"),
        ("007", "s"),
    ]
    assert copy["C3"].value is None


def test_spellings_of_a_label_are_merged():
    names, codes = coded([" t  CELL", "T cell", "T cell", "CD4-", "CD4+", None])
    assert (names, codes.tolist()) == (["", "CD4+", "CD4-", "T cell"], [3, 3, 3, 2, 1, 0])
    assert merged(np.array([1, 0, np.nan], np.float32)).tolist() == ["1", "0", ""]


def test_no_slow_imports(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    script = f"""
import sys, cytorule
from pathlib import Path
from cytorule.io.tables.grid import pages
path = Path({str(save(ROWS[:9], tmp_path, "clean"))!r})
pages(path)  # as a sample sheet is read
assert not {{"polars", "pyarrow", "openpyxl", "numba"}} & set(sys.modules)
cytorule.read(path).text["label"]
assert not {{"pyarrow", "openpyxl", "numba"}} & set(sys.modules)
sample = cytorule.read({str(tmp_path / "t.parquet")!r})
sample.values, sample.text["label"]
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_parquet_numbers_stored_as_text_after_missing_ones(tmp_path):
    pl.DataFrame({"a": np.arange(601.0), "b": [None] * 600 + ["2.5"]}).write_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").values[-1].tolist() == [600, 2.5]
