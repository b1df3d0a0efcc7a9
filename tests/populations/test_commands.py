import csv
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from gated_samples import MARKERS, SHARES, sample, write, write_gates
from msgspec import structs

import cytorule
from cytorule import CytoruleError, populations
from cytorule.populations.commands.fit.tables import f1_text
from cytorule.populations.shares import Confusion


@pytest.fixture(scope="module")
def fit():
    return populations.fit(data=[sample(seed) for seed in range(3)], label="label", method="lda")


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    files = [write(folder / f"s{seed}.fcs", sample(seed)) for seed in range(4)]
    gates = write_gates(folder / "gates.xml")
    fit = populations.fit(data=files[:2], gates=gates, method="lda")
    result = populations.apply(fit.model, files[2:], out=folder / "out")
    return SimpleNamespace(out=folder / "out", files=files, gates=gates, fit=fit, result=result)


def named(model, cells, **options):
    return populations.apply(model, cells[MARKERS], **options).files[0].population


def counts(gates, files):
    rows = cytorule.gating.count(gates, files).summary()["counts"]
    return {(row["file"], row["path"]): row["events"] for row in rows}


def our_counts(result):
    files = result.summary()["files"]
    return {(file["file"], each["path"]): each["events"] for file in files for each in file["populations"]}


def codes(result):
    return {finding.code for finding in result.findings()}


def test_a_hierarchy_is_gated_as_by_hand(gated):
    manual = counts(gated.gates, gated.files[2:])
    assert our_counts(gated.result) == pytest.approx(manual, abs=4)
    assert gated.fit.summary()["held_out"]["macro_f1"] > 0.99
    assert "time_gate_not_learnt" in codes(gated.fit)
    assert [choice.channels for choice in gated.fit.model.gater.hierarchy.choices] == [(0, 1), (3,), (4,)]


def test_the_workspace_gives_the_tables_counts_from_the_copies(gated):
    copies = [gated.out / file.name for file in gated.files[2:]]
    assert counts(gated.out / "populations.wsp", copies) == our_counts(gated.result)
    with (gated.out / "frequencies.csv").open() as file:
        table = {row["sample"]: row for row in csv.DictReader(file)}
    for (name, path), events in our_counts(gated.result).items():
        assert int(table[name][f"{path} | Count"]) == events
    assert float(table["s2.fcs"]["Steady/T | Median CD3"]) == pytest.approx(100 * np.sinh(5), rel=0.1)


def test_one_gated_sample_is_enough_and_says_what_it_cannot_show(gated):
    fit = populations.fit(data=gated.files[0], gates=gated.gates, method="lda", parent="T")
    assert fit.model.tree.names == ("Steady", "T", "CD38+", "CD69+", "CD38 only")
    assert "not_validated_across_samples" in codes(fit)


def test_applying_again_replaces_our_files_but_never_the_users(gated, fit, tmp_path):
    populations.apply(gated.fit.model, gated.files[2:], out=gated.out)
    (tmp_path / "out").mkdir()
    sample(5).to_csv(tmp_path / "a.csv", index=False)
    sample(5).rename(columns={"label": "population"}).to_csv(tmp_path / "out/a.csv", index=False)
    with pytest.raises(CytoruleError, match="would be overwritten"):
        populations.apply(fit.model, tmp_path / "a.csv", out=tmp_path / "out")


def test_the_reports_show_the_users_plots(gated):
    assert list(gated.fit.figures()) == ["agreement", "shares", "worst"]
    titles = [panel.get_title("left") for panel in gated.result.figures()["review-1"].axes]
    assert titles == ["Steady", "Steady", "T", "T"]


