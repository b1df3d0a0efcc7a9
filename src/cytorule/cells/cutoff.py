"""Cutoffs that meet a target with a stated confidence, whatever the distribution of the scores.

They come from order statistics of cells that the rule has never seen (Tong, Feng and Li 2018). A stratum
is one class in one sample, and the target must hold in each.
"""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.decision import Decision, Guarantee
from cytorule.cells.targets import Target
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.labelled.events import Events
from cytorule.numerics.binomial import lower_limit, upper_limit
from cytorule.wording import percent

# If fewer of the wanted cells than this outscore every unwanted cell, a refusal blames the overlap of the
# classes. Recording more cells could then show the purity only for a sort that keeps almost nothing.
LEAST_USEFUL_YIELD = 0.01


@dataclass(frozen=True)
class Cutoff:
    """A cutoff and what it achieves. If the target is out of reach, it is the cutoff that comes nearest."""

    value: float
    bounds: dict[int, float]  # by class: the largest leak of an unwanted one, the least yield of a wanted one
    refusal: str | None = None  # why the target is out of reach


def decide(target: Target, scores: Floats, calibration: Events) -> Decision:
    """Return the decision that guarantees a target, or refuse a target that these cells cannot show.

    Parameters
    ----------
    target
        A limit on leak, yield or purity.
    scores
        The rule's score for each event of `calibration`.
    calibration
        Labelled events that took no part in fitting the rule. Their values are not read.
    """
    cutoff = choose_cutoff(target, scores, calibration)
    if cutoff.refusal:
        raise CytoruleError(cutoff.refusal, code="target_out_of_reach", parameter="min_purity")
    names, counts = calibration.classes, calibration.counts()
    holds_bounded_class = calibration.totals[:, target.bounded].any(axis=1)
    covered = holds_bounded_class & ~uncovered_strata(target, calibration).any(axis=1)
    max_leak = None
    if target.max_leak is not None:
        max_leak = {names[label]: target.allowed_error(label) for label in cutoff.bounds}
    guarantee = Guarantee(
        confidence=float(target.confidence),
        samples=int(covered.sum()),
        bounds={names[label]: bound for label, bound in cutoff.bounds.items()},
        max_leak=max_leak,
        min_yield=target.min_yield,
        min_purity=target.min_purity,
        prevalence=None if target.min_purity is None else target.prevalence,
        cells={names[label]: int(counts[label]) for label in cutoff.bounds},
    )
    return Decision(cutoff.value, guarantee)


def rank(cells: int, share: float, risk: float) -> int:
    """Return the largest r with BinomialCDF(r − 1; cells, share) ≤ risk, or 0 if there is none.

    At most `share` of the population lies beyond the r-th most extreme of `cells` scores, except with
    probability `risk`.
    """
    return bisect_right(range(cells), risk, key=lambda errors: bdtr(errors, cells, share))


def cells_needed(share: float, risk: float, order: int = 1) -> int:
    """Return the fewest cells whose `rank` is `order`. With 1, no error among them bounds the rate by `share`."""
    # This many are enough: they form `order` sets, each of which lacks an error with probability risk / order.
    enough = order * math.ceil(math.log(risk / order) / math.log1p(-share))
    if order == 1:
        return enough
    return bisect_left(range(enough), True, lo=order, key=lambda cells: bdtr(order - 1, cells, share) <= risk)


def rounded_up(share: float) -> float:
    """Return an error rate rounded up to two digits, so that asking for the figure shown succeeds."""
    step = 10.0 ** (math.floor(math.log10(share)) - 1)
    return min(1.0, math.ceil(share / step) * step)


def uncovered_strata(target: Target, calibration: Events) -> Mask:
    """Return, as samples by classes, the strata with too few calibration cells for a leak or yield limit."""
    uncovered = np.zeros(calibration.totals.shape, np.bool_)
    if target.min_purity is None:
        counts = calibration.counts_by_sample()
        for group, label in np.argwhere((calibration.totals > 0) & target.bounded):
            uncovered[group, label] = not rank(counts[group, label], target.allowed_error(label), target.risk)
    return uncovered


def choose_cutoff(target: Target, scores: Floats, calibration: Events) -> Cutoff:
    """Return the cutoff for a guaranteed target. Unlike `decide`, it answers even if that is out of reach."""
    strata = [
        _SortedScores(stratum.label, np.sort(scores[stratum.rows]))
        for stratum in calibration.strata(target.bounded)
    ]
    if not strata:
        raise CytoruleError(
            f"With one sample left out, no cells remain to set a cutoff. Give {option('group', 'none')}.",
            code="too_few_samples",
            parameter="group",
        )
    if target.min_purity is None:
        return _for_leak_or_yield(target, strata)
    return _for_purity(target, strata, several_samples=len(calibration.samples) > 1)


@dataclass(frozen=True)
class _SortedScores:
    """The scores of one stratum, from low to high."""

    label: int
    scores: Floats


