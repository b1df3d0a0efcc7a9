import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cytorule.patients.measurements import clusters
from cytorule.patients.measurements.clusters import cluster, nearest_centres


@pytest.mark.parametrize(("points", "channels"), [(1, 1), (63, 3), (64, 7), (101, 40)])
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


@pytest.mark.parametrize("points", [40, 3000])
def test_drawing_from_a_shortlist_gives_the_seeds_of_drawing_from_all_points(points):
    rng = np.random.default_rng(points)
    columns = rng.standard_t(3, size=(4, points)).astype(np.float32)
    inverses = clusters._inverse_exponentials(points)[0]
    seeds = [inverses.argmax()]
    while len(seeds) < 30:
        squares = cdist(columns.T, columns.T[seeds], "sqeuclidean").min(axis=1)
        seeds.append((squares**2 * inverses).argmax())
    _, sizes = cluster(columns, 30, rounds=1)
    assert sizes.tolist() == np.bincount(cdist(columns.T, columns.T[seeds]).argmin(axis=1)).tolist()


def test_there_are_no_more_clusters_than_distinct_points():
    columns = np.repeat(np.eye(3, dtype=np.float32), 30, axis=1)
    _, sizes = cluster(columns, 8)
    assert sizes.tolist() == [30, 30, 30, 0, 0, 0, 0, 0]
