"""What a fit warns of."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from cells.gaussian_cells import CHANNELS, fit, frame, kept

import cytorule
from cytorule.data.sample import Channel
from cytorule.findings import messages
from cytorule.io.fcs.writer import write_fcs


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
    assert any("When left out, odd missed" in note for note in messages(result.findings()))


def test_a_detector_that_was_dead_for_one_tube_is_not_learnt():
    classes = {"good": frame({"good": 600}, [0]), "bad": frame({"bad": 600}, [0], 1).assign(CD19=0.0)}
    result = cytorule.cells.fit(classes=classes, keep="good", method="qda")
    assert result.model.preprocessing.left_out["CD19"].startswith("one value throughout")
    assert result.held_out.area.auc < 0.6
    named = cytorule.cells.fit(classes=classes, keep="good", method="qda", channels=CHANNELS)
    assert "may read that fault" in named.findings()[0].message


def test_tubes_measured_at_other_voltages_are_named(tmp_path):
    for seed, (name, volts) in enumerate({"bad": 400, "good": 600}.items()):
        channels = [
            Channel(marker, range=1024, voltage=volts if marker == "CD34" else 500) for marker in CHANNELS
        ]
        write_fcs(tmp_path / f"{name}.fcs", channels, frame({name: 200}, [0], seed)[CHANNELS].to_numpy())
    classes = {name: tmp_path / f"{name}.fcs" for name in ("good", "bad")}
    notes = messages(cytorule.cells.fit(classes=classes, keep="good", method="lda").findings())
    assert notes[0].startswith("good.fcs: another voltage or gain than in bad.fcs for CD34.")


@pytest.mark.parametrize(("shift", "loose"), [(9, True), (3, False)])
def test_a_leak_limit_that_buys_no_yield_is_pointed_out(shift, loose):
    result = fit(frame({"good": 500, "bad": 2000}, [shift, 0]), max_leak=0.05)
    assert any("smaller `max_leak`" in note for note in messages(result.findings())) == loose


@pytest.mark.parametrize(("cells", "warned"), [(60, True), (160, False)])
def test_a_class_too_small_to_measure_within_ten_points_is_warned_of(cells, warned):
    result = fit(frame({"good": cells, "bad": 300}, [3, 0]))
    assert ("few_cells" in [found.code for found in result.findings()]) == warned


@pytest.mark.parametrize(("stragglers", "loose"), [(3, True), (8, False)])
def test_a_limit_is_loose_only_if_most_of_the_leak_could_go(stragglers, loose):
    """Of every ten cells that leak, `stragglers` score among the wanted cells, and the others far below them."""
    result = fit(frame({"good": 500, "bad": 2000}, [9, 0]), max_leak=0.05)
    held_out, scores = result.held_out, result.held_out.scores.copy()
    leaked = np.flatnonzero(~result.model.wanted[held_out.labels] & (scores > result.model.cutoff))
    scores[leaked[np.arange(len(leaked)) % 10 < stragglers]] = scores.max()
    result = dataclasses.replace(result, held_out=dataclasses.replace(held_out, scores=scores))
    assert ("loose_target" in [found.code for found in result.findings()]) == loose
