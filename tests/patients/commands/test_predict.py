from dataclasses import replace

import numpy as np
import pytest
from cohorts import CHANNELS, events, read_rows, table, write_rows, write_study
from gate_documents import entry, node, rectangle, workspace
from msgspec import structs

import cytorule
from cytorule import CytoruleError, patients
from cytorule.data.spillover import Spillover
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients import rules
from cytorule.patients.commands.predict.reasons import meaning
from cytorule.patients.measurements import features as naming


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    sheet = write_study(tmp_path_factory.mktemp("study"), subjects=16)
    return patients.fit(sheet, positive="aml", permutations=19).model


@pytest.fixture
def sheet(tmp_path):
    return write_study(tmp_path, subjects=4, seed=1)


def spoil(sheet, change, channels=CHANNELS, **options):
    write_fcs(sheet.with_name("S0B.fcs"), channels, change(events(np.random.default_rng(7))), **options)


def test_calls_come_with_reasons_against_both_ranges(cli, model, sheet, tmp_path):
    cytorule.save(model, tmp_path / "model.json")
    calls = cli("patients", "predict", tmp_path / "model.json", sheet, "--out", tmp_path, "--json").json[
        "calls"
    ]
    assert [(c["call"], c["flags"]) for c in calls] == [("normal", []), ("aml", [])] * 2
    reason = calls[1]["reasons"][0]
    assert reason["marker"] == "CD34+ (tube B)" and reason["value"] > reason["ranges"]["normal"][2]
    assert [float(row["probability"]) for row in read_rows(tmp_path / "calls.csv")] == [
        call.probability for call in patients.predict(model, sheet).calls
    ]


def test_features_are_put_in_plain_words():
    headings = ["CD7_q05", "CD7_q50", "CD7_STD", "CD33~pS6_cor", "Blasts %"]
    features = naming.from_headings(headings)
    assert list(map(meaning, features)) == [
        "CD7 5th percentile",
        "CD7 median",
        "CD7 SD",
        "CD33 and pS6 correlation",
        "Blasts %",
    ]


def test_a_control_is_called_for_its_lack_of_unusual_cells(tmp_path):
    study = write_study(tmp_path, subjects=12, tubes=("A",))
    fitted = patients.fit(study, positive="aml", features="mean,rare", permutations=19).model
    calls = patients.predict(fitted, study).calls
    said = {(call.call, r.marker) for call in calls for r in call.reasons if "rare" in r.feature}
    assert said == {("normal", "few unusual cells (tube A)"), ("aml", "unusual cells (tube A)")}


def test_only_known_labels_are_compared_and_the_probability_names_its_class():
    study = table(np.random.default_rng(0), 18, shift=8, classes=("a", "b", "c"))
    fitted = patients.fit(study, permutations=19).model
    labels = ("pending",) * 15 + ("A", "b", "a")
    new = table(np.random.default_rng(1), 18, shift=8, classes=("a", "b", "c"))
    result = patients.predict(fitted, replace(new, roster=replace(new.roster, labels=labels)))
    assert result.validation.confusion().sum(axis=1).tolist() == [2, 1, 0]
    assert "does not know: pending." in result.findings()[-1].message
    first = dict(zip(*result.rows()[:2], strict=True))
    assert (first["call"], first["of class"], first["probability"]) == ("a", "a", first["probability of a"])
    (call, *_) = patients.predict(patients.fit(study, positive="b", permutations=19).model, study).calls
    assert (call.call, call.probability_of, call.probability) == ("a", "b", call.probabilities["b"])


@pytest.mark.parametrize(
    ("cells", "found"),
    [
        (["<LOD", "0.1", "0.2", "0.3"], ["'<LOD'"]),
        (["<LOD", "ND", "clot", "0.3"], ["'<LOD'", "'ND'", "'clot'"]),
        (["0.5", "0.1%", "0.2%", "0.3%"], ["0.5 among percentages"]),
    ],
)
def test_a_bad_cell_withholds_its_own_call_only(cells, found):
    rng = np.random.default_rng(0)
    fitted, new = patients.fit(table(rng, 16, shift=5), positive="ill", permutations=19).model, table(rng, 4)
    frame = {"sample": new.roster.samples, **dict(zip(new.names, new.values.T, strict=True))}
    calls = patients.predict(fitted, frame | {"f3": cells, "unused": ["<LOD", 1, 2, 3]}).calls
    assert [call.causes for call in calls[: len(found)]] == [(f"no value for f3 (found {x})",) for x in found]
    assert all(call.call for call in calls[len(found) :])


def test_a_file_that_is_not_there_is_a_fault_of_the_sheet(model, sheet):
    sheet.with_name("S1A.fcs").unlink()
    with pytest.raises(CytoruleError, match=r"line 4 names S1A\.fcs"):
        patients.predict(model, sheet)


