"""The default method: ridge regression on features measured against the controls.

Controls resemble one another, while each case is abnormal in its own way. So a sample is described by how
far, and how unusually, it lies from the controls (see `ReferencedRule`), and all terms are shrunk together
instead of a few being selected. Nothing is tuned per cohort: with a handful of cases, tuning adds more
noise than it removes.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from cytorule.arrays import Floats, Mask, Values
from cytorule.jit import inner_kernel, summing_kernel
from cytorule.patients.labels import Labels
from cytorule.patients.methods.ridge import balanced_ridge, cholesky, divide_by_lower
from cytorule.patients.rules import TERMS, ReferencedRule, feature_terms, overall_distance

# Added to the diagonal of the controls' correlation matrix, which cannot otherwise be inverted when there are
# more features than controls.
SHRINKAGE = 0.3
# The controls' SD is taken as at least this share of everyone's. Otherwise a feature that is 0 in every
# control, such as a count of blasts, would have infinite z-scores.
LEAST_SPREAD = 0.05
# Among many features, a few controls agree closely on some by luck, and every new control then looks ill. So
# up to FEW_CONTROLS borrow their SDs from elsewhere. The borrowing fades out at ENOUGH_CONTROLS.
FEW_CONTROLS = 4
ENOUGH_CONTROLS = 12
FEWEST_CONTROLS = 3  # two samples say too little about a class's spread for it to be chosen as the controls
# A model saves a number for each control and feature. Beyond this many, which take 28 MB, only some of the
# controls are measured against. The others are still learnt from.
MOST_BASIS_NUMBERS = 2_500_000

_TINY = 1e-300  # added to a divisor that may be 0


def control_class(values: Floats, labels: Labels) -> int:
    """Return the class to measure against, which is the one whose features vary least.

    The positive class can be chosen only if it is also the largest.
    """
    present, counts = np.unique(labels.class_of, return_counts=True)
    eligible = present[counts >= min(FEWEST_CONTROLS, counts.max())].tolist()
    if len(eligible) > 1 and eligible[-1] == labels.positive and counts[-1] <= counts[:-1].max():
        eligible.pop()
    if len(eligible) == 1 or counts.max() < 2 or values.size == 0:
        return int(eligible[0])
    least_variance = LEAST_SPREAD**2 * values.var(axis=0) + _TINY
    log_variances = []
    for candidate in eligible:
        members = values[labels.class_of == candidate]
        # The logarithm of a variance from n samples is too low by about 1 / (n − 1), which would favour small classes.
        bias = 1 / (len(members) - 1)
        log_variances.append(np.log(members.var(axis=0, ddof=1) + least_variance).mean() + bias)
    return int(eligible[np.argmin(log_variances)])


def fit_referenced(values: Floats, labels: Labels) -> ReferencedRule:
    """Return a rule that sets each scored class against the rest, with both sides weighted equally."""
    referenced = Referenced.of(values, labels)
    targets = labels.targets()
    weights, intercepts = np.zeros((len(targets), referenced.design.shape[1])), np.zeros(len(targets))
    for row, target in enumerate(targets):
        if target.any() and not target.all():  # a fold can lack a class, whose score then stays 0
            variances = referenced.prior_variances(target)
            weights[row], intercepts[row] = balanced_ridge(referenced.design, target, variances)
    return referenced.rule(weights, intercepts)


@dataclass(frozen=True, eq=False)
class Referenced:
    """The training samples as measured against the controls.

    `design` has a column for each term of each feature, except for the overall distance, which is the last.
    """

    centre: Floats
    gain: Floats
    residuals: "Residuals"
    design: Values

    @classmethod
    def of(cls, values: Floats, labels: Labels, precision: DTypeLike = np.float64) -> Self:
        """Return the samples measured against their controls, with `design` in this precision."""
        is_control = _within_model_size(labels.class_of == control_class(values, labels), values.shape[1])
        centre, gain, z_scores = _z_scores(np.ascontiguousarray(values), is_control)
        residuals = fit_residuals(z_scores, is_control)
        leave_each_out(z_scores, is_control)
        both = np.stack([z_scores, residuals.values], axis=1, dtype=precision)
        design = np.empty((len(values), (TERMS - 1) * len(centre) + 1), precision)
        design[:, :-1] = feature_terms(both).reshape(len(values), -1)
        design[:, -1] = overall_distance(residuals.values, int(np.count_nonzero(gain)))
        return cls(centre, gain, residuals, design)

    def prior_variances(self, target: Mask) -> Floats:
        """Return a variance for each column. A z-score's grows with its `strengths`, as a soft form of selection."""
        features = len(self.centre)
        variances = np.full(self.design.shape[1], 1 / max(1, int(np.count_nonzero(self.gain))))
        strength = strengths(self.design, target, features)
        variances[:features] += strength / (strength.sum() + _TINY)
        variances[-1] = 1
        return variances

    def rule(self, weights: Floats, intercepts: Floats) -> ReferencedRule:
        """Return the rule with these weights, which are scored classes by the columns of `design`."""
        by_term = np.empty((len(weights), TERMS, len(self.centre)))
        by_term[:, :-1] = weights[:, :-1].reshape(by_term[:, :-1].shape)
        by_term[:, -1] = weights[:, -1:]
        basis = self.residuals.basis.round(8)  # it makes up most of the model file, and lies within ±1
        return ReferencedRule(self.centre, self.gain, basis, self.residuals.gain, by_term, intercepts)


