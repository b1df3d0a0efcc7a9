"""Exports are judged by FlowKit, which shares no code with them, against the `keep` of `cells apply`."""

import re
import warnings
from pathlib import Path

import gate_documents as doc
import numpy as np
import pytest
from lxml import etree
from msgspec.structs import replace

import cytorule
from cytorule import CytoruleError, cells
from cytorule.cells.commands.export import gates
from cytorule.cells.rules import RiskRule
from cytorule.classifiers.scores import Gaussians
from cytorule.data.sample import Channel
from cytorule.data.spillover import Spillover
from cytorule.gating import GateFile, Population
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Box, Polygon
from cytorule.gating.markup import elements
from cytorule.gating.population import Gate
from cytorule.io.fcs.writer import write_fcs

with warnings.catch_warnings(action="ignore"):
    import flowkit

AWKWARD = "CD8+ T <live>"
NAMES = ("FSC-A", "FITC-A", "PE/Cy7-A", "APC-A")
CHANNELS = [Channel(n, m, 262144) for n, m in zip(NAMES, ("", AWKWARD, 'a&"b"', "CD4"), strict=True)]
SPILL = Spillover(NAMES[1:], np.array([[1, 0.2, 0.05], [0.1, 1, 0.15], [0.02, 0.3, 1]]))
PAIR = ["FITC-A", "PE/Cy7-A"]
SCHEMA = etree.XMLSchema(file=str(Path(flowkit.__file__).parent / "_resources" / "Gating-ML.v2.0.xsd"))


