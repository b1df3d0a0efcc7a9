import numpy as np
import pytest
from preprocessing.tubes import PANEL, SEEN, tube

from cytorule.preprocessing.learning import learn

rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    "column",
    [
        np.cumsum(rng.random(2000)),
        rng.permutation(2000),
        np.repeat([0.5, 2.5], 1000),
        rng.integers(1, 4, 2000),
        rng.choice(3, 2000, p=[0.6, 0.3, 0.1]),
        rng.integers(0, 40, 2000),
        rng.permutation(20_000)[:2000],
        -np.cumsum(rng.random(2000)),
    ],
)
def test_bookkeeping_is_known_by_behaviour(column):
    assert list(learn([tube([*PANEL, "X"], np.column_stack([SEEN, column]))]).left_out) == ["X"]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("Id2", SEEN[:, 1]),
        ("Class 2", SEEN[:, 1]),
        ("Nd142Di", rng.poisson(2, 2000)),
        ("CD117", np.where(np.arange(2000) % 400, 1, SEEN[:, 1])),
        ("Area", rng.poisson(80, 2000)),
    ],
)
def test_measurements_that_resemble_bookkeeping_are_used(name, column):
    assert not learn([tube([*PANEL, name], np.column_stack([SEEN, column]))]).left_out


def shuffled(values):
    return np.random.default_rng(1).permutation(values)


def reason(column, others=SEEN):
    values = np.column_stack([others[: len(column)], column])
    return learn([tube([*PANEL, "X"], values)]).left_out.get("X", "used")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.arange(2000) % 60 + 0.5, "clock"),  # wraps round often
        (np.arange(2000) % 8 + 0.5, "used"),
        (np.arange(20) + 0.5, "clock"),
        (np.arange(6) + 0.5, "used"),  # a few events may be in order by chance
        (shuffled(np.arange(400) % 3 + 1), "like a label"),
        (shuffled(np.arange(80) % 3 + 1), "used"),
        (np.repeat(shuffled(np.arange(8)) + 0.5, 250), "long runs"),
        (np.repeat(shuffled(np.arange(80)) + 0.5, 25), "used"),
        (np.repeat([0, 1.5, 0, 2.5], 500), "long runs"),
        (np.where(np.arange(2000) % 400, 0, SEEN[:, 1]), "used"),  # a marker that is seldom seen
        (shuffled(np.repeat(np.arange(1, 10), [2, 20, 200, 400, 756, 400, 200, 20, 2])), "like a label"),
        (np.random.default_rng(1).poisson(20, 2000), "used"),
        (shuffled(np.arange(2000) % 100), "like a label"),
        (shuffled(np.repeat(np.arange(40), [25, *[50] * 38, 25])), "like a label"),
        (shuffled(np.repeat(np.arange(20), [10, *[110] * 18, 10])), "used"),
        (shuffled(np.arange(2000) % 320), "used"),
        (shuffled(np.arange(2000) * 25), "row number"),
        (shuffled(np.arange(2000) * 200), "used"),  # so wide a range that no repeat need occur
    ],
)
def test_either_side_of_each_limit(column, expected):
    assert expected in reason(column)
