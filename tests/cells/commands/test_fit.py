"""`cells fit` from files to a model."""

import dataclasses
import shlex

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import cytorule
from cytorule import CytoruleError
from cytorule.cells import training as learning
from cytorule.cells.commands.fit import run as fitting
from cytorule.cells.methods.fitter import Fitter
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.labelled import loading as labels
from cytorule.labelled import subsample as drawing

CHANNELS = ["CD45", "CD34", "CD19"]


def frame(counts, shifts, seed=0, **columns):
    """Gaussian classes that differ in CD45 alone."""
    label = np.repeat(list(counts), list(counts.values()))
    values = np.random.default_rng(seed).normal(size=(len(label), 3))
    values[:, 0] += np.repeat(shifts, list(counts.values()))
    return pd.DataFrame(values, columns=CHANNELS).assign(label=label, **columns)


def fit(data, **options):
    return cytorule.cells.fit(
        **{"data": data, "label": "label", "keep": "good", "method": "lda", "transform": "none", **options}
    )


def kept(result, data):
    return result.model.score(data[CHANNELS].to_numpy()) > result.model.cutoff


@pytest.fixture
def tubes(tmp_path):
    """Two pure tubes that the clock alone would tell apart."""
    for seed, (name, shift) in enumerate({"good": 3, "bad": 0}.items()):
        values = frame({name: 2000}, [shift], seed)[CHANNELS].assign(Time=np.arange(2000.0) + 5000 * seed)
        write_fcs(tmp_path / f"{name}.fcs", [Channel(name) for name in values], values.to_numpy())
    return [
        "cells",
        "fit",
        *(f"--class={name}={tmp_path / name}.fcs" for name in ("good", "bad")),
        "--keep",
        "good",
    ]


def test_pure_tubes_give_a_model_and_the_rates_that_theory_predicts(cli, tubes, tmp_path):
    result = cli(*tubes, "--method", "lda", "--out", tmp_path / "rule", "--no-report", "--json").json
    assert (result["channels"], result["guarantee"]) == (CHANNELS, None)
    held_out = [result["held_out"][key] for key in ("auc", "yield", "leak")]
    assert held_out == pytest.approx([0.983, 0.933, 0.067], abs=0.015)
    assert cytorule.load(tmp_path / "rule" / "model.json").cutoff == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--class", "more=absent.fcs"], "absent.fcs"),
        (["--channels", "CD45,CD35"], "CD35"),
        (["--max-leak", "0.0001"], "29,956"),
        (["--min-purity", "0.99999", "--prevalence", "0.5"], "best attainable"),
        (["--keep", "bad"], "but not all"),
        (["--keep", "godo"], "Did you mean good"),
        (["--label", "CD45"], "in one way"),
        (["--parent", "live"], "--gates"),
        (["--max-leak", "0.1", "0.2"], "twice"),
    ],
)
def test_refusals_leave_nothing_behind(cli, tubes, tmp_path, words, message):
    assert message in cli(*tubes, *words, "--method", "lda", "--out", tmp_path / "rule", status=2).err
    assert not (tmp_path / "rule").exists()


def test_one_class_the_same_file_twice_and_a_tiny_class_are_refused():
    cells = frame({"good": 50}, [0])
    with pytest.raises(CytoruleError, match="two or more classes"):
        fit(cells)
    with pytest.raises(CytoruleError, match="the same events"):
        cytorule.cells.fit(classes={"a": cells, "b": cells}, keep="a")
    with pytest.raises(CytoruleError, match="only 4 good cells"):
        fit(frame({"good": 4, "bad": 100}, [3, 0]))


def test_messy_labels_and_broken_events_are_left_out_and_counted():
    clean = frame({"good": 300, "bad": 300}, [3, 0])
    extra = frame({"good": 5}, [0], 1).assign(
        label=[None, " ", "bad", "bad", "bad"], CD19=[0, 0, np.nan, np.inf, np.nan]
    )
    messy = pd.concat([clean, extra], ignore_index=True)
    messy.loc[:20, "label"] = " Good"
    result = fit(messy, keep="GOOD")
    assert result.model.rule.weights == pytest.approx(fit(clean).model.rule.weights)
    assert [note.split()[0] for note in result.notes] == ["2", "3"]


