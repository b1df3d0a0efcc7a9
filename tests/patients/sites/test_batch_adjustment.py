from dataclasses import replace

import numpy as np
from cohorts import quick_fit, table, trainer_of

from cytorule import patients


def study(seed, subjects=48):
    """The second batch is higher in the one feature that tells the classes apart, and by as much."""
    made = table(
        np.random.default_rng(seed), subjects, shift=4, batches=("a", "a", "b", "b") * (subjects // 4)
    )
    made.values[np.array(made.roster.batches) == "b", 0] += 4
    return made


def test_no_test_subject_s_label_reaches_the_features():
    trainer, train = trainer_of(study(0)), np.arange(36)
    flipped = np.append(trainer.labels.class_of[:36], 1 - trainer.labels.class_of[36:])
    other = replace(trainer, labels=replace(trainer.labels, class_of=flipped))
    assert trainer.features(train).batches.keys() == {"a", "b"}
    np.testing.assert_array_equal(trainer.features(train).values, other.features(train).values)


def test_batches_are_corrected_in_training_and_in_new_samples_of_them():
    result, new = quick_fit(study(0)), study(1)
    assert result.fields()["held_out"]["error"] < 0.1
    assert patients.predict(result.model, new).validation.figures["accuracy"].value > 0.9
    unnamed = patients.predict(result.model, replace(new, roster=replace(new.roster, batches=None)))
    wrong = [call for call, label in zip(unnamed.calls, unnamed.labels, strict=True) if call.call != label]
    assert wrong and all(call.flags for call in wrong)
