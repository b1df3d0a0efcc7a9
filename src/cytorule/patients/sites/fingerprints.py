"""Digests by which a model knows the files and rows that it has learnt from.

A digest is made of measured values alone, so a renamed copy is still known. No name, keyword or label goes into
it, and the values cannot be had back from it.
"""

import hashlib
from collections.abc import Iterable, Sequence

from cytorule.arrays import Floats
from cytorule.patients.measurements.files import Reading

DIGITS = 5  # that count in each value, so that a spreadsheet's saving a table again seldom changes a digest
BYTES = 8  # enough that no two of a million files agree by chance


def of_row(values: Floats) -> str:
    text = " ".join(f"{value:.{DIGITS}g}" for value in values.ravel().tolist())
    return hashlib.blake2b(text.encode(), digest_size=BYTES).hexdigest()


def of_files(readings: Sequence[Reading]) -> list[str]:
    """Return a digest of each tube's raw quantiles, which no calibration changes."""
    return [of_row(reading.summary.health.quantiles) for reading in readings if reading.summary.health]


def pooled(by_sample: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Return the digests in sorted order, which says nothing of whose they are."""
    return tuple(sorted({digest for own in by_sample for digest in own}))
