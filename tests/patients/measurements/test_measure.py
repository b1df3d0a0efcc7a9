from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from cohorts import CHANNELS, events, table, write_study

from cytorule import CytoruleError
from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.settings import ReadingSettings


@pytest.mark.parametrize("replicates", [1, 2, 4])
def test_replicates_that_were_not_declared_are_asked_about(replicates):
    for seed in range(20):
        study = table(np.random.default_rng(seed), 16, replicates=replicates, shift=5)
        with pytest.raises(CytoruleError, match="as repeats") if replicates > 1 else nullcontext():
            measure(replace(study, roster=replace(study.roster, subjects=study.roster.samples)))


def test_tubes_of_a_table_can_be_chosen():
    names = tuple(f"Tube{tube}_{marker}_mean" for tube in (1, 2) for marker in ("CD3", "CD4"))
    study = replace(table(np.random.default_rng(0), 8, width=4), names=names)
    assert measure(study, ReadingSettings(tubes=["2"], channels=["cd4"])).names == ("Tube2_CD4_mean",)


def test_faulty_training_samples_are_left_out_by_name(tmp_path):
    sheet = write_study(tmp_path, tubes=("A",))
    write_fcs(tmp_path / "S1A.fcs", CHANNELS, events(np.random.default_rng(5)) * [1, 0, 1])
    write_fcs(tmp_path / "S2A.fcs", CHANNELS, events(np.random.default_rng(6), count=3))
    data = measure(sheet, features="mean")
    assert len(data.values) == 10 and {"S1", "S2"}.isdisjoint(data.roster.samples)
    assert "S1: CD16 (tube A) is dead" in data.notes[0].message and "S2: only 3" in data.notes[1].message
