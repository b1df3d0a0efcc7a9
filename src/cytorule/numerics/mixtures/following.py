"""How far each cluster of the training events has moved in a new sample, found in a few milliseconds.

The new events are shared among the clusters, the clusters move to their events, and the two steps repeat (EM). The
clusters' shares are free, so a change of composition is not taken for a move. Along each channel the moves are
smoothed, because a change of gain or staining moves cells of like brightness alike.

This is a check that every file can afford. `alignment` is the slower fit that is good enough to correct a file.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Values, check_shape, require
from cytorule.jit import summing_kernel

Rows = TypeVar("Rows", Floats, Ints)

CLUSTERS = 14  # or two for each class, if that is more
FITTED_EVENTS = 10_000
SPLIT_EVENTS = 1_000  # of each class, that place the first clusters
ROUNDS = 8
SETTLED = 0.02  # in units: the rounds stop early once no cluster moves further than this
FITTING_ROUNDS = 20
FREEDOM = (
    6  # degrees of it. With heavy tails a common class explains its own outliers, and no rare one takes them.
)
FARTHEST = 1e3  # in units. It keeps the squares of wild values within single precision.
WIDENING = 0.05  # of the common variance, added to each cluster's so that one of tied values is not a point

# The prior variances of a channel's moves, in units of its variance within classes: an offset, a gain, and a
# bend that clusters share if they lie within about BEND_WIDTH of each other.
OFFSET, GAIN, BEND = 0.3, 0.05, 0.15
BEND_WIDTH = 3.0
OWN_MOVE = 0.05  # the SD of a cluster's move beyond that curve, as a share of the cluster's own SD


class Clusters(Struct, frozen=True):
    """Student-t clusters without correlations. `centres` and `variances` are of (values − origin) / unit."""

    origin: Floats
    unit: Floats
    centres: Floats  # clusters by channels
    variances: Floats
    members: Floats  # clusters by classes: the training events in each

    def __post_init__(self) -> None:
        check_shape("the clusters' origin", self.origin, -1)
        check_shape("the clusters' unit", self.unit, len(self.origin))
        check_shape("the clusters' centres", self.centres, -1, len(self.origin))
        check_shape("the clusters' variances", self.variances, *self.centres.shape)
        check_shape("the clusters' members", self.members, len(self.centres), -1)
        positive = (self.unit > 0).all() and (self.variances > 0).all() and (self.members >= 0).all()
        require(positive and self.members.sum(axis=1).min(initial=1) > 0, "the clusters are impossible")
        require(self.members.size, "there are no clusters")

    def standardised(self, values: Floats) -> Floats:
        return ((values - self.origin) / self.unit).clip(-FARTHEST, FARTHEST)

    def memberships(self, values: Floats) -> Values:
        """Return events by clusters: the probability that an event belongs to each."""
        return _memberships(
            self.standardised(values), self.centres, self.variances, self.members.sum(axis=1)
        )[0]


@dataclass(frozen=True)
class Followed:
    """The clusters in a new sample."""

    moves: Floats  # clusters by channels, in the units of the values
    shares: Floats  # of the sample's events in each cluster
    events: Floats  # by cluster: the effective number of events that placed it


def cluster(values: Floats, classes: Ints) -> Clusters:
    """Return clusters of events (rows) among which every class, however rare, has its own."""
    by_class = [_evenly(values[classes == label], SPLIT_EVENTS) for label in range(classes.max() + 1)]
    origin = np.mean([events.mean(axis=0) for events in by_class], axis=0)
    unit = np.sqrt(np.mean([events.var(axis=0) for events in by_class], axis=0))
    unit = np.maximum(unit, 0.01 * np.concatenate(by_class).std(axis=0))
    unit[unit == 0] = 1
    centres = _first_centres([(events - origin) / unit for events in by_class])

    # Each class gives events in proportion to its size, but enough of them to hold its clusters in place.
    quotas = np.maximum(FITTED_EVENTS * np.bincount(classes) // len(classes), SPLIT_EVENTS // 5)
    rows = np.concatenate([_evenly(np.flatnonzero(classes == c), quota) for c, quota in enumerate(quotas)])
    events = ((values[rows] - origin) / unit).clip(-FARTHEST, FARTHEST)
    variances, sizes = np.full_like(centres, 0.5), np.ones(len(centres))
    for _ in range(FITTING_ROUNDS):
        parts, pulls = _memberships(events, centres, variances, sizes)
        in_use = parts.sum(axis=0) > 0.5
        parts, pulls = parts[:, in_use].astype(np.float64), pulls[:, in_use].astype(np.float64)
        sizes, pull = parts.sum(axis=0), pulls.sum(axis=0)[:, None]
        centres = pulls.T @ events / pull
        variances = np.maximum(pulls.T @ events**2 / pull - centres**2, 0)
        variances += WIDENING * np.average(variances, axis=0, weights=sizes) + 1e-3
    members = parts.T @ np.eye(len(by_class))[classes[rows]]
    return Clusters(origin, unit, centres.round(4), variances.round(4), members.round(2))


def _evenly(rows: Rows, most: int) -> Rows:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def _first_centres(by_class: list[Floats]) -> Floats:
    """Starting from the classes, halve the widest group across its longest axis until there are enough."""
    groups = [(events, 1 / len(events)) for events in by_class]  # with a weight that makes the classes equal
    for _ in range(max(CLUSTERS, 2 * len(by_class)) - len(by_class)):
        widest = int(
            np.argmax([weight * len(events) * events.var(axis=0).sum() for events, weight in groups])
        )
        events, weight = groups.pop(widest)
        centred = events - events.mean(axis=0)
        far_side = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        groups += [(half, weight) for half in (events[far_side], events[~far_side]) if len(half)]
    return np.array([events.mean(axis=0) for events, _ in groups])


def follow(clusters: Clusters, values: Floats, weights: Floats, start: Floats) -> Followed:
    """Return where the clusters are among new events, each of which stands for `weights` events of its sample.

    `start` is a first guess at the clusters' shares. A cluster whose guess is 0 takes no events, and moves as its
    nearest neighbour on each channel does.
    """
    events, count = clusters.standardised(values), len(clusters.centres)
    variances = clusters.variances
    first, second = clusters.centres.T[:, :, None], clusters.centres.T[:, None, :]
    # By channel, the prior covariance of the clusters' moves.
    prior = OFFSET + GAIN * first * second + BEND * np.exp(-0.5 * ((first - second) / BEND_WIDTH) ** 2)
    prior += OWN_MOVE**2 * variances.T[:, :, None] * np.eye(count)
    moves, sizes = np.zeros_like(variances), start
    weighted, squared_weights = events * weights[:, None], weights**2
    for _ in range(ROUNDS):
        parts, pulls = _memberships(events, clusters.centres + moves, variances, sizes)
        totals = weights @ parts
        means = pulls.T @ weighted / ((weights @ pulls)[:, None] + 1e-9)
        effective = totals**2 / (squared_weights @ parts + 1e-9)  # Kish's number of events
        noise = (variances.T / (effective + 1e-6))[:, :, None] * np.eye(count)
        earlier = moves
        moves = (prior @ np.linalg.solve(prior + noise, (means - clusters.centres).T[:, :, None]))[:, :, 0].T
        sizes = (totals + 0.5) * (start > 0)
        if np.abs(moves - earlier)[start > 0].max() < SETTLED:
            break
    if not start.all():
        # The curve is not carried beyond the clusters that were seen, where it would magnify their noise.
        gaps = np.where(start > 0, np.abs(first - second), np.inf)
        moves = np.take_along_axis(moves, gaps.argmin(axis=2).T, axis=0)
    return Followed(moves * clusters.unit, totals / totals.sum(), effective)


def _memberships(events: Floats, centres: Floats, variances: Floats, sizes: Floats) -> tuple[Values, Values]:
    """Return, as events by clusters, the probability of each cluster and the event's pull on its centre.

    The pull is the probability, lessened for an event that lies far out. A cluster of size 0 takes no events.
    """
    single, power = np.float32, FREEDOM + events.shape[1]
    priors = np.log(sizes + 1e-300) - 0.5 * np.log(variances).sum(axis=1)
    far = _distances(
        np.ascontiguousarray(events.T, single), centres.astype(single), (1 / variances).astype(single)
    )
    logs = priors.astype(single)[:, None] - single(power / 2) * np.log(far)
    odds = np.exp(np.maximum(logs - logs.max(axis=0), -60))  # lower values are slow, and as good as 0
    odds /= odds.sum(axis=0)
    return odds.T, (odds / far).T


@summing_kernel
def _distances(by_channel: Values, centres: Values, precisions: Values) -> Values:
    """Return clusters by events: FREEDOM plus the squared distance."""
    distances = np.full((len(centres), by_channel.shape[1]), FREEDOM, np.float32)
    for k in range(len(centres)):
        row = distances[k]
        for j in range(len(by_channel)):
            column, centre, precision = by_channel[j], centres[k, j], precisions[k, j]
            for i in range(len(row)):
                row[i] += (column[i] - centre) * (column[i] - centre) * precision
    return distances
