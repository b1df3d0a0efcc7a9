"""Write a population as Gating-ML 2.0."""

import math
import re

import numpy as np
from lxml import etree
from msgspec.structs import replace

from cytorule.data.spillover import Spillover
from cytorule.gating.geometry.axes import Axis, Ratio, Signal
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Polygon
from cytorule.gating.geometry.scales import Hyperlog, scaled
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, GATING, NAMESPACES, TRANSFORMS, Element, add, add_grid
from cytorule.gating.markup.rulers import LN10
from cytorule.gating.population import Gate, Population
from cytorule.gating.writing.portable import Ranges, Source, has_outline, joined, portable, standard_axis
from cytorule.io.outputs import distinct_names
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

BELOW_EVERY_EVENT = -1e300  # the lower limit of an unlimited range, since the standard requires one limit


def gatingml(population: Population) -> bytes:
    """Return the document. A gate's id is its name as far as XML allows; the name itself is kept beside it.

    Polygons and ellipses must be exact and on the standard's scales, as those of `expressible` are.
    """
    return _Writer(population).document()


def _gate_ids(gates: tuple[Gate, ...]) -> list[str]:
    """Return a distinct XML id for each gate. None holds a full stop, so other elements' ids can use one."""
    ids = []
    for gate in gates:
        key = re.sub(r"\W", "_", gate.name, flags=re.ASCII)
        ids.append(key if key[:1].isalpha() and key != "root" else f"gate_{key}")
    # Where names repeat, the last gate keeps the plain one, since that is the population to be found.
    return distinct_names(ids[::-1])[::-1]


class _Writer:
    def __init__(self, population: Population):
        self.population = population
        self.root = etree.Element(GATING + "Gating-ML", nsmap=NAMESPACES)
        self.transforms: dict[Axis | Ratio, str] = {}  # the id of each that has been written
        self.ids = _gate_ids(population.gates)

    def document(self) -> bytes:
        for number, matrix in enumerate(self.population.matrices):
            self._matrix(matrix, f"matrix.{number + 1}")
        for gate, key in zip(self.population.gates, self.ids, strict=True):
            if gate.outside:  # the standard can say this only as the NOT of another gate
                self._gate(gate, f"{gate.name} (excluded)", f"{key}.excluded")
                element = self._start("BooleanGate", gate, gate.name, key)
                add(add(element, GATING + "not"), GATING + "gateReference", GATING, ref=f"{key}.excluded")
            else:
                self._gate(gate, gate.name, key)
        # Put the matrices and scales before the gates that refer to them.
        self.root[:] = sorted(self.root, key=lambda element: element.tag.startswith(GATING))
        return elements.dumps(self.root)

    def _start(self, tag: str, gate: Gate, name: str, key: str) -> Element:
        """Append a gate's element, with its id, parent and name but no region yet."""
        parent = None if gate.parent is None else self.ids[gate.parent]
        element = add(self.root, GATING + tag, GATING, id=key, parent_id=parent)
        info = add(add(element, DATA + "custom_info"), "cytorule")
        add(info, "name").text = elements.legible(name)
        return element

    def _gate(self, gate: Gate, name: str, key: str) -> None:
        match gate.region:
            case Box(axes, lows, highs):
                element = self._start("RectangleGate", gate, name, key)
                for axis, low, high in zip(axes, lows, highs, strict=True):
                    if low is None and high is None:
                        low = BELOW_EVERY_EVENT
                    self._dimension(element, axis, min=low, max=high)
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
                # The schema requires two, and a gate combined with itself is unchanged.
                if len(operands) == 1:
                    operands = (operands[0], operands[0])
                for number, negated in operands:
                    complement = {"use-as-complement": "true" if negated else None}
                    add(joined, GATING + "gateReference", GATING, ref=self.ids[number], **complement)

    def _dimension(self, gate: Element, axis: Axis, **limits: float | None) -> None:
        compensation = axis.signals[0].compensation
        if isinstance(compensation, int):
            matrix_id = f"matrix.{compensation + 1}"
        else:
            matrix_id = "FCS" if compensation == "file" else "uncompensated"
        references = {
            "compensation-ref": matrix_id,
            "transformation-ref": None if axis.is_plain else self._transform(axis),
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
        """Return the id of the transformation for a scale or a ratio, writing it if it is new."""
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

    def _matrix(self, matrix: Spillover, key: str) -> None:
        element = add(self.root, TRANSFORMS + "spectrumMatrix", TRANSFORMS, id=key)
        dyes = [_dye(matrix, dye) for dye in matrix.dyes]
        for tag, names in (("fluorochromes", dyes), ("detectors", matrix.channels)):
            listed = add(element, TRANSFORMS + tag)
            for name in names:
                add(listed, DATA + "fcs-dimension", DATA, name=name)
        add_grid(element, TRANSFORMS + "spectrum", TRANSFORMS + "coefficient", matrix.matrix, TRANSFORMS)


def _dye(matrix: Spillover, dye: str) -> str:
    """Return the name to write for a dye, which the standard does not allow to be a detector's."""
    return f"Comp-{dye}" if dye in matrix.channels else dye


def _scale(transformation: Element, axis: Axis) -> None:
    """Add the standard's scale, with parameters chosen so that its coordinates equal the positions on our axis."""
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
        case _:
            raise ValueError(
                f"Gating-ML has no scale like {axis.scale}. Pass the gates through `expressible` first."
            )
    for name, edge in (("boundMin", axis.low), ("boundMax", axis.high)):
        if edge is not None:
            elements.put(transformation, TRANSFORMS + name, scaled(axis.scale, np.array([edge]))[0])


def expressible(population: Population, ranges: Ranges) -> Population:
    """Return gates that every reader of Gating-ML will understand alike, on whichever scales it shows them.

    Polygons are traced within `ranges`, without FlowJo's grid and biexponential scale, which the standard lacks,
    and without piling events on the edges of the plot, which some readers ignore. So is an ellipse that has any
    of those.
    """
    gates = []
    for gate in population.gates:
        axes: dict[Source, Axis] = {axis.source: standard_axis(axis, ranges) for axis in gate.axes}
        if has_outline(gate) and (isinstance(gate.region, Polygon) or tuple(axes.values()) != gate.axes):
            plots = {}
            for source, axis in axes.items():
                low, high = ranges[source]
                floor = (axis.low or axis.scale.floor) if isinstance(axis.scale, Log) else low
                plots[source] = Axis(source, axis.scale, max(low, floor), high)
            gate = joined(portable(gate, plots, ranges), axes)
        gates.append(gate)
    return replace(population, gates=tuple(gates))
