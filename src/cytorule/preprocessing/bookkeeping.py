"""Recognise, by their values, columns that record something about an event instead of measuring it.

A rule that read a clock or a sample number would look perfect in training and be worthless afterwards.
Columns with a telling name are already gone (`data.roles`); this finds those with a name such as "X".
"""

from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Values
from cytorule.data.channels import names_a_stain
from cytorule.data.sample import Channel
from cytorule.preprocessing.channel_kinds import is_scatter

FEW_CODES = "a few whole numbers, like a label"

# A measurement rises from one event to the next as often as it falls. A clock goes one way, apart from the
# times that it wraps round: at least this many steps for each step back.
CLOCK_STEPS_PER_RESET = 20
# The fewest steps in one direction that count as a clock. Twelve random values are in order once in 10^8.
MIN_CLOCK_STEPS = 11
# With fewer events than this, a coarse measurement also has few distinct values, so those tell nothing.
MIN_EVENTS = 200
# A column whose value changes at fewer than this share of events numbers samples or batches.
MAX_CHANGING_SHARE = 0.01
# A marker that is seldom seen changes as rarely, but is zero in at least this share of events.
RARE_MARKER_ZEROS = 0.9
# Up to this many whole numbers are class codes. Up to the second limit they are cluster numbers, if the
# lowest and the highest are both common: a measurement thins out towards one end at least.
MAX_CLASS_CODES = 16
MAX_CLUSTER_CODES = 200
COMMON_CODE = 0.25  # of the mean count of a code
# Whole numbers that never repeat are row numbers if a measurement would have repeated this often by chance.
# It then has no repeat with probability exp(-20).
MIN_CHANCE_REPEATS = 20


def bookkeeping_reasons(channels: Sequence[Channel], files: Sequence[Values]) -> list[str | None]:
    """Return for each channel why it cannot be a measurement, or None, given each file's events in order."""
    columns = [[events[np.isfinite(events[:, j]), j] for events in files] for j in range(len(channels))]
    is_whole = [all((values == np.floor(values)).all() for values in column) for column in columns]
    whole_stands_out = sum(is_whole) <= len(channels) / 2
    reasons = [
        _reason(channel, column, whole=whole, whole_stands_out=whole_stands_out)
        for channel, column, whole in zip(channels, columns, is_whole, strict=True)
    ]
    if None not in reasons:  # if every channel has few values, that is how this instrument measures
        return [None if reason == FEW_CODES else reason for reason in reasons]
    return reasons


def _reason(channel: Channel, files: Sequence[Values], *, whole: bool, whole_stands_out: bool) -> str | None:
    """Judge one channel from its finite values in each file. `whole` says that they are all whole numbers."""
    if not any(len(values) for values in files):
        return "holds no numbers"
    steps = np.concatenate([np.diff(values) for values in files])
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if len(steps) and rises + falls == 0:
        return "constant within each file"
    if max(rises, falls) >= CLOCK_STEPS_PER_RESET * min(rises, falls) + MIN_CLOCK_STEPS:
        return "follows the order of events, like a clock"

    seldom_changes = rises + falls < MAX_CHANGING_SHARE * len(steps)
    if len(steps) < MIN_EVENTS or not (whole or seldom_changes):
        return None
    distinct, counts = np.unique(np.concatenate(files), return_counts=True)
    if _is_named_as_measurement(channel) and len(distinct) > 2:
        return None
    zero_is_commonest = distinct[counts.argmax()] == 0
    is_rare_marker = zero_is_commonest and counts.max() > RARE_MARKER_ZEROS * counts.sum()
    if seldom_changes and not is_rare_marker:
        return "the same over long runs of events, like a sample number"
    if not whole:
        return None

    # Among other channels of whole numbers, small ones that are commonly zero are counts of a dim marker.
    is_dim_count = zero_is_commonest and not whole_stands_out
    if len(distinct) == 2 or (len(distinct) <= MAX_CLASS_CODES and not is_dim_count):
        return FEW_CODES
    ends_are_common = min(counts[0], counts[-1]) > max(5, COMMON_CODE * counts.mean())
    if whole_stands_out and len(distinct) <= MAX_CLUSTER_CODES and ends_are_common:
        return FEW_CODES
    # n values drawn from a range of r whole numbers include about n^2 / 2r equal pairs.
    chance_repeats = sum(len(values) ** 2 for values in files) / (2 * float(np.ptp(distinct)))
    if chance_repeats > MIN_CHANCE_REPEATS and all(len(np.unique(values)) == len(values) for values in files):
        return "a different whole number for each event, like a row number"
    return None


def _is_named_as_measurement(channel: Channel) -> bool:
    return names_a_stain(channel.name) or names_a_stain(channel.label) or is_scatter(channel)
