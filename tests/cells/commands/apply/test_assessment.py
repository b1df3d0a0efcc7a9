"""What is said of a new file, against the truth of simulated samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cytorule
from cytorule.cells.commands.apply import wording
from cytorule.gating import read_gates
from cytorule.numerics.mixtures.prevalence import Estimate

MARKERS = ["CD45", "CD3", "CK", "CD19"]
NOISE = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "heavy": lambda rng, size: rng.standard_t(3, size),
    "tied": lambda rng, size: rng.normal(size=size).round() + 0.5,  # whole numbers would pass for labels
}


def sample(rng, total, marked, *, height=7.0, noise="gaussian"):
    """The first `marked` events are `height` brighter in CK."""
    values = NOISE[noise](rng, (total, 4))
    values[:, 1] += 4 * (rng.random(total) < 0.4)
    values[:marked, 2] += height
    return pd.DataFrame(values, columns=MARKERS)


def purging(rng, cells=20_000, method="lda", **kind):
    classes = {"marrow": sample(rng, cells, 0, **kind), "tumour": sample(rng, 3000, 3000, **kind)}
    return cytorule.cells.fit(
        classes=classes, keep="marrow", method=method, max_leak=0.01, transform="none"
    ).model


def apply(model, frame, **options):
    result = cytorule.cells.apply(model, frame, **options)
    return result, result.files[0]


def codes(file):
    return [finding.code for finding in file.findings if finding.severity == "flag"]


@pytest.fixture(scope="module")
def model():
    return purging(np.random.default_rng(0))


@pytest.fixture(scope="module")
def rare_model():
    data = sample(np.random.default_rng(1), 30_000, 500, height=5).assign(
        label=["NK"] * 500 + ["other"] * 29_500
    )
    return cytorule.cells.fit(
        data=data, label="label", keep="NK", method="lda", max_leak=0.001, transform="none"
    ).model


@pytest.mark.parametrize("noise", NOISE)
def test_intervals_hold_in_samples_that_differ_and_are_narrow(noise):
    rng, held, widths = np.random.default_rng(2), [], []
    for method in ("lda", "logistic", "gates"):
        rule = purging(rng, 3000, method, height=4, noise=noise)
        for marked in (25, 250, 1500, 4750) * 2:
            drift = rng.normal(0, 0.15, 4) * (noise != "tied")
            _, file = apply(rule, sample(rng, 5000, marked, height=4, noise=noise) + drift)
            truths = (file.before, marked / 5000), (file.after, file.keep[:marked].sum() / file.kept)
            held.append([found.lower <= truth <= found.upper if found else np.nan for found, truth in truths])
            widths.append(file.before.width if file.before else 1)
    assert np.nanmean(held, axis=0).min() >= 0.9
    assert np.isfinite(held).mean(axis=0).min() >= 0.7
    assert np.median(widths) < 0.12


@pytest.mark.parametrize("counts", [(2000, 0), (0, 2000)])
def test_unwanted_classes_may_come_in_any_proportions(counts):
    rng = np.random.default_rng(3)
    heights = {"marrow": 0, "near": 3, "far": 8}
    classes = {name: sample(rng, 4000, 4000, height=height) for name, height in heights.items()}
    rule = cytorule.cells.fit(classes=classes, keep="marrow", method="lda", transform="none").model
    parts = [sample(rng, n, n, height=h) for n, h in zip((8000, *counts), heights.values(), strict=True)]
    before = apply(rule, pd.concat(parts))[1].before
    assert before.lower < 0.2 < before.upper
    assert before.share == pytest.approx(0.2, abs=0.025)


def test_fifty_cells_in_100_000_are_detected_and_blanks_are_not(model):
    rng = np.random.default_rng(4)
    for _ in range(4):
        result, file = apply(model, sample(rng, 100_000, 50))
        assert 20 < file.before.lower * 100_000 < 50 < file.before.upper * 100_000 < 100
        assert file.limits.detection < 50e-5 <= file.limits.quantification
        assert "Limits of detection" in str(result)
    blanks = [apply(model, sample(rng, 100_000, 0))[1] for _ in range(20)]
    assert sum(file.summary()["detected"] or bool(file.flags) for file in blanks) <= 1


def test_the_events_needed_follow_the_stated_sensitivity(model):
    frame = sample(np.random.default_rng(5), 2000, 0)
    needed = [apply(model, frame, sensitivity=share)[1].events_needed for share in (1e-2, 1e-3, 1e-6)]
    assert needed == [2000, 20_000, None]


@pytest.mark.parametrize("height", [2.5, 3.5, 4.5])
def test_a_dim_clone_is_flagged_and_never_understated(model, height):
    _, file = apply(model, sample(np.random.default_rng(6), 100_000, 1000, height=height))
    assert "calibrate" in file.flags[0]
    assert file.after is None or file.after.upper >= file.keep[:1000].sum() / file.kept


def test_the_headline_stays_true_of_a_clone_that_has_lost_its_marker(model):
    result, _ = apply(model, sample(np.random.default_rng(7), 20_000, 200, height=0))
    assert "Cells like the tumour cells of training: not detected" in result.headline()
    assert "cannot be seen" in result.headline()


def test_the_headline_stays_true_if_most_cells_are_tumour_and_some_have_lost_its_marker(model):
    rng = np.random.default_rng(7)
    result, _ = apply(model, pd.concat([sample(rng, 7000, 7000), sample(rng, 3000, 1500, height=0)]))
    assert "Cells like the tumour cells of training among those kept" in result.headline()
    assert "cannot be seen" in result.headline()
    assert "cannot be seen" in result.tables()[0].note


@pytest.mark.parametrize("marked", [400, 8000])
@pytest.mark.parametrize("height", [2, 2.5, 3])
def test_a_flagged_clone_is_never_called_absent_or_bounded_too_low(model, marked, height):
    result, file = apply(model, sample(np.random.default_rng(10), 40_000, marked, height=height))
    assert file.flags
    assert file.summary()["detected"] is not False
    assert "not detected" not in str(result)
    assert file.before is None or file.before.upper >= marked / 40_000


def test_the_ends_of_a_narrow_interval_differ():
    assert wording.share(Estimate(0.3006, 0.2977, 0.3034)) == "30.1% (29.8% to 30.3%)"


def test_dilutions_of_the_training_sample_are_seldom_flagged(data):
    marrow = pd.read_parquet(data / "cells" / "aml_marrow.parquet").sample(frac=1, random_state=20)
    is_blast, marrow = marrow.label.str.startswith("blast"), marrow.drop(columns=["sample", "label"])
    blasts, normal = marrow[is_blast], marrow[~is_blast]
    classes = {"blast": blasts[::2], "normal": normal[::2]}
    rule = cytorule.cells.fit(classes=classes, keep="normal", max_leak=0.01).model
    dilutions = [pd.concat([blasts[1::2][:count], normal[1::2]]) for count in (0, 10, 30, 60, 100, 300)]
    assert sum(bool(file.flags) for file in cytorule.cells.apply(rule, dilutions).files) <= 1


@pytest.mark.parametrize("strength", [0.15, 0.1])
def test_a_weak_stain_is_not_explained_away_as_bias(data, strength):
    folder = data / "cells" / "flowjo"
    tube = cytorule.read(folder / "68983.fcs")
    gates = read_gates(folder / "gating.wsp")
    nk, positive = (gates.population(name, tube).members(tube) for name in ("NK cells", "NK1_1+"))
    options = {"gates": folder / "gating.wsp", "keep": "NK cells", "parent": "Singlets2", "max_leak": 0.01}
    rule = cytorule.cells.fit(data=tube.holding(tube.values[::2]), **options).model
    names, spillover, raw = [c.name for c in tube.channels], tube.spillover, tube.values.astype(float)
    columns = [names.index(name) for name in spillover.channels]
    dyes = raw[:, columns] @ spillover.unmixing_matrix()
    dyes[positive, spillover.channels.index("PE-A")] *= strength
    raw[:, columns] = dyes @ spillover.matrix
    _, file = apply(rule, tube.holding(raw[1::2]))
    assert file.keep[nk[1::2]].mean() < 0.9
    assert codes(file) == ["yield_falls"]
    assert file.rare is None or file.rare.upper > 0.0167


def test_the_rare_class_leads(rare_model):
    result, file = apply(rare_model, sample(np.random.default_rng(8), 30_000, 510, height=5))
    assert "NK cells of training: 1.7% of all events" in result.headline()
    assert (file.summary()["rare"], file.flags) == ("wanted", ())


@pytest.mark.parametrize(("height", "flags"), [(4.8, []), (3.5, ["yield_falls"]), (0, ["none_wanted"])])
def test_a_weak_stain_of_a_rare_population_is_flagged(rare_model, height, flags):
    _, file = apply(rare_model, sample(np.random.default_rng(9), 30_000, 500, height=height))
    assert codes(file) == flags


def test_a_model_of_format_1_gives_only_what_it_can_support():
    folder = Path(__file__).parents[3] / "models"
    _, file = apply(folder / "1" / "lda.json", folder / "tube.fcs")
    assert file.after is file.limits is None
    assert "fit" in file.notes[-1]


@pytest.mark.parametrize(("gain", "flagged"), [(1, False), (1.3, True)])
def test_cells_that_leave_the_parent_gate_are_flagged(data, gain, flagged):
    folder = data / "cells" / "flowjo"
    tube = cytorule.read(next(folder.glob("*.fcs")))
    options = {"gates": folder / "gating.wsp", "keep": "NK cells", "parent": "Singlets2", "method": "lda"}
    rule = cytorule.cells.fit(data=tube, **options).model
    gains = [gain if channel.name == "FSC-A" else 1 for channel in tube.channels]
    result, file = apply(rule, tube.holding(tube.values * gains))
    assert codes(file) == ["leaving_parent_gate"] * flagged
    assert flagged or "of the gate Singlets2" in result.headline()
