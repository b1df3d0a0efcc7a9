from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.stats import binom

import cytorule
from cytorule import CytoruleError
from cytorule.cells import apply, calibrate, export, fit
from cytorule.cells.commands.calibrate.gates import Drift, moved_parent
from cytorule.gating import GateFile, Population, read_gates
from cytorule.gating.gatingml.writer import gatingml
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Box, Ellipsoid, Polygon
from cytorule.gating.population import Gate
from cytorule.preprocessing.scales import Arcsinh, Corrected, Linear, Log, Logicle

CHANNELS = ["FSC-A", "SSC-A", "CD3", "CD56", "CD19"]
KINDS = {  # the share of each, and its levels
    "T": (0.5, [8e4, 3e4, 5e3, 0, 0]),
    "B": (0.3, [7e4, 3e4, 0, 0, 6e3]),
    "NK": (0.05, [8e4, 3e4, 0, 2e3, 0]),
    "debris": (0.15, [2e4, 1e4, 0, 0, 0]),
}
LIVE = np.array([[4.5e4, 1e4], [1.15e5, 1e4], [1.15e5, 6e4], [4.5e4, 6e4]])
PARENT = Population((Gate("live", Polygon((Axis(Signal("FSC-A")), Axis(Signal("SSC-A"))), LIVE)),))
TODAY = {"scatter": 1.4, "stain": 0.25}


def cells(events, seed, kinds=tuple(KINDS), scatter=1.0, stain=1.0, gain=1.0):
    rng = np.random.default_rng(seed)
    shares = np.array([KINDS[kind][0] for kind in kinds])
    drawn = rng.choice(len(kinds), events, p=shares / shares.sum())
    light = np.array([KINDS[kind][1] for kind in kinds])[drawn] * [scatter, 1, 1, stain, 1]
    raw = light * rng.lognormal(0, [0.1, 0.15, 0.4, 0.4, 0.4], light.shape) + rng.normal(0, 60, light.shape)
    return pd.DataFrame(raw * [1, 1, 1, gain, 1], columns=CHANNELS).assign(label=np.array(kinds)[drawn])


def tube(*arguments, **options):
    return cells(*arguments, **options)[CHANNELS]


@pytest.fixture(scope="module")
def rule(tmp_path_factory):
    gates = tmp_path_factory.mktemp("gates") / "live.xml"
    gates.write_bytes(gatingml(PARENT))

    @cache
    def fitted(method="lda", channels="CD3,CD56,CD19", merged=True, **target):
        training = cells(12_000, 0)
        training["label"] = training.label.replace({"debris": "T"} | ({"B": "T"} if merged else {}))
        options = {"gates": gates, "parent": "live", "channels": channels.split(","), "method": method}
        return fit(data=training, label="label", keep="NK", **options, **(target or {"max_leak": 0.01})).model

    return fitted


def kept(model, events):
    sample = cytorule.read(events)
    return (model.score(model.preprocessing.apply(sample)) > model.cutoff) & model.parent.members(sample)


def codes(result):
    return {finding.code for finding in result.findings()}


def refusal(*arguments, **options):
    with pytest.raises(CytoruleError) as raised:
        calibrate(*arguments, **options)
    return raised.value


@pytest.mark.parametrize("drift", [{"scatter": 1.4}, {"stain": 0.25}, TODAY])
def test_a_sample_restores_the_yield_of_the_rule_and_its_parent_gate_and_ends_the_guarantee(rule, drift):
    model, wanted = rule(min_yield=0.95), tube(2000, 2, ["NK"], **drift)
    result = calibrate(model, sample=tube(8000, 1, **drift))
    assert kept(model, wanted).mean() < 0.7
    assert kept(result.model, wanted).mean() > kept(model, tube(2000, 2, ["NK"])).mean() - 0.05
    assert model.guarantee is not None and result.model.guarantee is None
    assert "no guarantee" in result.headline() and result.summary()["guarantee"] is None


