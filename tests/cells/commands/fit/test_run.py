"""`cells fit` from files to a model."""

import numpy as np
import pandas as pd
import pytest
from cells.gaussian_cells import CHANNELS, fit, frame, kept

import cytorule
from cytorule import CytoruleError
from cytorule.data.sample import Channel
from cytorule.findings import messages
from cytorule.io.fcs.writer import write_fcs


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
        (["--purge", "bad"], "--purge names gates"),
        (["--keep", "godo"], "Did you mean good"),
        (["--label", "CD45"], "in one way"),
        (["--parent", "live"], "--gates"),
        (["--max-leak", "0.1", "0.2"], "twice"),
    ],
)
def test_refusals_leave_nothing_behind(cli, tubes, tmp_path, words, message):
    assert message in cli(*tubes, *words, "--method", "lda", "--out", tmp_path / "rule", status=2).err
    assert not (tmp_path / "rule").exists()


def test_a_leak_limit_holds_for_a_rare_class_too():
    counts, shifts = {"good": 1000, "common": 20_000, "rare": 1000}, [4, 0, 2]
    result = fit(frame(counts, shifts), max_leak=0.01)
    assert kept(result, frame({"rare": 50_000}, [2], 1)).mean() < 0.01
    assert result.model.guarantee.max_leak == {"common": 0.01, "rare": 0.01}
    assert result.cells_fitted[result.model.classes.index("good")] == 1000


@pytest.mark.parametrize("method", ["logistic", "qda", "flexible", "gates"])
def test_a_saved_rule_scores_as_it_did_and_every_table_prints(method, tmp_path):
    cells = frame({"good": 100, "also": 100, "bad": 200}, [3, 5, 0])
    result = fit(cells, keep=["good", "also"], method=method, min_yield=0.8)
    cytorule.save(result.model, tmp_path / "model.json")
    values = cells[CHANNELS].to_numpy()
    values = values[:, [CHANNELS.index(name) for name in result.model.preprocessing.names]]
    assert np.array_equal(cytorule.load(tmp_path / "model.json").score(values), result.model.score(values))
    assert result.yield_ > 0.8
    text = "\n".join(map(str, result.tables()))
    assert ("What gates cost" in text) == (method == "gates")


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


def test_a_small_sample_is_refused_unless_allowed_and_then_still_moves_the_cutoff():
    donors = {"p": (2000, 0), "q": (2000, 0), "few": (60, 3), "one": (1, 0)}
    cells = pd.concat(
        frame({"good": 300, "bad": count}, [8, shift], seed, donor=name)
        for seed, (name, (count, shift)) in enumerate(donors.items())
    )
    with pytest.raises(CytoruleError, match=r"in sample one.*`allow_small=True`") as refusal:
        fit(cells, group="donor", max_leak=0.01)
    assert "attainable" not in str(refusal.value)
    result = fit(cells, group="donor", max_leak=0.01, allow_small=True)
    assert result.model.guarantee.samples == 2
    assert "in each sample that has enough of them." in result.headline()
    assert "No guarantee for bad cells in few, one: there are too few." in messages(result.findings())
    assert kept(result, frame({"bad": 10_000}, [3], 9)).mean() < 0.15  # 0.75 by the large samples alone
    with pytest.raises(CytoruleError, match="with 2,000 bad cells"):
        fit(cells, group="donor", max_leak=0.001, allow_small=True)


def test_saved_gates_need_only_the_channels_that_they_use():
    cells = frame({"good": 1500}, [0])
    cells["label"] = np.where((cells.CD34 > 0) & (cells.CD19 > -0.5), "good", "bad")
    result = fit(cells, method="gates", rectangles=True)
    model = result.model
    assert list(model.preprocessing.names) == ["CD34", "CD19"]
    assert model.preprocessing.left_out["CD45"] == "no gate uses it"
    sorter_panel = cytorule.read(cells[["CD19", "CD34"]])
    verdicts = model.score(model.preprocessing.apply(sorter_panel)) > model.cutoff
    assert np.mean(verdicts == (cells.label == "good")) > 0.98
    assert result.panel.sizes[0] == 3
