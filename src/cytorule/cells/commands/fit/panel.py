"""Which channels matter: held-out yield as they are dropped, and the smallest panel that keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Mask
from cytorule.cells.methods.fitter import Fitter
from cytorule.cells.metrics import metric
from cytorule.cells.model import Rule
from cytorule.errors import CytoruleError
from cytorule.labelled.events import Events
from cytorule.labelled.folds import assign_folds
from cytorule.numerics import roc

# A smaller panel may lose this much of the metric. It is the "one percentage point" of the report.
TOLERANCE = 0.01

# These three bound the time taken.
CELLS_PER_CLASS = 10_000  # for the refits
CELLS_FOR_RANKING = 4000  # of all classes together
DROP_ONE_IN = 7  # a step drops one channel for every seven that are left, and at least one


@dataclass(frozen=True)
class Panel:
    """The steps of a backward elimination of channels. The first step has every channel.

    Attributes
    ----------
    sizes, dropped
        For each step, the number of channels left, and the names of those that it dropped.
    yields
        For each step, the target's held-out metric. Under `min_yield` that is the share of unwanted cells removed.
    smallest
        The channels of the last step whose metric is within `TOLERANCE` of the first step's.
    """

    method: str
    sizes: Sequence[int]
    dropped: Sequence[str]
    yields: Sequence[float]
    smallest: Sequence[str]


@dataclass(frozen=True)
class _Step:
    channels: list[int]
    scores: Floats  # of the events that were left out


def reduce_panel(events: Events, names: Sequence[str], method: str, fitter: Fitter) -> Panel:
    """Refit without the least useful channels, again and again.

    Each fold finds its own order, so the yields owe nothing to the cells they are measured on. The channels
    that are named come from the order for all cells.
    """
    rng = np.random.default_rng(fitter.seed)
    events = events.subsample(CELLS_PER_CLASS, rng)
    folds = assign_folds(events, rng)
    sizes = [len(names)]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] - max(1, sizes[-1] // DROP_ONE_IN))

    def run(left_out: Mask) -> list[_Step]:
        return _eliminate(events.take(~left_out), events.values[left_out], sizes, method, fitter)

    in_fold = [folds.of_event == fold for fold in range(folds.count)]
    no_event = np.zeros(len(events), np.bool_)
    *by_fold, on_all_cells = parallel.run(run, [*in_fold, no_event], label="Dropping channels")

    labels = np.concatenate([events.labels[rows] for rows in in_fold])
    yields = []
    for step in range(len(sizes)):
        scores = np.concatenate([steps[step].scores for steps in by_fold])
        yields.append(metric(fitter.target, scores, labels))
    last_good = max(step for step, value in enumerate(yields) if value >= yields[0] - TOLERANCE)
    dropped = [""]
    for before, after in pairwise(on_all_cells):
        dropped.append(", ".join(names[j] for j in before.channels if j not in after.channels))
    return Panel(method, sizes, dropped, yields, [names[j] for j in on_all_cells[last_good].channels])


def _eliminate(
    events: Events, left_out: Floats, sizes: list[int], method: str, fitter: Fitter
) -> list[_Step]:
    """Return a step for each size, which keeps the channels that mattered most in the step before."""
    rng = np.random.default_rng(fitter.seed)
    ranking_cells = events.subsample(CELLS_FOR_RANKING // len(events.classes), rng)
    wanted = fitter.target.wanted[ranking_cells.labels]
    most_useful_first = list(range(sizes[0]))
    steps = []
    for size in sizes:
        channels = sorted(most_useful_first[:size])
        try:
            rule = fitter.fit(method, replace(events, values=events.values.take(channels, axis=1))).rule
        except CytoruleError:  # the channels that are left do not vary
            steps.append(_Step(channels, np.zeros(len(left_out))))
            continue
        steps.append(_Step(channels, rule.score(left_out[:, channels])))
        areas = _auc_when_shuffled(rule, ranking_cells.values.take(channels, axis=1), wanted, rng)
        most_useful_first = [channels[j] for j in np.argsort(areas, kind="stable")]
    return steps


def _auc_when_shuffled(rule: Rule, values: Floats, wanted: Mask, rng: np.random.Generator) -> list[float]:
    """Return, for each channel, the AUC that is left when its residuals are shuffled among the cells.

    The residuals are what a linear regression on the other channels does not explain. Shuffling a whole
    channel would overrate near copies, such as a pulse's area and height.
    """
    width = values.shape[1]
    standard = values - values.mean(axis=0)
    standard /= np.where(standard.any(axis=0), standard.std(axis=0), 1)
    # Column j of the inverse correlation matrix, over its diagonal entry, gives channel j's residual.
    precision = np.linalg.inv(standard.T @ standard / len(values) + 1e-6 * np.eye(width))
    residuals = standard @ precision / precision.diagonal() * values.std(axis=0)
    changes = residuals[rng.permutation(len(values))] - residuals
    areas = []
    for channel in range(width):
        shuffled = values.copy()
        shuffled[:, channel] += changes[:, channel]
        areas.append(roc.auc(rule.score(shuffled), wanted))
    return areas
