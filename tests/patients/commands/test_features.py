import numpy as np
import pytest
from cohorts import CHANNELS, events, read_rows, write_rows, write_study

from cytorule import CytoruleError, patients
from cytorule.data import sample
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.measurements import features as naming
from cytorule.patients.measurements import summaries
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.sketches import sketch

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
    by_marker = [clean.mean(axis=0), clean.std(axis=0, ddof=1), *np.quantile(clean, naming.QUANTILES, axis=0)]
    expected = np.append(np.transpose(by_marker), np.corrcoef(clean.T)[np.triu_indices(3, 1)])
    np.testing.assert_allclose(result.values[0], expected, rtol=1e-9)
    assert result.names[:3] == ("CD3_mean", "CD3_sd", "CD3_q05")
    assert "Left out 2 events" in result.attention()[0]


@pytest.mark.parametrize("block", [1, 7, 64, 1000])
def test_kept_events_are_evenly_spaced_and_bounded(block):
    kept, rows = summaries._Spaced(100), np.arange(1000.0)[:, None]
    for start in range(0, 1000, block):
        kept.add(rows[start : start + block])
    np.testing.assert_array_equal(kept.rows(), rows[::16])


def test_the_table_joins_tubes_and_reads_back_as_the_same_features(cli, tmp_path):
    sheet = write_study(tmp_path, subjects=4)
    cli("patients", "features", sheet, "--out", tmp_path / "features.csv", "--features", EVERY_KIND)
    assert list(read_rows(tmp_path / "features.csv")[0])[:3] == ["sample", "label", "A_CD3_mean"]
    direct, again = measure(sheet, features=EVERY_KIND), measure(tmp_path / "features.csv")
    assert again.features == direct.features
    np.testing.assert_array_equal(again.values, direct.values)
    narrow = measure(tmp_path / "features.csv", features="sd", channels=["cd34"])
    assert narrow.names == ("A_CD34_sd", "B_CD34_sd")


def test_scales_can_be_taken_from_another_sheet(tmp_path):
    sheet = write_study(tmp_path, subjects=4, tubes=("A",))
    part = write_rows(tmp_path / "part.csv", [("file", "sample", "tube"), ("S1A.fcs", "S1", "A")])
    whole = patients.features(sheet).values[[1]]
    np.testing.assert_array_equal(patients.features(part, scales_from=sheet).values, whole)
    assert not np.allclose(patients.features(part).values, whole)


def test_every_faulty_file_is_named_at_once_and_nothing_is_written(cli, tmp_path):
    sheet = write_study(tmp_path, subjects=4)
    write_fcs(tmp_path / "S0A.fcs", CHANNELS[:2], events(np.random.default_rng(1))[:, :2])
    (tmp_path / "S2B.fcs").write_bytes((tmp_path / "S2B.fcs").read_bytes()[:2000])
    err = cli("patients", "fit", sheet, "--positive", "aml", "--out", tmp_path / "out", status=2).err
    assert all(word in err for word in ("2 problems", "S0A.fcs", "CD34", "S2B.fcs", "truncated"))
    assert not (tmp_path / "out").exists()


def test_inputs_are_not_overwritten_and_rare_features_stay_out_of_tables(cli, tmp_path):
    sheet = write_study(tmp_path, subjects=2)
    assert "is an input" in cli("patients", "features", sheet, "--out", sheet, status=2).err
    with pytest.raises(CytoruleError, match="against the controls"):
        patients.features(sheet, features="rare")


def test_each_tube_uses_the_named_channels_that_it_has(tmp_path):
    sheet = write_study(tmp_path, subjects=2)
    for name in ("S0A.fcs", "S1A.fcs"):
        write_fcs(tmp_path / name, CHANNELS[:2], events(np.random.default_rng(ord(name[1])))[:, :2])
    assert patients.features(sheet, channels=["CD34"]).names == ("B_CD34_mean", "B_CD34_sd")
    with pytest.raises(CytoruleError, match="CD99"):
        patients.features(sheet, channels=["CD34", "CD99"])


def test_a_small_distant_population_gets_a_centre_of_its_own():
    cells = np.random.default_rng(0).normal(size=(20_000, 6))
    cells[5_000:5_060, :2] += 5
    found = sketch(cells, cells.std(axis=0))
    near = np.linalg.norm(found.centres[:, :2] - 5, axis=1) < 2
    assert found.shares[near].sum() == pytest.approx(0.003, rel=0.2)
    np.testing.assert_allclose(found.shares @ found.centres, cells.mean(axis=0), atol=1e-5)


def test_untouched_instrument_files(cli, data, tmp_path):
    sheet = data / "patients/aml_tube4_raw/samples.csv"
    result = cli("patients", "features", sheet, "--out", tmp_path / "f.csv", "--json").json
    assert (result["samples"], len(result["features"])) == (13, 14)
