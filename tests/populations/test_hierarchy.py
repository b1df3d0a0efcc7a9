import numpy as np
import pytest

from cytorule.gating.geometry.regions import Boolean
from cytorule.gating.tree import PopulationTree
from cytorule.populations.gated.trees import merge
from cytorule.populations.hierarchy import NONE, Choice, Hierarchy, depth_first
from cytorule.populations.numbering import Numbering


def random_hierarchy(rng):
    parents = [None]
    for number in range(1, 14):
        parents.append(None if rng.random() < 0.2 else int(rng.integers(number)))
    order = depth_first(parents)
    parents = [None if parents[old] is None else order.index(parents[old]) for old in order]
    groups = {}
    for number, parent in enumerate(parents):
        groups.setdefault((parent, rng.integers(2)), []).append(number)
    choices = tuple(Choice(tuple(group), (0,)) for group in groups.values())
    return Hierarchy(PopulationTree.of([f"P{n}" for n in range(14)], parents), choices, {}, ((),) * 14)


@pytest.mark.parametrize("seed", range(20))
def test_children_lie_in_their_parents_and_the_numbers_lose_nothing(seed):
    rng = np.random.default_rng(seed)
    hierarchy, usable = random_hierarchy(rng), rng.random(2000) < 0.9
    members = hierarchy.members(
        usable, lambda index, rows: rng.choice([NONE, *hierarchy.choices[index].populations], len(rows))
    )
    numbering = Numbering.of(hierarchy)
    numbers = numbering.numbers(members, ~usable)
    for each, parent in enumerate(hierarchy.tree.parents):
        assert not (members[each] & ~(usable if parent is None else members[parent])).any()
        assert (np.isin(numbers[:, numbering.columns[each]], numbering.ranges[each]) == members[each]).all()


def test_a_boolean_may_use_a_population_that_comes_after_it():
    tree = PopulationTree.of(["A not B", "A", "B"], [None] * 3)
    boolean = Boolean("and", ((1, False), (2, True)))
    hierarchy = Hierarchy(tree, (Choice((1,), (0,)), Choice((2,), (0,))), {0: boolean}, ((),) * 3)
    answers = np.array([[1, 1, NONE, NONE], [2, NONE, 2, NONE]])
    members = hierarchy.members(np.ones(4, bool), lambda index, rows: answers[index, rows])
    assert members[0].tolist() == [False, True, False, False]


def test_booleans_in_a_circle_are_refused():
    booleans = {0: Boolean("or", ((1, False),)), 1: Boolean("or", ((0, False),))}
    with pytest.raises(ValueError, match="cycle"):
        Hierarchy(PopulationTree.of(["A", "B"], [None, None]), (), booleans, ((), ()))


def test_a_sample_that_skips_a_gate_shares_the_populations_below_it():
    full = PopulationTree.of(["Live", "T", "CD4", "CD8"], [None, 0, 1, 1])
    short = PopulationTree.of(["t", "CD4", "Treg"], [None, 0, 1])
    merged = merge([short, full])
    assert merged.tree.paths == ("Live", "Live/T", "Live/T/CD4", "Live/T/CD4/Treg", "Live/T/CD8")
    assert merged.places[0] == {1: 0, 2: 1, 3: 2}


def test_a_name_alone_does_not_join_populations_in_different_places():
    merged = merge([PopulationTree.of(["CD4", "IFNg+"], [None, 0]), PopulationTree.of(["IFNg+"], [None])])
    assert merged.tree.paths == ("CD4", "CD4/IFNg+", "IFNg+")
