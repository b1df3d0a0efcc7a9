"""Exact medians of many groups of rows, in memory that does not grow with the number of rows.

This is radix selection. A single-precision number is read as four bytes that sort as the number does. Each
pass over the rows counts the next byte of the values that agree with the median so far, which settles that
byte of the median.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import kernel

Block = tuple[NDArray[np.float32], Mask]  # rows x columns, and groups x rows

SIGN = np.uint32(1 << 31)
SHIFTS = (24, 16, 8, 0)  # of each byte, the most significant first


def medians(blocks: Callable[[], Iterable[Block]], groups: int, columns: int) -> Floats:
    """Return groups x columns, leaving out values that are not finite. An empty group has NaN.

    `blocks` is called once for each pass, and must yield the same values each time.
    """
    # The last axis is for the two middle values, which are one and the same if the count is odd.
    known = np.zeros((groups, columns, 2), np.int64)
    for shift in SHIFTS:
        counts = np.zeros((groups, columns, 2, 256), np.int64)
        for values, members in blocks():
            _count_bytes(np.ascontiguousarray(values).view(np.uint32), members, known, shift, counts)
        if shift == SHIFTS[0]:
            sizes = counts[:, :, 0].sum(axis=-1)
            ranks = np.stack([(sizes - 1) // 2, sizes // 2], axis=-1)
        is_below = counts.cumsum(axis=-1) <= ranks[..., None]
        ranks -= (counts * is_below).sum(axis=-1)
        known = 256 * known + is_below.sum(axis=-1)
    keys = np.where(sizes[..., None] > 0, known, SIGN).astype(np.uint32)
    middles = np.where(keys & SIGN, keys ^ SIGN, ~keys).view(np.float32)
    return np.where(sizes > 0, middles.mean(axis=-1, dtype=np.float64), np.nan)


@kernel
def _count_bytes(bits: NDArray[np.uint32], members: Mask, known: Ints, shift: int, counts: Ints) -> None:
    """Count the byte at `shift` of each group's values whose higher bytes are `known`."""
    keys = np.empty(bits.shape[1], np.int64)
    for row in range(len(bits)):
        for column in range(len(keys)):
            value = np.int64(bits[row, column])
            # Flipping every bit of a negative number, and the sign of any other, puts them in order.
            key = value ^ (0xFFFFFFFF if value >> 31 else 0x80000000)
            is_finite = (value >> 23) & 255 != 255
            keys[column] = key >> shift if is_finite else -1
        for group in range(len(members)):
            if members[group, row]:
                for column in range(len(keys)):
                    for middle in range(2):
                        if keys[column] >> 8 == known[group, column, middle]:
                            counts[group, column, middle, keys[column] & 255] += 1
