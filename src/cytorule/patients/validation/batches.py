"""How a classifier does on a batch that it has not seen."""

from dataclasses import replace

import numpy as np

from cytorule import parallel
from cytorule.patients.design import numbered
from cytorule.patients.labels import Split
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.held_out import HeldOut

MOST_FOLDS = 10  # more batches than this are left out several at a time, to bound the time


def across_batches(trainer: Trainer) -> HeldOut | None:
    """Return the figures when each batch is scored by a model that saw neither it nor its subjects.

    Scores of different models are never compared: the AUC combines each batch's own. There are no figures without
    two batches, if none holds two classes, or if leaving one out would leave a class with no samples.
    """
    labels = trainer.labels
    batch_of = labels.design.batch_of
    strata = numbered(labels.strata, batch_of)  # a pair that was run in two batches is scored by two models
    if not batch_of.any() or len(set(numbered(strata, labels.class_of))) == len(set(strata)):
        return None
    fold_of = batch_of % MOST_FOLDS
    splits = []
    for fold in np.unique(fold_of):
        test = np.flatnonzero(fold_of == fold)
        train = np.flatnonzero(~np.isin(labels.subject_of, labels.subject_of[test]))
        if len(np.unique(labels.class_of[train])) < len(labels.classes):
            return None
        splits.append(Split(train, test))
    folds = parallel.run(trainer.train, splits, label="Checking across batches")
    return replace(HeldOut.pooled(labels, folds), strata=strata)
