import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cytorule.patients.measurements.clusters import cluster, nearest_centres


@pytest.mark.parametrize(("points", "channels"), [(1, 1), (31, 3), (32, 7), (101, 40)])
def test_the_nearest_centres_are_scipys(points, channels):
    rng = np.random.default_rng(0)
    columns, centres = rng.normal(size=(channels, points)).astype(np.float32), rng.normal(size=(9, channels))
    squares, nearest = nearest_centres(columns, centres)
    expected = cdist(columns.T, centres, "sqeuclidean")
    assert (nearest == expected.argmin(axis=1)).all()
    np.testing.assert_allclose(squares, expected.min(axis=1), rtol=1e-4)


def test_each_distant_point_is_seeded_wherever_it_lies_in_a_tile():
    columns = np.full((2, 45), 50, dtype=np.float32)
    columns[0, [0, 17, 44]] = 60, 70, 80
    centres, sizes = cluster(columns, 4, rounds=1)
    assert sorted(zip(centres[:, 0], sizes, strict=True)) == [(50, 42), (60, 1), (70, 1), (80, 1)]
