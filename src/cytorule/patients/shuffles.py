"""Shuffle a study's labels so that their link to the cells is broken, and their link to its design is kept.

This is the conditional permutation test of Berrett, Wang, Barber and Samworth (2020). What is shuffled is a
*unit*: one subject's samples of one class. Units trade classes only within a *block*, which is their subject if
that has several classes, and otherwise their batch. Within a block, each arrangement is as likely as a logistic
regression of the classes on the design makes it. So if the cases are older, the shuffled cases are older too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.design import Design, numbered
from cytorule.patients.multinomial import log_odds_weights

# In each sweep every unit is offered one trade. The arrangement has forgotten its start after about ten.
SWEEPS = 40


@dataclass(frozen=True, eq=False)
class Shuffler:
    """`unit_of` is by sample, and the rest by unit. `log_odds` is None if all arrangements are equally likely."""

    unit_of: Ints
    class_of: Ints
    block_of: Ints
    log_odds: Floats | None  # units by classes

    @classmethod
    def of(cls, class_of: Ints, subject_of: Ints, design: Design) -> Self:
        unit_of = numbered(subject_of, class_of)
        _, first_rows, sizes = np.unique(unit_of, return_index=True, return_counts=True)
        classes, subjects, batches = class_of[first_rows], subject_of[first_rows], design.batch_of[first_rows]
        is_paired = np.bincount(subjects)[subjects] > 1
        # Units whose samples were run in several batches form one more block.
        spans_batches = np.bincount(unit_of, design.batch_of != batches[unit_of]) > 0
        block_of = numbered(is_paired, np.where(is_paired, subjects, np.where(spans_batches, -1, batches)))

        terms = np.zeros((len(sizes), design.terms().shape[1]))
        np.add.at(terms, unit_of, design.terms() / sizes[unit_of, None])
        _, first_of_block = np.unique(block_of, return_index=True)
        if np.allclose(terms, terms[first_of_block][block_of]):
            return cls(unit_of, classes, block_of, None)
        log_odds = terms @ log_odds_weights(terms, classes, int(classes.max()) + 1)
        return cls(unit_of, classes, block_of, log_odds)

    def shuffled(self, rng: np.random.Generator) -> Ints:
        """Return each sample's class after a shuffle."""
        classes = self.class_of.copy()
        if self.log_odds is None:
            classes[np.argsort(self.block_of, kind="stable")] = classes[self._order_within_blocks(rng)]
            return classes[self.unit_of]
        for _ in range(SWEEPS):
            # Neighbours in a random order are paired off. Starting at either of two places reaches them all.
            order = self._order_within_blocks(rng)[rng.integers(2) :]
            one, other = order[:-1:2], order[1::2]
            log_odds_change = self.log_odds[one, classes[other]] + self.log_odds[other, classes[one]]
            log_odds_change -= self.log_odds[one, classes[one]] + self.log_odds[other, classes[other]]
            # A trade is made with odds of exp(log_odds_change).
            trades = (self.block_of[one] == self.block_of[other]) & (
                rng.logistic(size=len(log_odds_change)) < log_odds_change
            )
            one, other = one[trades], other[trades]
            classes[one], classes[other] = classes[other], classes[one]
        return classes[self.unit_of]

    def _order_within_blocks(self, rng: np.random.Generator) -> Ints:
        return np.argsort(self.block_of + rng.random(len(self.block_of)))
