"""The loops that decide events from a look-up table. docs/reference/lookup-tables.md defines the arithmetic.

Events come as one flat array, one event after another. Numba widens integers to 64 bits, so the loops cast
back to 32, which lets eight values share a vector register. Indices are cast to unsigned integers, which
spares the check for negative ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import kernel

CHUNK = 256  # events that pass through each stage together
PRECISION = 10  # bits of a code, after its leading one, that its slot keeps
MANTISSA_BITS, EXPONENT_BIAS = 23, 127  # of a single-precision number
NOT_WHOLE, WRONG_LENGTH = -1, -2  # what `decide` returns in place of a count
Entries = NDArray[np.int32]


@kernel
def to_slots(codes: Entries) -> None:
    """Replace each code by its slot.

    A large code's slot depends on its number of digits and on the PRECISION bits after its leading one. Those
    are the exponent and the start of the mantissa of the code as a float, so converting it finds both at once.
    """
    for i in range(len(codes)):
        # -1 if negative and 0 if not, so (x ^ sign) - sign negates x or leaves it.
        sign = np.int32(codes[i] >> 31)
        size = np.int32(np.int32(codes[i] ^ sign) - sign)
        # Clear the first bit that the slot drops, so that the conversion cannot round up into the next slot.
        rounds_down = np.int32(size & ~np.int32(size >> (PRECISION + 1)))
        leading_bits = np.float32(rounds_down).view(np.int32) >> (MANTISSA_BITS - PRECISION)
        slot = np.int32(leading_bits - ((EXPONENT_BIAS - 1 + PRECISION) << PRECISION))
        slot = size if size < np.int32(1 << PRECISION) else slot  # a small code is its own slot
        codes[i] = np.int32(slot ^ sign) - sign


@kernel
def decide(values: NDArray[Any], limits: Floats, plan: Ints, entries: Entries, keep: Mask) -> int:
    """Fill `keep` and return how many events are kept, or NOT_WHOLE or WRONG_LENGTH.

    The rows of `limits` hold each input's factor, least and greatest value, repeated for a chunk of events.
    The least value is 0 only for an input that must be a whole number.

    `plan` holds whether slots are compressed, the number of inputs, the number of rows of the matrix, and the
    matrix. Then come four numbers for each term: its axis, its zero, whether it is the last of its condition,
    and that condition's threshold.
    """
    compressed, width, rows = plan[0], plan[1], plan[2]
    if len(values) != width * len(keep):
        return WRONG_LENGTH
    matrix, terms = plan[3:], plan[3 + rows * width :]
    factors, lows, highs = limits[0], limits[1], limits[2]
    any_whole = False
    for k in range(width):
        any_whole |= lows[k] == 0

    # One allocation holds, for each event of a chunk: its total, whether it has passed so far, its codes, its
    # axes, and room for `_mix` to transpose the codes.
    space = np.empty((2 + width + rows + width) * min(CHUNK, len(keep)), np.int32)
    kept = 0
    for start in range(0, len(keep), CHUNK):
        given, out = values[start * width :], keep[start : start + CHUNK]
        n = len(out)
        totals, passed, codes = space[:n], space[n : 2 * n], space[2 * n : (2 + width) * n]
        for i in range(n):
            totals[i], passed[i] = 0, 1

        # Codes. The first loop has no branch, so it is vectorised. The second runs only if it saw a bad value.
        any_bad = np.int64(0)
        for j in range(len(codes)):
            value = np.float64(given[j])
            usable = value if (value >= lows[j]) & (value <= highs[j]) else 0.0  # NaN also becomes 0
            any_bad |= np.int64(usable != value)
            if any_whole:
                any_bad |= np.int64((lows[j] == 0) & (np.trunc(value) != value))
            codes[j] = np.int32(usable * factors[j])
        if any_bad:
            for j in range(len(codes)):
                value = np.float64(given[j])
                if not lows[j] <= value <= highs[j]:
                    passed[j // width] = 0
                elif lows[j] == 0 and value != np.trunc(value):
                    return NOT_WHOLE

        # Axes and slots. Axis a of event i is at axes[a * axis_stride + i * event_stride].
        axes, axis_stride, event_stride = codes, 1, width
        if rows:
            axes, axis_stride, event_stride = space[(2 + width) * n : (2 + width + rows) * n], n, 1
            _mix(codes, matrix, width, space[(2 + width + rows) * n :], axes)
        if compressed:
            to_slots(axes)

        # Conditions.
        for term in range(0, len(terms), 4):
            axis, zero, is_last = terms[term], terms[term + 1], terms[term + 2]
            slots = axes[axis * axis_stride :]
            for i in range(n):
                totals[i] += entries[np.uint64(zero + slots[np.uint64(i * event_stride)])]
            if is_last:
                threshold = np.int32(terms[term + 3])
                for i in range(n):
                    passed[i] &= totals[i] > threshold
                    totals[i] = 0
        for i in range(n):
            out[i] = passed[i] != 0
            kept += passed[i]
    return kept


@kernel
def _mix(codes: Entries, matrix: Ints, width: int, columns: Entries, axes: Entries) -> None:
    """Fill `axes` (rows x events) with the matrix times `codes` (events x inputs), transposed into `columns`."""
    n = len(codes) // width
    for k in range(width):
        column, source = columns[k * n :], codes[k:]
        for i in range(n):
            column[i] = source[np.uint64(i * width)]
    sums, last = np.empty(n, np.int64), width - 1
    for row in range(len(axes) // n):
        axis, weights = axes[row * n :], matrix[row * width :]
        # Each pass adds four inputs (a to d) times their weights (p to s), to load and store the sums less often.
        # Beyond the last input, the weights are 0.
        for k in range(0, width, 4):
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
def decide_directly(
    words: NDArray[Any], shift: int, tables: tuple[Entries, ...], threshold: int, keep: Mask
) -> None:
    """Decide a single condition from a table for each input, indexed by the leading bits of its value.

    `words` holds the values' bits as unsigned integers.
    """
    width = len(tables)  # known to the compiler, which unrolls the inner loop
    # Masking the shift with 63 tells the compiler that it is less than a word, so that it need not check.
    for i in range(len(keep)):
        total = 0
        for k in range(width):
            total += tables[k][np.uint64(words[i * width + k]) >> np.uint64(shift & 63)]
        keep[i] = total > threshold
