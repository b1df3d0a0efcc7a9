"""Which mixes of classes a new cohort may have, when it may also have shifted. No label is used.

A shift is the cohort's mean less that of its mix of classes, so each mix implies another shift. A mix is likely
if it needs only few or small shifts, and if the subjects then fall into the classes in those shares.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from cytorule.arrays import Floats
from cytorule.patients.sites.anchors import likely_centres
from cytorule.qc.drift import FREEDOM

MOST_STEPS = 10  # in which the classes' shares are tried
MOST_MIXES = 70  # for which the steps are made coarser where there are many classes
# The prior of a shift: one of these shares of the values has moved, by about one of these numbers of SDs.
MOVED_SHARES = np.array([0.1, 0.3, 0.6, 0.95])
MOVED_SIZES = np.array([2, 4, 8])
# A shift also bends and stretches the classes, so the subjects' fit to them counts for only this much of its worth.
FIT_WEIGHT = 0.25
LEAST_SHARE = 0.02  # of any class in judging that fit, so that one stray subject does not rule a mix out


def candidate_mixes(classes: int) -> Floats:
    """Return mixes by classes: shares in even steps, the pure classes among them."""
    steps = MOST_STEPS
    while steps > 2 and math.comb(steps + classes - 1, steps) > MOST_MIXES:
        steps -= 1
    draws = combinations_with_replacement(range(classes), steps)
    return np.array([np.bincount(drawn, minlength=classes) for drawn in draws]) / steps


@dataclass(frozen=True, eq=False)
class Comparison:
    """New subjects by values, and the training classes' centres and spreads of those values."""

    subjects: Floats
    centres: Floats
    spreads: Floats
    trained_on: Floats  # the number of subjects in each class

    def without_chance(self) -> Self:
        """Return the comparison with the centres where new subjects are likely to lie."""
        freedom = max(self.trained_on.sum() - len(self.trained_on), 1)
        centres = likely_centres(self.centres, self.spreads, self.trained_on, freedom)
        return type(self)(self.subjects, centres, self.spreads, self.trained_on)

    @cached_property
    def unit(self) -> Floats:
        """Each value's SD between the training subjects of one class."""
        return np.asarray(np.sqrt((self.spreads**2).mean(axis=0)))

    def nearest_mix(self) -> Floats:
        """Return the shares of the classes whose mixture lies nearest to the subjects' mean."""
        mean, centres = self.subjects.mean(axis=0) / self.unit, self.centres / self.unit
        others = np.linalg.lstsq((centres[1:] - centres[0]).T, mean - centres[0], rcond=None)[0]
        mix = np.maximum(np.append(1 - others.sum(), others), 0)
        return np.asarray(mix / mix.sum())

    def gaps(self, mixes: Floats) -> Floats:
        """Return the shift of each value, for one mix or for each of several."""
        return np.asarray(self.subjects.mean(axis=0) - mixes @ self.centres)

    def variances(self, mixes: Floats) -> Floats:
        """Return the variances that `gaps` would have by chance."""
        of_centres = (mixes**2 / self.trained_on) @ self.spreads**2
        within = np.maximum(self._own_variances, mixes @ self.spreads**2)
        return np.asarray(within / len(self.subjects) + of_centres)

    @cached_property
    def _own_variances(self) -> Floats:
        """Return the subjects' variances, less the part that lies between the classes, for which a mix allows."""
        centred = (self.subjects - self.subjects.mean(axis=0)) / self.unit
        between = (self.centres[1:] - self.centres[0]) / self.unit
        residuals = centred - centred @ np.linalg.pinv(between) @ between
        return np.asarray((residuals**2).sum(axis=0) / max(len(centred) - 1, 1) * self.unit**2)

    @cached_property
    def _weights(self) -> Floats:
        """Return what each value counts for: one over the number of values that it moves with.

        That number is the sum of its squared correlations, less the 1 / (n − 1) that each has by chance. Fewer
        than three subjects show no correlation, and all their values count as one.

        A class's centre errs in many values at once, along the few ways in which its training subjects happened
        to differ. So all values together count for no more than the subjects of the smallest class.
        """
        count, width = self.subjects.shape
        if count < 3:
            return np.full(width, 1 / width)
        centred = self.subjects - self.subjects.mean(axis=0)
        normed = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9 * self.unit)
        squares = np.einsum("sv,sv->v", np.linalg.multi_dot([normed, normed.T, normed]), normed)
        weights = 1 / np.maximum((squares * (count - 1) - np.sum(normed**2)) / (count - 2), 1)
        return np.asarray(weights * min(1, self.trained_on.min() / weights.sum()))

    def log_prior_of_shifts(self, mixes: Floats) -> Floats:
        """Return how usual each mix's shift is, where a value has either stayed or moved by Student's t."""
        squares, variances = self.gaps(mixes) ** 2, self.variances(mixes)
        stayed = -(squares / variances + np.log(variances)) / 2
        totals = []
        for size in MOVED_SIZES:
            wider = variances + (size * self.unit) ** 2
            moved = _log_t(squares / wider) - np.log(wider) / 2
            for share in MOVED_SHARES:
                totals.append(np.logaddexp(np.log(1 - share) + stayed, np.log(share) + moved) @ self._weights)
        return np.asarray(np.logaddexp.reduce(totals, axis=0))

    def log_fit(self, mixes: Floats) -> Floats:
        """Return the log likelihood of the subjects under each mix, once its shift has been taken out."""
        return np.array([self._log_fit(mix, gap) for mix, gap in zip(mixes, self.gaps(mixes), strict=True)])

    def log_fit_in_place(self) -> float:
        """Return the log likelihood of the subjects under the best mix, if they have not shifted."""
        return max(self._log_fit(mix, 0) for mix in candidate_mixes(len(self.centres)))

    def _log_fit(self, mix: Floats, gap: Floats | float) -> float:
        z_scores = ((self.subjects - gap)[:, None] - self.centres) / self.spreads
        # The factor narrows Student's t to about the spread of a normal value.
        by_class = (_log_t(1.5 * z_scores**2) - np.log(self.spreads)) @ self._weights
        return float(np.logaddexp.reduce(by_class + np.log(np.maximum(mix, LEAST_SHARE)), axis=1).sum())


def chances(mixes: Floats, levels: Comparison, features: Comparison) -> Floats:
    """Return the probability of each mix.

    Only the features show a disease of a small subset, but one gain moves many of them at once, which then looks
    like a disease. So the levels and the features each give an answer, and the two are averaged.
    """
    levels, features = levels.without_chance(), features.without_chance()
    fit = FIT_WEIGHT * levels.log_fit(mixes)
    logs = np.array([fit + each.log_prior_of_shifts(mixes) for each in (levels, features)])
    return np.asarray(np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)).mean(axis=0))


def _log_t(squares: Floats) -> Floats:
    """Return the log density of Student's t at these squared values, up to a constant."""
    return np.asarray(-(FREEDOM + 1) / 2 * np.log1p(squares / FREEDOM))
