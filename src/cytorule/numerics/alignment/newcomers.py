"""Cells that a correction has squeezed in among the known ones.

Blasts that are bright in a channel where every training cell is negative become likelier if that end of the scale
is folded in, and would then pass for known cells. But no drift opens a gap in the middle of a population. So far
cells that were moved inwards are new if an empty valley parts them from the rest, and the training cells have no
valley where the correction puts it.
"""

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.description import LEAST_GAP, Description
from cytorule.numerics.broken_lines import through_knots

FEWEST_CELLS = 20  # that are far
BINS = 24  # from the middle of the training cells to the far ones
# Valleys are measured by their density, as a share of the lower of the peaks beside them. Smooth components fill those
# of the training cells in part, so a deep one suffices there. Even a shallow one does if the far cells come to lie
# where the sample has no others: they are then a dim population that is stained better today.
EMPTY_VALLEY, DEEP_VALLEY, SHALLOW_VALLEY = 0.05, 0.25, 0.7


def folded_in(description: Description, shares: Floats, correction: Correction, values: Floats) -> Mask:
    """Return which of a sample's uncorrected events are such cells. `shares` are the components' in the sample."""
    folded = np.zeros(len(values), np.bool_)
    for sign in (1, -1):  # the dim end of a channel is the bright end of its mirror image
        means = sign * description.means
        reaches = means.max(axis=0) + LEAST_GAP * description.typical_spreads
        is_far = values > reaches if sign > 0 else values < -reaches
        for j in np.flatnonzero(np.count_nonzero(is_far, axis=0) >= FEWEST_CELLS):
            own, spreads = sign * values[:, j], description.spreads[:, j]
            span = float(np.dot(description.shares, means[:, j])), float(np.quantile(own[is_far[:, j]], 0.9))
            counts, edges = np.histogram(own, BINS, span)
            valley, centres = _last_valley(counts), (edges[1:] + edges[:-1]) / 2
            if not valley.any():
                continue
            beyond = own > centres[valley].mean()
            places = sign * through_knots(sign * centres, correction.today[j], correction.training[j])
            before = np.median(own[beyond])
            after = np.interp(before, centres, places)
            if before < reaches[j] or before - after < description.typical_spreads[j]:
                continue
            described = np.exp(-(((places[:, None] - means[:, j]) / spreads) ** 2) / 2) @ (shares / spreads)
            is_vacant = after > edges[valley.argmax()]
            if _depths(described)[valley].min() > (SHALLOW_VALLEY if is_vacant else DEEP_VALLEY):
                folded |= beyond
    return folded


def _last_valley(counts: Floats) -> Mask:
    """Return the bins of the last empty valley in a histogram."""
    # One more cell in each bin keeps the chance holes in a thin tail from counting.
    is_empty = _depths(counts + 1.0) < EMPTY_VALLEY
    runs = np.cumsum(~is_empty)
    return np.asarray(is_empty & (runs == runs[is_empty].max(initial=-1)))


def _depths(density: Floats) -> Floats:
    """Return the density at each point as a share of the lower of the highest peaks on its two sides."""
    density = np.maximum(density, np.finfo(float).tiny)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return np.asarray(density / peaks)
