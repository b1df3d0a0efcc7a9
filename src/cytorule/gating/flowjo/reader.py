"""Read a FlowJo 10 workspace, in which every sample has its own gates, matrix and scales.

FlowJo stores vertices unscaled and joins them with lines that are straight on the scales shown. It piles
events that are off scale on the edge of the plot, where a gate that reaches the edge takes them in.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PureWindowsPath
from urllib.parse import unquote

import numpy as np

from cytorule.data.channels import channel_key
from cytorule.data.sample import Sample, is_time
from cytorule.gating import markup
from cytorule.gating.axes import Axis, Biex, Matrix, Signal, scaled
from cytorule.gating.clock import Clock
from cytorule.gating.markup import DATA, GATING, TRANSFORMS, Element, child, kind, number, text
from cytorule.gating.population import Gate
from cytorule.gating.regions import Boolean, Box, Ellipsoid, Polygon, Shape
from cytorule.gating.rulers import Ruler, read_ruler
from cytorule.gating.tree import FAULTS, Node, Tree, check_size, fingerprint
from cytorule.io.fcs.reader import channel_from_keywords

ACQUIRED = "Acquisition-defined"  # FlowJo's name for the matrix that came with the file
BINS = 256  # ellipses alone are stored in the plot's coordinates, which run from 0 to this
CONTROLS = "ws.group.dlog.compensation"  # the role of the group that holds single stains
IDENTITY = ("GUID", "$DATE", "$BTIM", "$ETIM")  # keywords that tell acquisitions apart, whatever their names


class Workspace:
    def __init__(self, root: Element, name: str):
        if any("Gating-ML/v1" in uri for uri in root.nsmap.values()):
            raise ValueError("an early FlowJo wrote its gates; open it in FlowJo 10 and save it again")
        self._root = root
        self._entries = [_Entry(element, name) for element in root.iterfind("SampleList/Sample")]
        if not any(entry.gated for entry in self._entries):
            raise ValueError("none of its samples has a gate; gate one in FlowJo 10 and save the workspace")

    def trees(self, sample: Sample) -> list[Tree]:
        """Return the gates of the entries that best fit this file; if none does, those of every entry."""
        likeness = [entry.likeness(sample) for entry in self._entries]
        if best := max(likeness):
            pairs = zip(self._entries, likeness, strict=True)
            return [entry.own(sample) for entry, score in pairs if score == best]
        return self._lent

    @cached_property
    def _lent(self) -> list[Tree]:
        """The distinct sets of gates, leaving out those that only pick out the beads of compensation controls."""
        references = self._root.iterfind(f"Groups/GroupNode/Group[@role='{CONTROLS}']/SampleRefs/SampleRef")
        controls = {each.get("sampleID", "") for each in references}
        gated = [entry for entry in self._entries if entry.gated]
        trees = (e.lent() for e in [e for e in gated if e.node.get("sampleID") not in controls] or gated)
        return list({fingerprint(tree): tree for tree in trees}.values())


class _Entry:
    """A sample as the workspace knows it."""

    def __init__(self, element: Element, source: str):
        self.element, self.source = element, source
        self.node = child(element, "SampleNode")
        self.gated = next(_populations(self.node), None) is not None
        self.events = _count(self.node)
        self.keywords = {
            each.get("name", "").upper(): each.get("value", "").strip()
            for each in element.iterfind("Keywords/Keyword")
        }
        uris = [each.get("uri", "") for each in element.iterchildren("DataSet")]
        self._plots: dict[str, _Plot] = {}
        self.names = [self.node.get("name"), *(PureWindowsPath(unquote(uri)).name for uri in uris)]

    def likeness(self, sample: Sample) -> int:
        """Count the signs that this entry is that file; 0 if anything says otherwise."""
        if self.events not in (None, sample.events):
            return 0
        pairs = {
            key: (self.keywords.get(key), sample.keywords.get(key, "").strip()) for key in (*IDENTITY, "$FIL")
        }
        agreed = {key: ours == theirs for key, (ours, theirs) in pairs.items() if ours and theirs}
        if not all(agreed.get(key, True) for key in IDENTITY):
            return 0
        agreed.pop("$DATE", None)  # which a whole day's files share
        return self.names.count(sample.name) + sum(agreed.values())

    @cached_property
    def tree(self) -> Tree:
        found = list(_walk(self.node, ()))
        check_size(len(found), 0)
        numbers: dict[str, list[int]] = {}
        for place, (_, path) in enumerate(found):
            numbers.setdefault("/".join(path), []).append(place)
        places = {element: place for place, (element, _) in enumerate(found)}
        nodes = []
        for element, path in found:
            parent = next(
                places.get(each) for each in element.iterancestors() if each.tag != "Subpopulations"
            )
            try:
                gate: Gate | str = self._gate(element, path[-1], parent, numbers)
            except FAULTS as error:
                gate = str(error)
            nodes.append(Node(path[-1], "/".join(path), gate, _count(element)))
        signals = {signal for node in nodes if isinstance(node.gate, Gate) for signal in node.gate.signals()}
        matrices = (self._matrix,) if any(signal.compensation == 0 for signal in signals) else ()
        return Tree(self.source, nodes, matrices)

    def own(self, sample: Sample) -> Tree:
        """The gates for the file itself, with the clock that FlowJo worked out for it."""
        tree = self.tree
        for name, plot in self._plots.items():
            if plot.axis.signals[0].clocked:
                # A file that was written again in seconds no longer has the step that FlowJo saw.
                steps = (1 / c.gain for c in sample.channels if is_time(c.name) and c.gain != 1)
                # With a gain of 1, as in FlowJo 10.0, the limits are in plain seconds.
                unit = 1.0 if plot.gain in (0, 1) else next(steps, self._stored(name)) / plot.gain
                edges = (plot.ruler.bottom, plot.ruler.top) if plot.ruler else (0, 0)
                return replace(tree, clock=Clock.between(unit, unit * edges[0], unit * edges[1]))
        return tree

    def lent(self) -> Tree:
        """The same gates for another file, which has its own counts, clock and acquisition matrix."""
        nodes = [replace(node, stored=None) for node in self.tree.nodes]
        acquired = self._spillover is not None and self._spillover.get("name") == ACQUIRED
        caveat = f"is not among the samples in {self.source}, so it was given the gates that those share"
        return replace(self.tree, nodes=nodes, caveat=caveat, acquired=acquired)

    def _gate(self, element: Element, name: str, parent: int | None, numbers: dict[str, list[int]]) -> Gate:
        if element.tag == "Population":
            shape = child(child(element, "Gate"), "*")
            return Gate(name, self._shape(shape), parent, not markup.flag(shape, "eventsInside", True))
        if element.tag not in ("AndNode", "OrNode", "NotNode"):
            raise ValueError(f"a population of the kind '{kind(element)}' is not supported")
        operands = []
        for dependent in element.iterfind("Dependents/Dependent"):
            matches = numbers.get(text(dependent, "name").removeprefix("/"), [])
            if len(matches) != 1:
                raise ValueError(
                    f"it needs '{dependent.get('name')}', and {len(matches)} gates have that path"
                )
            operands.append((matches[0], element.tag == "NotNode"))
        return Gate(name, Boolean("or" if element.tag == "OrNode" else "and", tuple(operands)), parent)

    def _shape(self, element: Element) -> Shape:
        if kind(element) not in ("RectangleGate", "PolygonGate", "EllipsoidGate"):
            raise ValueError(
                f"a {kind(element)} is not supported; redraw it as a rectangle, polygon or ellipse"
            )
        sides = list(element.iterchildren(GATING + "dimension"))
        names = [text(child(side, DATA + "fcs-dimension"), DATA + "name") for side in sides]
        if kind(element) == "RectangleGate":
            if number(element, "percentX", 0) or number(element, "percentY", 0):
                raise ValueError("a gate placed by percentile is not supported; redraw it at fixed values")
            return Box.between(list(map(self._side, names, sides)), closed=True)
        if len(names) != 2:
            raise ValueError(f"a {kind(element)} needs two dimensions")
        plots = [self._plot(name) for name in names]
        if kind(element) == "EllipsoidGate":
            return _ellipse(element, plots)
        corners = markup.vertices(element).T
        positions = [scaled(plot.axis.scale, plot.unit * xs) for plot, xs in zip(plots, corners, strict=True)]
        return Polygon(tuple(plot.axis for plot in plots), np.column_stack(positions))

    def _side(self, name: str, element: Element) -> tuple[Axis, float, float]:
        if self._scale(name) is None:  # a rectangle needs a scale only to know the edges of the plot
            axis, unit = Axis(self._signal(name)), 1.0 if is_time(name) else self._stored(name)
        else:
            axis, unit = self._plot(name).axis, self._plot(name).unit
        if isinstance(axis.scale, Biex):  # above this scale, a rectangle sees an event's own value
            axis = Axis(axis.source, low=axis.low)
        low, high = unit * markup.limits(element)
        return axis, low, high

    def _plot(self, name: str) -> "_Plot":
        if name not in self._plots:
            if (element := self._scale(name)) is None:
                raise ValueError(f"the workspace does not say on which scale '{name}' is shown")
            self._plots[name] = self._read_plot(name, element)
        return self._plots[name]

    def _read_plot(self, name: str, element: Element) -> "_Plot":
        """FlowJo plots stored numbers, times a linear scale's own `gain`."""
        signal, unit = self._signal(name), self._stored(name)
        if kind(element) == "linear":
            gain = max(number(element, "gain", 0), 0)
            unit = unit / gain if gain else 1.0
            # FlowJo sometimes saves a range from 0 to 0, which piles up no event.
            ranged = number(element, TRANSFORMS + "minRange") < number(element, TRANSFORMS + "maxRange")
            if is_time(name):
                return _Plot(
                    Axis(Signal(name, clocked=True)), read_ruler(element) if ranged else None, 1.0, gain
                )
            if not ranged:
                return _Plot(Axis(signal), None, unit)
        ruler = read_ruler(element).times(unit)
        return _Plot(Axis(signal, ruler.scale, ruler.bottom, ruler.top), ruler, unit)

    def _scale(self, name: str) -> Element | None:
        return self._scales.get(name, self._scales.get(self._dyes.get(name, name)))

    def _stored(self, name: str) -> float:
        """Return our value for a stored 1, to which the FCS reader applies $PnG or $TIMESTEP."""
        detector = self._dyes.get(name, name)
        place = self._places.get(detector) or self._places.get(channel_key(detector), 0)
        keywords = self.keywords | {f"$P{place}N": detector}
        return 1 / channel_from_keywords(keywords, place, self.keywords.get("$DATATYPE", "I"), []).gain

    @cached_property
    def _places(self) -> dict[str, int]:
        """Each channel's number by its name, as it is and folded.

        The first holds, because FlowJo lists its Comp- channels after the file's own, and without their gains.
        """
        keys = filter(None, map(re.compile(r"\$P(\d{1,4})N").fullmatch, self.keywords))
        places = sorted(((int(key[1]), self.keywords[key[0]]) for key in keys), reverse=True)
        return {spelling: place for place, name in places for spelling in (name, channel_key(name))}

    def _signal(self, name: str) -> Signal:
        if name not in self._dyes:
            return Signal(name)
        return Signal(self._matrix.dyes[list(self._dyes).index(name)], 0)

    @cached_property
    def _scales(self) -> dict[str | None, Element]:
        transforms = self.element.iterfind("Transformations/*")
        return {each.get(DATA + "name"): t for t in transforms for each in t.iterchildren(DATA + "parameter")}

    @cached_property
    def _spillover(self) -> Element | None:
        return self.element.find(TRANSFORMS + "spilloverMatrix")

    @cached_property
    def _dyes(self) -> dict[str, str]:
        """The name of each row of the matrix, by the name that gates give it, such as Comp-FITC-A."""
        if self._spillover is None:
            return {}
        prefix, suffix = self._spillover.get("prefix", ""), self._spillover.get("suffix", "")
        names = [
            text(row, DATA + "parameter") for row in self._spillover.iterchildren(TRANSFORMS + "spillover")
        ]
        return {markup.short(prefix + name + suffix): name for name in names}

    @cached_property
    def _matrix(self) -> Matrix:
        element = child(self.element, TRANSFORMS + "spilloverMatrix")
        if markup.flag(element, "spectral") and element.get("weightOptAlgorithmType", "OLS") != "OLS":
            raise ValueError(
                "weighted spectral unmixing is not supported; export unmixed files and gate those"
            )
        rows = list(element.iterchildren(TRANSFORMS + "spillover"))
        detectors = {tuple(text(cell, DATA + "parameter") for cell in row) for row in rows}
        if len(detectors) != 1:
            raise ValueError("the rows of its compensation matrix name different detectors")
        spectra = markup.grid(rows, TRANSFORMS + "coefficient", TRANSFORMS + "value")
        return Matrix(tuple(self._dyes.values()), detectors.pop(), spectra)


