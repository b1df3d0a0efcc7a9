"""A file beside the training classes, one channel at a time: the check for a model that saved no cells."""

import math
from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.cells.reference import Reference
from cytorule.findings import Finding
from cytorule.numerics.mixtures.prevalence import closest_mixture
from cytorule.wording import listing, percent

KOLMOGOROV_99 = 1.63  # by chance, a sample's cumulative shares stray by more than this over √n once in 100


def compare(
    reference: Reference, markers: Sequence[str], values: Floats, weights: Floats
) -> tuple[Floats, list[Finding]]:
    """Return the class shares of the closest mixture, and a flag if any channel lies far from that mixture.

    `values` are scaled events, each of which stands for `weights` events of the file.
    """
    assert reference.tolerances is not None
    shares_of_file = weights / weights.sum()
    by_channel = zip(values.T, reference.landmarks, strict=True)
    slots = reference.landmarks.shape[1] + 1
    between = [
        np.bincount(np.searchsorted(marks, column), shares_of_file, slots) for column, marks in by_channel
    ]
    below = np.cumsum(between, axis=1, dtype=np.float64)[:, :-1]
    shares = closest_mixture(reference.below.reshape(len(reference.below), -1), below.ravel())
    gaps = np.tensordot(shares, reference.below, 1) - below  # brighter cells leave fewer below a landmark
    displaced = gaps[np.arange(len(gaps)), np.abs(gaps).argmax(axis=1)]
    chance = KOLMOGOROV_99 * math.sqrt((shares_of_file**2).sum() + (shares**2 / reference.sizes).sum())
    moved = [
        j for j in np.argsort(-np.abs(displaced)) if abs(displaced[j]) > reference.tolerances[j] + chance
    ]
    if not moved:
        return shares, []
    shifts = [f"{markers[j]} is {'brighter' if displaced[j] > 0 else 'dimmer'}" for j in moved]
    message = (
        f"looks like no mixture of the training classes: {listing(shifts, 4)} (up to "
        f"{percent(abs(displaced[moved[0]]))} of cells out of place); check gains and staining, and fit the rule again"
    )
    return shares, [Finding("drift", "flag", message, channel=markers[moved[0]])]
