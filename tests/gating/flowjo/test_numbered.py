import warnings

import gate_documents as doc
import numpy as np

import cytorule
from cytorule.data.sample import Channel
from cytorule.gating.flowjo.numbered import is_ours, numbered_workspace
from cytorule.gating.tree import PopulationTree
from cytorule.io.fcs.writer import write_fcs


def test_flowkit_and_we_find_the_named_tree_in_each_copy(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import flowkit

    tree = PopulationTree.of(["T <live>", "CD4/CD8", "Tfh", "B"], [None, 0, 0, None])
    numbers = [("population", 1, 2), ("population", 2, 2), ("population_2", 3, 3), ("population", 4, 4)]
    copies = {}
    for name, repeats in (("a b.fcs", 1), ("c.fcs", 2)):
        codes = np.tile([(0, 0), (1, 3), (2, 3), (2, 0), (4, 0)], (repeats, 1))
        values = np.ones((len(codes), 3))
        copies[name] = doc.tube(values, kind="fcs", spillover=doc.SPILL)
        channels = [Channel(each) for each in (*"ABC", "population", "population_2")]
        write_fcs(
            tmp_path / name, channels, np.c_[values, codes], spillover=doc.SPILL, keywords={"$FIL": name}
        )
    path = tmp_path / "populations.wsp"
    path.write_bytes(numbered_workspace(tree, numbers, copies))
    assert is_ours(path)
    counts = cytorule.gating.count(path, [tmp_path / name for name in copies]).counts
    assert [row.events for row in counts] == [3, 2, 2, 1, 6, 4, 4, 2]
    assert [row.path for row in counts[:3]] == ["T <live>", "T <live>/CD4_CD8", "T <live>/Tfh"]
    with warnings.catch_warnings(action="ignore"):
        opened = flowkit.Workspace(str(path), fcs_samples=str(tmp_path))
        opened.analyze_samples(use_mp=False)
    assert [opened.get_gate_membership(name, "Tfh").sum() for name in copies] == [2, 4]
