from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Polygon


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_polygons_agree_with_flowutils_away_from_edges(seed, corners):
    from flowutils.gating import points_in_polygon

    rng = np.random.default_rng(seed)
    vertices, points = rng.random((corners, 2)), rng.random((300, 2))
    ours = Polygon((Axis(Signal("A")), Axis(Signal("B"))), vertices).contains(list(points.T))
    assert (ours == points_in_polygon(vertices, points)).all()


@given(st.integers(0, 10**6), st.integers(3, 12), st.sampled_from([1, 100, 10**6]))
def test_polygons_hold_their_edges_however_many_are_compared_at_once(seed, corners, pairs):
    vertices = 2.0 * np.random.default_rng(seed).integers(4, size=(corners, 2))
    polygon, points = (
        Polygon((Axis(Signal("A")), Axis(Signal("B"))), vertices),
        np.indices((7, 7)).reshape(2, -1),
    )
    singly = [polygon.contains(list(point[:, None]))[0] for point in points.T]
    with mock.patch("cytorule.gating.geometry.regions.MOST_PAIRS", pairs):
        assert polygon.contains(list(points)).tolist() == singly
        assert polygon.contains(list(np.r_[vertices, (vertices + np.roll(vertices, 1, 0)) / 2].T)).all()
