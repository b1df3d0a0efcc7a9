"""What the user asks of a rule: a limit on leak, yield or purity, or priors and costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.wording import listing, percent

USUAL_LEAK = 0.01  # at which methods are compared when there is no target
NEARBY = (0.25, 0.5, 1, 2, 4)  # times the odds of the leak limit, so that no limit stays no limit
EVERY = "*"  # in `max_leak`, stands for each unwanted class that is not named

Costs = Mapping[Any, float]  # by class, or by a pair of the true and the called class


@dataclass(frozen=True)
class Target:
    """At most one of `max_leak`, `min_yield`, `min_purity` and the pair of `priors` and `costs` is set."""

    wanted: Mask  # by class, like every array here
    max_leak: Floats | None = None  # 1 where there is no limit
    min_yield: float | None = None
    min_purity: float | None = None
    prevalence: float | None = None  # the share of unwanted cells before the sort
    confidence: float = 0.95
    priors: Floats | None = None
    costs: Floats | None = None  # of getting each class wrong, or a matrix of called by true classes
    allow_small: bool = False  # a sample with too few cells for the target goes without the guarantee

    @property
    def bounded(self) -> Mask:
        """The classes whose share kept must be bounded, which takes cells that the rule has not seen."""
        if self.max_leak is not None:
            return self.max_leak < 1
        return (self.wanted & (self.min_yield is not None)) | (self.min_purity is not None)

    @property
    def leak_per_yield(self) -> float | None:
        """The largest ratio of leak to yield that gives the purity."""
        if self.min_purity is None or self.prevalence is None:
            return None
        return (1 - self.min_purity) / self.min_purity * (1 - self.prevalence) / self.prevalence

    def calls(self) -> tuple[Floats, Floats]:
        """Return prior times cost, by true class, for each call that keeps a cell and each that discards it."""
        priors = np.ones(len(self.wanted)) if self.priors is None else self.priors
        losses = priors if self.costs is None else priors * self.costs
        if losses.ndim == 2:
            return losses[self.wanted], losses[~self.wanted]
        return (losses * ~self.wanted)[None], (losses * self.wanted)[None]

    @property
    def losses(self) -> Floats:
        """Prior times the cost of putting a cell of each class on the wrong side."""
        keeping, discarding = self.calls()
        return np.where(self.wanted, discarding.min(axis=0), keeping.min(axis=0))

    @property
    def cheapest_cutoff(self) -> float:
        """The cutoff on a log likelihood ratio that gives the least expected cost."""
        keeping, discarding = self.calls()
        return math.log(keeping.sum(axis=1).max() / discarding.sum(axis=1).max())

    @property
    def measure(self) -> str:
        """What `merit` returns."""
        if self.min_yield is not None:
            return f"unwanted cells removed at {percent(self.min_yield)} yield"
        if self.min_purity is not None:
            return f"yield at {percent(self.min_purity)} purity"
        if self.priors is not None:
            return "cells called rightly, weighted by prior and cost"
        return f"yield at {percent(USUAL_LEAK)} leak" if self.max_leak is None else "yield at the leak limit"

    def merit(self, scores: Floats, labels: Ints) -> float:
        """Return how well scores serve the target, from 0 to 1, read off their ROC curve with no guarantee."""
        by_class = {label: np.sort(scores[labels == label]) for label in np.flatnonzero(np.bincount(labels))}
        good = [own for label, own in by_class.items() if self.wanted[label]]
        bad = {label: own for label, own in by_class.items() if not self.wanted[label]}
        if not (good and bad):
            return 0.0
        if self.min_yield is not None:
            edge = min(own[int((1 - self.min_yield) * len(own))] for own in good)
            return float(min(np.mean(own < edge) for own in bad.values()))
        if self.priors is not None:
            right = [np.mean((own > self.cheapest_cutoff) == self.wanted[k]) for k, own in by_class.items()]
            return float(np.average(right, weights=self.losses[list(by_class)] + 1e-300))
        if self.leak_per_yield is not None:
            cutoffs = np.concatenate([[-np.inf], *bad.values()])
            yields = np.min([_above(own, cutoffs) for own in good], axis=0)
            leaks = np.max([_above(own, cutoffs) for own in bad.values()], axis=0)
            return float(yields[leaks <= self.leak_per_yield * yields].max())
        limits = np.full(len(self.wanted), USUAL_LEAK) if self.max_leak is None else self.max_leak
        cutoff = max(own[max(0, len(own) - 1 - int(limits[k] * len(own)))] for k, own in bad.items())
        return float(np.mean([np.mean(own > cutoff) for own in good]))

    def steady_merit(self, scores: Floats, labels: Ints) -> float:
        """The yield at one leak rests on a few unwanted cells, so rules are compared at the leaks around it too."""
        if not (self.min_yield is None and self.min_purity is None and self.priors is None):
            return self.merit(scores, labels)
        limits = np.full(len(self.wanted), USUAL_LEAK) if self.max_leak is None else self.max_leak
        around = (replace(self, max_leak=k * limits / (k * limits + (1 - limits))) for k in NEARBY)
        return sum(near.merit(scores, labels) for near in around) / len(NEARBY)


def _above(ordered: Floats, cutoffs: Floats) -> Floats:
    return 1 - np.searchsorted(ordered, cutoffs, "right") / len(ordered)


def cells_needed(share: float, risk: float) -> int:
    """Return the fewest cells that, with no error among them, bound the error rate by `share`."""
    return math.ceil(math.log(risk) / math.log1p(-share))


def make_target(
    classes: Sequence[str],
    wanted: Mask,
    *,
    max_leak: float | Mapping[str, float] | None = None,
    min_yield: float | None = None,
    min_purity: float | None = None,
    prevalence: float | None = None,
    confidence: float = 0.95,
    priors: Mapping[str, float] | None = None,
    costs: Costs | None = None,
    allow_small: bool = False,
) -> Target:
    """Return the target for a user's options, or refuse them."""
    kinds = {"--max-leak": max_leak, "--min-yield": min_yield, "--min-purity": min_purity}
    given = [
        name
        for name, value in {**kinds, "--prior or --cost": priors or costs or None}.items()
        if value is not None
    ]
    if len(given) > 1:
        raise CytoruleError(
            f"One cutoff can serve only one target, and there are {listing(given)}. Choose one."
        )
    if min_purity is not None and prevalence is None:
        raise CytoruleError("Purity depends on the sample. Give --prevalence, its share of unwanted cells.")
    if allow_small and max_leak is None and min_yield is None:
        raise CytoruleError("--allow-small goes with --max-leak or --min-yield. Give one, or leave it out.")
    shares = {"--min-yield": min_yield, "--min-purity": min_purity, "--prevalence": prevalence}
    for option, share in {**shares, "--confidence": confidence}.items():
        if share is not None:
            require_share(share, option)
    if priors or costs:
        chances, losses = _priors(classes, priors or {}), _costs(classes, costs or {})
        target = Target(wanted, prevalence=prevalence, confidence=confidence, priors=chances, costs=losses)
        if not all(np.all(calls.sum(axis=1) > 0) for calls in target.calls()):
            raise CytoruleError(
                "With these costs one call is never wrong, so no rule is needed. Check --cost."
            )
        return target
    limits = None if max_leak is None else _limits(classes, wanted, max_leak)
    return Target(wanted, limits, min_yield, min_purity, prevalence, confidence, allow_small=allow_small)


