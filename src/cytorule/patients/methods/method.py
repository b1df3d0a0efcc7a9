"""A choice of method, which learns a rule and its decision from a matrix of features."""

from dataclasses import dataclass, field

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.errors import unknown
from cytorule.patients import rules
from cytorule.patients.decision import Decision
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.methods.calibration import fit_decision
from cytorule.patients.methods.lasso import Lasso
from cytorule.patients.methods.referenced import fit_referenced
from cytorule.patients.methods.shares import fit_with_shares
from cytorule.patients.rules import Rule

METHODS = ("auto", "lasso")
INNER_FOLDS = 5


@dataclass(frozen=True)
class Method:
    """`name` is "auto" for the default method, or "lasso", which alone uses the settings in `lasso`."""

    name: str = "auto"
    lasso: Lasso = field(default_factory=Lasso)
    aim: Aim = field(default_factory=Aim)

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise unknown("method", self.name, METHODS, parameter="method")

    def fit_rule(self, values: Floats, labels: Labels, seed: int, is_share: Mask | None = None) -> Rule:
        """Return a rule whose score is 0 where a class and the rest, if equally common, are equally likely.

        `is_share` says which columns of `values` are shares of cells in gates and clusters, if any are.
        """
        if self.name == "lasso":
            return self.lasso.fit_rule(values, labels, seed)
        if is_share is not None and is_share.any():
            return fit_with_shares(values, labels, is_share)
        return fit_referenced(values, labels)

    def fit(
        self, values: Floats, labels: Labels, seed: int, is_share: Mask | None = None
    ) -> tuple[Rule, Decision]:
        """Return a rule, and the probabilities and cutoff that an inner cross-validation gives it."""
        log_odds = self.name == "lasso" and len(labels.classes) == 2
        subjects = labels.subject_counts()
        # With two subjects a class, an inner fold would train on one control. Its scores would be on another
        # scale than the final rule's, and would calibrate worse than the prior alone.
        calibrates = not log_odds and subjects.max() > 2
        sets_threshold = self.aim.min_sensitivity is not None
        inner_scores = None
        if (calibrates or sets_threshold) and subjects.min() > 1:
            inner_scores = self._inner_scores(values, labels, seed, is_share)
        decision = fit_decision(labels, self.aim, inner_scores, log_odds=log_odds)
        return self.fit_rule(values, labels, seed, is_share), decision

    def _inner_scores(self, values: Floats, labels: Labels, seed: int, is_share: Mask | None) -> Floats:
        """Return samples by classes, each sample being scored by a rule that did not see its subject."""
        scores = np.empty((len(labels), len(labels.classes)))
        for split in labels.splits(INNER_FOLDS, np.random.default_rng(seed)):
            rule = self.fit_rule(values[split.train], labels.take(split.train), seed, is_share)
            scores[split.test] = rules.scores(rule, values[split.test])
        return scores
