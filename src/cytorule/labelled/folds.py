"""Assign labelled events to cross-validation folds, keeping each sample whole wherever that is possible."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Ints, Mask
from cytorule.labelled.events import Events
from cytorule.numerics import folds

# Each fold costs a fit. Events are plentiful, so three folds of them do. Samples are few, so each is a fold
# of its own, up to a limit.
EVENT_FOLDS = 3
MOST_SAMPLE_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """The fold of each event and of each sample.

    `by_sample` says, for each class, whether its events are in their sample's fold. Where too few samples
    hold a class to leave any out, its events are spread over the folds at random instead.
    """

    count: int
    of_event: Ints
    of_sample: Ints
    by_sample: Mask


def assign_folds(events: Events, rng: np.random.Generator, most: int = MOST_SAMPLE_FOLDS) -> Folds:
    """Return folds of whole samples for the classes that allow it, and folds of events for the others."""
    counts = events.counts_by_sample()
    present = counts > 0
    most_samples = int(present.sum(axis=0).max())  # that hold any one class
    count = min(most, most_samples) if most_samples > 1 else EVENT_FOLDS
    of_sample = folds.assign_folds(present, count, rng)

    left_to_fit = np.array([counts[of_sample != fold].sum(axis=0) for fold in range(count)])
    by_sample = left_to_fit.min(axis=0) >= 2  # a class's spread cannot be estimated from fewer events
    of_event = of_sample[events.groups]
    for stratum in events.strata(~by_sample):
        of_event[stratum.rows] = (rng.permutation(len(stratum.rows)) + rng.integers(count)) % count
    return Folds(count, of_event, of_sample, by_sample)
