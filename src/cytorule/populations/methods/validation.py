"""Gate each training sample with a model that never saw it, and choose the recipe that does that best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask
from cytorule.errors import unknown
from cytorule.labelled.folds import assign_folds
from cytorule.populations.gated.examples import Examples
from cytorule.populations.methods.adaptation import TRAINING_DRAW, draw_of, register
from cytorule.populations.methods.agreement import Agreement, confusion
from cytorule.populations.methods.gater import Gater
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
    """By recipe, populations by events: first the fold's own events, and then the spared ones of the others."""

    tested: dict[Recipe, Mask]
    spared: dict[Recipe, Mask]
    unassigned: Mask


def recipes(method: str, sample_count: int) -> list[Recipe]:
    """Return the recipes to choose among, the preferred first. One sample cannot show that gates stay put."""
    if method not in METHODS:
        raise unknown("method", method, METHODS, parameter="method")
    habits = (True, False) if sample_count > 1 else (True,)
    return [Recipe(each, follow) for each in (TRIED if method == "auto" else [method]) for follow in habits]


def validate(examples: Examples, method: str, scales: Sequence[Scale] | None, seed: int) -> Validation:
    """Return the cross-validation of every recipe for `method`."""
    rng = np.random.default_rng(seed)
    candidates = recipes(method, len(examples.samples))
    fold_of, by_sample = _assign(examples, rng)
    spared = rng.random(len(fold_of)) < SPARED
    numbers = np.unique(fold_of).tolist()
    test = partial(_test_fold, examples, candidates, scales, seed, spared)
    folds = parallel.run(test, [fold_of == number for number in numbers], label="Validating")

    named = {recipe: np.zeros_like(examples.members) for recipe in candidates}
    unassigned = np.zeros(len(fold_of), np.bool_)
    for number, fold in zip(numbers, folds, strict=True):
        unassigned[fold_of == number] = fold.unassigned
        for recipe in candidates:
            named[recipe][:, fold_of == number] = fold.tested[recipe]

    def score(recipe: Recipe, tested: Mask | None = None) -> float:
        return float(np.nan_to_num(Agreement.of(examples, named[recipe], tested).macro_f1))

    answer, familiar = np.zeros_like(examples.members), np.zeros_like(examples.members)
    for number, fold in zip(numbers, folds, strict=True):
        recipe = max(candidates, key=partial(score, tested=fold_of != number))
        answer[:, fold_of == number] = fold.tested[recipe]
        familiar[:, spared & (fold_of != number)] = fold.spared[recipe]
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


def _test_fold(
    examples: Examples,
    candidates: Sequence[Recipe],
    scales: Sequence[Scale] | None,
    seed: int,
    spared: Mask,
    left_out: Mask,
) -> _Fold:
    fitted, tested = examples.take(~left_out), examples.take(left_out)
    registered = register(fitted, scales, seed, rounds=1)  # to save time, which errs on the low side
    kept_back = spared[~left_out]
    learnt_from = fitted.take(~kept_back), registered.take(~kept_back)
    gaters: dict[Recipe, Gater] = {}
    for recipe in candidates:
        twin = gaters.get(Recipe(recipe.method, gates_follow=True))
        if (
            twin is not None and registered.values is fitted.events.values
        ):  # no sample moved, so the fit is the same
            gaters[recipe] = replace(twin, adaptation=registered.adaptation(gates_follow=False))
        else:
            gaters[recipe] = fit_gater(*learnt_from, recipe, seed)

    named = {recipe: np.zeros_like(tested.members) for recipe in candidates}
    unassigned = np.zeros(len(tested.events), np.bool_)
    following = registered.adaptation(gates_follow=True)
    for rows in tested.rows_by_sample().values():
        values = tested.events.values[rows]
        adapted = following.adapt(draw_of(values, TRAINING_DRAW))
        unassigned[rows] = following.is_unlike(adapted.whole.apply(values), adapted)
        for recipe, gater in gaters.items():
            corrected = gater.adaptation.tolerating(adapted.whole).used.apply(values)
            named[recipe][:, rows] = gater.members(corrected, ~unassigned[rows])

    everyone = np.ones(np.count_nonzero(kept_back), np.bool_)
    familiar = {
        recipe: gater.members(
            (registered.values if recipe.gates_follow else fitted.events.values)[kept_back], everyone
        )
        for recipe, gater in gaters.items()
    }
    return _Fold(named, familiar, unassigned)
