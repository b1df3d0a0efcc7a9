"""One tree of populations from those of several samples, which may differ."""

from collections.abc import Sequence
from dataclasses import dataclass

from cytorule.data.names import label_key
from cytorule.gating.tree import PopulationTree
from cytorule.populations.hierarchy import depth_first


@dataclass(frozen=True)
class MergedTree:
    """Every population of any sample, in depth-first order.

    Attributes
    ----------
    places
        For each sample: by the number of a population here, its number in the sample's own tree.
    """

    tree: PopulationTree
    places: Sequence[dict[int, int]]

    def within(self, kept: Sequence[int]) -> "MergedTree":
        """Return these populations alone, in this order. Each one's parent must be among them."""
        new = {old: number for number, old in enumerate(kept)}
        parents = [None if (up := self.tree.parents[old]) is None else new[up] for old in kept]
        tree = PopulationTree.of([self.tree.names[old] for old in kept], parents)
        places = [{new[old]: own for old, own in each.items() if old in new} for each in self.places]
        return MergedTree(tree, places)


def merge(trees: Sequence[PopulationTree]) -> MergedTree:
    """Return the union of the trees. Populations are the same if they have the same name and the same parent.

    A sample may also skip gates, as when "T cells" is drawn on all events in one sample and within "non-B" in
    the others. The two are then one population, provided that their children show it: a name such as "IFNg+"
    means different cells in different places.
    """
    names: list[str] = []
    parents: list[int | None] = []
    places: list[dict[int, int]] = [{} for _ in trees]
    for index in sorted(range(len(trees)), key=lambda index: -len(trees[index].names)):  # the fullest first
        tree = trees[index]
        merged: dict[int | None, int | None] = {None: None}
        for own in depth_first(tree.parents):
            parent = merged[tree.parents[own]]
            found = _same_population(tree, own, names, parents, parent, places[index])
            if found is None:
                found = len(names)
                names.append(tree.names[own])
                parents.append(parent)
            merged[own] = found
            places[index][found] = own
    return MergedTree(PopulationTree.of(names, parents), places).within(depth_first(parents))


def _same_population(
    tree: PopulationTree,
    own: int,
    names: Sequence[str],
    parents: Sequence[int | None],
    parent: int | None,
    taken: dict[int, int],
) -> int | None:
    """Return the merged population below `parent` that is a sample's population `own`, if there is one."""
    key, own_keys = label_key(tree.names[own]), set(map(label_key, tree.names))
    namesakes = [
        each for each in depth_first(parents, parent) if label_key(names[each]) == key and each not in taken
    ]
    for each in namesakes:
        if parents[each] == parent:
            return each

    def skips_only_absent_gates(each: int) -> bool:
        above = parents[each]
        if above is None or above == parent:
            return True
        return label_key(names[above]) not in own_keys and skips_only_absent_gates(above)

    children = _children(tree.names, tree.parents, own)
    deeper = [
        each
        for each in namesakes
        if skips_only_absent_gates(each) and children & _children(names, parents, each)
    ]
    return deeper[0] if len(deeper) == 1 else None


def _children(names: Sequence[str], parents: Sequence[int | None], population: int) -> set[str]:
    return {label_key(name) for name, parent in zip(names, parents, strict=True) if parent == population}