@pytest.mark.parametrize("kinds", [tuple(KINDS), ["T", "B", "debris"], ["B", "NK"], ["NK"]])
def test_another_composition_moves_nothing(rule, kinds):
    result = calibrate(rule(), sample=tube(8000, 1, kinds))
    probe = tube(5000, 2)
    assert np.mean(kept(result.model, probe) != kept(rule(), probe)) < 0.003
    assert ("class_not_seen" in codes(result)) == (kinds in (["T", "B", "debris"], ["NK"]))


def test_calibrating_again_starts_from_the_fitted_model_and_remembers_its_target(rule, tmp_path):
    calibrate(rule(), sample=tube(4000, 1, **TODAY)).write(tmp_path, report=False)
    usual, probe = tube(4000, 3), tube(4000, 4)
    again, fresh = calibrate(tmp_path, sample=usual).model, calibrate(rule(), sample=usual).model
    assert again.preprocessing.scales == fresh.preprocessing.scales
    assert (kept(again, probe) == kept(fresh, probe)).all()
    assert calibrate(tmp_path, classes={"T": tube(600, 5, ["T"], **TODAY)}).model.guarantee.max_leak == {
        "T": 0.01
    }


def test_after_a_control_the_limit_is_missed_as_often_as_the_confidence_allows(rule):
    model, runs = rule(), 80
    further = model.score(model.preprocessing.apply(cytorule.read(tube(200_000, 999, ["T", "B"], gain=3))))
    cutoffs = [
        calibrate(
            model, classes={"T": tube(400, seed, ["T", "B"], gain=3)}, max_leak=0.05, confidence=0.8
        ).model.cutoff
        for seed in range(1, runs + 1)
    ]
    missed = sum(np.mean(further > cutoff) > 0.05 for cutoff in cutoffs)
    assert np.mean(further > model.cutoff) > 0.05
    assert binom.ppf(0.001, runs, 0.12) <= missed <= binom.ppf(0.999, runs, 0.2)


def test_cells_that_set_the_cutoff_do_not_steer_the_alignment(rule):
    today = cells(4000, 1, **TODAY)
    control = today[today.label.isin(["T", "B"])][CHANNELS]
    result = calibrate(rule(), sample=today[CHANNELS], classes={"T": control})
    used = len(result.controls[0].tube.raw)
    assert used == len(control) // 2 and result.followed.events == len(today) - used
    assert "control_in_sample" in codes(result) and "holds for today" in result.headline()
    separate = calibrate(rule(), sample=today[CHANNELS], classes={"T": tube(700, 2, ["T"], **TODAY)})
    assert (len(separate.controls[0].tube.raw), separate.followed.events) == (700, len(today))


def test_a_class_without_a_control_keeps_its_cutoff_and_loses_its_guarantee(rule):
    model = rule(merged=False)
    result = calibrate(model, classes={"B": tube(1000, 1, ["B"], gain=0.1)})
    assert result.model.cutoff == model.cutoff and list(result.model.guarantee.bounds) == ["B"]
    assert "missing_control" in codes(result)
    both = calibrate(result.model, classes={kind: tube(1000, 2, [kind], gain=0.1) for kind in "BT"})
    assert both.model.cutoff < model.cutoff and set(both.model.guarantee.bounds) == {"B", "T"}


@pytest.mark.parametrize("target", [{"min_yield": 0.9}, {"min_purity": 0.6, "prevalence": 0.9}])
def test_other_targets_can_be_set_today(rule, target):
    controls = {"NK": tube(500, 1, ["NK"], stain=0.3), "T": tube(2000, 2, ["T", "B"])}
    result = calibrate(rule(), classes=controls, **target)
    assert kept(result.model, tube(2000, 3, ["NK"], stain=0.3)).mean() > 0.9
    assert "at least" in result.headline()


def test_refusals_name_the_way_forward(rule, tmp_path):
    model, control = rule(), tube(1000, 1, ["T"])
    assert refusal(model).code == "missing_option"
    assert refusal(model, sample=control, max_leak=0.1).parameter == "classes"
    assert "max_leak=0.01" in str(refusal(model.with_cutoff(0), classes={"T": control}))
    assert "{'T': 'FILE'}" in str(refusal(model, classes={"NK": tube(500, 1, ["NK"])}))
    assert "needs 299" in str(refusal(model, classes={"T": control[:100]}))
    assert calibrate(model, classes={"T": control[:100]}, max_leak=0.03).model.guarantee
    assert "also give `sample`" in str(refusal(model, classes={"T": tube(1000, 1, ["T"], scatter=3)}))
    assert refusal(model, sample=control[:100]).code == "too_few_events"
    assert refusal(model, sample=tube(2000, 1).assign(CD56=0.0)).channel == "CD56"
    control.to_csv(tmp_path / "t.csv", index=False)
    moved = calibrate(model, sample=tmp_path / "t.csv").model
    assert "in one run" in str(refusal(moved, classes={"T": tmp_path / "t.csv"}))


