from dataclasses import replace

import gate_documents as doc
import numpy as np
import pytest
from gate_documents import SQUARE, dimension, gate, gatingml, inside, on_a, tube

import cytorule
from cytorule import CytoruleError
from cytorule.data.sample import Channel
from cytorule.gating import GateFile, read_gates
from cytorule.gating.gatingml.writer import gatingml as write_gatingml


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
                again = GateFile(write_gatingml(population), "again").population(
                    population.describe(), sample
                )
                assert (population.members(sample) == truths[name]).all(), name
                assert (again.members(sample) == truths[name]).all(), name
                checked.add(name)
    assert checked == set(truths)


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
    assert GateFile(stored, "g.xml").warnings(["g"], sample) == []
    assert "read as seconds" in GateFile(seconds, "g.xml").warnings(["g"], sample)[0].message
