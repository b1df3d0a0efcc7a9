"""How well scores serve a target, read off their ROC curve with no guarantee. Rules are compared by this."""

from dataclasses import replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.cells.targets import Target
from cytorule.wording import percent

DEFAULT_LEAK = 0.01  # with no target, rules are compared at this leak, a usual aim for a sort
NEARBY_ODDS = (0.25, 0.5, 1, 2, 4)  # the leaks of `smoothed_metric`, as multiples of the limit's odds


def metric_name(target: Target) -> str:
    """Return the words for what `metric` measures."""
    if target.min_yield is not None:
        return f"unwanted cells removed at {percent(target.min_yield)} yield"
    if target.min_purity is not None:
        return f"yield at {percent(target.min_purity)} purity"
    if target.priors is not None:
        return "cells called rightly, weighted by prior and cost"
    if target.max_leak is not None:
        return "yield at the leak limit"
    return f"yield at {percent(DEFAULT_LEAK)} leak"


def metric(target: Target, scores: Floats, labels: Ints) -> float:
    """Return the share that `metric_name` describes. Higher is better."""
    return _metric_of_sorted(target, _sorted_by_class(scores, labels))


def _sorted_by_class(scores: Floats, labels: Ints) -> dict[int, Floats]:
    present = np.flatnonzero(np.bincount(labels)).tolist()
    return {label: np.sort(scores.compress(labels == label)) for label in present}


def _metric_of_sorted(target: Target, by_class: dict[int, Floats]) -> float:
    wanted = [ordered for label, ordered in by_class.items() if target.wanted[label]]
    unwanted = {label: ordered for label, ordered in by_class.items() if not target.wanted[label]}
    if not wanted or not unwanted:
        return 0.0

    if target.min_yield is not None:
        cutoff = min(ordered[int((1 - target.min_yield) * len(ordered))] for ordered in wanted)
        return float(min(np.mean(ordered < cutoff) for ordered in unwanted.values()))

    if target.priors is not None:
        cutoff = target.least_cost_cutoff
        right = [np.mean((ordered > cutoff) == target.wanted[label]) for label, ordered in by_class.items()]
        weights = target.losses[list(by_class)] + 1e-300  # np.average refuses weights that are all zero
        return float(np.average(right, weights=weights))

    if target.leak_per_yield is not None:
        cutoffs = np.concatenate([[-np.inf], *unwanted.values()])
        yields = np.min([_share_above(ordered, cutoffs) for ordered in wanted], axis=0)
        leaks = np.max([_share_above(ordered, cutoffs) for ordered in unwanted.values()], axis=0)
        return float(yields[leaks <= target.leak_per_yield * yields].max())

    limits = _leak_limits(target)
    cutoff = max(_cutoff_at_leak(ordered, limits[label]) for label, ordered in unwanted.items())
    return float(np.mean([np.mean(ordered > cutoff) for ordered in wanted]))


def smoothed_metric(target: Target, scores: Floats, labels: Ints) -> float:
    """Return the mean yield at several leaks around the limit; for other targets, just `metric`.

    The yield at one leak rests on a few unwanted cells, so luck alone could decide a comparison of rules.
    """
    if target.min_yield is not None or target.min_purity is not None or target.priors is not None:
        return metric(target, scores, labels)
    limits, by_class = _leak_limits(target), _sorted_by_class(scores, labels)
    yields = []
    for factor in NEARBY_ODDS:
        # Multiplying the odds, not the share, keeps every limit below 1 and leaves NO_LIMIT (1) as it is.
        nearby = factor * limits / (factor * limits + (1 - limits))
        yields.append(_metric_of_sorted(replace(target, max_leak=nearby), by_class))
    return sum(yields) / len(yields)


def _leak_limits(target: Target) -> Floats:
    return np.full(len(target.wanted), DEFAULT_LEAK) if target.max_leak is None else target.max_leak


def _cutoff_at_leak(ordered: Floats, leak: float) -> float:
    """Return the lowest of the sorted scores that has at most the share `leak` of them above it."""
    passing = int(leak * len(ordered))
    return float(ordered[max(0, len(ordered) - 1 - passing)])


def _share_above(ordered: Floats, cutoffs: Floats) -> Floats:
    return 1 - np.searchsorted(ordered, cutoffs, "right") / len(ordered)
