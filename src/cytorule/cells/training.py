"""From labelled events to a rule and its decision.

The cells are divided once. The training cells fit the rule, and are cross-validated to choose a method and to
measure it. The others are reserved, for one of two uses by class: those of a bounded class are the calibration
set, which sets the cutoff, and those of any other class are test cells, which measure the saved rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Mask
from cytorule.cells.calibration_set import choose_calibration_set
from cytorule.cells.cutoff import decide
from cytorule.cells.decision import Decision
from cytorule.cells.methods.comparison import Trial, best_method, cross_validate
from cytorule.cells.methods.fitter import METHODS, Fitted, Fitter
from cytorule.cells.targets import Target
from cytorule.classifiers.fitting import CLASSIFIERS, QUICK_METHODS
from cytorule.errors import CytoruleError, unknown
from cytorule.face import option
from cytorule.labelled.events import Events
from cytorule.labelled.folds import EVENT_FOLDS, Folds, assign_folds
from cytorule.numerics.discriminant import Moments

# With fewer training cells than this, "auto" does not try "flexible", whose trees and network need many.
FLEXIBLE_FROM = 500
TEST_ONE_IN = 5  # a class that gives test cells gives one cell in this many


@dataclass(frozen=True)
class Learnt:
    """A rule and its decision, with the cells and the cross-validation behind them."""

    method: str
    fitted: Fitted
    decision: Decision
    training: Events
    streamed: Moments | None  # of training events that are not held in memory
    reserved: Events  # the calibration set and the test cells
    folds: Folds  # of `training`
    trials: Mapping[str, Trial]  # by method


def learn(events: Events, method: str, fitter: Fitter, *, streamed: Moments | None, tested: Mask) -> Learnt:
    """Return a cross-validated rule and its decision, or refuse a target that the cells cannot support.

    `tested` marks the classes that are to give test cells, unless they give a calibration set.
    """
    target, rng = fitter.target, np.random.default_rng(fitter.seed)
    _check_method(method, fitter)
    training, reserved = _divide(events, target, tested, rng)
    folds = assign_folds(training, rng)
    chosen, fitted, trials = _fit_best(training, folds, _methods_to_try(method, training), fitter, streamed)
    decision = _decision(fitted, target, reserved)
    return Learnt(chosen, fitted, decision, training, streamed, reserved, folds, trials)


def learn_without_testing(events: Events, method: str, fitter: Fitter) -> tuple[str, Fitted, Decision]:
    """Return the method used, its fit and its decision. Only "auto" cross-validates, to choose a method."""
    target, rng = fitter.target, np.random.default_rng(fitter.seed)
    _check_method(method, fitter)
    training, calibration = _divide(events, target, np.zeros_like(target.wanted), rng)
    methods = _methods_to_try(method, training)
    if len(methods) > 1 and training.counts().min() >= EVENT_FOLDS:
        chosen, fitted, _ = _fit_best(training, assign_folds(training, rng), methods, fitter)
    else:
        chosen, fitted = methods[0], fitter.fit(methods[0], training)
    return chosen, fitted, _decision(fitted, target, calibration)


def _fit_best(
    training: Events, folds: Folds, methods: tuple[str, ...], fitter: Fitter, streamed: Moments | None = None
) -> tuple[str, Fitted, dict[str, Trial]]:
    """Return the method that cross-validates best, its fit to all the training cells, and every trial."""
    trials = cross_validate(training, folds, methods, fitter, full_fit=True, streamed=streamed)
    scores = {method: trial.scores for method, trial in trials.items()}
    chosen = best_method(fitter.target, scores, training.labels)
    fitted = trials[chosen].full_fit
    assert fitted is not None
    return chosen, fitted, trials


def _check_method(method: str, fitter: Fitter) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS, parameter="method")
    if fitter.rectangles and method != "gates":
        raise CytoruleError(
            f"{option('rectangles', True)} goes with {option('method', 'gates')}. Give that, or leave it out.",
            code="conflicting_options",
            parameter="rectangles",
        )


def _methods_to_try(method: str, training: Events) -> tuple[str, ...]:
    if method != "auto":
        return (method,)
    return CLASSIFIERS if len(training) >= FLEXIBLE_FROM else QUICK_METHODS


def _divide(events: Events, target: Target, tested: Mask, rng: np.random.Generator) -> tuple[Events, Events]:
    """Return the training cells and the reserved cells."""
    if not target.is_guaranteed and not tested.any():
        return events, events.take(np.empty(0, np.int64))
    reserved = choose_calibration_set(events, target)
    for stratum in events.strata(tested & ~target.bounded):
        reserved[rng.choice(stratum.rows, len(stratum.rows) // TEST_ONE_IN, replace=False)] = True
    training = events.take(~reserved)
    for name, total, left in zip(events.classes, events.counts(), training.counts(), strict=True):
        if total < 2 or left < min(EVENT_FOLDS, total):
            raise CytoruleError(
                f"{total} {name} cells are too few to fit a rule and set its cutoff. Record more.",
                code="too_few_cells",
            )
    return training, events.take(reserved)


def _decision(fitted: Fitted, target: Target, reserved: Events) -> Decision:
    if not target.is_guaranteed:
        return Decision(fitted.default_cutoff)
    return decide(target, fitted.rule.score(reserved.values), reserved)
