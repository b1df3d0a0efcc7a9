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
    per_bin = _BINS_PER_SD / np.maximum(sd, 1e-100)
    near, ranks_in_near = _near_ranks(np.ascontiguousarray(events.T), ranks, mean, per_bin)
    near.sort(axis=1)
    found = np.take_along_axis(near, ranks_in_near[:, np.searchsorted(ranks, either_side)], axis=1)
    below, above = found.T.reshape(2, len(shares), -1)
    return np.asarray(below + fraction[:, None] * (above - below))


@kernel
def _near_ranks(by_channel: Floats, ranks: Ints, mean: Floats, per_bin: Floats) -> tuple[Floats, Ints]:
    """Return each channel's values in the bins that hold the ascending `ranks`, and each rank's rank among those.

    The rows of values are made equally long with infinities.
    """
    channels, events = by_channel.shape
    bins, is_picked = np.empty((channels, events), np.uint16), np.zeros((channels, _BINS), np.bool_)
    ranks_in_near, most = np.empty((channels, len(ranks)), np.int64), 0
    for channel in range(channels):
        values, own_bins, middle, gain = by_channel[channel], bins[channel], mean[channel], per_bin[channel]
        for event in range(events):
            own_bins[event] = np.int32(
                min(max((values[event] - middle) * gain + _BINS / 2, 0.0), _BINS - 1.0)
            )
        sizes = np.zeros(_BINS, dtype=np.int32)
        for event in range(events):
            sizes[own_bins[event]] += 1
        order = before = picked_before = 0
        for number in range(_BINS):
            while order < len(ranks) and ranks[order] < before + sizes[number]:
                is_picked[channel, number] = True
                ranks_in_near[channel, order] = ranks[order] - before + picked_before
                order += 1
            before += sizes[number]
            picked_before += sizes[number] * is_picked[channel, number]
        most = max(most, picked_before)

    near = np.full((channels, most), np.inf)
    for channel in range(channels):
        count = 0
        for event in range(events):
            if is_picked[channel, bins[channel, event]]:
                near[channel, count] = by_channel[channel, event]
                count += 1
    return near, ranks_in_near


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
