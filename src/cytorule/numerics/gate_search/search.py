"""Search for a few gates that together enclose the wanted events.

Sides are added, dropped and exchanged while that lowers a smooth loss plus a fee for each parameter and
gate. Each round works on a fresh batch of the events that matter most, at prices that follow the aim.
"""

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.errors import CytoruleError
from cytorule.numerics.gate_search.aims import Aim
from cytorule.numerics.gate_search.sides import NO_SIDES, Batch, Fit, Sides

POOL = 400_000  # events that are looked at, shared equally among the classes
BATCH, LAST_BATCH = 4000, 16_000
MOST_SIDES = 6  # of one gate
TRIED = 3  # pairs of channels that are fitted for each move
HOPE = 4  # fees by which a rough fit may trail the best one and still be pursued
SPARE_ROUNDS = 7  # beyond one for each gate allowed


class Pool:
    """Standardised events, from which batches are drawn."""

    def __init__(self, X: Floats, classes: Ints, aim: Aim, seed: int) -> None:
        generator = np.random.default_rng(seed)
        counts = np.bincount(classes, minlength=len(aim.wanted))
        if counts.max() > POOL / len(counts):
            rows = np.flatnonzero(generator.random(len(X)) * counts[classes] < POOL / len(counts))
            X, classes = X[rows], classes[rows]
        if not np.isfinite(X).all():
            raise CytoruleError("Gates cannot be learnt from values that are NaN or infinite.")
        self.aim, self.classes, self.prices = aim, classes, aim.first_prices()
        self.counts = np.bincount(classes, minlength=len(counts)).clip(1)
        self.luck = generator.random(len(X))  # drawn once, so that successive batches share most events
        self.halves = [np.flatnonzero(aim.wanted[classes] == kind) for kind in (True, False)]

        shares = [0.05, 0.5, 0.95]
        wanted, unwanted = (np.quantile(X[h[:: 1 + len(h) // 2000]], shares, axis=0) for h in self.halves)
        spread = (np.ptp(wanted, axis=0) + np.ptp(unwanted, axis=0)) / 6.6  # the SD, were both bell-shaped
        Z = np.ascontiguousarray((X - wanted[1]).T)
        span = np.ptp(Z, axis=1)
        self.channels = np.flatnonzero(span)
        if not self.channels.size:
            raise CytoruleError("No gate can be drawn, since every channel has one value for all cells.")
        self.centre = wanted[1, self.channels]
        self.spread = np.where(spread > 1e-9 * span, spread, span / 4)[self.channels]
        self.Z = Z[self.channels] / self.spread[:, None]

    def draw(self, sides: Sides, size: int) -> Batch:
        """Bring the prices up to date, and return about `size` events, few of them far outside `sides`."""
        scores = sides.margins(self.Z, 1)[1]
        interest = np.exp(np.clip(scores / 2, -5, 0)) * (self.prices / self.counts)[self.classes]
        chances = np.empty(len(scores))
        for half in self.halves:
            chances[half] = _chances(interest[half], size // 2)
        rows = np.flatnonzero(self.luck < chances)
        scores, classes = scores[rows], self.classes[rows]
        shares = 1 / (chances[rows] * self.counts[classes])
        if sides:
            self.prices = self.aim.next_prices(self.prices, scores, classes, shares, self.counts)
        stakes = shares * self.prices[classes]
        grain = np.average(stakes, weights=stakes * np.exp(-np.abs(scores).clip(max=30)))
        signed = np.where(self.aim.wanted[classes], stakes, -stakes)
        return Batch(self.Z.take(rows, axis=1), signed, float(grain))

    def unstandardised(self, sides: Sides) -> Sides:
        weights = sides.lines[:, :2] / self.spread[sides.pairs]
        intercepts = sides.lines[:, 2] - (weights * self.centre[sides.pairs]).sum(axis=1)
        return Sides(self.channels[sides.pairs], np.column_stack([weights, intercepts]))


def _chances(interest: Floats, size: int) -> Floats:
    """Return chances of at most 1, in proportion to `interest`, that add up to about `size`."""
    if len(interest) <= size or not interest.any():
        return np.ones(len(interest))
    chances = interest
    for _ in range(3):
        chances = np.minimum(1, chances * (size / chances.sum()))
    return chances


def search(X: Floats, classes: Ints, aim: Aim, *, max_gates: int, seed: int) -> Sides:
    """Return sides on the columns of `X` that form at most `max_gates` gates, with wanted events inside."""
    pool = Pool(X, classes, aim, seed)
    sides = NO_SIDES
    for _ in range(max_gates + SPARE_ROUNDS):
        prices = pool.prices
        batch = pool.draw(sides, BATCH)
        start = batch.refine(sides, 5) if sides else Fit(sides, np.inf)
        fit = _extended(batch, start, start.sides, max_gates)
        if not fit.sides:
            raise CytoruleError(
                "No gate does better than keeping every cell: the classes are alike, or the costs too uneven."
            )
        if fit is start:
            for side in reversed(range(len(start.sides))):
                fit = _extended(batch, fit, fit.sides.without([side]), max_gates)
        sides = fit.sides
        if fit is start and np.allclose(prices, pool.prices, rtol=0.3):
            break
    batch = pool.draw(sides, BATCH)
    sides = _straightened(batch, _pruned(batch, batch.refine(sides, 10), max_gates), max_gates).sides
    return pool.unstandardised(pool.draw(sides, LAST_BATCH).refine(sides, 20, sharp=True).sides)


def _cost(fit: Fit) -> float:
    return fit.cost


def _allowed(sides: Sides, max_gates: int) -> bool:
    return len(sides.gates) <= max_gates and max(map(len, sides.gates.values())) <= MOST_SIDES


def _extended(batch: Batch, best: Fit, base: Sides, max_gates: int) -> Fit:
    """Return the best fit of `base` with new sides, if that beats `best`."""
    trials = [batch.refine(base + new, 3) for new in batch.proposals(base, TRIED)]
    for trial in sorted(trials, key=_cost)[: 2 if base is best.sides else 1]:
        if trial.cost > best.cost + HOPE * batch.fee:
            break
        fit = _pruned(batch, batch.refine(trial.sides, 8), max_gates)
        if fit.cost < best.cost - batch.fee / 2:
            return fit
    return best


def _pruned(batch: Batch, fit: Fit, max_gates: int) -> Fit:
    """Drop sides until the rest are allowed, and then for as long as that pays."""
    while len(fit.sides) > 1:
        groups = list(fit.sides.gates.values())
        if len(groups) <= max_gates:
            crowded = max(groups, key=len)
            groups = [[side] for side in (crowded if len(crowded) > MOST_SIDES else range(len(fit.sides)))]
        unmoved = [batch.refine(fit.sides.without(group), 0) for group in groups]
        trial = batch.refine(min(unmoved, key=_cost).sides, 4)
        if trial.cost > fit.cost and _allowed(fit.sides, max_gates):
            break
        fit = trial
    return fit


def _straightened(batch: Batch, fit: Fit, max_gates: int) -> Fit:
    """Turn sides upright where their slant does not pay, which gives ranges and rectangles."""
    for side in np.flatnonzero(fit.sides.slanted).tolist():
        trial = batch.refine(fit.sides.upright(side), 4)
        if trial.cost < fit.cost and _allowed(trial.sides, max_gates):
            fit = trial
    return fit
