import csv
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import gate_documents as doc
import msgspec
import numpy as np
import pytest
from gate_documents import dimension, entry, gate, gatingml, node, rectangle, tube, workspace
from hypothesis import given
from hypothesis import strategies as st

import cytorule
from cytorule import CytoruleError
from cytorule.data import sample as sample_module
from cytorule.data.sample import Channel
from cytorule.gating import GateFile, Population, count, markup, read_gates
from cytorule.gating.axes import Axis, Biex, Hyperlog, Signal
from cytorule.gating.clock import Clock
from cytorule.gating.gatingml.writer import gatingml as written
from cytorule.gating.regions import Polygon
from cytorule.gating.signals import Signals
from cytorule.io.fcs.writer import write_fcs

SQUARE = [(0, 0), (4, 0), (4, 4), (0, 4)]
MATRIX = doc.spillover_matrix("BC", "BC", doc.SPILL.matrix)


def inside(document, name, sample):
    return GateFile(document, "gates.xml").population(name, sample).members(sample).astype(int).tolist()


def on_a(*values):
    return tube(values, "A")


# Outside answers


def test_every_compliance_gate_matches_event_by_event_and_survives_writing(data):
    folder = data / "gatingml"
    sample, checked = cytorule.read(folder / "data1.fcs"), set()
    truths = {path.stem.removeprefix("Results_"): path for path in (folder / "truth").iterdir()}
    truths = {name: np.array(path.read_text().split()) == "1" for name, path in truths.items()}
    for path in sorted((folder / "gml").iterdir()):
        gates = read_gates(path)
        for population in (gates.population(each, sample) for each in gates.paths(sample)):
            name = population.name.replace("ParRectangle1", "ParQuadRect")
            if name in truths:
                again = GateFile(written(population), "again").population(population.describe(), sample)
                assert (population.members(sample) == truths[name]).all(), name
                assert (again.members(sample) == truths[name]).all(), name
                checked.add(name)
    assert checked == set(truths)


def test_counts_are_within_half_a_percent_of_flowjo(data, cli):
    folder = data / "cells" / "flowjo"
    result = cli("gates", "count", folder / "gating.wsp", folder / "68983.fcs", "--json").json
    assert len(result["counts"]) == 15 and result["notes"] == []
    assert max(abs(row["events"] / row["flowjo"] - 1) for row in result["counts"]) < 0.005
    assert result["counts"][1]["path"] == "Lymphocytes/Singlets" and result["counts"][1]["gate"] == "Singlets"


def test_labels_agree_with_the_published_ones(data):
    folder = data / "cells" / "flowjo"
    sample, gates = cytorule.read(folder / "68983.fcs"), read_gates(folder / "gating.wsp")
    labels = np.array([row[-1] for row in csv.reader((folder / "gatingResult.csv").read_text().splitlines())])
    for name in ("B cells", "NK cells", "CD4 T cells", "gd T cells"):
        assert np.count_nonzero(gates.population(name, sample).members(sample) != (labels == name)) <= 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("width", "decades", "extra"), [(-100, 4.418539922, 0), (-10, 4.5, 1), (-1, 4, 0), (-1000, 5.6, 0.5)]
)
def test_biexponential_scale_equals_flowkit(width, decades, extra):
    from flowkit import transforms

    values = np.sinh(np.linspace(-10, 14, 500))
    expected = transforms.WSPBiexTransform(extra, width, decades, 262144).apply(values) / 4096
    np.testing.assert_allclose(Biex(262144, width, decades, extra).forward(values), expected, atol=1e-9)


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_polygons_agree_with_flowutils_away_from_edges(seed, corners):
    from flowutils.gating import points_in_polygon

    rng = np.random.default_rng(seed)
    vertices, points = rng.random((corners, 2)), rng.random((300, 2))
    ours = Polygon((Axis(Signal("A")), Axis(Signal("B"))), vertices).contains(list(points.T))
    assert (ours == points_in_polygon(vertices, points)).all()


@given(st.integers(0, 10**6), st.integers(3, 12), st.sampled_from([1, 100, 10**6]))
def test_polygons_hold_their_edges_however_many_are_compared_at_once(seed, corners, pairs):
    vertices = 2.0 * np.random.default_rng(seed).integers(4, size=(corners, 2))
    polygon, points = (
        Polygon((Axis(Signal("A")), Axis(Signal("B"))), vertices),
        np.indices((7, 7)).reshape(2, -1),
    )
    singly = [polygon.contains(list(point[:, None]))[0] for point in points.T]
    with mock.patch("cytorule.gating.regions.MOST_PAIRS", pairs):
        assert polygon.contains(list(points)).tolist() == singly
        assert polygon.contains(list(np.r_[vertices, (vertices + np.roll(vertices, 1, 0)) / 2].T)).all()


