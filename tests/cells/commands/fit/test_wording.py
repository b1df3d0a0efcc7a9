"""What is said of a fit."""

import dataclasses
import re

import msgspec
import numpy as np
import pandas as pd
import pytest
from cells.gaussian_cells import CHANNELS, fit, frame, kept

import cytorule
from cytorule.cells.commands.fit.wording import panel_verdict
from cytorule.findings import messages


def test_a_saved_rule_far_worse_than_the_folds_is_not_hidden():
    result = fit(frame({"good": 400, "bad": 700}, [4, 0]), max_leak=0.01)
    assert "keeps only" not in result.headline()
    rule = msgspec.structs.replace(result.model.rule, intercept=result.model.rule.intercept - 6)
    worse = dataclasses.replace(result, model=msgspec.structs.replace(result.model, rule=rule))
    good = result.model.classes.index("good")
    assert "keeps only" in worse.headline()
    assert worse.interval(good)[0] < 0.6 < result.interval(good)[0]


def test_headlines_read_well_with_numbered_and_many_classes():
    numbered = fit(frame({1: 300, 0: 300}, [20, 0]), keep=1).headline()
    assert numbered.startswith("Keeps 100% of class 1 cells and lets through 0% of class 0 cells.")
    counts = {"good": 300, "B cells": 300, **dict.fromkeys("wxyz", 300)}
    many = fit(frame(counts, [6, 4, 0, 0, 0, 0]), max_leak={"*": 0.1, "B cells": 0.2}).headline()
    assert "of B cells, which leak most)" in many
    assert many.endswith("at most 10% of the cells of each of 4 classes and 20% of B cells pass.")


def test_one_unwanted_tube_is_one_sample_however_many_wanted_ones_there_are():
    classes = {"good": [frame({"good": 200}, [3], s) for s in range(3)], "bad": frame({"bad": 600}, [0], 5)}
    result = cytorule.cells.fit(classes=classes, keep="good", method="lda", max_leak=0.05)
    assert result.headline().endswith("at most 5% of bad cells pass.")
    assert "same material" in messages(result.findings())[-1]


def test_a_stand_in_far_worse_than_the_rule_names_no_panel():
    cells = frame({"good": 1500}, [0])
    cells["label"] = np.where((cells.CD45 % 2 < 1) & (cells.CD34 > 0), "good", "bad")
    result = fit(cells, method="flexible")
    assert "do not show which channels" in panel_verdict(result, result.panel)


@pytest.mark.parametrize(("true_yield", "told"), [(0.97, False), (0.9, True)])
def test_a_gap_between_the_saved_rule_and_the_folds_is_told_unless_small(true_yield, told):
    cells = frame({"good": 1000, "bad": 700}, [9, 0])
    result = fit(cells, max_leak=0.01)
    rule, scores = result.model.rule, result.model.score(cells[CHANNELS].to_numpy()[:1000])
    shift = np.quantile(scores, 1 - true_yield) - result.model.cutoff
    model = msgspec.structs.replace(
        result.model, rule=msgspec.structs.replace(rule, intercept=rule.intercept - shift)
    )
    assert ("keeps only" in dataclasses.replace(result, model=model).headline()) == told


def test_the_headline_gives_the_purity_when_the_wanted_cells_are_rare():
    result = fit(frame({"good": 200, "bad": 9800}, [5, 0]), max_leak=0.02)
    stated = re.search(r"When 2% of the cells are wanted, .* about (.*)% pure", result.headline())
    new = frame({"good": 2000, "bad": 98_000}, [5, 0], seed=1)
    assert float(stated[1]) == pytest.approx(100 * (new.label[kept(result, new)] == "good").mean(), abs=8)
    assert "pure" not in fit(frame({"good": 400, "bad": 600}, [5, 0]), max_leak=0.02).headline()


def test_a_sort_in_which_no_leak_was_seen_is_not_called_pure():
    # Of 990 unwanted cells, 3 could leak unseen, beside 10 wanted ones.
    assert "probably over 77% pure" in fit(frame({"good": 10, "bad": 990}, [30, 0])).headline()


@pytest.mark.parametrize("target", [{"max_leak": 0.05}, {"min_yield": 0.95}])
def test_a_figure_beyond_its_bound_is_always_explained_and_no_other_is(target):
    told = []
    for seed in range(40):
        result = fit(frame({"good": 300, "bad": 300}, [3, 0], seed), **target)
        (bound,) = result.model.guarantee.bounds.values()
        told.append("its bound by no more than chance" in result.headline())
        assert told[-1] == (result.leak > bound if "max_leak" in target else result.yield_ < bound)
    assert any(told)


def test_a_leak_beyond_its_bound_in_samples_left_out_is_put_down_to_them():
    donors = [frame({"good": 300, "bad": 300}, [5, shift], shift, donor=f"d{shift}") for shift in (0, 2)]
    headline = fit(pd.concat(donors), group="donor", max_leak=0.05).headline()
    assert "leak of bad cells is above its bound because each sample was tested as if it were new" in headline


def test_a_leak_far_beyond_its_bound_is_not_put_down_to_chance():
    result = fit(frame({"good": 300, "bad": 900}, [3, 0]), max_leak=0.05)
    leaky = dataclasses.replace(result.held_out, scores=result.held_out.scores + 4)
    assert "Check it on a control tube." in dataclasses.replace(result, held_out=leaky).headline()
