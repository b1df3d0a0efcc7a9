"""Tables are judged by a runtime written from docs/reference/lookup-tables.md alone, and against the
models they come from."""

import json
import math
import struct
import zlib
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fcs_bytes import fcs_bytes
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import cytorule
from cytorule import CytoruleError, cells
from cytorule.cells.commands.export.checks import BoundModel
from cytorule.cells.commands.export.lut.compiler import compile_lut
from cytorule.cells.commands.export.lut.table import loads
from cytorule.cells.rules import LinearRule
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Axis, Ratio, Signal
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Polygon
from cytorule.gating.population import Gate
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

NAMES = ("FSC-A", "FL1-A", "FL2-A")
SPILL = Spillover(NAMES[1:], np.array([[1, 0.3], [0.12, 1]]))
LOG = {"range": 1024, "integer": True, "decades": 4, "offset": 1}
# How an instrument describes its channels and stores them, its usual brightness, and its spillover.
INSTRUMENTS = {
    "10-bit log": (LOG, "u2", 100, None),
    "14-bit with gain": ({"range": 2**14, "integer": True, "gain": 3}, "i2", 300, None),
    "18-bit": ({"range": 2**18, "integer": True}, "i4", 5000, None),
    "24-bit compensated": ({"range": 2**24, "integer": True}, "i4", 20_000, SPILL),
    "32-bit": ({"range": 2**32, "integer": True}, "u4", 1e8, None),
    "float": ({"range": 262144}, "f4", 500, None),
    "float compensated": ({"range": 262144, "gain": 1.7}, "f4", 500, SPILL),
    "small doubles": ({}, "f8", 1e-3, None),
}


def documented(document):
    """Return the function that decides one event, by docs/reference/lookup-tables.md and with nothing of cytorule's."""
    assert document[:8] == b"CYTO-LUT"
    assert struct.unpack("<I", document[-4:]) == (zlib.crc32(document[:-4]),)
    version, length = struct.unpack("<II", document[8:16])
    assert (version, length % 4) == (1, 0)
    header, body = json.loads(document[16 : 16 + length]), document[16 + length : -4]
    entries = struct.unpack(f"<{len(body) // 4}i", body)

    def slot(axis):
        drop = max(0, abs(axis).bit_length() - 11) if header["compressed"] else 0
        return (1024 * drop + (abs(axis) >> drop)) * (-1 if axis < 0 else 1)

    def keeps(event):
        codes = []
        for value, item in zip(event, header["inputs"], strict=True):
            scaled = value * 2.0 ** item["exponent"]
            if not abs(scaled) < 2 ** item["bits"] or (item["whole"] and value < 0):
                return False
            codes.append(math.trunc(scaled))
        axes = [
            sum(m * code for m, code in zip(row, codes, strict=True)) >> 31 for row in header["matrix"]
        ] or codes
        return all(
            sum(entries[term["zero"] + slot(axes[term["axis"]])] for term in condition["terms"])
            > condition["threshold"]
            for condition in header["conditions"]
        )

    return keeps


def stored_events(instrument, shift, count=3000, seed=0):
    description, dtype, usual, spillover = INSTRUMENTS[instrument]
    rng = np.random.default_rng([seed, shift > 0])
    z = (
        0.6 * rng.normal(size=(count, 3))
        + 0.4 * rng.normal(size=(count, 1))
        + shift * np.array([0.4, 0.7, -0.7])
    )
    values = usual * (np.exp(z) + 0.2 * rng.normal(size=z.shape))
    values[:, 1:] = values[:, 1:] @ (spillover.matrix if spillover else np.eye(2))
    if description is LOG:
        values = 256 * np.log10(values.clip(1))
    return (values.clip(0, description["range"] - 1) if "integer" in description else values).astype(dtype)


def sample_of(instrument, stored):
    description, dtype, _, spillover = INSTRUMENTS[instrument]
    channels = tuple(Channel(name, **description) for name in NAMES)
    values = channels[0].scale_values(stored).astype("f4" if dtype == "f4" else "f8")
    return Sample("tube", channels, len(values), lambda start, stop: values[start:stop], spillover=spillover)


@cache
def fitted(instrument, method):
    tubes = {
        name: [sample_of(instrument, stored_events(instrument, s, 1000))] for name, s in (("a", 1), ("b", 0))
    }
    return cells.fit(classes=tubes, keep=["a"], method=method, max_leak=0.2).model


def compared(model, instrument, stored):
    """Return the events that the model and its table keep, once every runtime has agreed on the latter."""
    sample = sample_of(instrument, stored)
    document = compile_lut(model, sample).dumps()
    table = loads(document, "table")
    block = stored[:, [NAMES.index(name) for name in table.channels]]
    kept = table.decide(block)
    np.testing.assert_array_equal(table.decide(block.astype(np.float64)), kept)
    for keeps in (documented(document), table.keeps):
        assert [keeps(event) for event in block[:400].tolist()] == kept[:400].tolist()
    return BoundModel(model, sample).keeps(sample.values), kept