def test_effects_add_up_to_the_score(model):
    X = np.random.default_rng(0).normal(model.ranges[0, 1], 0.1, (5, len(model.features)))
    gaps = rules.scores(model.rule, X) - model.effects(X).sum(axis=2)
    np.testing.assert_allclose(gaps, np.tile(gaps[0], (5, 1)), atol=1e-10)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x * [1, 0, 1] + [0, 1, 0], "CD16 is dead"),
        (lambda x: x * [1, 0.002, 1], "CD16 looks dead"),
        (lambda x: np.where((np.arange(600) < 300)[:, None], x, x * [1, 0, 1]), "CD16 looks dead: 50%"),
        (lambda x: np.minimum(x, [400, np.inf, np.inf]), "CD3 is saturated"),
        (lambda x: x * 1000, "far outside every class"),
        (lambda x: x[:40], "too few events: 40"),
        (lambda x: x[:0], "too few events: 0"),
        (lambda x: x * [1, np.nan, 1], "600 events have a missing"),
    ],
)
def test_a_faulty_tube_withholds_its_own_call_only(model, sheet, change, cause):
    spoil(sheet, change)
    first, *others = patients.predict(model, sheet).calls
    assert (first.call, first.probability) == (None, None) and cause in first.flags[0]
    assert "tube B" in first.flags[0]
    assert [call.call for call in others] == ["aml", "normal", "aml"]


def test_compensation_does_not_hide_a_dead_detector(model, sheet):
    spillover = Spillover(tuple(c.name for c in CHANNELS), np.eye(3) * 0.8 + 0.2)
    spoil(sheet, lambda x: x * [1, 0, 1], spillover=spillover)
    assert "CD16 is dead" in patients.predict(model, sheet).calls[0].causes[0]


def test_a_missing_marker_or_tube_or_a_broken_file_is_named(model, sheet):
    spoil(sheet, lambda x: x[:, :2], CHANNELS[:2])
    sheet.with_name("S1A.fcs").write_bytes(b"FCS3.1 and nothing more")
    rows = [list(row.values()) for row in read_rows(sheet) if row["file"] != "S2A.fcs"]
    write_rows(sheet, [("file", "sample", "tube", "label"), *rows])
    calls = patients.predict(model, sheet).calls
    assert [call.call for call in calls] == [None, None, None, "aml"]
    for call, cause in zip(calls, ("CD34", "S1A.fcs", "tube A: the sheet lists no file"), strict=False):
        assert cause in call.flags[0]


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        (lambda x: x * [3, 1, 1], "CD3 (tube B) reads about 3 times"),
        (lambda x: x * np.where(np.arange(600) < 200, 30, 1)[:, None], "unlike any class"),
        (lambda x: x[:120], "few events: 120"),
    ],
)
def test_a_doubtful_sample_is_flagged_and_still_called(model, sheet, change, flag):
    spoil(sheet, change)
    call = patients.predict(model, sheet).calls[0]
    assert call.call and flag in str(call.flags)


def test_another_voltage_alone_is_only_a_note(model, sheet):
    spoil(sheet, lambda x: x, [*CHANNELS[:2], structs.replace(CHANNELS[2], voltage=520.0)])
    call = patients.predict(model, sheet).calls[0]
    assert not call.flags and "voltage" in call.notes[0]


def test_the_order_of_channels_and_the_company_of_other_samples_do_not_matter(model, sheet):
    spoil(sheet, lambda x: x)
    expected = patients.predict(model, sheet).calls[0].probability
    spoil(sheet, lambda x: x[:, ::-1], CHANNELS[::-1])
    write_rows(sheet, [("file", "sample", "tube"), ("S0B.fcs", "S0", "tube b"), ("S0A.fcs", "S0", "a")])
    assert patients.predict(model, sheet).calls[0].probability == pytest.approx(expected, rel=1e-9)


def test_tables_are_matched_by_name_and_gaps_are_never_scored(model, sheet):
    rng = np.random.default_rng(0)
    fitted = patients.fit(table(rng, 16, shift=5), positive="ill", permutations=19).model
    new = table(rng, 4, shift=5)
    new.values[0, 3], new.values[2, 5] = np.nan, 50
    calls = patients.predict(
        fitted, replace(new, names=tuple(map(str.upper, new.names[::-1])), values=new.values[:, ::-1])
    ).calls
    assert (calls[0].call, calls[0].flags, calls[1].call) == (None, ("no value for f3",), "ill")
    assert calls[2].call and "f5 is high" in calls[2].flags[0]
    for other_units in (new.values + 30, new.values + 1e4 * (np.arange(8) == 0)):
        assert not any(
            c.call or c.probabilities
            for c in patients.predict(fitted, replace(new, values=other_units)).calls
        )
    for wrong, source, message in (
        (fitted, replace(new, names=("x", *new.names[1:])), "no column 'f0'"),
        (fitted, sheet, "fitted to a feature table"),
        (model, new, "fitted to a sample sheet"),
    ):
        with pytest.raises(CytoruleError, match=message):
            patients.predict(wrong, source)


