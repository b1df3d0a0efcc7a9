import numpy as np
import pytest

from cytorule import CytoruleError
from cytorule.data.spillover import Spillover


def test_dyes_that_are_alike_are_unmixed_until_rounding_would_swamp_them():
    def pair(difference):
        return Spillover(("A", "B"), np.array([[1, 1 - difference], [1 - difference, 1]]))

    np.testing.assert_allclose(pair(1e-8).matrix @ pair(1e-8).unmixing_matrix(), np.eye(2), atol=1e-6)
    with pytest.raises(CytoruleError, match="cannot be inverted"):
        pair(1e-12).unmixing_matrix()


def test_more_dyes_than_detectors_cannot_be_unmixed():
    with pytest.raises(CytoruleError, match="cannot be inverted"):
        Spillover(("A",), np.ones((2, 1)), dyes=("X", "Y")).unmixing_matrix()


@pytest.mark.parametrize(
    ("matrix", "plausible"),
    [
        ([[1, 3], [0.1, 1]], True),
        ([[100, 20], [5, 100]], True),
        ([[0.8, 0.2], [0, 1]], True),
        ([[0.3, 1], [0, 1]], False),
    ],
)
def test_each_dye_must_shine_in_its_own_detector(matrix, plausible):
    assert Spillover(("A", "B"), np.array(matrix, float)).is_plausible == plausible
