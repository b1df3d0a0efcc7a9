"""Gate each training sample with a model that never saw it, and choose the recipe that does that best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import unknown
from cytorule.labelled.folds import assign_folds
from cytorule.numerics.alignment import Correction
from cytorule.populations.gated.examples import Examples
from cytorule.populations.methods.adaptation import TRAINING_DRAW, Registered, draw_of, register
from cytorule.populations.methods.agreement import Agreement, confusion
from cytorule.populations.methods.training import Recipe, fit_gater
from cytorule.preprocessing.scales import Scale

METHODS = ("auto", "lda", "qda", "flexible")
TRIED = ("lda", "flexible")  # by "auto"
# Of each fold's training events, this share is kept back. It shows how well the model does on samples that it knows.
SPARED = 0.1
MOST_FOLDS = 3  # each costs a fit of every choice in the hierarchy, for every recipe


@dataclass(frozen=True)
class Validation:
    """The recipe to use, and how the whole procedure did on cells that it had not seen.

    Attributes
    ----------
    tried
        The held-out macro F1 of each recipe.
    named, unassigned
        The held-out answer for each example. Each fold used the recipe that did best in the other folds.
    held_out, familiar
        The agreement of that answer, and that on spared cells of the samples that a fold was fitted to.
    by_sample
        Whether whole samples were left out. If not, the figures say nothing of a new sample.
    confusion
        As from `agreement.confusion`.
    """

    recipe: Recipe
    tried: dict[Recipe, float]
    named: Mask
    unassigned: Mask
    held_out: Agreement
    familiar: Agreement
    by_sample: bool
    folds: int
    confusion: Floats


@dataclass(frozen=True)
class _Fold:
    """What every recipe shares in one fold.

    Attributes
    ----------
    left_out, spared
        Which examples are tested, and which of the others are kept back.
    registered
        The others, aligned without those that are tested.
    corrections
        For each tested sample, its rows among the tested events, and its drift.
    """

    left_out: Mask
    spared: Mask
    registered: Registered
    corrections: list[tuple[Ints, Correction]]
    unassigned: Mask


@dataclass(frozen=True)
class _Answer:
    """Populations by events, under one recipe: for a fold's own events, and for the spared ones of the others."""

    tested: Mask
    spared: Mask
    agreement: Agreement  # on its own events


def recipes(method: str, sample_count: int) -> list[Recipe]:
    """Return the recipes to choose among, the preferred first. One sample cannot show that gates stay put."""
    if method not in METHODS:
        raise unknown("method", method, METHODS, parameter="method")
    habits = (True, False) if sample_count > 1 else (True,)
    return [Recipe(each, follow) for each in (TRIED if method == "auto" else [method]) for follow in habits]


