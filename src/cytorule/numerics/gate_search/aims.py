"""What a gate search aims at. Each aim becomes a price per class for getting that class wrong.

Prices are relative to losing every wanted event, which costs 1.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask

# Near a strict limit, allowing 1% more leak is taken to gain this many per cent more yield. That sets the price of
# leak. It cannot be read off the training cells, because gates can be drawn to reject the few that matter.
ELASTICITY = 0.4

# The search aims at this share of the losses that a yield target allows, because a cutoff that guarantees the
# target on new cells will also lie some way inside it.
AIM_SHARE = 0.7

# In one round a price changes by at most this factor, so that the sides can follow it.
FASTEST_CHANGE = 5.0


@dataclass(frozen=True)
class Aim:
    """The best F1 at the class sizes given, unless one of the targets is set. Arrays have an entry per class."""

    wanted: Mask
    sizes: Floats
    max_leak: Floats | None = None
    min_yield: float | None = None
    leak_per_yield: float | None = None  # a purity target: the most that pooled leak / yield may be
    costs: Floats | None = None

    @property
    def has_limit(self) -> bool:
        """Whether the aim is a limit on leak, yield or purity."""
        return not (self.max_leak is None and self.min_yield is None and self.leak_per_yield is None)

    def first_prices(self) -> Floats:
        """Return the prices to start from, which add up to 1 over the wanted classes.

        Without costs, each is the class's share of the wanted cells, or of the unwanted ones.
        """
        if self.costs is not None:
            return self.costs / self.costs[self.wanted].sum()
        return self.sizes / np.where(self.wanted, self.sizes @ self.wanted, self.sizes @ ~self.wanted)

    def next_prices(self, prices: Floats, scores: Floats, classes: Ints, shares: Floats) -> Floats:
        """Return prices under which the best place for the sides is nearer to the aim.

        Parameters
        ----------
        prices
            The present price of each class.
        scores, classes, shares
            For each event of a batch: its smallest margin, its class, and the share of that class that it
            stands for.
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
            # The slope of yield against leak is ELASTICITY times their ratio.
            present_yield = yields[scores[order] > 0].max(initial=0)
            aimed = np.where(self.max_leak < 1, ELASTICITY * present_yield / self.max_leak, 0)
        elif self.leak_per_yield is not None:
            aimed = first * ~self.wanted * ELASTICITY / self.leak_per_yield
        elif self.min_yield is not None:
            too_low = int((1 - yields > AIM_SHARE * (1 - self.min_yield)).sum())
            aimed = self._prices_for_cutoff(prices, scores[order][min(too_low, len(scores) - 1)])
        else:
            return self._prices_for_f1(yields, leaks)
        # No class becomes cheaper than it began, or the sides that reject it would no longer earn their fees.
        return np.maximum(first, np.clip(aimed, prices / FASTEST_CHANGE, prices * FASTEST_CHANGE))

    def _prices_for_cutoff(self, prices: Floats, cutoff: float) -> Floats:
        """Return prices that would move the sides to where this cutoff puts them.

        The sides are fitted for a cutoff of 0, and a margin is twice the log odds of being wanted. So unwanted
        cells should be dearer by exp(cutoff / 2).
        """
        most = np.log(FASTEST_CHANGE)
        ratio = np.exp(np.clip(cutoff / 2, -most, most)) * (prices @ ~self.wanted) / (prices @ self.wanted)
        return self.first_prices() * np.where(self.wanted, 1 / ratio, ratio)

    def _prices_for_f1(self, yields: Floats, leaks: Floats) -> Floats:
        """Where F1 is greatest, a false positive costs as much as F1 / (2 - F1) false negatives."""
        first = self.first_prices()
        unwanted_per_wanted = (self.sizes @ ~self.wanted) / (self.sizes @ self.wanted)
        f1 = (2 * yields / (1 + yields + unwanted_per_wanted * leaks)).max()
        return np.where(self.wanted, first, first * unwanted_per_wanted * f1 / (2 - f1))
