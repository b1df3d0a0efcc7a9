"""Where each channel's bright cells lie, however many or few they are."""

import numpy as np

from cytorule.arrays import Floats

LOW, TOP = 0.1, 0.999  # the quantiles that span a channel
BRIGHT_FROM = 2 / 3  # of that span
MOST_EVENTS = 12_000  # of which the top thousandth still holds several
# Aggregates and off-scale events would pass for a rare marker's cells. They lie above this quantile in most channels,
# and in at least so many.
STRAY, STRAY_CHANNELS = 0.99, 3


def bright_levels(events: Floats) -> Floats:
    """Return for each channel the median of the cells in the top third of its span.

    That is the middle of a marker's positive peak if this holds from about 0.2% to 90% of the cells. A quantile would
    jump to the other peak as the share changed. In a channel with one peak, it is near the 97th percentile.
    """
    step = -(-len(events) // MOST_EVENTS)
    by_channel = np.ascontiguousarray(events[::step].T)
    rank = int(STRAY * by_channel.shape[1])
    is_high = by_channel > np.partition(by_channel, rank, axis=1)[:, [rank]]
    is_stray = is_high.sum(axis=0, dtype=np.int16) >= max(STRAY_CHANNELS, len(by_channel) // 2 + 1)
    ordered = by_channel.compress(~is_stray, axis=1)
    ordered.sort(axis=1)
    return np.array([_bright_level(own) for own in ordered])


def _bright_level(ordered: Floats) -> float:
    count = max(int(ordered.searchsorted(ordered[-1])), 1)  # without any pile at the end of the scale
    low, top = float(ordered[int(LOW * count)]), float(ordered[int(TOP * count)])
    first = ordered.searchsorted(low + BRIGHT_FROM * (top - low))
    return float(ordered[(first + count) // 2])
