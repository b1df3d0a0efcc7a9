import numpy as np
import pytest
from cohorts import quick_fit, table, trainer_of

from cytorule import patients
from cytorule.patients.validation.permutation import PermutationTest, permutation_test


def test_noise_with_replicates_is_reported_as_noise():
    fits = [quick_fit(table(np.random.default_rng(seed), 16, replicates=3, width=4)) for seed in range(20)]
    assert np.mean([fit.held_out.auc.value for fit in fits]) == pytest.approx(0.5, abs=0.08)
    assert sum(fit.permutations.signal for fit in fits) <= 3
    doubtful = next(fit for fit in fits if not fit.permutations.signal)
    assert doubtful.headline().startswith("There is no evidence")
    new = table(np.random.default_rng(0), 2, width=4)
    prediction = patients.predict(doubtful.model, new)
    assert "no better than chance" in prediction.findings()[0].message
    assert all("no better than chance" in str(row) for row in prediction.rows()[1:])
    assert "Smaller panels" not in str(doubtful)


def test_signal_is_claimed_at_one_in_twenty():
    assert [PermutationTest(np.empty(0), p).signal for p in (0.05, 0.06)] == [True, False]


def test_shuffling_stops_early_only_once_signal_is_ruled_out():
    trainer = trainer_of(table(np.random.default_rng(0), 20))
    hopeless, strong = (permutation_test(trainer, area, 59) for area in (0.3, 1.0))
    assert (len(hopeless.null_aucs), hopeless.signal) == (20, False)
    assert (len(strong.null_aucs), strong.p) == (59, 1 / 60)
