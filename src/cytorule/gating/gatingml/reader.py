"""Read Gating-ML 2.0 (Spidlen et al. 2015), with the names and per-file gates that Cytobank adds to it."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from cytorule.data.sample import Sample, is_time
from cytorule.gating.gatingml import cytobank
from cytorule.gating.gatingml.dimensions import Dimensions
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Polygon, Region
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, GATING, Element, by_id, child, kind, look_up, number, text
from cytorule.gating.population import Gate
from cytorule.gating.sample_gates import DAMAGE, SampleGates, Unusable, check_number_of_gates
from cytorule.gating.tree import PopulationTree


class GatingML:
    """One set of gates for every sample, apart from what Cytobank tailors to a file or to its unit of time."""

    def __init__(self, root: Element, name: str):
        self._root = root
        self._name = name
        self._tailored_files = {cytobank.tailored_to(element) for element in root}
        channels = (each.get(DATA + "name", "") for each in root.iter(DATA + "fcs-dimension"))
        self._uses_time = any(is_time(channel) for channel in channels)
        self._already_read: dict[tuple[str, float], SampleGates] = {}
        self._gates(file="", timestep=1.0)  # refuses a damaged file now, before any sample is opened

    def candidates(self, sample: Sample) -> list[SampleGates]:
        """Return the one set of gates that applies to a sample."""
        timesteps = [1 / channel.gain for channel in sample.channels if is_time(channel.name)]
        timestep = timesteps[0] if timesteps and self._uses_time else 1.0
        file = sample.name if sample.name in self._tailored_files else ""
        return [self._gates(file, timestep)]

    def _gates(self, file: str, timestep: float) -> SampleGates:
        if (file, timestep) not in self._already_read:
            self._already_read[file, timestep] = _GateReader(self._root, file, timestep).read(self._name)
        return self._already_read[file, timestep]


class _GateReader:
    """Reads the gates for one file, or with `file` empty for any file that has none tailored to it."""

    def __init__(self, root: Element, file: str, timestep: float):
        self.elements = by_id(_gate_elements(root, file))
        self.numbers = {key: place for place, key in enumerate(self.elements)}
        self.dimensions = Dimensions(root, timestep)

    def read(self, source: str) -> SampleGates:
        check_number_of_gates(len(self.elements))
        tree = self._tree()
        gates: list[Gate | Unusable] = []
        for name, element in zip(tree.names, self.elements.values(), strict=True):
            try:
                region = self._region(element)
                parent_id = _parent_id(element)
                parent = look_up(self.numbers, parent_id, "gate") if parent_id else None
                gates.append(Gate(name, region, parent))
            except DAMAGE as error:
                gates.append(Unusable(str(error)))
        return SampleGates(
            source,
            tree,
            gates,
            flowjo_counts=[None] * len(gates),
            matrices=tuple(self.dimensions.matrices.values()),
            assumes_seconds=self.dimensions.assumed_seconds,
        )

    def _tree(self) -> PopulationTree:
        tree = PopulationTree.of(
            names=[_name(key, element) for key, element in self.elements.items()],
            parents=[
                self.numbers.get(key) if key else None for key in map(_parent_id, self.elements.values())
            ],
        )
        # Cytobank's shapes are listed under "shapes/", which leaves their plain names to its populations.
        paths = [
            f"shapes/{path}" if cytobank.is_bare_shape(element) else path
            for path, element in zip(tree.paths, self.elements.values(), strict=True)
        ]
        return replace(tree, paths=tuple(paths))

    def _region(self, element: Element) -> Region:
        if kind(element) == "BooleanGate":
            return self._boolean(element)
        if kind(element) == "Quadrant":
            return self._quadrant(element)
        children = list(element.iterchildren(GATING + "dimension"))
        dimensions = [self.dimensions.read(each) for each in children]
        if kind(element) == "RectangleGate":
            pairs = zip(dimensions, children, strict=True)
            return Box.between([dimension.interval(elements.limits(each)) for dimension, each in pairs])

        # A coordinate c in the file is the position start + span * c on our axis.
        axes = tuple(dimension.axis for dimension in dimensions)
        start = np.array([dimension.ruler.start for dimension in dimensions])
        span = np.array([dimension.ruler.span for dimension in dimensions])
        if kind(element) == "PolygonGate" and len(axes) == 2:
            return Polygon(axes, start + span * elements.vertices(element))
        if kind(element) == "EllipsoidGate":
            centre = elements.grid([child(element, GATING + "mean")], GATING + "coordinate")[0]
            covariance = elements.grid(child(element, GATING + "covarianceMatrix"), GATING + "entry")
            limit = number(child(element, GATING + "distanceSquare"), DATA + "value")
            # This refuses wrong sizes, which NumPy would broadcast below.
            Ellipsoid(axes, centre, covariance, limit)
            return Ellipsoid(axes, start + span * centre, np.outer(span, span) * covariance, limit)
        raise ValueError(f"a {kind(element)} on {len(axes)} dimensions is not part of Gating-ML 2.0")

    def _boolean(self, element: Element) -> Boolean:
        operations = list(element.iterchildren(GATING + "and", GATING + "or", GATING + "not"))
        if len(operations) != 1 or (kind(operations[0]) == "not" and len(operations[0]) != 1):
            raise ValueError("a Boolean gate needs one 'and', one 'or', or one 'not' of a single gate")
        (operation,) = operations
        operands = []
        for reference in operation:
            gate = look_up(self.numbers, text(reference, GATING + "ref"), "gate")
            negated = elements.flag(reference, GATING + "use-as-complement")
            if kind(operation) == "not":  # which we hold as an "and" of one negated gate
                negated = not negated
            operands.append((gate, negated))
        return Boolean("or" if kind(operation) == "or" else "and", tuple(operands))

    def _quadrant(self, element: Element) -> Box:
        """A quadrant names a location on each divider, and reaches from there to the nearest cut on each side."""
        divider_elements = _whole_gate(element).iterchildren(GATING + "divider")
        dividers = {text(divider, GATING + "id"): divider for divider in divider_elements}
        intervals = []
        for position in element.iterchildren(GATING + "position"):
            divider = look_up(dividers, text(position, GATING + "divider_ref"), "divider")
            cuts = np.array([float(cut.text or "") for cut in divider.iterchildren(GATING + "value")])
            if len(cuts) == 0 or not np.isfinite(cuts).all():
                raise ValueError("a divider needs one or more numbers")
            below = cuts <= number(position, GATING + "location")
            limits = np.array([cuts[below].max(initial=-np.inf), cuts[~below].min(initial=np.inf)])
            intervals.append(self.dimensions.read(divider).interval(limits))
        return Box.between(intervals)


def _gate_elements(root: Element, file: str) -> Iterator[tuple[str, Element]]:
    """Yield each gate and quadrant with its id. Unknown kinds are kept, to be refused by name.

    A gate that Cytobank has tailored to `file` takes the place and the id of the general one.
    """
    tailored = {}
    if file:
        tailored = {cytobank.gate_id(each): each for each in root if cytobank.tailored_to(each) == file}
        tailored.pop("", None)  # without an id, it replaces no gate
    for element in root.iterchildren(GATING + "*"):
        if kind(element) == "QuadrantGate":
            for quadrant in element.iterchildren(GATING + "Quadrant"):
                yield text(quadrant, GATING + "id"), quadrant
        elif not cytobank.tailored_to(element):
            yield text(element, GATING + "id"), tailored.get(cytobank.gate_id(element), element)


def _name(key: str, element: Element) -> str:
    """Gating-ML gives a gate only an id, so programs keep its name in <custom_info>."""
    info = next(element.iterchildren(DATA + "custom_info"), None)
    name = None if info is None else info.findtext("*/name")
    return elements.checked_name(name or key)


def _whole_gate(element: Element) -> Element:
    """Return the <QuadrantGate> that a quadrant is part of. Any other gate is returned as it is."""
    parent = element.getparent()
    return parent if kind(element) == "Quadrant" and parent is not None else element


def _parent_id(element: Element) -> str:
    return _whole_gate(element).get(GATING + "parent_id", "")
