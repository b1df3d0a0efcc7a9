"""Read a FlowJo 10 workspace, in which every sample has its own gates, matrix and scales."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import PureWindowsPath
from urllib.parse import unquote

from cytorule.data.sample import Sample
from cytorule.gating.flowjo.plots import Plots
from cytorule.gating.flowjo.shapes import CURLY_QUADRANT, read_shape, shown_axes
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Boolean
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import GATING, Element, child, kind, text
from cytorule.gating.population import Gate
from cytorule.gating.sample_gates import DAMAGE, SampleGates, Unusable, check_number_of_gates, fingerprint
from cytorule.gating.tree import PopulationTree

COMPENSATION_GROUP = "ws.group.dlog.compensation"  # the role of the group that holds single-stain controls


class Workspace:
    """The samples of a workspace, among which a file's own is found."""

    def __init__(self, root: Element, name: str):
        if any("Gating-ML/v1" in uri for uri in root.nsmap.values()):
            raise ValueError("an early FlowJo wrote its gates; open it in FlowJo 10 and save it again")
        self._root = root
        self._entries = [_Entry(element, name) for element in root.iterfind("SampleList/Sample")]
        if not any(entry.is_gated for entry in self._entries):
            raise ValueError("none of its samples has a gate; gate one in FlowJo 10 and save the workspace")

    def candidates(self, sample: Sample) -> list[SampleGates]:
        """Return the gates of the entries that best fit a file; if none does, those of every entry."""
        scores = [entry.likeness(sample) for entry in self._entries]
        best = max(scores)
        if best == 0:
            return self._gates_for_unlisted_files
        return [
            entry.own_gates(sample)
            for entry, score in zip(self._entries, scores, strict=True)
            if score == best
        ]

    @cached_property
    def _gates_for_unlisted_files(self) -> list[SampleGates]:
        """Each distinct set of gates. Those of compensation controls count only if there are no others."""
        path = f"Groups/GroupNode/Group[@role='{COMPENSATION_GROUP}']/SampleRefs/SampleRef"
        single_stains = {reference.get("sampleID", "") for reference in self._root.iterfind(path)}
        gated = [entry for entry in self._entries if entry.is_gated]
        specimens = [entry for entry in gated if entry.node.get("sampleID") not in single_stains]
        every_set = (entry.borrowed_gates() for entry in specimens or gated)
        return list({fingerprint(gates): gates for gates in every_set}.values())