@dataclass(frozen=True)
class _Plot:
    """One axis of FlowJo's plot."""

    axis: Axis
    ruler: Ruler | None  # if the plot has a range
    unit: float  # the axis's value for FlowJo's 1
    gain: float = 0.0  # on a time axis, FlowJo's seconds for a stored 1


def _ellipse(element: Element, plots: list[_Plot]) -> Ellipsoid:
    """The foci are exact, and the farthest of the four handles on the edge ends the long axis."""
    foci, handles = (markup.vertices(child(element, GATING + tag)) / BINS for tag in ("foci", "edge"))
    if len(foci) != 2:
        raise ValueError("an ellipse needs two foci")
    centre, focus = foci.mean(axis=0), (foci[1] - foci[0]) / 2
    short_squared = ((handles - centre) ** 2).sum(axis=1).max() - focus @ focus
    if not short_squared > 0:
        raise ValueError("its ellipse has no area")
    rulers = [plot.ruler for plot in plots if plot.ruler]
    if len(rulers) != 2:
        raise ValueError("its ellipse is drawn on an axis without a range")
    start, span = np.array([(ruler.start, ruler.span) for ruler in rulers]).T
    covariance = (short_squared * np.eye(2) + np.outer(focus, focus)) * np.outer(span, span)
    return Ellipsoid(tuple(plot.axis for plot in plots), start + span * centre, covariance, 1.0)


def _populations(node: Element) -> Iterator[Element]:
    """Yield a node's children that hold events, of whatever kind, leaving out statistics."""
    children = node.iterfind("Subpopulations/*")
    return (each for each in children if each.tag.endswith(("Population", "Node")))


def _walk(node: Element, path: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    for element in _populations(node):
        here = (*path, text(element, "name"))
        check_size(0, len(here))
        yield element, here
        yield from _walk(element, here)


def _count(element: Element) -> int | None:
    """Return the stored count; FlowJo writes -1 until it has one."""
    count = element.get("count", "")
    return int(count) if count.isdecimal() and len(count) < 19 else None
