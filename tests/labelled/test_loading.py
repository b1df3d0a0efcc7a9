"""Which class and which donor each event gets."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cytorule import CytoruleError
from cytorule.cells.loading import load_cells
from cytorule.labelled.loading import load
from cytorule.labelled.source import Source

ROWS = [f"{kind}{donor}.csv,D{donor}" for kind in ("stim", "ref") for donor in (1, 2)]


def loaded_from(**options):
    return load(Source(**options))


def events(seed=0, **columns):
    values = np.random.default_rng(seed).normal(size=(120, 2))
    return pd.DataFrame(values, columns=["CD4", "CD8"]).assign(**columns)


@pytest.fixture
def classes(tmp_path):
    for seed, row in enumerate(ROWS):
        events(seed).to_csv(tmp_path / row.split(",")[0], index=False)
    return {kind: sorted(tmp_path.glob(f"{kind}*")) for kind in ("stim", "ref")}


def sheet(folder, *lines):
    (folder / "donors.csv").write_text("\n".join(lines))
    return folder / "donors.csv"


@pytest.mark.parametrize("headings", ["file,subject", "File name,Donor ID"])
def test_a_sheet_keeps_the_tubes_of_a_donor_together(classes, tmp_path, headings):
    path = sheet(tmp_path, headings, *ROWS)
    frame = pd.DataFrame({"file": classes["stim"] + classes["ref"], "patient": ["D1", "D2"] * 2})
    for group in (frame, str(path), path):
        loaded = loaded_from(classes=classes, group=group)
        assert loaded.events.samples == ("D1", "D2") and (loaded.events.totals == 120).all()
        assert not loaded.findings
    assert path in loaded.inputs


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["file,subject", *ROWS[:3]], r"no subject for ref2\.csv"),
        (["file,subject", *ROWS[:3], "ref2.csv,"], r"no subject for ref2\.csv"),
        (["file,subject", *ROWS, "ref2.csv,D1"], "more than once"),
        (["file,who", *ROWS], "no column 'subject'"),
    ],
)
def test_a_sheet_must_give_each_file_one_donor(classes, tmp_path, lines, message):
    with pytest.raises(CytoruleError, match=message):
        loaded_from(classes=classes, group=sheet(tmp_path, *lines))


def test_files_that_are_taken_as_donors_are_said_to_be(classes):
    assert "taken as 4 separate donors" in loaded_from(classes=classes).findings[0].message
    assert not loaded_from(classes=classes, group="none").findings


@pytest.mark.parametrize(
    ("columns", "group", "named"),
    [
        (["SampleID"], None, ["SampleID"]),
        (["sample", "donor_id"], None, ["donor_id"]),
        (["sample", "subject"], "sample", ["subject"]),
        (["sample", "subject"], "Subject", []),
        (["sample", "subject"], "none", []),
    ],
)
def test_an_unused_column_of_donors_is_named(columns, group, named):
    data = events(label=["a", "b"] * 60, **dict.fromkeys(columns, np.repeat(["x", "y"], 60)))
    assert [found.channel for found in loaded_from(data=data, label="label", group=group).findings] == named


@pytest.mark.parametrize(
    "kind", [np.array, set, pd.Series, pl.Series, iter, lambda x: dict.fromkeys(x).keys()]
)
def test_names_may_come_in_any_collection(kind):
    data = events(label=["a", "b", "c"] * 40)
    source = Source(data=data, label="label", channels=kind(["CD4", "CD8"]))
    loaded, wanted = load_cells(source, keep=kind(["a", "c"]), purge=(), seed=0)
    assert wanted.tolist() == [True, False, True]
    assert loaded.preprocessing.names == ("CD4", "CD8")


@pytest.mark.parametrize("kind", [pl.LazyFrame, pa.table])
def test_lazy_and_arrow_frames_are_read(kind):
    data = kind(events(label=["a", "b"] * 60).to_dict("list"))
    assert loaded_from(data=data, label="label", channels="CD4").events.values.shape == (120, 1)
