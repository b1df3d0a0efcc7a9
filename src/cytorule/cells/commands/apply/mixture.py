"""A new file as a mixture of the training classes: how well it fits one, and how much of it is unwanted."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.reference import BALANCED, SORT, STRICT, Reference, fit_mixture
from cytorule.findings import Finding
from cytorule.numerics import prevalence
from cytorule.numerics.prevalence import Estimate
from cytorule.wording import listing, percent

KOLMOGOROV_99 = 1.63  # by chance, a sample's cumulative shares stray by more than this over √n once in 100


@dataclass(frozen=True)
class Comparison:
    """A file beside the closest mixture of the training classes."""

    shares: Floats  # of the classes in that mixture
    displaced: Floats  # by channel: the largest gap in cumulative share, positive where the file is brighter
    moved: Mask  # by channel: whether the gap is beyond both the tolerance and chance

    def flags(self, markers: Sequence[str], *, skip: Collection[int] = ()) -> list[Finding]:
        """Return a flag that names the channels that moved, if any did apart from those in `skip`."""
        worst_first = np.argsort(-np.abs(self.displaced))
        moved = [j for j in worst_first if self.moved[j] and j not in skip]
        if not moved:
            return []
        shifts = [f"{markers[j]} is {'brighter' if self.displaced[j] > 0 else 'dimmer'}" for j in moved]
        message = (
            f"looks like no mixture of the training classes: {listing(shifts, 4)} (up to "
            f"{percent(abs(self.displaced[moved[0]]))} of cells out of place); check gains and staining"
        )
        return [Finding("drift", "flag", message, channel=markers[moved[0]])]


def compare(reference: Reference, below: Floats, events: int) -> Comparison:
    """Compare the shares of `events` that are `below` each landmark with every mixture of the classes."""
    shares, gaps = fit_mixture(reference.below, below)
    largest = np.abs(gaps).argmax(axis=1)
    displaced = -gaps[np.arange(len(gaps)), largest]  # brighter cells leave fewer below a landmark
    chance = KOLMOGOROV_99 * math.sqrt(1 / events + (shares**2 / reference.sizes).sum())
    return Comparison(shares, displaced, np.abs(displaced) > reference.tolerances + chance)


def unwanted(
    reference: Reference, above: Ints, events: int, shares: Floats
) -> tuple[Estimate, Estimate | None]:
    """Return the unwanted share of `events` and of those kept (None if none is), from the counts `above` each cut.

    The balanced cut is the least disturbed by drift. The strict one can detect rarer cells, so it is used where
    it agrees with the balanced one and has the narrower interval.
    """

    def estimate_at(cut: int) -> Estimate:
        return prevalence.adjusted_count(above[cut], events, reference.rates[cut], reference.wanted, shares)

    balanced, strict = estimate_at(BALANCED), estimate_at(STRICT)
    agrees = balanced.lower <= strict.share <= balanced.upper
    before = strict if agrees and strict.width < balanced.width else balanced
    if not above[SORT]:
        return before, None
    discarded = ~reference.wanted
    leaks = reference.rates[SORT, discarded]
    return before, prevalence.after_sort(before, above[SORT], events, leaks, shares[discarded])
