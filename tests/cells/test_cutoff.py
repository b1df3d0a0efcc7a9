"""Guaranteed cutoffs, against published ranks and against simulations in which the true rates are known."""

import numpy as np
import pytest
from scipy import stats

from cytorule import CytoruleError
from cytorule.cells import cutoff as cutoffs
from cytorule.cells.targets import cells_needed, make_target
from cytorule.labelled.events import Events

RUNS = 400
MOST_MISSES = stats.binom.ppf(0.999, RUNS, 0.05)
# Scores of unwanted cells; wanted cells are shifted upwards. The last has only a few dozen values.
SHAPES = {"gaussian": stats.norm(), "heavy": stats.t(3), "tied": stats.binom(8, 0.5)}


def events(counts, wanted, samples=1):
    labels = np.tile(np.repeat(np.arange(len(counts)), counts), samples)
    groups = np.repeat(np.arange(samples), sum(counts))
    none, names = np.zeros(len(labels), bool), tuple("abcd"[: len(counts)])
    totals = np.tile(counts, (samples, 1))
    return Events(
        np.zeros((len(labels), 1)),
        labels,
        groups,
        none,
        ~none,
        names,
        np.array(wanted),
        tuple("xyz"[:samples]),
        totals,
    )


def simulate(shape, cells, shifts, **aims):
    """Return each run's true share kept in each stratum, and its cutoff."""
    target, rng = make_target(cells.classes, cells.wanted, **aims), np.random.default_rng(1)
    shifts = np.array(shifts)
    draws = shape.rvs((RUNS, len(cells)), random_state=rng) + shifts[cells.groups, cells.labels]
    chosen = [cutoffs.choose(target, scores, cells) for scores in draws]
    return shape.sf(np.array([cutoff.value for cutoff in chosen])[:, None, None] - shifts), chosen


@pytest.mark.parametrize(
    ("cells", "share", "rank"),
    [(58, 0.05, 0), (59, 0.05, 1), (299, 0.01, 1), (1000, 0.01, 5), (1000, 0.05, 39), (7796, 0.001, 4)],
)
def test_ranks(cells, share, rank):
    assert cutoffs.rank(cells, share, 0.05) == rank


def test_cells_needed():
    shares = (0.05, 0.01, 0.001, 0.0001)
    assert [cells_needed(share, 0.05) for share in shares] == [59, 299, 2995, 29956]
    assert [cells_needed(share, 0.01) for share in shares] == [90, 459, 4603, 46050]


def test_the_cutoff_is_the_order_statistic_and_its_bound_the_beta_quantile():
    cells = events([1000, 0], [False, True])
    cutoff = cutoffs.choose(make_target(cells.classes, cells.wanted, max_leak=0.01), np.arange(1000.0), cells)
    assert cutoff.value == 995
    assert cutoff.bounds[0] == pytest.approx(stats.beta.ppf(0.95, 5, 996))


@pytest.mark.parametrize("shape", SHAPES)
def test_leak_limits_hold_for_every_class_and_sample_at_once(shape):
    cells = events([300, 1000, 0], [False, False, True], samples=2)
    kept, _ = simulate(SHAPES[shape], cells, [[0, 1, 4], [0, 1, 4]], max_leak={"a": 0.01, "*": 0.05})
    assert (kept[:, :, :2] > [0.01, 0.05]).any(axis=(1, 2)).sum() <= MOST_MISSES


def test_the_leak_limit_is_no_stricter_than_it_must_be():
    kept, _ = simulate(stats.norm(), events([1000, 0], [False, True]), [[0, 3]], max_leak=0.05)
    assert stats.binomtest(int((kept[:, 0, 0] > 0.05).sum()), RUNS, 0.0433).pvalue > 0.001


@pytest.mark.parametrize("shape", SHAPES)
def test_the_least_yield_holds(shape):
    kept, _ = simulate(SHAPES[shape], events([0, 500], [False, True]), [[0, 3]], min_yield=0.9)
    assert (kept[:, 0, 1] < 0.9).sum() <= MOST_MISSES
    assert kept[:, 0, 1].mean() < 0.97


@pytest.mark.parametrize("shape", SHAPES)
def test_purity_holds(shape):
    kept, chosen = simulate(
        SHAPES[shape], events([1000, 1000], [False, True]), [[0, 4]], min_purity=0.99, prevalence=0.1
    )
    certified = np.array([not cutoff.refusal for cutoff in chosen])
    leak, good = kept[certified, 0].T
    assert certified.mean() > 0.9
    assert (0.9 * good / (0.9 * good + 0.1 * leak) < 0.99).sum() <= MOST_MISSES
    assert good.mean() > 0.5


def test_too_few_cells_are_refused_with_a_figure_that_is_then_granted():
    cells, rng = events([200, 200], [False, True]), np.random.default_rng(0)
    with pytest.raises(CytoruleError, match=r"200 a cells.*299 to set.*about 382.*attainable now is 1\.9%"):
        cutoffs.set_aside(cells, make_target(cells.classes, cells.wanted, max_leak=0.01), rng)
    aside = cutoffs.set_aside(cells, make_target(cells.classes, cells.wanted, max_leak=0.019), rng)
    assert aside.sum() == cells_needed(0.019, 0.05)
    assert not aside[cells.labels == 1].any()


@pytest.mark.parametrize(
    ("aims", "message"),
    [
        ({"max_leak": 0.01, "min_yield": 0.9}, "only one target"),
        ({"max_leak": 0.01, "costs": {"a": 2}}, "only one target"),
        ({"max_leak": 1}, "between 0 and 1"),
        ({"max_leak": {"b": 0.1}}, "which is kept"),
        ({"max_leak": {"aa": 0.1}}, "Did you mean a"),
        ({"min_purity": 0.9}, "--prevalence"),
        ({"priors": {"a": 0.3, "b": 0.3}}, "add up to 0.6"),
        ({"costs": {"a": float("nan")}}, "not negative"),
        ({"costs": {"a": 0}}, "never wrong"),
        ({"costs": {"a:a": 1}}, "no error"),
    ],
)
def test_senseless_targets_are_refused(aims, message):
    with pytest.raises(CytoruleError, match=message):
        make_target(("a", "b"), np.array([False, True]), **aims)
