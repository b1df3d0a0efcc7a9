"""How often stated probabilities came true."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cytorule.arrays import Floats

BAND_EDGES = (0.0, 0.1, 0.3, 0.7, 0.9, 1.0)  # of probability, in the table of calibration


@dataclass(frozen=True)
class CalibrationBand:
    """The probabilities from `lower` to `upper`, and how often they came true."""

    lower: float
    upper: float
    samples: float  # averaged over any repeats
    mean_probability: float
    share_true: float


def calibration_bands(stated: Floats, came_true: Floats, repeats: float = 1) -> list[CalibrationBand]:
    """Return the bands that hold any of the `stated` probabilities. `came_true` has 0 or 1 for each."""
    band_of = np.digitize(stated, BAND_EDGES[1:-1])
    bands = []
    for band, (lower, upper) in enumerate(pairwise(BAND_EDGES)):
        inside = band_of == band
        if inside.any():
            samples = float(inside.sum() / repeats)
            mean_probability, share_true = float(stated[inside].mean()), float(came_true[inside].mean())
            bands.append(CalibrationBand(lower, upper, samples, mean_probability, share_true))
    return bands
