"""Gates in their hierarchy, and the one evaluation of them."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.gating.axes import Axis, Matrix, Signal
from cytorule.gating.clock import Clock
from cytorule.gating.regions import Boolean, Box, Region
from cytorule.gating.signals import Signals
from cytorule.wording import listing


class Gate(Struct, frozen=True, omit_defaults=True):
    """The events of its parent that lie in a region, or outside it."""

    name: str
    region: Region
    parent: int | None = None  # the number of an earlier gate
    outside: bool = False

    @property
    def needs(self) -> list[int]:
        """The numbers of the gates that this one is built on."""
        operands = self.region.operands if isinstance(self.region, Boolean) else ()
        return [number for number, _ in operands] + ([] if self.parent is None else [self.parent])

    @property
    def axes(self) -> tuple[Axis, ...]:
        return () if isinstance(self.region, Boolean) else self.region.axes

    def signals(self) -> Iterator[Signal]:
        return (signal for axis in self.axes for signal in axis.signals)

    def on(self, axes: list[Axis]) -> "Gate":
        return replace(self, region=replace(self.region, axes=tuple(axes))) if axes else self


class Population(Struct, frozen=True, omit_defaults=True):
    """The events in the last of `gates`, with everything it takes to find them in another file."""

    gates: tuple[Gate, ...]
    matrices: tuple[Matrix, ...] = ()

    def __post_init__(self) -> None:
        if not self.gates:
            raise ValueError("a population needs a gate")
        for number, gate in enumerate(self.gates):
            if not all(0 <= need < number for need in gate.needs):
                raise ValueError(f"gate '{gate.name}' is built on a gate that does not come before it")
        for signal in self.signals():
            number_of = signal.compensation
            if isinstance(number_of, int) and not (
                0 <= number_of < len(self.matrices) and signal.name in self.matrices[number_of].dyes
            ):
                raise ValueError(f"no compensation matrix gives '{signal.name}'")

    @property
    def name(self) -> str:
        return self.gates[-1].name

    def signals(self) -> Iterator[Signal]:
        return (signal for gate in self.gates for signal in gate.signals())

    def with_signals(self, change: Callable[[Signal], Signal]) -> "Population":
        """Return these gates on changed signals, without the matrices that are then unused."""
        changed = {signal: change(signal) for signal in self.signals()}
        kept = sorted({s.compensation for s in changed.values() if isinstance(s.compensation, int)})
        for old, new in changed.items():
            if isinstance(new.compensation, int):
                changed[old] = replace(new, compensation=kept.index(new.compensation))
        gates = tuple(gate.on([axis.on(changed) for axis in gate.axes]) for gate in self.gates)
        return Population(gates, tuple(self.matrices[number] for number in kept))

    @property
    def clocked(self) -> bool:
        return any(signal.clocked for signal in self.signals())

    def timed(self, clock: Clock | Sample) -> "Population":
        """Return these gates with FlowJo's time turned into ours, by a clock or by a file's own."""
        if not self.clocked:
            return self
        clock = clock if isinstance(clock, Clock) else Clock.of(clock)
        return replace(self, gates=tuple(replace(g, region=clock.applied(g.region)) for g in self.gates))

    def signals_in(self, sample: Sample) -> Signals:
        """Return the signals of `timed` gates as found in a sample, or refuse it."""
        found, problems = Signals(self.matrices, sample), dict[str, str]()
        for gate in self.gates:
            for signal in gate.signals():
                try:
                    found.add(signal)
                except CytoruleError as error:
                    problems.setdefault(signal.name, f"Gate '{gate.name}' cannot be applied. {error}")
        if not problems:
            return found
        first, *others = problems
        more = f" The gates on {listing(others)} fail too. If the channels were renamed, use the file as it was gated."
        raise CytoruleError(problems[first] + more * bool(others))

    def bind(self, sample: Sample) -> Callable[[Values], Mask]:
        """Return the function that tells which events of a raw block of `sample` belong, or refuse.

        An event with NaN or infinity in a channel that the gates read never belongs.
        """
        masks = self.bind_all(sample)
        return lambda block: masks(block)[0][-1]

    def bind_all(self, sample: Sample) -> Callable[[Values], tuple[list[Mask], int]]:
        """Like `bind`, giving a mask for every gate and the number of events with NaN or infinity."""
        if self.clocked:
            return self.timed(sample).bind_all(sample)
        signals = self.signals_in(sample)
        columns: list[Mask] = []  # those that each gate reads, itself or through others
        for gate in self.gates:
            own = [signals.weights[signal] != 0 for signal in gate.signals()]
            columns.append(np.logical_or.reduce(own + [columns[need] for need in gate.needs]))

        def masks(block: Values) -> tuple[list[Mask], int]:
            found: list[Mask] = []
            with np.errstate(all="ignore"):  # ratios and logarithms that are undefined lie in no region
                values, broken = signals.read(block)

                @lru_cache(maxsize=4)  # gates that share a parent often share its plot too
                def placed(axis: Axis, among: int | None) -> Floats:
                    return _positions(
                        axis, values, slice(None) if among is None else np.flatnonzero(found[among])
                    )

                for gate, used in zip(self.gates, columns, strict=True):
                    found.append(_members(gate, found, placed))
                    if broken is not None:
                        found[-1] &= ~broken[:, used].any(axis=1)
            return found, 0 if broken is None else int(broken.any(axis=1).sum())

        return masks

    def members(self, sample: Sample) -> Mask:
        """Return which events of the whole sample belong."""
        return np.concatenate([np.zeros(0, bool), *map(self.bind(sample), sample.blocks())])

    def describe(self) -> str:
        """Return the names from the top of the hierarchy down to this population."""
        names, number = [], len(self.gates) - 1
        while True:
            names.append(self.gates[number].name)
            if (parent := self.gates[number].parent) is None:
                return "/".join(reversed(names))
            number = parent


def _members(gate: Gate, earlier: list[Mask], placed: Callable[[Axis, int | None], Floats]) -> Mask:
    region = gate.region
    parent = None if gate.parent is None else earlier[gate.parent]
    if isinstance(region, Boolean):
        combine = np.logical_and if region.operation == "and" else np.logical_or
        inside = combine.reduce([earlier[number] ^ negated for number, negated in region.operands])
    elif parent is None or isinstance(region, Box):  # comparing every event is quicker than picking some
        inside = region.contains([placed(axis, None) for axis in region.axes])
    else:
        inside = np.zeros(len(parent), bool)
        inside[parent] = region.contains([placed(axis, gate.parent) for axis in region.axes])
    if gate.outside:
        inside = ~inside
    return inside if parent is None else inside & parent


def _positions(axis: Axis, values: dict[Signal, Floats], rows: Ints | slice) -> Floats:
    source = axis.source
    if isinstance(source, Signal):
        unscaled = values[source][rows]
    else:
        unscaled = (
            source.a * (values[source.above][rows] - source.b) / (values[source.below][rows] - source.c)
        )
    return axis.place(unscaled)
