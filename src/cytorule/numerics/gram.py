"""Sums of products over a tile of events that stays in the processor's nearest cache."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cytorule.arrays import Floats, aligned_zeros
from cytorule.jit import inner_kernel

TILE = 256  # events in a tile
BLOCK = 2**16  # events that one thread takes at a time


def tiles(count: int, channels: int) -> Floats:
    """Return `count` zeroed tiles of channels by events. `add_products` needs a multiple of three rows."""
    rows = 3 * math.ceil(channels / 3)
    # Rows of exactly TILE numbers would all map to the same few places in the cache, and evict each other.
    return aligned_zeros((count, rows, TILE + 8), np.float64)


@inner_kernel
def add_products(left: Floats, right: Floats, events: int, total: Floats) -> None:
    """Add left @ right.T over the first `events` columns to the lower triangle of `total`.

    It works on three rows of each at a time, so that six numbers read from memory serve nine multiplications.
    """
    for j in range(0, len(left), 3):
        for k in range(0, j + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for i in range(events):
                a0, a1, a2 = left[j, i], left[j + 1, i], left[j + 2, i]
                b0, b1, b2 = right[k, i], right[k + 1, i], right[k + 2, i]
                s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
            for place, value in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
                total[j + place // 3, k + place % 3] += value


def symmetric(lower: Floats, size: int) -> Floats:
    """Return the symmetric matrices whose lower triangles `add_products` filled, without the padding."""
    lower = lower[..., :size, :size]
    return np.where(np.tri(size, dtype=bool), lower, lower.swapaxes(-1, -2))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, X: Any, row: Any) -> Any:
    """In a kernel, have the processor fetch the event that comes half a tile after this row of X.

    Left to itself it stops fetching while a tile is worked on, and the next tile then waits for memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(X)(context, builder, arguments[0])
        index = arguments[1].type
        ahead = builder.add(arguments[1], index(TILE // 2))  # fetching from beyond the end does no harm
        start = cgutils.get_item_pointer(context, builder, X, array, [ahead, index(0)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        options = map(cgutils.int32_t, (0, 2, 1))  # to read, into the second cache, as data
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(start, cgutils.voidptr_t), *options])

    return types.none(X, types.intp), generate
