"""Folds of whole groups."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cytorule.numerics.folds import assign_folds


@given(st.integers(2, 7), st.integers(1, 60), st.integers(0, 1000))
def test_groups_with_the_same_classes_are_spread_evenly(count, groups, seed):
    rng = np.random.default_rng(seed)
    has_class = rng.random((groups, 3)) < 0.5
    folds = assign_folds(has_class, count, rng)
    assert np.ptp(np.bincount(folds, minlength=count)) <= 1
    for classes in np.unique(has_class, axis=0):
        assert np.ptp(np.bincount(folds[(has_class == classes).all(axis=1)], minlength=count)) <= 1
