"""Where each channel's bright cells lie, however many or few they are."""

import numpy as np

from cytorule.arrays import Floats

LOW, TOP = 0.1, 0.999  # the quantiles that span a channel, without its stray events
MOST_EVENTS = 12_000  # of which the top thousandth still holds several


def bright_levels(events: Floats) -> Floats:
    """Return for each channel the median of the cells in the upper half of its span.

    That is the middle of a marker's positive peak if this holds from about 0.2% to 90% of the cells. A quantile would
    jump to the other peak as the share changed. In a channel with one peak, it is near the 90th percentile.
    """
    step = -(-len(events) // MOST_EVENTS)
    by_channel = events[::step].T.astype(np.float32, order="C")
    by_channel.sort(axis=1)
    count = by_channel.shape[1]
    middles = by_channel[:, int(LOW * count)] / 2 + by_channel[:, int(TOP * count)] / 2
    medians = [
        own[(own.searchsorted(middle) + count) // 2] for own, middle in zip(by_channel, middles, strict=True)
    ]
    return np.array(medians, np.float64)
