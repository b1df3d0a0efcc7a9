"""Refit the two linear rules to mixtures drawn from labelled cells (Hokanson, Rosenblatt and Leary 1999)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.labelled.events import Events
from cytorule.numerics import discriminant, roc
from cytorule.numerics.logistic import regression

# This share of each class is chosen anew in each replicate. The others are the pool that mixtures draw on.
TEST_SHARE = 0.3

RULES = ("discriminant", "logistic")
DISCRIMINANT, LOGISTIC = 0, 1  # indices into RULES
EQUAL_PRIORS = 0  # the index of the first scenario: the discriminant at equal priors


def scenario_names(cost: float) -> tuple[str, ...]:
    """Return the scenarios, each a rule with a cutoff. The first three are the discriminant's."""
    return (
        "equal priors",
        "frequency priors",
        f"frequency priors, {cost:g}:1 cost",
        "logistic, frequency priors",
        "logistic, equal priors",
    )


@dataclass(frozen=True)
class Refits:
    """The rules fitted to one kind of mixture. The first axis of every array runs over the replicates.

    `values @ coefficients + intercept` is the log odds of wanted to unwanted: at equal priors for the
    discriminant, and at the mixture's frequencies for logistic regression.
    """

    coefficients: Floats  # replicates by rules by channels
    intercepts: Floats  # replicates by rules
    distances: Floats  # the squared Mahalanobis distance, D², from wanted to unwanted cells
    errors: Floats  # replicates by scenarios by classes: the share of test cells that went the wrong way
    areas: Floats  # replicates by rules: the AUC on test cells
    separated: Mask  # the classes were separated, so the logistic fit is Firth's

    @staticmethod
    def joined(parts: Sequence["Refits"]) -> "Refits":
        """Return the replicates of all the parts together."""
        names = [field.name for field in fields(Refits)]
        return Refits(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


@dataclass(frozen=True)
class Plan:
    """What every replicate does."""

    events: Events
    excluded: Mask  # saturated events, which are tested but never drawn
    wanted: Mask  # by class
    rare: Mask  # by class: the rarer side of the mixture, which is either the wanted or the unwanted one
    sizes: Ints  # by class: the cells of the main mixture
    rare_cells: list[int]  # for each further mixture, the cells of the rare side
    cost: float  # of an error on the rare side, where one on the other side costs 1
    seed: int


def replicate(plan: Plan, number: int) -> list[Refits]:
    """Return one replicate of the main mixture, then one for each number of rare cells."""
    events, rng = plan.events, np.random.default_rng([plan.seed, number])
    pools, test_rows = [], []
    for label in range(len(events.classes)):
        rows = rng.permutation(np.flatnonzero(events.labels == label))
        tested, pool = np.split(rows, [round(TEST_SHARE * len(rows))])
        test_rows.append(tested)
        pools.append(pool[~plan.excluded[pool]])
    test = events.take(np.concatenate(test_rows))

    rare_sizes = np.where(plan.rare, plan.sizes, 0)
    mixtures = [plan.sizes]
    for count in plan.rare_cells:
        mixtures.append(
            np.where(plan.rare, rng.multinomial(count, rare_sizes / rare_sizes.sum()), plan.sizes)
        )
    refits = []
    for sizes in mixtures:
        drawn = [rng.choice(pool, size) for pool, size in zip(pools, sizes, strict=True)]
        refits.append(_refit(plan, events.take(np.concatenate(drawn)), test))
    return refits


def _refit(plan: Plan, mixture: Events, test: Events) -> Refits:
    """Fit wanted (group 1) against unwanted cells (group 0), and return that one replicate."""
    groups = plan.wanted[mixture.labels]
    moments = discriminant.moments(mixture.values, groups, 2)
    lda, logistic = discriminant.linear(moments), regression.fit(mixture.values, groups)
    slopes = np.array([lda.coefficients[1], logistic.coefficients[1]])
    intercepts = np.array([lda.intercepts[1], logistic.intercepts[1]])
    scores = slopes @ test.values.T + intercepts[:, None]

    log_frequency = math.log(moments.counts[0] / moments.counts[1])
    # The cost moves the cutoff away from the rare side: down if that is the wanted one.
    log_cost = -math.log(plan.cost) if plan.wanted[plan.rare].all() else math.log(plan.cost)
    kept_by_scenario = [
        scores[DISCRIMINANT] > 0,
        scores[DISCRIMINANT] > log_frequency,
        scores[DISCRIMINANT] > log_frequency + log_cost,
        scores[LOGISTIC] > 0,
        scores[LOGISTIC] > -log_frequency,
    ]
    wanted = plan.wanted[test.labels]
    errors = [np.bincount(test.labels, kept != wanted) / test.counts() for kept in kept_by_scenario]
    return Refits(
        coefficients=np.array([slopes]),
        intercepts=np.array([intercepts]),
        distances=np.array([lda.distances[0, 1]]),
        errors=np.array([errors]),
        areas=np.array([[roc.auc(rule_scores, wanted) for rule_scores in scores]]),
        separated=np.array([logistic.separated]),
    )