def test_the_commands_work_on_tables_of_several_samples(tmp_path, cli):
    train = pd.concat(sample(seed).assign(sample=f"S{seed}") for seed in range(2))
    train.to_parquet(tmp_path / "train.parquet")
    new = pd.concat([sample(7).assign(sample="plain"), sample(8, gains=0.4).assign(sample="dim")])
    new = new.sample(frac=1, random_state=0)
    new.to_csv(tmp_path / "new.csv", index=False)
    options = "--label", "label", "--method", "lda", "--out", tmp_path / "model", "--json"
    assert cli("populations", "fit", "--data", tmp_path / "train.parquet", *options).json["held_out"][
        "by_sample"
    ]
    out = tmp_path / "out"
    (file,) = cli(
        "populations", "apply", tmp_path / "model", tmp_path / "new.csv", "--out", out, "--json"
    ).json["files"]
    assert [each["sample"] for each in file["samples"]] == ["dim", "plain"]
    copy = pd.read_csv(out / "new.csv")
    assert (copy.population == copy.label).mean() > 0.99
    assert "'=Mono" in set(copy.population)
    assert (out / "report.html").exists()


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "h5ad"])
def test_a_copy_of_each_kind_has_the_names(fit, tmp_path, suffix):
    cells, path = sample(5, events=300), tmp_path / f"cells.{suffix}"
    if suffix == "h5ad":
        pytest.importorskip("anndata").AnnData(cells[MARKERS].rename(index=str)).write_h5ad(path)
    else:
        getattr(cells[MARKERS], "to_excel" if suffix == "xlsx" else "to_parquet")(path, index=False)
    populations.apply(fit.model, path, out=tmp_path / "out")
    assert (
        cytorule.read(tmp_path / "out" / path.name).text["population"] == cells.label.to_numpy()
    ).mean() > 0.98


def test_drift_is_undone_and_composition_is_not_taken_for_it(fit):
    drifted = sample(5, gains=np.array([0.2, 4, 0.3, 1, 2]))
    assert (named(fit.model, drifted) == drifted.label).mean() > 0.99
    assert (named(fit.model, drifted, adapt=False) == drifted.label).mean() < 0.97
    without_the_largest = sample(6, {"B": 10, "=Mono": 1, "ungated": 1})
    assert (named(fit.model, without_the_largest) == without_the_largest.label).mean() > 0.99


def test_a_result_depends_on_no_other_sample_and_on_no_order(fit):
    cells = sample(5, events=25_000, gains=0.7)[MARKERS]
    together = populations.apply(fit.model, [sample(6, gains=2)[MARKERS], cells]).files[1].population
    assert (named(fit.model, cells[::-1])[::-1] == together).all()


def test_a_new_kind_of_cell_is_unassigned_and_its_sample_is_checked_first(fit):
    cells = sample(5, SHARES | {"new": 0.15})
    result = populations.apply(fit.model, [sample(6)[MARKERS], cells[MARKERS]])
    unassigned = result.files[1].population == "unassigned"
    assert unassigned[cells.label == "new"].mean() > 0.9
    assert unassigned[cells.label != "new"].mean() < 0.01
    assert result.review[0] is result.samples[1]
    assert result.review[0].unassigned == unassigned.sum()
    assert "many_unassigned" in codes(result)


def test_dead_channels_missing_values_and_empty_files_are_flagged(fit):
    gaps = sample(6)[MARKERS]
    gaps.loc[:99, "CD3"] = np.nan
    result = populations.apply(fit.model, [sample(5)[MARKERS].assign(CD19=0.0), gaps, gaps[:0]])
    flags = [{each.code for each in found.findings if each.severity == "flag"} for found in result.samples]
    assert "dead_channel" in flags[0]
    assert flags[1:] == [{"not_finite"}, {"few_events"}]
    assert set(result.files[1].population[:100]) == {"in no population"}
    assert str(result)


def test_a_saved_model_gives_the_same_names_and_a_damaged_one_is_refused(fit, tmp_path):
    path, cells = tmp_path / "model.json", sample(5)
    cytorule.save(fit.model, path)
    assert (named(cytorule.load(path), cells) == named(fit.model, cells)).all()
    document = json.loads(path.read_text())
    document["model"]["gater"]["hierarchy"]["choices"][0]["channels"][0] = 99
    path.write_text(json.dumps(document))
    with pytest.raises(CytoruleError, match="reads no channel"):
        cytorule.load(path)


