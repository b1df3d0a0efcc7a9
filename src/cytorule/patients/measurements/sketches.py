"""Features that see a small abnormal population, which a mean hides.

Each tube is reduced once, without labels, to a few dozen cluster centres with their shares of the events.
Averaging over a cluster removes most of the noise of single cells. A centre is unusual by its distance to
the nearest centre of a control, averaged over controls; the features are the distances that the most
unusual 0.1% to 10% of a sample's events reach.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, check_shape
from cytorule.jit import summing_kernel
from cytorule.patients.measurements.features import RARE_SHARES

CLUSTERS = 64
EVENTS_PER_CLUSTER = 10  # at least, on average
Singles = NDArray[np.float32]


class Landmarks(Struct, frozen=True):
    """Where one sample's cells lie: cluster centres by channels, and each channel's SD, in scaled values."""

    centres: Floats
    spread: Floats

    def __post_init__(self) -> None:
        check_shape("spread", self.spread, -1)
        check_shape("centres", self.centres, -1, len(self.spread))
        if not (len(self.centres) and (self.spread > 1e-100).all()):
            raise ValueError("landmarks need a centre, and spreads above 0")

    def distances(self, points: Floats) -> Singles:
        """Return each point's distance to the nearest centre, in SDs."""
        origin = self.centres[0]
        squares, _ = _assign(_columns(points, origin, self.spread), (self.centres - origin) / self.spread)
        return np.sqrt(squares)


@dataclass(frozen=True, eq=False)
class Sketch:
    """A tube in brief: always CLUSTERS centres, of which the spare ones have a share of 0."""

    centres: Floats
    shares: Floats
    spread: Floats

    @property
    def landmarks(self) -> Landmarks:
        return Landmarks(self.centres[self.shares > 0], self.spread)


def sketch(events: Floats, spread: Floats) -> Sketch:
    """Cluster scaled events, whose channels have the SDs `spread`, by two rounds of k-means."""
    spread = np.where(spread > 1e-100, spread, 1.0)
    origin = events[0]
    columns = _columns(events, origin, spread)
    count = int(np.clip(len(events) // EVENTS_PER_CLUSTER, 1, CLUSTERS))
    luck = 1 / np.random.default_rng(0).standard_exponential(len(events), dtype=np.float32).clip(1e-9)
    nearest = np.zeros(len(events), dtype=np.int32)
    _seed(columns, count, luck, np.full(len(events), np.inf, dtype=np.float32), nearest)
    centres, sizes = _means(columns, nearest)
    centres, sizes = _means(columns, _assign(columns, centres[sizes > 0])[1])
    return Sketch(centres * spread + origin, sizes / len(events), spread)


def rarity(distances: Singles, shares: Floats) -> Floats:
    """Return samples by RARE_SHARES, given each cluster's mean distance from the controls and its share."""
    order = np.argsort(-distances, axis=1)
    reached = np.take_along_axis(shares, order, axis=1).cumsum(axis=1)
    places = (reached[:, :, None] < np.array(RARE_SHARES)).sum(axis=1)
    farthest = np.take_along_axis(distances, np.take_along_axis(order, places, axis=1), axis=1)
    return np.log(farthest.astype(np.float64) + 0.01)


def _columns(points: Floats, origin: Floats, spread: Floats) -> Singles:
    columns = np.empty(points.shape[::-1], dtype=np.float32)
    _transpose(np.ascontiguousarray(points), np.ascontiguousarray(origin), 1 / spread, columns)
    return columns


def _assign(columns: Singles, centres: Floats) -> tuple[Singles, NDArray[np.int32]]:
    squares = np.full(columns.shape[1], np.inf, dtype=np.float32)
    nearest = np.zeros(columns.shape[1], dtype=np.int32)
    for number, centre in enumerate(centres.astype(np.float32)):
        _claim(columns, centre, number, squares, nearest)
    return squares, nearest


def _means(columns: Singles, nearest: NDArray[np.int32]) -> tuple[Floats, Ints]:
    sizes = np.bincount(nearest, minlength=CLUSTERS)
    sums = np.zeros((CLUSTERS, len(columns)))
    _add_up(columns, nearest, sums)
    return sums / np.maximum(sizes, 1)[:, None], sizes


def _seed(columns: Singles, count: int, luck: Singles, squares: Singles, nearest: NDArray[np.int32]) -> None:
    """Draw each next centre with chance ∝ distance⁴, so that a small, distant population gets its own."""
    pick = int(luck.argmax())
    for number in range(count):
        _claim(columns, columns[:, pick].copy(), number, squares, nearest)
        pick = int((squares * squares * luck).argmax())


@summing_kernel
def _transpose(points: Floats, origin: Floats, gain: Floats, columns: Singles) -> None:
    for i in range(points.shape[0]):
        for j in range(points.shape[1]):
            columns[j, i] = (points[i, j] - origin[j]) * gain[j]


@summing_kernel
def _add_up(columns: Singles, nearest: NDArray[np.int32], sums: Floats) -> None:
    for i in range(columns.shape[1]):
        for j in range(columns.shape[0]):
            sums[nearest[i], j] += columns[j, i]


@summing_kernel
def _claim(
    columns: Singles, centre: Singles, number: int, squares: Singles, nearest: NDArray[np.int32]
) -> None:
    """Give this centre every point that is nearer to it than to any centre so far."""
    run = np.empty(1024, dtype=np.float32)
    for start in range(0, len(squares), len(run)):
        best, owner = squares[start : start + len(run)], nearest[start : start + len(run)]
        for i in range(len(best)):
            run[i] = 0
        for j in range(len(centre)):
            values, place = columns[j, start : start + len(run)], centre[j]
            for i in range(len(best)):
                run[i] += (values[i] - place) * (values[i] - place)
        for i in range(len(best)):
            owner[i] = number if run[i] < best[i] else owner[i]
            best[i] = min(run[i], best[i])
