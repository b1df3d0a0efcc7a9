"""Random training sets of a given size, stratified by class and made of whole subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Ints
from cytorule.patients.labels import Labels, Split

FEWEST_TRAINING_SUBJECTS = 2  # of each class, since a spread needs two


@dataclass(frozen=True, eq=False)
class Draw:
    """One training set with the remaining samples, and a seed for any folds within the training set."""

    split: Split
    seed: int


def training_counts(labels: Labels, share: float) -> tuple[int, ...]:
    """Return how many subjects of each stratum to train on. One is always left to test on."""
    counts = []
    for subjects in _strata(labels):
        count = max(round(share * len(subjects)), FEWEST_TRAINING_SUBJECTS)
        counts.append(min(count, len(subjects) - 1))
    return tuple(counts)


def counts_by_share(labels: Labels, shares: Sequence[float]) -> dict[float, tuple[int, ...]]:
    """Return the training counts of each share, in rising order.

    In a small study several shares round to the same counts. Only the one that describes them best is kept.
    """
    subjects = len(np.unique(labels.subject_of))
    best_share: dict[tuple[int, ...], float] = {}
    for share in shares:
        counts = training_counts(labels, share)
        true_share = sum(counts) / subjects
        if counts not in best_share or abs(share - true_share) <= abs(best_share[counts] - true_share):
            best_share[counts] = share
    return dict(sorted((share, counts) for counts, share in best_share.items()))


def draw(labels: Labels, counts: Sequence[int], seed: int, number: int) -> Draw:
    """Return the `number`-th draw of this size. It does not depend on which other draws are made."""
    rng = np.random.default_rng((seed, *counts, number))
    drawn = [
        rng.permutation(subjects)[:count] for subjects, count in zip(_strata(labels), counts, strict=True)
    ]
    in_training = np.isin(labels.subject_of, np.concatenate(drawn))
    split = Split(train=np.flatnonzero(in_training), test=np.flatnonzero(~in_training))
    return Draw(split, seed=int(rng.integers(2**32)))


def _strata(labels: Labels) -> list[Ints]:
    """Return the subjects that have only negative samples, only positive ones, and both, where there are any."""
    negative, positive = (labels.by_subject() > 0).T
    strata = [negative & ~positive, positive & ~negative, negative & positive]
    return [np.flatnonzero(members) for members in strata if members.any()]
