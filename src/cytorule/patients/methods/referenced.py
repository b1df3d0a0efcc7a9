"""The default method: ridge regression on features measured against the controls.

Controls resemble one another, while each case is abnormal in its own way. So a sample is described by how
far, and how unusually, it lies from the controls (see `rules.terms`), and all terms are shrunk together
instead of a few being selected. Nothing is tuned per cohort: with a handful of cases, tuning adds more
noise than it removes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import cholesky
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from cytorule.arrays import Floats, Mask, Values
from cytorule.patients.labels import Labels
from cytorule.patients.methods.ridge import balanced_ridge
from cytorule.patients.rules import TERMS, ReferencedRule, terms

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
        centre, gain = _centre_and_gain(values, is_control)
        z_scores = (values - centre) * gain
        residuals = fit_residuals(z_scores, is_control)
        z_scores[is_control] = as_if_left_out(z_scores[is_control])
        used = int(np.count_nonzero(gain))
        all_terms = terms(z_scores.astype(precision), residuals.values.astype(precision), used)
        overall_distance = all_terms[:, -1].sum(axis=1, keepdims=True)
        design = np.hstack([all_terms[:, :-1].reshape(len(values), -1), overall_distance])
        return cls(centre, gain, residuals, design)

    def prior_variances(self, target: Mask) -> Floats:
        """Return a variance for each column. A z-score's grows with its `strengths`, as a soft form of selection."""
        features = len(self.centre)
        variances = np.full(self.design.shape[1], 1 / max(1, int(np.count_nonzero(self.gain))))
        z_terms = self.design[:, :features]
        strength = strengths(z_terms - z_terms.mean(axis=0), target)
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


def _borrowing(controls: int) -> float:
    """Return how far this many controls borrow their SDs from elsewhere, from 0 (not at all) to 1."""
    return float(np.interp(controls, [FEW_CONTROLS, ENOUGH_CONTROLS], [1, 0]))


def _centre_and_gain(values: Floats, is_control: Mask) -> tuple[Floats, Floats]:
    """Return the controls' mean, and one over their SD. The gain is 0 for a feature that never varies."""
    controls = values[is_control]
    centre = controls.mean(axis=0)
    overall_sd = values.std(axis=0)
    variance = controls.var(axis=0, ddof=1) if len(controls) > 1 else overall_sd**2
    # Full borrowing goes half of the way to the variance of all samples.
    sd = np.sqrt(variance + _borrowing(len(controls)) * (overall_sd**2 - variance) / 2)
    sd = np.maximum(sd, LEAST_SPREAD * overall_sd)
    varies = overall_sd > 1e-9 * np.abs(centre)  # by more than rounding
    return centre, np.divide(1, sd, out=np.zeros_like(sd), where=varies)


def as_if_left_out(z_scores: Floats) -> Floats:
    """Return each control's z-scores against the other controls, which is how a new control will be seen.

    Leaving out one of n values, whose z-score is z, moves the mean by −z / (n − 1). The others' variance is
    then (n − 1 − z² n / (n − 1)) / (n − 2).
    """
    n = len(z_scores)
    if n <= FEWEST_CONTROLS:  # too few would be left to have a spread
        return z_scores
    variance = (n - 1) / (n - 2) - z_scores * z_scores * (n / (n - 1) / (n - 2))
    # The variance is 0 if all the others have one value, so it is given a floor.
    return z_scores * (n / (n - 1)) / np.sqrt(np.maximum(variance, 0.01))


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
    basis, of_controls = _basis_and_residuals(rows, penalty)
    if rows is not controls:
        of_controls = controls - (controls @ basis.T) @ basis

    # Dividing by 1 − leverage gives each control the residual that it would have had if left out.
    leverage = np.einsum("sf,sf->s", of_controls, controls) / penalty + 1 / n
    of_controls /= np.maximum(1 - leverage, 1e-9)[:, None]
    residuals, others = np.empty_like(z_scores), z_scores[~is_control]
    residuals[is_control], residuals[~is_control] = of_controls, others - (others @ basis.T) @ basis

    # Scale each residual by its SD in the controls. Few controls borrow from the average over all features.
    varies = z_scores.any(axis=0)
    sd = np.ones(z_scores.shape[1])
    if n > 1:
        variance = np.einsum("sf,sf->f", of_controls, of_controls) / n
        pooled_variance = variance.sum() / max(1, varies.sum())
        sd = np.maximum(np.sqrt(variance + _borrowing(n) * (pooled_variance - variance)), 0.01)
    gain = np.where(varies, 1 / sd, 0)
    return Residuals(basis, gain, residuals * gain)


def _basis_and_residuals(rows: Floats, penalty: float) -> tuple[Floats, Floats]:
    """Return B = L⁻¹C, and C − CB′B, which equals p L′⁻¹B. Triangular products give them in a third of the time."""
    if rows.size == 0:
        return rows, rows.copy()
    lower = cholesky(rows @ rows.T + penalty * np.eye(len(rows)), lower=True, check_finite=False)
    inverse, _ = dtrtri(lower, lower=True)
    # BLAS holds a matrix by columns, so it is given the transposes, which need no copy.
    basis = dtrmm(1.0, inverse, rows.T, side=1, lower=True, trans_a=True).T
    return basis, dtrmm(penalty, inverse, basis.T, side=1, lower=True).T


def strengths(centred: Values, target: Mask) -> Floats:
    """Return a number for each centred column that grows with its squared t statistic."""
    contrast = (target - target.mean()).astype(centred.dtype)
    sums_of_squares = np.einsum("sf,sf->f", centred, centred).astype(np.float64)
    r_squared = (contrast @ centred) ** 2 / ((contrast @ contrast) * sums_of_squares + _TINY)
    # t² is proportional to R² / (1 − R²). With 1.05 for 1, a perfect separation does not outweigh all else.
    return np.asarray(r_squared / (1.05 - r_squared))
