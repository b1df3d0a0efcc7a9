"""A paired study analysed as pairs: each sample is measured from the middle of its own subject's samples.

The saved classifier calls one sample at a time, so the differences between subjects can hide from it an effect
that is plain within each of them. Whether there is one is found out here.
"""

from dataclasses import replace

import numpy as np

from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.training import Trainer


def as_pairs(trainer: Trainer) -> Trainer | None:
    """Return the trainer of the paired samples' differences, or None unless most samples are paired.

    A subject's middle uses no other subject, and is the same however its labels are shuffled.
    """
    data, rows = trainer.data, np.flatnonzero(trainer.labels.is_paired)
    labels = trainer.labels.take(rows)
    if 2 * len(rows) <= len(trainer.labels) or labels.subject_counts().min() < 2:
        return None
    counts = labels.by_subject()
    # Each class of a subject counts equally, however many replicates it has.
    weights = 1 / (counts[labels.subject_of, labels.class_of] * (counts > 0).sum(axis=1)[labels.subject_of])
    middles = np.zeros((len(counts), data.values.shape[1]))
    np.add.at(middles, labels.subject_of, weights[:, None] * data.values[rows])
    # A missing value makes its partner's missing.
    differences = data.values[rows] - middles[labels.subject_of]
    paired = Measurements(data.roster.take(rows.tolist()), data.features, differences)
    return replace(trainer, data=paired, labels=labels)
