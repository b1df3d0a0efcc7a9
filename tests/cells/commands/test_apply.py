import csv

import msgspec
import numpy as np
import pandas as pd
import pytest

import cytorule
from cytorule import CytoruleError
from cytorule.cells.rules import LinearRule
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs

MARKERS = ["CD45", "CD34", "CK"]


def events(count, tumour, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(5, 1, (count, 3)) + (rng.random((count, 1)) < tumour) * [-2, 0, 3]
    return pd.DataFrame(values.astype(np.float32), columns=MARKERS)


def save(path, frame):
    path.parent.mkdir(exist_ok=True)
    write_fcs(path, [Channel(name) for name in frame], frame.to_numpy(np.float32))
    return path


@pytest.fixture(scope="module")
def model():
    classes = {"marrow": events(6000, 0, 1), "tumour": events(6000, 1, 2)}
    return cytorule.cells.fit(
        classes=classes, keep="marrow", method="lda", max_leak=0.01, transform="none"
    ).model


@pytest.fixture
def saved(model, tmp_path):
    cytorule.save(model, tmp_path / "model.json")
    return tmp_path / "model.json"


def apply(model, frame):
    return cytorule.cells.apply(model, frame).files[0]


def test_a_frame_gets_decisions_and_estimates_whatever_its_column_order(model):
    frame = events(400_000, 0.1)
    file = apply(model, frame[MARKERS[::-1]])
    assert np.array_equal(file.score > model.cutoff, file.keep)
    assert np.array_equal(file.keep, model.score(frame.to_numpy(float)) > model.cutoff)
    assert (file.events, file.kept, file.histogram.sum(), file.flags) == (
        400_000,
        file.keep.sum(),
        400_000,
        (),
    )
    assert 0.08 < file.before.lower < 0.1 < file.before.upper < 0.12
    assert 0 < file.after.lower < file.after.share < file.after.upper < 0.003


def test_results_depend_neither_on_threads_nor_on_the_order_of_events(model, monkeypatch):
    frame, found = events(400_000, 0.1) * 1.05, []
    for threads in "13":
        monkeypatch.setenv("CYTORULE_THREADS", threads)
        found.append(apply(model, frame).summary())
    assert found[0] == found[1] == apply(model, frame[::-1]).summary()


def test_the_command_copies_each_file_in_its_own_kind(cli, model, saved, tmp_path):
    frame, out = events(2000, 0.2), tmp_path / "out"
    frame.to_csv(tmp_path / "summary.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    files = [save(tmp_path / "mon" / "a.fcs", frame), save(tmp_path / "tue" / "a.fcs", frame)]
    files += [tmp_path / "a.parquet", tmp_path / "summary.csv"]
    found = cli("cells", "apply", saved, *files, "--out", out, "--json").json["files"]
    assert [file["file"] for file in found] == ["mon/a.fcs", "tue/a.fcs", "a.parquet", "summary.csv"]
    assert [file["output"] for file in found] == ["a.fcs", "a-2.fcs", "a.parquet", "summary-2.csv"]
    expected = apply(model, frame)
    for file in found:
        copy = cytorule.read(out / file["output"])
        assert [channel.name for channel in copy.channels] == [*MARKERS, "score", "keep"]
        assert copy.values == pytest.approx(np.c_[frame, expected.score, expected.keep], abs=1e-4)
    rows = csv.DictReader((out / "summary.csv").read_text().splitlines())
    assert [int(row["kept"]) for row in rows] == [expected.kept] * 4
    assert str(tmp_path) not in (out / "report.html").read_text(encoding="utf-8")


def test_kept_events_alone_and_a_second_round(model, tmp_path):
    frame = events(2000, 0.5)
    first = cytorule.cells.apply(model, save(tmp_path / "a.fcs", frame), out=tmp_path / "one", kept_only=True)
    cytorule.cells.apply(model, tmp_path / "one" / "a.fcs", out=tmp_path / "two")
    one, two = (cytorule.read(tmp_path / folder / "a.fcs").values for folder in ("one", "two"))
    assert np.array_equal(one[:, :3], frame[apply(model, frame).keep])
    assert np.array_equal(one, two)
    assert first.files[0].kept == len(one)


@pytest.mark.parametrize("cutoff", [0.5, 0.5 + 1e-9, 0.5 - 1e-9])
def test_a_range_gate_on_the_stored_score_selects_the_kept_events(model, tmp_path, cutoff):
    close = msgspec.structs.replace(model, rule=LinearRule(np.array([1e-8, 0, 0]), 0.5 - 5e-8)).with_cutoff(
        cutoff
    )
    frame = events(2000, 0)
    frame.loc[0, "CD45"] = 5
    cytorule.cells.apply(close, save(tmp_path / "a.fcs", frame), out=tmp_path / "out")
    score, keep = cytorule.read(tmp_path / "out" / "a.fcs").values[:, 3:].T
    assert np.array_equal(keep, close.score(frame.to_numpy(float)) > cutoff)
    assert 0.3 < keep.mean() < 0.7
    for edge in (np.float64(cutoff), np.float32(cutoff)):
        assert np.array_equal(score > edge, keep)
        assert np.array_equal(score >= edge, keep)


def test_events_that_are_not_finite_are_counted_and_never_kept(model):
    frame = events(1000, 0)
    frame.iloc[:3, 0] = np.float32([np.nan, np.inf, -np.inf])
    file = apply(model, frame)
    assert np.isnan(file.score[:3]).all()
    assert (file.keep[:3].sum(), file.not_finite, file.scored, file.flags) == (0, 3, 997, ())
    assert "3 of 1,000" in file.notes[0]


def test_events_outside_the_parent_gate_are_counted_and_never_kept(tmp_path):
    space = "http://www.isac-net.org/std/Gating-ML/v2.0"
    (tmp_path / "gates.xml").write_text(
        f'<g:Gating-ML xmlns:g="{space}/gating" xmlns:d="{space}/datatypes"><g:RectangleGate g:id="live">'
        '<g:dimension g:compensation-ref="uncompensated" g:min="5"><d:fcs-dimension d:name="CD34"/>'
        "</g:dimension></g:RectangleGate></g:Gating-ML>"
    )
    classes = {"marrow": events(3000, 0, 1), "tumour": events(3000, 1, 2)}
    options = {"gates": tmp_path / "gates.xml", "parent": "live", "method": "lda", "transform": "none"}
    model = cytorule.cells.fit(classes=classes, keep="marrow", **options).model
    frame = events(5000, 0.2)
    file, outside = apply(model, frame), frame.CD34 < 5
    assert (file.outside_parent, file.keep[outside].sum(), file.flags) == (outside.sum(), 0, ())
    assert (file.score[outside] < model.cutoff).all()
    assert file.before.lower < 0.2 < file.before.upper
    (flag,) = apply(model, frame[outside]).flags
    assert flag.startswith("no event lies in the parent gate")
    assert "calibrate" in flag


@pytest.mark.parametrize("count", [1, 40, 100_000])
@pytest.mark.parametrize("tumour", [0, 0.5, 1])
def test_no_mixture_is_flagged_even_if_slightly_shifted(model, count, tumour):
    assert apply(model, events(count, tumour) + 0.1).flags == ()


@pytest.mark.parametrize(
    ("channel", "change", "code", "words"),
    [
        ("CD34", lambda column: column * 0, "dead_channel", "CD34 is dead or saturated"),
        ("CD34", lambda column: column * 0 + 5, "dead_channel", "CD34 is dead or saturated"),
        ("CD34", lambda column: column / 100, "dead_channel", "CD34 looks dead"),
        ("CK", lambda column: column * 1.2, "yield_falls", "CK is brighter"),
        ("CK", lambda column: column * 0.8, "leak_rises", "CK is dimmer"),
    ],
)
def test_a_dead_or_shifted_channel_is_flagged_by_name(model, channel, change, code, words):
    frame = events(3000, 0.3)
    result = cytorule.cells.apply(model, frame.assign(**{channel: change(frame[channel])}))
    (flag,) = result.files[0].flags
    assert words in flag
    assert "flagged" in result.headline()
    assert flag in str(result)
    flags = [(f.code, f.channel, f.sample) for f in result.findings() if f.severity == "flag"]
    assert flags == [(code, channel, result.files[0].name)]
    assert (result.files[0].before is None) == (code == "dead_channel")


@pytest.mark.parametrize(("gain", "words"), [(1.2, "CD34 is brighter"), (0.8, "CD34 is dimmer")])
def test_a_shift_that_the_rule_ignores_is_only_noted(model, gain, words):
    frame = events(3000, 0.3)
    file = apply(model, frame.assign(CD34=gain * frame.CD34))
    assert file.flags == ()
    assert words in file.notes[0]


def test_classes_that_cannot_be_told_apart_give_no_estimate():
    classes = {"marrow": events(300, 0, 1), "tumour": events(300, 0, 2)}
    model = cytorule.cells.fit(classes=classes, keep="marrow", method="lda", transform="none").model
    file = apply(model, events(1000, 0))
    assert file.before is file.after is None
    assert "overlap too much" in file.notes[0]


def test_a_file_without_events_is_flagged(cli, saved, tmp_path):
    empty = save(tmp_path / "a.fcs", events(0, 0))
    (file,) = cli("cells", "apply", saved, empty, "--out", tmp_path / "out", "--json").json["files"]
    assert (file["events"], file["unwanted_share"], file["flags"]) == (0, None, ["holds no usable event"])


def test_every_bad_input_is_named_at_once_and_nothing_is_written(cli, saved, tmp_path):
    frame = events(100, 0)
    files = [
        save(tmp_path / "a.fcs", frame),
        save(tmp_path / "b.fcs", frame[MARKERS[:2]]),
        tmp_path / "c.fcs",
    ]
    message = cli("cells", "apply", saved, *files, "--out", tmp_path / "out", status=2).err
    assert all(word in message for word in ("b.fcs", "CK", "c.fcs"))
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(model, tmp_path):
    file = save(tmp_path / "a.fcs", events(100, 0))
    before = file.read_bytes()
    with pytest.raises(CytoruleError, match="overwritten"):
        cytorule.cells.apply(model, file, out=tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_events_in_memory_cannot_be_copied(model, tmp_path):
    with pytest.raises(CytoruleError, match="in memory"):
        cytorule.cells.apply(model, events(10, 0), out=tmp_path)


def test_real_mixtures_are_estimated_and_shifted_ones_flagged(data):
    folder = data / "cells" / "mixtures"
    pure, mixed = (pd.read_parquet(folder / name) for name in ("pure.parquet", "mixtures.parquet"))

    def applied(pair, keep):
        model = cytorule.cells.fit(
            data=pure[pure.pair == pair], label="label", keep=keep, method="logistic"
        ).model
        return cytorule.cells.apply(
            model, [part for _, part in mixed[mixed.pair == pair].groupby("nominal_pct")]
        ).files

    files = applied("high", "Micrococcus luteus")
    assert all(file.before for file in files[:10])
    assert all(file.before or file.flags for file in files[10:])  # M. luteus is rare there, and has drifted
    shares = [file.before.share if file.before else np.nan for file in files]
    assert np.nanmean(np.abs(shares - pd.read_csv(folder / "expected.csv").P_high)) < 0.027
    assert all(file.flags and file.before is None for file in applied("low", "Pseudomonas putida")[:8])
