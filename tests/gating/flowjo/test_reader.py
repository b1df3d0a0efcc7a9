import csv
from dataclasses import replace

import gate_documents as doc
import numpy as np
import pytest
from gate_documents import (
    SQUARE,
    dimension,
    entry,
    inside,
    node,
    on_a,
    rectangle,
    tube,
    workspace,
)
from msgspec import structs

import cytorule
from cytorule import CytoruleError
from cytorule.gating import GateFile, count, read_gates
from cytorule.gating.geometry.regions import Polygon


def without_grid(gate):
    is_polygon = isinstance(gate.region, Polygon)
    return structs.replace(gate, region=structs.replace(gate.region, steps=0)) if is_polygon else gate


def test_labels_agree_with_the_published_ones_which_were_made_without_flowjos_grid(data):
    folder = data / "cells" / "flowjo"
    sample, gates = cytorule.read(folder / "68983.fcs"), read_gates(folder / "gating.wsp")
    labels = np.array([row[-1] for row in csv.reader((folder / "gatingResult.csv").read_text().splitlines())])
    for name in ("B cells", "NK cells", "CD4 T cells", "gd T cells"):
        population = gates.population(name, sample).with_gates(without_grid)
        assert np.count_nonzero(population.members(sample) != (labels == name)) <= 5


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


def test_compensation_controls_lend_no_gates(tmp_path):
    beads = entry(node("g", rectangle("A", 9)), name="beads.fcs").replace('sampleID="1"', 'sampleID="2"')
    group = (
        '<Group role="ws.group.dlog.compensation"><SampleRefs><SampleRef sampleID="2"/></SampleRefs></Group>'
    )
    for entries, events in (([beads, entry(node("g", rectangle("A", 1)))], 2), ([beads], 1)):
        groups = f"<Groups><GroupNode>{group}</GroupNode></Groups>".encode()
        (tmp_path / "w.wsp").write_bytes(workspace(*entries).replace(b"<Groups/>", groups))
        assert count(tmp_path / "w.wsp", tube([0, 5, 10], "A", name="new.fcs")).counts[0].events == events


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


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (node("odd", doc.drawn("CurlyQuad", dimension("A"), dimension("B"))), "on which scale 'B'"),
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
    result = count(tmp_path / "w.wsp", tube([2, 0, 0]))
    assert [(row.path, row.events) for row in result.counts] == [("fine", 1)]
    assert reason in result.findings()[0].message and "'fine/odd' is left out" in result.findings()[0].message
    with pytest.raises(CytoruleError, match=f"gate 'fine/odd' cannot be used: .*{reason}"):
        inside(document, "odd", tube([2, 0, 0]))
