"""Held-out figures: an outer cross-validation by subject that repeats every learned step.

Scores of all folds and repeats are pooled. Intervals count subjects, never samples or repeats.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints
from cytorule.numerics import binomial, roc
from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.methods.training import Method, Scored, design, fit_rule, targets, train
from cytorule.patients.rules import Decision, Rule

FOLDS = 5
MOST_BATCH_FOLDS = 10
LEVEL = 0.05
Z = 1.959964
# Folds share training samples, so their figures vary more than those of a fixed rule on as many subjects.
# These factors on the variance bring coverage in simulations up to about 95%.
AUC_INFLATION, SHARE_INFLATION = 2.0, 1.5


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    lower: float
    upper: float

    @classmethod
    def share(cls, value: float, subjects: int) -> Self:
        """Return the Clopper–Pearson interval, widened for cross-validation and rounded outwards."""
        worth = subjects / SHARE_INFLATION
        lower, upper = binomial.interval(value * worth, worth)
        return cls(float(value), math.floor(1000 * lower) / 1000, math.ceil(1000 * upper) / 1000)

    @classmethod
    def area(cls, value: float, cases: int, controls: int) -> Self:
        """Return the score interval of Newcombe (2006), widened likewise. It stays wide at an AUC of 1."""
        area, half = np.linspace(0, 1, 10_001), (cases + controls) / 2 - 1
        factor = AUC_INFLATION * (1 + half * ((1 - area) / (2 - area) + area / (1 + area)))
        plausible = area[(area - value) ** 2 <= Z**2 * area * (1 - area) * factor / (cases * controls)]
        return cls(value, float(plausible.min(initial=value)), float(plausible.max(initial=value)))


@dataclass(frozen=True, eq=False)
class Fold:
    """One model of the outer loop."""

    train: Ints
    test: Ints
    rule: Rule
    decision: Decision
    scores: Floats


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every verdict on a sample from a model that never saw its subject; `rows` names the sample of each."""

    labels: Labels
    rows: Ints
    scored: Scored

    @classmethod
    def pooled(cls, labels: Labels, folds: list[Fold]) -> Self:
        parts = [Scored.of(fold.scores, fold.decision) for fold in folds]
        scored = Scored(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.calls for part in parts]),
        )
        return cls(labels, np.concatenate([fold.test for fold in folds]), scored)

    @property
    def y(self) -> Ints:
        return self.labels.y[self.rows]

    @property
    def auc(self) -> Estimate:
        """With more than two classes, the mean of each one's AUC against the rest, and of their limits."""
        areas = [self.class_auc(k) for k in range(len(self.labels.classes))][-len(targets(self.labels)) :]
        return Estimate(*np.mean([(a.value, a.lower, a.upper) for a in areas], axis=0).tolist())

    @property
    def error(self) -> Estimate:
        return Estimate.share(np.mean(self.scored.calls != self.y), len(np.unique(self.labels.subjects)))

    def class_auc(self, k: int) -> Estimate:
        controls, cases = self.labels.against_rest(self.labels.y == k).subject_counts().tolist()
        return Estimate.area(roc.auc(self.scored.scores[:, k], self.y == k), cases, controls)

    def sensitivity(self, k: int) -> Estimate:
        """The share of class k that is called k."""
        return Estimate.share(
            np.mean(self.scored.calls[self.y == k] == k), int(self.labels.subject_counts()[k])
        )

    @property
    def rates(self) -> dict[str, Estimate]:
        """Each class's share of right calls, by its title."""
        return {title: self.sensitivity(k) for k, title in rate_titles(self.labels.classes).items()}

    @property
    def specificity(self) -> Estimate:
        """The share of the other classes' samples that is not called positive."""
        last = len(self.labels.classes) - 1
        others = len(np.unique(self.labels.subjects[self.labels.y != last]))
        return Estimate.share(np.mean(self.scored.calls[self.y != last] != last), others)

    def per_sample(self, values: Floats) -> Floats:
        """Average rows of values over the repeats: samples by columns."""
        totals = np.zeros((len(self.labels.y), values.shape[1]))
        np.add.at(totals, self.rows, values)
        return totals / np.bincount(self.rows)[:, None]

    @property
    def probabilities(self) -> Floats:
        """Samples by classes, averaged over the repeats."""
        return self.per_sample(self.scored.probabilities)

    @property
    def called(self) -> Floats:
        """Samples by classes: the share of repeats that made each call."""
        return self.per_sample(np.eye(len(self.labels.classes))[self.scored.calls])

    @property
    def brier(self) -> tuple[float, float]:
        """The Brier score, and that of always giving the class shares. Lower is better."""
        truth = np.eye(len(self.labels.classes))[self.y]
        guesses = (self.scored.probabilities, truth.mean(axis=0))
        model, shares = (float(((guess - truth) ** 2).sum(axis=1).mean() / 2) for guess in guesses)
        return model, shares

    def calibration(self) -> list[tuple[float, float, float, float, float]]:
        """Return for bands of probability: limits, samples, mean probability and the share that was true."""
        truth = targets(self.labels)[:, self.rows].T
        stated = self.scored.probabilities[:, -truth.shape[1] :]
        edges = (0.0, 0.1, 0.3, 0.7, 0.9, 1.0)
        band = np.digitize(stated, edges[1:-1])
        repeats = len(self.rows) / len(self.labels.y)
        return [
            (edges[b], edges[b + 1], inside.sum() / repeats, stated[inside].mean(), truth[inside].mean())
            for b in range(len(edges) - 1)
            if (inside := band == b).any()
        ]


