"""Assign whole groups, such as subjects or samples, to the folds of a cross-validation."""

import numpy as np

from cytorule.arrays import Ints, Mask


def assign_folds(has_class: Mask, count: int, rng: np.random.Generator) -> Ints:
    """Return each group's fold, from 0 to `count` − 1, spreading the classes over the folds.

    The groups are shuffled, sorted by the set of classes that they have, and given to the folds in turn.
    So groups with the same classes go to different folds, and the folds' sizes differ by one group at most.

    Parameters
    ----------
    has_class
        Groups by classes: whether the group has a member of that class. The last class is sorted on first.
    count
        The number of folds.
    rng
        The source of the shuffle.
    """
    shuffled = rng.permutation(len(has_class))
    order = shuffled[np.lexsort(has_class[shuffled].T)]
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % count
    return folds
