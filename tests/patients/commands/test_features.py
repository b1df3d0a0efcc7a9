import numpy as np
import pytest
from cohorts import read_rows, write_rows, write_study

from cytorule import CytoruleError, patients
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.settings import ReadingSettings

EVERY_KIND = "mean,sd,quantiles,correlations"


def test_the_table_joins_tubes_and_reads_back_as_the_same_features(cli, tmp_path):
    sheet = write_study(tmp_path, subjects=4)
    cli("patients", "features", sheet, "--out", tmp_path / "features.csv", "--features", EVERY_KIND)
    assert list(read_rows(tmp_path / "features.csv")[0])[:3] == ["sample", "label", "A_CD3_mean"]
    direct, again = measure(sheet, features=EVERY_KIND), measure(tmp_path / "features.csv")
    columns = [again.features.index(feature) for feature in direct.features]
    assert len(columns) == len(again.features)
    np.testing.assert_array_equal(again.values[:, columns], direct.values)
    narrow = measure(tmp_path / "features.csv", ReadingSettings(channels=["cd34"]), features="sd")
    assert narrow.names == ("A_CD34_sd", "B_CD34_sd")


def test_scales_can_be_taken_from_another_sheet(tmp_path):
    sheet = write_study(tmp_path, subjects=4, tubes=("A",))
    part = write_rows(tmp_path / "part.csv", [("file", "sample", "tube"), ("S1A.fcs", "S1", "A")])
    whole = patients.features(sheet).values[[1]]
    np.testing.assert_array_equal(patients.features(part, scales_from=sheet).values, whole)
    assert not np.allclose(patients.features(part).values, whole)


def test_inputs_are_not_overwritten_and_rare_features_stay_out_of_tables(cli, tmp_path):
    sheet = write_study(tmp_path, subjects=2)
    assert "is an input" in cli("patients", "features", sheet, "--out", sheet, status=2).err
    with pytest.raises(CytoruleError, match="against the controls"):
        patients.features(sheet, features="rare")


def test_untouched_instrument_files(cli, data, tmp_path):
    sheet = data / "patients/aml_tube4_raw/samples.csv"
    result = cli("patients", "features", sheet, "--out", tmp_path / "f.csv", "--json").json
    assert (result["samples"], len(result["features"])) == (13, 14)
