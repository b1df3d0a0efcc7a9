"""`cells stability`: how much a rule changes when it is refitted to new draws of the cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.arrays import Ints, Mask
from cytorule.cells.commands.stability.result import TESTED, Refits, Stability
from cytorule.cells.methods.fitter import MOST_SATURATED
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.labelled import loading as labels
from cytorule.labelled.events import Events
from cytorule.numerics import discriminant, roc
from cytorule.numerics.logistic import regression as logistic
from cytorule.result import Provenance

COMMON, RARE = 5_000, 1_000  # the paper's mixture
POOL = 20_000  # cells of a class that are enough to draw from and test on
FEWEST = 10  # cells of a class
MOST_DRAWN = 1_000_000


def stability(
    *,
    cells: Mapping[str, int] | None = None,
    rare_cells: Sequence[int] = (10, 50, 200, 1000),
    replicates: int = 50,
    cost: float = 10.0,
    seed: int = 0,
    client: Any = None,
    **labelled: Any,
) -> Stability:
    """Return the spread of the discriminant and logistic rules over in-silico mixtures.

    Each replicate sets some cells of each class aside, draws a mixture from the others with replacement,
    fits wanted against unwanted cells, and counts errors on the cells set aside (Hokanson et al. 1999).

    Parameters
    ----------
    cells
        Cells to draw of each class. By default 5,000 wanted and 1,000 unwanted ones, or the other way round
        where the wanted cells are under a quarter of the data.
    rare_cells
        Other numbers to try for the rarer side of the mixture.
    cost
        How much worse it is to get a cell of the rarer side wrong, in the scenario with costs.
    labelled
        The labelled cells, as for `fit`: `keep`, and `classes` or `data` with `label` or `gates`, and so on.
    """
    if replicates < 2:
        raise CytoruleError(f"A spread needs at least 2 replicates, not {replicates}.")
    if not 0 < cost < math.inf:
        raise CytoruleError(f"The cost must be a number above 0, not {cost}.")
    if wrong := [n for n in (*(cells or {}).values(), *rare_cells) if not 2 <= n <= MOST_DRAWN]:
        raise CytoruleError(f"{wrong[0]:,} cells cannot be drawn. Ask for 2 to {MOST_DRAWN:,}.")
    loaded = labels.load(**labelled, seed=seed)
    sizes = _sizes(loaded.events, cells or {})
    rng = np.random.default_rng(seed)
    events = loaded.events.thinned(max(POOL, 4 * max([*sizes, *rare_cells])), rng)
    if (counts := events.counts()).min() < FEWEST:
        name = events.classes[counts.argmin()]
        raise CytoruleError(
            f"Class {name} has {counts.min()} cells, and resampling needs {FEWEST}. Add cells."
        )
    few_saturated = (np.bincount(events.labels, events.saturated) <= MOST_SATURATED * counts).all()
    rare = events.wanted if sizes[events.wanted].sum() < sizes[~events.wanted].sum() else ~events.wanted
    plan = _Plan(events, events.saturated & few_saturated, sizes, rare, sorted(set(rare_cells)), cost, seed)
    draws = parallel.run(partial(_replicate, plan), range(replicates), client=client, label="Resampling")
    main, *scarce = (
        Refits(*(np.array([getattr(draw, field.name) for draw in mixture]) for field in fields(Refits)))
        for mixture in zip(*draws, strict=True)
    )
    chosen = {"cells": cells, "rare_cells": plan.rare_cells, "replicates": replicates, "cost": cost}
    return Stability(
        shown=events.thinned(3000, rng),
        preprocessing=loaded.preprocessing,
        parent=loaded.parent,
        sizes=sizes,
        rare=rare,
        cost=cost,
        main=main,
        scarce=dict(zip(plan.rare_cells, scarce, strict=True)),
        saturated=int(plan.excluded.sum()),
        notes=loaded.notes,
        provenance=Provenance({**loaded.settings, **chosen}, loaded.inputs, seed),
    )


def _sizes(events: Events, given: Mapping[str, int]) -> Ints:
    totals, wanted = events.totals.sum(axis=0), events.wanted
    rare = wanted if totals[wanted].sum() < totals.sum() / 4 else ~wanted
    sizes = np.where(rare, RARE / totals[rare].sum(), COMMON / totals[~rare].sum()) * totals
    for name, count in given.items():
        sizes[index_of(name, events.classes)] = count
    return np.maximum(1, sizes.round()).astype(np.int64)


@dataclass(frozen=True)
class _Plan:
    events: Events
    excluded: Mask  # saturated events, which are tested but never drawn
    sizes: Ints
    rare: Mask  # by class
    rare_cells: list[int]
    cost: float
    seed: int


def _replicate(plan: _Plan, number: int) -> list[Refits]:
    """Return one replicate of the main mixture, then one for each number of rare cells."""
    events, rng = plan.events, np.random.default_rng([plan.seed, number])
    pools, aside = [], []
    for label in range(len(events.classes)):
        rows = rng.permutation(np.flatnonzero(events.labels == label))
        tested, pool = np.split(rows, [round(TESTED * len(rows))])
        aside.append(tested)
        pools.append(pool[~plan.excluded[pool]])
    test = events.take(np.concatenate(aside))
    mixtures = [plan.sizes]
    for count in plan.rare_cells:
        shares = plan.sizes * plan.rare
        mixtures.append(np.where(plan.rare, rng.multinomial(count, shares / shares.sum()), plan.sizes))
    draws = (
        np.concatenate([rng.choice(*pair) for pair in zip(pools, sizes, strict=True)]) for sizes in mixtures
    )
    return [_refit(plan, events.take(rows), test) for rows in draws]


def _refit(plan: _Plan, drawn: Events, test: Events) -> Refits:
    side = drawn.wanted[drawn.labels]
    groups = discriminant.moments(drawn.values, side, 2)
    linear, regression = discriminant.linear(groups), logistic.fit(drawn.values, side)
    slopes = np.array([linear.coefficients[1], regression.coefficients[1]])
    intercepts = np.array([linear.intercepts[1], regression.intercepts[1]])
    scores = slopes @ test.values.T + intercepts[:, None]
    frequency = math.log(groups.counts[0] / groups.counts[1])
    costly = frequency + math.log(plan.cost) * (-1 if drawn.wanted[plan.rare].all() else 1)
    wanted = test.wanted[test.labels]
    errors = [
        np.bincount(test.labels, (scores[rule] > cutoff) != wanted) / test.counts()
        for rule, cutoff in ((0, 0.0), (0, frequency), (0, costly), (1, 0.0), (1, -frequency))
    ]
    areas = np.array([roc.auc(row, wanted) for row in scores])
    return Refits(
        slopes, intercepts, linear.distances[0, 1], np.array(errors), areas, np.array(regression.separated)
    )
