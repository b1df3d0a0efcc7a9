"""Which cells set the cutoff, and the advice when they are too few."""

import numpy as np
import pytest
from cells.gaussian_cells import fit, frame

from cytorule import CytoruleError
from cytorule.cells.calibration_set import choose_calibration_set
from cytorule.cells.cutoff import cells_needed, rank
from cytorule.cells.targets import make_target
from cytorule.labelled.events import Events


def chosen(cells, max_leak):
    labels = np.repeat([0, 1], cells)
    events = Events.from_arrays(np.zeros((len(labels), 1)), labels, ("a", "b"))
    target = make_target(events.classes, np.array([False, True]), max_leak=max_leak)
    return events.take(choose_calibration_set(events, target)).counts().tolist()


def test_a_bounded_class_gives_about_two_thirds_of_its_cells_and_another_class_none():
    assert chosen(30_000, 0.01) == [pytest.approx(20_000, abs=100), 0]


@pytest.mark.parametrize(("cells", "given"), [(3800, 2995), (5900, 2995), (6000, 4742), (9400, 6294)])
def test_no_cell_is_set_aside_that_would_not_raise_the_rank(cells, given):
    assert chosen(cells, 0.001) == [given, 0]
    assert rank(given - 1, 0.001, 0.05) < rank(given, 0.001, 0.05)


def test_the_seed_cannot_be_used_to_pick_the_cells_that_set_the_cutoff():
    cells = frame({"good": 100, "bad": 600}, [3, 0])
    first, second = (fit(cells, max_leak=0.05, seed=seed).learnt for seed in (0, 1))
    np.testing.assert_array_equal(first.reserved.values, second.reserved.values)
    assert (first.folds.of_event != second.folds.of_event).any()


def test_too_few_cells_are_refused_with_a_figure_that_is_then_granted():
    with pytest.raises(CytoruleError, match=r"200 a cells.*299 to set.*about 382.*attainable now is 1\.9%"):
        chosen(200, 0.01)
    assert chosen(200, 0.019) == [cells_needed(0.019, 0.05), 0]


def test_the_number_of_cells_that_is_advised_is_enough():
    assert fit(frame({"good": 100, "bad": 382}, [5, 0]), max_leak=0.01).model.guarantee.cells == {"bad": 299}
