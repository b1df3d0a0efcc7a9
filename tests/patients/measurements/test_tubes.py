import numpy as np
import pytest
from cohorts import CHANNELS, events, read_rows, write_rows, write_study

from cytorule import CytoruleError, patients
from cytorule.io.fcs.writer import write_fcs


def test_every_faulty_file_is_named_at_once_and_nothing_is_written(cli, tmp_path):
    sheet = write_study(tmp_path, subjects=4)
    write_fcs(tmp_path / "S0A.fcs", CHANNELS[:2], events(np.random.default_rng(1))[:, :2])
    (tmp_path / "S2B.fcs").write_bytes((tmp_path / "S2B.fcs").read_bytes()[:2000])
    err = cli("patients", "fit", sheet, "--positive", "aml", "--out", tmp_path / "out", status=2).err
    assert all(word in err for word in ("2 problems", "S0A.fcs", "CD34", "S2B.fcs", "truncated"))
    assert not (tmp_path / "out").exists()


def test_each_tube_uses_the_named_channels_that_it_has(tmp_path):
    sheet = write_study(tmp_path, subjects=2)
    for name in ("S0A.fcs", "S1A.fcs"):
        write_fcs(tmp_path / name, CHANNELS[:2], events(np.random.default_rng(ord(name[1])))[:, :2])
    assert patients.features(sheet, channels=["CD34"]).names == ("B_CD34_mean", "B_CD34_sd")
    with pytest.raises(CytoruleError, match="CD99"):
        patients.features(sheet, channels=["CD34", "CD99"])


@pytest.mark.parametrize("odd", [0, 1, 38])
def test_one_transformed_file_among_many_is_refused(tmp_path, odd):
    sheet = write_study(tmp_path, subjects=40, tubes=("A",))
    write_fcs(tmp_path / f"S{odd}A.fcs", CHANNELS, np.arcsinh(events(np.random.default_rng(1)) / 150))
    with pytest.raises(CytoruleError, match=f"S{odd}A.fcs") as refusal:
        patients.features(sheet)
    assert refusal.value.code == "mixed_scales"


def test_the_order_of_a_sheets_rows_changes_no_feature(tmp_path):
    sheet = write_study(tmp_path, subjects=20, tubes=("A",))
    rows = read_rows(sheet)
    backwards = write_rows(
        tmp_path / "backwards.csv", [rows[0].keys(), *(row.values() for row in rows[::-1])]
    )
    np.testing.assert_array_equal(patients.features(backwards).values[::-1], patients.features(sheet).values)
