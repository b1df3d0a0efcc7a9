"""Two instructions on words of 64 bits, for kernels, which numba has no name for. They compile for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = 64

_BYTES = ir.VectorType(ir.IntType(8), WORD)


@intrinsic  # type: ignore[untyped-decorator]
def at_least(_: Any, row: Any, start: Any, least: Any) -> Any:
    """Return a word whose bit i says that `row[start + i] >= least`, given a row of bytes that is long enough."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(row)(context, builder, arguments[0])
        pointer = cgutils.get_item_pointer(context, builder, row, array, [arguments[1]])
        values = builder.load(builder.bitcast(pointer, _BYTES.as_pointer()), align=1)
        first = builder.insert_element(_BYTES(None), arguments[2], ir.IntType(32)(0))
        limits = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORD)(None))
        return builder.bitcast(builder.icmp_unsigned(">=", values, limits), ir.IntType(WORD))

    is_row_of_bytes = row == types.Array(types.uint8, 1, "C")
    return (types.uint64(row, types.intp, types.uint8), generate) if is_row_of_bytes else None


@intrinsic  # type: ignore[untyped-decorator]
def count_ones(_: Any, word: Any) -> Any:
    """Return how many of a word's bits are 1."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)
