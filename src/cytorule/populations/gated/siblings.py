"""Which siblings share no cells, and so can be learnt as one choice."""

from collections.abc import Sequence

import numpy as np

from cytorule.populations.gated.examples import Examples

# A cell that is in two populations of one choice is given to the smaller, so the other loses up to this share.
MOST_OVERLAP = 0.02
# Gates that are drawn by hand to meet at an edge overlap a little, which can be much of a small population. Beyond
# this share of it, the overlap is taken to be meant.
MOST_OVERLAP_AT_AN_EDGE = 0.25
# Gates on different plots can miss each other by chance. With this many cells in each, they seldom do.
CELLS_TO_SHOW_A_GAP = 20


def group_siblings(examples: Examples, populations: Sequence[int]) -> list[list[int]]:
    """Return the populations in groups: each joins the first group of its siblings that it does not overlap."""
    parents = examples.hierarchy.tree.parents
    groups: list[list[int]] = []
    for population in populations:
        for group in groups:
            if parents[group[0]] == parents[population] and all(
                _apart(examples, population, each) for each in group
            ):
                group.append(population)
                break
        else:
            groups.append([population])
    return groups


def _apart(examples: Examples, one: int, other: int) -> bool:
    in_both_trees = examples.drawn[:, one] & examples.drawn[:, other]
    first, second = examples.members[[one, other]] & in_both_trees[examples.sample_of]
    plots = examples.hierarchy.plots
    same_plot = bool(plots[one]) and set(plots[one]) == set(plots[other])
    enough = min(np.count_nonzero(first), np.count_nonzero(second)) >= CELLS_TO_SHOW_A_GAP
    if not in_both_trees.any() or not (same_plot or enough):
        return False
    smaller, larger = sorted(examples.weights[each].sum() for each in (first, second))
    allowed = MOST_OVERLAP * smaller
    if same_plot:
        allowed = min(MOST_OVERLAP * larger, MOST_OVERLAP_AT_AN_EDGE * smaller)
    return bool(examples.weights[first & second].sum() <= allowed)
