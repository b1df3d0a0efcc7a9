"""Whether gates that only approximate a rule let more unwanted cells through than the rule does.

A sample cannot tell. At a limit of 0.1%, the cells that would double the leak are a tiny share of those kept, and
nothing marks them as unwanted. So the gates are tried on the unwanted training cells that the model saved.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.cells.model import CellModel

ALLOWANCE = 0.03  # by which the gates' leak may exceed the rule's, as a share of the guaranteed bound

# Few saved cells lie at a strict cutoff, so each is copied with noise. The noise starts at this share of the
# class's spread, and is halved until it raises the rule's own leak to no more than `MOST_BLUR` times the bound.
COPIES = 100
NOISE = 0.25
MOST_BLUR = 1.5
MOST_HALVINGS = 10


@dataclass(frozen=True)
class Unwanted:
    """Made-up cells of one unwanted class, in scaled values, each with its share of the class and its score."""

    values: Floats
    weights: Floats
    scores: Floats
    bound: float  # on the class's leak


def unwanted_cells(model: CellModel) -> list[Unwanted]:
    """Return cells for each class whose leak is guaranteed. A model of format 1 saved none."""
    saved, guarantee = model.reference.cells, model.guarantee
    if saved is None or guarantee is None:
        return []
    rng, classes = np.random.default_rng(0), []
    for label, name in enumerate(model.classes):
        if name in model.keep or name not in guarantee.bounds:
            continue
        rows = np.flatnonzero(saved.classes == label).repeat(COPIES)
        centres, weights = saved.values[rows], saved.weights[rows] / COPIES
        mean = np.average(centres, axis=0, weights=weights)
        spread = np.sqrt(np.average((centres - mean) ** 2, axis=0, weights=weights))
        noise = NOISE * spread * rng.normal(size=centres.shape) * saved.movable[rows]
        for halvings in range(MOST_HALVINGS):
            values = centres + noise / 2**halvings
            scores = model.score(values)
            if weights[scores > model.cutoff].sum() <= MOST_BLUR * guarantee.bounds[name]:
                break
        classes.append(Unwanted(values, weights, scores, guarantee.bounds[name]))
    return classes


def safe_cutoff(
    classes: list[Unwanted], keeps: Callable[[Floats], Mask], *, promised: float, drawn_at: float
) -> float:
    """Return the cutoff at which to draw gates so that they leak no more than the rule does at `promised`.

    `keeps` is the gates as drawn at the cutoff `drawn_at`, which is returned if they will do as they are.
    """
    cutoff = drawn_at
    for cells in classes:
        allowed, leak = cells.weights[cells.scores > promised].sum(), cells.weights[keeps(cells.values)].sum()
        if leak > allowed + ALLOWANCE * cells.bound:
            # Move the boundary inwards by as much as lies between the two leaks.
            order = np.argsort(-cells.scores)
            at_leak, at_allowed = np.interp(
                [leak, allowed], cells.weights[order].cumsum(), cells.scores[order]
            )
            cutoff = max(cutoff, drawn_at + float(at_allowed - at_leak))
    return cutoff
