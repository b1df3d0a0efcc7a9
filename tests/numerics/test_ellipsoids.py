import numpy as np
import pytest

from cytorule.numerics.ellipsoids import Ellipsoids


@pytest.mark.parametrize("channels", [1, 2, 5, 6, 7, 12, 13, 40])
def test_distances_are_those_of_the_formula_at_any_width(channels):
    rng = np.random.default_rng(channels)
    means, values = rng.normal(100, 3, (5, channels)), rng.normal(100, 3, (70, channels))
    whiteners = np.triu(rng.normal(size=(5, channels, channels)))
    ellipsoids = Ellipsoids(means, whiteners)
    true = (np.einsum("ikj,kju->iku", values[:, None] - means, whiteners) ** 2).sum(axis=2)
    distances = ellipsoids.distances(values)
    np.testing.assert_allclose(distances, true, rtol=1e-4, atol=1e-4)
    assert (distances == ellipsoids.bounds(values)[:, None]).any(axis=1).all()
