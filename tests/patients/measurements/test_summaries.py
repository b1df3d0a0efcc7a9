import numpy as np
import pytest
from cohorts import CHANNELS, events, write_rows

from cytorule import patients
from cytorule.data import sample
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.measurements.features import QUANTILES
from cytorule.patients.measurements.summaries import EvenSample

EVERY_KIND = "mean,sd,quantiles,correlations"


def one_file(folder, values):
    write_fcs(folder / "a.fcs", CHANNELS, values)
    return write_rows(folder / "sheet.csv", [("file", "sample"), ("a.fcs", "007")])


@pytest.mark.parametrize("block", [7 * 3, 2**19])
def test_features_equal_numpy_whatever_the_block_size(tmp_path, monkeypatch, block):
    monkeypatch.setattr(sample, "BLOCK_VALUES", block)
    clean = events(np.random.default_rng(0), blasts=0.2) + 1e8
    spoilt = np.insert(clean, [0, 50], [[np.nan, 1, 1], [1, np.inf, 1]], axis=0)
    result = patients.features(one_file(tmp_path, spoilt), features=EVERY_KIND, transform="none")
    by_marker = [clean.mean(axis=0), clean.std(axis=0, ddof=1), *np.quantile(clean, QUANTILES, axis=0)]
    expected = np.append(np.transpose(by_marker), np.corrcoef(clean.T)[np.triu_indices(3, 1)])
    np.testing.assert_allclose(result.values[0], expected, rtol=1e-9)
    assert result.names[:3] == ("CD3_mean", "CD3_sd", "CD3_q05")
    assert "Left out 2 events" in result.findings()[0].message


@pytest.mark.parametrize("block", [1, 7, 64, 1000])
def test_kept_events_are_evenly_spaced_and_bounded(block):
    kept, rows = EvenSample(100), np.arange(1000.0)[:, None]
    for start in range(0, 1000, block):
        kept.add(rows[start : start + block])
    np.testing.assert_array_equal(kept.rows(), rows[::16])


def test_quantiles_are_exact_for_a_usual_file_and_come_from_a_bounded_part_of_a_large_one(tmp_path):
    for count, step in ((50_000, 1), (100_000, 2)):
        cells = events(np.random.default_rng(0), count=count)
        found = patients.features(one_file(tmp_path, cells), features="quantiles", transform="none")
        np.testing.assert_allclose(found.values[0], np.quantile(cells[::step], QUANTILES, axis=0).T.ravel())
