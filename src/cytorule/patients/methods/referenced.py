"""The default method: ridge regression on features measured against the controls.

Controls resemble one another, while each case is abnormal in its own way. So a sample is described by how
far, and how unusually, it lies from the controls (see `rules.terms`), and all terms are shrunk together
instead of a few being selected. Nothing is tuned per cohort: with a handful of cases, tuning adds more
noise than it removes.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients.rules import Referenced, terms

RIDGE = 0.6  # against terms whose prior variances add up to about 1 for each of the five kinds
SHRINKAGE = 0.3  # added to the diagonal of the controls' correlation matrix
LEAST_SPREAD = 0.05  # of the controls, as a share of everyone's
FEW_CONTROLS, ENOUGH_CONTROLS = 4, 12  # between these, their own spreads come to be trusted


def control_class(X: Floats, y: Ints, positive: int | None) -> int:
    """Return the class to measure against: the tightest, the `positive` one only if it is also the largest."""
    present, counts = np.unique(y, return_counts=True)
    eligible = [k for k, count in zip(present, counts, strict=True) if count >= min(3, counts.max())]
    if len(eligible) > 1 and eligible[-1] == positive and counts[-1] <= counts[:-1].max():
        eligible.pop()
    if len(eligible) == 1 or counts.max() < 2 or X.size == 0:
        return int(eligible[0])
    floor = LEAST_SPREAD**2 * X.var(axis=0) + 1e-300
    # The logarithm of a variance from n samples is low by about 1 / (n − 1).
    spreads = [
        np.log(X[y == k].var(axis=0, ddof=1) + floor).mean() + 1 / ((y == k).sum() - 1) for k in eligible
    ]
    return int(eligible[np.argmin(spreads)])


def fit_referenced(X: Floats, targets: Mask, controls: Mask) -> Referenced:
    """Fit one head to each row of `targets` (heads by samples), with both sides weighted equally."""
    centre, gain = _scale(X, controls)
    z = (X - centre) * gain
    basis, residual_gain, r = _residuals(z, controls)
    z[controls] = _left_out(z[controls])
    count = max(1, len(np.flatnonzero(gain)))
    described = terms(z, r, count)
    design = np.hstack([described[:, :4].reshape(len(X), -1), described[:, 4].sum(axis=1, keepdims=True)])
    weights, intercepts = np.zeros((len(targets), 5, X.shape[1])), np.zeros(len(targets))
    for head, target in enumerate(targets):
        if target.any() and not target.all():
            variances = np.full(design.shape[1], 1 / count)
            variances[: X.shape[1]] += _relevance(described[:, 0], target)
            variances[-1] = 1
            fitted, intercepts[head] = _balanced_ridge(design, target, np.sqrt(variances))
            weights[head, :4], weights[head, 4] = fitted[:-1].reshape(4, -1), fitted[-1]
    basis = basis.round(8)  # it lies within ±1, and is most of the model file
    return Referenced(centre, gain, basis, residual_gain, weights, intercepts)


def _doubt(controls: int) -> float:
    """Return how far to borrow spreads from elsewhere, from 0 to 1.

    Among many features, a few controls agree closely on some by luck, and every new control then looks ill.
    """
    return float(np.interp(controls, [FEW_CONTROLS, ENOUGH_CONTROLS], [1, 0]))


def _scale(X: Floats, controls: Mask) -> tuple[Floats, Floats]:
    """Return the controls' mean, and one over their SD; 0 for a feature that does not vary at all."""
    centre, overall = X[controls].mean(axis=0), X.std(axis=0)
    own = X[controls].var(axis=0, ddof=1) if controls.sum() > 1 else overall**2
    spread = np.sqrt(own + _doubt(controls.sum()) * (overall**2 - own) / 2)
    varies = overall > 1e-9 * np.abs(centre)
    return centre, varies / np.where(varies, np.maximum(spread, LEAST_SPREAD * overall), 1)


def _left_out(z: Floats) -> Floats:
    """Return each control's z-scores against the other controls, which is how a new control will be seen."""
    n = len(z)
    if n < 4:
        return z
    variance = (n - 1 - z * z * n / (n - 1)) / (n - 2)
    return z * n / (n - 1) / np.sqrt(np.maximum(variance, 0.01))


def _residuals(z: Floats, controls: Mask) -> tuple[Floats, Floats, Floats]:
    """Return the basis, the residuals' gain, and the training residuals, each control's as if left out.

    With C the controls' z-scores and p = (n − 1) · SHRINKAGE, (C′C + pI)⁻¹ = (I − B′B) / p for B = L⁻¹C
    and LL′ = CC′ + pI. Entry j of z(I − B′B) is feature j's residual when predicted from all the others.
    """
    C = z[controls]
    n, penalty = len(C), max(len(C) - 1, 1) * SHRINKAGE
    rows = np.asarray(np.linalg.qr(C, mode="r")) if n > C.shape[1] else C
    lower = cholesky(rows @ rows.T + penalty * np.eye(len(rows)), lower=True, check_finite=False)
    basis = np.ascontiguousarray(solve_triangular(lower, rows, lower=True, check_finite=False))
    r = z - (z @ basis.T) @ basis
    leverage = (r[controls] * C).sum(axis=1) / penalty + 1 / n
    r[controls] /= np.maximum(1 - leverage, 1e-9)[:, None]
    varies, own = z.any(axis=0), (r[controls] ** 2).mean(axis=0)
    pooled = own.sum() / max(1, varies.sum())
    spread = np.maximum(np.sqrt(own + _doubt(n) * (pooled - own)), 0.01) if n > 1 else 1
    gain = np.where(varies, 1 / spread, 0)
    return basis, gain, r * gain


def _relevance(values: Floats, target: Mask) -> Floats:
    """Return shares that grow with each feature's squared t statistic: a soft form of selection."""
    centred, contrast = values - values.mean(axis=0), target - target.mean()
    explained = (contrast @ centred) ** 2 / ((contrast @ contrast) * (centred**2).sum(axis=0) + 1e-300)
    odds = explained / (1.05 - explained)
    return odds / (odds.sum() + 1e-300)


def _balanced_ridge(design: Floats, target: Mask, prior_sd: Floats) -> tuple[Floats, float]:
    """Regress ±1 on the design, solving in samples or in terms, whichever are fewer."""
    weight = np.where(target, 0.5 / target.mean(), 0.5 / (1 - target.mean()))
    middle = weight @ design / len(target)
    root = np.sqrt(weight)
    A, b = (design - middle) * prior_sd * root[:, None], np.where(target, root, -root)
    wide = A.shape[1] > len(A)
    gram = A @ A.T if wide else A.T @ A
    factor = cho_factor(gram + RIDGE * np.eye(len(gram)), check_finite=False)
    fitted = prior_sd * (A.T @ cho_solve(factor, b) if wide else cho_solve(factor, A.T @ b))
    return fitted, -float(middle @ fitted)
