"""Vectors of single-precision numbers for kernels, which stay in the processor's registers.

numba turns a plain loop into vector instructions, but it keeps the loop's running sums in memory. A kernel that
holds them in `Vector`s is several times faster. These functions can be called only from a kernel. They compile
for any processor. Each lane is worked on by itself, in the same way, and nothing checks that an index is in range.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16  # two registers of AVX2, or four of ARM's Neon
UNITS = 6  # running sums that a loop can keep in the registers of AVX2, beside what it reads
CHOICES = 4 * LANES  # the numbers among which `look_up` chooses

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class Vector(types.Type):  # type: ignore[misc]
    """numba's name for `LANES` single-precision numbers."""


VECTOR = Vector("Vector")
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _is_table_of(table: Any, *kinds: Any) -> bool:
    return isinstance(table, types.Array) and table.ndim == 2 and table.layout == "C" and table.dtype in kinds


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector_type: Any) -> Any:
    """Return the address of `table[row, column]`, which are the first three arguments."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], table, arguments[1:3])
    return builder.bitcast(pointer, vector_type.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Return `table[row, column : column + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _FLOATS), align=4)

    return (VECTOR(table, types.intp, types.intp), generate) if _is_table_of(table, types.float32) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, table: Any, row: Any, column: Any, vector: Any) -> Any:
    """Set `table[row, column : column + LANES]`. A table of uint32 takes the whole part of each number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[3] if table.dtype == types.float32 else builder.fptosi(arguments[3], _INTEGERS)
        builder.store(value, _address(context, builder, signature, arguments, value.type), align=4)

    signature = types.none(table, types.intp, types.intp, VECTOR)
    return (signature, generate) if _is_table_of(table, types.float32, types.uint32) else None


@intrinsic  # type: ignore[untyped-decorator]
def add_pair(_: Any, table: Any, row: Any, column: Any, first: Any, second: Any) -> Any:
    """Add two numbers to `table[row, column : column + 2]`, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.FloatType(), 2)(None)
        for lane, number in enumerate(arguments[3:]):
            pair = builder.insert_element(pair, number, ir.IntType(32)(lane))
        address = _address(context, builder, signature, arguments, pair.type)
        builder.store(builder.fadd(builder.load(address, align=4), pair), address, align=4)

    signature = types.none(table, types.intp, types.intp, types.float32, types.float32)
    return (signature, generate) if _is_table_of(table, types.float32) else None


@intrinsic  # type: ignore[untyped-decorator]
def repeat(_: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    return VECTOR(types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def add(_: Any, left: Any, right: Any) -> Any:
    """Return `left + right`."""
    return VECTOR(VECTOR, VECTOR), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def divide(_: Any, left: Any, right: Any) -> Any:
    """Return `left / right`."""
    return VECTOR(VECTOR, VECTOR), lambda context, builder, signature, arguments: builder.fdiv(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """Return `left * right + total`, in one instruction if the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, arguments)

    return VECTOR(VECTOR, VECTOR, VECTOR), generate


@intrinsic  # type: ignore[untyped-decorator]
def where_above(_: Any, values: Any, threshold: Any, above: Any, otherwise: Any) -> Any:
    """Return `np.where(values > threshold, above, otherwise)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return VECTOR(VECTOR, VECTOR, VECTOR, VECTOR), generate


@intrinsic  # type: ignore[untyped-decorator]
def look_up(_: Any, table: Any, row: Any, places: Any) -> Any:
    """Return `table[row, places]`, where the rows have `CHOICES` numbers and `places` holds whole numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table_and_row, places = arguments[:2], builder.fptosi(arguments[2], _INTEGERS)
        start = _address(context, builder, signature, [*table_and_row, arguments[1].type(0)], _FLOATS)
        _, _, features = context.codegen().magic_tuple()
        return (_by_shuffling if "+avx512f" in features else _lane_by_lane)(builder, start, places)

    return (VECTOR(table, types.intp, VECTOR), generate) if _is_table_of(table, types.float32) else None


def _lane_by_lane(builder: Any, start: Any, places: Any) -> Any:
    numbers, found = builder.bitcast(start, ir.FloatType().as_pointer()), _FLOATS(None)
    for lane in map(ir.IntType(32), range(LANES)):
        number = builder.load(builder.gep(numbers, [builder.extract_element(places, lane)]))
        found = builder.insert_element(found, number, lane)
    return found


def _by_shuffling(builder: Any, start: Any, places: Any) -> Any:
    """AVX-512 picks from two vectors in one instruction, which LLVM has no portable way to ask for."""
    kind = ir.FunctionType(_FLOATS, [_FLOATS, _INTEGERS, _FLOATS])
    pick = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.ps.512")
    a, b, c, d = (builder.load(builder.gep(start, [ir.IntType(32)(n)]), align=4) for n in range(4))
    in_first_half = builder.icmp_signed("<", places, _INTEGERS([2 * LANES] * LANES))
    return builder.select(
        in_first_half, builder.call(pick, [a, places, b]), builder.call(pick, [c, places, d])
    )
