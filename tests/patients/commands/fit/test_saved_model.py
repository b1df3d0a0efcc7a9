import numpy as np
from cohorts import CHANNELS, events, quick_fit, table, write_rows, write_study

from cytorule import patients
from cytorule.io.fcs.writer import write_fcs


def test_a_feature_that_never_varied_in_the_controls_may_move_a_little_without_a_flag():
    study = table(np.random.default_rng(0), 40)
    study.values[:, 0] = 10 + 2 * (np.arange(40) % 2)  # its SD over all samples is 1
    new = table(np.random.default_rng(1), 2)
    new.values[:, 0] = [10 - 0.35, 10 - 0.75]
    near, far = patients.predict(quick_fit(study).model, new).calls
    assert "f0 is low" not in str(near.flags) and "f0 is low" in str(far.flags)


def test_a_level_that_never_varied_in_training_may_move_by_about_the_spread_of_the_cells(tmp_path):
    sheet = write_study(tmp_path, tubes=("A",))
    steady = np.random.default_rng(0).normal(1000, 10, 600)
    for number, path in enumerate(sorted(tmp_path.glob("*.fcs"))):
        cells = events(np.random.default_rng(number))
        write_fcs(path, CHANNELS, np.column_stack([steady, cells[:, 1:]]))
    model = quick_fit(sheet, "aml", features="mean", transform="none").model
    for name, shift in (("near", 14), ("far", 30)):
        write_fcs(tmp_path / f"{name}.fcs", CHANNELS, np.column_stack([steady + shift, cells[:, 1:]]))
    new = write_rows(tmp_path / "new.csv", [("file", "sample"), ("near.fcs", "near"), ("far.fcs", "far")])
    near, far = patients.predict(model, new).calls
    assert not near.flags and "CD3 (tube A) is high" in str(far.flags)
