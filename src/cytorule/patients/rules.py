"""From a sample's features to a score for each class.

A rule has one row of weights for each *scored class*, which it sets against all the others. With two
classes only the positive one is scored, and the other's score is its negative.
"""

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Values, check_shape, require

NORMAL_RANGE = 2.0  # in SDs of the controls, as in a laboratory's reference range
TERMS = 5  # that `terms` makes of each feature


class LassoRule(Struct, frozen=True, tag="linear"):
    """A weighted sum of the features' z-scores, (x − centre) · gain."""

    centre: Floats
    gain: Floats  # one over each feature's SD
    weights: Floats  # scored classes by features
    intercepts: Floats

    def __post_init__(self) -> None:
        check_shape("centre", self.centre, -1)
        check_shape("gain", self.gain, len(self.centre))
        check_shape("intercepts", self.intercepts, -1)
        check_shape("weights", self.weights, len(self.intercepts), len(self.centre))

    @property
    def used(self) -> Ints:
        """The indices of the features that a score depends on."""
        return np.flatnonzero(self.weights.any(axis=0))

    def contributions(self, values: Floats) -> Floats:
        """Return each feature's part of each score, as samples by scored classes by features."""
        z_scores = (values - self.centre) * self.gain
        return z_scores[:, None, :] * self.weights


class ReferencedRule(Struct, frozen=True, tag="referenced"):
    """A weighted sum of `terms`, which measure a sample against the controls.

    z = (x − centre) · gain is each feature's z-score among the controls. Its residual,
    (z − z B′B) · residual_gain with B the `basis`, is the part of z that the other features do not predict.
    So a marker can be within its normal range and still have a large residual.
    """

    centre: Floats
    gain: Floats  # one over the controls' SD, or 0 for a feature that never varied
    basis: Floats
    residual_gain: Floats
    weights: Floats  # scored classes by TERMS by features
    intercepts: Floats

    def __post_init__(self) -> None:
        check_shape("centre", self.centre, -1)
        check_shape("gain", self.gain, len(self.centre))
        check_shape("basis", self.basis, -1, len(self.centre))
        check_shape("residual_gain", self.residual_gain, len(self.centre))
        check_shape("intercepts", self.intercepts, -1)
        check_shape("weights", self.weights, len(self.intercepts), TERMS, len(self.centre))

    @property
    def used(self) -> Ints:
        """The indices of the features that a score depends on."""
        return np.flatnonzero(self.gain)

    def contributions(self, values: Floats) -> Floats:
        """Return each feature's part of each score, as samples by scored classes by features."""
        z_scores = (values - self.centre) * self.gain
        residuals = (z_scores - (z_scores @ self.basis.T) @ self.basis) * self.residual_gain
        return np.einsum("stf,ctf->scf", terms(z_scores, residuals, len(self.used)), self.weights)


class SharesRule(Struct, frozen=True, tag="shares"):
    """A `ReferencedRule` on the markers' statistics, plus a weighted sum of the shares' x − centre."""

    statistics: Ints  # the indices of the features that `referenced` reads
    referenced: ReferencedRule
    centre: Floats
    weights: Floats  # scored classes by features; 0 for a statistic

    def __post_init__(self) -> None:
        check_shape("statistics", self.statistics, len(self.referenced.centre))
        check_shape("centre", self.centre, -1)
        check_shape("weights", self.weights, len(self.intercepts), len(self.centre))
        in_order = (np.diff(self.statistics, prepend=-1, append=len(self.centre)) > 0).all()
        require(in_order, "the statistics must be features, in order")

    @property
    def intercepts(self) -> Floats:
        return self.referenced.intercepts

    @property
    def used(self) -> Ints:
        """The indices of the features that a score depends on."""
        return np.union1d(self.statistics[self.referenced.used], np.flatnonzero(self.weights.any(axis=0)))

    def contributions(self, values: Floats) -> Floats:
        """Return each feature's part of each score, as samples by scored classes by features."""
        parts = (values - self.centre)[:, None, :] * self.weights
        parts[:, :, self.statistics] = self.referenced.contributions(values.take(self.statistics, axis=1))
        return parts


Rule = LassoRule | ReferencedRule | SharesRule


def terms(z_scores: Values, residuals: Values, features_used: int) -> Values:
    """Return what the default method weighs, as samples by TERMS by features, in the precision of `z_scores`.

    The terms are, in order:

    0. the z-score on a logarithmic scale, sign(z) ln(1 + |z|), so that no single feature dominates;
    1. how far the z-score lies outside the normal range on either side, ln(1 + max(|z| − 2, 0));
    2. and 3. the same two for the residual;
    4. the sample's overall distance from the controls, which is the logarithm of the residuals' root mean
       square. It is divided among the features in proportion to their squared residuals, so that a call can
       be traced to markers.
    """
    found = np.zeros((len(z_scores), TERMS, z_scores.shape[1]), z_scores.dtype)
    for first_term, values in ((0, z_scores), (2, residuals)):
        size = np.abs(values)
        np.copysign(np.log(1 + size), values, out=found[:, first_term])
        np.log(np.maximum(size + (1 - NORMAL_RANGE), 1), out=found[:, first_term + 1])
    # The two small constants keep the quotient and the logarithm finite when every residual is 0.
    squares = np.square(residuals, dtype=np.float64) + 1e-12
    total = squares.sum(axis=1, keepdims=True, initial=1e-300)  # which is above 0 even with no feature
    log_distance = np.log(total / max(features_used, 1) + 0.01) / 2
    found[:, 4] = squares * (log_distance / total)
    return found


def scores(rule: Rule, values: Floats) -> Floats:
    """Return samples by classes, given samples by features. A high score speaks for its class."""
    scored = rule.contributions(values).sum(axis=2) + rule.intercepts
    if scored.shape[1] == 1:
        return np.hstack([-scored, scored])
    return scored
