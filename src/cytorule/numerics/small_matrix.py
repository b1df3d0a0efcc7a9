"""Arithmetic for use inside kernels, on arrays so small that a call to BLAS or libm would cost more.

`project` and `combine` take four rows of a matrix at a time, and so may run up to three entries past `count`.
There `rows` must hold valid indices, and `out` or `weights` must have room.

Loops over a `length` that is a multiple of LANES run wholly in vector registers.
"""

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, aligned_zeros
from cytorule.jit import inner_kernel

Rows = NDArray[np.uint64]  # indices of rows; unsigned, so that numba need not test for negative ones
LANES = 16  # numbers in one pass of a vectorised loop


def padded_zeros(rows: int, length: int) -> Floats:
    """Return a matrix of zeros whose rows are padded to a multiple of LANES and start on a cache line."""
    return aligned_zeros((rows, length + -length % LANES), np.float64)


@inner_kernel
def project(matrix: Floats, rows: Rows, count: int, length: int, vector: Floats, out: Floats) -> None:
    """Set ``out[:count]`` to ``matrix[rows[:count], :length] @ vector``, and the next three to zero."""
    for a in range(0, count, 4):
        p, q, r, s = rows[a], rows[a + 1], rows[a + 2], rows[a + 3]
        first = second = third = fourth = 0.0
        for i in range(length):
            first += matrix[p, i] * vector[i]
            second += matrix[q, i] * vector[i]
            third += matrix[r, i] * vector[i]
            fourth += matrix[s, i] * vector[i]
        out[a], out[a + 1], out[a + 2], out[a + 3] = first, second, third, fourth
    out[count] = out[count + 1] = out[count + 2] = 0.0


@inner_kernel
def combine(matrix: Floats, rows: Rows, count: int, length: int, weights: Floats, out: Floats) -> None:
    """Set ``out[:length]`` to ``weights[:count] @ matrix[rows[:count], :length]``."""
    weights[count] = weights[count + 1] = weights[count + 2] = 0.0
    for i in range(length):
        out[i] = 0.0
    for a in range(0, count, 4):
        p, q, r, s = rows[a], rows[a + 1], rows[a + 2], rows[a + 3]
        u, v, w, x = weights[a], weights[a + 1], weights[a + 2], weights[a + 3]
        for i in range(length):
            out[i] += u * matrix[p, i] + v * matrix[q, i] + w * matrix[r, i] + x * matrix[s, i]


@inner_kernel
def add_outer(matrix: Floats, count: int, length: int, left: Floats, right: Floats) -> None:
    """Add the outer product of ``left[:count]`` and ``right[:length]`` to the corner of `matrix`."""
    for a in range(count):
        factor = left[a]
        for i in range(length):
            matrix[a, i] += factor * right[i]


@inner_kernel
def dot(left: Floats, right: Floats, length: int) -> float:
    """Return ``left[:length] @ right[:length]``."""
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@inner_kernel
def padded(length: int) -> int:
    """Return `length` rounded up to a multiple of LANES, which as a power of two can be done with a bit mask."""
    return (length + LANES - 1) & -LANES


@inner_kernel
def decay(x: float) -> float:
    """Return exp(−|x|) to rounding error, in a form that vectorises, as `math.exp` does not.

    With −|x| = power × ln 2 + r, the result is 2**power × exp(r), and r is small enough for Padé's [6/6]
    approximant. Beyond |x| = 300 the result stays at 5e-131, so that products of two are still normal numbers.
    """
    x = -abs(x) if abs(x) < 300.0 else -300.0
    power = np.int32(x * 1.4426950408889634 - 0.5)  # x / ln 2, rounded
    r = x - power * 0.6931471805599453
    square = r * r
    even = 1.0 + square * (5 / 44 + square * (1 / 792 + square * (1 / 665280)))
    odd = r * (0.5 + square * (1 / 66 + square * (1 / 15840)))
    # The power is written into a double's exponent bits.
    two_to_the_power = np.int64((power + 1023) << 52).view(np.float64)
    return (even + odd) / (even - odd) * two_to_the_power
