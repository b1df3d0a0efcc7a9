from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import cytorule
from cytorule import CytoruleError
from cytorule.findings import messages

SHIFT = np.array([2.0, 1.5, 0.0])  # D = 2.5


def tubes(normal=20_000, tumour=20_000):
    rng = np.random.default_rng(0)
    return {"normal": rng.normal(size=(normal, 3)) + SHIFT, "tumour": rng.normal(size=(tumour, 3))}


def study(classes, **options):
    return cytorule.cells.stability(classes=classes, keep="normal", transform="none", **options)


def test_gaussian_classes_give_what_theory_says():
    result = study(tubes(), replicates=30, rare_cells=[10, 1000])
    summary = result.summary()
    assert summary["cells"] == {"normal": 5000, "tumour": 1000}
    assert summary["d2"]["mean"] == pytest.approx(6.25, rel=0.03)
    variance = 4 * 6.25 * (1 / 5000 + 1 / 1000) + 2 * 6.25**2 / 6000
    assert summary["d2"]["sd"] == pytest.approx(variance**0.5, rel=0.3)
    assert result.main.coefficients.mean(axis=0) == pytest.approx(np.array([SHIFT, SHIFT]), abs=0.07)
    for errors, cutoff in zip(summary["errors"].values(), np.log([1, 1 / 5, 2, 1 / 5, 1]), strict=True):
        assert errors["lost"]["mean"] == pytest.approx(ndtr(cutoff / 2.5 - 1.25), abs=0.01)
        assert errors["leak"]["mean"] == pytest.approx(ndtr(-cutoff / 2.5 - 1.25), abs=0.01)
    assert summary["fewest_stable"] == 1000
    assert summary["rare"][0]["d2"]["sd"] > 4 * summary["d2"]["sd"]


def test_errors_are_counted_on_cells_that_were_not_drawn():
    noise = np.random.default_rng(1).normal(size=(2, 60, 30))  # a rule can learn these by heart
    result = study(
        {"normal": noise[0], "tumour": noise[1]},
        replicates=6,
        rare_cells=[],
        cells={"normal": 100, "tumour": 100},
    )
    assert result.summary()["errors"]["equal priors"]["error"]["mean"] > 0.4


def test_rare_wanted_cells_are_the_rare_side_and_bear_the_cost():
    result = study(tubes(300, 5000), replicates=3, rare_cells=[])
    errors = result.summary()["errors"]
    assert list(result.sizes) == [1000, 5000]
    assert errors["frequency priors, 10:1 cost"]["lost"]["mean"] < errors["equal priors"]["lost"]["mean"]
    assert any("from only 210" in line for line in messages(result.findings()))


def test_the_command_is_repeatable_and_reports_each_class(cli, tmp_path, monkeypatch):
    labels = np.arange(3000) % 3
    frame = pd.DataFrame(
        np.random.default_rng(2).normal(size=(3000, 3)) + 2 * np.eye(3)[labels], columns=list("ABC")
    )
    frame.assign(label=np.array(["stem", "other", "tumour"])[labels]).to_csv(tmp_path / "a.csv", index=False)
    words = [
        "cells",
        "stability",
        "--data",
        tmp_path / "a.csv",
        "--label",
        "label",
        "--keep",
        "stem",
        "--json",
    ]
    words += ["--cells", "stem=500", "other=100", "tumour=50", "--replicates", 4, "--rare-cells", "20"]
    first = cli(*words, "--out", tmp_path / "out").json
    monkeypatch.setenv("CYTORULE_THREADS", "3")
    assert cli(*words).json == first != cli(*words, "--seed", 1).json
    errors = set(pd.read_csv(tmp_path / "out" / "errors.csv").Error)
    assert errors == {"stem cells lost", "other cells kept", "tumour cells kept", "all errors"}
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize(
    ("tumour", "options", "message"),
    [
        (5, {}, "only 5 tumour cells"),
        (50, {"replicates": 1}, "at least 2"),
        (50, {"cells": {"tumor": 10}}, "Did you mean tumour"),
        (50, {"rare_cells": [0]}, "cannot be drawn"),
        (50, {"cost": 0}, "above 0"),
    ],
)
def test_refusals(tumour, options, message):
    with pytest.raises(CytoruleError, match=message):
        study(tubes(100, tumour), **options)


def test_the_methods_name_the_parent_gate(data):
    from cytorule.report.cells.stability import methods

    folder = data / "cells" / "flowjo"
    files = {"data": folder / "68983.fcs", "gates": folder / "gating.wsp"}
    result = cytorule.cells.stability(
        **files, keep="B cells", parent="Singlets2", replicates=2, rare_cells=[]
    )
    assert "Singlets2" in methods(result)


def test_more_rare_cells_than_there_are_stay_out_of_the_verdict():
    classes = {name: 100 * (name == "normal") + cells for name, cells in tubes(5000, 300).items()}
    result = study(classes, replicates=3, rare_cells=[1000])
    assert result.fewest_stable is None and "stable" not in result.headline()
    assert any(
        "1,000 tumour cells cannot be judged: there are only 210" in n for n in messages(result.findings())
    )
    assert study(classes, replicates=3, rare_cells=[200, 1000]).fewest_stable == 200


@pytest.mark.parametrize(("normal", "sizes"), [(170, [1000, 5000]), (350, [5000, 1000])])
def test_wanted_cells_are_the_rare_side_only_when_clearly_fewer(normal, sizes):
    assert study(tubes(normal, 1000 - normal), replicates=2, rare_cells=[]).sizes.tolist() == sizes


@pytest.mark.parametrize(("drawn", "warned"), [(100, False), (200, True)])
def test_a_draw_that_exhausts_its_pool_is_warned_of(drawn, warned):
    result = study(tubes(200, 100), cells={"normal": 100, "tumour": drawn}, replicates=2, rare_cells=[])
    assert ("small_pool" in [found.code for found in result.findings()]) == warned


@pytest.mark.parametrize(
    ("gap", "replicates_off", "stable"), [(0.015, 20, True), (0.03, 1, True), (0.03, 4, False)]
)
def test_stable_means_within_two_points_in_nine_replicates_of_ten(gap, replicates_off, stable):
    result = study(tubes(200, 200), cells={"normal": 50, "tumour": 50}, replicates=20, rare_cells=[])
    errors = result.main.errors.copy()
    errors[:replicates_off] += gap
    result = replace(result, scarce={10: replace(result.main, errors=errors)})
    assert (result.fewest_stable == 10) == stable
