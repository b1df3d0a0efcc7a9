from dataclasses import replace

import gate_documents as doc
import pytest
from gate_documents import dimension, entry, gate, gatingml, inside, node, on_a, rectangle, workspace

from cytorule import CytoruleError
from cytorule.gating import GateFile, read_gates
from cytorule.gating.markup import elements


def test_borrowed_gates_and_stale_counts_are_pointed_out():
    gates, sample = (
        GateFile(workspace(entry(node("g", rectangle("A", 0), count=80))), "w.wsp"),
        on_a(*range(100)),
    )
    assert "g has 100 events, not 80" in gates.warnings(["g"], sample)[0].message
    assert gates.warnings(["g"], on_a(*range(81))) == []
    assert "not among the samples" in gates.warnings(["g"], replace(sample, name="other.fcs"))[0].message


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


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.wsp").open("wb") as file:
        file.truncate(elements.MOST_BYTES + 1)
    with pytest.raises(CytoruleError, match="limit for a gate file is 200,000,000"):
        read_gates(tmp_path / "big.wsp")


@pytest.mark.parametrize(
    ("ours", "flowjos", "warned"),
    [(10_200, 10_000, False), (10_450, 10_000, True), (27, 20, False), (35, 20, True)],
)
def test_a_count_may_differ_from_flowjos_by_what_its_grid_explains(ours, flowjos, warned):
    gates = GateFile(workspace(entry(node("g", rectangle("A", 0), count=flowjos))), "w.wsp")
    found = [(warning.code, warning.sample) for warning in gates.warnings(["g"], on_a(*range(ours)))]
    assert found == ([("counts_differ_from_flowjo", "tube.fcs")] if warned else [])