def rate_titles(classes: tuple[str, ...]) -> dict[int, str]:
    """Return what each class's share of right calls is called, in the order of showing."""
    if len(classes) == 2:
        return {1: f"Sensitivity ({classes[1]})", 0: f"Specificity ({classes[0]})"}
    return {k: f"Sensitivity ({name})" for k, name in enumerate(classes)}


def mean_auc(scores: Floats, labels: Labels) -> float:
    """Return the AUC of scores (samples by classes), averaged over the heads."""
    heads = targets(labels)
    return float(
        np.mean([roc.auc(s, target) for s, target in zip(scores.T[-len(heads) :], heads, strict=True)])
    )


def effort(method: Method, labels: Labels) -> tuple[int, int]:
    """Return the repeats and permutations to make. Large cohorts need fewer, and costly methods get fewer."""
    size = len(labels.y)
    paths = {"cv": method.folding.folds * method.folding.repeats, "loo": size}
    work = size * (paths.get(method.select, 1) if method.name == "lasso" else 1)
    return (10, 199) if work <= 60 else (4, 99) if work <= 200 else (2, 39) if work <= 4000 else (1, 19)


def splits(labels: Labels, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """Return the training and test rows of each fold of one repeat."""
    folds = labels.folds(FOLDS, rng)
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def _fit_fold(
    split: tuple[Ints, Ints], method: Method, data: Measurements, labels: Labels, seed: int
) -> Fold:
    rows, test = split
    X, _ = design(data, labels, rows)
    rule, decision = train(method, X[rows], labels.take(rows), seed)
    return Fold(rows, test, rule, decision, rules.scores(rule, X[test]))


def cross_validate(method: Method, data: Measurements, labels: Labels, repeats: int, seed: int) -> list[Fold]:
    """Return the folds of every repeat, one repeat after another."""
    rng = np.random.default_rng(seed)
    every = [split for _ in range(repeats) for split in splits(labels, rng)]
    task = partial(_fit_fold, method=method, data=data, labels=labels, seed=seed)
    return parallel.run(task, every, label="Cross-validating")


def across_batches(method: Method, data: Measurements, labels: Labels, seed: int) -> HeldOut | None:
    """Score each batch by a model from the others; None without batches, or if one would lack a class."""
    if len(set(data.roster.batches or ())) < 2:
        return None
    groups = np.unique(data.roster.batches or (), return_inverse=True)[1] % MOST_BATCH_FOLDS
    tests = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    every = [(np.flatnonzero(~np.isin(labels.subjects, labels.subjects[test])), test) for test in tests]
    if any(len(np.unique(labels.y[rows])) < len(labels.classes) for rows, _ in every):
        return None
    task = partial(_fit_fold, method=method, data=data, labels=labels, seed=seed)
    return HeldOut.pooled(labels, parallel.run(task, every, label="Checking across batches"))


@dataclass(frozen=True, eq=False)
class Permutations:
    """The outer loop's AUC under shuffled labels, and how often it reached the real one."""

    null_aucs: Floats
    p: float

    @property
    def signal(self) -> bool:
        return self.p <= LEVEL


def _shuffled_auc(number: int, method: Method, data: Measurements, labels: Labels, seed: int) -> float:
    rng = np.random.default_rng([seed, number + 1])
    labels = labels.shuffled(rng)
    scores = np.empty((len(labels.y), len(labels.classes)))
    for rows, test in splits(labels, rng):
        X, _ = design(data, labels, rows)
        scores[test] = rules.scores(fit_rule(method, X[rows], labels.take(rows), seed), X[test])
    return mean_auc(scores, labels)


def permutation_test(
    method: Method, data: Measurements, labels: Labels, auc: float, most: int, seed: int
) -> Permutations:
    """Repeat the outer loop on shuffled labels, stopping once enough have done as well to rule out signal.

    Each shuffle is cross-validated once, so its AUC varies more than the real one, which is averaged over
    repeats. That errs on the side of finding no signal.
    """
    task = partial(_shuffled_auc, method=method, data=data, labels=labels, seed=seed)
    null: list[float] = []
    for numbers in (range(min(20, most)), range(20, most)):
        null += parallel.run(task, numbers, label="Shuffling labels")
        reached = 1 + int((np.array(null) >= auc - 1e-12).sum())
        if reached > LEVEL * (most + 1):
            break
    return Permutations(np.array(null), reached / (len(null) + 1))
