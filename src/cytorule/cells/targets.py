"""What the user asks of a rule: a limit on leak, yield or purity, or priors and costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.wording import listing

EVERY_OTHER = "*"  # as a key of `max_leak`, stands for each unwanted class that is not named
NO_LIMIT = 1.0  # as a leak limit: no share can exceed it
PRIOR_ROUNDING = 0.011  # how far priors may sum from 1, so that thirds can be typed as 0.33

Costs = Mapping[Any, float]  # by class, or by a pair of the true and the called class


@dataclass(frozen=True)
class Target:
    """A checked target. Arrays have an entry for each class.

    At most one of `max_leak`, `min_yield`, `min_purity` and the pair of `priors` and `costs` is set.
    """

    wanted: Mask
    max_leak: Floats | None = None  # NO_LIMIT for wanted classes, and for unwanted ones without a limit
    min_yield: float | None = None
    min_purity: float | None = None
    prevalence: float | None = None  # the share of unwanted cells before the sort
    confidence: float = 0.95
    priors: Floats | None = None
    costs: Floats | None = None  # of getting each class wrong, or a matrix of called by true classes
    allow_small: bool = False  # a sample with too few cells for the target goes without the guarantee

    @property
    def bounded(self) -> Mask:
        """The classes whose share kept is to be guaranteed, which therefore need a calibration set."""
        if self.max_leak is not None:
            return self.max_leak < NO_LIMIT
        if self.min_yield is not None:
            return self.wanted
        return np.full(len(self.wanted), self.min_purity is not None)

    @property
    def is_guaranteed(self) -> bool:
        """Whether a guarantee was asked for."""
        return bool(self.bounded.any())

    @property
    def risk(self) -> float:
        """The probability with which the guarantee may fail."""
        return 1 - self.confidence

    @property
    def leak_per_yield(self) -> float | None:
        """The largest ratio of leak to yield that gives the purity; None for other targets."""
        if self.min_purity is None or self.prevalence is None:
            return None
        return (1 - self.min_purity) / self.min_purity * (1 - self.prevalence) / self.prevalence

    def allowed_error(self, label: int) -> float:
        """Return the share of a bounded class that a leak or yield target lets fall on the wrong side."""
        if self.max_leak is not None:
            return float(self.max_leak[label])
        assert self.min_yield is not None
        return 1 - self.min_yield

    @property
    def cost_matrix(self) -> Floats:
        """The cost of each call of a class, as called by true classes. Without costs, every error costs 1."""
        errors = 1 - np.eye(len(self.wanted))
        return errors if self.costs is None else self.costs * errors

    def call_losses(self) -> tuple[Floats, Floats]:
        """Return prior times cost, as calls by true classes: for the calls that keep a cell, and the others.

        With a cost matrix each class is a call. Otherwise the only calls are to keep and to discard.
        """
        priors = np.ones(len(self.wanted)) if self.priors is None else self.priors
        losses = priors if self.costs is None else priors * self.costs
        if losses.ndim == 2:
            return losses[self.wanted], losses[~self.wanted]
        return np.where(self.wanted, 0.0, losses)[None], np.where(self.wanted, losses, 0.0)[None]

    @property
    def losses(self) -> Floats:
        """Prior times the cost of putting a cell of each class on the wrong side."""
        keeping, discarding = self.call_losses()
        return np.where(self.wanted, discarding.min(axis=0), keeping.min(axis=0))

    @property
    def least_cost_cutoff(self) -> float:
        """The cutoff on a log likelihood ratio that gives the least expected cost."""
        keeping, discarding = self.call_losses()
        return math.log(keeping.sum(axis=1).max() / discarding.sum(axis=1).max())


def wanted_classes(classes: Sequence[str], keep: Sequence[Any]) -> Mask:
    """Return whether `keep` names each class, or refuse if it names none or all of them."""
    wanted = np.isin(range(len(classes)), [index_of(name, classes, parameter="keep") for name in keep])
    if wanted.all() or not wanted.any():
        raise CytoruleError(
            f"{option('keep')} must name some of the classes ({listing(classes)}), but not all.",
            code="invalid_option",
            parameter="keep",
        )
    return wanted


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
    """Return the target for the options of `cells.fit`, or refuse them."""
    limits = {"max_leak": max_leak, "min_yield": min_yield, "min_purity": min_purity}
    given = [parameter for parameter, value in limits.items() if value is not None]
    if priors or costs:
        given.append("priors" if priors else "costs")
    if len(given) > 1:
        raise CytoruleError(
            f"One cutoff can serve only one target, and there are {listing(map(option, given))}. Choose one.",
            code="conflicting_options",
            parameter=given[-1],
        )
    if min_purity is not None and prevalence is None:
        raise CytoruleError(
            f"Purity depends on the sample. Give {option('prevalence')}, its share of unwanted cells.",
            code="missing_option",
            parameter="prevalence",
        )
    if allow_small and max_leak is None and min_yield is None:
        raise CytoruleError(
            f"{option('allow_small')} goes with {option('max_leak')} or {option('min_yield')}. "
            "Give one, or leave it out.",
            code="conflicting_options",
            parameter="allow_small",
        )
    shares = {"min_yield": min_yield, "min_purity": min_purity, "prevalence": prevalence}
    for parameter, share in shares.items():
        if share is not None:
            require_share(share, parameter)
    require_share(confidence, "confidence")

    if priors or costs:
        target = Target(
            wanted,
            prevalence=prevalence,
            confidence=confidence,
            priors=_priors(classes, priors or {}),
            costs=_costs(classes, costs or {}),
        )
        if any(np.any(calls.sum(axis=1) == 0) for calls in target.call_losses()):
            raise _invalid(
                f"With these costs one call is never wrong, so no rule is needed. Check {option('costs')}.",
                "costs",
            )
        return target
    leaks = None if max_leak is None else _leak_limits(classes, wanted, max_leak)
    return Target(wanted, leaks, min_yield, min_purity, prevalence, confidence, allow_small=allow_small)


def require_share(share: float, parameter: str) -> float:
    """Return a share, or refuse one that is not strictly between 0 and 1."""
    if isinstance(share, str) or not 0 < share < 1:
        raise _invalid(
            f"{option(parameter)} is {share}, and must lie between 0 and 1. Write 1% as 0.01.", parameter
        )
    return share


def _invalid(message: str, parameter: str) -> CytoruleError:
    return CytoruleError(message, code="invalid_option", parameter=parameter)


def _leak_limits(classes: Sequence[str], wanted: Mask, max_leak: float | Mapping[str, float]) -> Floats:
    named = dict(max_leak) if isinstance(max_leak, Mapping) else {EVERY_OTHER: max_leak}
    limits = np.full(len(classes), NO_LIMIT)
    if EVERY_OTHER in named:
        limits[~wanted] = require_share(named.pop(EVERY_OTHER), "max_leak")
    for name, limit in named.items():
        label = index_of(name, classes, parameter="max_leak")
        if wanted[label]:
            raise _invalid(
                f"{option('max_leak')} names {name}, which is kept. "
                f"For a wanted class use {option('min_yield')}.",
                "max_leak",
            )
        limits[label] = require_share(limit, "max_leak")
    if limits.min() == NO_LIMIT:
        raise _invalid(f"{option('max_leak')} holds no limit. Give a share, such as 0.01.", "max_leak")
    return limits


def _priors(classes: Sequence[str], named: Mapping[str, float]) -> Floats:
    """Return a prior for each class. Those that are not named share what is left equally."""
    priors = np.zeros(len(classes))
    for name, prior in named.items():
        priors[index_of(name, classes, parameter="priors")] = require_share(prior, "priors")
    left, unnamed = 1 - priors.sum(), priors == 0
    if unnamed.any() and left >= 1e-9:  # more is left than a rounding error
        priors[unnamed] = left / unnamed.sum()
    elif unnamed.any() or abs(left) > PRIOR_ROUNDING:
        raise _invalid(
            f"The priors add up to {1 - left:.4g}, and those of all classes ({listing(classes)}) "
            "must add up to 1.",
            "priors",
        )
    return priors


def _costs(classes: Sequence[str], named: Costs) -> Floats:
    """Return a cost for each class or, if any key is a pair of classes, a matrix of called by true classes.

    An error that is not named costs 1.
    """
    by_class = np.ones(len(classes))
    entries = {}
    for key, cost in named.items():
        if not 0 <= cost < math.inf:
            raise _invalid(
                f"The cost of {key} is {cost}, and must be a number that is not negative.", "costs"
            )
        labels = [index_of(name, classes, parameter="costs") for name in _names_in(key, classes)]
        if len(labels) == 1:
            by_class[labels[0]] = cost
            continue
        true, called = labels[0], labels[1]
        if called == true:
            raise _invalid(
                f"Calling {classes[true]} by its own name is no error, and can have no cost.", "costs"
            )
        entries[called, true] = cost
    if not entries:
        return by_class
    matrix = by_class * (1 - np.eye(len(classes)))
    for entry, cost in entries.items():
        matrix[entry] = cost
    return matrix


def _names_in(key: Any, classes: Sequence[str]) -> Sequence[Any]:
    """A key of `costs` is a class, a tuple of the true and the called class, or the text "true:called"."""
    if isinstance(key, tuple):
        return key
    return [key] if key in classes else str(key).split(":", 1)
