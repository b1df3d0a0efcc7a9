"""All the gates that a gate file holds for one sample, in the file's order, before any is chosen."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError, refuse_all
from cytorule.findings import Finding
from cytorule.gating.flowjo.clock import Clock
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Boolean
from cytorule.gating.population import Gate, Population
from cytorule.gating.signals import same_matrix
from cytorule.gating.tree import PopulationTree
from cytorule.wording import listing

# For one sample: far beyond any real gating, and it bounds the time a damaged file can take.
MOST_GATES = 5000

# A time gate that files share must run on each file's own clock, which may not be the one that FlowJo stored.
# $BTIM and $ETIM are whole seconds, so in a run of 20 s rounding alone can put two clocks this share apart.
MOST_CLOCK_DRIFT = 0.05

# What a damaged description raises on its way to becoming a gate. LinAlgError is a ValueError too.
DAMAGE = (ValueError, ArithmeticError)


@dataclass(frozen=True)
class Unusable:
    """Stands in for a gate that is damaged or of a kind that we cannot evaluate."""

    reason: str


class Selection(NamedTuple):
    """Some of a sample's gates, in an order in which they can be evaluated."""

    population: Population
    places: dict[int, int]  # where each gate is in `population.gates`, by its number in the tree


@dataclass(frozen=True)
class SampleGates:
    """A tree of populations with the gate that defines each.

    Attributes
    ----------
    source
        The name of the gate file.
    gates
        One for each population of `tree`. They refer to each other by their numbers in it.
    flowjo_counts
        The count that FlowJo stored for each population, if it did so for this sample.
    borrowed
        Whether the workspace does not list the sample, which was therefore given another one's gates.
    borrowed_matrix_is_acquired
        Whether the matrix merely came with that other file, so that this file's own should replace it.
    assumes_seconds
        Whether a Gating-ML gate on time was read as seconds, which the standard leaves open.
    clock
        The time axis that FlowJo stored for this sample.
    shown
        The axes on which each rectangle was drawn, by its number, where the file gives them.
    curly
        The numbers of the curly quadrants, whose shape is only estimated.
    """

    source: str
    tree: PopulationTree
    gates: Sequence[Gate | Unusable]
    flowjo_counts: Sequence[int | None]
    matrices: tuple[Spillover, ...] = ()
    borrowed: bool = False
    borrowed_matrix_is_acquired: bool = False
    assumes_seconds: bool = False
    clock: Clock | None = None
    shown: Mapping[int, tuple[Axis, ...]] = field(default_factory=dict)
    curly: tuple[int, ...] = ()

    def find(self, name: str) -> int:
        """Return the number of the population with this name or path, or refuse."""
        return self.tree.find(name, source=self.source)

    def warnings(self, sample_name: str, used: Container[int]) -> list[Finding]:
        """Return a warning for each assumption that was made in giving the `used` gates to a sample."""
        warnings = []
        if curly := [f"'{self.tree.paths[number]}'" for number in self.curly if number in used]:
            message = (
                f"In {sample_name}, the counts in curly quadrants are estimates, since FlowJo does not store how "
                f"far they bend: {listing(curly, 4)}. Redraw them as polygons for exact counts."
            )
            warnings.append(Finding("curly_quadrant", "warning", message, sample=sample_name))
        if self.borrowed:
            message = (
                f"{sample_name} is not among the samples in {self.source}, so it was given the gates that "
                "those share."
            )
            warnings.append(Finding("borrowed_gates", "warning", message, sample=sample_name))
        if self.assumes_seconds:
            message = (
                f"{sample_name} has a gate on time, whose limits were read as seconds. Some programs write them "
                "in stored units instead, so compare its count with that of the program which drew it."
            )
            warnings.append(Finding("time_gate_units", "warning", message, sample=sample_name))
        return warnings

    def unusable(self) -> dict[int, tuple[str, set[int]]]:
        """Return, for each gate that cannot be evaluated, the reason and the gates that are built on it."""
        users: dict[int, list[int]] = {number: [] for number in range(len(self.gates))}
        for number, gate in enumerate(self.gates):
            for need in gate.needs if isinstance(gate, Gate) else ():
                users[need].append(number)
        found = {}
        for number, gate in enumerate(self.gates):
            if isinstance(gate, Unusable):
                dependents: set[int] = set()
                newest = set(users[number])
                while newest:
                    dependents |= newest
                    newest = {user for each in newest for user in users[each]} - dependents
                found[number] = (gate.reason, dependents)
        return found

    def usable(self) -> list[int]:
        """Return the numbers of the gates that can be evaluated."""
        lost = {each for number, (_, built) in self.unusable().items() for each in (number, *built)}
        return [number for number in range(len(self.gates)) if number not in lost]

    def select(self, wanted: Iterable[int]) -> Selection:
        """Return the wanted gates as they are written, with those that they are built on, or refuse."""
        gates = self._needed(wanted)
        try:
            order = list(
                TopologicalSorter({number: gate.needs for number, gate in gates.items()}).static_order()
            )
        except CycleError as error:
            _, circle = error.args  # which lists its first gate again at the end
            names = listing(self.tree.names[number] for number in circle[1:])
            raise CytoruleError(
                f"{self.source}: these gates are built on each other: {names}.", code="unusable_gate"
            ) from None
        places = {number: place for place, number in enumerate(order)}
        in_order = tuple(renumbered(gates[number], places) for number in order)
        return Selection(Population(in_order, self.matrices), places)

    def select_all(self, sample: Sample) -> Selection | None:
        """Return the usable gates as they apply to `sample`, or None if there are none."""
        if not (usable := self.usable()):
            return None
        population, places = self.select(usable)
        return Selection(self.with_clock(self.with_own_matrix(population, sample), sample), places)

    def with_own_matrix(self, population: Population, sample: Sample) -> Population:
        """Return the population set to use each file's own matrix, if that is what the gates were drawn under."""
        if not population.matrices:
            return population
        is_own = [
            sample.spillover is not None
            and (self.borrowed_matrix_is_acquired or same_matrix(matrix, sample.spillover))
            for matrix in population.matrices
        ]

        def change(signal: Signal) -> Signal:
            if isinstance(signal.compensation, int) and is_own[signal.compensation]:
                return Signal(population.matrices[signal.compensation].channel_of(signal.name), "file")
            return signal

        return population.with_signals(change)

    def with_clock(self, population: Population, sample: Sample, *, allow_drift: bool = False) -> Population:
        """Return the population with its time gates fixed to the clock that FlowJo stored for the sample.

        If the file's own clock is the same, or is close and `allow_drift` is set, they stay in FlowJo's time.
        They then suit any other file too.
        """
        if self.clock is None or not population.uses_flowjo_time:
            return population
        own = Clock.of(sample)
        own_will_do = self.clock.drift(own) <= MOST_CLOCK_DRIFT if allow_drift else self.clock.equals(own)
        return population if own_will_do else population.on_clock(self.clock)

    def _needed(self, wanted: Iterable[int]) -> dict[int, Gate]:
        """Return the wanted gates and all that they are built on, or refuse with every one that is unusable."""
        gates, problems = {}, []
        queue = list(wanted)
        seen = set(queue)
        for number in queue:  # which grows as gates are found to need others
            gate = self.gates[number]
            if isinstance(gate, Unusable):
                problems.append(f"gate '{self.tree.paths[number]}' cannot be used: {gate.reason}.")
                continue
            gates[number] = gate
            for need in gate.needs:
                if need not in seen:
                    seen.add(need)
                    queue.append(need)
        refuse_all(problems, where=self.source, code="unusable_gate")
        return gates


def renumbered(gate: Gate, places: dict[int, int]) -> Gate:
    """Return a gate that refers to its parent and operands by their new `places`."""
    region = gate.region
    if isinstance(region, Boolean):
        region = replace(
            region, operands=tuple((places[number], negated) for number, negated in region.operands)
        )
    return replace(gate, region=region, parent=None if gate.parent is None else places[gate.parent])


def fingerprint(gates: SampleGates | Population | None) -> bytes:
    """Return bytes that are equal for equal gates. `==` will not do, since gates hold arrays."""
    return msgspec.json.encode(gates, enc_hook=lambda array: array.tolist())


def check_number_of_gates(count: int) -> None:
    if count > MOST_GATES:
        raise ValueError(f"the limit is {MOST_GATES:,} gates for a sample")