def _for_leak_or_yield(target: Target, strata: list[_SortedScores]) -> Cutoff:
    """Return the strictest of the strata's own cutoffs, which serves them all.

    It fails only if the cutoff of the truly worst stratum does, so the risk need not be divided among them.
    A stratum that is too small for a guarantee still may not have one of its cells on the wrong side.
    """
    cutoffs = []
    errors: dict[int, float] = {}
    for stratum in strata:
        label, scores = stratum.label, stratum.scores
        order = rank(len(scores), target.allowed_error(label), target.risk)
        worst_first = scores if target.wanted[label] else scores[::-1]
        cutoffs.append(float(worst_first[max(order, 1) - 1]))
        if order:
            errors[label] = max(errors.get(label, 0), upper_limit(order - 1, len(scores), target.risk))
    if target.max_leak is not None:
        return Cutoff(max(cutoffs), errors)
    # Cells are kept only strictly above the cutoff, so it goes just under the chosen cell and its ties.
    # The gap is wide enough not to be rounded away when scores are later shifted by a constant.
    lowest = min(cutoffs)
    return Cutoff(lowest - 1e-9 * max(1, abs(lowest)), {label: 1 - error for label, error in errors.items()})


def _for_purity(target: Target, strata: list[_SortedScores], *, several_samples: bool) -> Cutoff:
    """Try the 1st, 2nd, 4th, ... highest unwanted scores as cutoffs, and return the lowest that is pure enough.

    The risk is divided among all the confidence limits used (Bonferroni). The worst leak is set against the
    worst yield, so the purity holds for any mixture of the classes.
    """
    assert target.leak_per_yield is not None
    wanted = [stratum for stratum in strata if target.wanted[stratum.label]]
    unwanted = [stratum for stratum in strata if not target.wanted[stratum.label]]
    cutoffs = np.sort(np.concatenate([each.scores[-_ranks_to_try(each.scores)] for each in unwanted]))
    risk = target.risk / (len(cutoffs) * (1 + len(wanted)))

    limits = np.zeros((len(target.wanted), len(cutoffs)))  # each class's worst share kept, at each cutoff
    limits[target.wanted] = 1
    for each in unwanted:
        limits[each.label] = np.maximum(limits[each.label], _leak_limits(each.scores, cutoffs, risk))
    for each in wanted:
        limits[each.label] = np.minimum(limits[each.label], _yield_limits(each.scores, cutoffs, risk))
    leaks, yields = limits[~target.wanted].max(axis=0), limits[target.wanted].min(axis=0)

    pure_enough = np.flatnonzero(leaks <= target.leak_per_yield * yields)
    if len(pure_enough):
        best, refusal = pure_enough[0], None
    else:
        best = np.argmax(yields / leaks)
        strictest_yield = float(min(np.mean(each.scores > cutoffs[-1]) for each in wanted))
        fewest = min(len(each.scores) for each in unwanted)
        advice = _purity_advice(target.leak_per_yield, strictest_yield, fewest, risk, several_samples)
        refusal = f"{_best_purity(target, leaks[best], yields[best])} {advice}"
    return Cutoff(float(cutoffs[best]), dict(enumerate(limits[:, best].tolist())), refusal)


def _ranks_to_try(scores: Floats) -> Ints:
    """Return ..., 4, 2, 1, counted from the highest score."""
    return 2 ** np.arange(len(scores).bit_length())[::-1]


def _leak_limits(ordered: Floats, cutoffs: Floats, risk: float) -> Floats:
    """Return an upper limit of the leak at each cutoff: that of the nearest tried score at or below it."""
    ranks = _ranks_to_try(ordered)
    limits = np.array([1.0, *(upper_limit(order - 1, len(ordered), risk) for order in ranks)])
    return limits[np.searchsorted(ordered[-ranks], cutoffs, "right")]


def _yield_limits(ordered: Floats, cutoffs: Floats, risk: float) -> Floats:
    """Return a lower limit of the yield at each cutoff."""
    kept = len(ordered) - np.searchsorted(ordered, cutoffs, "right")
    return np.array([lower_limit(count, len(ordered), risk) for count in kept])


def _best_purity(target: Target, leak: float, yield_: float) -> str:
    assert target.min_purity is not None and target.prevalence is not None
    unwanted_kept, wanted_kept = target.prevalence * leak, (1 - target.prevalence) * yield_
    attainable = 1 - rounded_up(unwanted_kept / (unwanted_kept + wanted_kept))
    return (
        f"A purity of {percent(target.min_purity)} cannot be shown at {percent(target.confidence)} "
        f"confidence when {percent(target.prevalence)} of the cells are unwanted. "
        f"The best attainable now is {percent(attainable)}."
    )


def _purity_advice(
    leak_per_yield: float, strictest_yield: float, fewest: int, risk: float, several_samples: bool
) -> str:
    """Say what it would take. `fewest` is the size of the smallest unwanted stratum."""
    if strictest_yield < LEAST_USEFUL_YIELD:
        return "The classes overlap too much for more cells to help. Add markers or ask for less."
    # More unwanted cells push the cutoff up, so allow for the yield to halve.
    leak = min(0.5, leak_per_yield * strictest_yield / 2)
    to_calibrate = max(2 * fewest, cells_needed(leak, risk))
    to_record = 2 * to_calibrate  # for a purity, half of the cells fit the rule
    where = " in each sample" if several_samples else ""
    return (
        f"It would take about {to_record:,} cells of each unwanted class{where}, "
        "or more if the classes overlap. Record more cells or ask for less."
    )
