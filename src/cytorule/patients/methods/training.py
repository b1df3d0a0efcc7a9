"""Every step that learns from labels, behind one call: the outer loop, the study and the estimator use it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import CytoruleError, unknown
from cytorule.numerics.lasso.selection import CRITERIA
from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.decision import Aim, decide
from cytorule.patients.methods.lasso import TENFOLD, Folding, fit_lasso
from cytorule.patients.methods.referenced import control_class, fit_referenced
from cytorule.patients.rules import Decision, Linear, Rule

METHODS = ("auto", "lasso")
INNER_FOLDS = 5
MOST_CONTROLS = 16  # whose cells the rare features are measured against


@dataclass(frozen=True)
class Method:
    """The lasso alone uses `select` (its criterion for λ), `alpha` (the penalty's L1 share) and `folding`."""

    name: str = "auto"
    select: str = "bee"
    alpha: float = 1.0
    folding: Folding = TENFOLD
    aim: Aim = field(default_factory=Aim)

    @property
    def lasso_options(self) -> dict[str, Any]:
        return {"select": self.select, "alpha": self.alpha, "folding": self.folding}

    def check(self, labels: Labels) -> None:
        """Refuse settings that cannot be used on these samples."""
        if self.name not in METHODS:
            raise unknown("method", self.name, METHODS)
        if self.select not in CRITERIA:
            raise unknown("criterion", self.select, CRITERIA)
        if not 0 < self.alpha <= 1:
            raise CytoruleError(f"--alpha is {self.alpha}, and must be above 0 and at most 1 (the lasso).")
        self.aim.check(labels)


@dataclass(frozen=True, eq=False)
class Scored:
    """Samples by classes. Probabilities are for the training mix; calls follow the method's aim."""

    scores: Floats
    probabilities: Floats
    calls: Ints

    @classmethod
    def of(cls, scores: Floats, decision: Decision) -> "Scored":
        return cls(scores, decision.probabilities(scores, in_training_mix=True), decision.calls(scores))


def design(data: Measurements, labels: Labels, train: Ints) -> tuple[Floats, Ints]:
    """Return all samples' features, and the controls in `train` that the rare ones are measured against."""
    if not data.sketches:
        return data.values, train[:0]
    controls = train[labels.y[train] == control_class(data.values[train], labels.y[train], labels.positive)]
    # One order for all folds, unrelated to the sheet's, lets them share the distances already worked out.
    rank = np.random.default_rng(0).permutation(len(labels.y))
    controls = controls[np.argsort(rank[controls])[:MOST_CONTROLS]]
    rare = [tube.against_own(controls, labels.subjects) for tube in data.sketches]
    return np.hstack([data.values, *rare]), controls


def targets(labels: Labels) -> Mask:
    """Return heads by samples: the positive class alone if there are two, and otherwise each class."""
    each = labels.y == np.arange(len(labels.classes))[:, None]
    return each[1:] if len(each) == 2 else each


def fit_rule(method: Method, X: Floats, labels: Labels, seed: int) -> Rule:
    """Return a rule whose scores are 0 where the classes are equally likely and equally common."""
    if method.name == "auto":
        return fit_referenced(X, targets(labels), labels.y == control_class(X, labels.y, labels.positive))
    heads = targets(labels)
    centre, gain = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    weights, intercepts = np.zeros((len(heads), X.shape[1])), np.zeros(len(heads))
    for head, target in enumerate(heads):
        if target.any() and not target.all():
            fit = fit_lasso(X, labels.against_rest(target), seed=seed, **method.lasso_options)
            centre, gain, weights[head] = fit.centre, 1 / fit.scale, fit.coefficients
            intercepts[head] = fit.intercept - np.log(target.sum() / (~target).sum())
    return Linear(centre, gain, weights, intercepts)


def train(method: Method, X: Floats, labels: Labels, seed: int) -> tuple[Rule, Decision]:
    """Fit a rule, and set its probabilities and cutoff on scores from an inner cross-validation."""
    log_odds = method.name == "lasso" and len(labels.classes) == 2
    inner = None
    counts = labels.subject_counts()
    # Scores from a single control are on another scale, and would calibrate worse than the prior alone.
    calibrated = not log_odds and counts.max() > 2
    if (calibrated or method.aim.min_sensitivity) and counts.min() > 1:
        inner = np.empty((len(X), len(labels.classes)))
        folds = labels.folds(INNER_FOLDS, np.random.default_rng(seed))
        for fold in np.unique(folds):
            rest = np.flatnonzero(folds != fold)
            inner[folds == fold] = rules.scores(
                fit_rule(method, X[rest], labels.take(rest), seed), X[folds == fold]
            )
    return fit_rule(method, X, labels, seed), decide(labels, method.aim, inner, log_odds=log_odds)


def held_out(
    method: Method, data: Measurements, labels: Labels, train_rows: Ints, test_rows: Ints, seed: int = 0
) -> Scored:
    """Learn everything from the samples at `train_rows`, and score those at `test_rows`."""
    X, _ = design(data, labels, train_rows)
    rule, decision = train(method, X[train_rows], labels.take(train_rows), seed)
    return Scored.of(rules.scores(rule, X[test_rows]), decision)