def test_a_sample_that_differs_by_more_than_gains_gets_a_warning(rule):
    sample = tube(4000, 1)
    sample.loc[:1200, ["CD3", "CD19", "CD56"]] += 2e4
    assert "unlike_training" in codes(calibrate(rule(), sample=sample))


@pytest.mark.parametrize(
    ("method", "channels", "drift"),
    [("gates", "CD3,CD56,CD19", TODAY), ("lda", "CD3,CD56", TODAY), ("lda", "CD3,CD56,CD19", {"gain": 2.0})],
)
def test_exports_are_in_todays_units(rule, method, channels, drift):
    today = tube(4000, 1, **drift)
    model, sample = calibrate(rule(method, channels), sample=today).model, cytorule.read(today)
    assert any(isinstance(scale, Corrected) for scale in model.preprocessing.scales)
    gates = GateFile(export(model, to="gatingml", sample=today).document, "export")
    np.testing.assert_array_equal(gates.population("keep", sample).members(sample), kept(model, today))
    assert apply(model, today).files[0].kept == kept(model, today).sum()
    assert export(model, to="lut", sample=today).document


def test_a_bent_rule_on_many_channels_is_not_exported_as_a_gate(rule):
    model = calibrate(rule(), sample=tube(4000, 1, **TODAY)).model
    with pytest.raises(CytoruleError, match=r"bends .* Other routes"):
        export(model, to="gatingml")


@pytest.mark.parametrize("scale", [Linear(), Arcsinh(150), Log(1), Logicle(262144, 0.5)])
def test_every_kind_of_parent_gate_holds_the_same_cells_after_a_gain(scale):
    signals, gains = (Signal("A"), Signal("B")), [0.5, 1.7]
    axes = tuple(Axis(signal, scale, high=1e5) for signal in signals)
    corners = scale.forward([[300, 200], [1e5, 500], [1e5, 9e3], [500, 4e3]])
    middle, reach = scale.forward([2e3, 2e3]), np.ptp(scale.forward([2e3, 3.5e3]))
    regions = [
        Polygon(axes, corners),
        Box(tuple(map(Axis, signals)), (500.0, None), (None, 3e3)),
        Ellipsoid(axes, middle, reach**2 * np.array([[1, 0.3], [0.3, 1]]), 1.0),
    ]
    raw = pd.DataFrame(np.random.default_rng(0).lognormal(7.5, 0.8, (4000, 2)), columns=["A", "B"])
    drifts = {s: Drift(Arcsinh(100), Arcsinh(100 * gain)) for s, gain in zip(signals, gains, strict=True)}
    for region in regions:
        parent = Population((Gate("gate", region),))
        then, now = (
            parent.members(cytorule.read(raw)),
            moved_parent(parent, drifts).members(cytorule.read(raw * gains)),
        )
        assert then.mean() > 0.1 and np.mean(then != now) < 0.02


def test_a_model_of_format_1_takes_a_control_and_says_why_it_cannot_take_a_sample():
    model = cytorule.load(Path(__file__).parents[2] / "models" / "1" / "lda.json")
    marks = model.reference.landmarks
    scaled = np.random.default_rng(0).uniform(marks[:, 0], marks[:, -1], (2000, len(marks)))
    columns = zip(model.preprocessing.channels, model.preprocessing.scales, scaled.T, strict=True)
    events = pd.DataFrame({channel.name: scale.inverse(column) for channel, scale, column in columns})
    assert "cells.fit" in str(refusal(model, sample=events))
    unwanted = next(name for name in model.classes if name not in model.keep)
    result = calibrate(replace(model, parent=None), classes={unwanted: events}, max_leak=0.02)
    assert 0.005 < apply(result.model, events).files[0].kept / 2000 < 0.02
    assert set(result.figures()) == {"dots", "controls"}


