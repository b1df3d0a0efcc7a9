import flowio
import numpy as np
import pytest
from fcs_bytes import fcs_bytes
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cytorule
from cytorule.data.sample import Channel
from cytorule.io.copies import write_with
from cytorule.io.fcs.writer import write_fcs

VALUES = np.array([[1, 2], [300, 400], [1023, 0]], "<u2")


def test_nothing_is_left_of_a_longer_file(tmp_path):
    (tmp_path / "old.fcs").write_bytes(b"x" * 10_000)
    for name in ("old.fcs", "new.fcs"):
        write_fcs(tmp_path / name, [Channel("A"), Channel("B")], VALUES)
    assert (tmp_path / "old.fcs").read_bytes() == (tmp_path / "new.fcs").read_bytes()


words = st.text(st.characters(exclude_categories=("C", "Z")), min_size=1, max_size=8)


@given(
    values=arrays(st.sampled_from([np.float32, np.float64]), st.tuples(st.integers(0, 9), st.just(2))),
    labels=st.tuples(words, words),
    note=words,
)
def test_round_trip(tmp_path_factory, values, labels, note):
    path = tmp_path_factory.getbasetemp() / "round.fcs"
    write_fcs(path, [Channel("A", labels[0]), Channel("B", labels[1])], values, keywords={"$COM": note})
    sample = cytorule.read(path)
    np.testing.assert_array_equal(sample.values, values, strict=True)
    assert tuple(channel.label for channel in sample.channels) == labels
    assert (sample.keywords["$COM"], sample.repairs) == (note, ())


def test_copies_of_instrument_files_are_whole_and_flowio_reads_them(data, tmp_path):
    for source in sorted((data / "fcs").glob("*.[fl][cm][sd]")):
        sample = cytorule.read(source)
        write_with(sample, tmp_path / "copy.fcs", ["keep"], lambda block: np.ones((len(block), 1)))
        copy = cytorule.read(tmp_path / "copy.fcs")
        np.testing.assert_array_equal(copy.values[:, :-1], sample.values)
        assert [c.title for c in copy.channels] == [*(c.title for c in sample.channels), "keep"]
        assert copy.instrument == sample.instrument
        if sample.spillover:
            assert copy.spillover.channels == sample.spillover.channels
            np.testing.assert_array_equal(copy.spillover.matrix, sample.spillover.matrix)
        np.testing.assert_array_equal(flowio.FlowData(tmp_path / "copy.fcs").as_array(), copy.values)


@pytest.mark.parametrize("block_values", [2, 14, 2**19])
def test_copy_does_not_depend_on_block_size_and_replaces_its_own_columns(
    read, tmp_path, monkeypatch, block_values
):
    monkeypatch.setattr("cytorule.data.sample.BLOCK_VALUES", block_values)
    values = np.random.default_rng(0).normal(size=(50, 2)).astype("<f4")
    sample = read(fcs_bytes(values, names=("keep", "B")))

    def decide(block):
        return np.column_stack([2 * block[:, 1], block[:, 1] > 0])

    write_with(sample, tmp_path / "kept.fcs", ["score", "keep"], decide, only="keep")
    kept = values[values[:, 1] > 0, 1]
    assert cytorule.read(tmp_path / "kept.fcs").values.tolist() == [[1, value, 2 * value] for value in kept]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_file_with_no_events_is_valid(tmp_path, dtype):
    write_fcs(tmp_path / "none.fcs", [Channel("A"), Channel("B")], np.empty((0, 2), dtype))
    assert len(flowio.FlowData(tmp_path / "none.fcs").events) == 0
    sample = cytorule.read(tmp_path / "none.fcs")
    assert (sample.events, sample.repairs) == (0, ())


@pytest.mark.parametrize(
    ("stated", "written"),
    [
        ("23-Aug-02", "23-Aug-2002"),
        ("11-Jun-98", "11-Jun-1998"),
        ("2013-Jul-19", "19-Jul-2013"),
        ("8 June 2010", "08-Jun-2010"),
        ("2024-03-07", "07-MAR-2024"),
        ("28-FEB-2013", "28-FEB-2013"),
        ("03-07-2024", None),
    ],
)
def test_dates_are_written_as_fcs_3_1_requires(tmp_path, stated, written):
    write_fcs(tmp_path / "t.fcs", [Channel("A")], np.ones((1, 1)), keywords={"$DATE": stated})
    keywords = cytorule.read(tmp_path / "t.fcs").keywords
    assert (keywords.get("$DATE"), keywords.get("ORIGINAL DATE")) == (written, None if written else stated)
