"""Sharing events out among components whose shapes are fixed and whose shares are free."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Values
from cytorule.numerics.alignment import kernels
from cytorule.numerics.alignment.description import Description, log_densities, nearness

# No share falls below this, so that a component which has lost its events can still win them back.
LEAST_SHARE = 1e-5
# In each round the shares within a class are pulled this far back to those of training. Distinct kinds of cell keep
# their events regardless. Components that only tile one long cloud do not, or they could hide a drift along it.
TIE = 0.5
_TILE = 256  # events whose whitened values fit the processor's cache


def shuffled(values: Floats, seed: int = 0) -> Ints:
    """Return the rows in an order that looks random, but depends only on their values and the seed."""
    bits = (np.ascontiguousarray(values, dtype=np.float64) + 0.0).view(np.uint64)  # adding 0 turns −0 into 0
    factors = np.random.default_rng(seed).integers(2**63, size=values.shape[1] + 1, dtype=np.uint64) * 2 + 1
    return np.argsort(kernels.hashes(bits, factors))


@dataclass(frozen=True)
class Sharing:
    """Events shared out among the components."""

    shares: Floats
    members: Floats  # events by components; a row adds up to the number of events that it stands for
    distances: Values  # squared, events by components
    log_likelihoods: Floats  # of each event


def quick_distances(description: Description, values: Floats) -> Values:
    """Return `description.distances(values)` several times as fast, by matrix products in single precision."""
    centre = description.means.mean(axis=0)
    components, channels = description.means.shape
    offsets = np.einsum("ki,kij->kj", centre - description.means, description.whiteners)
    weights = np.concatenate([description.whiteners.transpose(0, 2, 1), offsets[:, :, None]], axis=2)
    weights = weights.reshape(components * channels, -1).astype(np.float32)
    columns = np.ones((channels + 1, len(values)), np.float32)
    columns[:-1] = (values - centre).T
    distances = np.empty((components, len(values)), np.float32)
    for start in range(0, len(values), _TILE):
        whitened = (weights @ columns[:, start : start + _TILE]).reshape(components, channels, -1)
        distances[:, start : start + _TILE] = np.einsum("kji,kji->ki", whitened, whitened)
    return distances.T


def share_out(
    description: Description, distances: Values, counts: Floats, shares: Floats, rounds: int
) -> Sharing:
    """Improve `shares` by some rounds of EM, for events that each stand for `counts` events."""
    logs = log_densities(distances, description.whiteners)
    largest = logs.max(axis=1)
    densities = np.exp(np.maximum(logs - largest[:, None], -60)).astype(np.float64)  # e⁻⁶⁰ is as good as 0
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
