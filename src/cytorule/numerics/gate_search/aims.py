"""What a gate search aims at. Each aim becomes a price per class for getting that class wrong."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask

LOWEST_PRICE = 0.3  # of keeping a whole class, where losing every wanted event costs 1
CAUTION = 0.7  # of a limit: a guaranteed cutoff lands inside it, so the search aims there too
DEAREST_EVENT = 0.005  # no single event is worth more than this


@dataclass(frozen=True)
class Aim:
    """F1 at the class sizes given, unless one of the targets is set. Arrays have an entry per class."""

    wanted: Mask
    sizes: Floats
    max_leak: Floats | None = None
    min_yield: float | None = None
    leak_per_yield: float | None = None  # a purity target: the most that pooled leak / yield may be
    costs: Floats | None = None
    caution: float = CAUTION

    def first_prices(self) -> Floats:
        """Return prices that add up to 1 over the wanted classes."""
        if self.costs is not None:
            return self.costs / self.costs[self.wanted].sum()
        return self.sizes / np.where(self.wanted, self.sizes @ self.wanted, self.sizes @ ~self.wanted)

    def next_prices(
        self, prices: Floats, scores: Floats, classes: Ints, shares: Floats, counts: Ints
    ) -> Floats:
        """Return prices under which the best place for the sides is nearer to the aim.

        Each event stands for `shares` of its class, of which the search has seen `counts` events.
        """
        if self.costs is not None:
            return prices
        order = np.argsort(-scores, kind="stable")
        scores = scores[order]
        kept = np.cumsum((classes[order] == np.arange(len(prices))[:, None]) * shares[order], axis=1)
        pooled = self.first_prices()
        yields, leaks = (pooled * self.wanted) @ kept, (pooled * ~self.wanted) @ kept
        if self.max_leak is not None:
            last = (kept <= self.caution * self.max_leak[:, None]).sum(axis=1)
            last[self.max_leak >= 1] = len(scores)
        elif self.min_yield is not None:
            last = (1 - yields > self.caution * (1 - self.min_yield)).sum()
        elif self.leak_per_yield is not None:
            last = np.flatnonzero(leaks <= self.caution * self.leak_per_yield * yields).max(initial=0)
        else:
            # Where F1 is greatest, a false positive costs F1 / (2 - F1) false negatives.
            odds = (self.sizes @ ~self.wanted) / (self.sizes @ self.wanted)
            f1 = (2 * yields / (1 + yields + odds * leaks)).max()
            return np.where(self.wanted, pooled, pooled * odds * f1 / (2 - f1))
        # Margins are twice the log odds, so the cutoff that meets the target says how far off the prices are.
        cutoffs = scores[np.minimum(last, len(scores) - 1)]
        factors = np.exp(np.clip(cutoffs / 2, -1, 1))
        dearest = 1 + DEAREST_EVENT * counts
        if self.min_yield is None:
            return np.where(self.wanted, prices, np.clip(prices * factors, LOWEST_PRICE * pooled, dearest))
        # A high yield makes the wanted cells dear, where making the others cheap would hide gains in leak.
        ratio = factors * (prices @ ~self.wanted) / (prices @ self.wanted)
        return np.minimum(pooled * np.maximum(1, np.where(self.wanted, 1 / ratio, ratio)), dearest)
