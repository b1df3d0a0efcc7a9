"""Fitting the description of the training classes."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints
from cytorule.numerics.alignment import components
from cytorule.numerics.alignment.description import CHUNK, Description, log_densities, nearness
from cytorule.numerics.alignment.drifts import SHAPES, Drifts, Scale, possible_drifts
from cytorule.numerics.alignment.mixture import LOWEST_LOG_DENSITY, pulls, share_out, shuffled
from cytorule.numerics.ellipsoids import TILE
from cytorule.numerics.products import aligned
from cytorule.numerics.rounding import to_digits

# Components are shared among the classes by the square root of their size, since a large class such as "all other
# cells" holds several kinds of cell.
COMPONENTS = 24
FEWEST_COMPONENTS, MOST_COMPONENTS = 2, 12  # for a class that has the events for them
EVENTS_PER_COMPONENT = 400  # more would hardly sharpen it
FEWEST_EVENTS_PER_CHANNEL = 10  # that a component needs before a class is split further
EM_ROUNDS = 12
# No component is narrower than this share of a typical population. Values pile up at zero in mass cytometry and at
# the ends of a detector's range, where a component would otherwise shrink to a point.
NARROWEST = 0.2
# The negative cells of a channel are the component at this quantile of brightness, and reach this many spreads up.
# With a shorter reach a weak stain would drag the negative cells along, and with a longer one it would leave behind
# the positive cells that have sunk close to them.
NEGATIVE_QUANTILE, NEGATIVE_SPREADS = 0.15, 1.75
EDGE_QUANTILE = 0.999
SAVED_DIGITS = 5


def describe(
    values: Floats,
    labels: Ints,
    *,
    scales: Sequence[Scale] | None = None,
    shares: Floats | None = None,
    seed: int = 0,
) -> Description:
    """Return a description of the training classes. It does not depend on the order of the events.

    Parameters
    ----------
    values
        Finite values on the model's scale, events by channels.
    labels
        Each event's class, counted from 0. They should cover every kind of event that a new sample will hold.
    scales
        Each channel's scale, which says what a change of gain looks like. None takes the values as raw.
    shares
        The true share of each class, if the events are not in proportion.
    seed
        Chooses the events that are used, and where the components start.
    """
    class_shares, classes, spreads = _draw_classes(values, labels, shares, seed)
    owners, weights, means, whiteners = _fit_classes(class_shares, classes, spreads, seed)
    present = np.flatnonzero(class_shares)
    events = np.concatenate(classes)
    counts = np.repeat(class_shares[present] / [len(own) for own in classes], [len(own) for own in classes])
    negatives = _negatives(means, whiteners, weights * class_shares[owners])
    low, high = np.quantile(events, [0.0005, 0.9995], axis=0)
    drifts = possible_drifts(low, np.maximum(high, low + spreads), negatives, spreads, scales)
    drifts = Drifts(drifts.low, drifts.high, to_digits(drifts.shapes, SAVED_DIGITS))
    no_pulls = np.zeros((*means.shape, SHAPES))
    draft = Description(
        class_shares, owners, weights, means, to_digits(whiteners, SAVED_DIGITS), 1.0, drifts, no_pulls
    )
    return _measured_on(draft, events, counts)


def component_means(values: Floats, labels: Ints) -> Floats:
    """Return `describe(values, labels).means`, without the work that the rest of a description takes."""
    _, _, means, _ = _fit_classes(*_draw_classes(values, labels, None, 0), 0)
    return means


def _allowed(class_shares: Floats) -> Ints:
    """Return the most components that each class may have."""
    allowed = COMPONENTS * np.sqrt(class_shares) / np.sqrt(class_shares).sum()
    return np.asarray(np.clip(allowed.round(), FEWEST_COMPONENTS, MOST_COMPONENTS).astype(np.int64))


def _draw_classes(
    values: Floats, labels: Ints, shares: Floats | None, seed: int
) -> tuple[Floats, list[Floats], Floats]:
    """Return each class's share, some events of each class that has any, and the typical spread in each channel."""
    order = shuffled(values, seed)
    sizes = np.bincount(labels, minlength=0 if shares is None else len(shares))
    class_shares = np.where(sizes, sizes if shares is None else np.maximum(shares, 1e-9), 0.0)
    class_shares /= class_shares.sum()
    present, most = np.flatnonzero(sizes), _allowed(class_shares) * EVENTS_PER_COMPONENT
    ordered = labels[order]
    classes = [
        np.asarray(values[order[ordered == label][: most[label]]], dtype=np.float64) for label in present
    ]
    return class_shares, classes, _typical_spreads(classes, class_shares[present])


def _fit_classes(
    class_shares: Floats, classes: list[Floats], spreads: Floats, seed: int
) -> tuple[Ints, Floats, Floats, Floats]:
    """Return the class, weight, mean and whitener of each component."""
    rng, present, allowed = np.random.default_rng(seed), np.flatnonzero(class_shares), _allowed(class_shares)
    fits = [
        _fit_class(own, allowed[label], spreads, rng) for own, label in zip(classes, present, strict=True)
    ]
    weights, means, whiteners = (np.concatenate(part) for part in zip(*fits, strict=True))
    return np.repeat(present, [len(fit[0]) for fit in fits]), weights, means, whiteners


