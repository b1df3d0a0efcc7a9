"""Shares of classes that overlap, corrected for the cells that are named wrongly.

If row k of M says what the cells of class k are named, a sample with true shares p has named shares q = Mᵀp.
Solving for p is the adjusted count of Rogan and Gladen (1978), for several classes.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask, check_shape, require
from cytorule.numerics.mixtures.prevalence import Estimate, closest_mixture
from cytorule.populations.gated.examples import Examples

# A class is worth correcting if it is known to overlap others: under this share of its cells are named rightly.
OVERLAPPING = 0.9
LEAST_SINGULAR_VALUE = 1e-3  # of M. Below it, some classes are named alike, and no count can tell them apart.


class Confusion(Struct, frozen=True):
    """Held-out cells, as donors by true classes by named classes."""

    counts: Ints

    def __post_init__(self) -> None:
        require(
            self.counts.ndim == 3 and self.counts.size, "the confusion must be donors by classes by classes"
        )
        check_shape("the confusion", self.counts, -1, self.classes, self.classes)
        require((self.counts >= 0).all(), "counts cannot be negative")

    @classmethod
    def of(cls, examples: Examples, named: Mask) -> Self:
        """Return the confusion of plain classes, given the held-out answer as classes by events."""
        counts = np.zeros((len(examples.events.samples), len(named), len(named)), np.int64)
        both = named.any(axis=0) & examples.members.any(axis=0)
        true, found = examples.members.argmax(axis=0), named.argmax(axis=0)
        np.add.at(counts, (examples.events.groups[both], true[both], found[both]), 1)
        return cls(counts)

    @property
    def classes(self) -> int:
        return int(self.counts.shape[1])

    @property
    def rates(self) -> Floats:
        """M: true classes by named classes."""
        pooled = self.counts.sum(axis=0)
        return np.asarray(pooled / np.maximum(pooled.sum(axis=1, keepdims=True), 1))

    @property
    def overlaps(self) -> bool:
        """Whether the typical class loses so many cells to others that plain counts mislead."""
        return bool(np.median(self.rates.diagonal()) < OVERLAPPING)

    @property
    def can_correct(self) -> bool:
        """False if some classes are named alike, as when one of them is never found."""
        return bool(np.linalg.svd(self.rates, compute_uv=False).min() >= LEAST_SINGULAR_VALUE)

    @property
    def has_replicates(self) -> bool:
        """Whether every class was seen in several donors or tubes, so that intervals allow for their differences."""
        return bool(((self.counts.sum(axis=2) > 0).sum(axis=0) > 1).all())

    def corrected(self, named: Ints) -> list[Estimate] | None:
        """Return each class's share of the named cells with a 95% interval, or None if none can be given.

        By the delta method, an error e in q − Mᵀp moves p by M⁻ᵀe. It has three sources: counting this sample's
        cells, counting the training cells, and the way that each class differs from one donor to the next.
        """
        from scipy.special import stdtrit

        rates, total = self.rates, named.sum()
        if not total or not self.can_correct:
            return None
        inverse = np.linalg.inv(rates)
        shares = named / total @ inverse
        if shares.min() < 0:
            shares = closest_mixture(rates, named / total)

        def counting(row: Floats, cells: float) -> Floats:
            return np.asarray(row @ inverse**2 - (row @ inverse) ** 2) / cells

        # Half a cell in each class keeps an interval from vanishing where none was named.
        squares = stdtrit(np.inf, 0.975) ** 2 * counting((named + 0.5) / (named + 0.5).sum(), total)
        for share, row, by_donor in zip(shares, rates, self.counts.swapaxes(0, 1), strict=True):
            cells = by_donor.sum(axis=1)
            squares += (stdtrit(np.inf, 0.975) * share) ** 2 * counting(row, cells.sum())
            if (donors := np.count_nonzero(cells)) > 1:
                own = by_donor[cells > 0] / cells[cells > 0, None] @ inverse
                between = own.var(axis=0, ddof=1) * (1 + 1 / donors)
                squares += (stdtrit(donors - 1, 0.975) * share) ** 2 * between
        widths = np.sqrt(np.maximum(squares, 0))
        return [
            Estimate.within(each, each - width, each + width)
            for each, width in zip(shares, widths, strict=True)
        ]
