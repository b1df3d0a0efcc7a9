"""The share of unwanted cells in an unlabelled mixture, by the adjusted count (Rogan and Gladen 1978).

If a share `good` of wanted cells and a share `bad` of unwanted cells score above a cutoff, then a mixture with
an unwanted share p has `good - p * (good - bad)` of its cells above it. The adjusted count solves this for p.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.numerics import binomial

# A 95% interval rests on the lower and upper limits of three shares, so each of the six gets a sixth of the risk.
RISK = 0.05 / 6
TINY = 1e-9  # settles ties between classes, and is too small to change anything else

SHARE, LOWER, UPPER = range(3)  # the columns of an array of rates, which has a `Rate` in each row


@dataclass(frozen=True)
class Estimate:
    """A share with its 95% limits."""

    share: float
    lower: float
    upper: float

    @classmethod
    def within(cls, share: float, lower: float, upper: float) -> "Estimate":
        """Return the three numbers clipped to [0, 1], with the share between its limits."""
        lower, upper = float(np.clip(lower, 0, 1)), float(np.clip(upper, 0, 1))
        return cls(float(np.clip(share, lower, upper)), lower, upper)

    @property
    def width(self) -> float:
        return self.upper - self.lower


class Rate(NamedTuple):
    """An observed share with one-sided limits, each of which fails with probability RISK at most."""

    share: float
    lower: float
    upper: float


def rate(count: int, total: int) -> Rate:
    """Return the share `count / total` with its exact limits."""
    lower, upper = binomial.lower_limit(count, total, RISK), binomial.upper_limit(count, total, RISK)
    return Rate(count / max(total, 1), lower, upper)


def _pooled(rates: Floats, shares: Floats) -> Rate:
    """Return the rate of some classes together, with limits that hold whatever their true proportions."""
    share = np.average(rates[:, SHARE], weights=shares + TINY)
    return Rate(float(share), rates[:, LOWER].min(), rates[:, UPPER].max())


def adjusted_count(above: int, total: int, rates: Floats, wanted: Mask, shares: Floats) -> Estimate:
    """Return the unwanted share of `total` cells, of which `above` score above a cutoff.

    `rates` holds each class's `rate` above that cutoff among held-out cells. `shares` are rough shares of
    the classes. They only weight the wanted classes among themselves, and likewise the unwanted ones, and do
    not affect the limits.
    """
    good = _pooled(rates[wanted], shares[wanted])
    bad = _pooled(rates[~wanted], shares[~wanted])
    seen = rate(above, total)
    share = (good.share - seen.share) / (good.share - bad.share) if good.share > bad.share else 0.5
    if good.lower <= bad.upper:  # the cutoff may not separate the classes at all
        return Estimate.within(share, 0, 1)
    # A file can have more cells above the cutoff than any pure class, or fewer. Its interval would then shrink
    # to nothing at 0% or 100%, so its limit is moved to where that of a file like the pure class would lie.
    fewest = seen.lower - max(0.0, seen.share - rates[wanted, SHARE].max())
    most = seen.upper + max(0.0, rates[~wanted, SHARE].min() - seen.share)
    lower = (good.lower - most) / (good.lower - bad.lower)
    upper = (good.upper - fewest) / (good.upper - bad.upper)
    return Estimate.within(share, lower, upper)


def after_sort(before: Estimate, kept: int, total: int, rates: Floats, shares: Floats) -> Estimate:
    """Return the unwanted share of the `kept` cells, from the unwanted classes' `rates` of being kept."""
    leak, seen = _pooled(rates, shares), rate(kept, total)
    return Estimate.within(
        before.share * leak.share / seen.share,
        before.lower * leak.lower / seen.upper,
        before.upper * leak.upper / seen.lower,
    )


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
