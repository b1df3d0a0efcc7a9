"""Fitting the description of the training classes."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints
from cytorule.numerics.alignment import learning
from cytorule.numerics.alignment.description import Description
from cytorule.numerics.alignment.drifts import FARTHEST, Drifts, Scale, possible_drifts
from cytorule.numerics.alignment.mixture import lots, lowest, pulls, share_out
from cytorule.numerics.alignment.shapes import SHAPES
from cytorule.numerics.rounding import to_digits

# Components are shared among the classes by the square root of their size, since a large class such as "all other
# cells" holds several kinds of cell.
COMPONENTS = 24
FEWEST_COMPONENTS, MOST_COMPONENTS = 2, 12  # for a class that has the events for them
EVENTS_PER_COMPONENT = 400  # more would hardly sharpen it
FEWEST_EVENTS_PER_CHANNEL = 10  # that a component needs before a class is split further
# The negative cells of a channel are the component at this quantile of brightness, and reach this many spreads up.
# With a shorter reach a weak stain would drag the negative cells along, and with a longer one it would leave behind
# the positive cells that have sunk close to them.
NEGATIVE_QUANTILE, NEGATIVE_SPREADS = 0.15, 1.75
EDGE_QUANTILE = 0.999
RANGE_EVENTS = 200  # of each class, which show well enough what values are wild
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


def component_means(values: Floats, labels: Ints, wanted: Ints) -> Iterator[Floats]:
    """Yield the means that `describe(values, labels)` gives each `wanted` class, without the rest of its work."""
    class_shares, classes, spreads = _draw_classes(values, labels, None, 0)
    for label, own, start in zip(
        np.flatnonzero(class_shares), classes, _starts(class_shares, classes, 0), strict=True
    ):
        if label in wanted:
            yield _fit_class(own, start, spreads)[1]


def _allowed(class_shares: Floats) -> Ints:
    """Return the most components that each class may have."""
    allowed = COMPONENTS * np.sqrt(class_shares) / np.sqrt(class_shares).sum()
    return np.asarray(np.clip(allowed.round(), FEWEST_COMPONENTS, MOST_COMPONENTS).astype(np.int64))


def _draw_classes(
    values: Floats, labels: Ints, shares: Floats | None, seed: int
) -> tuple[Floats, list[Floats], Floats]:
    """Return each class's share, some events of each class that has any, and the typical spread in each channel."""
    sizes = np.bincount(labels, minlength=0 if shares is None else len(shares))
    class_shares = np.where(sizes, sizes if shares is None else np.maximum(shares, 1e-9), 0.0)
    class_shares /= class_shares.sum()
    present, most = np.flatnonzero(sizes), _allowed(class_shares) * EVENTS_PER_COMPONENT
    own_lots, classes = lots(values, seed), []
    for label in present:
        rows = np.flatnonzero(labels == label)
        classes.append(np.asarray(values[rows[lowest(own_lots[rows], most[label])]], dtype=np.float64))
    classes = _pulled_in(classes)
    return class_shares, classes, _typical_spreads(classes, class_shares[present])


def _pulled_in(classes: list[Floats]) -> list[Floats]:
    """Return the events without wild values, of which a single one would set its channel's spread."""
    low, high = np.quantile(np.concatenate([own[:RANGE_EVENTS] for own in classes]), [0.01, 0.99], axis=0)
    reach = np.where(high > low, FARTHEST * (high - low), np.inf)
    return [own.clip(low - reach, high + reach) for own in classes]


def _fit_classes(
    class_shares: Floats, classes: list[Floats], spreads: Floats, seed: int
) -> tuple[Ints, Floats, Floats, Floats]:
    """Return the class, weight, mean and whitener of each component."""
    starts = _starts(class_shares, classes, seed)
    fits = [_fit_class(own, start, spreads) for own, start in zip(classes, starts, strict=True)]
    weights, means, whiteners = (np.concatenate(part) for part in zip(*fits, strict=True))
    return np.repeat(np.flatnonzero(class_shares), [len(fit[0]) for fit in fits]), weights, means, whiteners


def _starts(class_shares: Floats, classes: list[Floats], seed: int) -> Iterator[tuple[int, Floats]]:
    """Yield what `learning.clusters` starts from in each class: an event, and a draw for each further component."""
    rng = np.random.default_rng(seed)
    for own, most in zip(classes, _allowed(class_shares)[class_shares > 0], strict=True):
        events, channels = own.shape
        fewest = FEWEST_EVENTS_PER_CHANNEL * max(channels, 5)
        yield int(rng.integers(events)), rng.random(min(max(events // fewest, 1), most) - 1)


def _typical_spreads(classes: list[Floats], shares: Floats) -> Floats:
    """Return the standard deviation within a class in each channel, or 1 for a channel that never varies."""
    variances = np.array([own.var(axis=0) for own in classes])
    within = np.sqrt(np.average(variances, axis=0, weights=np.sqrt(shares)))
    overall = np.concatenate(classes).std(axis=0)
    size = np.abs(classes[0][0])
    return np.where(overall > 1e-9 * size, np.maximum(within, 0.01 * overall), np.maximum(size, 1.0))


def _fit_class(values: Floats, start: tuple[int, Floats], spreads: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the weights, means and whiteners of a Student-t mixture."""
    centre, channels = values.mean(axis=0), values.shape[1]
    standard = (values - centre) / spreads
    sizes, means, inverses = learning.fit_mixture(standard, learning.clusters(standard, *start))
    whiteners = np.ascontiguousarray(inverses.transpose(0, 2, 1)) / spreads[:, None]
    return sizes / sizes.sum(), centre + means[:, :channels] * spreads, whiteners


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
    totals, (sizes, _, _) = pulls(draft, events, share_out(draft, distances, counts, draft.shares, rounds=20))
    # With few events the quantile is simply the largest, and new events often lie beyond it.
    edge = max(float(np.quantile(distances.min(axis=1), EDGE_QUANTILE)), draft.channels)
    return replace(
        draft, edge=float(np.sqrt(edge)), resting_pulls=to_digits(totals / sizes[:, None, None], SAVED_DIGITS)
    )
