"""The rare features, which see a small abnormal population that a mean would hide.

Each file is reduced once, without labels, to a *sketch*: a few dozen cluster centres with their shares of
the events. Averaging over a cluster removes most of the noise of single cells. A centre is unusual by its
distance to the nearest centre of a control, averaged over the controls. The features are the distances
that the most unusual 0.1% to 10% of a sample's events reach.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask, Singles, check_shape
from cytorule.jit import kernel
from cytorule.patients.measurements.clusters import cluster, nearest_centres, standardised
from cytorule.patients.measurements.features import RARE_SHARES

CLUSTERS = 64  # enough for a population of 0.3% to get its own; each control's are saved in the model
# Small files get fewer clusters, so that a centre is an average and not one noisy cell.
EVENTS_PER_CLUSTER = 10
LEAST_DISTANCE = 0.01  # added to every distance, so that its logarithm is finite


class Landmarks(Struct, frozen=True):
    """Where one sample's cells lie: cluster centres by channels, and each channel's SD, in scaled values."""

    centres: Floats
    spread: Floats

    def __post_init__(self) -> None:
        check_shape("spread", self.spread, -1)
        check_shape("centres", self.centres, -1, len(self.spread))
        if len(self.centres) == 0 or (self.spread <= 1e-100).any():
            raise ValueError("landmarks need a centre, and spreads above 0")

    def distances(self, points: Floats) -> Singles:
        """Return each point's distance to the nearest centre, in SDs."""
        origin = self.centres[0]  # measuring from a nearby point keeps single precision accurate
        columns = standardised(points, origin, self.spread)
        squares, _ = nearest_centres(columns, (self.centres - origin) / self.spread)
        return np.sqrt(squares)


@dataclass(frozen=True, eq=False)
class Sketch:
    """One file in brief. It always has CLUSTERS centres, and those that are not needed have a share of 0."""

    centres: Floats
    shares: Floats
    spread: Floats

    @property
    def landmarks(self) -> Landmarks:
        return Landmarks(self.centres[self.shares > 0], self.spread)


def sketch(events: Floats, spread: Floats) -> Sketch:
    """Return the sketch of scaled events, whose channels have the SDs `spread`."""
    spread = np.where(spread > 1e-100, spread, 1.0)
    origin = events[0]
    count = int(np.clip(len(events) // EVENTS_PER_CLUSTER, 1, CLUSTERS))
    centres, sizes = np.zeros((CLUSTERS, len(spread))), np.zeros(CLUSTERS)
    centres[:count], sizes[:count] = cluster(standardised(events, origin, spread), count)
    return Sketch(centres * spread + origin, sizes / len(events), spread)


@dataclass(frozen=True, eq=False)
class Sketches:
    """The sketches of a study, as tubes by samples. They give the RARE_SHARES of each tube in turn as features."""

    by_tube: Sequence[Sequence[Sketch]]
    # The distances to each sample that has served as a control, by its row. Every fold reuses them.
    _distances_to: dict[int, Singles] = field(default_factory=dict, repr=False)

    def against(self, controls: Sequence[Sequence[Landmarks]]) -> Floats:
        """Return samples by features, measured against the controls that a model has saved for each tube."""
        means = [
            np.mean([control.distances(centres) for control in own], axis=0)
            for own, centres in zip(controls, self._centres, strict=True)
        ]
        return self._features(self._by_sample(means))

    def against_rows(self, control_rows: Ints, subject_of: Ints) -> Floats:
        """Return samples by features, measured against some of these same samples.

        No sample is measured against a control from its own subject, which it would resemble too closely.
        """
        is_used = subject_of != subject_of[control_rows, None]  # controls by samples
        total = np.zeros((len(subject_of), len(self.by_tube) * CLUSTERS), dtype=np.float32)
        for row, used_for in zip(control_rows.tolist(), is_used, strict=True):
            _add_rows(total, self._distances_to_row(row), used_for)
        total /= np.maximum(is_used.sum(axis=0, dtype=np.float32), 1)[:, None]
        return self._features(total)

    def _distances_to_row(self, row: int) -> Singles:
        if row not in self._distances_to:
            pairs = zip(self.by_tube, self._centres, strict=True)
            self._distances_to[row] = self._by_sample(
                [own[row].landmarks.distances(centres) for own, centres in pairs]
            )
        return self._distances_to[row]

    @cached_property
    def _centres(self) -> list[Floats]:
        """For each tube, the centres of all samples in turn."""
        return [np.asfortranarray(np.vstack([one.centres for one in own])) for own in self.by_tube]

    @cached_property
    def _shares(self) -> Floats:
        """A row for each tube of each sample in turn."""
        return np.array([one.shares for own in zip(*self.by_tube, strict=True) for one in own])

    @staticmethod
    def _by_sample(distances: Sequence[Singles]) -> Singles:
        """Return samples by the clusters of each tube in turn, given a distance for each of the `_centres`."""
        return np.hstack([own.reshape(-1, CLUSTERS) for own in distances])

    def _features(self, by_sample: Singles) -> Floats:
        distances = by_sample.reshape(-1, CLUSTERS)
        reached = np.empty((len(distances), len(RARE_SHARES)))
        _find_reached(distances, np.argsort(distances, axis=1), self._shares, np.array(RARE_SHARES), reached)
        return np.log(reached + LEAST_DISTANCE).reshape(len(by_sample), -1)


@kernel
def _add_rows(total: Singles, added: Singles, is_added: Mask) -> None:
    for row in range(len(total)):
        if is_added[row]:
            for column in range(total.shape[1]):
                total[row, column] += added[row, column]


@kernel
def _find_reached(
    distances: Singles, nearest_first: Ints, shares: Floats, wanted: Floats, reached: Floats
) -> None:
    """Go through each sample's clusters from the farthest inwards, until they hold each `wanted` share of events."""
    for sample in range(len(distances)):
        for number in range(len(wanted)):
            held, rank = 0.0, distances.shape[1]
            while held < wanted[number] and rank > 0:
                rank -= 1
                held += shares[sample, nearest_first[sample, rank]]
            reached[sample, number] = distances[sample, nearest_first[sample, rank]]
