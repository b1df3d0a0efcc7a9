"""ROC curves, the area under them and its interval. A high score means positive.

Everything comes from sorting each class by itself and walking the two sorted lists together.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, Mask
from cytorule.errors import CytoruleError
from cytorule.jit import kernel


@dataclass(frozen=True)
class Pairs:
    """Pairs of a positive and a negative, by whether the positive scores higher, lower or the same."""

    concordant: int
    discordant: int
    tied: int

    @property
    def total(self) -> int:
        return self.concordant + self.discordant + self.tied

    @property
    def auc(self) -> float:
        return (self.concordant + self.tied / 2) / self.total


@dataclass(frozen=True)
class Area:
    """An AUC with its standard error and limits, which are None where the data cannot give them."""

    auc: float
    standard_error: float | None
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Curve:
    """The shares of negatives and positives scoring strictly above each cutoff, from (0, 0) to (1, 1)."""

    cutoffs: Floats  # each distinct score, falling, and then minus infinity
    false_positive: Floats
    true_positive: Floats

    @property
    def auc(self) -> float:
        return _area(self.false_positive, self.true_positive)

    def true_positive_at(self, false_positive: float) -> float:
        """Return the highest true-positive rate at no more than this false-positive rate."""
        return float(self.true_positive[np.searchsorted(self.false_positive, false_positive, "right") - 1])

    def thinned(self, most: int = 500) -> "Curve":
        """Return at most `most` of the points, dense enough in the corners for logarithmic axes."""
        if len(self.cutoffs) <= most:
            return self
        # Half of the points are chosen along each axis: half of those evenly, and a quarter in each tail.
        tail = np.geomspace(1 / len(self.cutoffs), 0.1, most // 8)
        rates = np.concatenate([tail, np.linspace(0, 1, most // 4 - 1), 1 - tail])
        found = [
            np.searchsorted(axis, rates, "right") - 1 for axis in (self.false_positive, self.true_positive)
        ]
        points = np.unique(np.concatenate([[0], *found]))
        return Curve(self.cutoffs[points], self.false_positive[points], self.true_positive[points])


def auc(scores: ArrayLike, positive: ArrayLike) -> float:
    """Return the chance that a positive outscores a negative, with ties counting half."""
    return pairs(scores, positive).auc


def pairs(scores: ArrayLike, positive: ArrayLike) -> Pairs:
    """Return the exact counts of concordant, discordant and tied pairs."""
    positives, negatives = _sorted_classes(scores, positive)
    below, tied, _ = _placements(positives, negatives)
    return Pairs(below, len(positives) * len(negatives) - below - tied, tied)


def delong(scores: ArrayLike, positive: ArrayLike, confidence: float = 0.95) -> Area:
    """Return the AUC of a fixed score with the standard error of DeLong et al. (1988).

    The limits are symmetric on the logit scale, which covers better near 1. There are none with
    one member in a class or a variance of zero, as at an AUC of 1.
    """
    positives, negatives = _sorted_classes(scores, positive)
    n1, n0 = len(positives), len(negatives)
    below, tied, spread1 = _placements(positives, negatives)
    area = (below + tied / 2) / (n1 * n0)
    if min(n1, n0) < 2:
        return Area(area, None, None, None)
    _, _, spread0 = _placements(negatives, positives)
    error = math.sqrt(spread1 / (n0 * n0 * n1 * (n1 - 1)) + spread0 / (n1 * n1 * n0 * (n0 - 1)))
    if error == 0:
        return Area(area, None, None, None)
    factor = math.exp(NormalDist().inv_cdf((1 + confidence) / 2) * error / (area * (1 - area)))
    return Area(area, error, area / (area + (1 - area) * factor), area / (area + (1 - area) / factor))


def roc_curve(scores: ArrayLike, positive: ArrayLike) -> Curve:
    """Return the curve with one point for each distinct score."""
    positives, negatives = _sorted_classes(scores, positive)
    points = np.empty((3, len(positives) + len(negatives) + 1))
    count = _trace(positives, negatives, points)
    cutoffs, false_positive, true_positive = points[:, :count]
    return Curve(cutoffs, false_positive, true_positive)


def _sorted_classes(scores: ArrayLike, positive: ArrayLike) -> tuple[Floats, Floats]:
    """Return the scores of the positives and of the negatives, each in rising order."""
    values = np.ascontiguousarray(scores, dtype=np.float64)
    mask = np.ascontiguousarray(positive, dtype=np.bool_)
    if values.ndim != 1 or values.shape != mask.shape:
        raise CytoruleError(
            f"Scores of shape {values.shape} do not match labels of shape {mask.shape}.",
            code="shape_mismatch",
        )
    parted = np.empty(len(values))
    count = _split_by_class(values, mask, parted)
    positives, negatives = parted[:count], parted[count:]
    if not (len(positives) and len(negatives)):
        raise CytoruleError(
            f"An ROC curve needs both classes; found {count} and {len(negatives)}.", code="empty_class"
        )
    positives.sort()
    negatives.sort()
    if math.isnan(positives[-1]) or math.isnan(negatives[-1]):  # NaN sorts last
        raise CytoruleError(
            f"{np.isnan(values).sum()} of {len(values)} scores are not numbers.", code="non_finite_values"
        )
    return positives, negatives


@kernel
def _split_by_class(scores: Floats, positive: Mask, parted: Floats) -> int:
    """Fill `parted` with positives from the front and negatives from the back. Return the number of positives.

    Each score is written at both ends and only one end moves on, which is quicker than an unpredictable branch.
    """
    front, back = 0, len(scores) - 1
    for i in range(len(scores)):
        parted[front] = parted[back] = scores[i]
        front += positive[i]
        back -= 1 - positive[i]
    return front


@kernel
def _placements(these: Floats, those: Floats) -> tuple[int, int, float]:
    """Compare each of `these` scores with all of `those`. Both are sorted.

    Return the number of pairs in which `those` is lower, the number of tied pairs, and the sum of squared
    deviations of the placements. A score's placement is the number of `those` below it, with ties counting half.
    """
    below = not_above = all_below = all_tied = 0
    first = total = squares = 0.0
    for i in range(len(these)):
        while below < len(those) and those[below] < these[i]:
            below += 1
        not_above = max(not_above, below)
        while not_above < len(those) and those[not_above] == these[i]:
            not_above += 1
        all_below += below
        all_tied += not_above - below
        if i == 0:
            first = (below + not_above) / 2
        place = (below + not_above) / 2 - first  # measured from the first, so the squares lose no precision
        total += place
        squares += place * place
    return all_below, all_tied, max(0.0, squares - total * total / len(these))


@kernel
def _trace(positives: Floats, negatives: Floats, points: Floats) -> int:
    """Write cutoffs and false and true positive rates into the rows of `points`, and return how many there are.

    The two sorted lists are merged from the top; `i` and `j` count the scores that are left in each.
    """
    n1, n0 = len(positives), len(negatives)
    i, j, count = n1, n0, 0
    last = np.nan
    while i + j > 0:
        a = positives[i - 1] if i > 0 else -np.inf
        b = negatives[j - 1] if j > 0 else -np.inf
        score = max(a, b)
        points[0, count], points[1, count], points[2, count] = score, (n0 - j) / n0, (n1 - i) / n1
        count += score != last  # the point written for a repeated score is overwritten
        last = score
        positive = (a >= b) & (i > 0)
        i -= positive
        j -= 1 - positive
    points[0, count], points[1, count], points[2, count] = -np.inf, 1.0, 1.0
    return count + 1


@kernel
def _area(x: Floats, y: Floats) -> float:
    """Return the area under a curve by the trapezoid rule, without the temporary arrays of `np.trapezoid`."""
    total = 0.0
    for i in range(1, len(x)):
        total += (x[i] - x[i - 1]) * (y[i] + y[i - 1])
    return total / 2