def test_hyperlog_inverts_the_function_that_the_standard_defines():
    t, w, m, a = 262144, 0.5, 4.5, 1
    width, zero, b = w / (m + a), (w + a) / (m + a), (m + a) * np.log(10)
    slope = np.exp(b * (zero + width)) / width
    positions = np.linspace(zero, 1, 50)
    curve = np.exp(b * positions) + slope * positions
    values = t * (curve - curve[0]) / (curve[-1] - curve[0])
    found = Hyperlog(t, w, m, a).forward(np.array([*values, *-values, np.nan, np.inf]))
    np.testing.assert_allclose(found, [*positions, *(2 * zero - positions), np.nan, np.inf], atol=1e-12)


# Gating-ML


def test_ranges_are_half_open_and_polygons_and_ellipses_hold_their_edges():
    axes = dimension("A") + dimension("B")
    round_ = doc.numbers([(2, 2)], "g:mean") + "<g:covarianceMatrix>"
    round_ += (
        doc.numbers(np.eye(2), "g:row", "g:entry d:value")
        + '</g:covarianceMatrix><g:distanceSquare d:value="4"/>'
    )
    document = gatingml(
        gate("Rectangle", "range", dimension("A", 0, 4)),
        gate("Polygon", "square", axes, doc.numbers(SQUARE)),
        gate("Polygon", "wedge", axes, doc.numbers(SQUARE[:3])),
        gate("Ellipsoid", "circle", axes, round_),
    )
    sample = tube([(0, 2), (4, 2), (2, 4), (4, 4), (2, 2), (5, 4), (-1, 0)], "AB")
    assert inside(document, "range", sample) == [1, 0, 1, 0, 1, 0, 0]
    assert inside(document, "square", sample) == [1, 1, 1, 1, 1, 0, 0]
    assert inside(document, "wedge", sample) == [0, 1, 0, 1, 1, 0, 0]
    assert inside(document, "circle", sample) == [1, 1, 1, 0, 1, 0, 0]


def test_limits_on_a_log_scale_and_its_bounds():
    document = gatingml(
        doc.transformation("log", 'flog t:T="10000" t:M="4"'),
        doc.transformation("bounded", 'flog t:T="10000" t:M="4"', 't:boundMin="0" t:boundMax="1"'),
        gate("Rectangle", "decade", dimension("A", 0.5, 0.75, scale="log")),
        gate("Rectangle", "dim", dimension("A", high=0.5, scale="log")),
        gate("Rectangle", "piled", dimension("A", 0, 1.1, scale="bounded")),
    )
    sample = on_a(-5, 0.5, 100, 1000, 1e9)
    assert inside(document, "decade", sample) == [0, 0, 1, 0, 0]
    assert inside(document, "dim", sample) == [0, 1, 0, 0, 0]
    assert inside(document, "piled", sample) == [1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    "matrix",
    [
        doc.spectrum_matrix("XY", "BC", doc.SPILL.matrix),
        doc.spectrum_matrix("XY", "BC", np.linalg.inv(doc.SPILL.matrix), 't:matrix-inverted-already="true"'),
        doc.spectrum_matrix("XY", "ABC", [(0.5, 1, 0.2), (0.3, 0.1, 1)]),
        # Not the least-squares inverse: it ignores the first detector.
        doc.spectrum_matrix(
            "XY", "ABC", [(0, 0), *np.linalg.inv(doc.SPILL.matrix)], 't:matrix-inverted-already="1"'
        ),
    ],
)
def test_matrices_are_undone(matrix):
    sample = tube(np.array([(100, 10), (100, 50), (10, 10)]) @ [(0.5, 1, 0.2), (0.3, 0.1, 1)])
    sides = dimension("X", 99.9, 100.1, compensation="M") + dimension("Y", 9.9, 10.1, compensation="M")
    assert inside(gatingml(matrix, gate("Rectangle", "g", sides)), "g", sample) == [1, 0, 0]


