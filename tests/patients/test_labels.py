import numpy as np
from cohorts import table

from cytorule.patients.labels import Labels


def test_splits_and_shuffles_respect_subjects():
    rng = np.random.default_rng(0)
    replicated = Labels.of(table(rng, 12, replicates=3).roster, "ill")
    paired = Labels(("a", "b"), np.tile([0, 0, 1], 12), np.repeat(np.arange(12), 3))
    for labels in (replicated, paired):
        assert (np.ptp(labels.folds(5, rng).reshape(12, 3), axis=1) == 0).all()
    shuffled = replicated.shuffled(rng).class_of.reshape(12, 3)
    assert (np.ptp(shuffled, axis=1) == 0).all() and shuffled.sum() == 18
    assert (shuffled.ravel() != replicated.class_of).any()
    swapped = paired.shuffled(rng).class_of.reshape(12, 3)
    assert {tuple(row) for row in swapped} == {(0, 0, 1), (1, 1, 0)}
