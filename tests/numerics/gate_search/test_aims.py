"""How a target becomes prices."""

import numpy as np
import pytest

from cytorule.numerics.gate_search.aims import ELASTICITY, FASTEST_CHANGE, Aim

WANTED, SIZES = np.array([False, False, True]), np.array([900.0, 100, 50])


def prices_by_round(aim, wanted_scores):
    """Every unwanted event is rejected, as it can be in training."""
    scores, classes = np.r_[-5.0, -5, wanted_scores], np.r_[0, 1, np.full(len(wanted_scores), 2)]
    shares, prices = 1 / np.bincount(classes)[classes], [aim.first_prices()]
    for _ in range(8):
        prices.append(aim.next_prices(prices[-1], scores, classes, shares))
    return np.array(prices)


def test_a_strict_limit_is_dear_even_when_no_training_event_leaks():
    prices = prices_by_round(Aim(WANTED, SIZES, max_leak=np.array([1, 0.001, 1])), [3.0, -1])
    assert prices[-1] == pytest.approx([0.9, ELASTICITY * 0.5 / 0.001, 1])
    assert (prices[1:] / prices[:-1]).max() == pytest.approx(FASTEST_CHANGE)


def test_leak_is_no_dearer_while_the_gates_keep_nothing():
    prices = prices_by_round(Aim(WANTED, SIZES, max_leak=np.array([0.001, 0.001, 1])), [-1.0])
    assert prices[-1] == pytest.approx([0.9, 0.1, 1])