def test_cytobank_names_mean_populations_and_tailored_gates_apply_to_their_file():
    document = gatingml(
        gate("Rectangle", "G1", doc.cytobank("Live", 1), dimension("A", 10)),
        gate("Rectangle", "G2", doc.cytobank("Dim", 2), dimension("A", high=30)),
        gate("Rectangle", "G3", doc.cytobank("Dim", 2, "odd.fcs"), dimension("A", high=50)),
        doc.boolean("Set", "and", "G1", "G2").replace("<g:and>", doc.cytobank("Dim") + "<g:and>"),
    )
    sample = on_a(5, 20, 40)
    assert inside(document, "Dim", sample) == [0, 1, 0]
    assert inside(document, "shapes/Dim", sample) == [1, 1, 0]
    assert inside(document, "Dim", replace(sample, name="odd.fcs")) == [0, 1, 1]


def test_a_cytobank_gate_is_compensated_by_the_matrix_that_it_was_drawn_under():
    info = "<d:custom_info><cytobank><cytobank_compensation_id>7</cytobank_compensation_id></cytobank></d:custom_info>"
    matrix = doc.spectrum_matrix("XY", "BC", [(1, 0.5), (0, 1)]).replace("<t:fluoro", info + "<t:fluoro")
    side = dimension("C", 9, 11, compensation="FCS")
    gates = [gate("Rectangle", f"G{n}", doc.cytobank(f"under {n}", n, "", n), side) for n in (-2, 7, 8)]
    document, sample = gatingml(matrix, *gates), tube([(101, 30), (100, 60)], "BC", spillover=doc.SPILL)
    assert inside(document, "under -2", sample) == [1, 0]
    assert inside(document, "under 7", sample) == [0, 1]
    with pytest.raises(CytoruleError, match="Cytobank compensation '8'"):
        inside(document, "under 8", sample)


def test_time_is_in_stored_units_for_cytobank_and_otherwise_in_seconds_with_a_warning():
    sample = tube([1, 2, 3], [Channel("Time", gain=100)])
    stored = gatingml(gate("Rectangle", "g", doc.cytobank("g", 1), dimension("Time", 200, 300)))
    seconds = gatingml(gate("Rectangle", "g", dimension("Time", 2, 3)))
    assert inside(stored, "g", sample) == inside(seconds, "g", sample) == [0, 1, 0]
    assert GateFile(stored, "g.xml").doubts(["g"], sample) == []
    assert "read as seconds" in GateFile(seconds, "g.xml").doubts(["g"], sample)[0]


def test_every_channel_that_a_file_lacks_is_named():
    document = gatingml(gate("Rectangle", "g", *(dimension(name, 1) for name in "AXYZ")))
    with pytest.raises(
        CytoruleError, match=r"no X channel.*gates on Y, Z fail too\. If the channels were renamed"
    ):
        inside(document, "g", on_a(1))


def test_nan_belongs_to_no_gate_not_even_a_complement(tmp_path):
    document = gatingml(gate("Rectangle", "high", dimension("A", 10)), doc.boolean("low", "not", "high"))
    sample = tube([(20, np.nan), (5, 0), (np.nan, 0), (np.inf, 0)], "AB")
    assert inside(document, "high", sample) == [1, 0, 0, 0]
    assert inside(document, "low", sample) == [0, 1, 0, 0]
    (tmp_path / "g.xml").write_bytes(document)
    assert "2 events hold NaN or infinity" in count(tmp_path / "g.xml", sample).attention()[0]


# FlowJo


def test_flowjo_joins_vertices_with_lines_that_are_straight_on_the_scale_shown():
    wedge = node("wedge", doc.polygon("A", "B", [(1, 1000), (1000, 1), (1000, 1000)]))
    sample = tube([(100, 100), (10, 10)], "AB")
    assert inside(workspace(entry(wedge, scales=dict.fromkeys("AB", doc.LOG))), "wedge", sample) == [1, 0]
    assert inside(workspace(entry(wedge, scales=dict.fromkeys("AB", doc.LINEAR))), "wedge", sample) == [0, 0]


@pytest.mark.parametrize("scale", [doc.LINEAR, doc.LOG, doc.BIEX, doc.LOGICLE, doc.ARCSINH])
def test_a_gate_that_reaches_the_edge_of_the_plot_takes_in_the_events_piled_there(scale):
    gates = node("low", rectangle("A", -1e5, 50)), node("high", rectangle("A", 500, 3e5))
    corner = node("corner", doc.polygon("A", "B", [(-1e5, 10), (50, 10), (50, 90), (-1e5, 90)]))
    document = workspace(entry(*gates, corner, scales=dict.fromkeys("AB", scale)))
    sample = tube([(-1e6, 40), (100, 40), (1e7, 40)], "AB")
    assert inside(document, "low", sample) == inside(document, "corner", sample) == [1, 0, 0]
    assert inside(document, "high", sample) == [0, 0, scale != doc.BIEX]


