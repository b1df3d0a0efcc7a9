import gate_documents as doc
import numpy as np
from gate_documents import MATRIX, dimension, entry, gate, gatingml, node, on_a, rectangle, tube, workspace

from cytorule.data import sample as sample_module
from cytorule.gating import count
from cytorule.io.fcs.writer import write_fcs


def test_the_command_gives_flowjos_counts(data, cli):
    folder = data / "cells" / "flowjo"
    result = cli("gates", "count", folder / "gating.wsp", folder / "68983.fcs", "--json").json
    assert len(result["counts"]) == 15 and result["notes"] == []
    assert all(row["events"] == row["flowjo"] for row in result["counts"])
    assert result["counts"][1]["path"] == "Lymphocytes/Singlets" and result["counts"][1]["gate"] == "Singlets"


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


def test_the_table_gives_shares_of_the_parent_and_of_all(tmp_path):
    child = gate("Rectangle", "bright", dimension("A", 8), parent="live")
    (tmp_path / "g.xml").write_bytes(gatingml(child, gate("Rectangle", "live", dimension("A", 2))))
    (table,) = count(tmp_path / "g.xml", on_a(*range(10))).tables()
    assert table.shown() == [
        ["tube.fcs", "live/bright", "2", "25%", "20%"],
        ["tube.fcs", "live", "8", "80%", "80%"],
    ]
