import gate_documents as doc
import pytest
from gate_documents import entry, inside, node, rectangle, tube, workspace

from cytorule import CytoruleError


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


def test_an_ellipse_on_a_vanishing_scale_is_refused():
    shape = doc.ellipse("A", "B", [(9, 9), (20, 20)], [(0, 0), (29, 29)])
    scales = {"A": doc.LINEAR.replace("1000", "1e-320"), "B": doc.LINEAR}
    with pytest.raises(CytoruleError, match="no area"):
        inside(workspace(entry(node("e", shape), scales=scales)), "e", tube([1, 1], "AB"))