def _typical_spreads(classes: list[Floats], shares: Floats) -> Floats:
    """Return the standard deviation within a class in each channel, or 1 for a channel that never varies."""
    variances = np.array([own.var(axis=0) for own in classes])
    within = np.sqrt(np.average(variances, axis=0, weights=np.sqrt(shares)))
    overall = np.concatenate(classes).std(axis=0)
    size = np.abs(classes[0][0])
    return np.where(overall > 1e-9 * size, np.maximum(within, 0.01 * overall), np.maximum(size, 1.0))


def _fit_class(
    values: Floats, most: int, spreads: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return the weights, means and whiteners of a Student-t mixture, fitted by EM (Peel & McLachlan 2000)."""
    events, channels = values.shape
    fewest = FEWEST_EVENTS_PER_CHANNEL * max(channels, 5)
    centre = values.mean(axis=0)
    standard = (values - centre) / spreads
    members = _clusters(standard, int(np.clip(events // fewest, 1, most)), rng).T.astype(np.float32, "C")
    padded = aligned(events + -events % TILE, channels)
    padded[:events, :channels] = standard
    tiles = aligned(len(padded) // TILE * channels, TILE).reshape(-1, channels, TILE)
    tiles[:] = padded[:, :channels].reshape(-1, TILE, channels).transpose(0, 2, 1)
    pull = members
    for _ in range(EM_ROUNDS):
        sizes = members.sum(axis=1, dtype=np.float64)
        kept = sizes >= min(channels + 1, sizes.max())
        sizes, pull = sizes[kept], pull[kept]
        means = pull @ padded[:events] / pull.sum(axis=1, keepdims=True)
        inverses, distances = components.refit(padded[:events], tiles, pull, sizes, means, NARROWEST**2)
        whiteners = inverses.transpose(0, 2, 1)
        logs = log_densities(distances.T, whiteners).T
        members = np.exp(np.maximum(logs - logs.max(axis=0), LOWEST_LOG_DENSITY))
        members *= sizes[:, None].astype(np.float32)
        members /= members.sum(axis=0)
        pull = members * nearness(distances, channels)
    whiteners = np.ascontiguousarray(whiteners) / spreads[:, None]
    return sizes / sizes.sum(), centre + means[:, :channels] * spreads, whiteners


def _clusters(values: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return a rough k-means partition, as events by clusters of 0 and 1, started as in k-means++."""
    centres = values[[rng.integers(len(values))]]
    gaps = np.full(len(values), np.inf)
    while len(centres) < count:
        gaps = np.minimum(gaps, np.linalg.norm(values - centres[-1], axis=1))
        if not gaps.any():
            break
        centres = np.vstack([centres, values[rng.choice(len(values), p=gaps / gaps.sum())]])
    if len(centres) == 1:
        return np.ones((len(values), 1))
    for _ in range(5):
        nearest = ((centres**2).sum(axis=1) - 2 * values @ centres.T).argmin(axis=1)
        members = (nearest[:, None] == np.unique(nearest)).astype(np.float64)
        centres = members.T @ values / members.sum(axis=0)[:, None]
    return members


def _negatives(means: Floats, whiteners: Floats, shares: Floats) -> Floats:
    """Return the centre and the top of the negative cells in each channel, as two rows."""
    order, channels = means.argsort(axis=0), np.arange(means.shape[1])
    dim = order[(shares[order].cumsum(axis=0) >= NEGATIVE_QUANTILE).argmax(axis=0), channels]
    spreads = np.linalg.norm(np.linalg.inv(whiteners), axis=1)
    # Several components may tile the negative cells, so those within reach of the dim one are pooled.
    reach = means[dim, channels] + NEGATIVE_SPREADS * spreads[dim, channels]
    weights = shares[:, None] * (means <= reach)
    centre = np.average(means, axis=0, weights=weights)
    spread = np.sqrt(np.average(spreads**2 + (means - centre) ** 2, axis=0, weights=weights))
    return np.array([centre, centre + NEGATIVE_SPREADS * spread])


def _measured_on(draft: Description, events: Floats, counts: Floats) -> Description:
    """Return the description with the edge and the resting pulls of the training events."""
    distances = draft.distances(events)
    shares = share_out(draft, distances, counts, draft.shares, rounds=20).shares
    totals, sizes = np.zeros_like(draft.resting_pulls), np.zeros(len(shares))
    for start in range(0, len(events), CHUNK):
        rows = slice(start, start + CHUNK)
        sharing = share_out(draft, distances[rows], counts[rows], shares, rounds=0)
        totals += pulls(draft, events[rows], sharing)
        sizes += sharing.members.sum(axis=0)
    # With few events the quantile is simply the largest, and new events often lie beyond it.
    edge = max(float(np.quantile(distances.min(axis=1), EDGE_QUANTILE)), draft.channels)
    return replace(
        draft, edge=float(np.sqrt(edge)), resting_pulls=to_digits(totals / sizes[:, None, None], SAVED_DIGITS)
    )
