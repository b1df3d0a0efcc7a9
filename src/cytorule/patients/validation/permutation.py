"""The test for signal: does the cross-validation do as well when the labels are shuffled?

`patients/shuffles.py` says how they are shuffled in a study with batches, pairs or covariates.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats
from cytorule.patients.methods.training import Trainer
from cytorule.patients.validation.comparisons import can_compare, mean_auc
from cytorule.patients.validation.cross_validation import FOLDS

SIGNIFICANCE = 0.05
FEWEST_SHUFFLES = round(1 / SIGNIFICANCE) - 1  # p is at least 1 / (shuffles + 1)
FIRST_ROUND = 20  # shuffles, after which the test stops if signal is already ruled out


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """The AUC under each shuffle of the labels, and the p-value of the real AUC among them."""

    null_aucs: Floats
    p: float

    @property
    def signal(self) -> bool:
        return self.p <= SIGNIFICANCE

    def __str__(self) -> str:
        """Return "p = 0.3", or "p ≤ 0.025" if no shuffle did as well, since more shuffles might give less."""
        is_least = len(self.null_aucs) > 0 and self.p <= 1 / (len(self.null_aucs) + 1)
        # Three digits, because 0.0504 is no signal and must not read as 0.05.
        return f"p {'≤' if is_least else '='} {self.p:.{3 if 0.045 < self.p < 0.055 else 2}g}"


def permutation_test(trainer: Trainer, auc: float, shuffles: int) -> PermutationTest:
    """Return how often shuffled labels reach the real `auc`, which is `HeldOut.adjusted_auc`.

    Each shuffle is cross-validated once, so its AUC varies more than the real one, which is averaged over
    repeats. That errs on the side of finding no signal.
    """
    if not can_compare(trainer.labels):
        return PermutationTest(np.empty(0), 1.0)
    task = partial(_shuffled_auc, trainer)
    null_aucs: list[float] = []
    for numbers in (range(min(FIRST_ROUND, shuffles)), range(FIRST_ROUND, shuffles)):
        null_aucs += parallel.run(task, numbers, label="Shuffling labels")
        # The real labels count as one of the arrangements. The small allowance counts ties despite rounding.
        as_good = 1 + sum(null_auc >= auc - 1e-12 for null_auc in null_aucs)
        if as_good > SIGNIFICANCE * (shuffles + 1):
            break
    return PermutationTest(np.array(null_aucs), as_good / (len(null_aucs) + 1))


def _shuffled_auc(trainer: Trainer, number: int) -> float:
    rng = np.random.default_rng([trainer.seed, number + 1])
    labels = trainer.labels.shuffled(rng)
    shuffled = replace(trainer, labels=labels)
    scores = np.empty((len(labels), len(labels.classes)))
    for split in labels.splits(FOLDS, rng):
        scores[split.test] = shuffled.scores(split)
    return mean_auc(scores, labels, adjusted=True)
