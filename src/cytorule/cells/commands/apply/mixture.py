"""A file's scores as a mixture of the wanted and the unwanted classes."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.apply.forecast import Forecast
from cytorule.cells.reference import NUDGE, Reference, shares_above
from cytorule.numerics.mixtures import prevalence
from cytorule.numerics.mixtures.prevalence import TINY, Estimate, Rates

# A few training samples understate how samples differ. So the odds that a cell of a class lies beyond a cut may
# be this many times higher or lower than in any of them.
BETWEEN_SAMPLES = 2.0
# A surplus of cells is judged against a smaller factor, by which the tails of like tubes differ.
LIKE_SAMPLES = 1.25
# A file that has moved differs in ways that the forecast misses, too. The factor grows by this for each standard
# deviation of its largest mean move, up to MOST_MOVE of them.
PER_MOVE, MOST_MOVE = 2.0, 1.0
# The change that is forecast for a class is itself an estimate, and the true one may be this many times as large.
CHANGE_MARGIN = 1.5
# Only a class's tail is compared with the file. The shape of its bulk changes harmlessly with its make-up.
TAIL = 0.25
# Many cuts are searched for a surplus of cells, so one counts only at this many times its 95% limit of error.
SEARCH_MARGIN = 1.5

CUTOFF = -1  # the place of the model's cutoff among the cuts


@dataclass(frozen=True)
class Side:
    """The wanted or the unwanted classes together: the share of their cells above each cut."""

    rates: Rates
    as_seen: Rates  # with limits that allow only for how like tubes differ


@dataclass(frozen=True)
class Shares:
    """What a file holds. Both estimates count `surplus` in their upper limits."""

    before: Estimate  # the unwanted share of the scored events
    after: Estimate | None  # of the kept events, if there are any and no unwanted cells are out of place
    surplus: float  # at most this share of the file is kept with a low score that the classes do not explain
    fits: bool  # whether every cut agrees with `before`


@dataclass(frozen=True)
class Mixture:
    """The file and the two sides, at each edge of the reference's histogram and then at the cutoff."""

    events: int
    seen: Rates
    wanted: Side
    unwanted: Side
    past_cutoff: Mask  # by cut

    def towards(self, *, wanted: bool) -> tuple[Rates, Rates, Rates]:
        """Return the rates of the file, of one side and of the other, counting the cells towards the one."""
        if wanted:
            return self.seen, self.wanted.rates, self.unwanted.rates
        return self.seen.complement(), self.unwanted.rates.complement(), self.wanted.rates.complement()

    def finds(self, *, wanted: bool) -> bool:
        """Say whether more cells lie towards one side, at any cut, than the other side can explain."""
        seen, _, other = self.towards(wanted=wanted)
        return bool(
            (
                (seen.share - other.share > SEARCH_MARGIN * np.hypot(seen.down, other.up))
                & (other.share < 0.5)
            ).any()
        )

    def unwanted_share(self) -> Estimate:
        """Return the adjusted count at the cut that gives the narrowest interval."""
        seen, own, other = self.towards(wanted=False)
        usable = prevalence.usable_cuts(own, other)
        seen, own, other = seen.at(usable), own.at(usable), other.at(usable)
        share, lower, upper = prevalence.adjusted_counts(seen, own, other)
        rough = share[np.argmax(own.share - other.share)]
        cut = prevalence.best_cut(rough, self.events, own, other)
        if share[cut] < rough / 2 or 1 - share[cut] < (1 - rough) / 2:  # the best cut depends on the share
            cut = prevalence.best_cut(share[cut], self.events, own, other)
        return Estimate.within(share[cut], lower[cut], upper[cut])

    def shares(self) -> Shares:
        """Return the unwanted shares, with limits that reach any cut that contradicts the best one."""
        counted = self.unwanted_share()
        seen, own, other = self.towards(wanted=False)
        share, lower, upper = prevalence.adjusted_counts(seen, own, other)
        # Cells that have moved towards the other side show at a cut in that side's tail, and not at the best.
        more = (other.share < TAIL) & (share - SEARCH_MARGIN * (share - lower) > counted.upper)
        fewer = (own.share > 1 - TAIL) & (share + SEARCH_MARGIN * (upper - share) < counted.lower)
        lowest, highest = share[fewer].min(initial=counted.lower), share[more].max(initial=counted.upper)
        counted = Estimate.within(counted.share, lowest, highest)

        surplus = self._surplus(counted.share)
        # The surplus has low scores, so it cannot account for the upper half of the wanted cells.
        upper_limit = counted.upper + min(surplus, (1 - counted.upper) / 2)
        before = Estimate.within(counted.share, counted.lower, upper_limit)
        after = self._after_sort(counted, surplus) if self.seen.share[CUTOFF] and not more.any() else None
        return Shares(before, after, surplus, fits=not (more | fewer).any())

    def _surplus(self, unwanted: float) -> float:
        """Return an upper limit for the surplus of cells between the cutoff and any cut in the wanted tail."""
        wanted, other, seen = self.wanted.as_seen, self.unwanted.as_seen, self.seen
        of_wanted = wanted.share[CUTOFF] - wanted.share
        expected = (1 - unwanted) * of_wanted + unwanted * (other.share[CUTOFF] - other.share)
        surplus = seen.share[CUTOFF] - seen.share - expected
        wanted_error = np.hypot(wanted.down, wanted.up[CUTOFF])  # at the two ends of the range
        error = np.sqrt(
            seen.up**2 + ((1 - unwanted) * wanted_error) ** 2 + (unwanted * other.up[CUTOFF]) ** 2
        )
        beyond_chance = self.past_cutoff & (of_wanted <= TAIL) & (surplus > SEARCH_MARGIN * error)
        return float((surplus + error)[beyond_chance].max(initial=0))

    def _after_sort(self, unwanted: Estimate, surplus: float) -> Estimate:
        """Return the unwanted share of the kept events.

        The unwanted cells that are kept can be reckoned from the leak, or as the kept cells that the wanted
        ones do not explain. The interval is what both allow, or else the gap between them.
        """
        kept = float(self.seen.share[CUTOFF])
        leaked, leaked_down, leaked_up = _kept(unwanted, self.unwanted.rates, self.events)
        gained, gained_down, gained_up = _kept(unwanted.complement(), self.wanted.rates, self.events)
        left = kept - gained
        ends = max(leaked - leaked_down, left - gained_up), min(leaked + leaked_up, left + gained_down)
        lower, upper = min(*ends, leaked), max(*ends, leaked)
        return Estimate.within(leaked / kept, lower / kept, (upper + surplus) / kept)


