import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from cytorule import CytoruleError
from cytorule.cells.methods.gates import fit_gates
from cytorule.numerics.gate_search.search import MOST_SIDES

SECOND = np.array([False, True])


def f1(kept, wanted):
    return 2 * (kept & wanted).sum() / (kept.sum() + wanted.sum())


def learnt(label, *, width=6, count=6000, **options):
    """Return the rule for normal events labelled by a function, and its F1 on new ones."""
    X, new = np.random.default_rng(0).normal(size=(2, count, width))
    rule = fit_gates(X, label(X).astype(np.int64), SECOND, **options)
    return rule, f1(rule.score(new) > 0, label(new))


@pytest.mark.parametrize(
    ("label", "shape", "channels", "sides"),
    [
        (lambda X: abs(X[:, 4] - 0.5) < 0.7, "range", (4,), 2),
        (lambda X: (X[:, 1] > 0.2) & (abs(X[:, 3]) < 1), "rectangle", (1, 3), 3),
        (lambda X: abs(X[:, 0] - X[:, 5]) < 0.4, "polygon", (0, 5), 2),
    ],
)
def test_one_simple_gate_is_recovered_as_that_gate(label, shape, channels, sides):
    rule, score = learnt(label)
    assert [(gate.shape, gate.channels, len(gate.intercepts)) for gate in rule.gates] == [
        (shape, channels, sides)
    ]
    assert score > 0.99


def sequence(X):
    disc = np.hypot(X[:, 7], X[:, 31]) < 1.4
    return disc & (X[:, 2] + X[:, 39] > -0.5) & (X[:, 20] < 0.8)


def test_a_sequence_is_found_among_forty_channels():
    rule, score = learnt(sequence, width=40, count=15_000)
    assert len(rule.gates) == 3
    assert {channel for gate in rule.gates for channel in gate.channels} == {2, 7, 20, 31, 39}
    assert score > 0.97


def test_fewer_gates_allowed_give_the_best_of_them():
    scores = []
    for most in (1, 2):
        rule, score = learnt(sequence, width=40, count=4000, max_gates=most)
        assert len(rule.gates) == most
        scores.append(score)
    assert scores == pytest.approx([0.669, 0.881], abs=0.04)  # the disc alone, and with the slanted side


def test_f1_is_near_its_theoretical_best_at_the_true_class_sizes():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1], 10_000)
    X = rng.normal(size=(len(classes), 3)) + np.outer(classes, [2.5, 0, 0])
    (gate,) = fit_gates(X, classes, SECOND, sizes=np.array([20.0, 1.0])).gates

    def theory(edge):
        return 2 * ndtr(2.5 - edge) / (1 + ndtr(2.5 - edge) + 20 * ndtr(-edge))

    assert gate.channels == (0,)
    assert theory(-gate.intercepts[0] / gate.weights[0, 0]) > theory(np.linspace(0, 4, 400)).max() - 0.005


def test_costs_put_the_edge_where_bayes_does():
    classes = np.repeat([0, 1], 10_000)
    X = np.random.default_rng(0).normal(size=(len(classes), 1)) + 2.0 * classes[:, None]
    (gate,) = fit_gates(X, classes, SECOND, costs=np.array([7.0, 1.0])).gates
    assert -gate.intercepts[0] / gate.weights[0, 0] == pytest.approx(1 + np.log(7) / 2, abs=0.1)


def with_a_rare_class(seed):
    """Wanted cells, a common unwanted class apart on one channel, and a rare one apart on another."""
    classes = np.repeat([0, 1, 2], [20_000, 20_000, 500])
    centres = np.array([[0, 0, 0], [5, 0, 0], [0, 3.5, 0]])
    return np.random.default_rng(seed).normal(size=(len(classes), 3)) + centres[classes], classes


def test_a_leak_limit_is_served_for_each_class():
    X, classes = with_a_rare_class(0)
    rule = fit_gates(X, classes, np.array([True, False, False]), max_leak=np.array([1, 0.02, 0.02]))
    scores = rule.score(with_a_rare_class(1)[0])
    cutoff = max(np.quantile(scores[classes == k], 0.98) for k in (1, 2))
    assert (scores[classes == 0] > cutoff).mean() > ndtr(3.5 - 2.054) - 0.04  # one class alone allows 0.93


@pytest.mark.parametrize("target", [{"max_leak": np.array([0.002, 1])}, {"leak_per_yield": 0.003}])
def test_a_strict_target_buys_a_gate_that_f1_does_not_need(target):
    """One unwanted cell in 200 looks wanted but for a dim second channel, which costs yield to cut."""

    def cells(seed):
        rng = np.random.default_rng(seed)
        classes = np.repeat([0, 1], 20_000)
        X = rng.normal(size=(len(classes), 3)) + np.outer(classes, [9, 0, 0])
        X[:100] += [9, 2, 0]
        return X, classes

    def yield_at_the_limit(**options):
        X, classes = cells(1)
        scores = fit_gates(*cells(0), SECOND, **options).score(X)
        return (scores[classes == 1] > np.quantile(scores[classes == 0], 0.998)).mean()

    assert yield_at_the_limit() < 0.6 < 0.9 < yield_at_the_limit(**target)


def test_a_yield_target_moves_the_sides_towards_that_yield():
    X, classes = with_a_rare_class(0)
    X[classes == 1, 0] -= 3
    for least in (0.6, 0.98):
        kept = fit_gates(X, classes, np.array([True, False, False]), min_yield=least).score(X) > 0
        assert least <= kept[classes == 0].mean() < least + 0.8 * (1 - least)


