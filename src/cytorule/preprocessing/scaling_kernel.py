"""Compensation and scaling in one pass.

The C library's logarithm takes one value at a time and is most of the cost of applying a linear rule. The one
here runs in vector registers, is good to about 1e-15, and gives the same bits on every computer.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from cytorule.arrays import Floats, Ints, Values
from cytorule.jit import inner_kernel, kernel
from cytorule.preprocessing.scale_codes import ARCSINH, LINEAR, LOG

CHUNK = 256  # events handled at a time: few enough that their columns fit the fastest cache
_PADDED_CHUNK = CHUNK + 8  # rows whose length is a power of two would compete for the same cache lines

# A double is a sign bit, 11 bits that hold its exponent plus 1023, and 52 bits of fraction.
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD  # sqrt(1/2)
_TWO_TO_52_BITS = 0x4330000000000000  # 2^52, whose fraction bits count in whole numbers


@intrinsic  # type: ignore[untyped-decorator]
def _recast(_: Any, value: Any) -> Any:
    """The same 64 bits as an integer if they were a float, and the other way round."""
    other = types.int64 if isinstance(value, types.Float) else types.float64

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), generate


@intrinsic  # type: ignore[untyped-decorator]
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return types.float64(*[types.float64] * 3), lambda context, builder, _, arguments: builder.fma(*arguments)


@kernel
def _log_in_place(values: Floats) -> None:
    """Replace positive values with their natural logarithms.

    Write x = m 2^e with m between sqrt(1/2) and sqrt(2). Then ln x = e ln 2 + 2 artanh(s), where
    s = (m - 1) / (m + 1) is within 0.172 of zero, so nine terms of 2 (s + s^3/3 + s^5/5 + ...) are enough.
    """
    for i in range(len(values)):
        x = values[i]
        bits = _recast(x)
        # e + 1023. The shift makes the exponent step up at sqrt(2) instead of at 2.
        biased = ((bits + (1023 << 52) - _ROOT_HALF_BITS) >> 52) & 0x7FF
        m = _recast(bits - ((biased - 1023) << 52))
        # Converts `biased` to a float, for which many processors have no vector instruction.
        e = _recast(biased | _TWO_TO_52_BITS) - (2.0**52 + 1023)
        s = (m - 1) / (m + 1)
        z = s * s
        w = z * z
        # Alternate terms of the series are summed apart, so that the processor can work on both at once.
        even = _fma(w, _fma(w, _fma(w, _fma(w, 2 / 17, 2 / 13), 2 / 9), 2 / 5), 2.0)
        odd = _fma(w, _fma(w, _fma(w, 2 / 15, 2 / 11), 2 / 7), 2 / 3)
        # NaN and infinity must stay as they are. Adding them to the result is faster than skipping the store.
        values[i] = _fma(s, _fma(z, odd, even), _fma(e, math.log(2), 0.0 if x < math.inf else x))


@kernel
def rescale(values: Floats, scale: int, parameter: float) -> None:
    """Put values on a scale, in place."""
    if scale == LOG:
        for i in range(len(values)):
            values[i] = (parameter if values[i] < parameter else values[i]) + 0.0
        _log_in_place(values)
        for i in range(len(values)):
            values[i] *= 1 / math.log(10)
    elif scale == ARCSINH:
        # arcsinh x = ln(|x| + sqrt(x^2 + 1)), with the sign of x
        sizes = np.empty(len(values))
        factor = 1 / parameter
        for i in range(len(values)):
            x = abs(values[i]) * factor
            sizes[i] = x + math.sqrt(_fma(x, x, 1.0))
        _log_in_place(sizes)
        for i in range(len(values)):
            values[i] = math.copysign(sizes[i], values[i])


@inner_kernel
def _totals(values: Floats, origin: float) -> tuple[float, float]:
    """Return the sum of the distances from `origin`, and the sum of their squares."""
    first = second = 0.0
    for i in range(len(values)):
        step = values[i] - origin
        first += step
        second += step * step
    return first, second


@kernel
def mix_and_scale(
    raw: Values,
    sources: Ints,
    weights: Floats,
    scales: Ints,
    parameters: Floats,
    by_event: Floats,
    by_channel: Floats,
    sums: Floats,
) -> None:
    """Compute scale j of raw[:, sources] @ weights[j], which is NaN where an input is not finite.

    The last three arrays receive the results, and any of them may be empty. The values go to by_event[:, j] and
    by_channel[j]. Their distances from sums[0, j] are added to sums[1, j], and the squares of those to sums[2, j].
    """
    # List each channel's weights that are not zero (`factors`) and the sources that they multiply (`terms`).
    # They are added four at a time, so each list is padded with references to an extra column of zeros.
    terms = np.empty((len(weights), len(sources) + 3), np.uint64)
    factors, counts = np.zeros(terms.shape), np.zeros(len(weights), np.int64)
    for j in range(len(weights)):
        for k in range(terms.shape[1]):
            terms[j, k] = len(sources)
            if k < len(sources) and weights[j, k] != 0:
                terms[j, counts[j]], factors[j, counts[j]] = k, weights[j, k]
                counts[j] += 1
    columns, results = np.zeros((len(sources) + 1, _PADDED_CHUNK)), np.empty((len(weights), _PADDED_CHUNK))
    for start in range(0, len(raw), CHUNK):
        given, wanted = raw[start : start + CHUNK], by_event[start : start + CHUNK]
        # Copy each source into a row of its own, so that the loops below run over adjacent values.
        for k in range(len(sources)):
            source, column = np.uint64(sources[k]), columns[k]
            for i in range(len(given)):
                column[i] = given[i, source]
        for j in range(len(weights)):
            mixed = results[j, : len(given)]
            for t in range(0, max(1, counts[j]), 4):
                a, b = columns[terms[j, t]], columns[terms[j, t + 1]]
                c, d = columns[terms[j, t + 2]], columns[terms[j, t + 3]]
                p, q, r, s = factors[j, t], factors[j, t + 1], factors[j, t + 2], factors[j, t + 3]
                for i in range(len(mixed)):
                    total = _fma(p, a[i], _fma(q, b[i], mixed[i] if t else 0.0)) + _fma(r, c[i], s * d[i])
                    mixed[i] = _fma(0.0, total, total)  # 0 * infinity is NaN, and a finite total is unchanged
            if scales[j] != LINEAR:
                rescale(mixed, scales[j], parameters[j])
            if len(by_channel):
                kept = by_channel[j, start : start + CHUNK]
                for i in range(len(kept)):
                    kept[i] = mixed[i]
            if len(sums):
                first, second = _totals(mixed, sums[0, j])
                sums[1, j] += first
                sums[2, j] += second
        for i in range(len(wanted)):
            for j in range(len(weights)):
                wanted[i, j] = results[j, i]