def test_ellipses_are_stored_in_plot_coordinates():
    shape = doc.ellipse("A", "B", [(98, 128), (158, 128)], [(78, 128), (178, 128), (128, 88), (128, 168)])
    scales = {"A": 'linear t:minRange="-256" t:maxRange="256"', "B": 'log t:offset="1" t:decades="2.56"'}
    sample = tube([(99, 10**1.28), (101, 10**1.28), (0, 10**1.67), (0, 10**1.69)], "AB")
    assert inside(workspace(entry(node("e", shape), scales=scales)), "e", sample) == [1, 0, 1, 0]


def test_quadrants_boolean_nodes_and_gates_of_the_outside():
    children = [
        node("both", doc.dependents("live/A+", "live/B+"), tag="AndNode"),
        node("A+", rectangle("A", 5)),
        node("B+", rectangle("B", high=5, inside=0)),
        node("either", doc.dependents("live/A+", "live/B+"), tag="OrNode"),
        node("neither", doc.dependents("live/either"), tag="NotNode"),
        '<Statistic name="Median"/>',
    ]
    document = workspace(entry(node("live", rectangle("C", 1), children=children)))
    sample = tube([(9, 9, 1), (9, 0, 1), (0, 9, 1), (0, 0, 1), (0, 0, 0)])
    assert inside(document, "both", sample) == [1, 0, 0, 0, 0]
    assert inside(document, "either", sample) == [1, 1, 1, 0, 0]
    assert inside(document, "neither", sample) == [0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("stated", "time"), [(0.01, "Time"), ("xxx", Channel("Time", gain=100)), (5, Channel("Time", gain=100))]
)
def test_time_gates_run_on_flowjos_clock(stated, time):
    scales = {"Time": 'linear t:minRange="0" t:maxRange="100" gain="0.02"'}
    document = workspace(
        entry(node("t", rectangle("Time", 10, 20)), scales=scales, keywords={"$TIMESTEP": stated})
    )
    assert inside(document, "t", tube([4, 6, 9, 11], [time])) == [0, 1, 1, 0]


@pytest.mark.parametrize("scale", [doc.LINEAR, doc.LOG, doc.BIEX])
def test_flowjo_does_not_divide_by_the_amplifier_gain(scale):
    gates = (
        node("range", rectangle("A", 40, 80)),
        node("square", doc.polygon("A", "B", 10 * np.array(SQUARE) + 40)),
    )
    keywords = {"$P1N": "A", "$P1G": 10, "$P1E": "0,0"}
    document = workspace(entry(*gates, scales=dict.fromkeys("AB", scale), keywords=keywords))
    sample = tube([(3, 50), (5, 50), (50, 50)], [Channel("A", gain=10), "B"])
    assert inside(document, "range", sample) == inside(document, "square", sample) == [0, 1, 0]


@pytest.mark.parametrize("scales", [{}, {"B": doc.BIEX}, {"Comp-B": doc.BIEX}, {"Comp-B": doc.LINEAR}])
def test_a_compensated_channel_keeps_its_detectors_gain(scales):
    keywords = {
        "$P10N": "Comp-B",
        "$PAR": 2,
        "$P1N": "B",
        "$P1G": 4,
        "$P2N": "C",
        "$P2G": 4,
        "$P3N": "Comp-B",
    }
    gated = entry(node("g", rectangle("Comp-B", 40, 80)), scales=scales, matrix=MATRIX, keywords=keywords)
    sample = tube([(9, 0), (15, 0), (50, 0)] @ doc.SPILL.matrix, [Channel(name, gain=4) for name in "BC"])
    assert inside(workspace(gated), "g", sample) == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "keywords", "gain", "low"),
    [
        ("Time", {"$TIMESTEP": "xxxxxxxxx"}, 0.5, 20),
        ("Time", {"$TIMESTEP": "0,25"}, 0.5, 5),
        ("Time", {"$TIMESTEP": 0.25, "$P1G": 0.01}, 0.5, 5),
        ("Time", {"$TIMESTEP": 0.25}, 1, 10),
        ("A", {"$P1G": "none"}, 1, 10),
        ("A", {"$P1G": "2,5"}, 1, 4),
        ("A", {"$P1G": 2, "$P1E": "4,1", "$P1R": 1024, "$DATATYPE": "I"}, 1, 10),
        ("A", {"$P1G": 2, "$P1E": "4,1", "$P1R": 1024, "$DATATYPE": "F"}, 1, 5),
    ],
)
def test_a_workspaces_keywords_mean_what_they_do_in_the_file(name, keywords, gain, low):
    scales = {name: f'linear t:minRange="0" t:maxRange="100" gain="{gain}"'}
    gated = entry(node("g", rectangle(name, 10)), scales=scales, keywords={"$P1N": name} | keywords)
    assert inside(workspace(gated), "g", tube([low - 0.01, low + 0.01], [name])) == [0, 1]