def test_a_population_that_no_channel_shows_is_not_trusted():
    def split_at_random(cells):
        return cells.assign(label=cells.label.mask((cells.label == "T") & (cells.index % 2 == 0), "T2"))

    fit = populations.fit(
        data=[split_at_random(sample(seed)) for seed in range(2)], label="label", method="lda"
    )
    assert {each.name: each.confused_with for each in fit.populations if not each.trusted} == {
        "T": "T2",
        "T2": "T",
    }
    assert "populations_overlap" in codes(fit)


def test_a_workspace_whose_trees_and_panels_differ_gives_one_table(data):
    folder = data / "cells" / "flowjo_tissues"
    files = [folder / f"{name}.fcs" for name in ("390C_Ileum_028", "412C_Ileum_027", "423_Donor_Ileum_033")]
    fit = populations.fit(data=files, gates=folder / "gating.wsp", method="lda")
    assert {"populations_differ", "channel_not_shared", "channels_merged", "markers_borrowed"} <= codes(fit)
    assert len(fit.model.tree.names) == 24
    # The second file names no marker there, which does not make it another channel.
    assert [title for title in fit.summary()["left_out"] if "405 585" in title] == [
        "CD19 (FJComp-405 585_15-A)"
    ]
    found = our_counts(populations.apply(fit.model, files))
    # CD4 is on another detector in the first file, and the second names no markers. FlowJo counts 131 and 65.
    assert [found[file.name, "non-B/T cells/CD4"] for file in files[:2]] == pytest.approx([131, 65], rel=0.2)


def test_both_commands_indent_the_tree(gated):
    for result in (gated.fit, gated.result):
        (table,) = [each for each in result.tables() if each.rows and each.rows[-1][0] == "· B"]
        assert [row[0] for row in table.rows[:3]] == ["Steady", "· T", "· · CD38+"]


def test_advice_on_pure_tubes_does_not_speak_of_gates():
    tubes = {name: sample(seed, {"T": 1}, 500)[MARKERS] for seed, name in enumerate("ab")}
    fit = populations.fit(classes=tubes, method="lda")
    assert "populations_overlap" in codes(fit)
    assert not any("gate" in finding.message for finding in fit.findings())
    assert fit.headline().endswith("2 populations cannot be trusted.")


def test_the_figure_of_overlapping_classes_shows_the_corrected_shares():
    def tube(seed, gain):
        return sample(seed, {"T": 1}, gains=np.array([gain, 1, 1, 1, 1]))[MARKERS]

    model = populations.fit(classes={"a": tube(0, 1), "b": tube(1, 1.8)}, method="lda").model
    result = populations.apply(model, tube(2, 1), adapt=False)
    (panel,) = result.figures()["frequencies"].axes
    assert result.samples[0].frequencies.populations[0].of_all < 0.8
    assert max(x for line in panel.lines for x in line.get_xdata()) > 0.93


def test_an_untrusted_f1_is_never_shown_at_the_limit_of_trust():
    assert [f1_text(f1) for f1 in (0.5, 0.799, 0.8, 0.996)] == ["0.50", "0.79", "0.80", "1.00"]


def test_the_short_cut_to_unlike_cells_agrees_with_measuring_them_all(fit):
    description = fit.model.gater.adaptation.description
    values = np.random.default_rng(0).uniform(-4, 10, (3000, len(MARKERS)))
    beyond = description.is_beyond(values, 1.25)
    assert 0 < beyond.mean() < 1
    assert (beyond == (description.unlikeness(values) > 1.25)).all()


def test_shares_that_cannot_be_corrected_are_shown_as_counted(fit):
    counts = np.ones_like(fit.model.confusion.counts)
    model = structs.replace(fit.model, confusion=Confusion(counts), held_out_f1=0 * fit.model.held_out_f1)
    result = populations.apply(model, sample(5)[MARKERS])
    assert not result.shows_corrected and "cannot be corrected" in str(result.findings())
    assert result.figures()["frequencies"].axes[0].get_xlabel() == "Share of the parent population"
