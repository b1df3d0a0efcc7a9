"""The method of Hassan et al. (2015): logistic regression on z-scored features, with a lasso penalty."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.errors import CytoruleError, unknown
from cytorule.face import option
from cytorule.numerics.lasso.selection import CRITERIA, Candidates, Selection
from cytorule.patients.labels import Labels
from cytorule.patients.rules import LassoRule

CRITERION_TITLES = {
    "bee": "BEE",
    "bee-general": "BEE (general)",
    "cv": "CV",
    "loo": "Leave-one-out",
    "bic": "BIC",
    "ebic": "EBIC",
}


@dataclass(frozen=True)
class Lasso:
    """The lasso's settings. Each field is the parameter of `patients.fit` that has the same name."""

    select: str = "bee"
    alpha: float = 1.0
    cv_folds: int = 10
    cv_repeats: int = 1

    def __post_init__(self) -> None:
        if self.select not in CRITERIA:
            raise unknown("criterion", self.select, CRITERIA, parameter="select")
        if not 0 < self.alpha <= 1:
            message = f"{option('alpha')} is {self.alpha}, and must be above 0 and at most 1 (the lasso)."
            raise CytoruleError(message, code="invalid_option", parameter="alpha")
        if self.cv_folds < 2 or self.cv_repeats < 1:
            raise CytoruleError(
                f"Cross-validation needs at least 2 folds and 1 repeat, not {self.cv_folds} and {self.cv_repeats}.",
                code="invalid_option",
                parameter="cv_folds" if self.cv_folds < 2 else "cv_repeats",
            )

    def paths_per_fit(self, samples: int) -> int:
        """Return about how many times one fit works through the penalties, as a measure of its cost."""
        if self.select == "cv":
            return self.cv_folds * self.cv_repeats
        return samples if self.select == "loo" else 1

    def assign_folds(self, labels: Labels, seed: int | Sequence[int]) -> list[Ints]:
        """Return each sample's fold, once per repeat. Unless the criterion is "cv", each subject is a fold."""
        if self.select != "cv":
            return [labels.subject_of]
        rng = np.random.default_rng(seed)
        return [labels.folds(self.cv_folds, rng) for _ in range(self.cv_repeats)]

    def candidates(self, values: Floats, labels: Labels) -> Candidates:
        """Return a model for each penalty, which sets the last of two classes against the first."""
        return Candidates.fit(values, labels.class_of == 1, self.alpha)

    def choose(self, candidates: Candidates, labels: Labels, seed: int | Sequence[int]) -> Selection:
        """Return the candidate that the criterion prefers."""
        return candidates.choose(self.select, self.assign_folds(labels, seed))

    def fit_rule(self, values: Floats, labels: Labels, seed: int) -> LassoRule:
        """Return a rule whose scores are log odds, as if each class and the rest were equally common."""
        targets = labels.targets()
        features = values.shape[1]
        centre, gain = np.zeros(features), np.zeros(features)
        weights, intercepts = np.zeros((len(targets), features)), np.zeros(len(targets))
        for row, target in enumerate(targets):
            if target.all() or not target.any():  # a fold can lack a class, whose score then stays 0
                continue
            two_classes = labels.against_rest(target)
            chosen = self.choose(self.candidates(values, two_classes), two_classes, seed)
            centre, gain = chosen.centre, 1 / chosen.scale
            weights[row] = chosen.coefficients
            intercepts[row] = chosen.intercept - np.log(target.sum() / (~target).sum())
        return LassoRule(centre, gain, weights, intercepts)
