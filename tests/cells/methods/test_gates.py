import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from cytorule.cells.methods.gates import BoxOutline, ConvexGate, GateRule


@given(st.integers(0, 2**32), st.floats(-1, 1.5))
def test_the_outlines_at_a_cutoff_hold_the_events_that_score_above_it(seed, cutoff):
    rng = np.random.default_rng(seed)
    upright = np.array([[1.0, 0], [-2, 0], [0, 3], [0, 1]])
    gates = (
        ConvexGate((2,), np.array([[-1.5]]), np.array([2.0])),
        ConvexGate((1, 0), upright, rng.uniform(0.5, 3, 4)),
        ConvexGate((0, 2), rng.normal(size=(1 + seed % 6, 2)), rng.uniform(0.5, 3, 1 + seed % 6)),
    )
    rule, X = GateRule(3, gates), rng.normal(size=(500, 3))
    inside = []
    for gate in gates:
        outline = gate.outline(cutoff, np.tile([-1e6, 1e6], (3, 1)))
        values = X[:, outline.channels]
        if isinstance(outline, BoxOutline):
            inside.append(((outline.low < values) & (values < outline.high)).all(axis=1))
        else:
            inside.append(Outline(outline.vertices).contains_points(values))
        np.testing.assert_array_equal(inside[-1], gate.margin(X) > cutoff)
    np.testing.assert_array_equal(np.all(inside, axis=0), rule.score(X) > cutoff)


def test_nan_is_never_kept():
    rule = GateRule(2, (ConvexGate((0, 1), np.eye(2), np.ones(2)),))
    assert np.isnan(rule.score(np.array([[np.nan, 1], [1, np.nan]]))).all()


@pytest.mark.parametrize(
    ("channels", "weights", "intercepts"),
    [
        ((0, 2), [[1, 1]], [0]),
        ((-1,), [[1]], [0]),
        ((0, 0), [[1, 1]], [0]),
        ((0,), [[1, 1]], [0]),
        ((0,), [[1]], [0, 1]),
        ((0,), [[1]], 0),
        ((0,), [[0]], [0]),
        ((0,), [[np.inf]], [0]),
    ],
)
def test_a_damaged_rule_cannot_be_built(channels, weights, intercepts):
    with pytest.raises(ValueError, match="gate"):
        GateRule(2, (ConvexGate(channels, np.array(weights, float), np.array(intercepts, float)),))