def test_a_linear_scale_saved_without_a_range_piles_up_nothing():
    gates = [node("range", rectangle("A", 1, 3)), node("square", doc.polygon("A", "B", SQUARE))]
    gates.append(node("e", doc.ellipse("A", "B", [(9, 9), (20, 20)], [(0, 0), (29, 29)])))
    document = workspace(entry(*gates, scales=dict.fromkeys("AB", doc.LINEAR.replace("1000", "0"))))
    sample = tube([(-1, 2), (2, 2), (5, 2)], "AB")
    assert inside(document, "range", sample) == inside(document, "square", sample) == [0, 1, 0]
    with pytest.raises(CytoruleError, match="axis without a range"):
        inside(document, "e", sample)


def test_a_files_own_clock_is_the_one_that_flowjo_stored(data):
    folder = data / "cells" / "flowjo"
    clock = Clock.of(cytorule.read(folder / "68983.fcs"))
    assert (0.01 / clock.unit, clock.bottom, clock.top / clock.unit) == pytest.approx((0.0101614699, 0, 73))


def acquisition(name, span, duration, shape, *, stamped=True):
    """A tube whose times run from 1 for `span`, its entry, and where FlowJo shows its events."""
    times = 1 + np.linspace(0, span, 997)
    stamps = {"$BTIM": "23:59:00", "$ETIM": f"00:{duration // 60 - 1:02}:{duration % 60:02}.50"}
    sample = tube(np.c_[times, times * 0 + 5], ["Time", "A"], name=name, keywords=stamps if stamped else {})
    rate = duration / span
    time = f'linear t:minRange="{rate:.10f}" t:maxRange="{duration}" gain="{0.01 * rate:.10f}"'
    scales, keywords = {"Time": time, "A": doc.LINEAR}, {"$TIMESTEP": 0.01}
    listed = entry(node("t", shape), name=name, scales=scales, keywords=keywords)
    return sample, listed, np.minimum(times * rate, duration)


@pytest.mark.parametrize(
    "shape", [rectangle("Time", 5, 65), doc.polygon("Time", "A", [(5, 0), (65, 0), (65, 9), (5, 9)])]
)
def test_a_groups_time_gate_runs_on_each_files_own_clock(shape, tmp_path):
    runs = [("a", 71.4, 72), ("b", 63.3, 65), ("wrong step", 500, 61), ("unlisted", 190, 200)]
    samples, entries, shown = zip(*(acquisition(*run, shape) for run in runs), strict=True)
    (tmp_path / "w.wsp").write_bytes(workspace(*entries[:3]))
    gates = read_gates(tmp_path / "w.wsp")
    for carried in (gates.shared("t", samples), gates.population("t", samples[1])):
        for sample, seconds in zip(samples, shown, strict=True):
            expected = (seconds >= 5) & (seconds <= 65)
            assert (carried.members(sample) == expected).all()
            assert count(tmp_path / "w.wsp", sample).counts[0].events == expected.sum()
    assert gates.doubts(["t"], samples[0]) == []


def test_a_time_gate_on_files_without_start_and_end_is_shared_in_seconds_if_that_is_close():
    runs = [("a", 71.4, 72), ("b", 63.3, 65), ("far", 500, 61)]
    samples, entries, shown = zip(
        *(acquisition(*run, rectangle("Time", 5, 60), stamped=False) for run in runs), strict=True
    )
    gates, times = GateFile(workspace(*entries), "w.wsp"), samples[1].values[:, 0]
    for sample, seconds in zip(samples, shown, strict=True):
        assert (gates.population("t", sample).members(sample) == (seconds >= 5) & (seconds < 60)).all()
    assert (gates.shared("t", samples[:2]).members(samples[1]) == (times >= 5) & (times < 60)).all()
    assert "lie 2.7% from FlowJo's" in gates.doubts(["t"], samples[1])[0]
    with pytest.raises(CytoruleError, match="not the same for a as for far"):
        gates.shared("t", samples)


