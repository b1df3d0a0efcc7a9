"""The quantiles and correlations of one file's events."""

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel, summing_kernel
from cytorule.numerics.gram import TILE, add_products, symmetric, tiles

# A histogram shows which few events lie near each quantile. Its ends are open, so its range bears only on speed.
_BINS = 2048
_BINS_PER_SD = _BINS / 8


def quantiles(events: Floats, shares: tuple[float, ...], mean: Floats, sd: Floats) -> Floats:
    """Return `np.quantile(events, shares, axis=0)`, many times as fast, given the channels' rough means and SDs."""
    whole, fraction = np.divmod(np.array(shares) * (len(events) - 1), 1)
    either_side = np.minimum(np.append(whole, whole + 1), len(events) - 1).astype(np.int64)
    ranks = np.sort(either_side)
    by_channel = np.ascontiguousarray(events.T)
    near = np.empty_like(by_channel)
    counts, ranks_in_near = np.empty(len(near), np.int64), np.empty((len(near), len(ranks)), np.int64)
    _pick_near(by_channel, ranks, mean, _BINS_PER_SD / np.maximum(sd, 1e-100), near, counts, ranks_in_near)
    found = [
        np.sort(own[:count])[places] for own, count, places in zip(near, counts, ranks_in_near, strict=True)
    ]
    below, above = np.transpose(found)[np.searchsorted(ranks, either_side)].reshape(2, len(shares), -1)
    return np.asarray(below + fraction[:, None] * (above - below))


@kernel
def _pick_near(
    by_channel: Floats,
    ranks: Ints,
    mean: Floats,
    per_bin: Floats,
    near: Floats,
    counts: Ints,
    ranks_in_near: Ints,
) -> None:
    """Copy the values in those bins that hold the ascending `ranks` to `near`, and say what each rank is among them."""
    bins = np.empty(by_channel.shape[1], dtype=np.uint16)
    for channel in range(len(by_channel)):
        values, middle, gain = by_channel[channel], mean[channel], per_bin[channel]
        for event in range(len(values)):
            place = (values[event] - middle) * gain + _BINS / 2
            bins[event] = np.int32(min(max(place, 0.0), _BINS - 1.0))
        sizes = np.zeros(_BINS, dtype=np.int32)
        for event in range(len(values)):
            sizes[bins[event]] += 1

        is_picked, before, picked_before = np.zeros(_BINS, dtype=np.bool_), 0, 0
        order = 0
        for own in range(_BINS):
            while order < len(ranks) and ranks[order] < before + sizes[own]:
                is_picked[own] = True
                ranks_in_near[channel, order] = ranks[order] - before + picked_before
                order += 1
            before += sizes[own]
            picked_before += sizes[own] if is_picked[own] else 0

        count, picked = 0, near[channel]
        for event in range(len(values)):
            if is_picked[bins[event]]:
                picked[count] = values[event]
                count += 1
        counts[channel] = count


def correlations(events: Floats) -> Floats:
    """Return Pearson's r for each pair of channels, or 0 where one of them is constant."""
    channels = events.shape[1]
    (tile,) = tiles(1, channels + 1)
    lower = np.zeros((len(tile), len(tile)))
    _add_up_products(np.ascontiguousarray(events.T), tile, lower)
    products = symmetric(lower, channels + 1)
    sums = products[-1, :-1]
    scatter = products[:-1, :-1] - np.outer(sums, sums) / len(events)
    norms = np.sqrt(np.maximum(np.diag(scatter), 1e-100))
    return (scatter / np.outer(norms, norms))[np.tri(channels, k=-1, dtype=bool).T]


@summing_kernel
def _add_up_products(by_channel: Floats, tile: Floats, lower: Floats) -> None:
    """Sum the products of the differences from the first event. A further channel of ones gives their sums."""
    channels, events = by_channel.shape
    for event in range(TILE):
        tile[channels, event] = 1
    for start in range(0, events, TILE):
        for channel in range(channels):
            given, wanted, origin = (
                by_channel[channel, start : start + TILE],
                tile[channel],
                by_channel[channel, 0],
            )
            for event in range(len(given)):
                wanted[event] = given[event] - origin
        add_products(tile, tile, min(TILE, events - start), lower)
