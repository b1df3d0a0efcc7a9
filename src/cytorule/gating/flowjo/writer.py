"""Write a population as a FlowJo 10 workspace of one sample."""

import math
from collections.abc import Mapping
from urllib.parse import quote

import numpy as np
from lxml import etree
from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.gating.flowjo.plots import ACQUISITION_MATRIX, PLOT_SIZE
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.redrawing import redrawn
from cytorule.gating.geometry.regions import Boolean, Box, Ellipsoid, Polygon, Shape
from cytorule.gating.geometry.scales import AxisScale, Biex, Hyperlog
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import DATA, GATING, NAMESPACES, TRANSFORMS, Element, add, add_grid
from cytorule.gating.markup.rulers import LN10, Ruler
from cytorule.gating.population import Gate, Population
from cytorule.gating.signals import same_matrix
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

PLOT_MARGIN = 1.01  # a plot reaches a little beyond the outermost event, so that none lies on its edge
MOST_LOG_DECADES = 12  # Gating-ML's log scale has no floor, and a plot must start somewhere
UNCOUNTED = "-1"  # the count that FlowJo writes until it has one


def workspace(
    population: Population,
    sample: Sample,
    ranges: Mapping[Signal, tuple[float, float]],
    scales: Mapping[Signal, AxisScale],
) -> bytes:
    """Return the document, or refuse a gate that FlowJo cannot hold. The gates' names must be distinct.

    `ranges` holds the least and greatest value that each signal's plots must show, and `scales` the scale to
    show it on unless a polygon or ellipse needs another.
    """
    for gate in population.gates:
        _check_allowed(gate)
    plots = _plots(population, sample, ranges, scales)
    matrix = _only_matrix(population, sample)

    root = etree.Element("Workspace", {"version": "20.0", "flowJoVersion": "10.6.2"}, nsmap=NAMESPACES)
    matrices = add(root, "Matrices")
    group_node = add(add(root, "Groups"), "GroupNode", name="All Samples", owningGroup="All Samples")
    group = add(group_node, "Group", name="All Samples")
    add(add(group, "SampleRefs"), "SampleRef", sampleID="1")
    entry = add(add(root, "SampleList"), "Sample")
    add(entry, "DataSet", uri=f"file:{quote(sample.name)}", sampleID="1")
    if matrix is not None:
        matrix_name = ACQUISITION_MATRIX if _uses_files_matrix(population) else "cytorule"
        _add_matrix(matrices, matrix, matrix_name)
        _add_matrix(entry, matrix, matrix_name)

    transformations = add(entry, "Transformations")
    for name, plot in plots.items():
        add(_add_scale(transformations, plot, sample), DATA + "parameter", DATA, name=name)
        # Some readers look for a compensated channel's scale under the detector's name.
        detector = _flowjo_spelling(plot.signals[0].name)
        if detector not in plots:
            add(_add_scale(transformations, plot, sample), DATA + "parameter", DATA, name=detector)

    _add_keywords(add(entry, "Keywords"), sample)
    title = sample.keywords.get("$FIL") or sample.name
    count = UNCOUNTED if sample.kind == "array" else str(sample.events)
    sample_node = add(entry, "SampleNode", name=title, owningGroup="", count=count, sampleID="1")
    _add_populations(sample_node, population, plots)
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
    """FlowJo writes a slash in a channel's name as an underscore."""
    return name.replace("/", "_")


def _name(signal: Signal) -> str:
    name = _flowjo_spelling(signal.name)
    return name if signal.compensation == "none" else f"Comp-{name}"


def _gain(sample: Sample, signal: Signal) -> float:
    return next((channel.gain for channel in sample.channels if channel.name == signal.name), 1.0)


def _plots(
    population: Population,
    sample: Sample,
    ranges: Mapping[Signal, tuple[float, float]],
    scales: Mapping[Signal, AxisScale],
) -> dict[str, Axis]:
    """Return the axis on which to show each channel, by FlowJo's name for it.

    FlowJo has one scale for each channel, so of the axes that are listed here for a channel the last one wins.
    """
    axes = [Axis(signal, scale) for signal, scale in scales.items() if signal in ranges]
    axes += [axis for gate in population.gates if not isinstance(gate.region, Box) for axis in gate.axes]
    # We divide values by their $PnG gain and FlowJo does not. Only its linear scale has a setting to do so.
    axes += [Axis(signal) for signal in ranges if _gain(sample, signal) != 1]
    return {_name(axis.signals[0]): _framed(axis, *ranges[axis.signals[0]]) for axis in axes}


def _framed(axis: Axis, least: float, greatest: float) -> Axis:
    """Return the axis with the edges that FlowJo needs: its own, or else ones that leave no event off scale."""
    if axis.low is not None and axis.high is not None and not isinstance(axis.scale, Hyperlog):
        return axis
    low = PLOT_MARGIN * min(least, 0)
    high = max(PLOT_MARGIN * greatest, -2 * low)  # so that most of the plot is positive
    if high == 0:
        high = 1.0
    scale = axis.scale
    match scale:
        case Log(floor):
            low = max(axis.low or floor, high * 10.0**-MOST_LOG_DECADES)
            high = max(high, 10 * low)
        case Logicle(t, w, m, a) | Hyperlog(t, w, m, a):
            # Add decades at the top, and then as many at the bottom as are needed and allowed.
            top = max(t, high)
            scale = Logicle(top, w, m + math.log10(top / t), a)
            missing_decades = -(scale.m + a) * min(scale.forward([low])[0], 0)
            scale = replace(scale, a=float(min(a + missing_decades, scale.m - 2 * w)))
            low, high = scale.inverse([0, 1]).tolist()
    return Axis(axis.source, scale, low, high)