def events(rng, wanted, count=1500):
    """The wanted class is the tighter one, and only slanted edges part the two well."""
    z = rng.normal(size=(count, 4)) * (0.45 if wanted else 0.8) + rng.normal(size=(count, 1)) * (
        1 if wanted else 1.5
    )
    z += [0.5, 0.7, -0.7, 0.3] if wanted else 0
    return np.column_stack([90_000 + 12_000 * z[:, 0], 150 * np.sinh(1.5 + z[:, 1:])])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Folders with two pure tubes and a mixture, with and without spillover."""
    folders = {}
    for spillover in (None, SPILL):
        folder = folders[spillover is not None] = tmp_path_factory.mktemp("study")
        rng = np.random.default_rng(0)
        good, bad = events(rng, True), events(rng, False)
        mixed = np.concatenate([good, bad, events(rng, False)])  # holds the events that set the cutoff
        for name, values in (("good", good), ("bad", bad), ("mixed", mixed)):
            values[:, 1:] = values[:, 1:] @ (spillover.matrix if spillover else np.eye(3))
            write_fcs(folder / f"{name}.fcs", CHANNELS, values.astype(np.float32), spillover=spillover)
    return folders


def fitted(folder, method, keep=AWKWARD, **options):
    classes = {AWKWARD: [folder / "good.fcs"], "rest": [folder / "bad.fcs"]}
    return cells.fit(classes=classes, keep=[keep], method=method, max_leak=0.2, **options).model


def selected_by_flowkit(export, file, tmp_path):
    path = tmp_path / "export.xml"
    path.write_bytes(export.document)
    with warnings.catch_warnings(action="ignore"):
        if export.format == "gatingml":
            SCHEMA.assertValid(etree.fromstring(export.document))
            strategy = flowkit.parse_gating_xml(str(path))
            return strategy.gate_sample(flowkit.Sample(str(file))).get_gate_membership("keep")
        workspace = flowkit.Workspace(str(path), fcs_samples=str(file))
        workspace.analyze_samples(use_mp=False)
        return workspace.get_gate_membership(workspace.get_sample_ids()[0], "keep")


def assert_same_events(model, to, folder, tmp_path, *, sample=True):
    """A polygon that is traced on other scales, or without a sample to show its outliers, may move 0.5%."""
    file = folder / "mixed.fcs"
    export = cells.export(model, to=to, sample=file if sample else None)
    kept = cells.apply(model, file).files[0].keep
    assert 0.02 < kept.mean() < 0.9
    allowed = 0
    has_polygon = any(isinstance(gate.region, Polygon) for gate in export.gates.gates)
    if has_polygon and (to == "flowjo" or model.parent is not None or not sample):
        allowed = 0.005 * kept.sum()
        assert all(abs(check.lost - check.gained) <= 0.02 * check.kept + 2 for check in export.checks)
    else:
        assert all(check.kept > 100 and check.lost == check.gained == 0 for check in export.checks)
    assert np.count_nonzero(selected_by_flowkit(export, file, tmp_path) != kept) <= allowed
    return export


@pytest.mark.parametrize("compensated", [False, True])
@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("gates", {}),
        ("lda", {"channels": ["FITC-A"]}),
        ("lda", {"channels": ["FSC-A", "PE/Cy7-A"]}),
        ("logistic", {"channels": PAIR, "transform": "logicle"}),
        ("qda", {"channels": ["FITC-A"], "keep": "rest"}),
    ],
)
def test_flowkit_selects_the_events_that_apply_keeps(study, tmp_path, compensated, to, method, options):
    assert_same_events(fitted(study[compensated], method, **options), to, study[compensated], tmp_path)


@pytest.mark.parametrize("compensated", [False, True])
@pytest.mark.parametrize(("method", "keep"), [("lda", AWKWARD), ("qda", AWKWARD), ("qda", "rest")])
def test_rules_on_many_channels_become_ellipsoids(study, tmp_path, compensated, method, keep):
    model = fitted(study[compensated], method, keep)
    export = assert_same_events(model, "gatingml", study[compensated], tmp_path, sample=False)
    assert "No sorter takes one" in export.findings()[0].message
    with pytest.raises(
        CytoruleError, match=r"more than two channels.*to='gatingml'.*cells.apply.*method='gates'"
    ):
        cells.export(model, to="flowjo", sample=study[compensated] / "mixed.fcs")


@pytest.mark.parametrize("keep", [AWKWARD, "rest"])
def test_flowjo_ellipse(study, tmp_path, keep):
    model = fitted(study[True], "qda", keep, channels=PAIR)
    assert_same_events(model, "flowjo", study[True], tmp_path)


@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
def test_a_given_matrix_goes_with_the_gates(study, tmp_path, to):
    other = Spillover(NAMES[1:3], np.array([[1, 0.3], [0.05, 1]]))
    assert_same_events(
        fitted(study[True], "lda", channels=PAIR, compensation=other), to, study[True], tmp_path
    )


def test_no_compensation_is_exported_as_none(study, tmp_path):
    model = fitted(study[True], "lda", channels=PAIR, compensation="none")
    for to in ("gatingml", "flowjo"):
        assert_same_events(model, to, study[True], tmp_path)


def fitted_to_tables(folder, scale=np.array, **options):
    """A rule from the compensated values of the pure tubes, under the detectors' plain names."""
    pre = fitted(folder, "lda", transform="none").preprocessing
    tables = {
        name: dict(zip(NAMES, scale(pre.apply(cytorule.read(folder / f"{name}.fcs"))).T, strict=True))
        for name in ("good", "bad")
    }
    fit = cells.fit(classes=tables, keep="good", method="lda", channels=PAIR, max_leak=0.2, **options)
    return fit.model, tables["good"]


def test_a_rule_from_tables_is_exported_as_compensated(study, tmp_path):
    model, table = fitted_to_tables(study[True])
    assert_same_events(model, "gatingml", study[True], tmp_path, sample=False)
    assert b"uncompensated" not in cells.export(model, to="gatingml", sample=table).document
    for to in ("gatingml", "flowjo"):
        assert not assert_same_events(model, to, study[True], tmp_path).flags
    for to in ("flowjo", "lut"):
        with pytest.raises(CytoruleError, match="Give `sample` an FCS file"):
            cells.export(model, to=to)


@pytest.mark.parametrize("transform", ["auto", "none"])
def test_a_rule_from_transformed_values_is_not_exported_for_a_raw_sample(study, transform):
    model, table = fitted_to_tables(study[True], lambda x: np.arcsinh(x / 150), transform=transform)
    for to in ("gatingml", "flowjo", "lut"):
        with pytest.raises(CytoruleError, match=r"already transformed.*mixed\.fcs holds raw ones"):
            cells.export(model, to=to, sample=study[True] / "mixed.fcs")
    for sample in (None, table):
        export = cells.export(model, to="gatingml", sample=sample)
        assert (
            "wrong cells in raw files" in export.findings()[0].message
            and "transformed" in export.tables()[1].note
        )


