"""The one type of compensation matrix, square or spectral."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError

COMPENSATED = re.compile(r"^(?:FJ)?Comp[-_.]", re.IGNORECASE)  # how FlowJo names compensated channels

MAX_ENTRY = 1e6  # far above any share or percentage: a larger number is damage, and could overflow
# Unmixing multiplies rounding errors by up to the matrix's condition number. Beyond this one, double
# precision would leave fewer digits than the six that a cytometer records.
MAX_CONDITION = 1e10
# A spillover matrix has 1 for each dye in its own detector. Where it has less than this, its rows are not
# those detectors' dyes, and its inverse would amplify noise many times over.
MIN_OWN_SIGNAL = 0.5

# The codes of the notes that a reader leaves on a sample, and that decide whether its matrix is applied.
UNREADABLE_MATRIX = "unreadable_matrix"
DECIMAL_COMMAS = "decimal_commas"


class Spillover(Struct, frozen=True):
    """How much of each dye's light reaches each detector, so that observed = true @ matrix.

    Attributes
    ----------
    channels
        The detectors, one for each column.
    matrix
        Dyes by detectors. It is square for conventional compensation, and has more detectors than dyes
        for spectral unmixing.
    dyes
        The name of each row. If they are not given, each dye is named after its own detector.
    """

    channels: tuple[str, ...]
    matrix: Floats
    dyes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.dyes:
            force_setattr(self, "dyes", self.channels)
        if (
            self.matrix.shape != (len(self.dyes), len(self.channels))
            or not (np.abs(self.matrix) < MAX_ENTRY).all()
        ):
            raise _invalid("a spillover matrix needs a number for each dye in each detector")
        if not self.channels or any(len(set(names)) < len(names) for names in (self.channels, self.dyes)):
            raise _invalid("a spillover matrix must name each of its channels once")

    @property
    def is_square(self) -> bool:
        return len(self.dyes) == len(self.channels)

    @property
    def is_identity(self) -> bool:
        """Whether applying the matrix would change nothing."""
        return np.array_equal(self.matrix, np.eye(len(self.channels)))

    @property
    def is_plausible(self) -> bool:
        """Whether the rows can belong to the dyes that they are named after, be they shares or percentages."""
        if self.dyes != self.channels:
            return True  # no detector is said to be a dye's own
        own = self.matrix.diagonal()
        return bool(own.min() >= MIN_OWN_SIGNAL * max(1.0, own.max()))

    def channel_of(self, dye: str) -> str:
        """Return the name of the channel that holds a dye once a file is compensated."""
        if self.is_square and dye not in self.channels:
            return self.channels[self.dyes.index(dye)]
        return dye

    def unmixing_matrix(self) -> Floats:
        """Return detectors by dyes, so that true = observed @ result, or refuse if dyes cannot be told apart.

        It is the inverse of a square matrix, and the least-squares solution for a spectral one.
        """
        unmixing = _unmixing(self.matrix.astype(np.float64).tobytes(), len(self.dyes))
        if unmixing is None:
            raise _invalid("the spillover matrix cannot be inverted")
        return unmixing.copy()


def _invalid(cause: str) -> CytoruleError:
    """The caller knows where the matrix came from, and puts that in front of the cause."""
    return CytoruleError(cause, code="invalid_matrix")


@lru_cache(maxsize=32)  # the files of a study mostly share their matrix
def _unmixing(entries: bytes, dyes: int) -> Floats | None:
    matrix = np.frombuffer(entries).reshape(dyes, -1)
    detectors = matrix.shape[1]
    with np.errstate(all="ignore"):
        if dyes > detectors or not np.linalg.cond(matrix) < MAX_CONDITION:
            return None
        unmixing = np.linalg.inv(matrix) if dyes == detectors else np.linalg.pinv(matrix)
    return unmixing.astype(np.float64) if np.isfinite(unmixing).all() else None


def already_compensated(names: Sequence[str]) -> bool:
    """Return whether a file's channel names show that FlowJo has compensated it."""
    return any(COMPENSATED.match(name) for name in names)
