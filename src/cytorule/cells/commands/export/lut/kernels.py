"""The loops that decide events from a look-up table. docs/lut.md defines the arithmetic.

Events come flat, one after another. The casts to 32 bits let eight values share a vector register.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import kernel

CHUNK = 256  # events that pass through each stage together
PRECISION = 10  # bits of a code, after its leading one, that its slot keeps
NOT_WHOLE, WRONG_LENGTH = -1, -2
Entries = NDArray[np.int32]


@kernel
def to_slots(codes: Entries) -> None:
    """Replace each code by its slot, which is read off the code's bits as a single-precision number."""
    for i in range(len(codes)):
        sign = np.int32(codes[i] >> 31)
        size = np.int32(np.int32(codes[i] ^ sign) - sign)
        safe = np.int32(
            size & ~np.int32(size >> (PRECISION + 1))
        )  # a zero under the kept bits stops any carry
        slot = np.int32(
            (np.float32(safe).view(np.int32) >> (23 - PRECISION)) - ((126 + PRECISION) << PRECISION)
        )
        slot = size if size < np.int32(1 << PRECISION) else slot
        codes[i] = np.int32(slot ^ sign) - sign


@kernel
def decide(values: NDArray[Any], limits: Floats, plan: Ints, entries: Entries, keep: Mask) -> int:
    """Fill `keep` and return how many events are kept, or NOT_WHOLE or WRONG_LENGTH.

    The rows of `limits` hold each input's factor, least and greatest value, repeated for a chunk of events.
    `plan` holds whether codes become slots, the numbers of inputs and of matrix rows, the matrix, and for each term its
    axis, its zero, whether it ends a condition, and that condition's threshold.
    """
    compressed, width, rows = plan[0], plan[1], plan[2]
    if len(values) != width * len(keep):
        return WRONG_LENGTH
    matrix, terms = plan[3:], plan[3 + rows * width :]
    factors, lows, highs = limits[0], limits[1], limits[2]
    whole = False
    for k in range(width):
        whole |= lows[k] == 0
    most = min(CHUNK, len(keep))
    space = np.empty((2 * width + rows + 2) * most, np.int32)
    kept = 0
    for start in range(0, len(keep), CHUNK):
        given, out = values[start * width :], keep[start : start + CHUNK]
        n = len(out)
        totals, good, codes = space[:n], space[n : 2 * n], space[2 * n : (2 + width) * n]
        for i in range(n):
            totals[i], good[i] = 0, 1

        odd = np.int64(0)
        for j in range(len(codes)):
            value = np.float64(given[j])
            held = value if (value >= lows[j]) & (value <= highs[j]) else 0.0  # also for NaN
            odd |= np.int64(held != value)
            if whole:
                odd |= np.int64((lows[j] == 0) & (np.trunc(value) != value))
            codes[j] = np.int32(held * factors[j])
        if odd:
            for j in range(len(codes)):
                value = np.float64(given[j])
                if not lows[j] <= value <= highs[j]:
                    good[j // width] = 0
                elif lows[j] == 0 and value != np.trunc(value):
                    return NOT_WHOLE

        axes, across, along = codes, 1, width
        if rows:
            axes, across, along = space[(2 + width) * n : (2 + width + rows) * n], n, 1
            _mix(codes, matrix, width, space[(2 + width + rows) * n :], axes)
        if compressed:
            to_slots(axes)

        for term in range(0, len(terms), 4):
            slots, zero = axes[terms[term] * across :], terms[term + 1]
            for i in range(n):
                totals[i] += entries[np.uint64(zero + slots[np.uint64(i * along)])]
            if terms[term + 2]:
                threshold = np.int32(terms[term + 3])
                for i in range(n):
                    good[i] &= totals[i] > threshold
                    totals[i] = 0
        for i in range(n):
            out[i] = good[i] != 0
            kept += good[i]
    return kept


@kernel
def _mix(codes: Entries, matrix: Ints, width: int, columns: Entries, axes: Entries) -> None:
    """Fill `axes`, row after row of the matrix, from codes that lie event after event."""
    n = len(codes) // width
    for k in range(width):
        column, source = columns[k * n :], codes[k:]
        for i in range(n):
            column[i] = source[np.uint64(i * width)]
    sums, last = np.empty(n, np.int64), width - 1
    for row in range(len(axes) // n):
        axis, weights = axes[row * n :], matrix[row * width :]
        for k in range(0, width, 4):  # four inputs a pass; past the last, their weights are 0
            a, p = columns[k * n :], np.int32(weights[k])
            b, q = columns[min(k + 1, last) * n :], np.int32(weights[k + 1] if k + 1 < width else 0)
            c, r = columns[min(k + 2, last) * n :], np.int32(weights[k + 2] if k + 2 < width else 0)
            d, s = columns[min(k + 3, last) * n :], np.int32(weights[k + 3] if k + 3 < width else 0)
            for i in range(n):
                total = p * a[i] + q * b[i] + r * c[i] + s * d[i] + (sums[i] if k else 0)  # in 64 bits
                if k + 4 < width:
                    sums[i] = total
                else:
                    axis[i] = total >> 31


@kernel
def decide_by_bits(
    words: NDArray[Any], shift: int, tables: tuple[Entries, ...], threshold: int, keep: Mask
) -> None:
    """Decide a single condition from tables that the leading bits of each input's value index directly."""
    width = len(tables)  # known to the compiler, which unrolls the inner loop
    for i in range(len(keep)):
        total = 0
        for k in range(width):
            total += tables[k][np.uint64(words[i * width + k]) >> np.uint64(shift & 63)]
        keep[i] = total > threshold