@pytest.mark.parametrize("method", ["lda", "gates"])
@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_a_table_keeps_nearly_all_that_its_model_keeps_and_nothing_else(instrument, method):
    model = fitted(instrument, method)
    # The unwanted training events are among these, so one lies exactly on the cutoff.
    stored = np.concatenate(
        [stored_events(instrument, 0, 1000), stored_events(instrument, 1, 30_000, seed=1)]
    )
    exact, kept = compared(model, instrument, stored)
    assert 0.3 < exact.mean() < 0.95
    assert not (kept & ~exact).any()
    assert (exact & ~kept).sum() <= (2 if INSTRUMENTS[instrument][1] in ("u2", "i2") else 0.002 * exact.sum())


@pytest.mark.parametrize(
    "instrument", ["18-bit", "24-bit compensated", "32-bit", "float", "float compensated"]
)
@pytest.mark.parametrize("scale", [Linear, Log, Arcsinh, Logicle])
def test_no_event_just_under_the_cutoff_gets_through(instrument, scale):
    """Each event in turn sets the cutoff. With one channel, no other's rounding can hide a fault."""
    model, usual = fitted(instrument, "lda"), INSTRUMENTS[instrument][2]
    scale = {Linear: Linear(), Logicle: Logicle(100 * usual, 1)}.get(scale) or scale(usual / 100)
    pre = replace(model.preprocessing, scales=(scale,) * 3)
    marks = scale.forward(np.full_like(model.reference.landmarks, 10 * usual))
    model = replace(model, preprocessing=pre, reference=replace(model.reference, landmarks=marks))
    stored = stored_events(instrument, 0, 200)
    sample = sample_of(instrument, stored)
    for sign, event in ((1, np.abs(stored[:, 1]).argmin()), (-1, 1)):
        rule = LinearRule(np.array([0.0, sign, 0]), 0.0)
        scores = rule.score(pre.apply(sample))
        kept = compile_lut(replace(model, rule=rule).with_cutoff(scores[event]), sample).decide(stored)
        assert not kept[scores <= scores[event]].any()
        assert (scores > scores[event]).sum() - kept.sum() <= 1


@pytest.mark.parametrize(
    "instrument", ["10-bit log", "14-bit with gain", "18-bit", "float", "float compensated"]
)
def test_every_bit_pattern_is_decided_as_documented(instrument):
    """Among them are NaN, infinity, subnormals, negative numbers and all that is out of range."""
    model, rng = fitted(instrument, "lda"), np.random.default_rng(0)
    stored = stored_events(instrument, 1, 1500)
    sample = sample_of(instrument, stored)
    table = compile_lut(model, sample)
    noise = np.frombuffer(rng.bytes(stored.nbytes), stored.dtype).reshape(stored.shape)
    if stored.dtype.kind == "f":
        edge = np.float32(table.header.inputs[0].limits[2])
        specials = [np.nan, np.inf, -np.inf, -0.0, 1e-44, edge, -edge, np.nextafter(edge, np.float32(0))]
        noise = np.where(rng.random(noise.shape) < 0.3, rng.choice(np.float32(specials), noise.shape), noise)
    else:
        noise = noise >> rng.integers(0, 8 * stored.itemsize, noise.shape).astype(stored.dtype)
    events = np.where(rng.random(stored.shape) < 0.3, noise, stored)
    kept = table.decide(events)
    with np.errstate(all="ignore"):
        assert kept.tolist() == list(map(documented(table.dumps()), events.tolist()))
        hostile = sample_of(instrument, events)
    assert kept.tolist() == [table.keeps(event) for event in events]
    assert kept.sum() > 300
    assert not (kept & ~BoundModel(model, hostile).keeps(hostile.values)).any()


def test_values_that_are_already_logarithms_get_even_steps():
    """The classes differ only across a narrow ridge, as between the area and the height of a pulse."""
    rng = np.random.default_rng(0)
    good, bad = (rng.normal(8, 0.5, (5000, 1)) + rng.normal([gap, 0], 0.02, (5000, 2)) for gap in (0.03, 0))
    model = cells.fit(classes={"a": [good], "b": [bad]}, keep=["a"], method="lda", transform="none").model
    export = cells.export(model, to="lut", sample=good)
    assert export.checks[0].gained == 0 and export.checks[0].lost < 0.015 * export.checks[0].kept
    assert list(map(documented(export.document), good[:300].tolist())) == (
        loads(export.document, "table").decide(good[:300]).tolist()
    )