@pytest.mark.parametrize("to", ["gatingml", "flowjo", "lut"])
@pytest.mark.parametrize(("gain", "flag"), [(0, "is dead"), (4, "is brighter")])
def test_the_sample_is_flagged_as_by_apply(study, tmp_path, to, gain, flag):
    model, file = fitted(study[False], "lda", channels=PAIR), tmp_path / "faulty.fcs"
    write_fcs(file, CHANNELS, cytorule.read(study[False] / "mixed.fcs").values * [1, gain, 1, 1])
    export = cells.export(model, to=to, sample=file)
    assert flag in cells.apply(model, file).files[0].flags[0] and flag in export.findings()[0].message
    assert "faulty.fcs is flagged" in export.headline() and "Sort on" not in export.headline()


def test_a_rare_parent_gate_is_searched_for_before_it_is_flagged(study, tmp_path):
    values = np.tile(cytorule.read(study[False] / "mixed.fcs").values, (10, 1))
    values[300:400, 0] = 1e6  # between the first runs of events that are looked at
    write_fcs(tmp_path / "rare.fcs", CHANNELS, values)
    drawn = GateFile(doc.workspace(doc.entry(doc.node("rare", doc.rectangle("FSC-A", 2e5)))), "w.wsp")
    parent = drawn.population("rare", cytorule.read(tmp_path / "rare.fcs"))
    model = replace(fitted(study[False], "lda", channels=PAIR), parent=parent, baseline=None, cleanup=None)
    assert not cells.export(model, to="gatingml", sample=tmp_path / "rare.fcs").flags


def test_the_gates_are_listed_by_marker_and_detector(study):
    table = cells.export(fitted(study[False], "lda", channels=["APC-A"]), to="gatingml").tables()[1]
    assert table.rows[0][2].startswith("CD4 (APC-A) from") and "no spillover matrix applied" in table.note


def test_events_under_the_floor_of_a_log_scale(study, tmp_path):
    model = fitted(study[True], "lda", channels=PAIR, transform="log")
    scaled = model.preprocessing.apply(cytorule.read(study[True] / "mixed.fcs"))
    assert (
        np.count_nonzero((scaled == scaled.min(axis=0)).any(axis=1) & (model.score(scaled) > model.cutoff))
        > 50
    )
    assert_same_events(model, "flowjo", study[True], tmp_path)
    export = cells.export(model, to="gatingml", sample=study[True] / "mixed.fcs")
    kept = cells.apply(model, study[True] / "mixed.fcs").files[0].keep
    assert np.count_nonzero(selected_by_flowkit(export, study[True] / "mixed.fcs", tmp_path) != kept) <= 2


def with_parent(folder, model):
    """A polygon that is biexponential on a channel of the rule and runs off the plot, under a NOT gate."""
    live = doc.node(
        AWKWARD, doc.polygon("Comp-FITC-A", "FSC-A", [(-9e4, 6e4), (9e4, 8e4), (500, 13e4), (-9e4, 12e4)])
    )
    small = doc.node("keep", doc.rectangle("FSC-A", high=7e4))
    large = doc.node("not small", doc.dependents("keep"), tag="NotNode", children=[live])
    names = [name.replace("/", "_") for name in SPILL.channels]
    scales = {
        "FSC-A": 'linear t:minRange="0" t:maxRange="115000"',
        "Comp-FITC-A": doc.BIEX.replace("-100", "-10"),
    }
    entry = doc.entry(
        small,
        large,
        name="mixed.fcs",
        scales=scales,
        matrix=doc.spillover_matrix(names, names, SPILL.matrix.astype(np.float32).tolist()),
    )
    drawn = GateFile(doc.workspace(entry), "parent.wsp")
    return replace(model, parent=drawn.population(AWKWARD, cytorule.read(folder / "mixed.fcs")))


@pytest.mark.parametrize("channels", [PAIR, ["FSC-A", "FITC-A"], ["APC-A"]])
@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
def test_the_parent_gate_goes_with_the_rule(study, tmp_path, to, channels):
    alone = fitted(study[True], "lda", channels=channels)
    model = with_parent(study[True], alone)
    export = assert_same_events(model, to, study[True], tmp_path)
    assert export.gates.describe() == f"not small/{AWKWARD}/keep"
    assert export.checks[0].kept < cells.apply(alone, study[True] / "mixed.fcs").files[0].kept


