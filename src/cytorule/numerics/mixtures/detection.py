"""The limits of blank, detection and quantification for rare cells that are counted over a background.

They follow CLSI EP17, with the least numbers of events that flow laboratories require of a population: 20 to
detect it and 50 to quantify it. `own` and `other` are the rates beyond each cut of the rare cells and of the
rest, as in `prevalence`.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.numerics.mixtures.prevalence import TINY, Rates, Z

FEWEST_TO_DETECT, FEWEST_TO_QUANTIFY = 20, 50
Z_POWER = 1.645  # a sample at the limit of detection is detected 95 times in 100
LARGEST_CV = 0.2  # of an estimate at the limit of quantification
ACQUISITIONS = np.outer(10.0 ** np.arange(2, 9), [1, 2, 5]).ravel()  # round numbers of events


@dataclass(frozen=True)
class DetectionLimits:
    """Shares of a file's events. None stands for a limit that even a pure sample would not reach."""

    blank: float | None  # the highest estimate that a sample without the rare cells is expected to give
    detection: float | None
    quantification: float | None


def limits(events: int, own: Rates, other: Rates) -> DetectionLimits:
    """Return the limits for a file of `events`, each at the cut that suits it best."""
    gap = np.maximum(own.share - other.share, TINY)
    # The signal x at which LARGEST_CV² x² = (background + x) / events + the variance of the background's rate.
    variance = other.share / events + (other.up / Z) ** 2
    signal = (1 / events + np.sqrt(1 / events**2 + 4 * LARGEST_CV**2 * variance)) / (2 * LARGEST_CV**2)
    detection = float(_detection(np.array([events]), own, other)[0])
    quantification = max(float((signal / gap).min()), FEWEST_TO_QUANTIFY / events, detection)
    shares = float((_critical(events, other) / gap).min()), detection, quantification
    return DetectionLimits(*(share if share < 1 else None for share in shares))


def events_needed(sensitivity: float, own: Rates, other: Rates) -> int | None:
    """Return a round number of events that brings the limit of detection to `sensitivity`, if any does."""
    enough = ACQUISITIONS[_detection(ACQUISITIONS, own, other) <= sensitivity * (1 + TINY)]
    return int(enough[0]) if len(enough) else None


def _critical(events: Floats | int, other: Rates) -> Floats:
    """Return the least signal x that counts as found: x² = Z² (background + x) / events + up²."""
    half = Z**2 / (2 * events)
    critical: Floats = half + np.sqrt(half**2 + 2 * half * other.share + other.up**2)
    return critical


def _detection(events: Floats, own: Rates, other: Rates) -> Floats:
    """Return the limit for each number of events: the signal x − Z_POWER √((background + x) / events) is critical."""
    column = events[:, None]
    step = Z_POWER / np.sqrt(column)
    signal = (step + np.sqrt(step**2 + 4 * (other.share + _critical(column, other)))) ** 2 / 4 - other.share
    gap = np.maximum(own.share - other.share, TINY)
    limit: Floats = np.maximum((signal / gap).min(axis=1), FEWEST_TO_DETECT / events)
    return limit
