"""How a classifier does on a batch that it has not seen."""

import numpy as np

from cytorule import parallel
from cytorule.patients.labels import Split
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.held_out import HeldOut

MOST_FOLDS = 10  # more batches than this are left out several at a time, to bound the time


def across_batches(trainer: Trainer) -> HeldOut | None:
    """Return the figures when each batch is scored by a model that saw neither it nor its subjects.

    There are none without two batches, or if leaving one out would leave a class with no samples.
    """
    batches, labels = trainer.data.roster.batches, trainer.labels
    if batches is None or len(set(batches)) < 2:
        return None
    _, batch_of = np.unique(batches, return_inverse=True)
    fold_of = batch_of % MOST_FOLDS
    splits = []
    for fold in np.unique(fold_of):
        test = np.flatnonzero(fold_of == fold)
        train = np.flatnonzero(~np.isin(labels.subject_of, labels.subject_of[test]))
        if len(np.unique(labels.class_of[train])) < len(labels.classes):
            return None
        splits.append(Split(train, test))
    return HeldOut.pooled(labels, parallel.run(trainer.train, splits, label="Checking across batches"))
