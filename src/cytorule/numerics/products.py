"""The product of two small matrices inside a kernel, in single precision."""

import numpy as np

from cytorule.arrays import Singles
from cytorule.jit import exact_inner_kernel, kernel
from cytorule.numerics.vectors import LANES, load, multiply_add, repeat, store

ROWS = 4  # of a product, that are summed together so that each vector is read once for all of them


@kernel
def aligned(rows: int, columns: int) -> Singles:
    """Return a table of zeros whose rows are padded to whole vectors, none of which straddles two cache lines."""
    columns += -columns % LANES
    spare = np.zeros(rows * columns + LANES, np.float32)
    start = -np.int64(spare.ctypes.data // 4) % LANES
    return spare[start : start + rows * columns].reshape(rows, columns)


@exact_inner_kernel
def multiply(left: Singles, right: Singles, out: Singles, rows: int, terms: int, columns: int) -> None:
    """Set `out[:rows, :columns]` to `left[:rows, :terms] @ right[:terms, :columns]`. `left` may be a transpose.

    The rows and columns are rounded up to multiples of ROWS and LANES, and the arrays must have room for that.
    """
    for row in range(0, rows, ROWS):
        r = np.uint32(row)
        for column in range(0, columns, LANES):
            a = b = c = d = repeat(0)
            for term in range(terms):
                values = load(right, term, column)
                a = multiply_add(values, repeat(left[r, term]), a)
                b = multiply_add(values, repeat(left[r + 1, term]), b)
                c = multiply_add(values, repeat(left[r + 2, term]), c)
                d = multiply_add(values, repeat(left[r + 3, term]), d)
            store(out, r, column, a)
            store(out, r + 1, column, b)
            store(out, r + 2, column, c)
            store(out, r + 3, column, d)
