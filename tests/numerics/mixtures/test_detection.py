import numpy as np
import pytest

from cytorule.numerics.mixtures import detection
from cytorule.numerics.mixtures.prevalence import Rates, adjusted_counts, counted

EVENTS = 100_000


def exactly(rate):
    return Rates(np.array([rate]), np.zeros(1), np.zeros(1))


def estimates(share, background):
    counts = np.random.default_rng(0).binomial(EVENTS, background + share * (0.8 - background), 4000)
    return adjusted_counts(counted(counts / EVENTS, EVENTS), exactly(0.8), exactly(background))


@pytest.mark.parametrize("background", [3e-4, 1e-2])
def test_the_limits_mean_what_they_say(background):
    limits = detection.limits(EVENTS, exactly(0.8), exactly(background))
    share, lower, _ = estimates(0, background)
    assert (lower > 0).mean() < 0.05
    assert (share > limits.blank).mean() < 0.05
    assert 0.93 < (estimates(limits.detection, background)[1] > 0).mean() < 0.98
    if limits.quantification > 50 / EVENTS:
        assert estimates(limits.quantification, background)[0].std() / limits.quantification == pytest.approx(
            0.2, abs=0.01
        )


def test_without_background_the_limits_are_20_and_50_cells():
    limits = detection.limits(EVENTS, exactly(1), exactly(0))
    assert (limits.detection, limits.quantification) == (20 / EVENTS, 50 / EVENTS)
    assert detection.events_needed(1e-5, exactly(1), exactly(0)) == 2_000_000


def test_more_events_cannot_make_up_for_an_uncertain_background():
    assert detection.events_needed(1e-5, exactly(1), counted(np.zeros(1), 10_000)) is None
