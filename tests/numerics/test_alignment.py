import msgspec
import numpy as np
import pytest
from scipy.stats import multivariate_t

from cytorule.numerics.alignment import Correction, Description, align, describe
from cytorule.numerics.alignment.components import FREEDOM
from cytorule.numerics.alignment.describing import component_means
from cytorule.numerics.alignment.mixture import share_out
from cytorule.numerics.alignment.shapes import SHAPES
from cytorule.preprocessing.scales import Arcsinh, Linear

SCALES = [Linear(), *[Arcsinh(100)] * 4]
# Scatter, and four stains. Only the last class, which is rare, carries the last stain.
LEVELS = np.array(
    [
        [5e4, 5e3, 0, 0, 0],
        [6e4, 5e3, 3e3, 0, 0],
        [5e4, 0, 0, 8e3, 0],
        [9e4, 0, 1e3, 0, 0],
        [6e4, 0, 0, 0, 4e3],
    ]
)
SHARES = np.array([0.5, 0.25, 0.15, 0.09, 0.01])


def cells(events, seed, shares=SHARES, gains=1.0, stains=1.0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(LEVELS), events, p=shares / np.sum(shares))
    light = LEVELS[labels] * stains * rng.lognormal(0, [0.12, 0.35, 0.35, 0.35, 0.35], (events, 5))
    raw = gains * (light + rng.normal(0, 50, (events, 5)))
    return np.column_stack(
        [scale.forward(column) for scale, column in zip(SCALES, raw.T, strict=True)]
    ), labels


@pytest.fixture(scope="module")
def description():
    return describe(*cells(20_000, 0), scales=SCALES)


def misplacement(description, seed, shares=SHARES, **drift):
    """The furthest that any class, seen or not, ends from its place in any channel, in its own spreads."""
    correction = align(description, cells(10_000, seed, shares, **drift)[0]).correction
    (drifted, labels), (true, _) = cells(5000, 9, np.ones(5), **drift), cells(5000, 9, np.ones(5))
    errors = correction.apply(drifted) - true
    return max(
        np.abs(errors[labels == k].mean(axis=0) / true[labels == k].std(axis=0)).max() for k in range(5)
    )


