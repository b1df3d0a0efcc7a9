"""Read Gating-ML 2.0 (Spidlen et al. 2015), with the names and per-file gates that Cytobank adds to it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.sample import Sample, is_time
from cytorule.gating import markup
from cytorule.gating.axes import Axis, Matrix, Ratio, Signal
from cytorule.gating.markup import DATA, GATING, TRANSFORMS, Element, child, kind, number, text
from cytorule.gating.population import Gate
from cytorule.gating.regions import Boolean, Box, Ellipsoid, Polygon, Region
from cytorule.gating.rulers import Ruler, read_ruler
from cytorule.gating.tree import FAULTS, Node, Tree, check_size
from cytorule.preprocessing.scales import Linear, Log

Found = TypeVar("Found")

UNSCALED = Ruler(Linear(), 0.0, 1.0)
ROUNDING = 1e-12  # undoing a scale moves a limit by less than this share of it
SECONDS = (
    "has a gate on time, whose limits were read as seconds. Some programs write them in stored units "
    "instead, so compare its count with that of the program which drew it"
)


class GatingML:
    """One set of gates for every sample, apart from what Cytobank tailors to a file or to its clock."""

    def __init__(self, root: Element, name: str):
        self._root, self._name = root, name
        self._tailored = {_cytobank(element, "fcs_file_filename") for element in root} - {""}
        self._timed = any(is_time(each.get(DATA + "name", "")) for each in root.iter(DATA + "fcs-dimension"))
        self._trees = {("", 1.0): _Reader(root, "", 1.0).tree(name)}

    def trees(self, sample: Sample) -> list[Tree]:
        tick = next((1 / c.gain for c in sample.channels if self._timed and is_time(c.name)), 1.0)
        key = (sample.name if sample.name in self._tailored else "", tick)
        if key not in self._trees:
            self._trees[key] = _Reader(self._root, *key).tree(self._name)
        return [self._trees[key]]


@dataclass(frozen=True)
class _Dimension:
    axis: Axis
    ruler: Ruler

    def side(self, limits: Floats) -> tuple[Axis, float, float]:
        values = self.ruler.values(limits)
        if self.ruler is not UNSCALED:
            # An event that lies exactly on a limit must still count as reaching it.
            values = values * (1 - ROUNDING * np.sign(values))
        if isinstance(self.ruler.scale, Log) and self.axis.low is None:
            values[0] = max(values[0], 0)  # a negative value has no logarithm, and so lies in no range
        return self.axis, values[0], values[1]


class _Reader:
    def __init__(self, root: Element, file: str, tick: float):
        self.tick, self.caveat = tick, ""  # seconds for one stored unit of time
        self.gates = _by_id(_gate_elements(root, file))
        self.numbers = {key: place for place, key in enumerate(self.gates)}
        self.transforms, self.spectra = (
            _by_id((text(each, TRANSFORMS + "id"), each) for each in root.iterchildren(TRANSFORMS + tag))
            for tag in ("transformation", "spectrumMatrix")
        )
        self.matrices: dict[str, Matrix] = {}

    def tree(self, source: str) -> Tree:
        check_size(len(self.gates), 0)
        nodes = []
        for key, element in self.gates.items():
            try:
                gate: Gate | str = Gate(self._name(key), self._region(element), self._parent(element))
            except FAULTS as error:
                gate = str(error)
            nodes.append(Node(self._name(key), self._path(key), gate))
        return Tree(source, nodes, tuple(self.matrices.values()), self.caveat)

    def _name(self, key: str) -> str:
        info = next(self.gates[key].iterchildren(DATA + "custom_info"), None)
        named = None if info is None else info.findtext("*/name")
        return markup.short(named or key)

    def _path(self, key: str) -> str:
        # In Cytobank a gate is only a shape; the population, often of the same name, is a Boolean "gate set".
        shape_only = kind(self.gates[key]) != "BooleanGate" and _cytobank(self.gates[key], "gate_id")
        keys = [key]
        while (parent := _parent_id(self.gates[keys[-1]])) in self.gates and parent not in keys:
            keys.append(parent)
            check_size(0, len(keys))
        return "/".join(["shapes"] * bool(shape_only) + [self._name(each) for each in reversed(keys)])

    def _parent(self, element: Element) -> int | None:
        parent = _parent_id(element)
        return _find(self.numbers, parent, "gate") if parent else None

    def _region(self, element: Element) -> Region:
        if kind(element) == "BooleanGate":
            return self._boolean(element)
        if kind(element) == "Quadrant":
            return self._quadrant(element)
        sides = list(element.iterchildren(GATING + "dimension"))
        dimensions = [self._dimension(side) for side in sides]
        if kind(element) == "RectangleGate":
            return Box.between(
                [d.side(markup.limits(side)) for d, side in zip(dimensions, sides, strict=True)]
            )
        axes = tuple(dimension.axis for dimension in dimensions)
        start, span = np.array([[d.ruler.start for d in dimensions], [d.ruler.span for d in dimensions]])
        if kind(element) == "PolygonGate" and len(axes) == 2:
            return Polygon(axes, start + span * markup.vertices(element))
        if kind(element) == "EllipsoidGate":
            centre = markup.grid([child(element, GATING + "mean")], GATING + "coordinate")[0]
            covariance = markup.grid(child(element, GATING + "covarianceMatrix"), GATING + "entry")
            limit = number(child(element, GATING + "distanceSquare"), DATA + "value")
            drawn = Ellipsoid(axes, centre, covariance, limit)
            return Ellipsoid(axes, start + span * drawn.centre, np.outer(span, span) * covariance, limit)
        raise ValueError(f"a {kind(element)} on {len(axes)} dimensions is not part of Gating-ML 2.0")

    def _boolean(self, element: Element) -> Boolean:
        operations = list(element.iterchildren(GATING + "and", GATING + "or", GATING + "not"))
        if len(operations) != 1 or (kind(operations[0]) == "not" and len(operations[0]) != 1):
            raise ValueError("a Boolean gate needs one 'and', one 'or', or one 'not' of a single gate")
        operation = kind(operations[0])
        operands = tuple(
            (
                _find(self.numbers, text(reference, GATING + "ref"), "gate"),
                markup.flag(reference, GATING + "use-as-complement") != (operation == "not"),
            )
            for reference in operations[0]
        )
        return Boolean("or" if operation == "or" else "and", operands)

    def _quadrant(self, element: Element) -> Box:
        dividers = {
            text(each, GATING + "id"): each for each in _owner(element).iterchildren(GATING + "divider")
        }
        sides = []
        for position in element.iterchildren(GATING + "position"):
            divider = _find(dividers, text(position, GATING + "divider_ref"), "divider")
            cuts = np.array([float(cut.text or "") for cut in divider.iterchildren(GATING + "value")])
            if not (len(cuts) and np.isfinite(cuts).all()):
                raise ValueError("a divider needs one or more numbers")
            below = cuts <= number(position, GATING + "location")
            limits = np.array([cuts[below].max(initial=-np.inf), cuts[~below].min(initial=np.inf)])
            sides.append(self._dimension(divider).side(limits))
        return Box.between(sides)

    def _dimension(self, element: Element) -> _Dimension:
        gate = next(element.iterancestors())
        compensation = self._compensation(gate, text(element, GATING + "compensation-ref"))
        bounds = np.array([-np.inf, np.inf])
        source: Signal | Ratio
        if names := markup.channel_names(element):
            source = self._signal(names[0], compensation)
        else:
            key = text(child(element, DATA + "new-dimension"), DATA + "transformation-ref")
            transform = _find(self.transforms, key, "transformation")
            source, bounds = (
                self._ratio(child(transform, TRANSFORMS + "fratio"), compensation),
                _bounds(transform),
            )
        ruler = UNSCALED
        if scale := element.get(GATING + "transformation-ref"):
            transform = _find(self.transforms, scale, "transformation")
            ruler = read_ruler(child(transform, TRANSFORMS + "*"))
            bounds = np.clip(bounds, *ruler.values(_bounds(transform)))
        if self.tick != 1 and isinstance(source, Signal) and is_time(source.name):
            if _cytobank(gate, "gate_id"):  # Cytobank gates on time as it is stored
                ruler, bounds = ruler.times(self.tick), bounds * self.tick
            else:
                self.caveat = SECONDS
        low, high = (bound if math.isfinite(bound) else None for bound in bounds.tolist())
        return _Dimension(Axis(source, ruler.scale, low, high), ruler)

    def _compensation(self, gate: Element, reference: str) -> str:
        """Cytobank may say "FCS" of a gate drawn under another matrix, which it then names by a number."""
        number = _cytobank(gate, "compensation_id")
        if reference != "FCS" or not number.isdecimal() or number == "0":
            return reference
        numbered = {_cytobank(each, "cytobank_compensation_id"): key for key, each in self.spectra.items()}
        return _find(numbered, number, "Cytobank compensation")

    def _ratio(self, element: Element, compensation: str) -> Ratio:
        signals = [self._signal(name, compensation) for name in markup.channel_names(element)]
        if len(signals) != 2:
            raise ValueError("a ratio needs two channels")
        return Ratio(signals[0], signals[1], *(number(element, TRANSFORMS + name) for name in "ABC"))

    def _signal(self, name: str, compensation: str) -> Signal:
        if compensation in ("uncompensated", "FCS"):
            return Signal(name, "file" if compensation == "FCS" else "none")
        if compensation not in self.matrices:
            self.matrices[compensation] = _matrix(_find(self.spectra, compensation, "spectrumMatrix"))
        matrix = self.matrices[compensation]
        if name in matrix.detectors and name not in matrix.dyes:  # several programs name the detector
            if len(matrix.dyes) != len(matrix.detectors):
                raise ValueError(f"'{name}' is a detector of its spectral matrix, where a dye is needed")
            name = matrix.dyes[matrix.detectors.index(name)]
        return Signal(name, list(self.matrices).index(compensation)) if name in matrix.dyes else Signal(name)


def _matrix(element: Element) -> Matrix:
    dyes = markup.channel_names(child(element, TRANSFORMS + "fluorochromes"))
    detectors = markup.channel_names(child(element, TRANSFORMS + "detectors"))
    rows = element.iterchildren(TRANSFORMS + "spectrum")
    values = markup.grid(rows, TRANSFORMS + "coefficient", TRANSFORMS + "value")
    if markup.flag(element, TRANSFORMS + "matrix-inverted-already"):  # with a row for each detector
        values = np.linalg.pinv(values).astype(np.float64)
    return Matrix(dyes, detectors, values)


def _bounds(transform: Element) -> Floats:
    low = number(transform, TRANSFORMS + "boundMin", -math.inf)
    high = number(transform, TRANSFORMS + "boundMax", math.inf)
    if not low < high:
        raise ValueError("its scale's boundMin is not below boundMax")
    return np.array([low, high])


def _gate_elements(root: Element, file: str) -> Iterator[tuple[str, Element]]:
    """Yield each gate and quadrant with its id. Unknown kinds are kept, to be refused by name."""
    own = {_cytobank(e, "gate_id"): e for e in root if file and _cytobank(e, "fcs_file_filename") == file}
    for element in root.iterchildren(GATING + "*"):
        if kind(element) == "QuadrantGate":
            yield from (
                (text(each, GATING + "id"), each) for each in element.iterchildren(GATING + "Quadrant")
            )
        elif not _cytobank(element, "fcs_file_filename"):
            stand_in = own.get(_cytobank(element, "gate_id") or "-", element) if file else element
            yield text(element, GATING + "id"), stand_in


def _cytobank(element: Element, field: str) -> str:
    return element.findtext(f"{DATA}custom_info/cytobank/{field}") or ""


def _owner(element: Element) -> Element:
    """Return the gate that a quadrant is part of; any other gate is its own."""
    parent = element.getparent()
    return parent if kind(element) == "Quadrant" and parent is not None else element


def _parent_id(element: Element) -> str:
    return _owner(element).get(GATING + "parent_id", "")


def _by_id(pairs: Iterator[tuple[str, Element]]) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for key, element in pairs:
        if found.setdefault(key, element) is not element:
            raise ValueError(f"the id '{key}' is used twice")
    return found


def _find(choices: dict[str, Found], key: str, what: str) -> Found:
    if key not in choices:
        raise ValueError(f"it refers to a {what} '{key[:100]}' that the file does not have")
    return choices[key]
