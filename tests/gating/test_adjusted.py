import numpy as np
import pytest
from gate_documents import entry, node, rectangle, tube, workspace

import cytorule
from cytorule.gating import GateFile


@pytest.mark.parametrize("order", [1, -1])
def test_each_file_has_its_own_gate_and_the_model_carries_the_most_typical(order):
    lows = {"a.fcs": 10, "b.fcs": 30, "c.fcs": 60}
    gates = GateFile(
        workspace(*(entry(node("g", rectangle("A", low)), name=name) for name, low in lows.items())), "w.wsp"
    )
    samples = [tube(np.arange(100), "A", name=name) for name in lows][::order]
    own, carried, (finding,) = gates.adjusted("g", samples)
    assert [each.members(sample).sum() for each, sample in zip(own, samples, strict=True)] == [90, 70, 40][
        ::order
    ]
    assert carried.members(samples[0]).sum() == 70
    assert (
        "carries that of b.fcs" in finding.message
        and "c.fcs: of the events in either gate, 57%" in finding.message
    )
    assert not gates.adjusted("g", samples[:1]).findings


def test_a_rule_is_fitted_inside_a_real_gate_that_was_adjusted_per_sample(data):
    folder = data / "cells" / "flowjo_tissues"
    files = sorted(folder.glob("42*Ileum*.fcs"))
    fit = cytorule.cells.fit(
        data=files, gates=folder / "gating.wsp", keep="CD4", parent="T cells", method="lda"
    )
    assert "gate_adjusted_per_sample" in [finding.code for finding in fit.findings()]
