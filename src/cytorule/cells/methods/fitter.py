"""Fit one method to labelled events, and turn it into a rule whose high scores mean keep."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cytorule.cells.methods.gates import GateRule, fit_gates
from cytorule.cells.metrics import smoothed_metric
from cytorule.cells.model import Rule
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.cells.targets import Target
from cytorule.classifiers.fitting import CLASSIFIERS, fit_classifier
from cytorule.classifiers.scores import ClassScores, LinearScores
from cytorule.labelled.events import Events
from cytorule.numerics.discriminant import Moments
from cytorule.numerics.gate_search.aims import AIM_SHARE

METHODS = ("auto", *CLASSIFIERS, "gates")

# Under a guarantee, gates are searched for once with each of these values of `fit_gates`'s `aim_share`.
GATE_SEARCHES = (AIM_SHARE, AIM_SHARE / 4, AIM_SHARE)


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
        """The search is local, and at a strict target its outcomes differ widely, so the best of a few is taken."""
        target = self.target
        search = partial(
            fit_gates,
            events.values,
            events.labels,
            target.wanted,
            max_gates=self.max_gates,
            sizes=events.totals.sum(axis=0).astype(np.float64),
            max_leak=target.max_leak,
            min_yield=target.min_yield,
            leak_per_yield=target.leak_per_yield,
            costs=None if target.priors is None else target.losses,
        )
        if not target.is_guaranteed:
            return search(seed=self.seed)
        rules = [
            search(aim_share=aim_share, seed=self.seed + 1000 * number)
            for number, aim_share in enumerate(GATE_SEARCHES)
        ]
        return max(rules, key=lambda rule: smoothed_metric(target, rule.score(events.values), events.labels))
