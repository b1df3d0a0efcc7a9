"""Populations in a new sample that training did not have.

Cell by cell, such a population often lies no further out than the stray events that every file has. What gives
it away is that many cells lie together where training had next to none.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.numerics.alignment import Description, describe, kernels
from cytorule.numerics.alignment.describing import component_means
from cytorule.numerics.alignment.description import LEAST_GAP

# A cluster is strange if it lies outside the training range, and is this many times as crowded as that place was in
# training. Known populations at a new site can pass either test, but seldom both.
LEAST_CROWDING = 20
FEWEST_CELLS = 20
CORE = 0.75  # crowding is measured where this share of a cluster's cells lie
# This share of the events gets clusters of its own, so that a small population is not missed.
WORST_FITTING = 0.05


@dataclass(frozen=True)
class Strangers:
    """A sample's own clusters, and which of them are strange."""

    clusters: Description
    strange: Mask

    def among(self, values: Floats) -> Mask:
        """Return which corrected events belong to a strange cluster."""
        return self.strange[self.clusters.nearest(values, self.clusters.shares)[0]]


def find_strangers(training: Description, landmarks: Floats, values: Floats) -> Strangers | None:
    """Return the strange clusters among a sample's corrected events, if any. `landmarks` are training events."""
    # About half of a strange cluster's cells would be beyond the gap themselves, and most classes have too few.
    least_share = LEAST_CROWDING * 0.5 / len(landmarks) / CORE
    beyond, enough = _beyond_gap(training, values), len(values) * least_share / 3
    if beyond.sum() < enough:
        return None
    values = training.drifts.pulled_in(values)
    components, distances = training.nearest(values, training.shares)
    labels = training.labels[components]
    labels[distances > np.quantile(distances, 1 - WORST_FITTING)] = training.classes
    suspects = np.flatnonzero(np.bincount(labels[beyond]) >= enough)
    if not any(_beyond_gap(training, means).any() for means in component_means(values, labels, suspects)):
        return None
    clusters = describe(values, labels)

    own, own_distances = clusters.nearest(values, clusters.shares)
    old, old_distances = clusters.nearest(landmarks, clusters.shares)
    strange = np.zeros(len(clusters.means), np.bool_)
    for cluster in np.flatnonzero(_beyond_gap(training, clusters.means)):
        inside = own_distances[own == cluster]
        if len(inside) >= FEWEST_CELLS:
            in_training = np.count_nonzero(old_distances[old == cluster] <= np.quantile(inside, CORE))
            # Half an event stands for none, which a draw of training events cannot prove.
            share_in_training = (in_training + 0.5) / len(landmarks)
            strange[cluster] = CORE * len(inside) / len(values) > LEAST_CROWDING * share_in_training
    return Strangers(clusters, strange) if strange.any() else None


def _beyond_gap(training: Description, points: Floats) -> Mask:
    """Return which points differ from every training component by LEAST_GAP typical SDs in some channel."""
    reaches = LEAST_GAP * training.typical_spreads
    return ~kernels.is_in_a_box(np.ascontiguousarray(points), training.means, reaches)
