"""Fuzz the Gating-ML and FlowJo readers, and evaluate what they accept: python fuzz/gates.py [CASES]."""

import random
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
from harness import fuzz, scramble
from lxml import etree

from cytorule import gating
from cytorule.data.sample import Channel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import gate_documents as doc
from gate_documents import dimension, gate, node

EVENTS = [(0, 0, 0, 0), (5, 50, 500, 1), (-300, 2e5, 7, 2), (1e30, -1e30, 1e-30, 3), (np.nan, np.inf, 1, 4)]
TUBE = doc.tube(EVENTS, ["A", "B", "C", Channel("Time", gain=100)], spillover=doc.SPILL)
NUMBERS = "0 -0 1 -1 2 0.5 19 30 400 1e9 -1e9 1e29 1e-29 1e-320 1e308 -1e308 nan INF -INF ² ٣"
WORDS = ["", " ", *NUMBERS.split(), "9" * 400, "x" * 2000, "true", "FCS", "a/b", "Time", "Comp-B"]
DERIVED = '<DerivedParameters><DerivedParameter name="R" formula="Comp-B/Comp-C"/></DerivedParameters>'
TRIANGLE = [(0.1, 0.1), (0.9, 0.2), (0.5, 0.9)]


def gatingml_seeds() -> list[bytes]:
    scales = [
        'flin t:T="9" t:A="1"',
        'flog t:T="1e4" t:M="4"',
        doc.ARCSINH,
        doc.LOGICLE,
        "hyperlog" + doc.LOGICLE[7:],
    ]
    axes = dimension("A", scale="S") + dimension("B", compensation="FCS")
    spread = f"<g:covarianceMatrix>{doc.numbers([(2, 1), (1, 2)], 'g:row', 'g:entry d:value')}</g:covarianceMatrix>"
    ellipse = gate(
        "Ellipsoid", "e", axes, doc.numbers([(1, 2)], "g:mean"), spread, '<g:distanceSquare d:value="1"/>'
    )
    shapes = gate("Rectangle", "r", dimension("A", 0.2, 0.8, scale="S")) + gate(
        "Polygon", "p", axes, doc.numbers(TRIANGLE)
    )
    divider = dimension("X", compensation="M", tag='divider g:id="d"', more="<g:value>3</g:value>")
    quadrant = '<g:Quadrant g:id="q"><g:position g:divider_ref="d" g:location="5"/></g:Quadrant>'
    ratio = '<g:dimension g:compensation-ref="FCS" g:min="1"><d:new-dimension d:transformation-ref="R"/></g:dimension>'
    return [
        *(
            doc.gatingml(doc.transformation("S", s, 't:boundMin="0" t:boundMax="1"'), shapes, ellipse)
            for s in scales
        ),
        doc.gatingml(
            doc.spectrum_matrix("XY", "BC", doc.SPILL.matrix, 't:matrix-inverted-already="true"'),
            gate("Quadrant", "Q", divider, quadrant),
            gate("Rectangle", "r", dimension("B", 1, compensation="M"), parent="q"),
            doc.boolean("b", "or", "r", "!q"),
        ),
        doc.gatingml(
            doc.transformation(
                "R", 'fratio t:A="1" t:B="0" t:C="0"', inner=doc.channel("A") + doc.channel("B")
            ),
            gate("Rectangle", "r", doc.cytobank("live", 1), ratio),
            gate("Rectangle", "s", doc.cytobank("live", 1, "tube.fcs"), dimension("A", 1)),
            gate("Rectangle", "t", doc.cytobank("early", 2), dimension("Time", 1, 300)),
            doc.boolean("n", "not", "r"),
        ),
    ]


def flowjo_seeds() -> list[bytes]:
    ellipse = node("e", doc.ellipse("A", "Comp-B", [(9, 9), (20, 20)], [(0, 0), (29, 29)]))
    on_grid = doc.polygon("A", "Comp-B", TRIANGLE).replace(
        "eventsInside", 'gateResolution="256" eventsInside'
    )
    curly = node("q", doc.drawn("CurlyQuad", dimension("A", 5), dimension("Comp-B", high=50)))
    shapes = node("p", on_grid, count=3, children=[ellipse, curly, node("ratio", doc.rectangle("R", 1))])
    matrix = doc.spillover_matrix("BC", "BC", doc.SPILL.matrix, more='spectral="0"')
    logic = [node(tag, doc.dependents("t"), tag=tag) for tag in ("AndNode", "OrNode", "NotNode")]
    timed = partial(
        doc.entry, scales={"Time": doc.LINEAR}, keywords={"$TIMESTEP": 0.1, "$BTIM": "9:00"}, events=5
    )
    gain = {"$P1N": "A", "$P1E": "0,0", "$P1G": 2}
    clock = node("t", doc.rectangle("Time", 1, 3))
    return [
        *(
            doc.workspace(
                doc.entry(
                    shapes,
                    node("r", doc.rectangle("A", 1, 9)),
                    scales={"A": s, "B": s},
                    matrix=matrix + DERIVED,
                    keywords=gain,
                )
            )
            for s in (doc.LINEAR, doc.LOG, doc.BIEX, doc.LOGICLE, doc.ARCSINH)
        ),
        doc.workspace(timed(clock, *logic)),
        doc.workspace(timed(clock, name="a.fcs"), timed(clock, name="b.fcs")),
    ]


def mutate(seeds: list[bytes], rng: random.Random) -> bytes:
    """Most changes keep the XML well formed, so that they get past libxml2 to our own code."""
    root = etree.fromstring(rng.choice(seeds))
    for _ in range(rng.choice((1, 1, 2, 3, 5))):
        elements = list(root.iter())
        element, other, choice = rng.choice(elements), rng.choice(elements), rng.random()
        if choice < 0.65:
            element, key = rng.choice(
                [(each, key) for each in elements for key in each.attrib] or [(root, "x")]
            )
            element.set(key, rng.choice(WORDS if choice < 0.5 else other.values() or WORDS))
            if choice < 0.05:
                del element.attrib[key]
        elif choice < 0.7:
            element.text = rng.choice(WORDS)
        elif choice < 0.78:
            element.tag = other.tag
        elif choice < 0.9 and element is not root:
            element.getparent().remove(element)
        else:
            rng.choice((other, element.getparent() if element is not root else root)).append(
                deepcopy(element)
            )
    content = etree.tostring(root)
    return scramble(content, rng) if rng.random() < 0.1 else content


def use(path: Path) -> None:
    result = gating.count(path, TUBE)
    assert all(0 <= row.events <= row.parent_events for row in result.counts)
    if path.stat().st_size % 4 == 0:  # the way that models take
        gates, name = gating.read_gates(path), result.counts[-1].path
        assert gates.population(name, TUBE).members(TUBE).sum() == result.counts[-1].events
        str(result), gates.warnings([name], TUBE)


if __name__ == "__main__":
    parsers = {"case.xml": gatingml_seeds(), "case.wsp": flowjo_seeds()}
    sys.exit(sum(fuzz(name, seeds, partial(mutate, seeds), use) for name, seeds in parsers.items()))
