"""Cutoffs that meet a target with a stated confidence, whatever the distribution of the scores.

They come from order statistics of cells that the rule has never seen (Tong, Feng and Li 2018). A stratum
is one class in one sample, and the target must hold in each.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from shlex import quote
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from cytorule.arrays import Floats, Mask
from cytorule.cells.targets import Target, cells_needed
from cytorule.errors import CytoruleError
from cytorule.labelled.events import Events, cells_of
from cytorule.numerics.binomial import lower_limit, upper_limit
from cytorule.wording import percent

MOST_ASIDE = 0.8  # of a stratum; the rest is needed to fit


@dataclass(frozen=True)
class Cutoff:
    value: float
    bounds: dict[int, float]  # by class: the most leak of an unwanted one, the least yield of a wanted one
    refusal: str = ""  # why the target is out of reach, in which case `value` comes nearest to it
    small: tuple[
        tuple[int, int], ...
    ] = ()  # class and sample of the strata that are too small for a guarantee


class _Short(NamedTuple):
    """A stratum with too few cells for the target."""

    fullness: float
    label: int
    group: int
    cells: int
    spare: int
    needed: int


def rank(cells: int, share: float, risk: float) -> int:
    """Return the largest r with BinomialCDF(r − 1; cells, share) ≤ risk, or 0 if there is none.

    At most `share` of the population lies beyond the r-th most extreme of `cells` scores, except with
    probability `risk`.
    """
    return bisect_right(range(cells), risk, key=lambda errors: bdtr(errors, cells, share))


def set_aside(events: Events, target: Target, rng: np.random.Generator) -> Mask:
    """Return the events that will set the cutoff and do nothing else, or refuse if there are too few.

    A stratum gives half of its cells, or more if the target needs it. A class with no bound to meet gives none.
    """
    aside, short, covered = np.zeros(len(events), np.bool_), [], set()
    for label, group, rows in events.strata(target.bounded):
        share = _error_share(target, label)
        needed = 1 if share is None else cells_needed(share, 1 - target.confidence)
        spare = rng.permutation(rows[events.spare[rows]])[: int(MOST_ASIDE * len(rows))]
        if len(spare) < needed:
            short.append(_Short(len(spare) / needed, label, group, len(rows), len(spare), needed))
        else:
            covered.add(label)
        aside[spare[: max(needed * (len(spare) >= needed), len(rows) // 2)]] = True
    bare = [stratum for stratum in short if stratum.label not in covered]
    if target.allow_small and bare:  # each class needs only its largest sample
        raise _too_few(events, target, max(stratum for stratum in bare if stratum.label == min(bare).label))
    if short and not target.allow_small:
        raise _too_few(events, target, min(short), allowable=not bare)
    return aside


def choose(target: Target, scores: Floats, events: Events) -> Cutoff:
    """Return the cutoff for the scores of events that were set aside.

    The strictest of the strata's cutoffs serves them all. It fails only if the cutoff of the truly worst
    stratum does, so the confidence need not be divided among them. A stratum that is too small for a
    guarantee still may not have one of its cells on the wrong side.
    """
    strata = {(label, group): np.sort(scores[rows]) for label, group, rows in events.strata(target.bounded)}
    if not strata:
        raise CytoruleError("With one sample left out, no cells remain to set a cutoff. Give --group none.")
    if target.min_purity is not None:
        return _for_purity(target, [(label, own) for (label, _), own in strata.items()], len(events.samples))
    risk, edges = 1 - target.confidence, []
    errors: dict[int, float] = {}
    small = {(k, s) for s, k in np.argwhere(events.totals * target.bounded).tolist()}
    for (label, group), own in strata.items():
        r = rank(len(own), _error_share(target, label) or 0, risk)
        edges.append(own[max(r, 1) - 1] if target.wanted[label] else own[-max(r, 1)])
        if r:
            small.discard((label, group))
            errors[label] = max(errors.get(label, 0), upper_limit(r - 1, len(own), risk))
    # For a yield, far enough below the cell that it and its ties are kept, and the difference survives a shift.
    value = max(edges) if target.min_yield is None else min(edges) - 1e-9 * max(1, abs(min(edges)))
    bounds = {k: 1 - error if target.wanted[k] else error for k, error in errors.items()}
    return Cutoff(float(value), bounds, small=tuple(sorted(small)))


def _error_share(target: Target, label: int) -> float | None:
    if target.max_leak is not None:
        return float(target.max_leak[label])
    return None if target.min_yield is None else 1 - target.min_yield


def _too_few(events: Events, target: Target, short: _Short, allowable: bool = False) -> CytoruleError:
    name, grouped = events.classes[short.label], len(events.samples) > 1
    where = f" in sample {events.samples[short.group]}" * grouped
    found = f"{short.cells:,} {cells_of([name]).removesuffix('s' * (short.cells == 1))}{where}"
    pool = ", or pool the samples with --group none" * grouped
    if target.min_purity is not None:
        return CytoruleError(f"A purity cannot be shown with {found}. Record more cells{pool}.")
    best = _rounded_up(upper_limit(0, short.spare, 1 - target.confidence))
    if target.max_leak is not None:
        asked, attainable = f"leak of at most {percent(target.max_leak[short.label])}", percent(best)
    else:
        asked, attainable = f"yield of at least {percent(target.min_yield or 0)}", percent(1 - best)
    ask = " or ask for that"
    if target.max_leak is not None and target.bounded.sum() > 1:
        ask += f" for this class alone (--max-leak {quote(f'{name}={attainable}')})"
    text = (
        f"A {asked} cannot be shown at {percent(target.confidence)} confidence with {found}. It takes "
        f"{short.needed:,} to set the cutoff, and about {math.ceil(short.needed / MOST_ASIDE * 1.02):,} with those "
        "that fit the rule. "
    )
    if best < 1:
        text += f"The best attainable now is {attainable}. "
    text += f"Record more cells{ask * (best < 1)}{pool}."
    if allowable:
        text += " With --allow-small, the guarantee covers only the samples that have enough cells."
    return CytoruleError(text)


def _rounded_up(share: float) -> float:
    """Return a share to two digits, so that asking for the figure shown succeeds."""
    step = 10.0 ** (math.floor(math.log10(share)) - 1)
    return min(1.0, math.ceil(share / step) * step)


def _for_purity(target: Target, strata: list[tuple[int, Floats]], samples: int) -> Cutoff:
    """Try the 1st, 2nd, 4th, ... highest unwanted scores, with the risk divided among all the limits used.

    The worst leak is set against the worst yield, so the purity holds for any mixture of the classes.
    """
    assert target.leak_per_yield is not None and target.prevalence is not None
    good = [(label, own) for label, own in strata if target.wanted[label]]
    bad = [(k, own, 2 ** np.arange(len(own).bit_length())) for k, own in strata if not target.wanted[k]]
    cutoffs = np.sort(np.concatenate([own[-ranks] for _, own, ranks in bad]))
    risk = (1 - target.confidence) / (len(cutoffs) * (1 + len(good)))
    limits = np.where(target.wanted, 1.0, 0.0)[:, None].repeat(len(cutoffs), axis=1)
    for label, own, ranks in bad:
        steps = np.array([1.0, *(upper_limit(r - 1, len(own), risk) for r in ranks[::-1])])
        limits[label] = np.maximum(limits[label], steps[np.searchsorted(own[-ranks[::-1]], cutoffs, "right")])
    for label, own in good:
        kept = len(own) - np.searchsorted(own, cutoffs, "right")
        limits[label] = np.minimum(limits[label], [lower_limit(count, len(own), risk) for count in kept])
    leaks, yields = limits[~target.wanted].max(axis=0), limits[target.wanted].min(axis=0)
    passing = leaks <= target.leak_per_yield * yields
    best = int(np.argmax(passing if passing.any() else yields / leaks))
    bounds = dict(enumerate(limits[:, best].tolist()))
    if passing.any():
        return Cutoff(float(cutoffs[best]), bounds)

    impure = target.prevalence * leaks[best]
    attainable = 1 - _rounded_up(impure / (impure + (1 - target.prevalence) * yields[best]))
    refusal = (
        f"A purity of {percent(target.min_purity or 0)} cannot be shown at {percent(target.confidence)} "
        f"confidence when {percent(target.prevalence)} of the cells are unwanted. The best attainable now is "
        f"{percent(attainable)}. "
    )
    fewest = min(len(own) for _, own, _ in bad)
    top_yield = min(np.mean(own > cutoffs[-1]) for _, own in good)
    if top_yield < 0.01:
        return Cutoff(
            float(cutoffs[best]),
            bounds,
            f"{refusal}The classes overlap too much for more cells to help. Add markers or ask for less.",
        )
    needed = max(2 * fewest, cells_needed(min(0.5, target.leak_per_yield * top_yield / 2), risk))
    each = " in each sample" if samples > 1 else ""
    refusal += f"It would take about {2 * needed:,} cells of each unwanted class{each}, "
    refusal += "or more if the classes overlap. Record more cells or ask for less."
    return Cutoff(float(cutoffs[best]), bounds, refusal)