class _Entry:
    """A sample as the workspace knows it."""

    def __init__(self, element: Element, source: str):
        self.source = source
        self.node = child(element, "SampleNode")
        self.is_gated = next(_subpopulations(self.node), None) is not None
        self.keywords = {
            keyword.get("name", "").upper(): keyword.get("value", "").strip()
            for keyword in element.iterfind("Keywords/Keyword")
        }
        total = self.keywords.get("$TOT", "")
        self.events = _stored_count(self.node)
        if self.events == 0:  # FlowJo could not find the file when the workspace was saved
            self.events = _whole_number(total) or None
        self.plots = Plots(element, self.keywords)
        uris = [data_set.get("uri", "") for data_set in element.iterchildren("DataSet")]
        self.names = [self.node.get("name"), *(PureWindowsPath(unquote(uri)).name for uri in uris)]

    def likeness(self, sample: Sample) -> int:
        """Return the number of signs that this entry is that file, or 0 if anything shows that it is not."""

        def agrees(keyword: str) -> bool | None:
            """None if either lacks the keyword."""
            ours, theirs = self.keywords.get(keyword), sample.keywords.get(keyword, "").strip()
            return ours == theirs if ours and theirs else None

        if self.events is not None and self.events != sample.events:
            return 0
        # A file can be renamed, so another name or $FIL is no evidence against it.
        if any(agrees(keyword) is False for keyword in ("GUID", "$DATE", "$BTIM", "$ETIM")):
            return 0
        # A whole day's files share their $DATE, so it is no evidence in favour.
        agreeing = [keyword for keyword in ("GUID", "$BTIM", "$ETIM", "$FIL") if agrees(keyword)]
        return self.names.count(sample.name) + len(agreeing)

    def own_gates(self, sample: Sample) -> SampleGates:
        """Return the gates for the file itself, with the clock that FlowJo worked out for it."""
        gates = self._gates  # read first, since that shows whether any is drawn on time
        return replace(gates, clock=self.plots.clock(sample))

    def borrowed_gates(self) -> SampleGates:
        """Return the same gates for another file, which has its own counts, clock and acquisition matrix."""
        return replace(
            self._gates,
            flowjo_counts=[None] * len(self._gates.gates),
            borrowed=True,
            borrowed_matrix_is_acquired=self.plots.matrix_came_with_file,
        )

    @cached_property
    def _gates(self) -> SampleGates:
        parent_of = dict(_descendants(self.node))
        check_number_of_gates(len(parent_of))
        numbers = {node: number for number, node in enumerate(parent_of)}
        tree = PopulationTree.of(
            names=[text(node, "name") for node in parent_of],
            parents=[numbers.get(parent) for parent in parent_of.values()],  # the sample itself gives None
        )
        numbers_by_path: dict[str, list[int]] = {}
        for number, path in enumerate(tree.paths):
            numbers_by_path.setdefault(path, []).append(number)

        gates: list[Gate | Unusable] = []
        shown: dict[int, tuple[Axis, ...]] = {}
        for node, name, parent in zip(parent_of, tree.names, tree.parents, strict=True):
            try:
                if node.tag == "Population":
                    shape = child(child(node, "Gate"), "*")
                    region = read_shape(shape, self.plots)
                    shown[numbers[node]] = shown_axes(shape, self.plots)
                    gates.append(
                        Gate(name, region, parent, outside=not elements.flag(shape, "eventsInside", True))
                    )
                else:
                    gates.append(Gate(name, _boolean(node, numbers_by_path), parent))
            except DAMAGE as error:
                gates.append(Unusable(str(error)))

        signals = {signal for gate in gates if isinstance(gate, Gate) for signal in gate.signals()}
        uses_matrix = any(isinstance(signal.compensation, int) for signal in signals)
        # FlowJo stores 0 throughout for a sample whose file it could not find.
        counts = [None if _stored_count(self.node) == 0 else _stored_count(node) for node in parent_of]
        matrices = (self.plots.matrix,) if uses_matrix else ()
        curly = [
            numbers[node] for node in parent_of if node.find(f"Gate/{GATING}{CURLY_QUADRANT}") is not None
        ]
        return SampleGates(self.source, tree, gates, counts, matrices, shown=shown, curly=tuple(curly))


def _boolean(node: Element, numbers_by_path: dict[str, list[int]]) -> Boolean:
    if node.tag not in ("AndNode", "OrNode", "NotNode"):
        raise ValueError(f"a population of the kind '{kind(node)}' is not supported")
    negated = node.tag == "NotNode"
    operands = []
    for dependent in node.iterfind("Dependents/Dependent"):
        path = text(dependent, "name")
        numbers = numbers_by_path.get(path.removeprefix("/"), [])
        if len(numbers) != 1:
            raise ValueError(f"it needs '{path}', and {len(numbers)} gates have that path")
        operands.append((numbers[0], negated))
    return Boolean("or" if node.tag == "OrNode" else "and", tuple(operands))


def _subpopulations(node: Element) -> Iterator[Element]:
    """Yield a node's children that hold events, of whatever kind, leaving out statistics."""
    children = node.iterfind("Subpopulations/*")
    return (each for each in children if each.tag.endswith(("Population", "Node")))


def _descendants(parent: Element) -> Iterator[tuple[Element, Element]]:
    """Yield every population under a node, each with its parent, in the order that FlowJo lists them."""
    for node in _subpopulations(parent):
        yield node, parent
        yield from _descendants(node)


def _stored_count(node: Element) -> int | None:
    """Return the count that FlowJo stored. It writes -1 until it has one."""
    return _whole_number(node.get("count", ""))


def _whole_number(count: str) -> int | None:
    fits_64_bits = len(count) < 19
    return int(count) if count.isdecimal() and fits_64_bits else None
