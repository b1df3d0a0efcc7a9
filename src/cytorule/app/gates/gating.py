"""One file with a hierarchy of gates that can be changed, and counts that follow each change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cytorule import parallel
from cytorule.arrays import Floats, Mask
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating import GateFile
from cytorule.gating.flowjo.clock import Clock
from cytorule.gating.gatingml.writer import expressible, gatingml
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Boolean, Box, Region
from cytorule.gating.geometry.scales import Biex
from cytorule.gating.population import Gate, Population, in_region, positions_on
from cytorule.gating.sample_gates import renumbered
from cytorule.gating.signals import Signals
from cytorule.gating.tree import Frequency, PopulationTree
from cytorule.io.outputs import Outputs
from cytorule.preprocessing.learning import learn
from cytorule.report.dots import extents

MOST_EVENTS = 20_000_000  # a few columns of so many events are held in memory, at 160 MB each


class Gating:
    """A sample and its gates. A gate is known by its place in `gates`, and comes after those it is built on.

    Attributes
    ----------
    axes
        For each channel's title, the axis that shows it unless a gate was drawn on another.
    plots
        For each gate, the axes that it was drawn on.
    saved
        The bytes of the gate file that was opened or last saved, if saving again may replace it.
    """

    def __init__(self, sample: Sample, gate_file: GateFile | None = None) -> None:
        if not 0 < sample.events <= MOST_EVENTS:
            message = (
                f"{sample.name} has {sample.events:,} events, and a plot takes from 1 to {MOST_EVENTS:,}."
            )
            raise CytoruleError(message, code="cannot_plot", sample=sample.name)
        self.sample = sample
        self.gates: list[Gate] = []
        self.plots: list[tuple[Axis, ...]] = []
        self.matrices: tuple[Spillover, ...] = ()
        self.findings: Sequence[Finding] = ()
        self.saved: bytes | None = None
        self._masks: dict[int, Mask] = {}
        self._values: dict[Signal, Floats] = {}
        self.positions = lru_cache(maxsize=6)(self._positions)
        self.axes = self._usual_axes()
        if gate_file is not None:
            self._take_gates(gate_file)
        self._as_opened = list(self.gates)

    @property
    def is_edited(self) -> bool:
        return any(now is not then for now, then in zip_longest(self.gates, self._as_opened))

    def _usual_axes(self) -> dict[str, Axis]:
        """Compensate and scale each channel as a fit would. One that a fit leaves out is shown as it is."""
        preview = self.sample.holding(self.sample.preview())
        axes = {channel.title: Axis(Signal(channel.name)) for channel in preview.channels}
        with suppress(CytoruleError):
            preprocessing = learn([preview])
            compensated = preprocessing.matrix_for(preview) is not None
            for channel, scale in zip(preprocessing.channels, preprocessing.scales, strict=True):
                axes[channel.title] = Axis(Signal(channel.name, "file" if compensated else "none"), scale)
        return axes

    def _take_gates(self, gate_file: GateFile) -> None:
        drawn, bound = gate_file.gates_for(self.sample), gate_file.bind(self.sample)
        self.findings = bound.findings
        selection = drawn.select_all(self.sample)
        if selection is None:
            return
        self.gates, self.matrices = list(selection.population.gates), selection.population.matrices
        plots = {
            selection.places[number]: plot for number, plot in zip(drawn.usable(), bound.plots, strict=True)
        }
        if selection.population.uses_flowjo_time:
            self.gates = list(selection.population.on_clock(Clock.of(self.sample)).gates)
            plots = {
                place: plot
                for place, plot in plots.items()
                if not any(axis.signals[0].flowjo_time for axis in plot)
            }
        self.plots = [
            tuple(map(self._with_scale, plots.get(place, gate.axes))) if not _is_curved(gate) else gate.axes
            for place, gate in enumerate(self.gates)
        ]
        for axis in reversed([axis for plot in self.plots for axis in plot]):
            if self.title(axis) in self.axes:
                self.axes[self.title(axis)] = axis  # so that new gates are compensated like the user's own

    def _with_scale(self, axis: Axis) -> Axis:
        """Gating-ML keeps no scale for a rectangle, which is then shown on its channel's usual one."""
        usual = self.axes.get(self.title(axis))
        return Axis(axis.source, usual.scale) if axis.is_plain and usual else axis

    def title(self, axis: Axis) -> str:
        """Return the marker and detector that an axis shows."""
        titles = {channel.name: channel.title for channel in self.sample.channels}
        names = []
        for signal in axis.signals:
            name = signal.name
            if isinstance(signal.compensation, int):
                name = self.matrices[signal.compensation].channel_of(name)
            names.append(titles.get(name, name))
        return " / ".join(names)

    def limits(self, axis: Axis) -> tuple[float, float]:
        """Return the positions at which an axis starts and ends: its own edges, or else around the events."""
        if axis.low is not None and axis.high is not None:
            low, high = axis.place(np.array([axis.low, axis.high]))
        else:
            some = self.positions(axis)[:: self.sample.events // 20_000 + 1]
            finite = some[np.isfinite(some)]
            low, high = extents(finite[:, None])[0] if len(finite) else (0, 1)
        return float(low), float(high)

    def load(self, axes: Sequence[Axis]) -> None:
        """Read the signals of these axes that are not yet in memory, in one pass over the file."""
        missing = {signal for axis in axes for signal in axis.signals} - set(self._values)
        if not missing:
            return
        signals = Signals(self.matrices, self.sample)
        for signal in missing:
            signals.add(signal)
        columns = {signal: np.empty(self.sample.events) for signal in missing}

        def fill(span: tuple[int, int]) -> None:
            values, non_finite = signals.read(self.sample.rows(*span))
            for signal, column in columns.items():
                if non_finite is not None:
                    values[signal][non_finite[:, signals.weights[signal] != 0].any(axis=1)] = np.nan
                column[slice(*span)] = values[signal]

        parallel.run(fill, self.sample.spans())
        self._values |= columns

    def forget_events(self) -> None:
        """Free the memory of a file that is no longer looked at. Its gates stay."""
        self._values, self._masks = {}, {}
        self.positions.cache_clear()

    def _positions(self, axis: Axis) -> Floats:
        self.load([axis])
        with np.errstate(all="ignore"):
            return positions_on(axis, self._values, slice(None))

    def tree(self) -> PopulationTree:
        return PopulationTree.of([gate.name for gate in self.gates], [gate.parent for gate in self.gates])

    def masks(self) -> list[Mask]:
        """Return each gate's events, working out only those of gates that have changed."""
        self.load([axis for gate in self.gates for axis in gate.axes])

        def select(number: int, masks: Mapping[int, Mask]) -> Mask:
            if number in self._masks:
                return self._masks[number]

            def positions(axis: Axis, parent: int | None) -> Floats:
                return self.positions(axis) if parent is None else self.positions(axis)[masks[parent]]

            gate = self.gates[number]
            inside = in_region(gate, masks, positions)
            selected = ~inside if gate.outside else inside
            for signal in gate.signals():
                selected &= ~np.isnan(self._values[signal])
            return selected

        masks = self.tree().masks(select)
        self._masks = dict(enumerate(masks))
        return masks

    def frequencies(self) -> list[Frequency]:
        counts = [int(np.count_nonzero(mask)) for mask in self.masks()]
        return self.tree().frequencies(counts, self.sample.events)

    def add(self, region: Region, plot: tuple[Axis, ...], parent: int | None) -> int:
        """Add a gate under a name that is free, and return its number."""
        taken = {gate.name for gate in self.gates}
        name = next(f"Gate {number}" for number in range(1, len(taken) + 2) if f"Gate {number}" not in taken)
        self.gates.append(Gate(name, region, parent))
        self.plots.append(plot)
        return len(self.gates) - 1

    def reshape(self, number: int, region: Region) -> None:
        self.gates[number] = replace(self.gates[number], region=region)
        for changed in self._built_on(number):
            self._masks.pop(changed, None)

    def rename(self, number: int, name: str) -> None:
        name, parent = name.strip(), self.gates[number].parent
        siblings = [
            gate.name for other, gate in enumerate(self.gates) if gate.parent == parent and other != number
        ]
        if not name or name in siblings:
            raise CytoruleError(
                "A gate needs a name that no other gate in its parent has.", code="ambiguous_gate"
            )
        self.gates[number] = replace(self.gates[number], name=name)

    def remove(self, number: int) -> None:
        """Remove a gate and all that are built on it."""
        removed = self._built_on(number)
        places = {
            old: new for new, old in enumerate(old for old in range(len(self.gates)) if old not in removed)
        }
        self.gates = [renumbered(self.gates[old], places) for old in places]
        self.plots = [self.plots[old] for old in places]
        self._masks = {}

    def _built_on(self, number: int) -> set[int]:
        """Return a gate and every gate that needs it, directly or through others."""
        found = {number}
        for later, gate in enumerate(self.gates):
            if found.intersection(gate.needs):
                found.add(later)
        return found

    def save(self, path: Path) -> None:
        """Save the gates as Gating-ML. Only the file that they were last saved in, or opened from, is replaced."""
        if not self.gates:
            raise CytoruleError("Draw a gate first.", code="no_gates")
        if path.is_file() and path.read_bytes() != self.saved:
            raise CytoruleError(f"{path.name} exists already. Choose another name.", code="would_overwrite")
        document = gatingml(Population(tuple(map(self._standard, self.gates)), self.matrices))
        with Outputs(path.parent, "app") as outputs:
            outputs.draft(path.name, lambda path: True).write_bytes(document)
        self.saved = document

    def _standard(self, gate: Gate) -> Gate:
        """Return a gate as Gating-ML can hold it. One drawn on FlowJo's biexponential scale has to be traced."""
        if not any(isinstance(axis.scale, Biex) for axis in gate.axes):
            return gate
        ranges = {}
        for axis in gate.axes:
            values = self.positions(Axis(axis.source))
            reach = np.append(values[np.isfinite(values)], axis.scale.inverse(np.array(self.limits(axis))))
            ranges[axis.source] = (float(reach.min()), float(reach.max()))
        (traced,) = expressible(Population((replace(gate, parent=None),), self.matrices), ranges).gates
        return replace(traced, parent=gate.parent)


def _is_curved(gate: Gate) -> bool:
    """Say whether a gate's shape depends on the scales of its own axes, as all but rectangles' do."""
    return not isinstance(gate.region, Box | Boolean)
