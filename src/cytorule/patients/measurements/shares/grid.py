"""Rectangular gates whose sides lie on a grid, so that thousands can be counted in a millisecond.

Each channel's range is cut into LEVELS equal steps, and an event is known by its level in each channel. For
every channel and level, one bit per event says whether the event is at that level or above. A gate's events
are then the AND of a few rows of bits, 64 events at a time.
"""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Mask, check_shape, require
from cytorule.jit import kernel
from cytorule.patients.measurements.shares.bits import WORD, at_least, count_ones

Levels = NDArray[np.uint8]  # channels by events

LEVELS = 40  # a step is then about a third of one population's SD
STRAY_SHARE = 0.0005  # of the events lie beyond each end of the grid, so that outliers do not stretch it
# The grid starts this share of a step below the lowest values. The number is irrational, so that no side falls
# on a value that an instrument records, where rounding would decide which events are inside.
_OFFSET = 2**0.5 - 1
_CHUNK = 8192  # events whose bits are held at once; few enough to stay in the processor's cache


class Side(NamedTuple):
    """One side of a gate. It admits the events at `level` or above if `above`, and otherwise the rest."""

    channel: int
    level: int
    above: bool


Outline = tuple[Side, ...]  # a gate, which holds the events that all its sides admit


class Grid(Struct, frozen=True):
    """Level k of a channel starts at the scaled value `start + k · step`. The first and last are open-ended."""

    start: Floats
    step: Floats

    def __post_init__(self) -> None:
        check_shape("start", self.start, -1)
        check_shape("step", self.step, len(self.start))
        require((self.step > 1e-100).all(), "a grid's steps must be above 0")

    @classmethod
    def over(cls, events: Floats) -> Self:
        """Return the grid that spans these scaled events."""
        low, high = np.quantile(events, [STRAY_SHARE, 1 - STRAY_SHARE], axis=0)
        step = np.where(high - low > 1e-90, high - low, 1.0) / (LEVELS - 1)
        return cls(low - _OFFSET * step, step)

    def levels(self, events: Floats) -> Levels:
        """Return the level of each value, given finite scaled events by channels."""
        levels = np.empty(events.shape[::-1], dtype=np.uint8)
        _find_levels(np.ascontiguousarray(events.T), self.start, 1 / self.step, levels)
        return levels

    def value(self, side: Side) -> float:
        """Return the scaled value at which a side lies."""
        return float(self.start[side.channel] + side.level * self.step[side.channel])


def side_table(outlines: list[Outline]) -> Ints:
    """Return a row for each side of each gate in turn: the gate's number, then the fields of `Side`."""
    rows = [(number, *side) for number, outline in enumerate(outlines) for side in outline]
    return np.array(rows, dtype=np.int64).reshape(-1, 4)


def count_gates(levels: Levels, sides: Ints) -> Ints:
    """Return the number of events in each gate of a `side_table`."""
    counts = np.zeros(sides[-1, 0] + 1 if len(sides) else 0, dtype=np.int64)
    _count_gates(np.ascontiguousarray(levels), sides, counts)
    return counts


def inside(levels: Levels, outline: Outline) -> Mask:
    """Return which events one gate holds."""
    held = np.ones(levels.shape[1], dtype=bool)
    for side in outline:
        held &= (levels[side.channel] >= side.level) == side.above
    return held


@kernel
def _find_levels(by_channel: Floats, start: Floats, per_step: Floats, levels: Levels) -> None:
    for channel in range(len(by_channel)):
        values, low, gain, row = by_channel[channel], start[channel], per_step[channel], levels[channel]
        for event in range(len(values)):
            row[event] = np.uint8(np.int32(min(max((values[event] - low) * gain, 0.0), LEVELS - 1.0)))


@kernel
def _count_gates(levels: Levels, sides: Ints, counts: Ints) -> None:
    channels, events = levels.shape
    # Padded, to spread over the cache.
    bits = np.empty((channels * LEVELS, _CHUNK // WORD + 8), dtype=np.uint64)
    held, from_one = np.empty(_CHUNK // WORD, dtype=np.uint64), np.empty(_CHUNK, dtype=np.uint8)
    for first in range(0, events, _CHUNK):
        size = min(_CHUNK, events - first)
        # Vector loops take many words at a time, and would be slow over the rest. So there is no rest.
        words = (size + 16 * WORD - 1) // (16 * WORD) * 16
        for channel in range(channels):
            # Here the levels count from 1, and 0 marks the places that are left over in the last chunk.
            own = levels[channel, first : first + size]
            for event in range(size):
                from_one[event] = own[event] + np.uint8(1)
            from_one[size:] = 0
            for word in range(words):
                for level in range(LEVELS):
                    # Unsigned, which spares a test for a negative one.
                    row = np.uint64(channel * LEVELS + level)
                    bits[row, word] = at_least(from_one, word * WORD, np.uint8(level + 1))

        side = 0
        for gate in range(len(counts)):
            for word in range(words):
                held[word] = bits[0, word]  # every event
            while side < len(sides) and sides[side, 0] == gate:
                row = np.uint64(sides[side, 1] * LEVELS + sides[side, 2])
                flip = np.uint64(0) if sides[side, 3] else ~np.uint64(0)
                for word in range(words):
                    held[word] &= bits[row, word] ^ flip
                side += 1
            total = 0
            for word in range(words):
                total += count_ones(held[word])
            counts[gate] += total