@pytest.mark.parametrize("width", [4, 5, 9])
def test_a_matrix_of_any_width_is_applied_as_documented(width):
    rng, names = np.random.default_rng(width), tuple(f"FL{n}-A" for n in range(width))
    good, bad = (
        pd.DataFrame(300 * np.exp(rng.normal(shift, 1, (300, width))), columns=names) for shift in (0.5, 0)
    )
    matrix = Spillover(names, np.eye(width) + 0.1 * rng.random((width, width)))
    model = cells.fit(classes={"a": [good], "b": [bad]}, keep=["a"], method="lda", compensation=matrix).model
    export = cells.export(model, to="lut", sample=good)
    kept = loads(export.document, "table").decide(good.to_numpy())
    assert kept.tolist() == list(map(documented(export.document), good.to_numpy().tolist()))
    assert export.checks[0].lost <= 2 < kept.sum()


SCATTER, GREEN = Axis(Signal("FSC-A")), Axis(Signal("FL1-A", "file"), Arcsinh(150), low=0.0)
DENTED = np.array([[200, 0.5], [900, 1.8], [1500, 0.8], [1500, 3.5], [800, 2.8], [200, 3.2]])
REGIONS = {
    "rectangle": Box((SCATTER, Axis(GREEN.source)), (300, None), (1200, 900)),
    "dented polygon": Polygon((SCATTER, GREEN), DENTED),
    "dented the other way": Polygon((GREEN, SCATTER), DENTED[::-1, ::-1]),
    "ellipse": Ellipsoid((SCATTER, GREEN), np.array([600, 2.2]), np.array([[9e4, 90], [90, 0.4]]), 2),
}


@pytest.mark.parametrize("region", REGIONS)
def test_a_parent_gate_is_compiled_too(region):
    bright = Gate("bright", Box((Axis(Signal("FL2-A")),), (300,), (None,)))
    both = Gate("both", Boolean("and", ((0, False), (1, False))))
    parent = Population((bright, Gate("cells", REGIONS[region]), both))
    model, stored = fitted("float compensated", "gates"), stored_events("float compensated", 1, 30_000)
    exact, kept = compared(replace(model, parent=parent), "float compensated", stored)
    assert 3000 < exact.sum() < 0.8 * compared(model, "float compensated", stored)[0].sum()
    assert not (kept & ~exact).any()
    assert (exact & ~kept).sum() < 0.01 * exact.sum()  # each side of each gate rounds off about 0.1%


STAR = np.array([[np.cos(0.8 * np.pi * k), np.sin(0.8 * np.pi * k)] for k in range(5)])
RANGE = Gate("first", REGIONS["rectangle"])


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (Gate("odd", Polygon((SCATTER, GREEN), STAR)), "crosses itself"),
        (
            Gate("odd", Polygon((SCATTER, GREEN), np.array([[0.0, 0], [1, 1], [1, 0], [0, 1]]))),
            "crosses itself",
        ),
        (Gate("odd", REGIONS["ellipse"], outside=True), "outside"),
        (Gate("odd", Boolean("and", ((0, True),))), "OR or NOT"),
        (Gate("odd", Box((Axis(Ratio(Signal("FSC-A"), Signal("FL1-A"), 1, 0, 0)),), (0,), (1,))), "ratio"),
    ],
)
def test_other_parent_gates_are_refused_by_name_with_the_routes(gate, words):
    model = replace(fitted("float", "lda"), parent=Population((RANGE, gate)))
    with pytest.raises(CytoruleError, match=f"'odd' .*{words}.*to='gatingml'.*cells.apply"):
        compile_lut(model, sample_of("float", stored_events("float", 0)))


def test_what_no_table_can_hold_is_refused():
    with pytest.raises(CytoruleError, match=r"qda rule.*method='gates'"):
        compile_lut(fitted("float", "qda"))
    with pytest.raises(CytoruleError, match=r"compensates its files.*`sample`"):
        compile_lut(fitted("float compensated", "lda"))
    model = fitted("10-bit log", "lda")
    model = replace(model, preprocessing=replace(model.preprocessing, compensation=SPILL))
    with pytest.raises(CytoruleError, match="log-amplified FL1-A, FL2-A"):
        compile_lut(model, sample_of("10-bit log", stored_events("10-bit log", 0)))


