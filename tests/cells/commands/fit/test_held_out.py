"""The stated yield and leak, against the true ones."""

import numpy as np
import pytest
from cells.gaussian_cells import fit, frame
from scipy.special import ndtr

from cytorule.cells.commands.fit import run
from cytorule.findings import messages


def test_noise_is_reported_as_noise():
    rng, label = np.random.default_rng(0), np.repeat(["good", "bad"], 200)
    results = [fit(rng.normal(size=(400, 12)), label=label, method="auto") for _ in range(20)]
    assert np.mean([result.held_out.area.auc for result in results]) == pytest.approx(0.5, abs=0.03)
    assert sum("no better than chance" in " ".join(messages(result.findings())) for result in results) >= 16


@pytest.mark.parametrize("target", [{"max_leak": 0.01}, {"min_yield": 0.99}])
def test_the_saved_rule_is_measured_without_bias_on_the_cells_set_aside(target, monkeypatch):
    monkeypatch.setitem(run.TEST_CELLS_FROM, "lda", 500)
    stated, true, covered = [], [], []
    for seed in range(60):
        result = fit(frame({"good": 700, "bad": 700}, [3, 0], seed), seed=seed, **target)
        rule = result.model.rule
        margins = np.array([3, 0]) * rule.weights[0] + rule.intercept - result.model.cutoff
        stated.append([result.yield_, result.leak])
        true.append(ndtr(margins / np.linalg.norm(rule.weights)))
        limits = np.array([result.interval(result.model.classes.index(name)) for name in ("good", "bad")])
        covered.append((limits[:, 0] <= true[-1]) & (true[-1] <= limits[:, 1]))
    assert len(result.held_out.tested_directly) == 1
    bounded = int("max_leak" in target)
    errors = np.subtract(stated, true)
    assert abs(errors[:, bounded].mean()) < 0.0012
    assert np.mean(covered) > 0.92


@pytest.mark.parametrize(
    ("method", "cells", "test_cells"),
    [("gates", 300, 0), ("gates", 800, 160), ("auto", 6000, 0), ("auto", 15_000, 3000)],
)
def test_only_a_large_class_gives_test_cells(method, cells, test_cells, monkeypatch):
    monkeypatch.setattr("cytorule.cells.training.CLASSIFIERS", ("lda",))  # keeps "auto" quick
    result = fit(frame({"good": cells, "bad": 300}, [5, 0]), method=method, max_leak=0.05, max_gates=1)
    assert result.learnt.reserved.counts()[result.model.classes.index("good")] == test_cells
    assert bool(result.held_out.tested_directly) == bool(test_cells)