def test_without_a_sample_the_parent_is_checked_on_made_up_events(study, tmp_path):
    model = with_parent(study[True], fitted(study[True], "lda", channels=["APC-A"]))
    assert_same_events(model, "gatingml", study[True], tmp_path, sample=False)
    with pytest.raises(CytoruleError, match=r"Give `sample` an FCS file[^.]*\.$"):
        cells.export(model, to="flowjo")


@pytest.mark.parametrize("transform", ["auto", "arcsinh"])
def test_channels_with_an_amplifier_gain(data, tmp_path, transform):
    file, drawn = data / "gatingml" / "data1.fcs", data / "gatingml" / "gml" / "gml_all_gates.xml"
    options = {"channels": ["FSC-H", "SSC-H"], "transform": transform, "method": "lda"}
    model = cells.fit(data=[file], gates=drawn, keep=["Rectangle1"], parent="Range1", **options).model
    export = cells.export(model, to="flowjo", sample=file)
    assert (selected_by_flowkit(export, file, tmp_path) == cells.apply(model, file).files[0].keep).all()
    assert b'gain="0.125"' in export.document and "$PnG" in export.findings()[-1].message


@pytest.mark.parametrize("to", ["gatingml", "flowjo", "lut"])
def test_a_time_gate_is_saved_as_written_and_exported_in_the_samples_seconds(study, tmp_path, to):
    values, file = cytorule.read(study[False] / "mixed.fcs").values, tmp_path / "mixed.fcs"
    times, stamps = np.linspace(0, 50, len(values)), {"$BTIM": "10:00:00", "$ETIM": "10:01:00"}
    write_fcs(file, [*CHANNELS, Channel("Time", range=64)], np.c_[values, times], keywords=stamps)
    drawn = doc.entry(doc.node("steady", doc.rectangle("Time", 6, 18)), scales={"Time": doc.LINEAR})
    parent = GateFile(doc.workspace(drawn), "w.wsp").population("steady", cytorule.read(file))
    alone = fitted(study[False], "lda", channels=["FITC-A"])
    cytorule.save(replace(alone, parent=parent, cleanup=None), tmp_path / "model.json")
    model = cytorule.load(tmp_path / "model.json")
    expected = cells.apply(alone, file).files[0].keep & (times >= 5) & (times < 15)
    assert (cells.apply(model, file).files[0].keep == expected).all()
    export = cells.export(model, to=to, sample=file)
    assert export.checks[0].kept == expected.sum() and "seconds of mixed.fcs" in export.findings()[0].message
    assert to == "lut" or (selected_by_flowkit(export, file, tmp_path) == expected).all()


def test_flowjo_takes_one_matrix(study, tmp_path):
    edited = Spillover(SPILL.channels, SPILL.matrix.T)
    same, other = (
        fitted(study[True], "lda", channels=["FSC-A", "APC-A"], compensation=m) for m in (SPILL, edited)
    )
    assert_same_events(with_parent(study[True], same), "flowjo", study[True], tmp_path)
    with pytest.raises(CytoruleError, match="different compensation matrices"):
        cells.export(with_parent(study[True], other), to="flowjo", sample=study[True] / "mixed.fcs")


@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
def test_gates_learnt_inside_a_real_flowjo_population(data, tmp_path, to):
    folder = data / "cells" / "flowjo"
    file = folder / "68983.fcs"
    model = cells.fit(
        data=[file], gates=folder / "gating.wsp", keep=["CD8 T cells"], parent="ab T cells", method="gates"
    ).model
    export = cells.export(model, to=to, sample=file)
    kept = cells.apply(model, file).files[0].keep
    assert np.count_nonzero(selected_by_flowkit(export, file, tmp_path) != kept) <= 0.005 * kept.sum()


@pytest.mark.parametrize("channels", [["FITC-A"], PAIR, None])
def test_events_that_tie_with_the_cutoff_stay_out(study, channels):
    model = fitted(study[True], "lda", channels=channels)
    sample = cytorule.read(study[True] / "mixed.fcs")
    scores = model.score(model.preprocessing.apply(sample))
    for event in range(12):
        export = cells.export(model.with_cutoff(float(scores[event])), to="gatingml", sample=sample)
        assert (export.gates.members(sample) == (scores > scores[event])).all()


