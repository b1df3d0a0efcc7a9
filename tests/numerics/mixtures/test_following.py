import numpy as np
import pytest

from cytorule.numerics.mixtures.following import cluster, follow

CENTRES = np.array([[0.0, 0, 0], [6, 0, 0], [0, 6, 0]])


def draw(shares, count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, count, p=shares)
    return CENTRES[labels] + rng.normal(size=(count, 3)), labels


def class_moves(values):
    clusters = cluster(*draw([0.5, 0.45, 0.05], 10_000, 0))
    followed = follow(clusters, values, np.ones(len(values)), clusters.members.sum(axis=1))
    return clusters.members.T @ followed.moves / clusters.members.sum(axis=0)[:, None]


def test_a_change_of_composition_is_no_move():
    assert np.abs(class_moves(draw([0.1, 0.4, 0.5], 3000, 1)[0])).max() < 0.15


def test_a_gain_and_an_offset_are_found_for_a_rare_class_too():
    values = draw([0.5, 0.45, 0.05], 3000, 1)[0] * [1, 0.7, 1] + [0, 0, 1]
    assert class_moves(values) == pytest.approx(np.array([[0, 0, 1], [0, 0, 1], [0, -1.8, 1]]), abs=0.25)


def test_constant_channels_and_wild_values_give_finite_moves():
    values, labels = draw([0.5, 0.45, 0.05], 500, 0)
    values[:, 2] = 7
    clusters = cluster(values, labels)
    values[:5] = 1e30
    assert np.isfinite(follow(clusters, values, np.ones(500), clusters.members.sum(axis=1)).moves).all()
