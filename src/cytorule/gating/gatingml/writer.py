"""Write a population as Gating-ML 2.0."""

import math
import re

import numpy as np
from lxml import etree

from cytorule.gating import markup
from cytorule.gating.axes import Axis, Biex, Hyperlog, Matrix, Ratio, Signal, scaled
from cytorule.gating.markup import DATA, GATING, NAMESPACES, TRANSFORMS, Element, add, add_grid
from cytorule.gating.population import Gate, Population
from cytorule.gating.redrawing import redrawn
from cytorule.gating.regions import Boolean, Box, Ellipsoid, Polygon, Region
from cytorule.gating.rulers import LN10
from cytorule.io.outputs import distinct_names
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle


def gatingml(population: Population) -> bytes:
    """Return the document. A gate's id is its name as far as XML allows; the name itself is kept beside it."""
    return _Writer(population).document()


class _Writer:
    def __init__(self, population: Population):
        self.population = population
        self.root = etree.Element(GATING + "Gating-ML", nsmap=NAMESPACES)
        self.transforms: dict[Axis | Ratio, str] = {}
        # Ids with a full stop are ours alone. The last gate has first choice of the others.
        stems = [re.sub(r"\W", "_", gate.name, flags=re.ASCII) for gate in reversed(population.gates)]
        self.ids = distinct_names([stem if stem[:1].isalpha() else f"gate_{stem}" for stem in stems])[::-1]

    def document(self) -> bytes:
        for number, matrix in enumerate(self.population.matrices):
            self._matrix(matrix, f"matrix.{number + 1}")
        for gate, key in zip(self.population.gates, self.ids, strict=True):
            if gate.outside:
                self._gate(gate, f"{gate.name} (excluded)", f"{key}.excluded")
                element = self._start("BooleanGate", gate, gate.name, key)
                add(add(element, GATING + "not"), GATING + "gateReference", GATING, ref=f"{key}.excluded")
            else:
                self._gate(gate, gate.name, key)
        self.root[:] = sorted(self.root, key=lambda element: element.tag.startswith(GATING))
        return markup.dumps(self.root)

    def _start(self, tag: str, gate: Gate, name: str, key: str) -> Element:
        parent = None if gate.parent is None else self.ids[gate.parent]
        element = add(self.root, GATING + tag, GATING, id=key, parent_id=parent)
        add(add(add(element, DATA + "custom_info"), "cytorule"), "name").text = markup.legible(name)
        return element

    def _gate(self, gate: Gate, name: str, key: str) -> None:
        match _expressible(gate.region):
            case Box(axes, lows, highs):
                element = self._start("RectangleGate", gate, name, key)
                for axis, low, high in zip(axes, lows, highs, strict=True):
                    unbounded = low is None and high is None  # the standard wants one limit at least
                    self._dimension(element, axis, min=-1e300 if unbounded else low, max=high)
            case Polygon(axes, vertices):
                element = self._start("PolygonGate", gate, name, key)
                for axis in axes:
                    self._dimension(element, axis)
                add_grid(element, GATING + "vertex", GATING + "coordinate", vertices)
            case Ellipsoid(axes, centre, covariance, limit):
                element = self._start("EllipsoidGate", gate, name, key)
                for axis in axes:
                    self._dimension(element, axis)
                add_grid(element, GATING + "mean", GATING + "coordinate", centre[None])
                add_grid(
                    add(element, GATING + "covarianceMatrix"), GATING + "row", GATING + "entry", covariance
                )
                add(element, GATING + "distanceSquare", DATA, value=limit)
            case Boolean(operation, operands):
                joined = add(self._start("BooleanGate", gate, name, key), GATING + operation)
                for number, negated in operands * (2 if len(operands) == 1 else 1):  # the schema wants two
                    complement = {"use-as-complement": "true" if negated else None}
                    add(joined, GATING + "gateReference", GATING, ref=self.ids[number], **complement)

    def _dimension(self, gate: Element, axis: Axis, **limits: float | None) -> None:
        compensation = axis.signals[0].compensation
        references = {
            "compensation-ref": {"none": "uncompensated", "file": "FCS"}[compensation]
            if isinstance(compensation, str)
            else f"matrix.{compensation + 1}",
            "transformation-ref": None if axis == Axis(axis.source) else self._transform(axis),
        }
        element = add(gate, GATING + "dimension", GATING, **references, **limits)
        if isinstance(axis.source, Signal):
            self._channel(element, axis.source)
        else:
            add(element, DATA + "new-dimension", DATA, **{"transformation-ref": self._transform(axis.source)})

    def _channel(self, parent: Element, signal: Signal) -> None:
        name = signal.name
        if isinstance(signal.compensation, int):
            name = _dye(self.population.matrices[signal.compensation], name)
        add(parent, DATA + "fcs-dimension", DATA, name=name)

    def _transform(self, what: Axis | Ratio) -> str:
        if what not in self.transforms:
            key = self.transforms[what] = f"scale.{len(self.transforms) + 1}"
            element = add(self.root, TRANSFORMS + "transformation", TRANSFORMS, id=key)
            if isinstance(what, Ratio):
                ratio = add(element, TRANSFORMS + "fratio", TRANSFORMS, A=what.a, B=what.b, C=what.c)
                for signal in (what.above, what.below):
                    self._channel(ratio, signal)
            else:
                _scale(element, what)
        return self.transforms[what]

    def _matrix(self, matrix: Matrix, key: str) -> None:
        element = add(self.root, TRANSFORMS + "spectrumMatrix", TRANSFORMS, id=key)
        dyes = [_dye(matrix, dye) for dye in matrix.dyes]
        for tag, names in (("fluorochromes", dyes), ("detectors", matrix.detectors)):
            listed = add(element, TRANSFORMS + tag)
            for name in names:
                add(listed, DATA + "fcs-dimension", DATA, name=name)
        add_grid(element, TRANSFORMS + "spectrum", TRANSFORMS + "coefficient", matrix.spectra, TRANSFORMS)


def _dye(matrix: Matrix, dye: str) -> str:
    """The standard keeps the names of dyes apart from those of detectors."""
    return f"Comp-{dye}" if dye in matrix.detectors else dye


def _scale(transformation: Element, axis: Axis) -> None:
    """Add the standard's scale with the parameters that make it equal ours."""
    match axis.scale:
        case Linear():
            add(transformation, TRANSFORMS + "flin", TRANSFORMS, T=1, A=0)
        case Log():
            add(transformation, TRANSFORMS + "flog", TRANSFORMS, T=10, M=1)
        case Arcsinh(cofactor):
            add(transformation, TRANSFORMS + "fasinh", TRANSFORMS, T=cofactor * math.sinh(1), M=1 / LN10, A=0)
        case Logicle(t, w, m, a) | Hyperlog(t, w, m, a):
            add(
                transformation, TRANSFORMS + type(axis.scale).__name__.lower(), TRANSFORMS, T=t, W=w, M=m, A=a
            )
    for name, edge in (("boundMin", axis.low), ("boundMax", axis.high)):
        if edge is not None:
            markup.put(transformation, TRANSFORMS + name, scaled(axis.scale, np.array([edge]))[0])


def _expressible(region: Region) -> Region:
    """Leave FlowJo's own scale, and for polygons the piling of events on edges, which some readers ignore."""
    if not isinstance(region, Polygon | Ellipsoid):
        return region
    axes = []
    for axis in region.axes:
        scale = axis.scale.logicle() if isinstance(axis.scale, Biex) else axis.scale
        axes.append(Axis(axis.source, scale, axis.low if isinstance(scale, Log) else None))
    return redrawn(region, axes)
