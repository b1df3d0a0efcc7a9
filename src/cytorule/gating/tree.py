"""The tree of populations: names, parents and paths, and the masks and frequencies that follow from them.

Nothing here depends on how a population's cells are picked out, whether by a drawn gate or by a classifier.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from cytorule.arrays import Mask
from cytorule.errors import CytoruleError, unknown
from cytorule.wording import listing

# Far beyond any real gating; it bounds the length of the paths that a damaged file can make.
MOST_LEVELS = 100


@dataclass(frozen=True)
class Frequency:
    """The size of one population in one sample."""

    name: str
    path: str
    events: int
    parent_events: int  # for a population at the top of the tree, all events
    all_events: int

    @property
    def of_parent(self) -> float | None:
        """The share of its parent's events, or None if the parent is empty."""
        return self.events / self.parent_events if self.parent_events else None

    @property
    def of_all(self) -> float | None:
        """The share of the sample's events, or None if the sample is empty."""
        return self.events / self.all_events if self.all_events else None


class PopulationTree(Struct, frozen=True, dict=True):
    """A hierarchy of named populations. Siblings may overlap, and names may repeat.

    A population is known by its number, which is its place in each of the attributes.

    Attributes
    ----------
    names
        Each population's own name, such as "CD4+".
    parents
        The number of each one's parent, or None at the top of the tree.
    paths
        The names from the top of the tree down to each one, such as "Live/T cells/CD4+".
    """

    names: tuple[str, ...]
    parents: tuple[int | None, ...]
    paths: tuple[str, ...]

    @classmethod
    def of(cls, names: Sequence[str], parents: Sequence[int | None]) -> "PopulationTree":
        """Return the tree with these names and parents. A parent may be listed after its children."""
        paths = ["/".join(names[each] for each in _lineage(parents, number)) for number in range(len(names))]
        return cls(tuple(names), tuple(parents), tuple(paths))

    def matches(self, name: str) -> list[int]:
        """Return the populations that a user may mean by a name, a path or the end of a path.

        Case and surrounding spaces are ignored only if nothing matches as it was typed.
        """
        return self._matches(name, str) or self._matches(name, lambda text: text.strip().casefold())

    def _matches(self, name: str, normalise: Callable[[str], str]) -> list[int]:
        typed = normalise(name)
        paths = [normalise(path) for path in self.paths]
        whole_paths = [number for number, path in enumerate(paths) if path == typed.removeprefix("/")]
        if whole_paths:
            return whole_paths
        # A name may itself hold a slash, so the text must cover all of it: "CD8" does not mean "CD4/CD8".
        return [
            number
            for number, path in enumerate(paths)
            if f"/{path}".endswith(f"/{typed}") and len(typed) >= len(normalise(self.names[number]))
        ]

    def find(self, name: str, *, source: str) -> int:
        """Return the one population that `name` means, or refuse. `source` names the file that holds the tree."""
        found = self.matches(name)
        if not found:
            raise unknown("gate", name, self.names, owner=source)
        if len(found) > 1:
            paths = listing(f"'{self.paths[number]}'" for number in found)
            raise CytoruleError(
                f"{source} has {len(found)} gates called '{name}'. Give a path: {paths}.",
                code="ambiguous_gate",
            )
        return found[0]

    def masks(self, select: Callable[[int, Mapping[int, Mask]], Mask]) -> list[Mask]:
        """Return which events belong to each population: those that it selects among its parent's.

        `select` takes a population's number and the masks made so far, and returns a mask over all events.
        It is called for the populations in order, except that a parent always comes before its children.
        """
        masks: dict[int, Mask] = {}
        for number in self._parents_first:
            selected = select(number, masks)
            parent = self.parents[number]
            masks[number] = selected if parent is None else selected & masks[parent]
        return [masks[number] for number in range(len(self.names))]

    @cached_property
    def _parents_first(self) -> list[int]:
        lineages = (_lineage(self.parents, number) for number in range(len(self.names)))
        return list(dict.fromkeys(number for lineage in lineages for number in lineage))

    def frequencies(self, counts: Sequence[int], all_events: int) -> list[Frequency]:
        """Return each population's frequency, given the events in each and in the whole sample."""
        frequencies = []
        for name, path, parent, events in zip(self.names, self.paths, self.parents, counts, strict=True):
            parent_events = all_events if parent is None else counts[parent]
            frequencies.append(Frequency(name, path, events, parent_events, all_events))
        return frequencies


def _lineage(parents: Sequence[int | None], number: int) -> list[int]:
    """Return a population's ancestors from the top of the tree down, and then the population itself.

    In a damaged gate file a population can be its own ancestor. The walk then stops, so that the population
    has a path by which to refuse it and the others stay usable.
    """
    lineage = [number]
    while (parent := parents[lineage[-1]]) is not None and parent not in lineage:
        lineage.append(parent)
        if len(lineage) > MOST_LEVELS:
            raise CytoruleError(
                f"populations may be nested {MOST_LEVELS} deep at most", code="too_many_gates"
            )
    return lineage[::-1]
