"""`cells stability`: how much a rule changes when it is refitted to new draws of the cells."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.arrays import Ints, Mask
from cytorule.cells.commands.stability.resampling import Plan, Refits, replicate
from cytorule.cells.commands.stability.result import Stability
from cytorule.cells.loading import load_cells
from cytorule.classifiers.discriminants import saturation_is_rare
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.labelled.events import Events
from cytorule.labelled.source import Source
from cytorule.result import Provenance

COMMON_CELLS, RARE_CELLS = 5_000, 1_000  # the mixture of the 1999 paper
# In the paper the unwanted cells are the rare side. Pure tubes are of about equal size, which says nothing
# of a real sample, so the wanted cells take that side only when they are clearly the fewer: under this share.
WANTED_RARE_BELOW = 0.25

# These bound the time and memory taken.
MOST_DRAWN = 1_000_000
HELD_PER_CLASS = 20_000  # or HELD_PER_DRAWN times the largest draw, if that is more
HELD_PER_DRAWN = 4
SHOWN_PER_CLASS = 3000


def stability(
    *,
    keep: Any,
    classes: Mapping[str, Any] | None = None,
    data: Any = None,
    label: Any = None,
    gates: str | os.PathLike[str] | None = None,
    purge: Any = (),
    parent: str | None = None,
    group: Any = None,
    channels: str | Sequence[str] | None = None,
    compensation: Any = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    clean: str = "auto",
    cells: Mapping[str, int] | None = None,
    rare_cells: Sequence[int] = (10, 50, 200, 1000),
    replicates: int = 50,
    cost: float = 10.0,
    seed: int = 0,
    client: Any = None,
) -> Stability:
    """Return the spread of the discriminant and logistic rules over in-silico mixtures.

    Each replicate reserves test cells of each class, draws a mixture from the others with replacement,
    fits wanted against unwanted cells, and counts errors on the test cells (Hokanson et al. 1999).

    Parameters
    ----------
    keep
        The wanted class, or a list of them.
    classes, data, label, gates, purge, parent, group
        The labelled cells, as for `fit`: pure tubes in `classes`, or `data` with `label` or `gates`.
    channels, compensation, transform, dataset, clean
        How the files are read, as for `fit`.
    cells
        Cells to draw of each class. By default 5,000 wanted and 1,000 unwanted ones, or the other way round
        where the wanted cells are under a quarter of the data.
    rare_cells
        Other numbers to try for the rarer side of the mixture.
    replicates
        How many times each mixture is drawn.
    cost
        How much worse it is to get a cell of the rarer side wrong, in the scenario with costs.
    seed
        For every random draw.
    client
        A Dask client to run the replicates on. By default they run on this computer's cores.
    """
    _check_options(cells or {}, rare_cells, replicates, cost)
    source = Source(
        classes=classes,
        data=data,
        label=label,
        gates=gates,
        parent=parent,
        group=group,
        channels=channels,
        compensation=compensation,
        transform=transform,
        dataset=dataset,
        clean=clean,
    )
    labelled, wanted = load_cells(source, keep=keep, purge=purge, seed=seed)
    sizes = _mixture_sizes(labelled.events, wanted, cells or {})
    rng = np.random.default_rng(seed)
    largest_draw = max([*sizes, *rare_cells])
    events = labelled.events.subsample(max(HELD_PER_CLASS, HELD_PER_DRAWN * largest_draw), rng)
    saturated_by_class = events.take(events.saturated).counts()
    plan = Plan(
        events=events,
        excluded=events.saturated & saturation_is_rare(saturated_by_class, events.counts()),
        wanted=wanted,
        rare=wanted if sizes[wanted].sum() < sizes[~wanted].sum() else ~wanted,
        sizes=sizes,
        rare_cells=sorted(set(rare_cells)),
        cost=cost,
        seed=seed,
    )
    by_replicate = parallel.run(
        partial(replicate, plan), range(replicates), client=client, label="Resampling"
    )
    main, *scarce = (Refits.joined(of_mixture) for of_mixture in zip(*by_replicate, strict=True))
    options = {"cells": cells, "rare_cells": plan.rare_cells, "replicates": replicates, "cost": cost}
    return Stability(
        shown=events.subsample(SHOWN_PER_CLASS, rng),
        preprocessing=labelled.preprocessing,
        parent=labelled.parent,
        wanted=wanted,
        rare=plan.rare,
        sizes=sizes,
        cost=cost,
        main=main,
        scarce=dict(zip(plan.rare_cells, scarce, strict=True)),
        saturated=int(plan.excluded.sum()),
        input_findings=labelled.findings,
        provenance=Provenance({**labelled.settings, "clean": clean, **options}, labelled.inputs, seed),
    )


def _check_options(cells: Mapping[str, int], rare_cells: Sequence[int], replicates: int, cost: float) -> None:
    if replicates < 2:
        message = f"A spread needs at least 2 replicates, not {replicates}."
        raise CytoruleError(message, code="invalid_option", parameter="replicates")
    if not 0 < cost < math.inf:
        message = f"The cost must be a number above 0, not {cost}."
        raise CytoruleError(message, code="invalid_option", parameter="cost")
    for parameter, counts in {"cells": list(cells.values()), "rare_cells": rare_cells}.items():
        for count in counts:
            if not 2 <= count <= MOST_DRAWN:
                message = f"{count:,} cells cannot be drawn. Ask for 2 to {MOST_DRAWN:,}."
                raise CytoruleError(message, code="invalid_option", parameter=parameter)


def _mixture_sizes(events: Events, wanted: Mask, given: Mapping[str, int]) -> Ints:
    """Return the cells of each class in the main mixture. Classes on one side keep their proportions."""
    totals = events.totals.sum(axis=0)
    rare = wanted if totals[wanted].sum() < WANTED_RARE_BELOW * totals.sum() else ~wanted
    sizes = np.where(rare, RARE_CELLS / totals[rare].sum(), COMMON_CELLS / totals[~rare].sum()) * totals
    for name, count in given.items():
        sizes[index_of(name, events.classes, parameter="cells")] = count
    return np.maximum(1, sizes.round()).astype(np.int64)