def _within_model_size(is_control: Mask, features: int) -> Mask:
    """Return all the controls, or as many evenly spaced ones as MOST_BASIS_NUMBERS allows."""
    rows = np.flatnonzero(is_control)
    if min(len(rows), features) * features <= MOST_BASIS_NUMBERS:
        return is_control
    count = max(MOST_BASIS_NUMBERS // features, ENOUGH_CONTROLS)
    return np.isin(np.arange(len(is_control)), rows[np.arange(count) * len(rows) // count])


@inner_kernel
def _borrowing(controls: int) -> float:
    """Return how far this many controls borrow their SDs from elsewhere, from 0 (not at all) to 1."""
    return min(max((ENOUGH_CONTROLS - controls) / (ENOUGH_CONTROLS - FEW_CONTROLS), 0.0), 1.0)


@inner_kernel
def _mean_and_variance(values: Floats, is_counted: Mask) -> tuple[Floats, Floats, int]:
    """Return each column's mean and variance (divisor n) over some of the rows, and their number n."""
    mean, variance, count = np.zeros(values.shape[1]), np.zeros(values.shape[1]), 0
    for row in range(len(values)):
        if is_counted[row]:
            count += 1
            share = 1 / count
            for column in range(len(mean)):  # Welford's update, in which a large mean cancels no digits
                step = values[row, column] - mean[column]
                mean[column] += share * step
                variance[column] += share * ((1 - share) * step * step - variance[column])
    return mean, variance, count


@summing_kernel
def _z_scores(values: Floats, is_control: Mask) -> tuple[Floats, Floats, Floats]:
    """Return the controls' mean, one over their SD, and all z-scores. A feature that never varies gets 0."""
    centre, of_controls, controls = _mean_and_variance(values, is_control)
    _, of_all, _ = _mean_and_variance(values, np.ones(len(values), np.bool_))
    gain, z_scores = np.zeros(len(centre)), np.empty(values.shape)
    for column in range(len(centre)):
        overall = of_all[column]
        variance = of_controls[column] * controls / (controls - 1) if controls > 1 else overall
        # Full borrowing goes half of the way to the variance of all samples.
        variance += _borrowing(controls) * (overall - variance) / 2
        if math.sqrt(overall) > 1e-9 * abs(centre[column]):  # it varies by more than rounding
            gain[column] = 1 / math.sqrt(max(variance, LEAST_SPREAD**2 * overall))
    for row in range(len(values)):
        for column in range(len(centre)):
            z_scores[row, column] = (values[row, column] - centre[column]) * gain[column]
    return centre, gain, z_scores


@summing_kernel
def leave_each_out(z_scores: Floats, is_control: Mask) -> None:
    """Replace each control's z-scores with those against the other controls, as a new control will be seen.

    Leaving out one of n values, whose z-score is z, moves the mean by −z / (n − 1). The others' variance is
    then (n − 1 − z² n / (n − 1)) / (n − 2).
    """
    n = is_control.sum()
    if n <= FEWEST_CONTROLS:  # too few would be left to have a spread
        return
    for row in range(len(z_scores)):
        if is_control[row]:
            for column in range(z_scores.shape[1]):
                z = z_scores[row, column]
                variance = (n - 1) / (n - 2) - z * z * (n / (n - 1) / (n - 2))
                # The variance is 0 if all the others have one value, so it is given a floor.
                z_scores[row, column] = z * (n / (n - 1)) / math.sqrt(max(variance, 0.01))


@dataclass(frozen=True, eq=False)
class Residuals:
    """The `basis` and `gain` that a `ReferencedRule` saves, and the training samples' residuals."""

    basis: Floats
    gain: Floats
    values: Floats


def fit_residuals(z_scores: Floats, is_control: Mask) -> Residuals:
    """Learn to predict each feature from all the others, as they go together in the controls.

    Feature j's residual is, up to a scale, entry j of z (C′C + pI)⁻¹, where C holds the controls' z-scores
    and p = (n − 1) · SHRINKAGE. That inverse equals (I − B′B) / p for B = L⁻¹C and LL′ = CC′ + pI. The basis
    B has a row per control, so it is far smaller than a matrix of features by features.
    """
    controls = z_scores[is_control]
    n = len(controls)
    penalty = max(n - 1, 1) * SHRINKAGE
    # With more controls than features, the R of C = QR has the same C′C in fewer rows.
    rows = np.asarray(np.linalg.qr(controls, mode="r")) if n > controls.shape[1] else controls
    inverse = np.eye(len(rows))
    if len(rows):
        divide_by_lower(cholesky(rows @ rows.T + penalty * inverse), inverse)
    basis = inverse @ rows
    if rows is controls:  # then C − CB′B equals p L′⁻¹B, which is one product and not two
        residuals, others = np.empty_like(z_scores), z_scores[~is_control]
        residuals[is_control] = (penalty * inverse.T) @ basis
        residuals[~is_control] = others - (others @ basis.T) @ basis
    else:
        residuals = z_scores - (z_scores @ basis.T) @ basis
    gain = _scale_residuals(residuals, z_scores, is_control, penalty)
    return Residuals(basis, gain, residuals)


@summing_kernel
def _scale_residuals(residuals: Floats, z_scores: Floats, is_control: Mask, penalty: float) -> Floats:
    """Divide each feature's residuals by their SD in the controls, in place, and return one over that SD."""
    samples, features = residuals.shape
    controls, variance, largest = is_control.sum(), np.zeros(features), np.zeros(features)
    for row in range(samples):
        for column in range(features):
            largest[column] = max(largest[column], abs(z_scores[row, column]))
        if is_control[row]:
            # Dividing by 1 − leverage gives a control the residual that it would have had if left out.
            product = 0.0
            for column in range(features):
                product += residuals[row, column] * z_scores[row, column]
            factor = 1 / max(1 - product / penalty - 1 / controls, 1e-9)
            for column in range(features):
                residuals[row, column] *= factor
                variance[column] += residuals[row, column] ** 2 * (1 / controls)

    total, varying, gain = 0.0, 0, np.zeros(features)
    for column in range(features):
        total, varying = total + variance[column], varying + (largest[column] > 0)
    for column in range(features):
        if largest[column] > 0:
            # Few controls borrow from the average over all features.
            own = variance[column] + _borrowing(controls) * (total / varying - variance[column])
            gain[column] = 1 / max(math.sqrt(own), 0.01) if controls > 1 else 1.0
    for row in range(samples):
        for column in range(features):
            residuals[row, column] *= gain[column]
    return gain


@summing_kernel
def strengths(values: Values, target: Mask, columns: int) -> Floats:
    """Return a number for each of the first `columns` that grows with its squared t statistic."""
    samples, share = len(values), target.sum() / len(target)
    sums, squares, products = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for row in range(samples):
        contrast = target[row] - share
        for column in range(columns):
            value = np.float64(values[row, column]) - values[0, column]  # so that a constant gives exactly 0
            sums[column] += value
            squares[column] += value * value
            products[column] += contrast * value
    found = np.empty(columns)
    for column in range(columns):
        scatter = squares[column] - sums[column] ** 2 / samples
        r_squared = products[column] ** 2 / (samples * share * (1 - share) * scatter + _TINY)
        # t² is proportional to R² / (1 − R²). With 1.05 for 1, a perfect separation does not outweigh all else.
        found[column] = r_squared / (1.05 - r_squared)
    return found