@pytest.mark.parametrize(
    "shares",
    [SHARES, SHARES * [0, 1, 1, 1, 1], SHARES * [1, 1, 1, 1, 10], SHARES * [1, 1, 1, 1, 0], *np.eye(5)],
)
def test_a_change_of_composition_is_not_taken_for_drift(description, shares):
    assert misplacement(description, 1, shares) < 0.25
    found = align(description, cells(10_000, 1, shares)[0])
    np.testing.assert_allclose(found.class_shares, shares / shares.sum(), atol=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shares", [SHARES, SHARES * [0, 1, 1, 1, 10]])
def test_gains_of_up_to_twofold_are_undone(description, shares, seed):
    gains = 2 ** np.random.default_rng(seed).uniform(-1, 1, 5)
    assert misplacement(description, seed + 1, shares, gains=gains) < 0.25


@pytest.mark.parametrize("channel", [1, 2, 4])
@pytest.mark.parametrize("share", [0.25, 3])
def test_a_change_of_stain_is_undone_even_if_only_a_rare_class_carries_it(description, channel, share):
    stains = np.where(np.arange(5) == channel, share, 1)
    assert misplacement(description, 2, stains=stains) < 0.5


def test_a_class_is_not_taken_for_another_that_differs_only_as_a_gain_would_make_it():
    rng = np.random.default_rng(0)
    labels = np.arange(4000) % 2
    raw = rng.lognormal(7 + labels[:, None] * [1.2, 0.8], 0.3, (4000, 2))
    scale = Arcsinh(10)
    description = describe(scale.forward(raw), labels, scales=[scale] * 2)
    for label in (0, 1):
        pure = scale.forward(rng.lognormal(7 + label * np.array([1.2, 0.8]), 0.3, (3000, 2)))
        assert np.abs(description.shifts(align(description, pure).correction)).max() < 0.25


def test_a_new_population_moves_the_others_little_and_is_counted(description):
    values, _ = cells(10_000, 3)
    values[:1000, 1:] += [0, 0, 4, 4] * (values[:1000, 3:4] < 2)
    found = align(description, values)
    assert np.abs(description.shifts(found.correction)[:4]).max() < 1 / 3
    assert 0.07 < found.unlike_share < 0.1
    assert np.mean(description.unlikeness(values[1000:]) > 1) < 0.005


def test_the_order_of_events_changes_nothing():
    (values, labels), (today, _) = cells(3000, 0), cells(3000, 1, gains=1.5)
    order = np.random.default_rng(0).permutation(3000)
    first = align(describe(values, labels, scales=SCALES), today)
    second = align(describe(values[order], labels[order], scales=SCALES), today[order])
    np.testing.assert_array_equal(first.correction.today, second.correction.today)
    assert first.correction.moved.all()


def test_likelihoods_are_those_of_student_t_mixtures(description):
    values, _ = cells(50, 4)
    matrices = np.linalg.inv(description.precisions)
    sizes = np.sqrt(matrices[0].diagonal())  # SciPy takes channels of such different sizes for singular
    densities = [
        share * multivariate_t(mean / sizes, matrix / np.outer(sizes, sizes), df=FREEDOM).pdf(values / sizes)
        for share, mean, matrix in zip(description.shares, description.means, matrices, strict=True)
    ]
    sharing = share_out(description, description.distances(values), np.ones(50), description.shares, rounds=0)
    found = np.exp(sharing.log_likelihoods)
    expected = np.sum(densities, axis=0) / sizes.prod()
    np.testing.assert_allclose(found, expected, rtol=1e-4)  # the distances are in single precision


def test_the_distances_of_an_event_do_not_depend_on_the_others(description):
    values, _ = cells(100, 4)
    values[7] = 1e300
    together = description.distances(values)
    np.testing.assert_array_equal(together[37:], description.distances(values[37:]))
    assert description.is_beyond(values, 10).tolist() == [row == 7 for row in range(100)]


def test_a_correction_keeps_order_and_can_be_undone_or_used_in_part(description):
    values, _ = cells(2000, 5, gains=2.0)
    correction = align(description, values).correction
    values = np.sort(np.vstack([values, 100 * values[:5], -values[:5]]), axis=0)
    assert (np.diff(correction.apply(values), axis=0) > 0).all()
    np.testing.assert_allclose(correction.undo(correction.apply(values)), values, atol=1e-8)
    np.testing.assert_array_equal(correction.partly(0).apply(values), values)
    np.testing.assert_array_equal(Correction.none(5).apply(values), values)
    assert correction.partly([1, 0, 0, 0, 0.5]).moved.tolist() == [True, False, False, False, True]


def test_the_effects_of_a_little_more_drift_are_those_of_nudging_each_amount(description):
    drifts = description.drifts
    amounts = np.random.default_rng(0).normal(0, [0.4, 0.2, 0.2, 0.4, 0.05], (5, SHAPES))
    inner, correction = drifts.knots[:, 5:-5].T, drifts.correction(amounts)
    shapes = drifts.at(inner)[0]
    predicted = np.einsum("ijs,jsa->ija", shapes, drifts.effects(amounts))
    nudged = [drifts.correction(amounts + 1e-4 * one).undo(inner) for one in np.eye(SHAPES)]
    true = np.stack([correction.apply(today) - inner for today in nudged], axis=2) / 1e-4
    assert np.abs(predicted - true).mean() < 0.4 * np.abs(shapes - true).mean()


def test_the_means_of_some_classes_are_those_of_the_whole_description():
    values, labels = cells(5000, 0)
    whole, means = describe(values, labels), list(component_means(values, labels, np.array([1, 3])))
    assert np.array_equal(np.concatenate(means), whole.means[np.isin(whole.labels, [1, 3])])


def test_awkward_events_give_a_finite_correction():
    values, labels = cells(2000, 6)
    values[:, 1], values[:, 2] = 7.0, np.maximum(values[:, 2], 0).round()
    labels[labels == 3], labels[0] = 0, 6  # an empty class, and one of a single event
    description = describe(values, labels)
    wild = values.copy()
    wild[:3, 0] = np.nan, 1e300, -np.inf
    assert np.abs(description.shifts(align(description, wild).correction)).max() < 0.25
    for sample in (np.zeros((500, 5)), values * 1e6, values[:60]):
        assert np.isfinite(align(description, sample).correction.apply(values)).all()
    assert not align(description, values[:10] * 2).correction.moved.any()


def test_a_damaged_description_is_refused(description):
    fields = msgspec.structs.asdict(description)
    for name, value in (("labels", description.labels + 9), ("means", description.means[1:])):
        with pytest.raises(ValueError, match=r"class|shape"):
            Description(**{**fields, name: value})
