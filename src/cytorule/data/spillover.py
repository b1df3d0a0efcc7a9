"""Spillover matrices: finding a file's own, and undoing it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError

if TYPE_CHECKING:
    from cytorule.data.sample import Sample

COMPENSATED = re.compile(r"^(?:FJ)?Comp[-_.]", re.IGNORECASE)  # how FlowJo names compensated channels


class Spillover(Struct, frozen=True):
    """Row i holds the share of dye i's light that each detector sees, so observed = true @ matrix."""

    channels: tuple[str, ...]
    matrix: Floats

    def __post_init__(self) -> None:
        if self.matrix.shape != (len(self.channels),) * 2 or not np.abs(self.matrix).max(initial=0) < 1e6:
            raise CytoruleError("a spillover matrix needs a share of light for each pair of its channels")
        if len(set(self.channels)) < len(self.channels) or not self.channels:
            raise CytoruleError("a spillover matrix must name each of its channels once")

    @property
    def is_identity(self) -> bool:
        return bool(np.count_nonzero(self.matrix) == len(self.matrix) and (self.matrix.diagonal() == 1).all())

    def unmixing(self, sample: "Sample") -> tuple[list[int], Floats]:
        """Return the sample's columns that the matrix names, and what to multiply them by."""
        from cytorule.data.channels import find_detector

        columns = [find_detector(sample, name) for name in self.channels]
        if len(set(columns)) < len(columns):
            raise CytoruleError(f"The spillover matrix names a channel of {sample.name} twice.")
        inverse = _inverse(self.matrix.astype(np.float64).tobytes(), len(columns))
        if inverse is None:
            raise CytoruleError(
                f"The spillover matrix for {sample.name} cannot be inverted. "
                "Give another with --compensation FILE, or use --compensation none."
            )
        return columns, inverse.copy()


@lru_cache(maxsize=32)  # the files of a study mostly share their matrix
def _inverse(entries: bytes, n: int) -> Floats | None:
    matrix = np.frombuffer(entries).reshape(n, n)
    with np.errstate(all="ignore"):
        return np.linalg.inv(matrix).astype(np.float64) if np.linalg.cond(matrix) < 1e10 else None


def already_compensated(names: Sequence[str]) -> bool:
    return any(COMPENSATED.match(name) for name in names)
