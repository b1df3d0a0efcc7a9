"""The default method: ridge regression on features measured against the controls.

Controls resemble one another, while each case is abnormal in its own way. So a sample is described by how
far, and how unusually, it lies from the controls (see `rules.terms`), and all terms are shrunk together
instead of a few being selected. Nothing is tuned per cohort: with a handful of cases, tuning adds more
noise than it removes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from cytorule.arrays import Floats, Mask
from cytorule.patients.labels import Labels
from cytorule.patients.rules import TERMS, ReferencedRule, terms

# The ridge penalty. The prior variances of each kind of term add up to about 1, however many features
# there are, so one value serves every panel.
RIDGE = 0.6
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
    samples, features = values.shape
    is_control = labels.class_of == control_class(values, labels)
    centre, gain = _centre_and_gain(values, is_control)
    z_scores = (values - centre) * gain
    residuals = fit_residuals(z_scores, is_control)
    z_scores[is_control] = as_if_left_out(z_scores[is_control])
    features_used = max(1, len(np.flatnonzero(gain)))
    all_terms = terms(z_scores, residuals.values, features_used)

    # Each feature's terms get their own weights, except for the overall distance, which is one column.
    overall_distance = all_terms[:, -1].sum(axis=1, keepdims=True)
    design = np.hstack([all_terms[:, :-1].reshape(samples, -1), overall_distance])
    targets = labels.targets()
    weights, intercepts = np.zeros((len(targets), TERMS, features)), np.zeros(len(targets))
    for row, target in enumerate(targets):
        if target.all() or not target.any():  # a fold can lack a class, whose score then stays 0
            continue
        prior_variances = np.full(design.shape[1], 1 / features_used)
        prior_variances[:features] += _relevance(all_terms[:, 0], target)  # the z-scores' own term
        prior_variances[-1] = 1
        fitted, intercepts[row] = balanced_ridge(design, target, np.sqrt(prior_variances))
        weights[row, :-1] = fitted[:-1].reshape(TERMS - 1, features)
        weights[row, -1] = fitted[-1]
    basis = residuals.basis.round(8)  # it makes up most of the model file, and lies within ±1
    return ReferencedRule(centre, gain, basis, residuals.gain, weights, intercepts)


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
    variance = (n - 1 - z_scores * z_scores * n / (n - 1)) / (n - 2)
    # The variance is 0 if all the others have one value, so it is given a floor.
    return z_scores * n / (n - 1) / np.sqrt(np.maximum(variance, 0.01))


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
    lower = cholesky(rows @ rows.T + penalty * np.eye(len(rows)), lower=True, check_finite=False)
    basis = np.ascontiguousarray(solve_triangular(lower, rows, lower=True, check_finite=False))
    residuals = z_scores - (z_scores @ basis.T) @ basis

    # Dividing by 1 − leverage gives each control the residual that it would have had if left out.
    leverage = (residuals[is_control] * controls).sum(axis=1) / penalty + 1 / n
    residuals[is_control] /= np.maximum(1 - leverage, 1e-9)[:, None]

    # Scale each residual by its SD in the controls. Few controls borrow from the average over all features.
    varies = z_scores.any(axis=0)
    sd = np.ones(z_scores.shape[1])
    if n > 1:
        variance = (residuals[is_control] ** 2).mean(axis=0)
        pooled_variance = variance.sum() / max(1, varies.sum())
        sd = np.maximum(np.sqrt(variance + _borrowing(n) * (pooled_variance - variance)), 0.01)
    gain = np.where(varies, 1 / sd, 0)
    return Residuals(basis, gain, residuals * gain)


def _relevance(values: Floats, target: Mask) -> Floats:
    """Return shares of 1 that grow with each feature's squared t statistic, as a soft form of selection."""
    centred, contrast = values - values.mean(axis=0), target - target.mean()
    r_squared = (contrast @ centred) ** 2 / ((contrast @ contrast) * (centred**2).sum(axis=0) + _TINY)
    # t² is proportional to R² / (1 − R²). With 1.05 for 1, a perfect separation does not take every share.
    strength = r_squared / (1.05 - r_squared)
    return strength / (strength.sum() + _TINY)


def balanced_ridge(design: Floats, target: Mask, prior_sd: Floats) -> tuple[Floats, float]:
    """Return the weights and intercept of a ridge regression of ±1 on the design, with balanced classes."""
    sample_weights = np.where(target, 0.5 / target.mean(), 0.5 / (1 - target.mean()))
    middle = sample_weights @ design / len(target)
    root_weights = np.sqrt(sample_weights)
    predictors = (design - middle) * prior_sd * root_weights[:, None]
    response = np.where(target, root_weights, -root_weights)
    # (A′A + λI)⁻¹A′b equals A′(AA′ + λI)⁻¹b, so solve whichever system is smaller.
    if predictors.shape[1] > len(predictors):
        solution = predictors.T @ _solve_penalised(predictors @ predictors.T, response)
    else:
        solution = _solve_penalised(predictors.T @ predictors, predictors.T @ response)
    weights = prior_sd * solution
    return weights, -float(middle @ weights)


def _solve_penalised(gram: Floats, right_side: Floats) -> Floats:
    return np.asarray(cho_solve(cho_factor(gram + RIDGE * np.eye(len(gram)), check_finite=False), right_side))
