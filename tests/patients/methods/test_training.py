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
@pytest.mark.parametrize("kinds", [None, "mean,sd,quantiles,correlations,rare"])
def test_held_out_labels_take_no_part_in_training_and_cells_only_in_the_atlas(tmp_path, method, kinds):
    sheet, settings = write_study(tmp_path, tubes=("A",)), ReadingSettings(transform="arcsinh:150")
    data = measure(sheet, settings, features=kinds)
    labels, split = Labels.of(data.roster, "aml"), Split(np.arange(8), np.array([8, 9]))
    before = Trainer(Method(method), data, labels).train(split)
    if kinds:
        changed = events(np.random.default_rng(9), blasts=0.9)
        write_fcs(tmp_path / f"{data.roster.samples[10]}A.fcs", CHANNELS, changed)
    flipped = replace(labels, class_of=np.append(labels.class_of[:8], 1 - labels.class_of[8:]))
    after = Trainer(Method(method), measure(sheet, settings, features=kinds), flipped).train(split)
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


def test_a_model_keeps_the_cells_of_enough_controls_and_no_more(tmp_path):
    data = measure(write_study(tmp_path, subjects=50, tubes=("A",)), features="mean,rare")
    labels = Labels.of(data.roster, "aml")
    features = Trainer(Method(), data, labels).features(np.arange(50))
    assert 10 <= len(features.saved_tubes(data)[0].controls) <= 20
    assert not labels.class_of[features.control_rows].any()
