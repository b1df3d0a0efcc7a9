"""The outer cross-validation by subject, in which every fold repeats all the learning."""

from dataclasses import dataclass

import numpy as np

from cytorule import parallel
from cytorule.patients.methods.training import Fold, Trainer

FOLDS = 5


@dataclass(frozen=True)
class Effort:
    """How many times to repeat the cross-validation, and the most shuffles for the permutation test."""

    repeats: int
    shuffles: int


def default_effort(trainer: Trainer) -> Effort:
    """Return more repeats for a small study, whose figures depend most on how the folds happen to fall.

    A costly method counts as a larger study, to keep the time down. Each number of shuffles is one short
    of a multiple of 20, so that p can be exactly 0.05.
    """
    work = len(trainer.labels)
    if trainer.method.name == "lasso":
        work *= trainer.method.lasso.paths_per_fit(len(trainer.labels))
    if work <= 60:
        return Effort(repeats=10, shuffles=199)
    if work <= 200:
        return Effort(repeats=4, shuffles=99)
    if work <= 4000:
        return Effort(repeats=2, shuffles=39)
    return Effort(repeats=1, shuffles=19)


def cross_validate(trainer: Trainer, repeats: int) -> list[Fold]:
    """Return the folds of every repeat, one repeat after another."""
    rng = np.random.default_rng(trainer.seed)
    splits = [split for _ in range(repeats) for split in trainer.labels.splits(FOLDS, rng)]
    return parallel.run(trainer.train, splits, label="Cross-validating")