def test_units_outliers_and_dead_channels_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    classes = (X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=len(X)) > 1).astype(np.int64)
    kept = fit_gates(X, classes, SECOND).score(X) > 0
    odd = np.column_stack([np.full(len(X), 7.0), X * [1e6, 1e-6, 1] + [3e6, 0, 0]])
    odd[:3, 3] = 1e12
    assert ((fit_gates(odd, classes, SECOND).score(odd) > 0) != kept).mean() < 0.005


@given(st.integers(0, 2**32), st.integers(4, 60), st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_any_small_table_gives_an_allowed_rule_and_the_same_one_again(seed, count, width, most, ties):
    rng = np.random.default_rng(seed)
    classes = np.arange(count) % 2
    X = rng.standard_cauchy(size=(count, width))
    X = np.sign(X) + np.eye(count, width) * 5 if ties else X
    first, second = (fit_gates(X, classes, SECOND, max_gates=most, seed=seed) for _ in range(2))
    assert len(first.gates) <= most
    assert max(len(gate.intercepts) for gate in first.gates) <= MOST_SIDES
    np.testing.assert_array_equal(first.score(X), second.score(X))


@pytest.mark.parametrize(
    ("X", "classes", "options", "words"),
    [
        (np.ones((4, 2)), [0, 1, 0, 1], {}, "one value"),
        (np.eye(4), [1, 1, 1, 1], {}, "one kind is missing"),
        (np.eye(4), [0, 1, 0, 1], {"max_gates": 0}, "at least 1"),
        (np.full((4, 2), np.nan), [0, 1, 0, 1], {}, "NaN"),
    ],
)
def test_what_cannot_be_learnt_is_refused(X, classes, options, words):
    with pytest.raises(CytoruleError, match=words):
        fit_gates(X, np.array(classes), SECOND, **options)


def test_the_public_tasks_reach_a_mean_f1_of_085(data):
    import pandas as pd

    scores = []
    for file in sorted((data / "cells" / "tasks").glob("*.train.parquet")):
        train, test = (pd.read_parquet(str(file).replace(".train.", part)) for part in (".train.", ".test."))
        channels = train.columns.difference(["label", "sample"])
        rule = fit_gates(train[channels].to_numpy(), (train.label == "wanted").to_numpy(np.int64), SECOND)
        scores.append(f1(rule.score(test[channels].to_numpy()) > 0, test.label == "wanted"))
    assert len(scores) == 7
    assert np.mean(scores) >= 0.85


def test_a_round_population_gets_as_many_sides_as_can_be_drawn_by_hand_and_no_more():
    rule, _ = learnt(lambda X: np.hypot(X[:, 0], X[:, 1]) < 1.2, width=2, count=20_000)
    assert [len(gate.intercepts) for gate in rule.gates] == [6]


@pytest.mark.parametrize("options", [{}, {"max_leak": np.array([0.02, 1])}])
def test_rectangles_alone_are_drawn_on_request(options):
    rule, score = learnt(sequence, width=40, count=4000, rectangles=True, max_gates=3, **options)
    assert {gate.shape for gate in rule.gates} <= {"range", "rectangle"}
    assert len(rule.gates) <= 3
    assert score > 0.6


def test_gates_at_a_strict_limit_are_steady_on_real_cultures(data):
    """A few events of the other culture lie far on the wanted side of any one line, each in another place."""
    import pandas as pd

    cells = pd.read_parquet(data / "cells" / "tasks" / "e_coli.train.parquet")
    X, classes = cells.drop(columns="label").to_numpy(float), (cells.label == "wanted").to_numpy(np.int64)
    yields = []
    for seed in range(4):
        fitted = np.random.default_rng(seed).random(len(X)) < 0.4
        rule = fit_gates(X[fitted], classes[fitted], SECOND, max_leak=np.array([0.001, 1]), seed=seed)
        scores, wanted = rule.score(X[~fitted]), classes[~fitted] == 1
        yields.append(np.mean(scores[wanted] > scores[~wanted].max()))
    assert min(yields) > 0.35  # gates that let the strays in keep under 0.2
    assert np.mean(yields) > 0.55


def test_chance_earns_no_side_among_few_events():
    """FEE_PER_STAKE: only the first of 20 channels matters."""
    classes = np.repeat([0, 1], 150)
    X = np.random.default_rng(0).normal(size=(300, 20)) + np.outer(classes, np.eye(20)[0] * 2)
    assert len(fit_gates(X, classes, SECOND).sides()) <= 3


def test_a_trifling_gain_earns_no_side_among_many_events():
    """FIXED_FEE: a second side would reject 30 of 30,000 unwanted events."""
    classes = np.repeat([0, 1], 30_000)
    X = np.random.default_rng(0).normal(size=(len(classes), 2)) + np.outer(classes, [12, 0])
    X[:30] += [12, 12]
    assert len(fit_gates(X, classes, SECOND).sides()) == 1


def test_a_side_lies_midway_in_a_gap():
    """RIDGE_UNDER_LIMIT: any side between 1 and 3 would make no error."""
    classes = np.repeat([0, 1], 200)
    X = np.random.default_rng(0).random((400, 1)) + 3 * classes[:, None]
    (gate,) = fit_gates(X, classes, SECOND, max_leak=np.array([0.001, 1])).gates
    assert 1.5 < -gate.intercepts[0] / gate.weights[0, 0] < 2.9
