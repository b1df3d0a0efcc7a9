"""Names for the arrays in signatures, and checks of the arrays in a saved model.

The model file reads a field annotated with one of these as an array of that kind.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]  # for working values only
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Values = NDArray[np.floating[Any]]  # as read from a file: single precision where that loses nothing


def check_shape(name: str, array: Floats | Ints, *shape: int) -> None:
    """Raise ValueError unless the array has this shape and only finite values. A length of −1 allows any."""
    lengths_fit = all(wanted in (-1, actual) for wanted, actual in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or not lengths_fit:
        raise ValueError(f"{name} has shape {array.shape}, where {shape} is needed")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")


def require(condition: object, problem: str) -> None:
    """Raise ValueError, saying `problem`, unless the condition holds."""
    if not condition:
        raise ValueError(problem)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that begin at the start of a cache line. A vector that straddles two takes twice as long to read."""
    line, size = 64, math.prod(shape) * np.dtype(dtype).itemsize  # in bytes
    spare = np.zeros(size + line, np.uint8)
    return spare[-spare.ctypes.data % line :][:size].view(dtype).reshape(shape)
