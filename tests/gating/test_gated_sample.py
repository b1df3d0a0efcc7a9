"""Whatever cannot be evaluated in a workspace costs only itself."""

import gate_documents as doc
import numpy as np
import pytest
from gate_documents import dimension, entry, inside, node, on_a, rectangle, tube, workspace

from cytorule import CytoruleError
from cytorule.gating import GateFile, count


@pytest.mark.parametrize(
    ("name", "file", "counts", "mentioned"),
    [
        ("workspaces/plugin", "w", {"Cells": 1813, "Cells/F": 462}, "UMAP of Cells"),
        ("workspaces/curly_quadrant", "w", {"Cells": 1813, "Cells/F": 462}, "Cells/Q1"),
        ("workspaces/derived_parameter", "w", {"F": 500}, "'Ratio' is a derived parameter"),
        ("workspaces/biex_width_0", "w", {"P": 200}, ""),
        ("workspaces/sample_count_0", "w", {"Cells": 1813}, ""),
        ("spectral_spill/dye_names", "bright", {"A+": 980}, ""),
    ],
)
def test_workspaces_as_users_save_them(data, name, file, counts, mentioned):
    path = data / "faults" / f"{name}.wsp"
    result = count(path, path.parent / f"{file}.fcs")
    assert counts.items() <= {row.path: row.events for row in result.counts}.items()
    assert [mentioned in finding.message for finding in result.findings()] == ([True] if mentioned else [])


def counted(tmp_path, document, samples):
    (tmp_path / "w.wsp").write_bytes(document)
    result = count(tmp_path / "w.wsp", samples)
    return {(row.file, row.path): row.events for row in result.counts}, result.findings()


def test_a_plugin_takes_with_it_its_children_and_the_booleans_built_on_them():
    nodes = [
        node("either", doc.dependents("low", "FlowSOM/cluster"), tag="OrNode"),
        node("FlowSOM", tag="ExternalPopNode", children=[node("cluster", rectangle("A", 2))]),
        node("high", doc.dependents("low"), tag="NotNode", children=[node("top", rectangle("A", 3))]),
        node("low", rectangle("A", high=2)),
    ]
    sample = on_a(1, 2, 3)
    gated = GateFile(workspace(entry(*nodes, scales={"A": doc.BIEX})), "w.wsp").bind(sample)
    assert gated.tree.paths == ("high", "high/top", "low") and gated.tree.parents == (None, 0, None)
    assert np.array(gated.masks(sample.values)).tolist() == [[0, 1, 1], [0, 0, 1], [1, 0, 0]]
    assert gated.booleans[0].operands == ((2, True),)
    assert [[axis.scale.width for axis in plot] for plot in gated.plots] == [[], [-100], [-100]]
    (finding,) = gated.findings
    assert "'FlowSOM' is left out, with 2 populations built on it" in finding.message


def test_a_groups_gate_on_a_channel_that_the_sample_lacks_is_left_out(tmp_path):
    gates = node("a", rectangle("A", 2)), node("z", rectangle("Z", 2))
    counts, (finding,) = counted(
        tmp_path, workspace(entry(*gates, keywords={"$PAR": 1, "$P1N": "A"})), on_a(1, 2)
    )
    assert counts == {("tube.fcs", "a"): 1} and "'Z', which the workspace does not list" in finding.message


def test_an_ungated_sample_does_not_stop_the_others(tmp_path):
    document = workspace(entry(name="blank.fcs"), entry(node("g", rectangle("A", 2))))
    blank = tube([5], "A", name="blank.fcs")
    counts, (finding,) = counted(tmp_path, document, [blank, on_a(1, 2)])
    assert counts == {("tube.fcs", "g"): 1} and (finding.code, finding.sample) == (
        "ungated_sample",
        "blank.fcs",
    )
    assert count(tmp_path / "w.wsp", [blank, on_a(1, 2)]).frequencies.rows[0] == ["blank.fcs", 1, *[None] * 4]
    with pytest.raises(CytoruleError, match=r"no gates for blank\.fcs"):
        counted(tmp_path, document, blank)