def test_the_command_writes_a_table_that_decides_a_file_as_it_reports(cli, tmp_path):
    model, stored = fitted("10-bit log", "gates"), stored_events("10-bit log", 1, seed=2)
    amplifiers = {f"$P{n}E": "4,1" for n in (1, 2, 3)}
    file, out = tmp_path / "tube.fcs", tmp_path / "rule.lut"
    file.write_bytes(fcs_bytes(stored[:, ::-1].astype("<u2"), names=NAMES[::-1], keywords=amplifiers))
    cytorule.save(model, tmp_path / "model.json")
    sample = cytorule.read(file)
    exact = BoundModel(model, sample).keeps(sample.values)
    for options in ((), ("--sample", file)):
        result = cli(
            "cells", "export", tmp_path / "model.json", "--to", "lut", "--out", out, "--json", *options
        )
        table = cells.load_lut(out)
        kept = np.concatenate(list(map(table.bind(sample), sample.blocks())))
        np.testing.assert_array_equal(kept, table.decide(stored[:, [NAMES.index(n) for n in table.channels]]))
    check = result.json["checks"][0]
    assert (check["kept"], check["lost"], check["gained"]) == (exact.sum(), (exact & ~kept).sum(), 0)


@pytest.fixture(scope="module")
def small():
    return compile_lut(fitted("10-bit log", "lda"))


def test_any_layout_of_numbers_is_decided_alike(small):
    stored = stored_events("10-bit log", 1, 700)
    kept = small.decide(stored)
    for same in (stored.tolist(), stored.astype(">u2"), np.asfortranarray(stored), stored.astype(np.float16)):
        np.testing.assert_array_equal(small.decide(same), kept)
    assert [small.keeps(tuple(event)) for event in stored] == kept.tolist()
    assert small.decide(stored[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("call", "events", "words"),
    [
        ("keeps", [1, 2], "needs 3 values"),
        ("keeps", np.ones((1, 3)), "needs 3 values"),
        ("decide", np.ones((3, 4)), "needs 3 values"),
        ("decide", [1, 2, 3], "needs 3 values"),
        ("keeps", ["a", 2, 3], "decides numbers"),
        ("keeps", [1.5, 2, 3], "whole numbers"),
        ("decide", np.full((300, 3), 20.5, np.float32), "whole numbers"),
        ("decide", pd.DataFrame(np.ones((2, 3))), "by name"),
    ],
)
def test_events_of_the_wrong_kind_are_refused(small, call, events, words):
    with pytest.raises(CytoruleError, match=words):
        getattr(small, call)(events)


def test_a_file_that_is_compensated_already_is_not_compensated_again():
    sample = sample_of("float compensated", stored_events("float compensated", 0))
    table = compile_lut(fitted("float compensated", "lda"), sample)
    frame = pd.DataFrame(sample.values, columns=["FSC-A", "Comp-FL1-A", "Comp-FL2-A"])
    with pytest.raises(CytoruleError, match="one is compensated"):
        table.bind(cytorule.read(frame))


@given(st.data())
def test_a_damaged_file_is_refused(small, data):
    document = small.dumps()
    place, bit = data.draw(st.integers(0, len(document) - 1)), data.draw(st.integers(0, 7))
    flipped = document[:place] + bytes([document[place] ^ 1 << bit]) + document[place + 1 :]
    for damaged in (flipped, document[:place], document + b"\n"):
        with pytest.raises(CytoruleError, match=r"rule\.lut is not a usable look-up table"):
            loads(damaged, "rule.lut")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"zero":0', '"zero":-1'),
        ('"zero":2048', '"zero":2049'),
        ('"axis":2', '"axis":3'),
        ('"axis":2', '"axis":-1'),
        ('"bits":10', '"bits":31'),
        ('"bits":10', '"bits":12'),
        ('"whole":true', '"whole":false'),
        ('"exponent":0', '"exponent":9999'),
        ('"matrix":[]', '"matrix":[[1,2,3],[1,2,3],[1,2,3]]'),
        ('"matrix":[]', '"matrix":[[1]]'),
        ('"threshold":', '"threshold":100000000000000000000000,"was":'),
        ('"conditions":', '"conditions":[],"was":'),
        ('"inputs":', '"inputs":[],"was":'),
        ("{", "["),
    ],
)
def test_a_wrong_header_under_a_right_checksum_is_refused(small, old, new):
    document = small.dumps()
    end = 16 + int.from_bytes(document[12:16], "little")
    assert old.encode() in document[16:end]
    header = document[16:end].replace(old.encode(), new.encode())
    body = document[:12] + struct.pack("<I", len(header)) + header + document[end:-4]
    with pytest.raises(CytoruleError, match="not a usable look-up table"):
        loads(body + struct.pack("<I", zlib.crc32(body)), "table")


def test_other_files_are_refused(small, tmp_path):
    newer = small.dumps()[:-4].replace(b"LUT\x01", b"LUT\x02", 1)
    (tmp_path / "newer").write_bytes(newer + struct.pack("<I", zlib.crc32(newer)))
    (tmp_path / "text").write_text("{}")
    for name, words in (("newer", "format 2"), ("text", "does not begin"), ("absent", "no file")):
        with pytest.raises(CytoruleError, match=words):
            cells.load_lut(tmp_path / name)
