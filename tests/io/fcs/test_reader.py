import json
import sys

import numpy as np
import pytest
from fcs_bytes import fcs_bytes

import cytorule
from cytorule import CytoruleError
from cytorule.io.copies import write_with
from cytorule.io.fcs.text_segment import MAX_TEXT_BYTES

VALUES = np.array([[1, 2], [300, 400], [1023, 0]], "<u2")


def test_instrument_files_match_their_known_contents(data, cli):
    expected = json.loads((data / "fcs/expected.json").read_text())["files"]
    assert len(expected) == 32
    for name, datasets in expected.items():
        for number, known in enumerate(datasets, 1):
            found = cli("inspect", data / "fcs" / name, "--dataset", number, "--json").json
            column = {
                key: [channel[key] for channel in found["channels"]] for key in ("name", "label", "mean")
            }
            assert (found["version"], found["events"]) == (known["version"], known["events"]), name
            assert (column["name"], column["label"]) == (known["names"], known["labels"]), name
            assert column["mean"] == pytest.approx(known["scale_mean"], rel=1e-7), name
            assert (found["spillover"] is not None) == known["has_spillover"], name
            assert found["datasets"] == len(datasets)


def test_rare_encodings(data):
    folder = data / "fcs/synthetic"
    known = np.loadtxt(folder / "values.csv", delimiter=",")
    for name in ("ascii-fixed", "byteord-3412", "fcs32-mixed-types"):
        np.testing.assert_array_equal(cytorule.read(folder / f"{name}.fcs").values, known)
    assert cytorule.read(folder / "zero-events.fcs").values.shape == (0, 3)


@pytest.mark.parametrize(
    "fault",
    [
        {"header": (2048, 2060), "keywords": {"$ENDDATA": 2060}},
        {"header": ("", "")},
        {"header": (0, 0)},
        {"header": (99999999, 99999999)},
        {"header": (2048, 99999999), "keywords": {"$BEGINDATA": None, "$ENDDATA": None}},
        {"header": (2040, 2059)},
        {"keywords": {"$BEGINDATA": 2040, "$ENDDATA": 2051}},
        {"keywords": {"$TOT": None}, "version": "2.0"},
        {"keywords": {"$P1S": "", "$P2S": "", "NOTE": ""}},
        {"keywords": {"$PAR": None, "  $par": " 2 "}},
        {"keywords": {"$OP": "Jos\udce9"}},
        {"keywords": {"$P1G": 0, "$P2G": "n.a."}},
        {"keywords": {"$P1B": 10, "$P2B": 10}},
        {"keywords": {"$NEXTDATA": 10**6}},
        {"keywords": {"$BEGINSTEXT": 2048, "$ENDSTEXT": 10**30}},
        {"tail": ""},
        {"tail": "//"},
        {"tail": "/ \0\0  "},
    ],
)
def test_faults_that_change_nothing(read, fault):
    sample = read(fcs_bytes(VALUES, **fault))
    assert [(c.name, c.label) for c in sample.channels] == [("A", ""), ("B", "")]
    np.testing.assert_array_equal(sample.values, VALUES)


@pytest.mark.parametrize(("written", "label"), [("530//30", "530/30"), ("530/30", "530/30"), ("//x", "/x")])
def test_a_delimiter_in_a_value_never_shifts_names(read, written, label):
    sample = read(fcs_bytes(VALUES, keywords={"$P1S": written, "$P2S": ""}))
    assert [(c.name, c.label) for c in sample.channels] == [("A", label), ("B", "")]


def test_integers_are_masked_and_floats_are_not(read):
    np.testing.assert_array_equal(read(fcs_bytes(VALUES | 0xC000)).values, VALUES)
    floats = np.array([[262143.0, -5.5]], ">f4")
    np.testing.assert_array_equal(read(fcs_bytes(floats, keywords={"$P1E": "4,1"})).values, floats)


@pytest.mark.parametrize(("order", "name"), [("1,2,3,4", "little"), ("4,3,2,1", "big")])
def test_mixed_widths_keep_their_precision(read, order, name):
    row = {1: 200, 2: 60_000, 3: 2**24 - 1, 4: 2**32 - 1}
    keywords = {"$BYTEORD": order} | {f"$P{n}B": 8 * n for n in row} | {f"$P{n}R": 256**n for n in row}
    payload = b"".join(value.to_bytes(size, name) for size, value in row.items())
    sample = read(fcs_bytes(2 * payload, names="ABCD", keywords=keywords, events=2))
    assert sample.values.tolist() == 2 * [[*row.values()]]


