"""The greedy search itself.

Sides are added, dropped and exchanged while that lowers the loss plus the fees. Each round works on a fresh
batch of the events that matter most, at prices that follow the aim.
"""

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.errors import CytoruleError
from cytorule.numerics.gate_search.aims import Aim
from cytorule.numerics.gate_search.batch import Batch, Fit
from cytorule.numerics.gate_search.pool import Pool
from cytorule.numerics.gate_search.proposals import propose
from cytorule.numerics.gate_search.sides import NO_SIDES, Sides

MOST_SIDES = 6  # of one gate, so that an operator can still redraw it by hand

# These trade time against thoroughness.
STARTS = 4  # of the search under a limit, where a few cells decide which sides a greedy search ends with
BATCH_EVENTS = 4000  # to choose the sides
LAST_BATCH_EVENTS = 16_000  # to place them
PAIRS_TRIED = 3  # pairs of channels that are fitted for each move
SPARE_ROUNDS = 7  # beyond one for each gate allowed, to exchange sides and to let the prices settle
SETTLED_PRICES = 0.3  # the relative change in a round under which prices count as settled


def search(X: Floats, classes: Ints, aim: Aim, *, max_gates: int, upright: bool, seed: int) -> Sides:
    """Return sides on the columns of `X` that form at most `max_gates` gates, with wanted events inside.

    If `upright`, each side depends on one channel, so the gates are ranges and rectangles.
    """
    pool = Pool(X, classes, aim, seed)
    found = []
    for _ in range(STARTS if aim.has_limit else 1):
        pool.restart()
        found.append(_grown(pool, max_gates, upright))
    if len(found) == 1:
        batch = pool.draw(found[0], BATCH_EVENTS)
        fit = _pruned(batch, batch.refine(found[0], steps=10), max_gates)
    else:
        batch = pool.draw(found[-1], LAST_BATCH_EVENTS)
        fit = _combined(batch, found, max_gates)
    fit = _straightened(batch, fit, max_gates)
    fit = pool.draw(fit.sides, LAST_BATCH_EVENTS).refine(fit.sides, steps=20)
    return pool.unstandardised(fit.sides)


def _grown(pool: Pool, max_gates: int, upright: bool) -> Sides:
    """Return the sides of one greedy search."""
    sides = NO_SIDES
    for _ in range(max_gates + SPARE_ROUNDS):
        earlier_prices = pool.prices
        batch = pool.draw(sides, BATCH_EVENTS)
        start = batch.refine(sides, steps=5) if sides else Fit(sides, np.inf)
        fit = _extended(batch, start, start.sides, max_gates, upright, finalists=2)
        if not fit.sides:
            raise CytoruleError(
                "No gate does better than keeping every cell: the classes are alike, or the costs too uneven.",
                code="no_useful_gate",
            )
        if fit is start:  # no new side helps, so try replacing each old one
            for side in reversed(range(len(start.sides))):
                fit = _extended(batch, fit, fit.sides.without([side]), max_gates, upright, finalists=1)
        sides = fit.sides
        if fit is start and np.allclose(earlier_prices, pool.prices, rtol=SETTLED_PRICES):
            break
    return sides


def _combined(batch: Batch, found: list[Sides], max_gates: int) -> Fit:
    """Return the best of several searches, improved by any sides that it can use from the others."""
    best, *others = sorted((batch.refine(sides, steps=10) for sides in found), key=_cost)
    for other in others:
        both = _pruned(batch, batch.refine(best.sides + other.sides, steps=4), max_gates)
        best = min(best, batch.refine(both.sides, steps=10), key=_cost)
    return _pruned(batch, best, max_gates)


def _cost(fit: Fit) -> float:
    return fit.cost


def _allowed(sides: Sides, max_gates: int) -> bool:
    """Say whether there are neither too many gates nor too many sides in any of them."""
    return len(sides.gates) <= max_gates and max(map(len, sides.gates.values())) <= MOST_SIDES


def _extended(batch: Batch, best: Fit, base: Sides, max_gates: int, upright: bool, *, finalists: int) -> Fit:
    """Return a fit of `base` with new sides if one beats `best` by half a fee, and otherwise `best` itself.

    Every proposal is fitted roughly, and only the best `finalists` of them in full.
    """
    rough = [batch.refine(base + new, steps=3) for new in propose(batch, base, PAIRS_TRIED, upright=upright)]
    for trial in sorted(rough, key=_cost)[:finalists]:
        fit = _pruned(batch, batch.refine(trial.sides, steps=8), max_gates)
        if fit.cost < best.cost - batch.fee / 2:
            return fit
    return best


def _pruned(batch: Batch, fit: Fit, max_gates: int) -> Fit:
    """Drop sides until the rest are allowed, and then for as long as that lowers the cost."""
    while len(fit.sides) > 1:
        choices = [
            batch.refine(fit.sides.without(group), steps=0) for group in _droppable(fit.sides, max_gates)
        ]
        trial = batch.refine(min(choices, key=_cost).sides, steps=4)
        if trial.cost > fit.cost and _allowed(fit.sides, max_gates):
            break
        fit = trial
    return fit


def _droppable(sides: Sides, max_gates: int) -> list[list[int]]:
    """Return the groups of sides from which to choose the next one to drop."""
    gates = list(sides.gates.values())
    if len(gates) > max_gates:
        return gates
    largest = max(gates, key=len)
    if len(largest) > MOST_SIDES:
        return [[side] for side in largest]
    return [[side] for side in range(len(sides))]


def _straightened(batch: Batch, fit: Fit, max_gates: int) -> Fit:
    """Turn sides upright where their slant does not earn its fee, which gives ranges and rectangles."""
    for side in np.flatnonzero(fit.sides.slanted).tolist():
        trial = batch.refine(fit.sides.upright(side), steps=4)
        if trial.cost < fit.cost and _allowed(trial.sides, max_gates):
            fit = trial
    return fit
