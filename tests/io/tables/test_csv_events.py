"""A text file means the same however long it is."""

import codecs
import random

import numpy as np
import pytest

from cytorule import CytoruleError, read
from cytorule.data.names import text
from cytorule.io.copies import write_with
from cytorule.io.tables import csv_events, csv_file

LABELS = [
    '"T cell"',
    ' "T cell"',
    '"a{d}b"',
    ' "a{d} b"',
    '"x\ny"',
    '5" tube',
    '"say ""a"""',
    "é",
    "T\0",
    "N\0K",
    "",
]
LABELS += ["# 1", "=1+1", "NA", " B ", '"open']
NUMBERS = [
    "",
    "NA",
    "n/a",
    " 3 ",
    '"4"',
    ' "4"',
    "+5",
    "−6",
    "7%",
    "1e3",
    "inf",
    "1\xa0234",
    "8\0",
    "<LOD",
    "1_2",
]
NUMBERS += ['"1,234"', "1.234", '"2,5"', "2.5"]
ROWS = [
    "",
    "  ",
    "{d}{d}",
    "\xa0{d}{d}",
    '""{d}""{d}""',
    "# end",
    "# end{d}{d}",
    "{d}# note{d}",
    "```{d}{d}",
    "1",
]
ROWS += ["1{d}2{d}3{d}", "1{d}2{d}3{d}4", "NA{d}NA{d}NA", "# a{d}1{d}2"]


def scored(sample):
    path = sample.path.with_name("copy.csv")
    write_with(sample, path, ["score"], lambda block: np.full((len(block), 1), 0.5))
    return path


def meaning(sample):
    words = {name: list(map(text, cells)) for name, cells in sample.text.items()}
    return sample.channels, repr(sample.values.tolist()), words


def outcome(path):
    try:
        sample = read(path)
    except CytoruleError:
        return "refused"
    return meaning(sample), scored(sample).read_bytes()[:3] == codecs.BOM_UTF8, meaning(read(scored(sample)))


def table(rng):
    """Plain rows, with a few of the things that people and programs leave in them."""
    delimiter, mark = rng.choice([",.", ";,", ";.", "\t.", "\t,"])
    order, decimals = rng.sample(range(3), 3), rng.choice(["", f"{mark}25", f"{mark}125"])
    late = rng.choice([None, None, None, ("", f"1{mark}5"), ("0", "word{}"), ("01", "{}")])
    rows = [[f"{row}{decimals}", str(-row), "T"] for row in range(1, 121)]
    for row, cells in enumerate(rows if late else ()):
        cells[1] = late[row > 80].format(row)
    for _ in range(rng.randrange(3)):
        rng.choice(rows)[2] = rng.choice(LABELS)
    for _ in range(rng.randrange(3)):
        rng.choice(rows)[rng.randrange(2)] = rng.choice(NUMBERS)
    lines = [delimiter.join(cells[place] for place in order) for cells in [["CD3", "CD4", "label"], *rows]]
    for _ in range(rng.randrange(3)):
        lines.insert(rng.choice([len(lines), rng.randrange(1, len(lines))]), rng.choice(ROWS))
    end = rng.choice(["\n", "\r\n", "\r"])
    content = (end.join(lines) + rng.choice([end, ""])).replace("{d}", delimiter)
    return content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), errors="replace")


@pytest.mark.parametrize("seed", range(150))
def test_a_table_reads_the_same_cell_by_cell_and_in_blocks(tmp_path, monkeypatch, seed):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    path.write_bytes(table(rng))
    with monkeypatch.context() as without_polars:
        without_polars.setattr(csv_events, "_plain_frame", lambda *_: None)
        short = outcome(path)
    monkeypatch.setattr(csv_events, "TOP_BLOCK_SIZE", 100)
    monkeypatch.setattr(csv_events, "HEADING_DEPTH", 8)
    monkeypatch.setattr(csv_file, "BLOCK_SIZE", rng.choice([150, 400, 5000]))
    assert outcome(path) == short