def test_a_wrong_export_is_caught_even_without_a_sample(study, monkeypatch):
    model = fitted(study[False], "gates")
    monkeypatch.setattr(gates, "NUDGE", 0.02)
    with pytest.raises(CytoruleError, match=r"Read back, it differs from the model on \d+"):
        cells.export(model, to="gatingml")


def test_one_event_that_differs_stops_the_export(study, monkeypatch):
    model, sample = fitted(study[False], "lda", channels=PAIR), cytorule.read(study[False] / "mixed.fcs")
    model = model.with_cutoff(float(model.score(model.preprocessing.apply(sample))[0]))
    monkeypatch.setattr(gates, "NUDGE", -1e-9)
    with pytest.raises(CytoruleError, match="differs from the model on 1 of 4,500"):
        cells.export(model, to="gatingml", sample=sample)


def test_the_printed_limits_select_the_events_that_the_model_keeps(study):
    model, sample = fitted(study[False], "lda", channels=["FSC-A"]), cytorule.read(study[False] / "mixed.fcs")
    export = cells.export(model, to="gatingml", sample=sample)
    [(_, shape, where)] = export.tables()[1].rows
    assert shape == "range"
    above = sample.values[:, 0] >= float(where.removeprefix("FSC-A from "))
    assert abs(above.sum() - export.checks[0].kept) <= 1


def test_rules_that_no_gate_can_hold_are_refused_with_the_routes(study):
    model = fitted(study[False], "qda", channels=PAIR)
    saddle = Gaussians(np.zeros((2, 2)), np.array([np.diag([1.0, 2]), np.diag([2.0, 1])]), np.zeros(2))
    three = {name: [study[False] / f"{name}.fcs"] for name in ("good", "bad", "mixed")}
    for refused, reason in (
        (replace(model, rule=RiskRule(saddle, model.rule.keeping, model.rule.discarding)), "is open"),
        (cells.fit(classes=three, keep=["good"], method="lda").model, "more than two classes"),
    ):
        with pytest.raises(CytoruleError, match=f"{reason}.*cells.apply.*method='gates'"):
            cells.export(refused, to="gatingml")


@pytest.mark.parametrize("sample", [True, False])
def test_a_look_up_table_is_read_back_and_gains_no_event(study, tmp_path, cli, sample):
    model, file = fitted(study[sample], "lda", channels=PAIR), study[sample] / "mixed.fcs"
    cytorule.save(model, tmp_path / "model.json")
    given = ["--sample", file] if sample else []
    done = cli("cells", "export", tmp_path, "--to", "lut", "--out", tmp_path / "rule.lut", "--json", *given)
    tube, kept = cytorule.read(file), cells.apply(model, file).files[0].keep
    decided = cells.load_lut(tmp_path / "rule.lut").bind(tube)(tube.values)
    assert not (decided & ~kept).any() and decided.sum() > 0.95 * kept.sum()
    assert not sample or done.json["checks"][0]["lost"] == kept.sum() - decided.sum()


def test_command_writes_the_file_and_never_over_an_input(study, tmp_path, cli):
    model, file = tmp_path / "model.json", study[False] / "mixed.fcs"
    cytorule.save(fitted(study[False], "gates"), model)
    done = cli("cells", "export", model, "--to", "flowjo", "--out", tmp_path / "sort.wsp", "--json")
    assert done.json["gates"][-1] == "keep"
    counts = cli("gates", "count", tmp_path / "sort.wsp", file, "--json").json["counts"]
    kept = cells.apply(cytorule.load(model), file).files[0].kept
    assert counts[-1]["gate"] == "keep" and counts[-1]["events"] == pytest.approx(kept, rel=0.01)
    assert "is an input" in cli("cells", "export", model, "--to", "gatingml", "--out", model, status=2).err
    shown = cli(
        "cells", "export", model, "--to", "gatingml", "--sample", file, "--out", tmp_path / "sort.xml"
    ).out
    assert "agrees with the model on all" in shown
    assert str(file.parent) not in (tmp_path / "sort.xml").read_text()


@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
def test_command_replaces_its_own_exports_but_not_the_users_gates(study, tmp_path, cli, to):
    cytorule.save(fitted(study[False], "lda", channels=PAIR), tmp_path / "model.json")
    out = tmp_path / "gates"
    command = ("cells", "export", tmp_path, "--to", to, "--out", out)
    assert cli(*command).out == cli(*command).out
    for theirs in (doc.workspace(doc.entry()), doc.gatingml()):
        out.write_bytes(theirs)
        assert "was not written by" in cli(*command, status=2).err
        assert out.read_bytes() == theirs


