"""Sharing events out among components whose shapes are fixed and whose shares are free."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Singles
from cytorule.numerics.alignment import components, kernels
from cytorule.numerics.alignment.description import Description


def shuffled(values: Floats, seed: int = 0) -> Ints:
    """Return the rows in an order that looks random, but depends only on their values and the seed."""
    return np.argsort(lots(values, seed))


def lowest(own: NDArray[np.uint64], most: int) -> Ints:
    """Return the rows with the lowest of some `lots`, in order, without sorting the others."""
    rows = np.argpartition(own, most)[:most] if most < len(own) else np.arange(len(own))
    return rows[np.argsort(own[rows])]


def lots(values: Floats, seed: int = 0) -> NDArray[np.uint64]:
    """Return the number by which `shuffled` sorts each row."""
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.uint64)
    factors = np.random.default_rng(seed).integers(2**63, size=values.shape[1] + 1, dtype=np.uint64) * 2 + 1
    return kernels.hashes(bits, factors)


@dataclass(frozen=True)
class Sharing:
    """Events shared out among the components."""

    shares: Floats
    counts: Singles  # the number of events that each stands for
    members: Singles  # components by events; a column adds up to its count
    distances: Singles  # squared, components by events
    log_likelihoods: Floats  # of each event


def share_out(
    description: Description, distances: Singles, counts: Floats, shares: Floats, rounds: int
) -> Sharing:
    """Improve `shares` by some rounds of EM, for events that each stand for `counts` events."""
    distances, singles, shares = np.ascontiguousarray(distances.T), counts.astype(np.float32), shares.copy()
    members, logs = components.share_out(
        distances,
        description.heights,
        description.channels,
        description.classes,
        description.labels,
        description.weights,
        singles,
        shares,
        rounds,
    )
    return Sharing(shares, singles, members, distances, logs)


def pulls(description: Description, values: Floats, sharing: Sharing) -> tuple[Floats, Floats]:
    """Return how hard each component's events pull towards each drift, and its sizes, as `components.pulls` does."""
    drifts = description.drifts
    return components.pulls(
        values,
        sharing.counts,
        sharing.members,
        sharing.distances,
        description.means,
        description.ellipsoids.scale,
        description.standard_precisions,
        drifts.low,
        drifts.high,
        drifts.shapes,
    )
