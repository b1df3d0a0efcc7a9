import numpy as np
import pytest

from cytorule.preprocessing.scales import Linear
from cytorule.qc.channel_health import FeatureLimits, Health, Limits


def signs(*, floor=0.0, ceiling=0.0, span=1.0, usual_floor=0.0, usual_ceiling=0.0):
    """Return what is found in a channel with these signs, where sound files had a span of 1."""
    limits = Limits(1000, np.array([usual_floor]), np.array([usual_ceiling]), np.ones(1))
    health = Health(1000, np.array([floor]), np.array([ceiling]), np.array([[0, span]]), np.zeros((1, 3)))
    (faults,) = limits.faults([health], [Linear()])
    return [fault.sign for fault in faults]


def test_health_counts_the_piles_in_raw_values_and_the_levels_in_scaled_ones():
    raw = np.random.default_rng(0).permutation(np.arange(1000.0).clip(299, 900))[:, None]
    health = Health.of(raw, raw / 10)
    assert (health.floor[0], health.ceiling[0]) == (0.3, 0.1)
    assert health.quantiles[0, [0, 3, -1]].tolist() == [299, 500, 900]
    assert health.levels[0].tolist() == [29.9, 50, 90]


@pytest.mark.parametrize(
    "sound",
    [
        {"floor": 0.3},  # a sample with many more negative cells
        {"ceiling": 0.15},  # large cells off the top of forward scatter
        {"floor": 0.7, "usual_floor": 0.25},
        {"floor": 0.97, "usual_floor": 0.6},  # a sparse marker that this donor nearly lacks
        {"span": 0.15},  # a much lower gain, which is drift and not a dead detector
        {"floor": 0.985, "span": 0, "usual_floor": 0.85},  # a few stray counts decide such a span
        {"floor": 1, "ceiling": 1, "span": 0, "usual_floor": 1, "usual_ceiling": 1},  # never in use
    ],
)
def test_sound_channels_pass(sound):
    assert signs(**sound) == []


@pytest.mark.parametrize(
    ("faulty", "sign"),
    [
        ({"floor": 1, "ceiling": 1, "usual_floor": 0.99}, "constant"),
        ({"floor": 0.5}, "floor"),  # the detector failed half-way through the tube
        ({"floor": 0.99, "usual_floor": 0.66}, "floor"),
        ({"ceiling": 0.3}, "ceiling"),
        ({"span": 0.06, "usual_floor": 0.66}, "narrow"),  # only electronic noise is left
    ],
)
def test_faulty_channels_fail(faulty, sign):
    assert signs(**faulty) == [sign]


@pytest.mark.parametrize(
    ("in_training", "events", "code"),
    [
        (116, 60, None),  # some studies have small files throughout
        (12, 8, "too_few_events"),
        (12, 12, None),
        (1000, 70, "too_few_events"),
        (1000, 150, "few_events"),
        (1000, 400, None),
        (100_000, 3000, "too_few_events"),
        (100_000, 8000, "few_events"),
    ],
)
def test_the_events_needed_follow_the_training_files(in_training, events, code):
    found = Limits(in_training, np.zeros(1), np.zeros(1), np.ones(1)).check_events(events)
    assert [finding.code for finding in found] == ([code] if code else [])


def test_a_small_file_may_lie_wholly_in_a_usual_pile():
    limits = Limits(1000, np.array([0.1, 0.96]), np.zeros(2), np.ones(2))
    assert limits.can_judge(50).tolist() == [True, False]
    assert limits.can_judge(2000).all()


@pytest.mark.parametrize(
    ("kind", "lowest", "value", "found"),
    [
        ("sd", 1, 0.03, [("dead_channel", "error")]),
        ("sd", 1, 0.08, []),
        ("sd", -2, -1, []),  # a standardised column
        ("mean", 1, 0, [("dead_channel", "error")]),
        ("mean", 0.4, 0, []),  # training came near 0 too
        ("", 1, 0, [("unexpected_zero", "flag")]),
    ],
)
def test_a_feature_table_shows_a_dead_channel_by_a_zero(kind, lowest, value, found):
    limits = FeatureLimits(["column"], [kind], ["CD16"], np.array([lowest]), np.array([1.5]))
    assert [(fault.code, fault.severity) for fault in limits.faults(np.array([value])).values()] == found
