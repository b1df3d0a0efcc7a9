from dataclasses import replace

import numpy as np
import pytest
from cohorts import codes, quick_fit, table, trainer_of
from sites import Subjects, accuracy, trained, wrong_and_unflagged

from cytorule import CytoruleError, patients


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


GAINS = {"1": 1, "2": np.array([1.5, 0.7, 1.3, 1, 0.6])}


def in_batches(seed, each_class, *batches):
    """Return subjects of several batches, each given as its name and its gains."""
    rng = np.random.default_rng(seed)
    parts = [Subjects.draw("brighter", each_class, each_class, rng).at(gains) for _, gains in batches]
    labels = sum((part.roster.labels for part in parts), ())
    names = tuple(f"S{number:03}" for number in range(len(labels)))
    batch_of = tuple(name for name, _ in batches for _ in range(2 * each_class))
    roster = replace(parts[0].roster, samples=names, subjects=names, labels=labels, batches=batch_of)
    return Subjects(roster, [cells for part in parts for cells in part.cells])


@pytest.fixture(scope="module", params=["sheet", "table"])
def two_batches(request, tmp_path_factory):
    """A model of two batches, and a way to give it new subjects."""
    folder = tmp_path_factory.mktemp("batches")

    def given(subjects):
        return getattr(subjects, request.param)(folder)

    return trained(given(in_batches(0, 12, *GAINS.items()))), given


@pytest.mark.parametrize("name", GAINS)
def test_new_subjects_of_a_training_batch_are_no_shift(two_batches, name):
    model, given = two_batches
    results = [
        patients.predict(model, given(in_batches(seed, 12, (name, GAINS[name])))) for seed in (1, 2, 3)
    ]
    assert all("training_batch" in codes(each) and not each.is_stopped for each in results)
    assert np.mean(list(map(accuracy, results))) > 0.8


def test_a_training_batch_s_name_is_not_believed_of_samples_that_read_like_another(two_batches):
    model, given = two_batches
    result = patients.predict(model, given(in_batches(1, 10, ("2", GAINS["1"]))))
    assert "other_batch" in codes(result) and wrong_and_unflagged(result) <= 0.1


def test_batches_that_score_differently_cannot_share_a_calibration(two_batches):
    model, given = two_batches
    unlike = given(in_batches(1, 3, ("x", [0.8, 1, 1, 1, 1]), ("y", [1.3, 1, 1, 1, 1])))
    with pytest.raises(CytoruleError, match=r"differently: batch x, batch y"):
        patients.calibrate(model, unlike)
    assert patients.calibrate(model, given(in_batches(1, 3, ("x", 1.3), ("y", 1.3)))).local.subjects > 9