def test_an_ellipse_on_time_lies_where_flowjo_shows_it():
    shape = doc.ellipse("Time", "A", [(98, 1.28), (158, 1.28)], [(64, 1.28), (192, 1.28)])
    sample, listed, seconds = acquisition("a", 30, 61, shape)
    expected = abs((seconds - seconds[0]) / (61 - seconds[0]) - 0.5) <= 0.25
    assert inside(workspace(listed), "t", sample) == expected.tolist()


def test_time_gates_that_differ_as_written_are_not_shared():
    (a, one, _), (b, other, _) = (acquisition(f"{n}", 70, 72, rectangle("Time", n, 60)) for n in (5, 6))
    with pytest.raises(CytoruleError, match="not the same"):
        GateFile(workspace(one, other), "w.wsp").shared("t", [a, b])


def test_compensation_controls_lend_no_gates(tmp_path):
    beads = entry(node("g", rectangle("A", 9)), name="beads.fcs").replace('sampleID="1"', 'sampleID="2"')
    group = (
        '<Group role="ws.group.dlog.compensation"><SampleRefs><SampleRef sampleID="2"/></SampleRefs></Group>'
    )
    for entries, events in (([beads, entry(node("g", rectangle("A", 1)))], 2), ([beads], 1)):
        groups = f"<Groups><GroupNode>{group}</GroupNode></Groups>".encode()
        (tmp_path / "w.wsp").write_bytes(workspace(*entries).replace(b"<Groups/>", groups))
        assert count(tmp_path / "w.wsp", tube([0, 5, 10], "A", name="new.fcs")).counts[0].events == events


def test_compensation_happens_once_whatever_the_file_holds():
    gates = node("comp", rectangle("Comp-C", 9, 11)), node("raw", rectangle("C", 9, 11))
    document = workspace(entry(*gates, matrix=MATRIX))
    true = np.array([(100.0, 10), (0, 30), (50, 0)])
    raw = tube(true @ doc.SPILL.matrix, "BC")
    exported = tube(true, ["FJComp-B", "FJComp-C"])
    assert inside(document, "comp", raw) == inside(document, "comp", exported) == [1, 0, 0]
    assert inside(document, "raw", raw) == [0, 0, 1]
    with pytest.raises(CytoruleError, match="before compensation"):
        inside(document, "raw", exported)
    drawn_on_export = workspace(entry(gates[0]))
    assert inside(drawn_on_export, "comp", replace(raw, spillover=doc.SPILL)) == [1, 0, 0]
    with pytest.raises(CytoruleError, match="no matrix"):
        inside(drawn_on_export, "comp", raw)


@pytest.mark.parametrize(("name", "expected"), [("Acquisition-defined", [1]), ("edited", [0])])
def test_another_file_uses_its_own_matrix_unless_the_workspace_has_an_edited_one(name, expected):
    matrix = doc.spillover_matrix("BC", "BC", [(1, 0.5), (0, 1)], name)
    document = workspace(entry(node("g", rectangle("Comp-C", 9, 11)), matrix=matrix))
    other = tube([100, 10] @ doc.SPILL.matrix, "BC", name="other.fcs", spillover=doc.SPILL)
    assert inside(document, "g", other) == expected


def test_each_file_finds_its_own_entry():
    def gated(low, name, **more):
        return entry(node("g", rectangle("A", low)), name=name, **more)

    document = workspace(
        gated(1, "a.fcs", keywords={"$BTIM": "09:00"}),
        gated(2, "a.fcs", keywords={"$BTIM": "10:00"}),
        gated(3, "b%20c.fcs", events=3),
    )
    sample = on_a(1, 2, 3)
    assert inside(document, "g", replace(sample, name="a.fcs", keywords={"$BTIM": "09:00"})) == [1, 1, 1]
    assert inside(document, "g", replace(sample, name="renamed.fcs", keywords={"$BTIM": "10:00"})) == [
        0,
        1,
        1,
    ]
    assert inside(document, "g", replace(sample, name="b c.fcs")) == [0, 0, 1]
    for stranger in (sample, replace(sample, name="a.fcs"), replace(on_a(1), name="b c.fcs")):
        with pytest.raises(CytoruleError, match="not exactly one of the samples"):
            inside(document, "g", stranger)
    with pytest.raises(CytoruleError, match=r"not the same for b c\.fcs as for x"):
        pair = [replace(sample, name="b c.fcs"), replace(sample, name="x", keywords={"$BTIM": "10:00"})]
        GateFile(document, "w.wsp").shared("g", pair)