def test_18_bits_are_held_in_32(read):
    sample = read(fcs_bytes(VALUES.astype(">u4"), keywords={"$P1B": 18, "$P2B": 18}))
    np.testing.assert_array_equal(sample.values, VALUES)


def test_events_wider_than_described_are_refused(read):
    with pytest.raises(CytoruleError, match="events of 4 bytes, and its data hold 500 events of 6"):
        read(fcs_bytes(np.ones((500, 3), "<u2")))


def test_packed_values_are_refused_as_such(read):
    with pytest.raises(CytoruleError, match="packed across bytes"):
        read(fcs_bytes(bytes(250), keywords={"$P1B": 10, "$P2B": 10}, events=100))


def test_a_copy_has_the_times_of_its_version_and_no_keywords_of_absent_channels(read, tmp_path):
    keywords = {"$BTIM": "10:00:01:30", "$ETIM": "10:02:03", "$P2V": 500, "$P3V": 400, "$P3TYPE": "Time"}
    sample = read(fcs_bytes(VALUES, keywords=keywords))
    write_with(sample, tmp_path / "copy.fcs", ["score"], lambda block: block[:, :1])
    copied = cytorule.read(tmp_path / "copy.fcs").keywords
    assert [copied.get(key) for key in keywords] == ["10:00:01.50", "10:02:03", "500", None, None]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_text_is_refused(tmp_path):
    path = tmp_path / "caf\udce9.fcs"
    path.write_bytes(fcs_bytes(VALUES))
    with pytest.raises(CytoruleError, match=r"caf\ufffd\.fcs is in another encoding"):
        cytorule.read(path)


@pytest.mark.parametrize("extra", [b"/$P1S/CD3/", b"$P1S/CD3/"])
def test_supplemental_text_of_a_second_data_set(read, extra):
    second = fcs_bytes(VALUES, keywords={"$BEGINSTEXT": 2060, "$ENDSTEXT": 2059 + len(extra)}) + extra
    assert (
        read(fcs_bytes(VALUES, keywords={"$NEXTDATA": 2060}) + second, dataset=2).channels[0].label == "CD3"
    )


def test_separated_ascii(read):
    keywords = {"$DATATYPE": "A", "$P1B": "*", "$P2B": "*"}
    sample = read(fcs_bytes(b"1,2\r\n300\t400  1023 0", keywords=keywords, events=3))
    np.testing.assert_array_equal(sample.values, VALUES)


def test_amplifiers_and_time(read):
    keywords = {"$P1E": "4,0", "$P1G": 3, "$P2G": 8, "$P3G": 5, "$TIMESTEP": 0.5}
    sample = read(fcs_bytes(np.array([[512, 16, 10]], "<u2"), names=("A", "B", "Time"), keywords=keywords))
    assert sample.values[0] == pytest.approx([100, 2, 5])
    assert sample.channels[0].ceiling == pytest.approx(10 ** (4 * 1023 / 1024))


def test_second_data_set(read):
    content = fcs_bytes(VALUES, keywords={"$NEXTDATA": 2060}) + fcs_bytes(VALUES[:1], names="CD")
    assert read(content).datasets == 2
    assert read(content, dataset=2).values.tolist() == [[1, 2]]
    with pytest.raises(CytoruleError, match="no data set 3"):
        read(content, dataset=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "FCS header"),
        (fcs_bytes(VALUES)[:100], "truncated"),
        (fcs_bytes(VALUES)[:-3], "need 12 bytes of data and 9 were found"),
        (fcs_bytes(VALUES, keywords={"$BEGINDATA": 2040, "$ENDDATA": 2051})[:-3], "truncated"),
        (fcs_bytes(VALUES, events=10**15), "truncated"),
        (fcs_bytes(VALUES, events=5) + bytes(100), "truncated"),
        (fcs_bytes(VALUES, keywords={"$PAR": 10**9}), "4,096 channels"),
        (fcs_bytes(VALUES, keywords={"$MODE": "U"}), "histograms"),
        (fcs_bytes(VALUES, keywords={"$BYTEORD": "2,1,4,3"}), "byte order"),
        (b"FCS3.0    " + b"%8d%8d" % (58, 58 + MAX_TEXT_BYTES) + b" " * 64, "limit"),
        (fcs_bytes(VALUES, keywords={"$NEXTDATA": 2060}) * 1001, "1,000 data sets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(read, content, message):
    with pytest.raises(CytoruleError, match=message):
        read(content)
