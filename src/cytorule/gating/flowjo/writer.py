"""Write a population as a FlowJo 10 workspace of one sample."""

import math
from collections.abc import Mapping
from urllib.parse import quote

import numpy as np
from lxml import etree
from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.gating import markup
from cytorule.gating.axes import Axis, AxisScale, Biex, Hyperlog, Matrix, Signal
from cytorule.gating.flowjo.reader import ACQUIRED, BINS
from cytorule.gating.markup import DATA, GATING, NAMESPACES, TRANSFORMS, Element, add, add_grid
from cytorule.gating.population import Gate, Population
from cytorule.gating.redrawing import redrawn
from cytorule.gating.regions import Boolean, Box, Ellipsoid, Polygon, Shape
from cytorule.gating.rulers import LN10, Ruler
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle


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
        _check(gate)
    plots = _plots(population, sample, ranges, scales)
    root = etree.Element("Workspace", {"version": "20.0", "flowJoVersion": "10.6.2"}, nsmap=NAMESPACES)
    matrices = add(root, "Matrices")
    everyone = add(add(root, "Groups"), "GroupNode", name="All Samples", owningGroup="All Samples")
    add(add(add(everyone, "Group", name="All Samples"), "SampleRefs"), "SampleRef", sampleID="1")
    entry = add(add(root, "SampleList"), "Sample")
    add(entry, "DataSet", uri=f"file:{quote(sample.name)}", sampleID="1")
    for parent in (matrices, entry):
        _matrix(parent, population, sample)
    transformations = add(entry, "Transformations")
    for name, plot in plots.items():
        # Some readers look for a compensated channel's scale under the detector's name.
        for each in [name, *{_spelt(plot.signals[0].name)} - plots.keys()]:
            add(_scale(transformations, plot, sample), DATA + "parameter", DATA, name=each)
    _keywords(add(entry, "Keywords"), sample)
    title = sample.keywords.get("$FIL") or sample.name
    count = str(sample.events if sample.kind != "array" else -1)
    _populations(
        add(entry, "SampleNode", name=title, owningGroup="", count=count, sampleID="1"), population, plots
    )
    return markup.dumps(root)


def _check(gate: Gate) -> None:
    region = gate.region
    if isinstance(region, Boolean):
        problem = len(region.operands) > 1 and any(negated for _, negated in region.operands)
        what = "mixes gates with their complements"
    else:
        problem = len(region.axes) > 2 or any(len(axis.signals) > 1 for axis in region.axes)
        what = "is drawn on more than two channels" if len(region.axes) > 2 else "is drawn on a ratio"
    if problem:
        raise CytoruleError(f"Gate '{gate.name}' {what}, which FlowJo does not allow.")


def _spelt(name: str) -> str:
    return name.replace("/", "_")  # as FlowJo does


def _name(signal: Signal) -> str:
    return _spelt(signal.name) if signal.compensation == "none" else f"Comp-{_spelt(signal.name)}"


def _gain(sample: Sample, signal: Signal) -> float:
    return next((channel.gain for channel in sample.channels if channel.name == signal.name), 1.0)


def _plots(
    population: Population,
    sample: Sample,
    ranges: Mapping[Signal, tuple[float, float]],
    scales: Mapping[Signal, AxisScale],
) -> dict[str, Axis]:
    """FlowJo has one scale for each channel. The last gate that depends on a scale sets it."""
    axes = [Axis(signal, scale) for signal, scale in scales.items() if signal in ranges]
    axes += [axis for gate in population.gates if not isinstance(gate.region, Box) for axis in gate.axes]
    # FlowJo does not divide by $PnG, and only a linear scale can be told to.
    axes += [Axis(signal) for signal in ranges if _gain(sample, signal) != 1]
    return {_name(axis.signals[0]): _framed(axis, *ranges[axis.signals[0]]) for axis in axes}


def _framed(axis: Axis, least: float, greatest: float) -> Axis:
    """Return the axis with the edges that FlowJo needs: its own, or else ones that leave no event off scale."""
    if axis.low is not None and axis.high is not None and not isinstance(axis.scale, Hyperlog):
        return axis
    low = 1.01 * min(least, 0)
    high = max(1.01 * greatest, -2 * low) or 1.0
    match scale := axis.scale:
        case Log(floor):
            low = max(axis.low or floor, high * 1e-12)
            high = max(high, 10 * low)
        case Logicle(t, w, m, a) | Hyperlog(t, w, m, a):
            scale = Logicle(max(t, high), w, m + math.log10(max(t, high) / t), a)
            short = -(scale.m + a) * min(scale.forward([low])[0], 0)
            scale = replace(scale, a=float(min(a + short, scale.m - 2 * w)))
            low, high = scale.inverse([0, 1]).tolist()
    return Axis(axis.source, scale, low, high)


def _ruler(plot: Axis) -> Ruler:
    return Ruler(plot.scale, plot.low or 0.0, plot.high or 0.0)


def _scale(parent: Element, plot: Axis, sample: Sample) -> Element:
    low, high = _ruler(plot).bottom, _ruler(plot).top
    numbers: dict[str, str | float]
    match plot.scale:
        case Linear():
            element = add(parent, TRANSFORMS + "linear", TRANSFORMS, minRange=low, maxRange=high)
            markup.put(element, "gain", 1 / _gain(sample, plot.signals[0]))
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
    return add(parent, TRANSFORMS + tag, TRANSFORMS, length=str(BINS), **numbers)


