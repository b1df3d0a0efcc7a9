"""Folds of whole samples."""

import numpy as np
import pytest
from cells.gaussian_cells import frame

import cytorule
from cytorule.labelled.events import Events
from cytorule.labelled.folds import assign_folds


def test_several_files_of_a_class_are_left_out_whole():
    classes = {
        "good": [frame({"good": 200}, [3], seed) for seed in range(3)],
        "bad": frame({"bad": 600}, [0], 5),
    }
    learnt = cytorule.cells.fit(classes=classes, keep="good", method="lda").learnt
    folds = [len(set(learnt.folds.of_event[learnt.training.groups == sample])) for sample in range(4)]
    assert folds == [3, 1, 1, 1]


@pytest.mark.parametrize(("samples", "count"), [(1, 3), (2, 2), (4, 4), (12, 5)])
def test_each_sample_is_a_fold_up_to_five(samples, count):
    labels, groups = np.arange(240) % 2, np.arange(240) // (240 // samples)
    names = tuple(map(str, range(samples)))
    events = Events.from_arrays(np.zeros((240, 1)), labels, ("a", "b"), groups=groups, samples=names)
    folds = assign_folds(events, np.random.default_rng(0))
    assert set(folds.of_event) == set(range(count))
    assert np.array_equal(folds.of_event, folds.of_sample[groups]) == (samples > 1)