def _ruler(plot: Axis) -> Ruler:
    return Ruler(plot.scale, plot.low or 0.0, plot.high or 0.0)


def _add_scale(parent: Element, plot: Axis, sample: Sample) -> Element:
    low, high = _ruler(plot).bottom, _ruler(plot).top
    numbers: dict[str, str | float]
    match plot.scale:
        case Linear():
            element = add(parent, TRANSFORMS + "linear", TRANSFORMS, minRange=low, maxRange=high)
            elements.put(element, "gain", 1 / _gain(sample, plot.signals[0]))
            return element
        case Log():
            return add(parent, TRANSFORMS + "log", TRANSFORMS, offset=low, decades=math.log10(high / low))
        case Arcsinh(cofactor):
            decades, extra = (math.asinh(edge / cofactor) / LN10 for edge in (high, -low))
            tag, numbers = "fasinh", {"maxRange": high, "T": high, "A": extra, "M": decades, "W": -high}
        case Biex(top, width, decades, extra):
            tag, numbers = "biex", {"maxRange": top, "neg": extra, "width": width, "pos": decades}
        case Logicle(t, w, m, a) | Hyperlog(t, w, m, a):
            tag, numbers = "logicle", {"T": t, "A": a, "W": w, "M": m}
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


def _add_matrix(parent: Element, matrix: Spillover, name: str) -> None:
    spectral = "0" if matrix.is_square else "1"
    element = add(
        parent, TRANSFORMS + "spilloverMatrix", name=name, prefix="Comp-", suffix="", spectral=spectral
    )
    element.attrib.update(
        {"status": "FINALIZED", "weightOptAlgorithmType": "OLS", TRANSFORMS + "id": "matrix"}
    )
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


def _add_populations(sample_node: Element, population: Population, plots: Mapping[str, Axis]) -> None:
    paths = population.tree().paths
    nodes: list[Element] = []
    for number, gate in enumerate(population.gates):
        parent_node = sample_node if gate.parent is None else nodes[gate.parent]
        siblings = parent_node.find("Subpopulations")
        if siblings is None:
            siblings = add(parent_node, "Subpopulations")
        node = add(siblings, _node_tag(gate), name=gate.name, owningGroup="", expanded="1", count=UNCOUNTED)
        nodes.append(node)
        if isinstance(gate.region, Boolean):
            dependents = add(node, "Dependents")
            for operand, _ in gate.region.operands:
                add(dependents, "Dependent", name=paths[operand])
        else:
            parent_id = None if gate.parent is None else f"ID{gate.parent + 1}"
            gate_element = add(node, "Gate", GATING, id=f"ID{number + 1}", parent_id=parent_id)
            shape = _add_shape(gate_element, gate.region, plots)
            shape.attrib.update({"eventsInside": "0" if gate.outside else "1", "userDefined": "1"})


def _node_tag(gate: Gate) -> str:
    if not isinstance(gate.region, Boolean):
        return "Population"
    if gate.region.has_negation:
        return "NotNode"
    return "OrNode" if gate.region.operation == "or" else "AndNode"


def _add_shape(parent: Element, shape: Shape, plots: Mapping[str, Axis]) -> Element:
    names = [_name(axis.signals[0]) for axis in shape.axes]
    if isinstance(shape, Box):
        element = add(parent, GATING + "RectangleGate")
        for name, low, high in zip(names, shape.low, shape.high, strict=True):
            dimension = add(element, GATING + "dimension", GATING, min=low, max=high)
            add(dimension, DATA + "fcs-dimension", DATA, name=name)
        return element

    shape = redrawn(shape, [plots[name] for name in names])
    element = add(parent, GATING + ("PolygonGate" if isinstance(shape, Polygon) else "EllipsoidGate"))
    for name in names:
        add(add(element, GATING + "dimension"), DATA + "fcs-dimension", DATA, name=name)
    if isinstance(shape, Polygon):
        values = [
            axis.scale.inverse(column) for axis, column in zip(shape.axes, shape.vertices.T, strict=True)
        ]
        add_grid(element, GATING + "vertex", GATING + "coordinate", np.column_stack(values))
    else:
        _add_ellipse(element, shape, [_ruler(plots[name]) for name in names])
    return element


def _add_ellipse(element: Element, shape: Ellipsoid, rulers: list[Ruler]) -> None:
    """Add the two foci and the ends of both axes, in the plot's coordinates."""
    start, span = np.array([(ruler.start, ruler.span / PLOT_SIZE) for ruler in rulers]).T
    centre = (shape.centre - start) / span
    # The eigenvalues are the squared lengths of the half-axes, the shorter first.
    squares, directions = np.linalg.eigh(shape.limit * shape.covariance / np.outer(span, span))
    short_squared, long_squared = squares
    short, long = (directions * np.sqrt(squares)).T
    to_focus = directions[:, 1] * math.sqrt(long_squared - short_squared)
    elements.put(element, GATING + "distance", 2 * math.sqrt(long_squared))
    for tag, offsets in (("foci", [to_focus, -to_focus]), ("edge", [long, -long, short, -short])):
        add_grid(add(element, GATING + tag), GATING + "vertex", GATING + "coordinate", centre + offsets)
