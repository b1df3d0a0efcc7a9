"""Exact medians of many groups of rows, in memory that does not grow with the number of rows.

This is radix selection. A single-precision number is read as a key of 32 bits that sorts as the number does. Each
pass over the rows counts the next bits of the keys that agree with the median so far, which settles those bits of
the median. Once the keys that still agree are few enough to hold, a last pass collects them and they are sorted.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import exact_inner_kernel, kernel

Block = tuple[NDArray[np.float32], Mask]  # rows x columns, and groups x rows
Keys = NDArray[np.uint32]

SIGN = np.uint32(1 << 31)
MOST_HELD = 2**22  # keys that the last pass may collect
# A pass settles more bits if its table of counts then has no more than about 2 ** TABLE_BITS entries.
FEWEST_BITS, MOST_BITS, TABLE_BITS = 8, 11, 23


def medians(blocks: Callable[[], Iterable[Block]], rows: Ints, columns: int) -> Floats:
    """Return groups x columns, leaving out values that are not finite. An empty group has NaN.

    `blocks` is called once for each pass, and must yield the same values each time. `rows` is the size of each group.
    """
    shape = (len(rows), columns)
    # The first axis is for the two middle values, which are one and the same if the count is odd.
    known, ranks, unknown_bits = np.zeros((2, *shape), np.int64), None, 32
    agreeing = np.outer(rows, np.ones(columns, np.int64))
    most_bits = min(max(TABLE_BITS - known.size.bit_length(), FEWEST_BITS), MOST_BITS)
    while unknown_bits and agreeing.sum() > MOST_HELD:
        bits = min(most_bits, unknown_bits)
        unknown_bits -= bits
        counts = np.zeros((2, *shape, 2**bits), np.int64)
        for values, members in blocks():
            _count(_bits_of(values), members, known, unknown_bits, bits, counts)
        same = known[0] == known[1]
        np.copyto(counts[1], counts[0], where=same[..., None])
        if ranks is None:
            ranks = _middle_ranks(counts[0].sum(axis=-1))
        np.cumsum(counts, axis=-1, out=counts)
        digits = (counts[..., :-1] <= ranks[..., None]).sum(axis=-1, keepdims=True)
        below = (np.take_along_axis(counts, digits - 1, -1) * (digits > 0))[..., 0]
        level = np.take_along_axis(counts, digits, -1)[..., 0] - below
        ranks, known = ranks - below, (known << bits) + digits[..., 0]
        agreeing = level[0] + level[1] * (known[0] != known[1])
    if unknown_bits:
        known, ranks = _by_sorting(blocks, known, unknown_bits, agreeing, ranks)
    assert ranks is not None
    keys = np.where(ranks[0] >= 0, known, SIGN).astype(np.uint32)
    middles = np.where(keys & SIGN, keys ^ SIGN, ~keys).view(np.float32)
    return np.where(ranks[0] >= 0, middles.mean(axis=0, dtype=np.float64), np.nan)


def _middle_ranks(sizes: Ints) -> Ints:
    """Return the ranks of the two middle values. The first is −1 where there are none."""
    return np.stack([(sizes - 1) // 2, sizes // 2])


def _by_sorting(
    blocks: Callable[[], Iterable[Block]], known: Ints, unknown_bits: int, room: Ints, ranks: Ints | None
) -> tuple[Ints, Ints]:
    """Return the whole keys of the middle values and their ranks, given room for the keys that agree so far."""
    ends = room.cumsum().reshape(room.shape)
    starts, held = ends - room, np.zeros(room.sum() + 1, np.uint32)
    filled = starts.copy()
    for values, members in blocks():
        _collect(_bits_of(values), members, known, unknown_bits, filled, ends, held)
    for start, stop in zip(starts.ravel().tolist(), filled.ravel().tolist(), strict=True):
        held[start:stop].sort()
    if ranks is None:
        ranks = _middle_ranks(filled - starts)
    # Two middle values that differ in their known bits are neighbours all the same.
    upper = np.where(known[0] == known[1], ranks[1], ranks[0] + 1)
    return held[starts + np.stack([ranks[0], upper])].astype(np.int64), ranks


def _bits_of(values: NDArray[np.float32]) -> Keys:
    return np.ascontiguousarray(values).view(np.uint32)


@exact_inner_kernel
def _key(bits: int) -> int:
    """Return the key of a number, or −1 if it is not finite."""
    value = np.int64(bits)
    # Flipping every bit of a negative number, and the sign of any other, puts them in order.
    key = value ^ (0xFFFFFFFF if value >> 31 else 0x80000000)
    return int(key) if (value >> 23) & 255 != 255 else -1


@kernel
def _count(values: Keys, members: Mask, known: Ints, shift: int, bits: int, counts: Ints) -> None:
    """Count the `bits` at `shift` of each group's keys whose higher bits are `known`.

    Keys that agree with both middle values are counted for the first alone.
    """
    mask = (1 << bits) - 1
    for group in range(len(members)):
        for row in range(len(values)):
            if members[group, row]:
                for column in range(values.shape[1]):
                    key = _key(values[row, column]) >> shift
                    if key >> bits == known[0, group, column]:
                        counts[0, group, column, key & mask] += 1
                    elif key >> bits == known[1, group, column]:
                        counts[1, group, column, key & mask] += 1


@kernel
def _collect(
    values: Keys, members: Mask, known: Ints, shift: int, filled: Ints, ends: Ints, held: Keys
) -> None:
    """Put each group's keys whose bits above `shift` are `known` in `held`, from `filled` on and before `ends`."""
    spare = len(held) - 1  # takes the other keys, which is quicker than to branch
    for group in range(len(members)):
        for row in range(len(values)):
            if members[group, row]:
                for column in range(values.shape[1]):
                    key, place = _key(values[row, column]), filled[group, column]
                    agrees = (key >> shift == known[0, group, column]) | (
                        key >> shift == known[1, group, column]
                    )
                    wanted = agrees & (place < ends[group, column])
                    held[np.uint64(spare + wanted * (place - spare))] = key
                    filled[group, column] = place + wanted
