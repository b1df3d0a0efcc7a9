import numpy as np
import pytest
from cohorts import codes, quick_fit, table, trainer_of

from cytorule import patients
from cytorule.patients.gaps import Gaps


def test_the_fill_is_the_median():
    values = np.random.default_rng(0).normal(size=(9, 30))
    values[1:][values[1:] > 0.5] = np.nan
    np.testing.assert_allclose(Gaps.of(values).fill, np.nanmedian(values, axis=0))


def test_held_out_samples_take_no_part_in_the_fill():
    study = table(np.random.default_rng(0), 20)
    study.values[0, 0], study.values[10:, 0] = np.nan, 100
    filled = trainer_of(study).features(np.arange(10)).values
    assert filled[0, 0] == np.median(study.values[1:10, 0])


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_a_new_sample_may_lack_as_many_values_as_one_in_training(method):
    study, new = (table(np.random.default_rng(seed), 24, shift=4) for seed in (0, 1))
    study.values[3, 0] = new.values[0, 0] = new.values[1, :] = np.nan
    result = quick_fit(study, method=method)
    assert "1 of 192 values are missing" in str(result)
    filled, withheld, *_ = patients.predict(result.model, new).calls
    assert filled.call and "training median" in filled.flags[0]
    assert withheld.call is None or len(result.model.rule.used) == 1


def test_gaps_that_follow_the_label_are_warned_of():
    study = table(np.random.default_rng(0), 40)
    for row in range(1, 40, 2):
        study.values[row, row // 2 % 8] = np.nan
    assert "confounded" in codes(quick_fit(study))