@pytest.mark.parametrize("field", ["ranges", "neutral", "features", "tubes", "classes", "kinds"])
def test_a_model_whose_parts_disagree_is_rejected(model, field):
    with pytest.raises(ValueError):
        type(model)(**structs.asdict(model) | {field: getattr(model, field)[1:]})


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_real_files_are_called_and_a_dead_cd16_is_not(data, tmp_path, method):
    folder = data / "patients/aml_tube4_small"
    fitted = patients.fit(folder / "train.csv", positive="aml", method=method, permutations=19).model
    result = patients.predict(fitted, folder / "test.csv")
    assert sum(call.call == label for call, label in zip(result.calls, result.labels, strict=True)) >= 9
    assert all(call.call for call in result.calls)
    rows = [("file", "sample")]
    for row in read_rows(folder / "test.csv"):
        if row["label"] == "normal":
            tube = cytorule.read(folder / row["file"])
            dead = np.where(["CD16" in channel.label for channel in tube.channels], 1.0, tube.values)
            rows.append((f"{row['sample']}.fcs", row["sample"]))
            write_fcs(tmp_path / rows[-1][0], tube.channels, dead)
    calls = patients.predict(fitted, write_rows(tmp_path / "dead.csv", rows)).calls
    assert len(calls) == 5 and all(call.call is None and "CD16" in call.flags[0] for call in calls)


def test_a_model_carries_its_parent_gate(tmp_path):
    root = "http://www.isac-net.org/std/Gating-ML/v2.0"
    (tmp_path / "gates.xml").write_text(
        f'<g:Gating-ML xmlns:g="{root}/gating" xmlns:d="{root}/datatypes"><g:RectangleGate g:id="T">'
        '<g:dimension g:compensation-ref="uncompensated" g:min="300"><d:fcs-dimension d:name="FL1-A"/>'
        "</g:dimension></g:RectangleGate></g:Gating-ML>"
    )
    sheet, gate = write_study(tmp_path, subjects=6), {"gates": tmp_path / "gates.xml", "parent": "T"}
    cells = cytorule.read(tmp_path / "S0B.fcs").values
    means = patients.features(sheet, features="mean", transform="none", **gate).values
    np.testing.assert_allclose(means[0, 3:], cells[cells[:, 0] >= 300].mean(axis=0))
    gated = patients.fit(sheet, positive="aml", features="mean", permutations=19, **gate).model
    cytorule.save(gated, tmp_path / "model.json")
    before = patients.predict(tmp_path / "model.json", sheet).calls[0]
    write_fcs(tmp_path / "S0B.fcs", CHANNELS, np.vstack([cells, np.tile([1, 1, 1e5], (500, 1))]))
    assert patients.predict(gated, sheet).calls[0].probability == pytest.approx(before.probability)


def test_a_parent_gate_whose_counts_are_not_flowjos_is_reported(tmp_path):
    sheet = write_study(tmp_path, subjects=6)
    stale = node("T", rectangle("FL1-A", 300), count=10**6)
    names = [row["file"] for row in read_rows(sheet)]
    (tmp_path / "gates.wsp").write_bytes(workspace(*(entry(stale, name=name) for name in names)))
    gate = {"gates": tmp_path / "gates.wsp", "parent": "T", "features": "mean"}
    for result in (
        patients.features(sheet, **gate),
        patients.fit(sheet, positive="aml", permutations=19, **gate),
    ):
        assert sum("not 1,000,000" in note.message for note in result.findings()) == 3


def test_each_training_file_uses_its_own_form_of_an_adjusted_parent_gate(tmp_path):
    sheet = write_study(tmp_path, subjects=6, tubes=("A",))
    lows = {row["file"]: 250 + 30 * number for number, row in enumerate(read_rows(sheet))}
    entries = [entry(node("T", rectangle("FL1-A", low)), name=name) for name, low in lows.items()]
    (tmp_path / "gates.wsp").write_bytes(workspace(*entries))
    gate = {"gates": tmp_path / "gates.wsp", "parent": "T", "features": "mean", "transform": "none"}
    result = patients.fit(sheet, positive="aml", permutations=19, **gate)
    assert "gate_adjusted_per_sample" in [finding.code for finding in result.findings()]
    for means, (name, low) in zip(result.values, lows.items(), strict=True):
        cells = cytorule.read(tmp_path / name).values
        np.testing.assert_allclose(means, cells[cells[:, 0] >= low].mean(axis=0), rtol=1e-5)
    np.testing.assert_array_equal(patients.features(sheet, **gate).values, result.values)


def test_a_zero_gets_no_call_unless_training_came_near_it():
    rng, label = np.random.default_rng(0), np.repeat(["normal", "aml"], 15)
    level, share = rng.normal(100, 15, 30), rng.exponential(1 + 9 * (label == "aml"))
    table = {"sample": [f"P{n}" for n in range(30)], "label": label, "CD45_mean": level, "blasts": share}
    model = patients.fit(table, positive="aml", permutations=19).model
    dead, clean = patients.predict(
        model, {"sample": ["a", "b"], "CD45_mean": [0, 100], "blasts": [1, 0]}
    ).calls
    assert dead.call is None and "CD45_mean is 0" in dead.flags[0]
    assert clean.call == "normal"
