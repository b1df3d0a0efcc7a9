"""How far each cluster of the training events has moved in a new sample, found in a few milliseconds.

The new events are shared among the clusters, the clusters move to their events, and the two steps repeat (EM). The
clusters' shares are free, so a change of composition is not taken for a move. Along each channel the moves are
smoothed, because a change of gain or staining moves cells of like brightness alike.

This is a check that every file can afford. `alignment` is the slower fit that is good enough to correct a file.
"""

import math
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
# Student's degrees of freedom. With heavy tails a common class explains its own outliers, and no rare one takes them.
FREEDOM = 6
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
        by_channel = _by_channel(self.standardised(values))
        return _memberships(by_channel, self.centres, self.variances, self.members.sum(axis=1))[0].T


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
    by_channel, squares = _by_channel(events), events**2
    for _ in range(FITTING_ROUNDS):
        parts, pulls = _memberships(by_channel, centres, variances, sizes)
        in_use = parts.sum(axis=1) > 0.5
        parts, pulls = parts[in_use].astype(np.float64), pulls[in_use].astype(np.float64)
        sizes, pull = parts.sum(axis=1), pulls.sum(axis=1)[:, None]
        centres = pulls @ events / pull
        variances = np.maximum(pulls @ squares / pull - centres**2, 0)
        variances += WIDENING * np.average(variances, axis=0, weights=sizes) + 1e-3
    members = parts @ np.eye(len(by_class))[classes[rows]]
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
    by_channel, identity = _by_channel(clusters.standardised(values)), np.eye(len(clusters.centres))
    variances = clusters.variances
    first, second = clusters.centres.T[:, :, None], clusters.centres.T[:, None, :]
    # By channel, the prior covariance of the clusters' moves.
    prior = OFFSET + GAIN * first * second + BEND * np.exp(-0.5 * ((first - second) / BEND_WIDTH) ** 2)
    prior += OWN_MOVE**2 * variances.T[:, :, None] * identity
    moves, sizes = np.zeros_like(variances), start
    single = weights.astype(np.float32)  # as the memberships are, so that they need no converting
    weighted, squared_weights = (by_channel * single).T, single**2
    for _ in range(ROUNDS):
        parts, pulls = _memberships(by_channel, clusters.centres + moves, variances, sizes)
        totals = (parts @ single).astype(np.float64)
        means = pulls @ weighted / ((pulls @ single)[:, None] + 1e-9)
        effective = totals**2 / (parts @ squared_weights + 1e-9)  # Kish's number of events
        noise = (variances.T / (effective + 1e-6))[:, :, None] * identity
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


def _by_channel(events: Floats) -> Values:
    return np.ascontiguousarray(events.T, np.float32)


def _memberships(
    by_channel: Values, centres: Floats, variances: Floats, sizes: Floats
) -> tuple[Values, Values]:
    """Return, as clusters by events, the probability of each cluster and the event's pull on its centre.

    The pull is the probability, lessened for an event that lies far out. A cluster of size 0 takes no events.
    """
    priors = np.log(sizes + 1e-300) - 0.5 * np.log(variances).sum(axis=1)
    parts, pulls = np.empty((2, len(centres), by_channel.shape[1]), np.float32)
    _share_out(
        by_channel,
        centres,
        variances,
        priors - priors.max(),
        parts,
        pulls,
        np.empty((3, by_channel.shape[1]), np.float32),
    )
    return parts, pulls


@summing_kernel
def _share_out(
    by_channel: Values,
    centres: Floats,
    variances: Floats,
    log_priors: Floats,
    parts: Values,
    pulls: Values,
    room: Values,
) -> None:
    """Fill `parts` and `pulls`. `room` has three rows to work in.

    With far = FREEDOM + the squared distance, a cluster's odds are prior · far^(−power / 2). That is a whole power
    of its nearness, prior^(1 / power) / √far, which takes no logarithm or exponential for each event.
    """
    power, events = FREEDOM + len(by_channel), by_channel.shape[1]
    nearest, total, base = room[0], room[1], room[2]
    least = np.float32(math.exp(-60 / power))  # lower odds are slow, and as good as 0
    for i in range(events):
        nearest[i] = total[i] = 0
    for k in range(len(centres)):
        far, nearness, factor = pulls[k], parts[k], np.float32(math.exp(log_priors[k] / power))
        for i in range(events):
            far[i] = FREEDOM
        for j in range(len(by_channel)):
            column, centre, precision = (
                by_channel[j],
                np.float32(centres[k, j]),
                np.float32(1 / variances[k, j]),
            )
            for i in range(events):
                far[i] += (column[i] - centre) * (column[i] - centre) * precision
        for i in range(events):
            nearness[i] = factor / np.sqrt(far[i])
            nearest[i] = max(nearest[i], nearness[i])
    for k in range(len(centres)):
        odds = parts[k]
        for i in range(events):
            base[i], odds[i] = max(odds[i] / nearest[i], least), 1
        for _ in range(power):
            for i in range(events):
                odds[i] *= base[i]
        for i in range(events):
            total[i] += odds[i]
    for k in range(len(centres)):
        for i in range(events):
            parts[k, i] /= total[i]
            pulls[k, i] = parts[k, i] / pulls[k, i]