def test_the_command_writes_a_model_and_a_report(rule, cli, tmp_path):
    cytorule.save(rule(), tmp_path / "model.json")
    tube(3000, 1, **TODAY).to_csv(tmp_path / "today.csv", index=False)
    tube(600, 2, ["T", "B"], **TODAY).to_csv(tmp_path / "t.csv", index=False)
    files = "--sample", tmp_path / "today.csv", "--class", f"T={tmp_path / 't.csv'}"
    found = cli(
        "cells", "calibrate", tmp_path / "model.json", *files, "--out", tmp_path / "new", "--json"
    ).json
    assert found["aligned"] and found["guarantee"]["max_leak"] == {"T": 0.01}
    scatter = next(channel for channel in found["channels"] if channel["channel"] == "FSC-A")
    assert scatter["bright_today"] / scatter["bright_in_training"] == pytest.approx(1.4, abs=0.02)
    assert cytorule.load(tmp_path / "new").cutoff == found["cutoff"]
    assert "Today, new model" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    cli("cells", "apply", tmp_path / "new", tmp_path / "today.csv", "--out", tmp_path / "sorted")


def test_the_nk_gate_of_a_real_file_follows_forward_scatter(data):
    folder = data / "cells" / "flowjo"
    sample = cytorule.read(folder / "68983.fcs")
    options = {"gates": folder / "gating.wsp", "keep": "NK cells", "parent": "Singlets2", "method": "lda"}
    model = fit(data=sample, max_leak=0.01, **options).model
    gains = [1.3 if channel.name in ("FSC-A", "FSC-H") else 1 for channel in sample.channels]
    today = sample.holding(sample.values * gains)
    assert kept(model, today).sum() < 10
    assert np.mean(kept(calibrate(model, sample=today).model, today) != kept(model, sample)) < 0.001


def test_an_absent_population_is_not_made_out_of_the_brightest_other_cells(data):
    folder = data / "cells" / "flowjo"
    sample = cytorule.read(folder / "68983.fcs")
    options = {"gates": folder / "gating.wsp", "keep": "NK cells", "method": "lda", "min_yield": 0.9}
    model = fit(data=sample, channels=["NK1/1", "CD3"], **options).model
    positive = read_gates(folder / "gating.wsp").population("NK1_1+", sample).members(sample)
    blank = sample.holding(sample.values[~positive])
    before, after = (
        apply(each, blank).files[0].kept for each in (model, calibrate(model, sample=blank).model)
    )
    assert after <= before + 10


def test_overlapping_classes_that_were_moved_give_an_estimate_only_with_a_control_of_each():
    def overlapping(events, unwanted, seed, shift=0.0):
        rng = np.random.default_rng(seed)
        values = rng.normal(1000, 100, (events, 2)) + shift
        values[:, 0] += 150 * (rng.random(events) < unwanted)
        return pd.DataFrame(values, columns=["CD3", "CD19"])

    training = {"good": overlapping(5000, 0, 0), "bad": overlapping(5000, 1, 1)}
    model = fit(classes=training, keep="good", method="lda", transform="none", max_leak=0.2).model
    today = overlapping(5000, 0.6, 2, shift=-100)
    controls = {"good": overlapping(5000, 0, 3, shift=-100), "bad": overlapping(5000, 1, 4, shift=-100)}

    moved = calibrate(model, sample=today)
    assert "drift" in codes(moved)
    assert apply(moved.model, today).files[0].before is None
    estimate = apply(calibrate(model, sample=today, classes=controls).model, today).files[0].before
    assert estimate.lower < 0.6 < estimate.upper
    assert apply(model, overlapping(5000, 0.6, 5)).files[0].before is not None

    today, one_control = overlapping(5000, 0.05, 2, shift=150), {"bad": overlapping(5000, 1, 4, shift=150)}
    for sample in (today, None):
        result = apply(calibrate(model, sample=sample, classes=one_control).model, today)
        assert result.files[0].before is None and "no_estimate" in codes(result)
