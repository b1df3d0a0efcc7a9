import gate_documents as doc
import numpy as np
import pytest
from gate_documents import MATRIX, SQUARE, entry, inside, node, rectangle, tube, workspace

from cytorule import CytoruleError
from cytorule.data.sample import Channel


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