def test_borrowed_gates_and_stale_counts_are_pointed_out():
    gates, sample = (
        GateFile(workspace(entry(node("g", rectangle("A", 0), count=80))), "w.wsp"),
        on_a(*range(100)),
    )
    assert "g has 100 events, not 80" in gates.doubts(["g"], sample)[0]
    assert gates.doubts(["g"], on_a(*range(81))) == []
    assert "not among the samples" in gates.doubts(["g"], replace(sample, name="other.fcs"))[0]


# Names, models and refusals


def test_gates_are_found_by_name_or_path():
    def branch(name, low):
        return node(name, rectangle("A", low), children=[node("CD8+/<live>", rectangle("A", high=5))])

    document, sample = workspace(entry(branch("T", 1), branch("B", 3))), on_a(2, 4, 6)
    assert inside(document, "T/CD8+/<live>", sample) == [1, 1, 0]
    assert inside(document, " b/cd8+/<LIVE>", sample) == [0, 1, 0]
    with pytest.raises(CytoruleError, match=r"2 gates called.*'T/CD8\+/<live>', 'B/CD8"):
        inside(document, "CD8+/<live>", sample)
    with pytest.raises(CytoruleError, match=r"no gate '<live>'.*Did you mean CD8"):
        inside(document, "<live>", sample)


def test_a_population_follows_its_channels_and_refuses_another_marker():
    gates = GateFile(workspace(entry(node("g", rectangle("A", 5)))), "w.wsp")
    population = gates.population("g", tube([(9, 0)], [Channel("A", "CD3"), "B"]))
    assert population.members(tube([(0, 9), (9, 0)], ["B", Channel("A", "cd3")])).tolist() == [True, False]
    with pytest.raises(CytoruleError, match=r"Gate 'g'.*CD19.*CD3"):
        population.bind(tube([9], [Channel("A", "CD19")]))


@pytest.mark.parametrize(
    "change", [{"parent": 0}, {"region": {"type": "boolean", "operation": "or", "operands": [[3, False]]}}]
)
def test_a_damaged_population_does_not_load(change):
    box = {"type": "box", "axes": [{"source": {"type": "signal", "name": "A"}}], "low": [1], "high": [None]}
    assert msgspec.convert({"gates": [{"name": "g", "region": box}]}, Population).name == "g"
    with pytest.raises(msgspec.ValidationError, match="does not come before it"):
        msgspec.convert({"gates": [{"name": "g", "region": box} | change]}, Population)


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (node("odd", doc.drawn("CurlyQuad", dimension("A"), dimension("B"))), "CurlyQuad is not supported"),
        (node("odd", tag="ExternalPopNode"), "ExternalPopNode"),
        (node("odd", doc.polygon("A", "C", SQUARE)), "'miltenyi' is not supported"),
        (node("odd", doc.polygon("A", "B", SQUARE)), "on which scale 'B'"),
        (node("odd", rectangle("Comp-B", 1)), "weighted spectral"),
        (node("odd", doc.dependents("gone"), tag="NotNode"), "needs 'gone'"),
    ],
)
def test_an_unsupported_gate_is_refused_by_name_and_the_others_stay_usable(odd, reason, tmp_path):
    matrix = doc.spillover_matrix("B", "BC", [(1, 0.1)], more='spectral="1" weightOptAlgorithmType="WLS"')
    fine = node("fine", rectangle("A", 1), children=[odd])
    document = workspace(entry(fine, scales={"A": doc.LINEAR, "C": "miltenyi"}, matrix=matrix))
    assert inside(document, "fine", tube([2, 0, 0])) == [1]
    (tmp_path / "w.wsp").write_bytes(document)
    with pytest.raises(CytoruleError, match=f"gate 'fine/odd' cannot be used: .*{reason}"):
        count(tmp_path / "w.wsp", tube([2, 0, 0]))