def _kept(side: Estimate, rates: Rates, events: int) -> tuple[float, float, float]:
    """Return the share of a file that is of one side and kept, and how far its limits are below and above it."""
    rate, down, up = (float(column[CUTOFF]) for column in rates)
    share = side.share * rate
    chance = prevalence.counted(np.array(share), events)
    below, above = share - side.lower * max(rate - down, 0), side.upper * min(rate + up, 1) - share
    return share, math.hypot(below, chance.down), math.hypot(above, chance.up)


def mixture(
    reference: Reference,
    histogram: Ints,
    *,
    kept: int,
    cutoff: float,
    class_shares: Floats,
    forecast: Forecast | None = None,
) -> Mixture:
    """Set a file's `histogram` of scores beside the training classes, changed as the `forecast` has them.

    `class_shares` are rough. They only weight the wanted classes among themselves, and likewise the unwanted.
    """
    edges, events = reference.edges, int(histogram.sum())
    held_out = reference.above
    low, high = (held_out, held_out) if reference.spread is None else reference.spread
    # The cutoff lies on an edge or between two, whose rates bound its own.
    over = min(int(np.searchsorted(edges, cutoff)), len(edges) - 1)
    under = max(int(np.searchsorted(edges, cutoff + 2 * NUDGE * (edges[1] - edges[0]))) - 1, 0)
    held_out = np.column_stack([held_out, reference.kept(cutoff)])
    low, high = np.column_stack([low, low[:, over]]), np.column_stack([high, high[:, under]])
    change, allowance = np.zeros_like(held_out), BETWEEN_SAMPLES
    if forecast is not None:
        allowance += PER_MOVE * min(np.abs(forecast.mean_move).max(), MOST_MOVE)
        change = np.column_stack([forecast.change(edges), forecast.change_in_kept])
    sizes = np.maximum(reference.counts.sum(axis=1), 1)

    def side(classes: Mask) -> Side:
        weights = (class_shares + TINY) * classes
        weights /= weights.sum()
        held_out_cells = 1 / (weights**2 / sizes).sum()  # Kish's effective number
        return _side(
            weights @ held_out, weights @ low, weights @ high, weights @ change, held_out_cells, allowance
        )

    seen = prevalence.counted(np.append(shares_above(histogram), kept / events), events)
    return Mixture(
        events, seen, side(reference.wanted), side(~reference.wanted), np.append(edges > cutoff, False)
    )


def _side(
    held_out: Floats, low: Floats, high: Floats, change: Floats, cells: float, allowance: float
) -> Side:
    """Return rates whose limits take in the training samples, the forecast change, and chance among `cells`."""
    share = (held_out + change).clip(0, 1)
    low = (np.minimum(low, held_out) + np.minimum(CHANGE_MARGIN * change, 0)).clip(0, share)
    high = (np.maximum(high, held_out) + np.maximum(CHANGE_MARGIN * change, 0)).clip(share, 1)
    chance = prevalence.counted(share, cells)

    def rates(factor: float) -> Rates:
        down = share - prevalence.odds_times(low, 1 / factor)
        up = prevalence.odds_times(high, factor) - share
        return Rates(share, np.hypot(down, chance.down), np.hypot(up, chance.up))

    return Side(rates(allowance), as_seen=rates(LIKE_SAMPLES))
