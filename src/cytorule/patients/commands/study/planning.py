"""How many subjects a wanted accuracy, or a wanted interval around it, would take."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.numerics import binomial
from cytorule.patients.validation.intervals import Estimate, share_estimate
from cytorule.wording import percent

USUAL_ACCURACIES = (0.8, 0.9, 0.95)
USUAL_MARGINS = (0.1, 0.05)
FARTHEST = 3  # times the largest training set, beyond which the curve says nothing
FEWEST_SIZES = 3  # from which a curve is continued
MOST_SUBJECTS = 10**9  # that are tried for an interval

Basis = Literal["measured", "extrapolated", "unknown"]


@dataclass(frozen=True)
class ForAccuracy:
    """The training subjects for an accuracy. With an unknown basis, it probably takes more than `subjects`."""

    accuracy: float
    subjects: int
    basis: Basis
    lowest: float | None  # the lower 95% limit of the accuracy that so many subjects would give

    def answer(self) -> str:
        if self.lowest is None:
            doubt = "this curve cannot say whether any number will do"
            return f"probably over {self.subjects:,} training subjects, and {doubt}"
        proviso = " if the error keeps falling as it has" if self.basis == "extrapolated" else ""
        return (
            f"about {self.subjects:,} training subjects{proviso}, though with so many it may be as low as "
            f"{percent(self.lowest)}"
        )


@dataclass(frozen=True)
class ForMargin:
    """The new subjects on whom a share near `accuracy` has a 95% interval of at most twice `margin` in width."""

    margin: float
    subjects: int
    accuracy: float

    def answer(self) -> str:
        return f"{self.subjects:,} new subjects to test on, if the accuracy is {percent(self.accuracy)}"


@dataclass(frozen=True, eq=False)
class Curve:
    """One method's mean held-out error by the number of training subjects, in a cohort of `subjects`."""

    sizes: Ints
    errors: Floats
    subjects: int

    @property
    def reached(self) -> Estimate:
        """The accuracy with the largest training set."""
        return share_estimate(1 - float(self.errors[-1]), self.subjects)

    def for_accuracy(self, accuracy: float) -> ForAccuracy:
        """Return the size from which the curve stays at the accuracy or, within limits, where it is heading."""
        short = np.flatnonzero(1 - self.errors < accuracy - 1e-12)
        first, largest = short.max(initial=-1) + 1, int(self.sizes[-1])
        # Every draw shares the cohort's luck, so the curve is no surer than one test on all its subjects.
        if first < len(self.sizes):
            lowest = share_estimate(1 - float(self.errors[first]), self.subjects).lower
            return ForAccuracy(accuracy, int(self.sizes[first]), "measured", lowest)
        if (needed := self._continued(1 - accuracy)) is not None:  # the curve may also level off at once
            return ForAccuracy(accuracy, needed, "extrapolated", self.reached.lower)
        return ForAccuracy(accuracy, largest, "unknown", None)

    def _continued(self, error: float) -> int | None:
        """Return where a power law through the larger sizes reaches an error, unless that is too far to trust."""
        later = (self.sizes >= self.sizes[-1] / 3) & (self.errors > 0)
        if len(set(self.sizes[later])) < FEWEST_SIZES:
            return None
        slope = np.polyfit(np.log(self.sizes[later]), np.log(self.errors[later]), 1)[0]
        if self.errors[-1] * FARTHEST**slope > error:
            return None
        return math.ceil(self.sizes[-1] * (error / self.errors[-1]) ** (1 / slope))

    def for_margin(self, margin: float) -> ForMargin:
        """Plan for the plausible accuracy nearest to 50%, since that one has the widest interval."""
        accuracy = float(np.clip(0.5, self.reached.lower, self.reached.upper))

        def is_enough(subjects: int) -> bool:
            lower, upper = binomial.interval(accuracy * subjects, subjects)
            return upper - lower <= 2 * margin

        return ForMargin(margin, bisect_left(range(MOST_SUBJECTS), True, lo=1, key=is_enough), accuracy)
