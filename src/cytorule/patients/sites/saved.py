"""What a model keeps about the site where it was trained, and about the one that it was calibrated for."""

from typing import Self

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Mask, check_shape, require
from cytorule.patients.sites.fingerprints import Fingerprints


class Adjustment(Struct, frozen=True):
    """Takes values as they read in one place to how they would have read in training: value · gain + offset."""

    gain: Floats
    offset: Floats

    def __post_init__(self) -> None:
        check_shape("gain", self.gain, -1)
        check_shape("offset", self.offset, len(self.gain))

    @classmethod
    def none(cls, values: int) -> Self:
        return cls(np.ones(values), np.zeros(values))

    def holding(self, held: Mask, at: Floats) -> Self:
        """Return this adjustment with some values fixed, whatever they read."""
        return type(self)(np.where(held, 0, self.gain), np.where(held, at, self.offset))

    def apply(self, values: Floats) -> Floats:
        return values * self.gain + self.offset

    def undo(self, values: Floats) -> Floats:
        """Return training values as they would read in this place. Those that are held stay as they are."""
        return np.divide(values - self.offset, self.gain, out=values.copy(), where=self.gain != 0)


class Site(Struct, frozen=True):
    """A training batch, or the site that a model was calibrated for, whose events are corrected in the tubes' scales.

    Attributes
    ----------
    subjects
        How many it was calibrated on.
    features, levels
        What is then still to be adjusted in the features, and in the levels that `Home` describes.
    fingerprints
        Of the files or rows that it was calibrated on.
    lost
        The markers that have no usable signal there, which the model does without.
    """

    subjects: int
    features: Adjustment
    levels: Adjustment
    fingerprints: tuple[Fingerprints, ...] = ()
    lost: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(self.subjects >= 1, "a calibration needs a subject")


class Home(Struct, frozen=True):
    """The training cohort.

    Attributes
    ----------
    subjects
        How many each class had.
    means, spreads
        Classes by features.
    level_means, level_spreads
        Classes by a table's used features or a sheet's `site_levels`, once each batch has been adjusted. The
        envelope's own spreads are wider, to spare single samples, and it leaves out the bright cells.
    fingerprints
        Of the training files, tube by tube, or of the table's rows.
    batches
        How each training batch was adjusted, by its name.
    """

    subjects: Floats
    means: Floats
    spreads: Floats
    level_means: Floats
    level_spreads: Floats
    fingerprints: tuple[Fingerprints, ...] = ()
    batches: dict[str, Site] = {}

    def __post_init__(self) -> None:
        check_shape("subjects", self.subjects, -1)
        check_shape("means", self.means, len(self.subjects), -1)
        check_shape("spreads", self.spreads, *self.means.shape)
        require((self.subjects >= 1).all(), "every class needs a subject")
        require(
            (self.spreads > 1e-100).all() and (self.level_spreads > 1e-100).all(), "spreads must be above 0"
        )
        check_shape("level_means", self.level_means, *self.level_spreads.shape)
