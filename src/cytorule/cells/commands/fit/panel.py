"""Which channels matter: held-out yield as they are dropped, and the smallest panel that keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats
from cytorule.cells.methods.fitter import Fitter
from cytorule.cells.model import Rule
from cytorule.cells.training import deal
from cytorule.errors import CytoruleError
from cytorule.labelled.events import Events
from cytorule.numerics import roc

MOST_CELLS = 10_000  # of each class
TOLERANCE = 0.01  # the yield that a smaller panel may lose


@dataclass(frozen=True)
class Panel:
    """Step 0 has every channel. Each later step lacks those in `dropped`, as well as the earlier ones."""

    method: str
    sizes: Sequence[int]
    dropped: Sequence[str]
    yields: Sequence[
        float
    ]  # the target's merit, which for --min-yield is the share of unwanted cells removed
    smallest: Sequence[str]


def reduce_panel(events: Events, names: Sequence[str], method: str, fitter: Fitter) -> Panel:
    """Refit without the least useful channel, again and again.

    Each fold finds its own order, so the yields owe nothing to the cells they are measured on. The channels
    that are named come from the order for all cells.
    """
    rng = np.random.default_rng(fitter.seed)
    events = events.thinned(MOST_CELLS, rng)
    folds = deal(events, rng)
    sizes = [len(names)]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] - max(1, sizes[-1] // 7))

    def run(fold: int) -> tuple[list[list[int]], list[Floats]]:
        left_out = folds.of_event == fold
        return _eliminate(events.take(~left_out), events.values[left_out], sizes, method, fitter)

    *tried, (panels, _) = parallel.run(run, range(folds.count + 1), label="Dropping channels")
    labels = events.labels[np.argsort(folds.of_event, kind="stable")]
    steps = zip(*(scores for _, scores in tried), strict=True)
    yields = [fitter.target.merit(np.concatenate(scores), labels) for scores in steps]
    last = max(step for step, value in enumerate(yields) if value >= yields[0] - TOLERANCE)
    dropped = [", ".join(names[j] for j in a if j not in b) for a, b in pairwise(panels)]
    return Panel(method, sizes, ["", *dropped], yields, [names[j] for j in panels[last]])


def _eliminate(
    events: Events, unseen: Floats, sizes: list[int], method: str, fitter: Fitter
) -> tuple[list[list[int]], list[Floats]]:
    """Return the channels at each size, and the scores of the unseen events."""
    rng = np.random.default_rng(fitter.seed)
    probe = events.thinned(4000 // len(events.classes), rng)
    ranked, panels, scores = list(range(sizes[0])), [], []
    for size in sizes:
        panel = sorted(ranked[:size])
        panels.append(panel)
        try:
            rule = fitter.fit(method, replace(events, values=events.values.take(panel, axis=1))).rule
        except CytoruleError:  # the channels that are left do not vary
            scores.append(np.zeros(len(unseen)))
            continue
        scores.append(rule.score(unseen[:, panel]))
        areas = _shuffled_areas(rule, probe.values.take(panel, axis=1), probe, rng)
        ranked = [panel[j] for j in np.argsort(areas, kind="stable")]
    return panels, scores


def _shuffled_areas(rule: Rule, X: Floats, events: Events, rng: np.random.Generator) -> list[float]:
    """Return the AUC that is left when what each channel adds to the others is shuffled among the cells.

    Shuffling a whole channel would overrate near copies, such as a pulse's area and height.
    """
    centred = X - X.mean(axis=0)
    centred /= np.where(centred.any(axis=0), centred.std(axis=0), 1)
    precision = np.linalg.inv(centred.T @ centred / len(X) + 1e-6 * np.eye(X.shape[1]))
    own = centred @ precision / precision.diagonal() * X.std(axis=0)
    change, positive = own[rng.permutation(len(X))] - own, events.wanted[events.labels]
    return [roc.auc(rule.score(X + change * unit), positive) for unit in np.eye(X.shape[1])]
