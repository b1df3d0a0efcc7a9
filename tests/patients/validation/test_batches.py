from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, table, trainer_of

from cytorule.patients.validation.batches import across_batches
from cytorule.progress import watching


def test_a_batch_effect_passing_for_disease_is_exposed():
    rng = np.random.default_rng(0)
    late = (np.arange(60) % 2 == 1) ^ (np.arange(60) < 8)
    study = table(rng, 60, batches=tuple(np.where(late, "late", "early").tolist()))
    study.values[:] += 3 * late[:, None]
    result = quick_fit(study)
    undeclared = quick_fit(replace(study, roster=replace(study.roster, batches=None)))
    assert undeclared.held_out.auc.value > 0.75 > result.across_batches.auc.value
    assert result.held_out.unstratified_auc.value < 0.75  # each batch is corrected by its controls
    assert not result.permutations.signal and "within batches" in result.headline()
    assert "confounded" in codes(result)


@pytest.mark.parametrize(("batches", "models"), [(8, 8), (30, 10)])
def test_each_batch_is_left_out_alone_unless_there_are_many(batches, models):
    study = table(np.random.default_rng(0), 60, batches=tuple(str(row // 2 % batches) for row in range(60)))
    steps = []
    with watching(steps.append):
        found = across_batches(trainer_of(study))
    assert sorted(found.rows) == list(range(60))
    assert steps[-1].total == models
