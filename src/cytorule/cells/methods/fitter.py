"""Fit one method to labelled events, and turn it into a rule whose high scores mean keep."""

from dataclasses import dataclass

import numpy as np

from cytorule.cells.methods.gates import GateRule, fit_gates
from cytorule.cells.model import Rule
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.cells.targets import Target
from cytorule.classifiers.fitting import CLASSIFIERS, fit_classifier
from cytorule.classifiers.scores import ClassScores, LinearScores
from cytorule.labelled.events import Events
from cytorule.numerics.discriminant import Moments

METHODS = ("auto", *CLASSIFIERS, "gates")


@dataclass(frozen=True)
class Fitted:
    """A rule as its method leaves it. `saturated` and `separated` are as in `Classifier`."""

    rule: Rule
    default_cutoff: float  # used when no guarantee is asked for
    saturated: int = 0
    separated: bool = False


@dataclass(frozen=True)
class Fitter:
    """The settings that every fit of one analysis shares."""

    target: Target
    max_gates: int = 5
    seed: int = 0
    rectangles: bool = False  # for the method "gates"

    def fit(self, method: str, events: Events, streamed: Moments | None = None) -> Fitted:
        """Return the fit of any method but "auto". `streamed` is as in `Labelled`."""
        if method == "gates":
            return Fitted(self._fit_gates(events), default_cutoff=0.0)
        classifier = fit_classifier(
            method,
            events.values,
            events.labels,
            superclasses=self.target.wanted.astype(np.int64),
            saturated=events.saturated,
            streamed=streamed,
            seed=self.seed,
        )
        rule = self._rule_from(classifier.scores)
        return Fitted(rule, self.target.least_cost_cutoff, classifier.saturated, classifier.separated)

    def _rule_from(self, scores: ClassScores) -> Rule:
        """Reduce a score for each class to one score, of wanted against unwanted."""
        if isinstance(scores, LinearScores) and len(self.target.wanted) == 2:
            signs = np.where(self.target.wanted, 1.0, -1.0)
            return LinearRule(scores.weights @ signs, float(scores.intercepts @ signs))
        # The overall weight of each side is divided out here, and goes into `least_cost_cutoff`.
        keeping, discarding = (calls / calls.sum(axis=1).max() for calls in self.target.call_losses())
        return RiskRule(scores, keeping, discarding)

    def _fit_gates(self, events: Events) -> GateRule:
        target = self.target
        return fit_gates(
            events.values,
            events.labels,
            target.wanted,
            max_gates=self.max_gates,
            rectangles=self.rectangles,
            sizes=events.totals.sum(axis=0).astype(np.float64),
            max_leak=target.max_leak,
            min_yield=target.min_yield,
            leak_per_yield=target.leak_per_yield,
            costs=None if target.priors is None else target.losses,
            seed=self.seed,
        )
