"""The share of one kind of cell in an unlabelled mixture of two, from the counts beyond cuts of a score.

If a share `own` of the cells sought lie beyond a cut, and a share `other` of the rest, then a mixture with a
share p of the former has `other + p * (own - other)` of its cells beyond it. The adjusted count solves this for
p (Rogan and Gladen 1978). Both rates are known only within limits. The interval adds their errors in squares to
the error of the count, as in the method of variance estimates recovery (Zou and Donner 2008).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cytorule.arrays import Floats, Mask

Z = 1.96  # for two-sided 95% limits
TINY = 1e-9  # settles ties between classes, and is too small to change anything else


@dataclass(frozen=True)
class Estimate:
    """A share with its 95% limits."""

    share: float
    lower: float
    upper: float

    @classmethod
    def within(cls, share: float, lower: float, upper: float) -> "Estimate":
        """Return the three numbers clipped to [0, 1], with the share between its limits."""
        lower, upper = (float(min(max(limit, 0), 1)) for limit in (lower, upper))
        return cls(float(min(max(share, lower), upper)), lower, upper)

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def complement(self) -> "Estimate":
        """Return the share of all the other cells."""
        return Estimate(1 - self.share, 1 - self.upper, 1 - self.lower)


class Rates(NamedTuple):
    """The share of some cells that lie beyond each cut, and how far its 95% limits are below and above it."""

    share: Floats
    down: Floats
    up: Floats

    def complement(self) -> Self:
        """Return the rates on the other side of each cut."""
        return type(self)(1 - self.share, self.up, self.down)

    def at(self, cuts: Mask) -> Self:
        """Return the rates at some of the cuts."""
        return type(self)(self.share[cuts], self.down[cuts], self.up[cuts])


def counted(share: Floats, total: float | Floats) -> Rates:
    """Return shares of `total` events with their sampling errors.

    The limits are those of a Poisson count on the square-root scale, for whichever side of the cut has fewer
    events. A count of 0 has an upper limit of 2.6, close to the 2.5 of Jeffreys' interval.
    """
    fewer = np.minimum(share, 1 - share)
    count, half = fewer * total, Z / 2 * np.sqrt(1 - fewer)
    outward = ((np.sqrt(count + 0.375) + half) ** 2 - count) / total
    inward = (count - np.maximum(np.sqrt(count) - half, 0) ** 2) / total
    is_low = share <= 0.5
    return Rates(share, np.where(is_low, inward, outward), np.where(is_low, outward, inward))


def odds_times(share: Floats, factor: float) -> Floats:
    """Return the shares whose odds are `factor` times as high."""
    return factor * share / (1 + (factor - 1) * share)


def adjusted_counts(seen: Rates, own: Rates, other: Rates) -> tuple[Floats, Floats, Floats]:
    """Return by cut the share of the cells sought, and its lower and upper limit.

    A file can be purer than either class. Its interval is then that of a pure class, not one of no width.
    """
    gap = np.maximum(own.share - other.share, TINY)
    share = ((seen.share - other.share) / gap).clip(0, 1)
    lower = _limit(share, gap, seen.down, own.up, other.up, -1)
    upper = _limit(share, gap, seen.up, own.down, other.down, 1)
    return share, lower, upper


def _limit(share: Floats, gap: Floats, seen: Floats, own: Floats, other: Floats, side: int) -> Floats:
    """Return the p nearest `share` on one side at which (p − share)² gap² = seen² + p² own² + (1 − p)² other².

    In the distance d from `share` this is a d² − 2 b d − c = 0. With no positive root the limit is 0 or 1.
    """
    a = gap**2 - own**2 - other**2
    b = side * (share * own**2 - (1 - share) * other**2)
    c = seen**2 + (share * own) ** 2 + ((1 - share) * other) ** 2
    discriminant = b**2 + a * c
    divisor = np.sqrt(np.abs(discriminant)) - b
    distance = np.where((discriminant >= 0) & (divisor > 0), c / np.maximum(divisor, TINY**2), 1)
    limit: Floats = (share + side * distance).clip(0, 1)
    return limit


def usable_cuts(own: Rates, other: Rates) -> Mask:
    """Return the cuts between the classes' medians, or else the one that separates the classes best.

    Any other cut would judge a class by one of its tails, and tails are what differs most between samples.
    """
    usable: Mask = (own.share >= 0.5) & (other.share <= 0.5)
    usable[np.argmax(own.share - other.share)] = True
    return usable


def best_cut(share: float, events: int, own: Rates, other: Rates) -> int:
    """Return the cut at which a mixture with this `share` would get the narrowest interval that excludes 0 and 1.

    The file's own counts take no part, so a cut is not chosen for a count that happens to be low.
    """
    expected = counted(other.share + share * (own.share - other.share), events)
    _, lower, upper = adjusted_counts(expected, own, other)
    return int(np.argmin(upper - lower + (lower == 0) + (upper == 1)))


def closest_mixture(profiles: Floats, observed: Floats) -> Floats:
    """Return the shares, none negative and adding to 1, whose mix of `profiles` (rows) is nearest `observed`.

    With gaps G = profiles − observed, the shares s minimise |G's|². Non-negative least squares minimises
    |G'x|² + (1 − Σx)² instead. For x = t·s the least value over t is |G's|² / (1 + |G's|²), which grows with
    |G's|², so x / Σx is the exact answer.
    """
    gaps = profiles - observed
    classes = len(gaps)
    if classes == 2:
        # The nearest point on a line segment. This spares most runs the 0.4 s of importing scipy.optimize.
        along = gaps[1] - gaps[0]
        first = np.clip((gaps[1] @ along + TINY) / (along @ along + 2 * TINY), 0, 1)
        return np.array([first, 1 - first])

    from scipy.optimize import nnls

    system = np.vstack([gaps.T, np.sqrt(TINY) * np.eye(classes), np.ones(classes)])
    target = np.zeros(len(system))
    target[-1] = 1
    amounts: Floats = nnls(system, target)[0]
    return amounts / amounts.sum()
