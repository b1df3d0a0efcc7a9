"""The standardised training events, and the drawing of each round's batch from them."""

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.errors import CytoruleError
from cytorule.numerics.gate_search.aims import Aim
from cytorule.numerics.gate_search.batch import Batch
from cytorule.numerics.gate_search.sides import Sides

# Shared equally among the classes. Every round scores them all, so this bounds its time.
MOST_EVENTS = 400_000
EVENTS_FOR_QUANTILES = 2000  # of each kind; the standardisation need only be rough
NORMAL_90_RANGE = 3.3  # standard deviations from the 5th to the 95th percentile of a normal distribution

# The ridge, in typical stakes, keeps a side clear of the events. It is stronger under a limit, where the cutoff
# will move the sides, so margins must also rank the events that lie well inside them.
RIDGE, RIDGE_UNDER_LIMIT = 0.002, 0.01


class Pool:
    """Standardised events (columns of `Z`), and the present price of each class."""

    def __init__(self, X: Floats, classes: Ints, aim: Aim, seed: int) -> None:
        self.generator = generator = np.random.default_rng(seed)
        counts = np.bincount(classes, minlength=len(aim.wanted))
        most_per_class = MOST_EVENTS / len(counts)
        if counts.max() > most_per_class:
            rows = np.flatnonzero(generator.random(len(X)) * counts[classes] < most_per_class)
            X, classes = X[rows], classes[rows]
        if not np.isfinite(X).all():
            raise CytoruleError(
                "Gates cannot be learnt from values that are NaN or infinite.", code="non_finite_values"
            )
        self.aim = aim
        self.classes = classes
        self.counts = np.bincount(classes, minlength=len(counts)).clip(1)
        self.wanted_rows = np.flatnonzero(aim.wanted[classes])
        self.unwanted_rows = np.flatnonzero(~aim.wanted[classes])

        # Each channel is centred on the median of the wanted events, and divided by the mean of the two kinds'
        # standard deviations. Those come from percentiles, which outliers do not move.
        wanted_median, wanted_range = _median_and_range(X, self.wanted_rows)
        _, unwanted_range = _median_and_range(X, self.unwanted_rows)
        spread = (wanted_range + unwanted_range) / (2 * NORMAL_90_RANGE)
        centred = np.ascontiguousarray((X - wanted_median).T)
        full_range = np.ptp(centred, axis=1)
        self.channels = np.flatnonzero(full_range)
        if not self.channels.size:
            raise CytoruleError(
                "No gate can be drawn, since every channel has one value for all cells.",
                code="constant_channels",
            )
        # Where nearly all events share one value, the percentiles coincide and the full range has to serve.
        spread = np.where(spread > 1e-9 * full_range, spread, full_range / 4)
        self.centre = wanted_median[self.channels]
        self.spread = spread[self.channels]
        self.Z = centred[self.channels] / self.spread[:, None]
        self.restart()

    def restart(self) -> None:
        """Begin another search, from the first prices and with other batches."""
        self.prices = self.aim.first_prices()
        # An event joins a batch when its chance exceeds this number (Poisson sampling). The numbers are drawn
        # once for each search, so that its successive batches share most of their events.
        self.random_numbers = self.generator.random(len(self.classes))

    def draw(self, sides: Sides, size: int) -> Batch:
        """Bring the prices up to date, and return about `size` events, half of them wanted.

        An event far outside `sides` hardly affects them, so it is drawn with a chance up to e^5 times smaller,
        and stands for that many more.
        """
        scores = sides.smallest_margins(self.Z)
        importance = np.exp(np.clip(scores / 2, -5, 0)) * (self.prices / self.counts)[self.classes]
        chances = np.empty(len(scores))
        for kind in (self.wanted_rows, self.unwanted_rows):
            chances[kind] = _chances(importance[kind], size // 2)
        rows = np.flatnonzero(self.random_numbers < chances)
        scores, classes = scores[rows], self.classes[rows]
        shares = 1 / (chances[rows] * self.counts[classes])  # of its class, that each event stands for
        if sides:
            self.prices = self.aim.next_prices(self.prices, scores, classes, shares)
        stakes = shares * self.prices[classes]
        nearness = np.exp(-np.abs(scores).clip(max=30))  # clipped so that the weights cannot all be 0
        typical_stake = float(np.average(stakes, weights=stakes * nearness))
        signed_stakes = np.where(self.aim.wanted[classes], stakes, -stakes)
        ridge = typical_stake * (RIDGE_UNDER_LIMIT if self.aim.has_limit else RIDGE)
        return Batch(self.Z.take(rows, axis=1), signed_stakes, typical_stake, ridge)

    def unstandardised(self, sides: Sides) -> Sides:
        """Return the same sides on the columns and in the units of `X`."""
        weights = sides.lines[:, :2] / self.spread[sides.pairs]
        intercepts = sides.lines[:, 2] - (weights * self.centre[sides.pairs]).sum(axis=1)
        return Sides(self.channels[sides.pairs], np.column_stack([weights, intercepts]))


def _median_and_range(X: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Return each channel's median in these rows, and the distance from its 5th to its 95th percentile."""
    thinned = rows[:: 1 + len(rows) // EVENTS_FOR_QUANTILES]
    low, median, high = np.quantile(X[thinned], [0.05, 0.5, 0.95], axis=0)
    return median, high - low


def _chances(importance: Floats, size: int) -> Floats:
    """Return chances of at most 1, in proportion to `importance`, that add up to about `size`."""
    if len(importance) <= size or not importance.any():
        return np.ones(len(importance))
    chances = importance
    for _ in range(3):  # capping at 1 lowers the sum, which the next pass makes up
        chances = np.minimum(1, chances * (size / chances.sum()))
    return chances
