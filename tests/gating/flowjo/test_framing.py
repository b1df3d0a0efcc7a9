import numpy as np
import pytest
from gate_documents import tube

from cytorule.gating import GateFile, Population
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Polygon
from cytorule.gating.population import Gate
from cytorule.gating.writing.documents import document
from cytorule.preprocessing.scales import Arcsinh


@pytest.mark.parametrize("edge", [2.0, 2.011, 2.023, 2.035])
def test_an_upright_edge_moves_by_a_small_part_of_a_step(edge):
    axes = tuple(Axis(Signal(name), Arcsinh(150)) for name in "AB")
    gate = Gate("g", Polygon(axes, np.array([(edge, 0), (7, 0), (edge, 7)])))
    places = edge + np.linspace(-0.04, 0.04, 200)  # a step is about 0.04
    sample = tube(150 * np.sinh(np.column_stack([places, np.full(200, 3.0)])), "AB")
    ranges = {axis.source: (-1000, 262144) for axis in axes}
    written = document(Population((gate,)), "flowjo", sample, ranges, {}).content
    assert GateFile(written, "w.wsp").population("g", sample).members(sample).sum() == pytest.approx(
        100, abs=10
    )
