"""Learn an `Adjustment` from anchors: local subjects of whom it is known how they should read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients.sites.saved import Adjustment

# A difference of this many standard errors is as likely to be real as not, where most values have not moved.
CLEAR = 3.0
MEDIAN_SQUARE = 0.455  # of a standard normal value
# Two runs of one sample are taken to differ by half of the SD between subjects, until the pairs show otherwise.
# That guess counts as this many pairs.
RERUN_SHARE = 0.5
RERUN_WEIGHT = 3
# A value is held at this many SDs from the middle anchor, so that one odd subject cannot move a site far.
FARTHEST = 3.0
RATIO_SHARES = np.array([0.02, 0.5, 0.98])  # of a table's positive features that may be on a linear scale


def as_normal(t: Floats, freedom: float) -> Floats:
    """Return the size of a normal value that is about as rare as Student's t (Wallace 1959)."""
    return np.asarray(np.sqrt((freedom - 0.5) * np.log1p(t * t / freedom)))


def _believed(squares: Floats, *, typical: float, clear: float) -> Floats:
    """Return how much of each difference to believe, from 0 to 1, given its square in standard errors.

    All are believed as far as the `typical` square exceeds chance (James and Stein), and one well past `clear` fully.
    """
    common = 1 - 1 / max(typical, 1.0)
    return np.asarray(common + (1 - common) / (1 + np.exp((clear - squares) / 2)))


def likely_centres(centres: Floats, spreads: Floats, subjects: Floats, freedom: float) -> Floats:
    """Return the classes' centres without the part of their differences that chance explains.

    The rule was fitted to that part too. Moving local controls onto it would make everyone look healthier.
    """
    overall = np.average(centres, axis=0, weights=subjects)
    share = (subjects / subjects.sum())[:, None]
    variances = spreads**2 / subjects[:, None]
    errors = np.sqrt(variances * (1 - 2 * share) + (share**2 * variances).sum(axis=0))
    squares = as_normal((centres - overall) / errors, freedom) ** 2
    largest_by_chance = 2 * np.log(centres.shape[1])  # among so many squares
    believed = _believed(squares, typical=squares.mean(), clear=largest_by_chance)
    # A rule with few features can fit little chance.
    fitted = centres.shape[1] / (centres.shape[1] + subjects.sum())
    return np.asarray(centres - fitted * (1 - believed) * (centres - overall))


def by_group(values: Floats, group_of: Ints) -> Floats:
    """Return the mean row of each group that occurs, in the order of their numbers."""
    return np.array([values[group_of == group].mean(axis=0) for group in np.unique(group_of)])


@dataclass(frozen=True, eq=False)
class Anchors:
    """Subjects by values: what each reads here, what it would be expected to read at home, and how surely."""

    observed: Floats
    expected: Floats
    variances: Floats  # of the difference between those two, if the sites were alike
    freedom: float  # of the variances

    @classmethod
    def of_classes(
        cls, observed: Floats, class_of: Ints, *, centres: Floats, spreads: Floats, subjects: Floats
    ) -> Self:
        """Each subject should read like its class, whose centre is itself a mean of `subjects`."""
        # The error of a centre is shared by the class's anchors, so it does not average out among them.
        shared = np.bincount(class_of, minlength=len(subjects)) / subjects
        variances = spreads**2 * (1 + shared[:, None])
        freedom = max(subjects.sum() - len(subjects), 1)
        expected = likely_centres(centres, spreads, subjects, freedom)[class_of]
        middle = expected + np.median(observed - expected, axis=0)
        # The anchors' own SD serves where a gain or another unit has made it the larger.
        own_spread = np.sqrt(np.median((observed - middle) ** 2, axis=0) / MEDIAN_SQUARE)
        reach = FARTHEST * np.maximum(spreads[class_of], own_spread)
        return cls(np.clip(observed, middle - reach, middle + reach), expected, variances[class_of], freedom)

    @classmethod
    def of_pairs(cls, observed: Floats, at_home: Floats, spread: Floats) -> Self:
        """Each subject should read as it did at home. `spread` is the SD between subjects."""
        count = len(observed)
        squares = count * (observed - at_home).var(axis=0) + RERUN_WEIGHT * (RERUN_SHARE * spread) ** 2
        freedom = count - 1 + RERUN_WEIGHT
        return cls(observed, at_home, np.tile(squares / freedom, (count, 1)), freedom)

    @cached_property
    def error(self) -> Floats:
        """The standard error of `here` − `home`."""
        return np.asarray((1 / self.variances).sum(axis=0) ** -0.5)

    @cached_property
    def here(self) -> Floats:
        return np.asarray(np.average(self.observed, axis=0, weights=1 / self.variances))

    @cached_property
    def home(self) -> Floats:
        return np.asarray(np.average(self.expected, axis=0, weights=1 / self.variances))

    @property
    def is_clear(self) -> Mask:
        """Whether each value differs clearly between here and home."""
        return np.abs(self.here - self.home) > CLEAR * self.error

    @cached_property
    def trust(self) -> Floats:
        """How much of each difference to correct, since correcting a chance difference adds noise."""
        squares = as_normal((self.here - self.home) / self.error, self.freedom) ** 2
        varying = squares[squares > 0]
        typical = np.median(varying) / MEDIAN_SQUARE if varying.size else 0.0
        return _believed(squares, typical=typical, clear=CLEAR**2)

    def offsets(self) -> Adjustment:
        """Return the adjustment that takes the trusted part of each difference away."""
        return Adjustment(np.ones(len(self.here)), self.trust * (self.home - self.here))

    def ratios_or_offsets(self, is_positive: Mask) -> Adjustment:
        """As `offsets`, but a value that is always positive is also multiplied, as far as the spreads bear that out.

        A gain multiplies a linear value and its spread alike, but only shifts a logarithm. A table may hold both
        kinds, and each value's own evidence is weighed with the share of linear ones that all of them suggest.
        """
        by_offset = self.offsets()
        target = self.here + by_offset.offset
        scalable = is_positive & (self.observed > 0).all(axis=0) & (target > 0)
        ratio = np.divide(target, self.here, out=np.ones(len(target)), where=scalable)
        evidence = self._misfits(np.ones(len(ratio))) - self._misfits(ratio)
        linear = np.log(RATIO_SHARES)[:, None] + evidence
        either = np.logaddexp(linear, np.log(1 - RATIO_SHARES)[:, None])
        of_shares = np.exp(either.sum(axis=1) - np.logaddexp.reduce(either.sum(axis=1)))
        gain = ratio ** (of_shares @ np.exp(linear - either))
        return Adjustment(gain, target - gain * self.here)

    def _misfits(self, gain: Floats) -> Floats:
        """Return by value minus the log likelihood of the anchors' differences from one another, up to a constant."""
        residuals = gain * self.observed - self.expected
        residuals -= np.average(residuals, axis=0, weights=1 / self.variances)
        stretch = (len(residuals) - 1) * np.log(gain)
        return np.asarray((residuals**2 / self.variances).sum(axis=0) / 2 - stretch)
