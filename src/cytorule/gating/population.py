"""A drawn population as the gates that lead to it, and the finding of its events in a sample."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.gating.flowjo.clock import Clock
from cytorule.gating.geometry.axes import Axis, Ratio, Signal
from cytorule.gating.geometry.regions import Boolean, Box, Region
from cytorule.gating.signals import Signals
from cytorule.gating.tree import PopulationTree
from cytorule.wording import listing


class Gate(Struct, frozen=True, omit_defaults=True):
    """The events of its parent that lie in a region, or outside it."""

    name: str
    region: Region
    parent: int | None = None  # the number of another gate
    outside: bool = False

    @property
    def needs(self) -> list[int]:
        """The numbers of the gates that this one is built on: its operands and its parent."""
        needs = []
        if isinstance(self.region, Boolean):
            needs = [number for number, _ in self.region.operands]
        if self.parent is not None:
            needs.append(self.parent)
        return needs

    @property
    def axes(self) -> tuple[Axis, ...]:
        return () if isinstance(self.region, Boolean) else self.region.axes

    def signals(self) -> Iterator[Signal]:
        return (signal for axis in self.axes for signal in axis.signals)

    def with_signals(self, replacements: Mapping[Signal, Signal]) -> "Gate":
        """Return this gate with each signal replaced."""
        if isinstance(self.region, Boolean):
            return self
        axes = tuple(axis.with_signals(replacements) for axis in self.axes)
        return replace(self, region=replace(self.region, axes=axes))


class Gated(NamedTuple):
    """One block of events after gating."""

    masks: list[Mask]  # for each gate
    non_finite_events: int  # with NaN or infinity in a channel that some gate reads


class Population(Struct, frozen=True, omit_defaults=True):
    """The events in the last of `gates`, with everything it takes to find them in another file.

    Attributes
    ----------
    gates
        Each comes after the gates that it is built on, and refers to them by their place here.
    matrices
        The compensation matrices that the gates' signals refer to by number.
    """

    gates: tuple[Gate, ...]
    matrices: tuple[Spillover, ...] = ()

    def __post_init__(self) -> None:
        if not self.gates:
            raise ValueError("a population needs a gate")
        for number, gate in enumerate(self.gates):
            if not all(0 <= need < number for need in gate.needs):
                raise ValueError(f"gate '{gate.name}' is built on a gate that does not come before it")
        for matrix in self.matrices:
            matrix.unmixing_matrix()  # refuses a matrix that cannot be inverted
        for signal in self.signals():
            if isinstance(signal.compensation, int):
                has_matrix = 0 <= signal.compensation < len(self.matrices)
                if not has_matrix or signal.name not in self.matrices[signal.compensation].dyes:
                    raise ValueError(f"no compensation matrix gives '{signal.name}'")

    @property
    def name(self) -> str:
        return self.gates[-1].name

    def tree(self) -> PopulationTree:
        """Return the hierarchy of `gates`."""
        return PopulationTree.of([gate.name for gate in self.gates], [gate.parent for gate in self.gates])

    def describe(self) -> str:
        """Return the path from the top of the hierarchy down to this population."""
        return self.tree().paths[-1]

    def members(self, sample: Sample) -> Mask:
        """Return True or False for each event of a sample.

        Parameters
        ----------
        sample
            From `cytorule.read`. Its channels are matched by name, and it is refused if it lacks one. An event
            with NaN or infinity in a channel that the gates read never belongs.
        """
        no_events = np.zeros(0, bool)  # an empty sample has no blocks
        return np.concatenate([no_events, *map(self.bind(sample), sample.blocks())])

    def bind(self, sample: Sample) -> Callable[[Values], Mask]:
        """Return the function that tells which events of a raw block of `sample` belong, or refuse."""
        apply_gates = self.bind_all(sample)
        return lambda block: apply_gates(block).masks[-1]

    def bind_all(self, sample: Sample) -> Callable[[Values], Gated]:
        """Return the function that gives every gate's mask for a raw block of `sample`, or refuse."""
        if self.uses_flowjo_time:
            return self.on_clock(Clock.of(sample)).bind_all(sample)
        return _BoundGates(self, sample)

    def signals(self) -> Iterator[Signal]:
        return (signal for gate in self.gates for signal in gate.signals())

    def signals_in(self, sample: Sample) -> Signals:
        """Return the gates' signals as found in a sample, or refuse it, naming every channel that fails."""
        found = Signals(self.matrices, sample)
        refusals: dict[str, CytoruleError] = {}
        for gate in self.gates:
            for signal in gate.signals():
                try:
                    found.add(signal)
                except CytoruleError as error:
                    refusals.setdefault(
                        signal.name, error.reworded(f"Gate '{gate.name}' cannot be applied. {error}")
                    )
        if not refusals:
            return found
        first, *others = refusals
        if not others:
            raise refusals[first]
        raise refusals[first].reworded(
            f"{refusals[first]} The gates on {listing(others)} fail too. If the channels were renamed, use "
            "the file as it was gated."
        )

    def values_in(self, sample: Sample, block: Values) -> dict[Signal | Ratio, Floats]:
        """Return a raw block's unscaled values on each of the gates' axes."""
        values = self.signals_in(sample).read(block).values
        sources = {axis.source for gate in self.gates for axis in gate.axes}
        with np.errstate(all="ignore"):  # a ratio may be undefined
            return {source: positions_on(Axis(source), values, slice(None)) for source in sources}

    def with_gates(self, change: Callable[[Gate], Gate]) -> "Population":
        """Return this population with each gate changed."""
        return replace(self, gates=tuple(map(change, self.gates)))

    def with_signals(self, change: Callable[[Signal], Signal]) -> "Population":
        """Return these gates on changed signals, without the matrices that are then unused."""
        replacements = {signal: change(signal) for signal in self.signals()}
        used = sorted(
            {new.compensation for new in replacements.values() if isinstance(new.compensation, int)}
        )
        for old, new in replacements.items():
            if isinstance(new.compensation, int):
                replacements[old] = replace(new, compensation=used.index(new.compensation))
        gates = tuple(gate.with_signals(replacements) for gate in self.gates)
        return Population(gates, tuple(self.matrices[number] for number in used))

    @property
    def uses_flowjo_time(self) -> bool:
        """Whether a gate is drawn on FlowJo's time axis, which is stretched differently for each file."""
        return any(signal.flowjo_time for signal in self.signals())

    def on_clock(self, clock: Clock) -> "Population":
        """Return these gates with FlowJo's time turned into values of the time channel."""
        if not self.uses_flowjo_time:
            return self
        return replace(self, gates=tuple(replace(g, region=clock.converted(g.region)) for g in self.gates))


