from dataclasses import replace

import numpy as np
import pytest
from cohorts import CHANNELS, events, write_study

from cytorule.io.fcs.writer import write_fcs
from cytorule.patients.labels import Labels, Split
from cytorule.patients.measurements.measure import measure
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.methods.method import Method
from cytorule.patients.methods.training import Trainer


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_held_out_labels_and_cells_take_no_part_in_training(tmp_path, method):
    sheet = write_study(tmp_path, tubes=("A",))
    data = measure(sheet, ReadingSettings(transform="arcsinh:150"))
    labels, rows = Labels.of(data.roster, "aml"), np.arange(8)
    before = Trainer(Method(method), data, labels).train(Split(rows, np.array([8, 9])))
    write_fcs(tmp_path / "S10A.fcs", CHANNELS, events(np.random.default_rng(9), blasts=0.9))
    flipped = replace(labels, class_of=np.append(labels.class_of[:8], 1 - labels.class_of[8:]))
    after = Trainer(Method(method), measure(sheet, ReadingSettings(transform="arcsinh:150")), flipped).train(
        Split(rows, np.array([8, 9]))
    )
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


def test_a_model_keeps_the_cells_of_enough_controls_and_no_more(tmp_path):
    data = measure(write_study(tmp_path, subjects=50, tubes=("A",)), features="mean,rare")
    labels = Labels.of(data.roster, "aml")
    features = Trainer(Method(), data, labels).features(np.arange(50))
    assert 10 <= len(features.saved_tubes(data)[0].controls) <= 20
    assert not labels.class_of[features.control_rows].any()
