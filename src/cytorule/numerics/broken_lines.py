"""Rising maps that are straight between their knots."""

import numpy as np
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, check_shape, require


def through_knots(values: ArrayLike, given: Floats, wanted: Floats) -> Floats:
    """Return the values under the broken line that takes `given` to `wanted`, continued straight at both ends."""
    from cytorule.numerics.broken_line_kernel import add_pieces

    # Fresh copies all have one type, so that numba compiles only once.
    flat, given, wanted = (np.array(each, np.float64, order="C").ravel() for each in (values, given, wanted))
    out = np.empty_like(flat)
    add_pieces(flat, given, wanted, out)
    return out.reshape(np.shape(values))


def check_knots(given: Floats, wanted: Floats) -> None:
    """Raise ValueError unless these knots, along their last axis, make a map that can be undone."""
    check_shape("a correction", given, *wanted.shape)
    check_shape("a correction", wanted, *given.shape)
    require(given.ndim and given.shape[-1] > 1, "a correction needs two knots")
    require((np.diff(given) > 0).all() and (np.diff(wanted) > 0).all(), "a correction's knots must rise")


def needed_knots(points: Floats, tolerance: float) -> list[int]:
    """Return the points (rows) that keep a broken line within `tolerance` of them all (Douglas & Peucker 1973)."""
    along, offsets = points[-1] - points[0], points - points[0]
    shares = (offsets @ along / max(along @ along, 1e-300)).clip(0, 1)
    distances = np.linalg.norm(offsets - shares[:, None] * along, axis=1)
    worst = int(distances.argmax())
    if distances[worst] <= tolerance:
        return [0, len(points) - 1]
    rest = needed_knots(points[worst:], tolerance)
    return needed_knots(points[: worst + 1], tolerance) + [worst + knot for knot in rest[1:]]