@pytest.mark.parametrize(("brightest", "refused"), [(30, False), (60, True)])
def test_only_values_far_beyond_any_transformed_ones_count_as_raw(study, brightest, refused):
    model, table = fitted_to_tables(study[True], lambda x: np.arcsinh(x / 150))
    brighter = {name: values * brightest / np.quantile(values, 0.99) for name, values in table.items()}
    if refused:
        with pytest.raises(CytoruleError, match="holds raw ones"):
            cells.export(model, to="gatingml", sample=brighter)
    else:
        assert cells.export(model, to="gatingml", sample=brighter).flags


def test_a_rule_that_keeps_almost_nothing_is_still_checked_on_both_sides_of_its_boundary(study):
    model, sample = fitted(study[False], "lda"), cytorule.read(study[False] / "mixed.fcs")
    strict = model.with_cutoff(float(np.sort(model.score(model.preprocessing.apply(sample)))[-2]))
    on_sample, on_probes = cells.export(strict, to="gatingml", sample=sample).checks
    assert on_sample.kept == 1
    assert 0.25 < on_probes.kept / on_probes.events < 0.6


@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
@pytest.mark.parametrize("markers", [("NK1/1", "..", "root", "a\\b"), ("keep", "γδ TCR", "CD4/CD8 ", "1")])
def test_flowkit_loads_an_export_whatever_the_markers_and_the_parent_are_called(study, tmp_path, to, markers):
    channels = [Channel(name, marker, 262144) for name, marker in zip(NAMES, markers, strict=True)]
    for name in ("good", "bad", "mixed"):
        write_fcs(tmp_path / f"{name}.fcs", channels, cytorule.read(study[False] / f"{name}.fcs").values)
    parent = None
    for name in (markers[0], markers[1], markers[2], markers[2]):
        gate = Gate(name, Box((Axis(Signal("FSC-A")),), (1.0,), (None,)), parent and len(parent.gates) - 1)
        parent = Population((*(parent.gates if parent else ()), gate))
    assert_same_events(replace(fitted(tmp_path, "gates"), parent=parent), to, tmp_path, tmp_path)


def test_a_workspace_has_the_axes_graphs_and_grid_of_a_real_one_and_its_vertices_lie_on_the_plots(study):
    export = cells.export(fitted(study[True], "gates"), to="flowjo", sample=study[True] / "mixed.fcs")
    root = etree.fromstring(export.document)
    assert {etree.QName(scale).localname for scale in root.iterfind(".//Transformations/*")} <= {
        "linear",
        "biex",
    }
    assert all(node.find("Graph/Axis") is not None for node in root.iter("SampleNode", "Population"))
    polygons = list(root.iter("{*}PolygonGate"))
    assert polygons and all(polygon.get("gateResolution") == "256" for polygon in polygons)
    for polygon, gate in zip(
        polygons, (gate for gate in export.gates.gates if isinstance(gate.region, Polygon)), strict=True
    ):
        for axis, values in zip(gate.axes, elements.vertices(polygon).T, strict=True):
            assert values.clip(axis.low, axis.high) == pytest.approx(values) and axis.high <= 2 * 262144
    assert len(export.on_other_axes) == 3
    assert all(check.lost + check.gained <= 0.005 * check.kept for check in export.on_other_axes)


@pytest.mark.parametrize(("width", "steps", "codes"), [(4e-3, 1024, []), (2e-4, None, ["export_differs"])])
def test_a_narrow_population_gets_the_finer_grid_or_is_refused(width, steps, codes):
    rng = np.random.default_rng(0)
    along = rng.uniform(1e3, 1e5, (2, 3000))
    good, bad = (
        np.c_[x, x + 1e5 * width * rng.normal(shift, 1, 3000)] for x, shift in zip(along, (0, 1), strict=True)
    )
    good, bad = (doc.tube(values, ["FSC-A", "SSC-A"], kind="fcs") for values in (good, bad))
    model = cells.fit(
        classes={"good": [good], "bad": [bad]}, keep="good", method="lda", transform="none"
    ).model
    if codes:
        with pytest.raises(CytoruleError, match="differs from the model"):
            cells.export(model, to="flowjo", sample=good)
    else:
        export = cells.export(model, to="flowjo", sample=good)
        assert export.gates.gates[-1].region.steps == steps
        assert export.checks[0].lost + export.checks[0].gained < 0.1 * export.checks[0].kept


