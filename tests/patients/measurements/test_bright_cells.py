import numpy as np
import pytest
from scipy.stats import norm

from cytorule.patients.measurements.bright_cells import bright_levels


@pytest.mark.parametrize("share", [0.003, 0.01, 0.1, 0.5, 0.85])
def test_the_level_is_the_middle_of_the_positive_peak_whatever_its_share(share):
    rng = np.random.default_rng(0)
    events = rng.normal(0, 0.4, (30_000, 1)) + 4 * (rng.random((30_000, 1)) < share)
    assert bright_levels(events) == pytest.approx([4], abs=0.15)


@pytest.mark.parametrize("channels", [[0], [0, 1, 2, 3]], ids=["off scale", "aggregates"])
def test_a_few_stray_events_are_not_the_bright_cells(channels):
    rng = np.random.default_rng(0)
    events = rng.normal(0, 0.4, (10_000, 4)) + 4 * (rng.random((10_000, 4)) < 0.05)
    events[:30, channels] = 8 + (len(channels) - 1) * rng.normal(0, 0.1, (30, len(channels)))
    assert bright_levels(events) == pytest.approx([4] * 4, abs=0.1)


def test_a_lone_peak_gives_about_its_97th_percentile_and_a_constant_itself():
    events = np.column_stack([np.random.default_rng(0).normal(size=10_000), np.full(10_000, 3.0)])
    assert bright_levels(events) == pytest.approx([norm.ppf(0.97), 3], abs=0.15)
