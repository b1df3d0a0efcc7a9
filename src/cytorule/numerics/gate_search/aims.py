"""What a gate search aims at. Each aim becomes a price per class for getting that class wrong.

Prices are relative to losing every wanted event, which costs 1.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask

# The search aims at this share of the errors that a target allows, because a cutoff that guarantees the
# target on new cells will also lie some way inside it.
AIM_SHARE = 0.7

# However easily its limit is met, an unwanted class keeps this share of its first price. If it were free, the
# search would drop the sides that reject it.
LOWEST_PRICE = 0.3

# A class's price may exceed 1 by this much for each of its events, so that a few stray events cannot
# outweigh a large part of the yield.
DEAREST_EVENT = 0.005


@dataclass(frozen=True)
class Aim:
    """The best F1 at the class sizes given, unless one of the targets is set. Arrays have an entry per class."""

    wanted: Mask
    sizes: Floats
    max_leak: Floats | None = None
    min_yield: float | None = None
    leak_per_yield: float | None = None  # a purity target: the most that pooled leak / yield may be
    costs: Floats | None = None
    aim_share: float = AIM_SHARE

    def first_prices(self) -> Floats:
        """Return the prices to start from, which add up to 1 over the wanted classes.

        Without costs, each is the class's share of the wanted cells, or of the unwanted ones.
        """
        if self.costs is not None:
            return self.costs / self.costs[self.wanted].sum()
        return self.sizes / np.where(self.wanted, self.sizes @ self.wanted, self.sizes @ ~self.wanted)

    def next_prices(
        self, prices: Floats, scores: Floats, classes: Ints, shares: Floats, counts: Ints
    ) -> Floats:
        """Return prices under which the best place for the sides is nearer to the aim.

        Parameters
        ----------
        prices
            The present price of each class.
        scores, classes, shares
            For each event of a batch: its smallest margin, its class, and the share of that class that it
            stands for.
        counts
            The number of events of each class that batches are drawn from.
        """
        if self.costs is not None:
            return prices

        # Column i of `kept` is the share of each class that is kept if the cutoff lies just under event i.
        order = np.argsort(-scores, kind="stable")
        in_class = classes[order] == np.arange(len(prices))[:, None]
        kept = np.cumsum(in_class * shares[order], axis=1)
        first = self.first_prices()
        yields = (first * self.wanted) @ kept
        leaks = (first * ~self.wanted) @ kept

        if self.max_leak is not None:
            ranks = (kept <= self.aim_share * self.max_leak[:, None]).sum(axis=1)
            ranks[self.max_leak >= 1] = len(scores)
        elif self.min_yield is not None:
            ranks = (1 - yields > self.aim_share * (1 - self.min_yield)).sum()
        elif self.leak_per_yield is not None:
            ranks = np.flatnonzero(leaks <= self.aim_share * self.leak_per_yield * yields).max(initial=0)
        else:
            return self._prices_for_f1(yields, leaks)

        # The sides are fitted for a cutoff of 0, and a margin is twice the log odds of being wanted. So if the
        # target is met at another cutoff, unwanted cells should be dearer by exp(cutoff / 2). The change is
        # held to a factor of e a round, since the sides move too.
        cutoffs = scores[order][np.minimum(ranks, len(scores) - 1)]
        factors = np.exp(np.clip(cutoffs / 2, -1, 1))
        highest = 1 + DEAREST_EVENT * counts
        if self.min_yield is None:
            return np.where(self.wanted, prices, np.clip(prices * factors, LOWEST_PRICE * first, highest))

        # For a yield target, raise the price of one kind and never lower the other's. If unwanted cells were
        # made cheap, a side that cuts the leak would no longer earn its fee.
        unwanted_to_wanted = factors * (prices @ ~self.wanted) / (prices @ self.wanted)
        rises = np.where(self.wanted, 1 / unwanted_to_wanted, unwanted_to_wanted)
        return np.minimum(first * np.maximum(1, rises), highest)

    def _prices_for_f1(self, yields: Floats, leaks: Floats) -> Floats:
        """Where F1 is greatest, a false positive costs as much as F1 / (2 - F1) false negatives."""
        first = self.first_prices()
        unwanted_per_wanted = (self.sizes @ ~self.wanted) / (self.sizes @ self.wanted)
        f1 = (2 * yields / (1 + yields + unwanted_per_wanted * leaks)).max()
        return np.where(self.wanted, first, first * unwanted_per_wanted * f1 / (2 - f1))
