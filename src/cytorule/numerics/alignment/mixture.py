"""Sharing events out among components whose shapes are fixed and whose shares are free."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Values
from cytorule.numerics.alignment import components, kernels
from cytorule.numerics.alignment.description import Description, log_densities, nearness

# No share falls below this, so that a component which has lost its events can still win them back.
LEAST_SHARE = 1e-5
# In each round the shares within a class are pulled this far back to those of training. Distinct kinds of cell keep
# their events regardless. Components that only tile one long cloud do not, or they could hide a drift along it.
TIE = 0.5
LOWEST_LOG_DENSITY = (
    -40
)  # against the highest. It is as good as 0, and lower ones become slow subnormal numbers.


def shuffled(values: Floats, seed: int = 0) -> Ints:
    """Return the rows in an order that looks random, but depends only on their values and the seed."""
    return np.argsort(lots(values, seed))


def lots(values: Floats, seed: int = 0) -> NDArray[np.uint64]:
    """Return the number by which `shuffled` sorts each row."""
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.uint64)
    factors = np.random.default_rng(seed).integers(2**63, size=values.shape[1] + 1, dtype=np.uint64) * 2 + 1
    return kernels.hashes(bits, factors)


@dataclass(frozen=True)
class Sharing:
    """Events shared out among the components."""

    shares: Floats
    counts: Values  # the number of events that each stands for
    members: Values  # events by components; a row adds up to its count
    nearness: Values  # the Student-t weights, events by components
    log_likelihoods: Floats  # of each event


def share_out(
    description: Description, distances: Values, counts: Floats, shares: Floats, rounds: int
) -> Sharing:
    """Improve `shares` by some rounds of EM, for events that each stand for `counts` events."""
    logs = log_densities(distances, description.whiteners)
    largest = logs.max(axis=1)
    logs -= largest[:, None]
    densities = np.exp(np.maximum(logs, LOWEST_LOG_DENSITY, out=logs), out=logs)
    labels, singles = description.labels, counts.astype(np.float32)
    for _ in range(rounds):
        free = shares * ((singles / (densities @ shares.astype(np.float32))) @ densities) / counts.sum()
        as_in_training = np.bincount(labels, free)[labels] * description.weights
        shares = np.maximum((1 - TIE) * free + TIE * as_in_training, LEAST_SHARE)
    members = densities * shares.astype(np.float32)
    totals = members.sum(axis=1)
    members *= (singles / totals)[:, None]
    return Sharing(
        shares,
        singles,
        members,
        nearness(distances, description.channels),
        largest + np.log(totals, dtype=np.float64),
    )


def pulls(description: Description, values: Floats, sharing: Sharing) -> Floats:
    """Return how hard each component's events pull towards each drift: components by channels by shapes."""
    drifts = description.drifts
    return components.pulls(
        values,
        sharing.counts,
        np.ascontiguousarray(sharing.members.T),
        np.ascontiguousarray(sharing.nearness.T),
        description.means,
        description.ellipsoids.scale,
        description.standard_precisions,
        drifts.low,
        drifts.high,
        drifts.shapes,
    )