def test_labels_from_numbers_a_file_or_an_array_give_one_rule(tmp_path):
    cells = frame({"good": 300, "bad": 300}, [3, 0])
    (tmp_path / "labels.csv").write_text("\n".join(cells.label))
    numbered = cells[CHANNELS].assign(kind=(cells.label == "good") * 7.0)
    results = [
        fit(numbered, label="Kind", keep=7),
        fit(cells[CHANNELS], label=str(tmp_path / "labels.csv")),
        fit(cells[CHANNELS], label=cells.label),
    ]
    for result in results:
        assert result.model.rule.weights == pytest.approx(fit(cells).model.rule.weights)


def test_a_leak_limit_holds_for_a_rare_class_too():
    counts, shifts = {"good": 1000, "common": 20_000, "rare": 1000}, [4, 0, 2]
    result = fit(frame(counts, shifts), max_leak=0.01)
    assert kept(result, frame({"rare": 50_000}, [2], 1)).mean() < 0.01
    assert result.model.guarantee.max_leak == {"common": 0.01, "rare": 0.01}
    assert result.used["fit"][result.model.classes.index("good")] == 1000


def test_cells_that_set_the_cutoff_are_never_fitted_and_no_fold_sees_its_own(monkeypatch):
    cells, seen, original = frame({"good": 200, "bad": 400}, [3, 0]), [], Fitter.fit

    def spy(self, method, events, rest=None):
        seen.append(set(events.values[:, 0]))
        return original(self, method, events, rest)

    monkeypatch.setattr(Fitter, "fit", spy)
    learnt = fit(cells, method="auto", max_leak=0.05).learnt
    assert len(learnt.aside) == 200
    assert learnt.aside.spare.all()
    assert not set(learnt.aside.values[:, 0]) & set.union(*seen)
    for fold in range(learning.FOLDS):
        own = set(learnt.training.values[learnt.folds.of_event == fold, 0])
        assert sum(not own & fitted for fitted in seen) == len(learnt.trials)


def test_noise_is_reported_as_noise():
    rng, label = np.random.default_rng(0), np.repeat(["good", "bad"], 200)
    results = [fit(rng.normal(size=(400, 12)), label=label, method="auto") for _ in range(20)]
    assert np.mean([result.held_out.area.auc for result in results]) == pytest.approx(0.5, abs=0.03)
    assert sum("no better than chance" in " ".join(result.attention()) for result in results) >= 16


@pytest.mark.parametrize("target", [{"max_leak": 0.01}, {"min_yield": 0.99}])
def test_the_saved_rule_is_measured_without_bias_on_the_cells_set_aside(target, monkeypatch):
    monkeypatch.setitem(fitting.CONTROLS_FROM, "lda", 500)
    stated, true, covered = [], [], []
    for seed in range(60):
        result = fit(frame({"good": 700, "bad": 700}, [3, 0], seed), seed=seed, **target)
        rule = result.model.rule
        margins = np.array([3, 0]) * rule.weights[0] + rule.intercept - result.model.cutoff
        stated.append([result.yield_, result.leak])
        true.append(ndtr(margins / np.linalg.norm(rule.weights)))
        limits = np.array([result.interval(result.model.classes.index(name)) for name in ("good", "bad")])
        covered.append((limits[:, 0] <= true[-1]) & (true[-1] <= limits[:, 1]))
    assert len(result.held_out.direct) == 1
    bounded = int("max_leak" in target)
    errors = np.subtract(stated, true)
    assert abs(errors[:, bounded].mean()) < 0.0012
    assert np.mean(covered) > 0.92


def test_a_saved_rule_far_worse_than_the_folds_is_not_hidden():
    result = fit(frame({"good": 400, "bad": 700}, [4, 0]), max_leak=0.01)
    assert "keeps only" not in result.headline()
    rule = msgspec.structs.replace(result.model.rule, intercept=result.model.rule.intercept - 6)
    worse = dataclasses.replace(result, model=msgspec.structs.replace(result.model, rule=rule))
    good = result.model.classes.index("good")
    assert "keeps only" in worse.headline()
    assert worse.interval(good)[0] < 0.6 < result.interval(good)[0]


def test_the_worst_donor_sets_the_cutoff_and_is_named_when_left_out():
    donors = {"p": 0, "q": 0, "r": 0, "odd": 1.5}
    parts = [
        frame({"good": 500, "bad": 3000}, [5, shift], seed, donor=name)
        for seed, (name, shift) in enumerate(donors.items())
    ]
    result = fit(pd.concat(parts), group="donor", max_leak=0.01)
    assert kept(result, frame({"bad": 50_000}, [1.5], 9)).mean() < 0.01
    leaks = {row["sample"]: row["leak"] for row in result.summary()["held_out"]["samples"]}
    assert leaks.pop("odd") > 0.05 > 0.005 > max(leaks.values())
    assert any("When left out, odd missed" in note for note in result.attention())


