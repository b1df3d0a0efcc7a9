"""A broken line as the sum of what each of its pieces adds.

Searching for each value's piece branches unpredictably. Adding all pieces runs in vector registers, and is quicker.
"""

import numpy as np

from cytorule.arrays import Floats
from cytorule.jit import kernel

CHUNK = 1024  # values that stay in the fastest cache while every piece is added


@kernel
def add_pieces(values: Floats, given: Floats, wanted: Floats, out: Floats) -> None:
    """Write the line's heights to `out`. The first and last pieces have no outer end, and NaN stays NaN."""
    last = len(given) - 2
    for start in range(0, len(values), CHUNK):
        chunk, heights = values[start : start + CHUNK], out[start : start + CHUNK]
        for i in range(len(chunk)):
            heights[i] = wanted[0]
        for piece in range(last + 1):
            knot, width = given[piece], given[piece + 1] - given[piece]
            slope = (wanted[piece + 1] - wanted[piece]) / width
            least, most = (0.0 if piece > 0 else -np.inf), (width if piece < last else np.inf)
            for i in range(len(chunk)):
                along = chunk[i] - knot
                along = least if along < least else along
                along = most if along > most else along
                heights[i] += slope * along