def validate(
    examples: Examples, method: str, scales: Sequence[Scale] | None, seed: int, client: Any = None
) -> Validation:
    """Return the cross-validation of every recipe for `method`. The folds may run on a Dask `client`."""
    rng = np.random.default_rng(seed)
    candidates = recipes(method, len(examples.samples))
    fold_of, by_sample = _assign(examples, rng)
    spared = rng.random(len(fold_of)) < SPARED
    prepare = partial(_prepare_fold, examples, scales, seed, spared)
    left_out = [fold_of == number for number in np.unique(fold_of)]
    folds = parallel.run(prepare, left_out, client=client, label="Aligning")
    # The slower recipes come last among the candidates. Starting with them keeps every worker busy to the end.
    trials = [
        (index, alike)
        for each in dict.fromkeys(recipe.method for recipe in reversed(candidates))
        for index, fold in enumerate(folds)
        for alike in _sharing_a_fit([recipe for recipe in candidates if recipe.method == each], fold)
    ]
    tasks = [(folds[index], alike) for index, alike in trials]
    found = parallel.run(partial(_try_recipes, examples, seed), tasks, client=client, label="Validating")
    answers = {
        (index, recipe): answer
        for (index, alike), own in zip(trials, found, strict=True)
        for recipe, answer in zip(alike, own, strict=True)
    }

    def score(recipe: Recipe, without: int | None = None) -> float:
        parts = [answers[index, recipe].agreement for index in range(len(folds)) if index != without]
        return float(np.nan_to_num(sum(parts[1:], parts[0]).macro_f1))

    answer, familiar = np.zeros_like(examples.members), np.zeros_like(examples.members)
    unassigned = np.zeros(len(fold_of), np.bool_)
    for index, fold in enumerate(folds):
        chosen = answers[index, max(candidates, key=partial(score, without=index))]
        answer[:, fold.left_out], familiar[:, fold.spared] = chosen.tested, chosen.spared
        unassigned[fold.left_out] = fold.unassigned
    tried = {recipe: score(recipe) for recipe in candidates}
    return Validation(
        recipe=max(tried, key=tried.__getitem__),
        tried=tried,
        named=answer,
        unassigned=unassigned,
        held_out=Agreement.of(examples, answer),
        familiar=Agreement.of(examples, familiar, spared),
        by_sample=by_sample,
        folds=len(folds),
        confusion=confusion(examples, answer, unassigned),
    )


def _assign(examples: Examples, rng: np.random.Generator) -> tuple[Ints, bool]:
    """Return each event's fold, and whether the folds are of whole donors."""
    events = examples.events
    folds = assign_folds(events, rng, MOST_FOLDS)
    of_donor = folds.of_sample[events.groups]
    # A population that only one donor has is then never found, as it might not be in a new sample.
    if not examples.pure and of_donor.min() < of_donor.max():
        return of_donor, True
    return folds.of_event, bool(folds.by_sample.all())


def _prepare_fold(
    examples: Examples, scales: Sequence[Scale] | None, seed: int, spared: Mask, left_out: Mask
) -> _Fold:
    # One round saves time, and errs on the low side.
    registered = register(examples.take(~left_out), scales, seed, rounds=1)
    tested, following = examples.take(left_out), registered.adaptation(gates_follow=True)
    corrections, unassigned = [], np.zeros(len(tested.events), np.bool_)
    for rows in tested.rows_by_sample().values():
        values = tested.events.values[rows]
        adapted = following.adapt(draw_of(values, TRAINING_DRAW))
        unassigned[rows] = following.is_unlike(adapted.whole.apply(values), adapted)
        corrections.append((rows, adapted.whole))
    return _Fold(left_out, spared & ~left_out, registered, corrections, unassigned)


def _sharing_a_fit(habits: list[Recipe], fold: _Fold) -> list[list[Recipe]]:
    """Group the recipes of one method. If no training sample moved, they all learn the same classifiers."""
    return [[recipe] for recipe in habits] if fold.registered.moved else [habits]


def _try_recipes(examples: Examples, seed: int, task: tuple[_Fold, list[Recipe]]) -> list[_Answer]:
    """Return a fold's answer under each of some recipes that share one fit."""
    fold, alike = task
    registered, kept_back = fold.registered, fold.spared[~fold.left_out]
    gater = fit_gater(
        examples.take(~fold.left_out & ~fold.spared), registered.take(~kept_back), alike[0], seed
    )
    spared = registered.values[kept_back] if alike[0].gates_follow else examples.events.values[fold.spared]
    familiar = gater.members(spared, np.ones(len(spared), np.bool_))
    answers, tested = [], examples.take(fold.left_out)
    for recipe in alike:
        adaptation = registered.adaptation(gates_follow=recipe.gates_follow)
        named = np.zeros_like(tested.members)
        for rows, correction in fold.corrections:
            corrected = adaptation.tolerating(correction).used.apply(tested.events.values[rows])
            named[:, rows] = gater.members(corrected, ~fold.unassigned[rows])
        answers.append(_Answer(named, familiar, Agreement.of(tested, named)))
    return answers