def test_several_files_of_a_class_are_left_out_whole():
    classes = {
        "good": [frame({"good": 200}, [3], seed) for seed in range(3)],
        "bad": frame({"bad": 600}, [0], 5),
    }
    learnt = cytorule.cells.fit(classes=classes, keep="good", method="lda").learnt
    folds = [len(set(learnt.folds.of_event[learnt.training.groups == sample])) for sample in range(4)]
    assert folds == [3, 1, 1, 1]


@pytest.mark.parametrize(("piled", "left_out"), [(100, 100), (600, 0)])
def test_saturated_events_are_left_out_of_the_discriminant_unless_many(piled, left_out):
    cells = frame({"good": 2000, "bad": 2000}, [3, 0])
    cells.loc[: piled - 1, "CD34"] = 9.0
    result = fit(cells)
    assert result.learnt.fitted.saturated == left_out
    assert len(result.held_out.scores) == len(cells)
    assert (abs(result.model.rule.weights[1]) < 0.15) == bool(left_out)


def test_the_discriminant_uses_every_event_even_when_few_are_held(monkeypatch):
    cells = frame({"good": 100, "bad": 20_000}, [3, 0])
    whole = fit(cells)
    monkeypatch.setattr(drawing, "MOST_VALUES", 18_000)
    streamed = fit(cells)
    assert sorted(streamed.learnt.training.counts()) == [100, pytest.approx(1900, abs=150)]
    assert streamed.model.rule.weights == pytest.approx(whole.model.rule.weights, rel=1e-9)


def test_the_smallest_panel_is_the_channel_that_matters():
    result = fit(frame({"good": 3000, "bad": 3000}, [5, 0]), panel=True)
    assert result.summary()["panel"]["smallest"] == ["CD45"]


@pytest.mark.parametrize("method", ["logistic", "qda", "flexible", "gates"])
def test_a_saved_rule_scores_as_it_did_and_every_table_prints(method, tmp_path):
    cells = frame({"good": 100, "also": 100, "bad": 200}, [3, 5, 0])
    result = fit(cells, keep=["good", "also"], method=method, min_yield=0.8)
    cytorule.save(result.model, tmp_path / "model.json")
    values = cells[CHANNELS].to_numpy()
    assert np.array_equal(cytorule.load(tmp_path / "model.json").score(values), result.model.score(values))
    assert result.yield_ > 0.8
    text = "\n".join(map(str, result.tables()))
    assert ("What gates cost" in text) == (method == "gates")


