import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytorule import CytoruleError
from cytorule.io.outputs import Outputs, csv_bytes, distinct_names
from cytorule.wording import as_text, from_text


def any_file(path):
    return True


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_leaves_earlier_results_and_nothing_else(tmp_path, failure):
    (tmp_path / "model.json").write_text("earlier")
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(type(failure)), Outputs(folder, "cells fit") as outputs:
            outputs.draft("model.json", any_file).write_text("half")
            raise failure
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.json": "earlier"}


@pytest.mark.parametrize("name", ["tube.fcs", "link.fcs", "../escape", "..", "/absolute", ""])
def test_outputs_stay_in_their_folder_and_off_the_inputs(tmp_path, name):
    (tmp_path / "tube.fcs").write_text("measured")
    (tmp_path / "link.fcs").hardlink_to(tmp_path / "tube.fcs")
    with (
        pytest.raises(CytoruleError),
        Outputs(tmp_path, "cells fit", inputs=[tmp_path / "tube.fcs"]) as outputs,
    ):
        outputs.draft(name, any_file)


def test_repeated_names_are_numbered():
    names = distinct_names(["a.fcs", "A.fcs", "a-2.fcs", "summary.csv"], taken=["summary.csv"])
    assert names == ["a.fcs", "A-3.fcs", "a-2.fcs", "summary-2.csv"]


@given(st.text("=+-@' a", max_size=4))
def test_text_is_no_formula_and_reads_back(text):
    assert not as_text(text).lstrip().startswith(("=", "+", "-", "@"))
    assert from_text(as_text(text)) == text


def test_numbers_stay_numbers():
    text = csv_bytes([["=1+1", -1.5, None, "µ"]]).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text))) == [["'=1+1", "-1.5", "", "µ"]]


@pytest.mark.parametrize("locked", ["summary.csv", "tube.fcs"])
def test_a_file_that_excel_holds_open_leaves_every_earlier_result(tmp_path, monkeypatch, locked):
    names = ["tube.fcs", "summary.csv"]
    for name in names:
        (tmp_path / name).write_text("earlier")
    rename = Path.replace

    def as_on_windows(source, target):
        if locked in (source.name, target.name):
            raise PermissionError(13, "Access is denied", str(source))
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(CytoruleError, match=f"Close {locked}"), Outputs(tmp_path, "cells apply") as outputs:
        for name in ["new.fcs", *names]:
            outputs.draft(name, any_file).write_text("later")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "earlier")


def test_a_failure_among_the_renames_puts_the_earlier_results_back(tmp_path, monkeypatch):
    (tmp_path / "first.csv").write_text("earlier")
    rename = Path.replace

    def interrupted(source, target):
        if target.name == "last.csv":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), Outputs(tmp_path, "cells apply") as outputs:
        for name in ("first.csv", "second.csv", "last.csv"):
            outputs.draft(name, any_file).write_text("later")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first.csv": "earlier"}
