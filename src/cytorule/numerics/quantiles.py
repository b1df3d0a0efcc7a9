"""Quantiles of values that are in order. Sorting once is several times quicker than each call of `np.quantile`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def of_sorted(ordered: NDArray[Any], shares: ArrayLike) -> Any:
    """Return `np.quantile(ordered, shares, axis=0)`, for finite values that ascend along that axis."""
    places = np.multiply(shares, len(ordered) - 1)
    below = places.astype(np.intp)
    low, high = ordered[below], ordered[below + (places > below)]
    return low + ((high - low).T * (places - below)).T
