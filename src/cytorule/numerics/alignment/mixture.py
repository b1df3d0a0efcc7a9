"""Sharing events out among components whose shapes are fixed and whose shares are free."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.numerics.alignment import kernels
from cytorule.numerics.alignment.description import Description, log_densities, nearness

# No share falls below this, so that a component which has lost its events can still win them back.
LEAST_SHARE = 1e-5
# In each round the shares within a class are pulled this far back to those of training. Distinct kinds of cell keep
# their events regardless. Components that only tile one long cloud do not, or they could hide a drift along it.
TIE = 0.5


def shuffled(values: Floats, seed: int = 0) -> Ints:
    """Return the rows in an order that looks random, but depends only on their values and the seed."""
    bits = (np.ascontiguousarray(values, dtype=np.float64) + 0.0).view(np.uint64)  # adding 0 turns −0 into 0
    factors = np.random.default_rng(seed).integers(2**63, size=values.shape[1] + 1, dtype=np.uint64) * 2 + 1
    keys = (bits ^ (bits >> 32)) @ factors[1:]
    return np.argsort((keys ^ (keys >> 29)) * factors[0])


@dataclass(frozen=True)
class Sharing:
    """Events shared out among the components."""

    shares: Floats
    members: Floats  # events by components; a row adds up to the number of events that it stands for
    distances: Floats  # squared, events by components
    log_likelihoods: Floats  # of each event


def share_out(
    description: Description, distances: Floats, counts: Floats, shares: Floats, rounds: int
) -> Sharing:
    """Improve `shares` by some rounds of EM, for events that each stand for `counts` events."""
    logs = log_densities(distances, description.whiteners)
    largest = logs.max(axis=1)
    # Single precision is enough for a ratio of densities, and far quicker.
    densities = np.exp((logs - largest[:, None]).clip(-60, None), dtype=np.float32).astype(np.float64)
    labels = description.labels
    for _ in range(rounds):
        free = shares * ((counts / (densities @ shares)) @ densities) / counts.sum()
        as_in_training = np.bincount(labels, free)[labels] * description.weights
        shares = np.maximum((1 - TIE) * free + TIE * as_in_training, LEAST_SHARE)
    totals = densities @ shares
    members = densities * shares * (counts / totals)[:, None]
    return Sharing(shares, members, distances, largest + np.log(totals))


def pulls(description: Description, values: Floats, sharing: Sharing, precisions: Floats) -> Floats:
    """Return how hard each component's events pull towards each drift: components by channels by shapes."""
    weights = nearness(sharing.distances, description.channels)
    return kernels.pulls(
        values, sharing.members, weights, description.means, precisions, *description.drifts.at(values)
    )
