"""Medians by radix selection, against NumPy's."""

import numpy as np
import pytest

from cytorule.numerics import medians


@pytest.mark.parametrize("most_held", [0, 40, 700, 10**6])
@pytest.mark.parametrize("events", [400, 401])
def test_medians_are_exact_however_many_passes_they_take(monkeypatch, most_held, events):
    monkeypatch.setattr(medians, "MOST_HELD", most_held)
    rng = np.random.default_rng(0)
    values = rng.normal([0, 1000, 0, 0, 0], [1, 1, 1e30, 1, 1], (events, 5)).astype(np.float32)
    values[:, 3] = np.where(np.arange(events) % 2, -5, 7)  # the two middle values are far apart, and tied
    values[rng.random(events) < 0.3, 0] = np.inf
    values[:, 4] = np.nan
    members = rng.random((4, events)) < [[1], [0.5], [0.01], [0]]
    found = medians.medians(
        lambda: [(values[part], members[:, part].copy()) for part in (slice(150), slice(150, None))],
        members.sum(axis=1),
        5,
    )
    for group, column in np.ndindex(found.shape):
        own = values[members[group] & np.isfinite(values[:, column]), column].astype(float)
        np.testing.assert_equal(found[group, column], np.median(own) if len(own) else np.nan)
