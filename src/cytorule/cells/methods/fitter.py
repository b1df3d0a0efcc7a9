"""Fit one method's rule to events."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cytorule.arrays import Floats
from cytorule.cells.methods.gates import fit_gates
from cytorule.cells.model import Rule
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.cells.targets import Target
from cytorule.classifiers.scores import Blend, Gaussians, LinearScores
from cytorule.labelled.events import Events
from cytorule.numerics import discriminant
from cytorule.numerics.discriminant import Moments
from cytorule.numerics.gate_search.aims import CAUTION
from cytorule.numerics.logistic import regression as logistic

SIMPLE = ("lda", "logistic", "qda")
UNCONSTRAINED = (*SIMPLE, "flexible")  # what `auto` tries, the simplest first
METHODS = ("auto", *UNCONSTRAINED, "gates")
CAUTIONS = (CAUTION, CAUTION / 4, CAUTION)  # one for each search for gates
MOST_SATURATED = 0.1  # of any class, for saturated events to be left out of a discriminant


@dataclass(frozen=True)
class Fitted:
    rule: Rule
    cutoff: float  # the method's own, which guarantees nothing
    saturated: int = 0  # events left out of the fit
    separated: bool = False  # so the logistic estimates are Firth's


@dataclass(frozen=True)
class Fitter:
    """The settings that every fit of one analysis shares."""

    target: Target
    max_gates: int = 5
    seed: int = 0

    def fit(self, method: str, events: Events, rest: Moments | None = None) -> Fitted:
        """Fit a method other than auto. The discriminants also use `rest`, as in `labels.Labelled`."""
        if method == "gates":
            return Fitted(self._gates(events), 0.0)
        saturated, separated = 0, False
        likelihoods: LinearScores | Gaussians | Blend
        if method == "flexible":
            from cytorule.classifiers.flexible import fit_blend

            moments = discriminant.moments(events.values, events.labels, len(events.classes))
            likelihoods = fit_blend(events, _fisher(moments), _gaussians(moments), self.seed)
        elif method == "logistic":
            fit = logistic.fit(events.values, events.labels)
            likelihoods, separated = (
                _linear(fit.coefficients, fit.intercepts - np.log(events.counts())),
                fit.separated,
            )
        else:
            moments, saturated = class_moments(events, rest)
            likelihoods = _gaussians(moments) if method == "qda" else _fisher(moments)
        return Fitted(self._rule(likelihoods), self.target.cheapest_cutoff, saturated, separated)

    def _rule(self, likelihoods: LinearScores | Gaussians | Blend) -> Rule:
        if isinstance(likelihoods, LinearScores) and len(self.target.wanted) == 2:
            signs = np.where(self.target.wanted, 1.0, -1.0)
            return LinearRule(likelihoods.weights @ signs, float(likelihoods.intercepts @ signs))
        keeping, discarding = (calls / calls.sum(axis=1).max() for calls in self.target.calls())
        return RiskRule(likelihoods, keeping, discarding)

    def _gates(self, events: Events) -> Rule:
        """The search is local, and at a strict target its outcomes differ widely, so the best of a few is taken."""
        target = self.target
        search = partial(
            fit_gates,
            events.values,
            events.labels,
            events.wanted,
            max_gates=self.max_gates,
            sizes=events.totals.sum(axis=0).astype(np.float64),
            max_leak=target.max_leak,
            min_yield=target.min_yield,
            leak_per_yield=target.leak_per_yield,
            costs=None if target.priors is None else target.losses,
        )
        if not target.bounded.any():
            return search(seed=self.seed)
        rules = (search(caution=caution, seed=self.seed + 1000 * n) for n, caution in enumerate(CAUTIONS))
        return max(rules, key=lambda rule: target.steady_merit(rule.score(events.values), events.labels))


def _gaussians(moments: Moments) -> Gaussians:
    fit = discriminant.quadratic(moments)
    return Gaussians(fit.means, np.ascontiguousarray(fit.whiteners.swapaxes(1, 2)), fit.constants)


def _fisher(moments: Moments) -> LinearScores:
    fit = discriminant.linear(moments)
    return _linear(fit.coefficients, fit.intercepts)


def _linear(coefficients: Floats, intercepts: Floats) -> LinearScores:
    return LinearScores(np.ascontiguousarray(coefficients.T), intercepts)


def class_moments(events: Events, rest: Moments | None) -> tuple[Moments, int]:
    """Return the classes' moments, without saturated events if they are few, and how many were left out."""
    count = len(events.classes)
    labels = events.labels + count * events.saturated if events.saturated.any() else events.labels
    both = discriminant.moments(events.values, labels, 2 * count)
    both = both if rest is None else both + rest
    sound, saturated = both[:count], both[count:]
    if np.any(saturated.counts > MOST_SATURATED * (sound.counts + saturated.counts)):
        return sound + saturated, 0
    return sound, int(saturated.counts.sum())