def test_the_sheet_prints_coordinates_that_give_its_per_cent_of_parent(study, tmp_path, cli):
    from matplotlib.path import Path as Outline

    file = study[True] / "mixed.fcs"
    model = fitted(study[True], "lda", channels=PAIR)
    cytorule.save(model, tmp_path / "model.json")
    command = ("cells", "export", tmp_path, "--to", "sheet", "--out", tmp_path / "gates.html")
    assert "--sample" in cli(*command, status=2).err
    cli(*command, "--sample", file)
    cli(*command, "--sample", file)  # which replaces the first
    page = (tmp_path / "gates.html").read_text()
    assert "<live>" not in page and "CD8+ T &lt;live&gt;" in page
    cells_of_table = re.findall(r">(-?[\d,.]+)</text>", page[page.index(">Vertex<") :])
    vertices = np.array([float(cell.replace(",", "")) for cell in cells_of_table]).reshape(-1, 3)[:, 1:]
    assert len(vertices) < 30
    values = cytorule.read(file).values[:, 1:] @ np.linalg.inv(SPILL.matrix)
    drawn = Outline(np.arcsinh(vertices / 100)).contains_points(np.arcsinh(values[:, :2] / 100))
    assert np.count_nonzero(drawn != cells.apply(model, file).files[0].keep) < 0.03 * drawn.sum()
    assert 100 * drawn.mean() == pytest.approx(float(re.search(r"Expect (\d+)% of parent", page)[1]), abs=1)


def test_the_sheet_shows_ranges_rectangles_and_booleans(study):
    model = with_parent(study[True], fitted(study[True], "lda", channels=["APC-A"]))
    page = cells.export(model, to="sheet", sample=study[True] / "mixed.fcs").document.decode()
    assert page.count("<figure") == 3 and "NOT &#39;keep-2&#39;" in page and "no limit" in page


def test_a_gate_rule_needs_only_its_own_channels_and_their_compensation(study, tmp_path):
    rng = np.random.default_rng(1)
    for name in ("good", "bad", "mixed"):
        values = cytorule.read(study[True] / f"{name}.fcs").values
        extra = rng.normal(500, 100, len(values))
        write_fcs(
            tmp_path / f"{name}.fcs",
            [*CHANNELS, Channel("V1-A", "IL-6", 262144)],
            np.c_[values, extra],
            spillover=SPILL,
        )
    model = fitted(tmp_path, "gates", max_gates=1)
    smaller = study[True] / "mixed.fcs"
    assert (
        cells.apply(model, smaller).files[0].keep == cells.apply(model, tmp_path / "mixed.fcs").files[0].keep
    ).all()
    for to in ("gatingml", "flowjo", "lut"):
        assert cells.export(model, to=to, sample=smaller).checks[0].kept > 1000


def test_a_format_1_rule_on_untouched_transformed_values_is_not_exported_for_a_raw_sample(study):
    model, _ = fitted_to_tables(study[True], lambda x: np.arcsinh(x / 150), transform="none")
    as_saved_then = replace(model.preprocessing, reasons=("as asked", "as asked"), learnt_in_format_1=True)
    with pytest.raises(CytoruleError, match="holds raw ones"):
        cells.export(
            replace(model, preprocessing=as_saved_then), to="gatingml", sample=study[True] / "mixed.fcs"
        )


@pytest.mark.parametrize("to", ["gatingml", "flowjo"])
def test_a_calibrated_model_is_exported_in_todays_units(study, tmp_path, to):
    values = cytorule.read(study[False] / "mixed.fcs").values * [1, 1.8, 0.6, 1]
    write_fcs(tmp_path / "mixed.fcs", CHANNELS, values)
    model = fitted(study[False], "lda", channels=PAIR)
    moved = cells.calibrate(model, sample=tmp_path / "mixed.fcs").model
    before, after = (cells.apply(each, tmp_path / "mixed.fcs").files[0].keep for each in (model, moved))
    assert np.mean(before != after) > 0.05
    assert_same_events(moved, to, tmp_path, tmp_path)