def require_share(share: float, option: str) -> float:
    """Return a share, or refuse one that is not strictly between 0 and 1."""
    if isinstance(share, str) or not 0 < share < 1:
        raise CytoruleError(f"{option} is {share}, and must lie between 0 and 1. Write 1% as 0.01.")
    return share


def _limits(classes: Sequence[str], wanted: Mask, max_leak: float | Mapping[str, float]) -> Floats:
    named = dict(max_leak) if isinstance(max_leak, Mapping) else {EVERY: max_leak}
    limits = np.where(wanted, 1.0, require_share(named.pop(EVERY), "--max-leak") if EVERY in named else 1.0)
    for name, limit in named.items():
        if wanted[index_of(name, classes)]:
            raise CytoruleError(
                f"--max-leak names {name}, which is kept. For a wanted class use --min-yield."
            )
        limits[index_of(name, classes)] = require_share(limit, "--max-leak")
    if limits.min() == 1:
        raise CytoruleError("--max-leak holds no limit. Give a share, such as 0.01.")
    return limits


def _priors(classes: Sequence[str], named: Mapping[str, float]) -> Floats:
    """Classes that are not named share what is left."""
    priors = np.zeros(len(classes))
    for name, prior in named.items():
        priors[index_of(name, classes)] = require_share(prior, "--prior")
    left, others = 1 - priors.sum(), priors == 0
    if left < 1e-9 if others.any() else abs(left) > 0.011:
        raise CytoruleError(
            f"The priors add up to {1 - left:.4g}, and those of all classes ({listing(classes)}) must add up to 1."
        )
    priors[others] = left / max(1, others.sum())
    return priors


def _costs(classes: Sequence[str], named: Costs) -> Floats:
    """A pair of classes, the true and the called one, makes it a matrix in which every other error costs 1."""
    by_class, entries = np.ones(len(classes)), {}
    for key, cost in named.items():
        if not 0 <= cost < math.inf:
            raise CytoruleError(f"The cost of {key} is {cost}, and must be a number that is not negative.")
        names = key if isinstance(key, tuple) else _pair(key, classes)
        true, *called = (index_of(name, classes) for name in names)
        if called == [true]:
            raise CytoruleError(f"Calling {classes[true]} by its own name is no error, and can have no cost.")
        if called:
            entries[called[0], true] = cost
        else:
            by_class[true] = cost
    if not entries:
        return by_class
    matrix = by_class * (1 - np.eye(len(classes)))
    for entry, cost in entries.items():
        matrix[entry] = cost
    return matrix


def _pair(key: str, classes: Sequence[str]) -> Sequence[str]:
    return [key] if key in classes else str(key).split(":", 1)
