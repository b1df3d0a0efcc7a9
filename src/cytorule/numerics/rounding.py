"""Rounding that keeps a saved model small."""

import numpy as np

from cytorule.arrays import Floats


def to_digits(values: Floats, digits: int) -> Floats:
    """Return finite values rounded to so many significant digits, or to whole numbers if they have more."""
    sizes = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    factors = 10.0 ** np.clip(digits - 1 - sizes, 0, 22)  # powers of ten up to this are exact
    return np.ascontiguousarray(np.round(values * factors) / factors)
