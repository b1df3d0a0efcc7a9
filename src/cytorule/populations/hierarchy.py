"""A tree of populations as a series of choices, each of which a classifier can learn.

Within one parent, siblings that share no cells are one choice: a cell is in one of them, or in none. A sibling
that overlaps them is a choice of its own, so ten cytokine gates cost ten small choices and not 1,024 classes.
Booleans are computed from the others. Only a parent's cells are offered to its children.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask, require
from cytorule.data.names import label_key
from cytorule.gating.geometry.regions import Boolean
from cytorule.gating.tree import PopulationTree

NONE = -1  # the outcome of a choice for a cell that is in none of its populations
CATCH_ALLS = ("ungated", "unassigned")  # labels for whatever is left over, which is no kind of cell


class Choice(Struct, frozen=True):
    """Siblings that share no cells, and the model's channels that tell them apart."""

    populations: tuple[int, ...]
    channels: tuple[int, ...]

    def read(self, values: Floats, rows: Ints) -> Floats:
        """Return some events in the choice's channels."""
        events = values.take(rows, axis=0)
        return (
            events if self.channels == tuple(range(values.shape[1])) else events.take(self.channels, axis=1)
        )


class Hierarchy(Struct, frozen=True, dict=True):
    """Populations, and how each is found.

    Attributes
    ----------
    tree
        In depth-first order, so that a population is followed directly by all that lie within it.
    choices, booleans
        A population is in one choice, or is a Boolean of others. If it is neither, as a gate on time is not,
        it holds all of its parent's cells.
    plots
        For each population, the one or two channels that it was drawn on, or none.
    """

    tree: PopulationTree
    choices: tuple[Choice, ...]
    booleans: dict[int, Boolean]
    plots: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        tree, numbers = self.tree, range(len(self.tree.names))
        require(0 < len(numbers) == len(tree.parents) == len(tree.paths) == len(self.plots), "uneven tree")
        require(list(numbers) == depth_first(tree.parents), "the populations must be in depth-first order")
        defined = [*self.booleans, *(each for choice in self.choices for each in choice.populations)]
        operands = [operand for boolean in self.booleans.values() for operand, _ in boolean.operands]
        require(len(set(defined)) == len(defined), "a population is defined twice")
        require(set(defined + operands) <= set(numbers), "a choice or a Boolean names no population")
        for choice in self.choices:
            require(len({tree.parents[each] for each in choice.populations}) == 1, "a choice needs siblings")
        require(self._order, "no population can be found")  # a circle of Booleans raises ValueError here

    @classmethod
    def flat(cls, names: Sequence[str], channel_count: int) -> "Hierarchy":
        """Return the hierarchy of plain classes: one choice among them all, on every channel."""
        choice = Choice(tuple(range(len(names))), tuple(range(channel_count)))
        return cls(PopulationTree.of(names, [None] * len(names)), (choice,), {}, ((),) * len(names))

    @property
    def size(self) -> int:
        """The number of populations."""
        return len(self.tree.names)

    @property
    def is_flat(self) -> bool:
        """Whether all the populations are one choice."""
        return len(self.choices) == 1 and len(self.choices[0].populations) == self.size

    @cached_property
    def scored(self) -> Mask:
        """Whether each population counts towards a mean F1, which leftovers do not."""
        return np.array([label_key(name) not in CATCH_ALLS for name in self.tree.names])

    @cached_property
    def titles(self) -> tuple[str, ...]:
        """Each population's name or, if another has the same, its path."""
        names = self.tree.names
        return tuple(name if names.count(name) == 1 else self.tree.paths[i] for i, name in enumerate(names))

    @property
    def outline(self) -> list[str]:
        """Each population's name, indented by its depth in the tree."""
        parents = self.tree.parents

        def depth(population: int) -> int:
            parent = parents[population]
            return 0 if parent is None else 1 + depth(parent)

        return ["· " * depth(each) + name for each, name in enumerate(self.tree.names)]

    def parent_of(self, choice: Choice) -> int | None:
        return self.tree.parents[choice.populations[0]]

    def members(self, usable: Mask, choose: Callable[[int, Ints], Ints]) -> Mask:
        """Return populations by events: who belongs where. Events that are not `usable` belong nowhere.

        `choose` takes the index of a choice and the rows of its parent's events, and returns for each of those
        a population or NONE.
        """
        members = np.zeros((self.size, len(usable)), np.bool_)
        choice_of = {each: index for index, choice in enumerate(self.choices) for each in choice.populations}
        made = set()
        for population in self._order:
            parent, index = self.tree.parents[population], choice_of.get(population)
            in_parent = usable if parent is None else members[parent]
            if population in self.booleans:
                members[population] = in_parent & _combined(self.booleans[population], members)
            elif index is None:
                members[population] = in_parent
            elif index not in made:
                made.add(index)
                rows = np.flatnonzero(in_parent)
                chosen = choose(index, rows)
                members[chosen[chosen != NONE], rows[chosen != NONE]] = True
        return members

    @cached_property
    def _order(self) -> list[int]:
        """The populations, each after its parent and its operands."""
        needs = {each: [] if parent is None else [parent] for each, parent in enumerate(self.tree.parents)}
        for population, boolean in self.booleans.items():
            needs[population] += [operand for operand, _ in boolean.operands]
        return list(TopologicalSorter(needs).static_order())


def _combined(boolean: Boolean, members: Mask) -> Mask:
    operands = np.array([members[operand] ^ negated for operand, negated in boolean.operands])
    return np.asarray(operands.all(axis=0) if boolean.operation == "and" else operands.any(axis=0))


def depth_first(parents: Sequence[int | None], top: int | None = None) -> list[int]:
    """Return the populations below `top`, each followed by its own descendants. Siblings keep their order."""
    children = [each for each, parent in enumerate(parents) if parent == top]
    return [each for child in children for each in (child, *depth_first(parents, child))]