def _matrix(parent: Element, population: Population, sample: Sample) -> None:
    matrices = list(population.matrices)
    own = any(signal.compensation == "file" for signal in population.signals())
    if own:
        if sample.spillover is None:
            raise CytoruleError(
                "A workspace holds its sample's spillover matrix. Add --sample FILE, an FCS file that has one."
            )
        matrices.insert(0, Matrix.of(sample.spillover))
    if not matrices:
        return
    matrix, *others = matrices
    if not all(matrix.matches(other) for other in others):
        raise CytoruleError(
            "The parent gate and the rule use different compensation matrices, and FlowJo gives a sample one. "
            "Fit with the workspace's matrix as --compensation."
        )
    name = ACQUIRED if own else "cytorule"
    spectral = str(int(len(matrix.dyes) < len(matrix.detectors)))
    element = add(
        parent, TRANSFORMS + "spilloverMatrix", name=name, prefix="Comp-", suffix="", spectral=spectral
    )
    element.attrib.update(
        {"status": "FINALIZED", "weightOptAlgorithmType": "OLS", TRANSFORMS + "id": "matrix"}
    )
    parameters = add(element, DATA + "parameters")
    for dye, spectrum in zip(map(_spelt, matrix.dyes), matrix.spectra, strict=True):
        add(parameters, DATA + "parameter", DATA, name=dye)
        row = add(element, TRANSFORMS + "spillover", DATA, parameter=dye)
        for detector, value in zip(map(_spelt, matrix.detectors), spectrum, strict=True):
            markup.put(
                add(row, TRANSFORMS + "coefficient", DATA, parameter=detector), TRANSFORMS + "value", value
            )


def _keywords(parent: Element, sample: Sample) -> None:
    """Only what describes the channels: nothing about the patient."""
    keywords = {"$PAR": str(len(sample.channels)), "$TIMESTEP": sample.keywords.get("$TIMESTEP")}
    for number, channel in enumerate(sample.channels, 1):
        keywords |= {f"$P{number}N": _spelt(channel.name), f"$P{number}S": channel.label}
        keywords[f"$P{number}G"] = sample.keywords.get(f"$P{number}G") if channel.gain != 1 else None
    for name, value in keywords.items():
        if value:
            add(parent, "Keyword", name=name, value=value)


def _populations(top: Element, population: Population, plots: Mapping[str, Axis]) -> None:
    nodes: dict[int | None, Element] = {None: top}
    paths: dict[int | None, list[str]] = {None: []}
    for number, gate in enumerate(population.gates):
        above, name, region = nodes[gate.parent], gate.name, gate.region
        if (children := above.find("Subpopulations")) is None:
            children = add(above, "Subpopulations")
        tag = "Population"
        if isinstance(region, Boolean):
            tag = "NotNode" if region.operands[0][1] else f"{region.operation.title()}Node"
        node = nodes[number] = add(children, tag, name=name, owningGroup="", expanded="1", count="-1")
        paths[number] = [*paths[gate.parent], name]
        if isinstance(region, Boolean):
            dependents = add(node, "Dependents")
            for operand, _ in region.operands:
                add(dependents, "Dependent", name="/".join(paths[operand]))
        else:
            parent = None if gate.parent is None else f"ID{gate.parent + 1}"
            shape = _shape(add(node, "Gate", GATING, id=f"ID{number + 1}", parent_id=parent), region, plots)
            shape.attrib.update({"eventsInside": str(int(not gate.outside)), "userDefined": "1"})


def _shape(parent: Element, shape: Shape, plots: Mapping[str, Axis]) -> Element:
    names = [_name(axis.signals[0]) for axis in shape.axes]
    if not isinstance(shape, Box):
        shape = redrawn(shape, [plots[name] for name in names])
    element = add(parent, GATING + ("Rectangle" if isinstance(shape, Box) else type(shape).__name__) + "Gate")
    for side, name in enumerate(names):
        limits = {"min": shape.low[side], "max": shape.high[side]} if isinstance(shape, Box) else {}
        add(add(element, GATING + "dimension", GATING, **limits), DATA + "fcs-dimension", DATA, name=name)
    if isinstance(shape, Polygon):
        values = [axis.scale.inverse(xs) for axis, xs in zip(shape.axes, shape.vertices.T, strict=True)]
        add_grid(element, GATING + "vertex", GATING + "coordinate", np.column_stack(values))
    elif isinstance(shape, Ellipsoid):
        _ellipse(element, shape, [_ruler(plots[name]) for name in names])
    return element


def _ellipse(element: Element, shape: Ellipsoid, rulers: list[Ruler]) -> None:
    start, span = np.array([(ruler.start, ruler.span / BINS) for ruler in rulers]).T
    centre = (shape.centre - start) / span
    squares, directions = np.linalg.eigh(shape.limit * shape.covariance / np.outer(span, span))
    short, long = (directions * np.sqrt(squares)).T
    focus = directions[:, 1] * math.sqrt(squares[1] - squares[0])
    markup.put(element, GATING + "distance", 2 * math.sqrt(squares[1]))
    for tag, offsets in (("foci", [focus, -focus]), ("edge", [long, -long, short, -short])):
        add_grid(add(element, GATING + tag), GATING + "vertex", GATING + "coordinate", centre + offsets)
