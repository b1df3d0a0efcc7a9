"""Fingerprints, by which a model knows the files and rows that it has learnt from.

A fingerprint is a few sums of measured values, and one that lies close enough is the same. So a copy is still known
when it has been renamed, rounded or saved in another format. No name, keyword or label goes into it.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Mask, check_shape, require

MOST_SUMS = 12  # each is of two values or more where there are as many, so the values cannot be had back
# Two samples are the same if they are far closer than the closest tenth of the known samples are to their nearest
# neighbours. At f times that distance, a stranger is matched with a chance of about CLOSEST · f ** sums.
CLOSEST = 0.1
FALSE_MATCHES = 1e-4
MOST_FACTOR = 0.2  # for f, since sums that move together tell samples apart less well


class Fingerprints(Struct, frozen=True):
    """Those of one tube's files, or of a table's rows.

    Attributes
    ----------
    weights
        One over each value's SD, or 0 if it never varied.
    sums
        Samples by sums, in sorted order, which says nothing of whose they are.
    tolerance
        The distance under which two are the same. It is 0 if different samples often have equal values.
    """

    weights: Floats
    sums: Floats
    tolerance: float

    def __post_init__(self) -> None:
        check_shape("weights", self.weights, -1)
        check_shape("sums", self.sums, -1, _count_of_sums(len(self.weights)))
        require(len(self.sums) > 0, "fingerprints need a sample")

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Return the fingerprints of samples by values."""
        values = np.nan_to_num(values)
        spreads = values.std(axis=0)
        varies = spreads > 1e-9 * np.abs(values).max(axis=0)
        weights = np.divide(1, spreads, out=np.zeros(len(spreads)), where=varies)
        sums = _sums(values, weights)
        sums = sums[np.lexsort(sums.T)]
        # The first of a sample's distances is that to itself.
        nearest = [np.sort(np.linalg.norm(sums - own, axis=1))[:2].max() for own in sums]
        factor = min((FALSE_MATCHES / CLOSEST) ** (1 / sums.shape[1]), MOST_FACTOR)
        return cls(weights, sums, factor * float(np.quantile(nearest, CLOSEST)))

    def knows(self, values: Floats) -> Mask:
        """Return which of some samples by values are among these."""
        sums = _sums(np.nan_to_num(values), self.weights)
        return np.array(
            [np.linalg.norm(self.sums - own, axis=1).min() < self.tolerance for own in sums], bool
        )


def known(parts: Sequence[Fingerprints], values: Sequence[Floats]) -> set[int]:
    """Return the places of the samples that are known by any tube, given samples by values for each tube."""
    matches = (part.knows(own) for part, own in zip(parts, values, strict=False))
    return {place for own in matches for place in np.flatnonzero(own).tolist()}


def _count_of_sums(values: int) -> int:
    return max(1, min(values // 2, MOST_SUMS))


def _sums(values: Floats, weights: Floats) -> Floats:
    count, weighted = _count_of_sums(len(weights)), values * weights
    return np.column_stack([weighted[:, first::count].sum(axis=1) for first in range(count)])
