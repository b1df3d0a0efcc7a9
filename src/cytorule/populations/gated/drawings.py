"""The gates of the training files, on one tree: who is in each population, and how each was drawn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Ints, Mask, Values
from cytorule.data.channels import match
from cytorule.data.sample import Channel, Sample, is_time
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating import GateFile
from cytorule.gating.gated_sample import GatedSample
from cytorule.gating.geometry.axes import Signal
from cytorule.gating.geometry.regions import Boolean
from cytorule.gating.signals import same_matrix
from cytorule.gating.tree import PopulationTree
from cytorule.labelled.tubes import Naming
from cytorule.populations.gated.panels import Drawn
from cytorule.populations.gated.trees import merge
from cytorule.populations.hierarchy import depth_first
from cytorule.wording import listing


@dataclass(frozen=True)
class Drawing:
    """One file's gates. `places` has, by the number of a population in the shared tree, its number in the file's."""

    sample: Sample
    gated: GatedSample
    places: dict[int, int]
    size: int  # of the shared tree

    def members(self, block: Values) -> Mask:
        """Return the shared tree's populations by the events of a raw block."""
        masks = self.gated.masks(block)
        members = np.zeros((self.size, len(block)), np.bool_)
        for population, own in self.places.items():
            members[population] = masks[own]
        return members

    def members_at(self, rows: Ints) -> Mask:
        """Return the shared tree's populations by the events at some ascending rows of the file."""
        parts = []
        for start, stop in self.sample.spans():
            first, last = np.searchsorted(rows, [start, stop])
            parts.append(self.members(self.sample.rows(start, stop)[rows[first:last] - start]))
        return np.concatenate(parts, axis=1)

    def smallest_population(self) -> Naming:
        """Name each event by the number of the smallest population that holds it, so that rare ones are held."""
        largest_first = np.argsort(-self.members(self.sample.preview()).sum(axis=1), kind="stable")

        def codes(_: int, block: Values) -> Ints:
            members = self.members(block)
            found = np.full(len(block), self.size)
            for population in largest_first:
                found[members[population]] = population
            return found

        return Naming([str(number) for number in range(self.size + 1)], codes)

    def signals(self, population: int) -> list[Signal]:
        """Return what a population was drawn on, x first."""
        return [signal for axis in self.gated.plots[self.places[population]] for signal in axis.signals]

    def column(self, signal: Signal) -> int | None:
        """Return the file's column for a signal, or None if it has none, as a spectral dye may not."""
        try:
            return match(self.sample, Channel(signal.name))
        except CytoruleError:
            return None

    def drawn_on(self) -> Drawn:
        pairs = [(each, self.column(signal)) for each in self.places for signal in self.signals(each)]
        return {(population, column) for population, column in pairs if column is not None}

    def boolean(self, population: int) -> Boolean | None:
        """Return a population as a Boolean of others in the shared tree, if it is one."""
        boolean = self.gated.booleans.get(self.places[population])
        shared = {own: each for each, own in self.places.items()}
        if boolean is None or not all(own in shared for own, _ in boolean.operands):
            return None
        return Boolean(boolean.operation, tuple((shared[own], negated) for own, negated in boolean.operands))

    def is_on_time(self, population: int) -> bool:
        return any(signal.flowjo_time or is_time(signal.name) for signal in self.signals(population))


@dataclass(frozen=True)
class Drawings:
    """The files that have gates, and the tree that covers them all."""

    tree: PopulationTree
    files: Sequence[Drawing]
    findings: Sequence[Finding]

    def having(self, population: int) -> list[Drawing]:
        return [drawing for drawing in self.files if population in drawing.places]

    def booleans(self) -> dict[int, Boolean]:
        """Return the populations that are the same Boolean in every file that has them."""
        found = {}
        for population in range(len(self.tree.names)):
            (boolean, _), *others = Counter(
                each.boolean(population) for each in self.having(population)
            ).items()
            if boolean is not None and not others:
                found[population] = boolean
        return found

    def edited_matrix(self) -> Spillover | None:
        """Return the matrix that all the gates were drawn under, if that is not every file's own."""
        first = self.files[0].gated.matrix
        is_shared = all(is_same_matrix(first, each.gated.matrix) for each in self.files)
        is_own = all(is_same_matrix(first, each.sample.spillover) for each in self.files)
        return first if is_shared and not is_own else None


def is_same_matrix(one: Spillover | None, other: Spillover | None) -> bool:
    if one is None or other is None:
        return all(matrix is None or matrix.is_identity for matrix in (one, other))
    return same_matrix(one, other)


def read_drawings(gates: GateFile, samples: Sequence[Sample], parent: str | None) -> Drawings:
    """Return the files' gates. With a `parent`, that is only the gates that lead to it or lie within it."""
    bound = [(sample, gates.bind(sample)) for sample in samples]
    ungated = [sample.name for sample, gated in bound if not gated.tree.names]
    bound = [(sample, gated) for sample, gated in bound if gated.tree.names]
    if not bound:
        message = (
            f"{gates.name} has no usable gate for {listing(ungated, 4)}. Gate at least one of the files."
        )
        raise CytoruleError(message, code="ungated_sample", parameter="gates")
    merged = merge([gated.tree for _, gated in bound])
    if parent is not None:
        top, parents = merged.tree.find(parent, source=gates.name), merged.tree.parents
        above = [each for each in range(top) if top in depth_first(parents, each)]
        merged = merged.within([*above, top, *depth_first(parents, top)])
    size = len(merged.tree.names)
    files = [Drawing(*pair, places, size) for pair, places in zip(bound, merged.places, strict=True)]
    findings = [finding for _, gated in bound for finding in gated.findings]
    if ungated:
        message = f"Nothing was learnt from {listing(ungated, 4)}, for which {gates.name} has no gates."
        findings.append(Finding("ungated_sample", "note", message))
    return Drawings(merged.tree, files, [*findings, *_differences(merged.tree, files)])


def _differences(tree: PopulationTree, files: Sequence[Drawing]) -> Iterator[Finding]:
    """Say which files lack which gates, and which of their populations were found at another depth."""
    lacking: dict[tuple[int, ...], list[Drawing]] = {}
    for drawing in files:
        absent = tuple(each for each in range(drawing.size) if each not in drawing.places)
        if absent:
            lacking.setdefault(absent, []).append(drawing)
    for absent, drawings in lacking.items():
        first = drawings[0]
        message = (
            f"The samples' trees differ. {listing((tree.paths[each] for each in absent), 4)}: not gated in "
            f"{listing((each.sample.name for each in drawings), 4)}, and so learnt and tested only on "
            "the samples that have the gate."
        )
        for population, own in first.places.items():
            if tree.parents[population] in absent:
                message += (
                    f" '{first.gated.tree.paths[own]}' there is taken to be '{tree.paths[population]}'."
                )
        yield Finding("populations_differ", "warning", message)
