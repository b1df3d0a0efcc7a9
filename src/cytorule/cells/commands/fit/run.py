"""`cells fit`: from labelled files to a model and an honest account of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cytorule.cells import reference as mixture
from cytorule.cells.commands.fit import held_out
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.decision import Decision, Guarantee
from cytorule.cells.methods.fitter import Fitter
from cytorule.cells.model import CellModel
from cytorule.cells.targets import Costs, Target, cells_needed, make_target, require_share
from cytorule.cells.training import Learnt, learn
from cytorule.errors import CytoruleError
from cytorule.labelled import loading as labels
from cytorule.labelled.events import Events, cells_of
from cytorule.result import Provenance
from cytorule.wording import percent

FEWEST_CELLS = 10  # of a class
# The folds' rules can differ from the saved one for these methods, so a class this large spares it controls.
CONTROLS_FROM = {"auto": 10_000, "flexible": 10_000, "gates": 500}


def fit(
    *,
    method: str = "auto",
    max_leak: float | Mapping[str, float] | None = None,
    min_yield: float | None = None,
    min_purity: float | None = None,
    prevalence: float | None = None,
    confidence: float = 0.95,
    priors: Mapping[str, float] | None = None,
    costs: Costs | None = None,
    allow_small: bool = False,
    max_gates: int = 5,
    panel: bool = False,
    seed: int = 0,
    **cells: Any,
) -> CellFit:
    """Return a rule that keeps the wanted cells, with its held-out yield and leak.

    Parameters
    ----------
    **cells
        `keep`, and either `classes={"marrow": "marrow.fcs", ...}` or `data` with `label` or `gates`; also
        `group`, `parent`, `channels` and the other options of `cytorule.cells.labels.load`.
    method
        "lda", "qda", "logistic", "flexible", "gates", or "auto" for the best of the first four.
    max_leak
        The largest share of each unwanted class to keep, or a share by class ("*" for those not named).
    min_yield
        The smallest share of each wanted class to keep.
    min_purity, prevalence
        The smallest share of kept cells that are wanted, when `prevalence` of all cells are unwanted.
    confidence
        That the target holds for further cells from the same samples.
    priors, costs
        In place of a target: each class's share, and the cost of getting it wrong. A cost keyed by
        (true, called) is one entry of a cost matrix.
    allow_small
        Go on when some samples have too few cells for `max_leak` or `min_yield`. They get no guarantee.
    panel
        Drop channels with the rule's own method even if it is flexible or gates, which is slow.
    """
    aims: dict[str, Any] = {
        "max_leak": max_leak,
        "min_yield": min_yield,
        "min_purity": min_purity,
        "prevalence": prevalence,
        "confidence": confidence,
        "priors": priors,
        "costs": costs,
        "allow_small": allow_small,
    }
    labelled = labels.load(**cells, seed=seed, at_least=_cells_to_hold(max_leak, min_yield, confidence))
    events = labelled.events
    fitter = Fitter(make_target(events.classes, events.wanted, **aims), max_gates, seed)
    for name, count in zip(events.classes, events.counts(), strict=True):
        if count < FEWEST_CELLS:
            raise CytoruleError(
                f"There are only {count} {cells_of([name])}, and fitting and testing a rule takes at least "
                f"{FEWEST_CELLS} of each class. Record more, or merge that class with another."
            )
    controls = events.counts() >= CONTROLS_FROM.get(method, np.inf)
    learnt = learn(events, method, fitter, rest=labelled.rest, controls=controls)
    folds = held_out.of_folds(learnt, fitter.target)
    model = CellModel(
        method=learnt.method,
        classes=events.classes,
        keep=tuple(name for name, wanted in zip(events.classes, events.wanted, strict=True) if wanted),
        decision=Decision(learnt.cutoff.value, _guarantee(fitter.target, learnt)),
        preprocessing=labelled.preprocessing,
        rule=learnt.fitted.rule,
        reference=_reference(learnt, folds),
        parent=labelled.parent,
    )
    _refuse_empty_sort(learnt, fitter.target)
    settings = {**labelled.settings, "method": method, **aims, "max_gates": max_gates, "panel": panel}
    provenance = Provenance(settings, labelled.inputs, seed)
    measured = held_out.with_saved_rule(folds, learnt, fitter.target)
    return CellFit(model, measured, learnt, fitter, labelled.notes, provenance)


def _cells_to_hold(
    max_leak: float | Mapping[str, float] | None, min_yield: float | None, confidence: float
) -> int:
    """A very small share of errors can need more cells than are usually held in memory."""
    limits = max_leak.values() if isinstance(max_leak, Mapping) else [max_leak]
    shares = [require_share(limit, "--max-leak") for limit in limits if limit is not None]
    shares += [] if min_yield is None else [1 - require_share(min_yield, "--min-yield")]
    risk = 1 - require_share(confidence, "--confidence")
    return max((2 * cells_needed(share, risk) for share in shares), default=0)


def _guarantee(target: Target, learnt: Learnt) -> Guarantee | None:
    if not target.bounded.any():
        return None
    classes, limits = learnt.training.classes, target.max_leak
    holding = np.count_nonzero(learnt.training.totals @ target.bounded)
    return Guarantee(
        confidence=float(target.confidence),
        samples=int(holding) - len({sample for _, sample in learnt.cutoff.small}),
        bounds={classes[label]: bound for label, bound in learnt.cutoff.bounds.items()},
        max_leak=None if limits is None else {classes[k]: float(limits[k]) for k in learnt.cutoff.bounds},
        min_yield=target.min_yield,
        min_purity=target.min_purity,
        prevalence=target.prevalence if target.min_purity else None,
    )


def _reference(learnt: Learnt, crossed: held_out.HeldOut) -> mixture.Reference:
    """Describe each class by the saved rule's scores of cells set aside, or else by the folds' scores."""
    training, aside = learnt.training, learnt.aside
    folds = crossed.scores if learnt.method == "gates" else crossed.unshifted
    folds = np.where(aside.counts()[training.labels] > 0, np.nan, folds)
    both: tuple[Events, Events] = training, aside
    return mixture.reference(
        np.concatenate([part.values for part in both]),
        np.concatenate([part.labels for part in both]),
        np.concatenate([folds, learnt.fitted.rule.score(aside.values)]),
        wanted=training.wanted,
        cutoff=learnt.cutoff.value,
        samples=np.concatenate([part.groups for part in both]),
    )


def _refuse_empty_sort(learnt: Learnt, target: Target) -> None:
    """A leak limit is no achievement if it is met by keeping nothing."""
    if target.max_leak is None:
        return
    good = learnt.training.values[target.wanted[learnt.training.labels]]
    scores = learnt.fitted.rule.score(good[:: len(good) // 20_000 + 1])
    if scores.max() <= learnt.cutoff.value:
        raise CytoruleError(
            f"At a leak of {percent(target.max_leak.min())} the {learnt.method} rule keeps none of the wanted "
            "cells, because unwanted cells score as high, and more cells would not help. "
            "Add markers, try another --method, or allow more leak."
        )
