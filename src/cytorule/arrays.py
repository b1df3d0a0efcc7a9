"""Names for the arrays in signatures.

The model file reads a field annotated with one of these as an array of that kind.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Values = NDArray[np.floating[Any]]  # as read from a file: single precision where that loses nothing

# Once a block this large has been freed, glibc reuses the memory of smaller arrays. Until then it hands them
# back to the system and faults them in again for every file, which costs a quarter of the time.
np.empty(31 * 2**20, np.uint8)


def check_shape(name: str, array: Floats | Ints, *shape: int) -> None:
    """Raise ValueError unless the array has this shape (−1: any length) and only finite values."""
    if array.ndim != len(shape) or any(n not in (-1, m) for n, m in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{name} has shape {array.shape}, where {shape} is needed")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
