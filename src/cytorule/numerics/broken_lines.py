"""Rising maps that are straight between their knots."""

import numpy as np
from numpy.typing import ArrayLike

from cytorule.arrays import Floats, check_shape, require


def through_knots(values: ArrayLike, given: Floats, wanted: Floats) -> Floats:
    """Return the values under the broken line that takes `given` to `wanted`, continued straight at both ends."""
    values = np.asarray(values, dtype=np.float64)
    low_slope = (wanted[1] - wanted[0]) / (given[1] - given[0])
    high_slope = (wanted[-1] - wanted[-2]) / (given[-1] - given[-2])
    beyond = low_slope * np.minimum(values - given[0], 0) + high_slope * np.maximum(values - given[-1], 0)
    return np.asarray(np.interp(values, given, wanted) + beyond)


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
