"""Cells that a correction has squeezed in among the known ones.

Blasts that are bright in a channel where every training cell is negative become likelier if that end of the scale
is folded in, and would then pass for known cells. But no drift opens a gap in the middle of a population. So far
cells that were moved inwards are new if a clear valley parts them from the rest, and the training cells have no
such valley where the correction puts it.
"""

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.description import LEAST_GAP, Description
from cytorule.numerics.broken_lines import through_knots

FEWEST_CELLS = 20  # that are far
BINS = 24  # from the middle of the training cells to the far ones
# Valleys are measured by their density, as a share of the lower of the peaks beside them. One is clear if it stays
# below this share even when each count errs by two of its standard errors.
CLEAR_VALLEY = 0.5
# The training cells have that valley too if theirs is deep, or up to FILLED times as full, since smooth components
# fill it in part. Even a shallow one does if the far cells come to lie where the sample has no others: they are then a
# dim population that is stained better today.
DEEP_VALLEY, FILLED, SHALLOW_VALLEY = 0.25, 3.0, 0.7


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
            alike = np.clip(FILLED * _depths(counts)[valley].min(), DEEP_VALLEY, SHALLOW_VALLEY)
            if _depths(described)[valley].min() > (SHALLOW_VALLEY if is_vacant else alike):
                folded |= beyond
    return folded


def _last_valley(counts: Floats) -> Mask:
    """Return the bins of the last clear valley in a histogram."""
    roots = np.sqrt(counts)  # whose standard error is a half
    is_low = (roots + 1) ** 2 < CLEAR_VALLEY * _lower_peaks(np.maximum(roots - 1, 0) ** 2)
    runs = np.cumsum(~is_low)
    return np.asarray(is_low & (runs == runs[is_low].max(initial=-1)))


def _depths(density: Floats) -> Floats:
    """Return the density at each point as a share of the lower of the highest peaks on its two sides."""
    density = np.maximum(density, np.finfo(float).tiny)
    return np.asarray(density / _lower_peaks(density))


def _lower_peaks(density: Floats) -> Floats:
    return np.asarray(np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]))
