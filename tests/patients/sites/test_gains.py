import numpy as np
import pytest

from cytorule.patients.sites.gains import Move, find_move
from cytorule.preprocessing.scales import Arcsinh, Log

LEVELS = np.array([30.0, 60, 120, 5000])  # of a marker that few cells have, in the instrument's units


def found(scale, here):
    return find_move(scale, scale.forward(LEVELS), scale.forward(here), np.full(4, 0.01))


@pytest.mark.parametrize("scale", [Arcsinh(150), Log(0.5), Log(2.3), Log(15)])
@pytest.mark.parametrize("gain", [0.6, 1.6])
def test_a_gain_is_undone_on_any_scale(scale, gain):
    undone = found(scale, gain * LEVELS).undone(scale, scale.forward(LEVELS))
    assert scale.inverse(undone.forward([gain * 3000])) == pytest.approx([3000], rel=0.03)


@pytest.mark.parametrize("here", [[30, 60, 4000, 5000], [30, 60, 120, 150], [30, 60, 120, 260_000]])
def test_one_level_that_shows_other_cells_moves_nothing(here):
    assert found(Arcsinh(150), here) == Move()