RANGE = gate("Rectangle", "g", dimension("A", 1))
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (b"", "not a whole XML file"),
        (gatingml(RANGE)[:-9], "not a whole XML file"),
        (b"<html/>", "neither a FlowJo 10 workspace"),
        (gatingml(RANGE).replace(b"v2.0", b"v1.5"), "neither a FlowJo 10 workspace"),
        (b'<!DOCTYPE x [<!ENTITY e "1">]>' + gatingml(RANGE.replace('"1"', '"&e;"')), "DOCTYPE"),
        (f'<!DOCTYPE x [<!ENTITY e0 "x">{LAUGHS}]><x a="&e9;"/>'.encode(), "not a whole XML file|DOCTYPE"),
        (b"<a>" * 300 + b"</a>" * 300, "depth"),
        (gatingml(*(gate("Rectangle", f"g{n}", parent=f"g{n + 1}") for n in range(102))), "nested 100 deep"),
        (gatingml(*(gate("Rectangle", f"g{n}") for n in range(5001))), "5,000 gates"),
        (gatingml(RANGE, RANGE), "used twice"),
        (gatingml(doc.boolean("g", "not", "h"), doc.boolean("h", "not", "g")), "built on each other"),
        (gatingml(gate("Rectangle", "g", dimension("A", 1), parent="gone")), "gate 'gone'"),
        (gatingml(gate("Rectangle", "g", dimension("A", "nan"))), "a number is needed"),
        (gatingml(gate("Rectangle", "g", dimension("Z", 1))), "Gate 'g'.*no Z channel"),
        (gatingml(gate("Polytope", "g", dimension("A"))), "PolytopeGate"),
        (workspace(entry(node("g", rectangle("A", 1)))).replace(b"v2.0", b"v1.5"), "an early FlowJo"),
        (workspace(entry()), "none of its samples has a gate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_documents_get_one_clear_message(document, reason):
    with pytest.raises(CytoruleError, match=reason):
        inside(document, "g", on_a(1))


def test_an_ellipse_on_a_vanishing_scale_is_refused():
    shape = doc.ellipse("A", "B", [(9, 9), (20, 20)], [(0, 0), (29, 29)])
    scales = {"A": doc.LINEAR.replace("1000", "1e-320"), "B": doc.LINEAR}
    with pytest.raises(CytoruleError, match="no area"):
        inside(workspace(entry(node("e", shape), scales=scales)), "e", tube([1, 1], "AB"))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.wsp").open("wb") as file:
        file.truncate(markup.MOST_BYTES + 1)
    with pytest.raises(CytoruleError, match="limit for a gate file is 200,000,000"):
        read_gates(tmp_path / "big.wsp")


def test_counts_do_not_depend_on_block_size_and_files_of_one_name_stay_apart(tmp_path, cli, monkeypatch):
    child = node("CD8+ T <live>", doc.polygon("Comp-B", "Comp-C", [(0, 0), (900, 0), (0, 900)]))
    scales = dict.fromkeys(["Comp-B", "Comp-C"], doc.LINEAR)
    (tmp_path / "w.wsp").write_bytes(
        workspace(entry(node("A+", rectangle("A", 500), children=[child]), scales=scales, matrix=MATRIX))
    )
    values = np.random.default_rng(0).uniform(0, 1000, (500, 3))
    observed = np.column_stack([values[:, 0], values[:, 1:] @ doc.SPILL.matrix])
    write_fcs(tmp_path / "tube.fcs", tube([]).channels, observed)
    monkeypatch.setattr(sample_module, "BLOCK_VALUES", 3 * 7)
    rows = cli("gates", "count", tmp_path / "w.wsp", *[tmp_path / "tube.fcs"] * 2, "--json").json["counts"]
    above = values[:, 0] >= 500
    assert [row["events"] for row in rows] == [
        above.sum(),
        (above & (values[:, 1:].sum(axis=1) <= 900)).sum(),
    ] * 2
    assert [row["file"] for row in rows[1:3]] == ["tube.fcs", "tube-2.fcs"]
    assert [row.events for row in count(tmp_path / "w.wsp", tube([])).counts] == [0, 0]


def test_carrying_a_population_loads_no_heavy_library():
    code = "import sys, cytorule.gating; sys.exit(any(m in sys.modules for m in ('lxml', 'scipy', 'numba')))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_compensated_value_does_not_depend_on_other_gates_or_events():
    sample = tube(np.random.default_rng(0).normal(size=(200, 3)), spillover=doc.SPILL)
    alone, among = Signals((), sample), Signals((), sample)
    alone.add(wanted := Signal("B", "file"))
    for name in "ABC":
        among.add(Signal(name, "file"))
    one_by_one = [alone.read(sample.rows(row, row + 1))[0][wanted][0] for row in range(200)]
    assert among.read(sample.values)[0][wanted].tolist() == one_by_one
