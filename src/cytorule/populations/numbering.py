"""An event's populations as numbers, for the columns that copies gain.

The column `population` holds the deepest population of an event, along the first choice within each parent.
Populations that overlap those go to further columns, so nothing is lost. A population is then one range of
numbers in one column, which FlowJo can gate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.populations.hierarchy import Hierarchy, depth_first

COLUMN = "population"
UNGATED = 0  # the number of an event that is in none of a column's populations


@dataclass(frozen=True)
class Numbering:
    """Population i has the number i + 1. The number after the last is for unassigned events.

    Attributes
    ----------
    words
        The name for each number.
    columns
        The index of the column that holds each population.
    ranges
        For each population, its own number and those of its descendants.
    """

    words: tuple[str, ...]
    columns: tuple[int, ...]
    ranges: tuple[range, ...]

    @classmethod
    def of(cls, hierarchy: Hierarchy) -> Self:
        columns = [0] * hierarchy.size
        _place(hierarchy, None, 0, columns)
        parents = hierarchy.tree.parents
        ranges = [range(each + 1, each + 2 + len(depth_first(parents, each))) for each in range(len(parents))]
        taken = {title.casefold() for title in hierarchy.titles}
        ungated = "in no population" if "ungated" in taken else "ungated"
        unassigned = "unlike training" if "unassigned" in taken else "unassigned"
        return cls((ungated, *hierarchy.titles, unassigned), tuple(columns), tuple(ranges))

    @property
    def headings(self) -> list[str]:
        """The names of the columns: population, population_2, ..."""
        return [COLUMN, *(f"{COLUMN}_{place}" for place in range(2, max(self.columns) + 2))]

    @property
    def unassigned(self) -> int:
        return len(self.words) - 1

    def numbers(self, members: Mask, unassigned: Mask) -> Ints:
        """Return events by columns, given populations by events and which events are unassigned."""
        numbers = np.full((max(self.columns) + 1, len(unassigned)), UNGATED)
        for population, column in enumerate(self.columns):  # children follow their parent, and overwrite it
            numbers[column, np.flatnonzero(members[population])] = population + 1
        numbers[:, unassigned] = self.unassigned
        return numbers.T


def _place(hierarchy: Hierarchy, parent: int | None, first: int, columns: list[int]) -> int:
    """Put all that lies within `parent` in columns from `first` on, and return the first column left free."""
    groups = [choice.populations for choice in hierarchy.choices if hierarchy.parent_of(choice) == parent]
    chosen = {each for group in groups for each in group}
    children = [each for each, above in enumerate(hierarchy.tree.parents) if above == parent]
    groups += [(child,) for child in children if child not in chosen]
    for group in groups:
        for population in group:
            columns[population] = first
        # The populations of a group share no cells, so their descendants can share columns.
        first = max(first + 1, *(_place(hierarchy, population, first, columns) for population in group))
    return first
