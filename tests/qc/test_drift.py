import numpy as np
import pytest
from scipy.stats import norm

from cytorule.qc import drift
from cytorule.qc.channel_health import RAW_QUANTILES
from cytorule.qc.drift import Envelope, brightness, envelope

NAMES = list("abcdefgh")


def learnt(values, labels=None):
    rows = np.arange(len(values))
    return envelope(values, rows % 2 if labels is None else labels, rows % 20, np.zeros(values.shape[1]))


def codes(found):
    return [[finding.code for finding in own] for own in found]


def checked(outline, values):
    names = NAMES[: values.shape[1]]
    return outline.check(values, names, [""] * len(names), names)


@pytest.mark.parametrize(
    ("shift", "expected"),
    [([7], []), ([15], ["drift"]), ([60], ["drift"]), ([160], ["far_from_training"])],
)
def test_severe_disease_is_called_and_another_unit_is_not(shift, expected):
    outline = learnt(np.random.default_rng(0).normal(size=(200, 8)))
    (found,) = checked(outline, np.array([shift + [0.0] * 7]))
    assert [(finding.code, finding.channel) for finding in found] == [(code, "a") for code in expected]


@pytest.mark.parametrize(
    ("moved", "width", "code"),
    [(3, 3, "drift"), (4, 8, "drift"), (4, 6, "far_from_training"), (5, 8, "far_from_training")],
)
def test_a_call_is_withheld_if_more_than_one_marker_and_most_of_a_tube_moved(moved, width, code):
    outline = Envelope(np.zeros((1, width)), np.ones((1, width)), limit=10)
    assert codes(checked(outline, 20.0 * (np.arange(width) < moved)[None])) == [[code]]


@pytest.mark.parametrize(("samples", "least", "most"), [(400, 0.012, 0.03), (12, 0.025, 0.075)])
def test_few_sound_samples_of_a_very_variable_cohort_are_flagged(samples, least, most):
    rng, rates = np.random.default_rng(0), []
    for _ in range(2400 // samples):
        outline = learnt(rng.standard_t(1.5, (samples, 8)))
        departures = outline.departures(rng.standard_t(1.5, (2000, 8)))
        rates.append(np.mean(np.abs(departures).max(axis=1) > outline.limit))
    assert least < np.mean(rates) < most


def test_a_small_class_borrows_its_spread_and_a_large_one_keeps_its_own():
    rng = np.random.default_rng(0)
    values = np.vstack([rng.normal(size=(2000, 1)), np.zeros((10, 1)), np.zeros((100, 1))])
    _, small, large = learnt(values, np.repeat([0, 1, 2], [2000, 10, 100])).spreads[:, 0]
    assert 0.62 < small < 0.78 and large < 0.35


def quantiles(rng, samples, donor_sd):
    """Return samples by one channel by the quantiles of log-normal cells."""
    logs = 6 + norm.ppf(RAW_QUANTILES) + rng.normal(0, donor_sd, (samples, 1, 1))
    return np.exp(logs + rng.normal(0, 0.02, logs.shape))


def flagged_gain(change, *, samples=40, donor_sd=0.03):
    rng, rows = np.random.default_rng(0), np.arange(samples)
    known = brightness(quantiles(rng, samples, donor_sd), rows % 2, rows)
    found = known.check(quantiles(rng, 200, donor_sd) * change, ["CD3"], ["CD3"])
    return np.mean([bool(own) for own in found])


@pytest.mark.parametrize("gain", [0.1, 0.5, 1.7, 3, 10])
def test_a_large_change_of_gain_is_flagged(gain):
    assert flagged_gain(gain) > 0.95


@pytest.mark.parametrize("change", [1, 0.8, 1.3, np.array([1, 1, 1, 1, 5, 5, 5])])
def test_daily_variation_and_a_bright_population_are_no_change_of_gain(change):
    assert flagged_gain(change) == 0


def test_donors_who_differ_widely_raise_the_limit_for_a_change_of_gain():
    assert flagged_gain(1, samples=100, donor_sd=0.6) < 0.05


def test_a_change_by_half_is_seldom_told_from_daily_variation():
    assert flagged_gain(1.5) < 0.1


def test_a_small_class_borrows_the_spread_of_its_brightness():
    varied = quantiles(np.random.default_rng(0), 2000, 2.0)
    alike = np.ones((6, 1, len(RAW_QUANTILES)))
    labels = np.repeat([0, 1], [2000, 6])
    large, small = brightness(np.vstack([varied, alike]), labels, np.arange(2006) % 2).precisions[:, 0, 0]
    assert 0.5 < large / small < 0.7


@pytest.mark.parametrize(("tail", "growth"), [(4, drift.DEPARTURE_GROWTH), (10, drift.EVIDENCE_GROWTH)])
def test_a_limit_from_nine_samples_is_passed_by_one_sound_sample_in_fifty(tail, growth):
    """A Pareto variable exceeds x with probability x ** -tail."""
    cohorts = 1 + np.random.default_rng(0).pareto(tail, (2000, 9, 1))
    limits = [drift._cross_validated_limit(own.__getitem__, np.arange(9) % 2, growth) for own in cohorts]
    assert np.mean(np.power(limits, -tail)) == pytest.approx(0.02, rel=0.1)


def test_a_cohort_stained_on_one_day_allows_for_other_days():
    assert flagged_gain(1.54, donor_sd=0) < 0.1


@pytest.mark.parametrize("gain", [0.55, 1.7, 2.0, 2.5, 7.0])
def test_a_changed_gain_is_reported_as_measured(gain):
    usual = np.exp(6 + norm.ppf(RAW_QUANTILES))[None, None]
    rows = np.arange(40)
    training = usual * np.random.default_rng(0).lognormal(0, 0.02, (40, 1, 1))
    ((finding,),) = brightness(training, rows % 2, rows % 20).check(gain * usual, ["CD3"], ["CD3"])
    assert f"about {gain:.2g} times" in finding.message
