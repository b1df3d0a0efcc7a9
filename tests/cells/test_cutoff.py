"""Guaranteed cutoffs, against published ranks and against simulations in which the true rates are known."""

import numpy as np
import pytest
from scipy import stats

from cytorule import CytoruleError
from cytorule.cells.cutoff import cells_needed, choose_cutoff, decide, rank
from cytorule.cells.targets import make_target
from cytorule.labelled.events import Events

RUNS = 400
MOST_MISSES = stats.binom.ppf(0.999, RUNS, 0.05)
# Scores of unwanted cells; wanted cells are shifted upwards. The last has only a few dozen values.
SHAPES = {"gaussian": stats.norm(), "heavy": stats.t(3), "tied": stats.binom(8, 0.5)}


def events(counts, samples=1):
    labels = np.tile(np.repeat(np.arange(len(counts)), counts), samples)
    groups = np.repeat(np.arange(samples), sum(counts))
    classes, names = tuple("abcd"[: len(counts)]), tuple("xyz"[:samples])
    return Events.from_arrays(np.zeros((len(labels), 1)), labels, classes, groups=groups, samples=names)


def target_for(cells, **options):
    """The last class is the wanted one."""
    return make_target(cells.classes, np.array(cells.classes) == cells.classes[-1], **options)


def simulate(shape, cells, shifts, **options):
    """Return each run's true share kept in each stratum, and its cutoff."""
    target, rng = target_for(cells, **options), np.random.default_rng(1)
    shifts = np.array(shifts)
    draws = shape.rvs((RUNS, len(cells)), random_state=rng) + shifts[cells.groups, cells.labels]
    chosen = [choose_cutoff(target, scores, cells) for scores in draws]
    return shape.sf(np.array([cutoff.value for cutoff in chosen])[:, None, None] - shifts), chosen


@pytest.mark.parametrize(
    ("cells", "share", "published"),
    [(58, 0.05, 0), (59, 0.05, 1), (299, 0.01, 1), (1000, 0.01, 5), (1000, 0.05, 39), (7796, 0.001, 4)],
)
def test_ranks(cells, share, published):
    assert rank(cells, share, 0.05) == published


def test_cells_needed():
    shares = (0.05, 0.01, 0.001, 0.0001)
    assert [cells_needed(share, 0.05) for share in shares] == [59, 299, 2995, 29956]
    assert [cells_needed(share, 0.01) for share in shares] == [90, 459, 4603, 46050]


@pytest.mark.parametrize("share", [0.5, 0.05, 0.001])
@pytest.mark.parametrize("risk", [0.5, 0.05, 0.001])
def test_the_cells_needed_for_a_rank_are_a_negative_binomial_quantile(share, risk):
    for order in (2, 3, 40):
        needed = cells_needed(share, risk * 1.001, order)
        assert needed == order + stats.nbinom.isf(risk * 1.001, order, share)


def test_the_cutoff_is_the_order_statistic_and_its_bound_the_beta_quantile():
    cells = events([1000, 0])
    cutoff = choose_cutoff(target_for(cells, max_leak=0.01), np.arange(1000.0), cells)
    assert cutoff.value == 995
    assert cutoff.bounds[0] == pytest.approx(stats.beta.ppf(0.95, 5, 996))


@pytest.mark.parametrize("shape", SHAPES)
def test_leak_limits_hold_for_every_class_and_sample_at_once(shape):
    cells = events([300, 1000, 0], samples=2)
    kept, _ = simulate(SHAPES[shape], cells, [[0, 1, 4], [0, 1, 4]], max_leak={"a": 0.01, "*": 0.05})
    assert (kept[:, :, :2] > [0.01, 0.05]).any(axis=(1, 2)).sum() <= MOST_MISSES


def test_the_leak_limit_is_no_stricter_than_it_must_be():
    kept, _ = simulate(stats.norm(), events([1000, 0]), [[0, 3]], max_leak=0.05)
    assert stats.binomtest(int((kept[:, 0, 0] > 0.05).sum()), RUNS, 0.0433).pvalue > 0.001


@pytest.mark.parametrize("shape", SHAPES)
def test_the_least_yield_holds(shape):
    kept, _ = simulate(SHAPES[shape], events([0, 500]), [[0, 3]], min_yield=0.9)
    assert (kept[:, 0, 1] < 0.9).sum() <= MOST_MISSES
    assert kept[:, 0, 1].mean() < 0.97


@pytest.mark.parametrize("shape", SHAPES)
def test_purity_holds(shape):
    kept, chosen = simulate(SHAPES[shape], events([1000, 1000]), [[0, 4]], min_purity=0.99, prevalence=0.1)
    certified = np.array([not cutoff.refusal for cutoff in chosen])
    leak, good = kept[certified, 0].T
    assert certified.mean() > 0.9
    assert (0.9 * good / (0.9 * good + 0.1 * leak) < 0.99).sum() <= MOST_MISSES
    assert good.mean() > 0.5


def test_a_decision_can_be_set_again_from_new_scores():
    cells = events([1000, 50], samples=2)
    target, scores = target_for(cells, max_leak=0.01), np.random.default_rng(0).normal(size=len(cells))
    first, brighter = decide(target, scores, cells), decide(target, scores + 2, cells)
    assert brighter.cutoff == pytest.approx(first.cutoff + 2)
    assert brighter.guarantee == first.guarantee
    guarantee = first.guarantee
    assert (guarantee.samples, guarantee.max_leak, guarantee.cells) == (2, {"a": 0.01}, {"a": 2000})


@pytest.mark.parametrize(("clear", "advice"), [(5, "overlap too much"), (20, "Record more cells")])
def test_more_cells_are_advised_only_if_a_pure_sort_would_keep_some(clear, advice):
    cells, scores = events([1000, 1000]), np.tile(np.arange(1000.0), 2)
    scores[-clear:] = 5000  # wanted cells that outscore every unwanted one
    with pytest.raises(CytoruleError, match=advice) as refusal:
        decide(target_for(cells, min_purity=0.99, prevalence=0.5), scores, cells)
    assert (refusal.value.code, refusal.value.parameter) == ("target_out_of_reach", "min_purity")
