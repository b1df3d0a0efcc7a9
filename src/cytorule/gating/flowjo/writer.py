"""Write gates as a FlowJo 10 workspace."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import quote

from lxml import etree
from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.gating.flowjo.framing import choose_plots, gain_of
from cytorule.gating.flowjo.plots import ACQUISITION_MATRIX, PLOT_SIZE
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.grid import FINE_STEPS, STEPS
from cytorule.gating.geometry.regions import Boolean, Box, Polygon
from cytorule.gating.geometry.scales import Biex
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, GATING, NAMESPACES, TRANSFORMS, Element, add, add_grid
from cytorule.gating.markup.rulers import LN10
from cytorule.gating.population import Gate, Population
from cytorule.gating.signals import same_matrix
from cytorule.gating.tree import PopulationTree
from cytorule.gating.writing.portable import Ranges, Scales, portable
from cytorule.io.outputs import distinct_names
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

UNCOUNTED = "-1"  # the count that FlowJo writes until it has one

# The attributes that FlowJo 10 gives these elements by default.
NODE = {"annotation": "", "owningGroup": "", "expanded": "1", "sortPriority": "10"}
GRAPH = {"smoothing": "0", "backColor": "#ffffff", "foreColor": "#000000", "fast": "1"}
GRAPH_SETTINGS = {"level": "5%", "graphResolution": "256", "showOutliers": "0", "dotsToDraw": "8000"}
GRAPH_ENVIRONMENT = {
    "showAxes": "tnlTNL",
    "showGates": "1",
    "showFreqOnPlots": "1",
    "showGateNameOnPlots": "1",
}
SHAPE = {
    "annoOffsetX": "0",
    "annoOffsetY": "0",
    "tint": "#000000",
    "isTinted": "0",
    "lineWeight": "Normal",
    "userDefined": "1",
}


@dataclass(frozen=True)
class Entry:
    """One sample of a workspace, whose file lies in the same folder. Its polygons must be `portable`."""

    sample: Sample
    population: Population
    plots: Sequence[Axis]  # for each channel that a gate is drawn on
    matrix: Spillover | None
    steps: Mapping[int, int] = field(default_factory=dict)  # of each polygon's grid, by the gate's number


def entry(
    population: Population, sample: Sample, ranges: Ranges, scales: Scales, steps: int = STEPS
) -> Entry:
    """Return one sample's gates as FlowJo can hold them, or refuse.

    `ranges` holds the least and greatest value that each signal's plots must show, and `scales` the scale that
    its axis should be like unless a polygon or an ellipse is drawn on another. Polygons get a grid of `steps`,
    unless they come from FlowJo with a finer one or keep their axes.
    """
    for gate in population.gates:
        _check_allowed(gate)
    matrix = _only_matrix(population, sample)
    plots = choose_plots(population, sample, ranges, scales, steps)
    gates, grids = [], {}
    for number, gate in enumerate(population.gates):
        own = gate.region.steps if isinstance(gate.region, Polygon) else 0
        keeps_axes = all(plots[axis.source] == axis for axis in gate.axes)
        grids[number] = min(own if own and keeps_axes else max(own, steps), FINE_STEPS)
        gates.append(portable(gate, plots, ranges, steps=grids[number]))
    return Entry(sample, replace(population, gates=tuple(gates)), list(plots.values()), matrix, grids)


def workspace(entries: Sequence[Entry]) -> bytes:
    """Return the bytes of a workspace."""
    root = etree.Element("Workspace", {"version": "20.0", "flowJoVersion": "10.6.2"}, nsmap=NAMESPACES)
    matrices = add(root, "Matrices")
    group_node = add(add(root, "Groups"), "GroupNode", name="All Samples", owningGroup="All Samples")
    references = add(add(group_node, "Group", name="All Samples"), "SampleRefs")
    sample_list = add(root, "SampleList")
    gate_ids = (f"ID{number}" for number in count(1))
    matrix_ids: dict[tuple[tuple[str, ...], bytes], str] = {}
    # Readers tell samples apart by these titles, and two files may have the same $FIL.
    titles = [each.sample.keywords.get("$FIL") or each.sample.name for each in entries]
    repeats = Counter(titles)

    for number, (each, title) in enumerate(zip(entries, titles, strict=True), 1):
        sample, matrix = each.sample, each.matrix
        add(references, "SampleRef", sampleID=str(number))
        element = add(sample_list, "Sample")
        add(element, "DataSet", uri=f"file:{quote(sample.name)}", sampleID=str(number))
        if matrix is not None:
            is_acquired = _uses_files_matrix(each.population) or not each.population.matrices
            name = ACQUISITION_MATRIX if is_acquired else "cytorule"
            key = (matrix.channels, matrix.matrix.tobytes())
            if key not in matrix_ids:
                matrix_ids[key] = f"matrix{len(matrix_ids) + 1}"
                _add_matrix(matrices, matrix, name, matrix_ids[key])
            _add_matrix(element, matrix, name, matrix_ids[key])
        _add_scales(add(element, "Transformations"), each)
        _add_keywords(add(element, "Keywords"), sample)
        events = UNCOUNTED if sample.kind == "array" else str(sample.events)
        title = title if repeats[title] == 1 else sample.name
        sample_node = add(element, "SampleNode", name=title, **NODE, count=events, sampleID=str(number))
        _add_populations(sample_node, each, gate_ids)
    return elements.dumps(root)


def _check_allowed(gate: Gate) -> None:
    if isinstance(gate.region, Boolean) and len(gate.region.operands) > 1 and gate.region.has_negation:
        problem = "mixes gates with their complements"
    elif len(gate.axes) > 2:
        problem = "is drawn on more than two channels"
    elif any(len(axis.signals) > 1 for axis in gate.axes):
        problem = "is drawn on a ratio"
    else:
        return
    raise CytoruleError(f"Gate '{gate.name}' {problem}, which FlowJo does not allow.", code="cannot_export")


def _flowjo_spelling(name: str) -> str:
    """FlowJo writes a slash in a name as an underscore."""
    return name.replace("/", "_")


def _name(signal: Signal) -> str:
    name = _flowjo_spelling(signal.name)
    return name if signal.compensation == "none" else f"Comp-{name}"


def _add_scales(parent: Element, entry: Entry) -> None:
    plots = {_name(plot.signals[0]): plot for plot in entry.plots}
    # Some readers look for a compensated channel's scale under the detector's name.
    detectors = {_flowjo_spelling(plot.signals[0].name): plot for plot in entry.plots}
    for name, plot in (detectors | plots).items():
        add(_add_scale(parent, plot, entry.sample), DATA + "parameter", DATA, name=name)


def _add_scale(parent: Element, plot: Axis, sample: Sample) -> Element:
    low, high = plot.low or 0.0, plot.high or 0.0
    numbers: dict[str, str | float]
    match plot.scale:
        case Linear():
            element = add(parent, TRANSFORMS + "linear", TRANSFORMS, minRange=low, maxRange=high)
            elements.put(element, "gain", 1 / gain_of(sample, plot.source))
            return element
        case Log():
            return add(parent, TRANSFORMS + "log", TRANSFORMS, offset=low, decades=math.log10(high / low))
        case Arcsinh(cofactor):
            decades, extra = (math.asinh(edge / cofactor) / LN10 for edge in (high, -low))
            tag, numbers = "fasinh", {"maxRange": high, "T": high, "A": extra, "M": decades, "W": -high}
        case Biex(top, width, decades, extra):
            tag, numbers = "biex", {"maxRange": top, "neg": extra, "width": width, "pos": decades}
        case Logicle(t, w, m, a):
            tag, numbers = "logicle", {"T": t, "A": a, "W": w, "M": m}
        case other:
            raise ValueError(f"FlowJo has no scale like {other}")
    return add(parent, TRANSFORMS + tag, TRANSFORMS, length=str(PLOT_SIZE), **numbers)


def _uses_files_matrix(population: Population) -> bool:
    return any(signal.compensation == "file" for signal in population.signals())


def _only_matrix(population: Population, sample: Sample) -> Spillover | None:
    """Return the matrix that compensates the gates, if any does, or refuse if there is not exactly one."""
    matrices = list(population.matrices)
    if _uses_files_matrix(population):
        if sample.spillover is None:
            raise CytoruleError(
                f"A workspace holds its sample's spillover matrix. Give {option('sample')} an FCS file that has one.",
                code="sample_needed",
                parameter="sample",
            )
        matrices.insert(0, sample.spillover)
    if not matrices:
        return None
    if not all(same_matrix(matrices[0], other) for other in matrices[1:]):
        raise CytoruleError(
            "The parent gate and the rule use different compensation matrices, and FlowJo gives a sample one. "
            f"Fit with the workspace's matrix as {option('compensation')}.",
            code="cannot_export",
        )
    return matrices[0]


def _add_matrix(parent: Element, matrix: Spillover, name: str, key: str) -> None:
    spectral = "0" if matrix.is_square else "1"
    element = add(
        parent, TRANSFORMS + "spilloverMatrix", name=name, prefix="Comp-", suffix="", spectral=spectral
    )
    element.attrib.update({"status": "FINALIZED", "weightOptAlgorithmType": "OLS", TRANSFORMS + "id": key})
    parameters = add(element, DATA + "parameters")
    for dye, spectrum in zip(matrix.dyes, matrix.matrix, strict=True):
        add(parameters, DATA + "parameter", DATA, name=_flowjo_spelling(dye))
        row = add(element, TRANSFORMS + "spillover", DATA, parameter=_flowjo_spelling(dye))
        for detector, value in zip(matrix.channels, spectrum, strict=True):
            coefficient = add(row, TRANSFORMS + "coefficient", DATA, parameter=_flowjo_spelling(detector))
            elements.put(coefficient, TRANSFORMS + "value", value)


def _add_keywords(parent: Element, sample: Sample) -> None:
    """Add only the keywords that describe the channels. The others may identify a patient."""
    keywords = {"$PAR": str(len(sample.channels)), "$TIMESTEP": sample.keywords.get("$TIMESTEP")}
    for number, channel in enumerate(sample.channels, 1):
        keywords[f"$P{number}N"] = _flowjo_spelling(channel.name)
        keywords[f"$P{number}S"] = channel.label
        if channel.gain != 1:
            keywords[f"$P{number}G"] = sample.keywords.get(f"$P{number}G")
    for name, value in keywords.items():
        if value:
            add(parent, "Keyword", name=name, value=value)


def _add_populations(sample_node: Element, entry: Entry, gate_ids: Iterator[str]) -> None:
    gates = entry.population.gates
    children: dict[int | None, list[int]] = {None: [], **{number: [] for number in range(len(gates))}}
    for number, gate in enumerate(gates):
        children[gate.parent].append(number)

    # Readers take a path as they would a file's, in which slashes and names of full stops alone have a meaning.
    names = [_flowjo_spelling(gate.name if gate.name.strip(".") else f"({gate.name})") for gate in gates]
    # Siblings must differ. Of two that do not, the last keeps its name.
    for siblings in children.values():
        for number, name in zip(
            siblings[::-1], distinct_names([names[each] for each in siblings[::-1]]), strict=True
        ):
            names[number] = name
    paths = PopulationTree.of(names, [gate.parent for gate in gates]).paths
    ids = [next(gate_ids) for _ in gates]

    def fill(node: Element, number: int | None) -> None:
        # Opening a population shows the plot on which its first child is drawn, or else its own.
        related = [*children[number], *([] if number is None else [number]), 0]
        _add_graph(node, next(gates[each].axes for each in related if gates[each].axes))
        if number is not None:
            gate = gates[number]
            if isinstance(gate.region, Boolean):
                dependents = add(node, "Dependents")
                for operand, _ in gate.region.operands:
                    add(dependents, "Dependent", name=paths[operand])
            else:
                parent_id = None if gate.parent is None else ids[gate.parent]
                _add_shape(
                    add(node, "Gate", GATING, id=ids[number], parent_id=parent_id),
                    gate,
                    entry.steps.get(number, STEPS),
                )
        if children[number]:
            below = add(node, "Subpopulations")
            for each in children[number]:
                fill(add(below, _node_tag(gates[each]), name=names[each], **NODE, count=UNCOUNTED), each)

    fill(sample_node, None)


def _add_graph(node: Element, axes: Sequence[Axis]) -> None:
    graph = add(node, "Graph", **GRAPH, type="Pseudocolor" if len(axes) == 2 else "Histogram")
    for dimension, name in zip("xy", [*(_name(axis.signals[0]) for axis in axes), ""], strict=False):
        add(graph, "Axis", dimension=dimension, name=name, label="", auto="auto")
    add(graph, "GraphSettings", **GRAPH_SETTINGS)
    add(graph, "GraphEnvironment", **GRAPH_ENVIRONMENT)


def _node_tag(gate: Gate) -> str:
    if not isinstance(gate.region, Boolean):
        return "Population"
    if gate.region.has_negation:
        return "NotNode"
    return "OrNode" if gate.region.operation == "or" else "AndNode"


def _add_shape(parent: Element, gate: Gate, steps: int) -> None:
    shape, attributes = gate.region, {"eventsInside": "0" if gate.outside else "1", **SHAPE}
    names = [_name(axis.signals[0]) for axis in gate.axes]
    if isinstance(shape, Box):
        element = add(parent, GATING + "RectangleGate", **attributes, percentX="0", percentY="0")
        for name, low, high in zip(names, shape.low, shape.high, strict=True):
            dimension = add(element, GATING + "dimension", GATING, min=low, max=high)
            add(dimension, DATA + "fcs-dimension", DATA, name=name)
    elif isinstance(shape, Polygon):
        element = add(parent, GATING + "PolygonGate", **attributes, quadId="-1", gateResolution=str(steps))
        for name in names:
            add(add(element, GATING + "dimension"), DATA + "fcs-dimension", DATA, name=name)
        add_grid(element, GATING + "vertex", GATING + "coordinate", shape.vertices)
