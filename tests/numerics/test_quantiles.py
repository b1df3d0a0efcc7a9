import numpy as np
import pytest

from cytorule.numerics.quantiles import of_sorted


@pytest.mark.parametrize("shape", [(1,), (2,), (101,), (1, 3), (3, 3), (40, 5)])
@pytest.mark.parametrize("shares", [0.5, 1, [0, 0.013, 1]])
def test_quantiles_are_those_of_numpy(shape, shares):
    values = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(
        of_sorted(np.sort(values, axis=0), shares), np.quantile(values, shares, axis=0)
    )