def test_a_sample_that_flowjo_could_not_find_is_known_by_its_keywords(tmp_path):
    entries = [
        entry(node("g", rectangle("A", low), count=0), events=0, keywords={"$TOT": total})
        for low, total in ((1, 40), (3, 30))
    ]
    counts, findings = counted(tmp_path, workspace(*entries), on_a(*range(30)))
    assert counts == {("tube.fcs", "g"): 27} and not findings


def test_an_impossible_scale_costs_a_polygon_but_not_a_rectangle(tmp_path):
    gates = node("box", rectangle("A", 1, 3)), node("square", doc.polygon("A", "B", doc.SQUARE))
    scales = dict.fromkeys("AB", doc.LOGICLE.replace('W="0.5"', 'W="9"'))
    counts, (finding,) = counted(
        tmp_path, workspace(entry(*gates, scales=scales)), tube([(2, 2), (5, 2)], "AB")
    )
    assert counts == {("tube.fcs", "box"): 1} and "'square' is left out" in finding.message


def test_a_compensated_channel_may_have_a_name_of_its_own():
    matrix = doc.MATRIX.replace(
        '<t:spillover d:parameter="C"', '<t:spillover userProvidedCompInfix="CD8 PE" d:parameter="C"'
    )
    gates = node("own", rectangle("CD8 PE", 9, 11)), node("usual", rectangle("Comp-C", 9, 11))
    sample = tube([(100, 10), (0, 30)] @ doc.SPILL.matrix, "BC")
    assert [inside(workspace(entry(*gates, matrix=matrix)), name, sample) for name in ("own", "usual")] == [
        [1, 0]
    ] * 2


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("&lt;Param name=&quot;Comp-B&quot; /&gt;/&lt;Param name=&quot;A/x&quot; /&gt;", 1),
        ("Comp-C / A/x", 2),
        ("2 * Comp-B / A/x", None),
    ],
)
def test_a_derived_ratio_is_evaluated_and_no_other_formula(tmp_path, formula, expected):
    derived = f'<DerivedParameters><DerivedParameter name="R" formula="{formula}"/></DerivedParameters>'
    gates = node("all", rectangle("A/x", 0)), node("g", rectangle("R", 2))
    document = workspace(entry(*gates, matrix=doc.MATRIX + derived, keywords={"$P1N": "A/x"}))
    sample = tube(np.column_stack([[10, 10], [(19, 50), (21, 21)] @ doc.SPILL.matrix]), ["A/x", "B", "C"])
    counts, findings = counted(tmp_path, document, sample)
    assert counts.get(("tube.fcs", "g")) == expected
    assert ["'R' is a derived parameter" in each.message for each in findings] == ([] if expected else [True])


def test_curly_quadrants_share_out_every_event_and_bend_away_from_the_double_positives():
    limits = {"low": (None, 500), "high": (500, None)}
    gates = [
        node(f"{x} {y}", doc.drawn("CurlyQuad", dimension("A", *limits[x]), dimension("B", *limits[y])))
        for x in limits
        for y in limits
    ]
    # At 100 of 256 steps from the centre, an arm has moved by 12 steps, which is 47 here.
    marked = [(890, 540), (890, 555), (540, 890), (555, 890), (100, 505), (495, 100)]
    sample = tube([*marked, *np.random.default_rng(0).uniform(-500, 1500, (500, 2))], "AB")
    gated = GateFile(workspace(entry(*gates, scales=dict.fromkeys("AB", doc.LINEAR))), "w.wsp").bind(sample)
    masks = np.array(gated.masks(sample.values))
    assert (masks.sum(axis=0) == 1).all()
    assert masks.argmax(axis=0)[:6].tolist() == [2, 3, 1, 3, 1, 0]
    assert [finding.code for finding in gated.findings] == ["curly_quadrant"]
