import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cytorule.gating.tree import PopulationTree

# A child comes before its parent, and a name is repeated.
TREE = PopulationTree.of(["CD8+", "Live", "T", "NK", "CD8+"], [2, None, 1, 1, 3])


def test_paths_follow_from_names_and_parents():
    assert TREE.paths == ("Live/T/CD8+", "Live", "Live/T", "Live/NK", "Live/NK/CD8+")
    assert TREE.matches("CD8+") == [0, 4]
    assert TREE.find("nk/cd8+", source="model.json") == 4


def test_frequencies_are_of_the_parent_and_of_all():
    frequencies = TREE.frequencies([10, 80, 40, 0, 0], all_events=100)
    assert [each.of_parent for each in frequencies] == [0.25, 0.8, 0.5, 0, None]
    assert [each.of_all for each in frequencies] == [0.1, 0.8, 0.4, 0, 0]


@given(st.integers(0, 2**32))
def test_a_population_holds_what_it_and_all_its_ancestors_select(seed):
    selected = np.random.default_rng(seed).random((5, 50)) < 0.7
    masks = TREE.masks(lambda number, _: selected[number])
    for mask, lineage in zip(masks, ([1, 2, 0], [1], [1, 2], [1, 3], [1, 3, 4]), strict=True):
        assert (mask == selected[lineage].all(axis=0)).all()


def test_a_tree_can_be_saved():
    assert msgspec.json.decode(msgspec.json.encode(TREE), type=PopulationTree) == TREE
