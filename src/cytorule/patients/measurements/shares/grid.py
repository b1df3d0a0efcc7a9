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
        _find_levels(np.ascontiguousarray(events), self.start, 1 / self.step, levels)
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
def _find_levels(events: Floats, start: Floats, per_step: Floats, levels: Levels) -> None:
    for channel in range(events.shape[1]):
        low, gain, row = start[channel], per_step[channel], levels[channel]
        for event in range(events.shape[0]):
            row[event] = np.uint8(
                np.int32(min(max((events[event, channel] - low) * gain, 0.0), LEVELS - 1.0))
            )


@kernel
def _count_gates(levels: Levels, sides: Ints, counts: Ints) -> None:
    channels, events = levels.shape
    for first in range(0, events, _CHUNK):
        size = min(_CHUNK, events - first)
        words = (size + 63) // 64
        at_least = np.zeros((channels, LEVELS, words), dtype=np.uint64)
        for channel in range(channels):
            bits, own = at_least[channel], levels[channel, first : first + size]
            for event in range(size):
                bits[own[event], event >> 6] |= np.uint64(1) << np.uint64(event & 63)
            for level in range(LEVELS - 2, -1, -1):
                lower, higher = bits[level], bits[level + 1]
                for word in range(words):
                    lower[word] |= higher[word]

        held = np.empty(words, dtype=np.uint64)
        row = 0
        for gate in range(len(counts)):
            for word in range(words):
                held[word] = at_least[0, 0, word]  # every event, without the spare bits of the last word
            while row < len(sides) and sides[row, 0] == gate:
                admitted = at_least[sides[row, 1], sides[row, 2]]
                flip = np.uint64(0) if sides[row, 3] else ~np.uint64(0)
                for word in range(words):
                    held[word] &= admitted[word] ^ flip
                row += 1
            total = np.uint64(0)
            for word in range(words):
                # The usual way to count a word's bits, which the compiler turns into one instruction.
                x = held[word]
                x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
                x = (x & np.uint64(0x3333333333333333)) + (
                    (x >> np.uint64(2)) & np.uint64(0x3333333333333333)
                )
                x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
                total += (x * np.uint64(0x0101010101010101)) >> np.uint64(56)
            counts[gate] += np.int64(total)