@pytest.fixture(params=[5, 9000])
def events(request, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_SIZE", 20_000)
    return request.param


@pytest.fixture
def saved(tmp_path, events):
    def save(headings, row, last="", encoding="utf-8"):
        (tmp_path / "t.csv").write_text("\n".join([headings, *[row] * events, last]), encoding)
        return read(tmp_path / "t.csv")

    return save


def test_a_space_before_a_quote(saved):
    assert set(saved("A, B, label", '0.5, 0, "T cell"').text["label"]) == {"T cell"}


@pytest.mark.parametrize("last", ["# end,,", ",# end,", "\xa0,,", "```,,"])
def test_a_last_row_that_is_no_event(saved, events, last):
    sample = saved("label,A,B", "T,0.5,1", last)
    assert sample.events == read(scored(sample)).events == events


@pytest.mark.parametrize("label", ["T\0", "T\0\0\0\0\0\0\0", "bébé\0"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_labels_padded_with_nul(saved, label, encoding):
    # These bytes are not told from UTF-16, and must not be misread.
    if (label, encoding) == (
        "bébé\0",
        "cp1252",
    ):
        with pytest.raises(CytoruleError):
            saved("A,B,label", f"0.5,1,{label}", "", encoding)
        return
    assert set(saved("A,B,label", f"0.5,1,{label}", "", encoding).text["label"]) == {label.strip("\0")}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_accent_is_copied_so_that_excel_reads_it(saved, encoding):
    copy = scored(saved("A,label", "0.5,T", "1\xa0234,bébé", encoding)).read_text("utf-8")
    assert copy.startswith("\ufeffA,label") and copy.endswith("1\xa0234,bébé,0.5\n")


@pytest.mark.parametrize(("delimiter", "cell"), [(";", "2.5"), ("\t", "2,5"), (",", '"2,5"')])
def test_a_decimal_mark_that_shows_late(saved, delimiter, cell):
    sample = saved(f"A{delimiter}B", f"10{delimiter}20", f"1{delimiter}{cell}")
    assert read(scored(sample)).values[-1].tolist() == [1, 2.5, 0.5]


@pytest.mark.parametrize(
    ("delimiter", "cell", "message"),
    [
        (";", "1.234", "line {}, column B holds '1.234', and nothing"),
        ("\t", "1,234", "line {}, column B holds '1,234', and nothing"),
        (",", "<LOD", "line {}, column B holds '<LOD'"),
        (",", '"2\n3,4', "line {} opens a quote that is never closed"),
        (";", "2;3", "line {} has 3 cells under 2 headings"),
    ],
)
def test_a_late_fault_is_refused_with_its_line(saved, events, delimiter, cell, message):
    with pytest.raises(CytoruleError, match=message.format(events + 2)):
        saved(f"A{delimiter}B", f"10{delimiter}20", f"1{delimiter}{cell}")


def test_words_after_a_number_make_a_column_of_text(saved):
    sample = saved("A,kind", "0.5,0", "1,blast\n2,=debris")
    assert sample.text["kind"][-3:].tolist() == ["0", "blast", "=debris"]
    assert scored(sample).read_text().endswith("2,'=debris,0.5\n")


@pytest.mark.parametrize("before", ["", "NA", "100"])
def test_codes_that_first_appear_late_stay_codes(saved, before):
    sample = saved("A,tag", f"0.5,{before}", "1,007\n2,012")
    assert [channel.name for channel in sample.channels] == ["A"]
    assert sample.text["tag"][-3:].tolist() == [before, "007", "012"]
    assert scored(sample).read_text().endswith("1,007,0.5\n2,012,0.5\n")


def test_numbers_that_only_start_like_codes_are_numbers(saved):
    assert saved("A,B", "0.5,07", "1,1234").values[-2:].tolist() == [[0.5, 7], [1, 1234]]


def test_a_whole_block_of_blank_lines(saved):
    sample = saved("A,label", "0.5,T", "\n" * 50_000 + "1,B" + "\n" * 50_000)
    assert (sample.values[-2:].tolist(), sample.text["label"][-2:].tolist()) == ([[0.5], [1]], ["T", "B"])
    assert read(scored(sample)).events == sample.events


def test_plain_blocks_are_not_read_cell_by_cell(saved, monkeypatch):
    monkeypatch.delattr(csv_events.CsvEvents, "_interpreted_frame")
    assert saved("A;B;label", '0,5;NA;"T; naive"').values[0, 0] == 0.5