class _BoundGates:
    """A population's gates, matched to the columns of one sample. Call it with a block of raw events."""

    def __init__(self, population: Population, sample: Sample) -> None:
        self._gates = population.gates
        self._tree = population.tree()
        self._signals = population.signals_in(sample)
        self._columns_read: list[Mask] = []  # by each gate, itself or through the gates that it is built on
        for gate in self._gates:
            own = [self._signals.weights[signal] != 0 for signal in gate.signals()]
            inherited = [self._columns_read[need] for need in gate.needs]
            self._columns_read.append(np.logical_or.reduce(own + inherited))

    def __call__(self, block: Values) -> Gated:
        with np.errstate(all="ignore"):  # ratios and logarithms that are undefined lie in no region
            values, non_finite = self._signals.read(block)
            parent_masks: dict[int, Mask] = {}

            @lru_cache(maxsize=4)  # gates that share a parent often share its plot too
            def positions(axis: Axis, parent: int | None) -> Floats:
                rows = slice(None) if parent is None else np.flatnonzero(parent_masks[parent])
                return positions_on(axis, values, rows)

            def select(number: int, masks: Mapping[int, Mask]) -> Mask:
                gate = self._gates[number]
                if gate.parent is not None:
                    parent_masks[gate.parent] = masks[gate.parent]
                selected = in_region(gate, masks, positions)
                if gate.outside:
                    selected = ~selected
                if non_finite is not None:
                    selected &= ~non_finite[:, self._columns_read[number]].any(axis=1)
                return selected

            masks = self._tree.masks(select)
        return Gated(masks, 0 if non_finite is None else int(non_finite.any(axis=1).sum()))


def in_region(gate: Gate, masks: Mapping[int, Mask], positions: Callable[[Axis, int | None], Floats]) -> Mask:
    """Return which events lie in a gate's region. The answer holds only for the events of its parent.

    `positions` gives the places on an axis of the events in a gate, or of all events for None.
    """
    region = gate.region
    if isinstance(region, Boolean):
        operands = [~masks[number] if negated else masks[number] for number, negated in region.operands]
        combine = np.logical_and if region.operation == "and" else np.logical_or
        return combine.reduce(operands)
    # For a box, or under a parent that holds nearly all events, testing all is quicker than picking some out.
    if gate.parent is None or isinstance(region, Box) or _are_nearly_all(masks[gate.parent]):
        return region.contains([positions(axis, None) for axis in region.axes])
    in_parent = masks[gate.parent]
    inside = np.zeros(len(in_parent), bool)
    inside[in_parent] = region.contains([positions(axis, gate.parent) for axis in region.axes])
    return inside


def _are_nearly_all(events: Mask) -> bool:
    """The limit bears only on speed. It is about where picking events out costs as much as it saves."""
    return bool(np.count_nonzero(events) > 0.85 * len(events))


def positions_on(axis: Axis, values: Mapping[Signal, Floats], rows: Ints | slice) -> Floats:
    """Return the places on an axis of some events, given the unscaled values of its signals."""
    source = axis.source
    if isinstance(source, Signal):
        return axis.place(values[source][rows])
    above, below = values[source.above][rows], values[source.below][rows]
    return axis.place(source.a * (above - source.b) / (below - source.c))
