"""The gates that a file holds for one sample, in the file's order, before any is chosen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec.structs import replace

from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError, refuse_all, unknown
from cytorule.gating.axes import Matrix, Signal
from cytorule.gating.clock import Clock
from cytorule.gating.population import Gate, Population
from cytorule.gating.regions import Boolean
from cytorule.wording import listing

MOST_GATES = 5000
MOST_LEVELS = 100
MOST_DRIFT = 0.05  # between a stored clock and the file's own, which then stands in for it in a shared gate

# What a damaged description raises on its way to a region; LinAlgError is a ValueError.
FAULTS = (ValueError, ArithmeticError)


@dataclass(frozen=True)
class Node:
    """A gate whose parent and operands are numbers in its tree, or the reason why it cannot be used."""

    name: str
    path: str
    gate: Gate | str
    stored: int | None = None  # the count that FlowJo saved


@dataclass(frozen=True)
class Tree:
    source: str  # the name of the gate file
    nodes: Sequence[Node]
    matrices: tuple[Matrix, ...] = ()
    caveat: str = ""  # what the user should know, to follow the name of the sample
    acquired: bool = False  # borrowed, with a matrix that only came with that other sample
    clock: Clock | None = None  # the one that FlowJo stored for this sample

    def matches(self, name: str) -> list[int]:
        """Return the gates with this path; failing that, this name or end of a path; then ignoring case."""
        for plain in (str, lambda text: text.strip().casefold()):
            typed = plain(name)
            whole = [n for n, node in enumerate(self.nodes) if plain(node.path) == typed.removeprefix("/")]
            ends = [n for n, node in enumerate(self.nodes) if f"/{plain(node.path)}".endswith(f"/{typed}")]
            named = [n for n in ends if len(plain(self.nodes[n].name)) <= len(typed)]
            if found := whole or named:
                return found
        return []

    def caveats(self, file: str) -> list[str]:
        return [f"{file} {self.caveat}."] if self.caveat else []

    def find(self, name: str) -> int:
        found = self.matches(name)
        if not found:
            raise unknown("gate", name, (node.name for node in self.nodes), owner=self.source)
        if len(found) > 1:
            paths = listing(f"'{self.nodes[number].path}'" for number in found)
            raise CytoruleError(
                f"{self.source} has {len(found)} gates called '{name}'. Give a path: {paths}."
            )
        return found[0]

    def select(self, wanted: Iterable[int]) -> tuple[Population, dict[int, int]]:
        """Return the wanted gates with those they are built on, and each one's new number, or refuse."""
        gates = self._needed(wanted)
        try:
            order = list(TopologicalSorter({n: gate.needs for n, gate in gates.items()}).static_order())
        except CycleError as error:
            names = listing(self.nodes[number].name for number in error.args[1][1:])
            raise CytoruleError(f"{self.source}: these gates are built on each other: {names}.") from None
        place = {number: new for new, number in enumerate(order)}
        return Population(tuple(_renumbered(gates[n], place) for n in order), self.matrices), place

    def everything(self, sample: Sample) -> tuple[Population, dict[int, int]]:
        """Like `select`, for all the gates as they apply to `sample`."""
        if not self.nodes:
            raise CytoruleError(f"{self.source} has no gates for {sample.name}.")
        population, place = self.select(range(len(self.nodes)))
        return self.timed(self.for_sample(population, sample), sample), place

    def for_sample(self, population: Population, sample: Sample) -> Population:
        """Return the population with a matrix that came with the file replaced by 'the file's own'."""
        if not population.matrices:
            return population
        own = [
            sample.spillover is not None and (self.acquired or matrix.matches(Matrix.of(sample.spillover)))
            for matrix in population.matrices
        ]

        def changed(signal: Signal) -> Signal:
            if isinstance(signal.compensation, int) and own[signal.compensation]:
                return Signal(population.matrices[signal.compensation].detector(signal.name), "file")
            return signal

        return population.with_signals(changed)

    def timed(self, population: Population, sample: Sample, *, roughly: bool = False) -> Population:
        """Return the population on the stored clock, or as written if the file's own clock says the same."""
        if self.clock is None or not population.clocked:
            return population
        own = Clock.of(sample)
        same = self.clock.drift(own) <= MOST_DRIFT if roughly else self.clock.equals(own)
        return population if same else population.timed(self.clock)

    def _needed(self, wanted: Iterable[int]) -> dict[int, Gate]:
        gates, problems = {}, []
        queue = list(wanted)
        seen = set(queue)
        for number in queue:
            node = self.nodes[number]
            if isinstance(node.gate, str):
                problems.append(f"gate '{node.path}' cannot be used: {node.gate}.")
                continue
            gates[number] = node.gate
            queue += [need for need in dict.fromkeys(node.gate.needs) if need not in seen]
            seen.update(node.gate.needs)
        refuse_all(problems, where=self.source)
        return gates


def _renumbered(gate: Gate, place: dict[int, int]) -> Gate:
    region = gate.region
    if isinstance(region, Boolean):
        region = replace(region, operands=tuple((place[n], negated) for n, negated in region.operands))
    return replace(gate, region=region, parent=None if gate.parent is None else place[gate.parent])


def fingerprint(gates: Tree | Population) -> bytes:
    """Return what tells gates apart, since arrays do not compare as a whole."""
    return msgspec.json.encode(gates, enc_hook=lambda array: array.tolist())


def check_size(gates: int, levels: int) -> None:
    if gates > MOST_GATES or levels > MOST_LEVELS:
        raise ValueError(f"the limit is {MOST_GATES:,} gates for a sample, nested {MOST_LEVELS} deep")
