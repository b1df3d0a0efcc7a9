import numpy as np
import pytest

from cytorule.patients.measurements.features import QUANTILES
from cytorule.patients.measurements.statistics import correlations, quantiles


def awkward_channels(events):
    rng = np.random.default_rng(events)
    usual = rng.normal(size=events)
    mostly_zero = np.where(np.arange(events) % 5, 0, 1 + rng.poisson(3, events))
    return np.column_stack(
        [usual, usual + 1e8, mostly_zero, rng.standard_cauchy(events) ** 3, np.ones(events)]
    )


@pytest.mark.parametrize("events", [2, 3, 21, 5000])
def test_quantiles_are_numpys_whatever_the_mean_and_sd_that_are_given(events):
    values = awkward_channels(events)
    for mean, sd in ((values.mean(axis=0), values.std(axis=0)), (np.full(5, 1e3), np.zeros(5))):
        found = quantiles(values, QUANTILES, mean, sd)
        np.testing.assert_allclose(found, np.quantile(values, QUANTILES, axis=0), rtol=1e-12)


@pytest.mark.parametrize("events", [21, 256, 5000])
def test_correlations_are_numpys_and_zero_for_a_constant_channel(events):
    values, expected = awkward_channels(events), np.zeros((5, 5))
    expected[:4, :4] = np.corrcoef(values[:, :4].T)
    np.testing.assert_allclose(correlations(values), expected[np.triu_indices(5, 1)], atol=1e-9)
