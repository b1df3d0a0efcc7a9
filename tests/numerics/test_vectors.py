"""`look_up` is compiled in one of two ways, and a computer would otherwise test only its own."""

import numba
import numpy as np
import pytest

from cytorule.numerics import vectors
from cytorule.numerics.vectors import CHOICES, LANES, load, look_up, store


@pytest.mark.parametrize("portable", [False, True])
def test_every_place_of_a_row_is_found(portable, monkeypatch):
    if portable:
        monkeypatch.setattr(vectors, "_by_shuffling", vectors._lane_by_lane)

    @numba.njit
    def replace_places(table, places):
        for row in range(len(places)):
            store(places, row, 0, look_up(table, 1, load(places, row, 0)))

    rng = np.random.default_rng(0)
    table, places = rng.random((3, CHOICES), np.float32), rng.permutation(CHOICES).reshape(-1, LANES)
    found = places.astype(np.float32)
    replace_places(table, found)
    assert np.array_equal(found, table[1, places])
