"""Fit a gater to examples."""

from dataclasses import dataclass

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats
from cytorule.classifiers.fitting import fit_classifier
from cytorule.populations.gated.examples import Examples
from cytorule.populations.hierarchy import NONE, Choice
from cytorule.populations.methods.adaptation import Registered
from cytorule.populations.methods.gater import Chooser, Gater

FEWEST_CELLS = 3  # of a population, to learn anything of it


@dataclass(frozen=True)
class Recipe:
    """The kind of classifier, and whether the person's gates follow the cells from sample to sample."""

    method: str
    gates_follow: bool


def fit_gater(examples: Examples, registered: Registered, recipe: Recipe, seed: int) -> Gater:
    """Return the gater for examples whose samples have been registered.

    Gates that follow the cells coincide once the samples are aligned. Gates that stay put coincide as they are.
    """
    values = registered.values if recipe.gates_follow else examples.events.values
    choosers = parallel.run(
        lambda choice: _fit_chooser(examples, values, choice, recipe.method, seed), examples.hierarchy.choices
    )
    return Gater(examples.hierarchy, tuple(choosers), registered.adaptation(gates_follow=recipe.gates_follow))


def _fit_chooser(examples: Examples, values: Floats, choice: Choice, method: str, seed: int) -> Chooser:
    rows, outcomes = examples.outcomes(choice)
    seen, counts = np.unique(outcomes, return_counts=True)
    learnt = seen[counts >= FEWEST_CELLS]
    if len(learnt) < 2:
        return Chooser(learnt if len(learnt) else np.array([NONE]), np.zeros(1), None)
    usable = np.isin(outcomes, learnt)
    rows, labels = rows[usable], np.searchsorted(learnt, outcomes[usable])
    classifier = fit_classifier(
        method,
        choice.read(values, rows),
        labels,
        superclasses=np.arange(len(learnt)),
        saturated=np.zeros(len(rows), np.bool_),  # new files have such events too, and each must be named
        seed=seed,
    )
    sizes = np.ones(len(learnt)) if examples.pure else np.bincount(labels, examples.weights[rows])
    return Chooser(learnt, np.log(sizes / sizes.sum()), classifier.scores)