def test_the_command_that_is_shown_repeats_the_fit(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame({"good": 300, "bad cells": 600}, [3, 0]).to_csv("my cells.csv", index=False)
    result = fit(tmp_path / "my cells.csv", channels=["CD45", "CD19"], max_leak=0.05, seed=4)
    assert str(tmp_path) not in shlex.join(result.command_line())
    again = cli(*result.command_line()[1:], "--max-leak", "5%", "--no-report", "--json").json
    assert again["cutoff"] == result.model.cutoff


def test_labels_from_gates_within_a_parent(data):
    folder = data / "cells" / "flowjo"
    sample, gates = cytorule.read(folder / "68983.fcs"), cytorule.gating.read_gates(folder / "gating.wsp")
    options = {"keep": "NK cells", "purge": "B cells", "parent": "Singlets2"}
    events = labels.load(data=folder / "68983.fcs", gates=folder / "gating.wsp", **options).events
    wanted, purged, live = (gates.population(name, sample).members(sample).sum() for name in options.values())
    assert events.counts().tolist() == [wanted, purged, live - wanted - purged]


def test_e_coli_is_sorted_from_another_species_in_new_tubes(data):
    def tube(species, number):
        return data / "cells" / "pure_tubes" / f"{species}_{number}.fcs"

    species = ("escherichia_coli", "bacteroides_uniformis")
    classes, new, shares = {name: tube(name, 1) for name in species}, [tube(name, 2) for name in species], []
    for seed in range(20):
        model = cytorule.cells.fit(
            classes=classes, keep=species[0], method="logistic", max_leak=0.01, seed=seed
        ).model
        shares.append([file.kept / file.events for file in cytorule.cells.apply(model, new).files])
    good, bad = np.median(shares, axis=0)
    assert "Time" not in model.preprocessing.names
    assert good >= 0.65
    assert bad <= 0.01


def test_the_order_of_classes_and_files_changes_nothing(cli, tubes, tmp_path):
    words = ["--max-leak", "1%", "--method", "lda", "--out", tmp_path / "rule", "--no-report", "--json"]
    swapped = [*tubes[:2], tubes[3], tubes[2], *tubes[4:]]
    assert cli(*tubes, *words).json["held_out"] == cli(*swapped, *words).json["held_out"]


def test_headlines_read_well_with_numbered_and_many_classes():
    numbered = fit(frame({1: 300, 0: 300}, [20, 0]), keep=1).headline()
    assert numbered.startswith("Keeps 100% of class 1 cells and lets through 0% of class 0 cells.")
    counts = {"good": 300, "B cells": 300, **dict.fromkeys("wxyz", 300)}
    many = fit(frame(counts, [6, 4, 0, 0, 0, 0]), max_leak={"*": 0.1, "B cells": 0.2}).headline()
    assert "of B cells, which leak most)" in many
    assert many.endswith("at most 10% of the cells of each of 4 classes and 20% of B cells pass.")


def test_a_small_sample_is_refused_unless_allowed_and_then_still_moves_the_cutoff():
    donors = {"p": (2000, 0), "q": (2000, 0), "few": (60, 3), "one": (1, 0)}
    cells = pd.concat(
        frame({"good": 300, "bad": count}, [8, shift], seed, donor=name)
        for seed, (name, (count, shift)) in enumerate(donors.items())
    )
    with pytest.raises(CytoruleError, match=r"in sample one.*--allow-small") as refusal:
        fit(cells, group="donor", max_leak=0.01)
    assert "attainable" not in str(refusal.value)
    result = fit(cells, group="donor", max_leak=0.01, allow_small=True)
    assert result.model.guarantee.samples == 2
    assert result.headline().endswith("in each sample that has enough of them.")
    assert "No guarantee for bad cells in few, one: there are too few." in result.attention()
    assert kept(result, frame({"bad": 10_000}, [3], 9)).mean() < 0.15  # 0.75 by the large samples alone
    with pytest.raises(CytoruleError, match="with 2,000 bad cells"):
        fit(cells, group="donor", max_leak=0.001, allow_small=True)


def test_one_unwanted_tube_is_one_sample_however_many_wanted_ones_there_are():
    classes = {"good": [frame({"good": 200}, [3], s) for s in range(3)], "bad": frame({"bad": 600}, [0], 5)}
    result = cytorule.cells.fit(classes=classes, keep="good", method="lda", max_leak=0.05)
    assert result.headline().endswith("at most 5% of bad cells pass.")
    assert "same material" in result.attention()[-1]


def test_a_detector_that_was_dead_for_one_tube_is_not_learnt():
    classes = {"good": frame({"good": 600}, [0]), "bad": frame({"bad": 600}, [0], 1).assign(CD19=0.0)}
    result = cytorule.cells.fit(classes=classes, keep="good", method="qda")
    assert result.model.preprocessing.left_out["CD19"].startswith("one value throughout")
    assert result.held_out.area.auc < 0.6
    named = cytorule.cells.fit(classes=classes, keep="good", method="qda", channels=CHANNELS)
    assert "may read that fault" in named.attention()[0]


def test_tubes_measured_at_other_voltages_are_named(tmp_path):
    for seed, (name, volts) in enumerate({"bad": 400, "good": 600}.items()):
        channels = [
            Channel(marker, range=1024, voltage=volts if marker == "CD34" else 500) for marker in CHANNELS
        ]
        write_fcs(tmp_path / f"{name}.fcs", channels, frame({name: 200}, [0], seed)[CHANNELS].to_numpy())
    classes = {name: tmp_path / f"{name}.fcs" for name in ("good", "bad")}
    notes = cytorule.cells.fit(classes=classes, keep="good", method="lda").attention()
    assert notes[0].startswith("good.fcs: another voltage or gain than in bad.fcs for CD34.")


@pytest.mark.parametrize(("shift", "loose"), [(9, True), (3, False)])
def test_a_leak_limit_that_buys_no_yield_is_pointed_out(shift, loose):
    result = fit(frame({"good": 500, "bad": 2000}, [shift, 0]), max_leak=0.05)
    assert any("smaller --max-leak" in note for note in result.attention()) == loose


def test_a_stand_in_far_worse_than_the_rule_names_no_panel():
    cells = frame({"good": 1500}, [0])
    cells["label"] = np.where((cells.CD45 % 2 < 1) & (cells.CD34 > 0), "good", "bad")
    result = fit(cells, method="flexible")
    assert "do not show which channels" in result.panel_verdict(result.panel)
