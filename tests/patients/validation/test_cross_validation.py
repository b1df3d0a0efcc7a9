import numpy as np
import pytest
from cohorts import table, trainer_of

from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.methods.method import Method
from cytorule.patients.validation.cross_validation import cross_validate, default_effort


def test_each_repeat_tests_every_sample_once_on_a_model_that_never_saw_its_subject():
    trainer = trainer_of(table(np.random.default_rng(0), 20, replicates=2))
    folds, subject_of = cross_validate(trainer, repeats=2), trainer.labels.subject_of
    assert np.bincount(np.concatenate([fold.split.test for fold in folds])).tolist() == [2] * 40
    for fold in folds:
        assert set(subject_of[fold.split.train]).isdisjoint(subject_of[fold.split.test])
        assert len(fold.split.train) == 32


@pytest.mark.parametrize(
    ("samples", "select", "repeats", "shuffles"),
    [
        (50, "bee", 10, 199),
        (80, "bee", 4, 99),
        (179, "bee", 4, 99),
        (300, "bee", 2, 39),
        (300, "cv", 2, 39),
        (80, "loo", 1, 19),
    ],
)
def test_small_studies_get_more_repeats_and_costly_methods_fewer(samples, select, repeats, shuffles):
    effort = default_effort(
        trainer_of(table(np.random.default_rng(0), samples), Method("lasso", Lasso(select)))
    )
    assert (effort.repeats, effort.shuffles) == (repeats, shuffles)
