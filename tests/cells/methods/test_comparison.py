"""How `auto` chooses among methods."""

import numpy as np
import pytest

from cytorule.cells.methods.comparison import best_method
from cytorule.cells.metrics import metric
from cytorule.cells.targets import Target


@pytest.mark.parametrize("limits", [None, np.array([0.01, 1])])
def test_a_method_that_wins_at_one_leak_alone_is_not_chosen(limits):
    labels, target = np.repeat([0, 1], [1000, 100]), Target(np.array([False, True]), limits)
    bad = np.arange(1000.0)
    lucky, steady = np.r_[bad, np.full(100, 989.5)], np.r_[bad, 0, np.full(99, 2000)]
    assert metric(target, lucky, labels) > metric(target, steady, labels)
    assert best_method(target, {"lucky": lucky, "steady": steady, "same": steady}, labels) == "steady"


def test_with_no_target_methods_are_compared_around_a_leak_of_one_percent():
    labels, target = np.repeat([0, 1], [1000, 100]), Target(np.array([False, True]))
    bad = np.arange(1000.0)
    scores = {
        "half at no leak": np.r_[bad, np.full(50, 2000), np.zeros(50)],
        "all at 1% leak": np.r_[bad, np.full(100, 989.5)],
        "all at 2% leak": np.r_[bad, np.full(100, 979.5)],
    }
    assert [metric(target, each, labels) for each in scores.values()] == [0.5, 1, 0]
    assert best_method(target, scores, labels) == "all at 1% leak"


def test_a_method_that_wins_only_far_from_the_limit_is_not_chosen():
    labels, target = np.repeat([0, 1], [1000, 100]), Target(np.array([False, True]))
    bad = np.arange(1000.0)
    near = np.r_[bad, np.full(60, 2000), np.zeros(40)]
    far = np.r_[bad, np.full(50, 2000), np.full(50, 920)]  # the better one only beyond a leak of 8%
    assert best_method(target, {"far": far, "near": near}, labels) == "near"
