"""From a sample's features to a score for each class.

A rule has one row of weights for each *scored class*, which it sets against all the others. With two
classes only the positive one is scored, and the other's score is its negative.
"""

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Values, check_shape, require

NORMAL_RANGE = 2.0  # in SDs of the controls, as in a laboratory's reference range
TERMS = 5  # of each feature in a `ReferencedRule`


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
    """A weighted sum of terms that measure a sample against the controls.

    z = (x − centre) · gain is each feature's z-score among the controls. Its residual,
    (z − z B′B) · residual_gain with B the `basis`, is the part of z that the other features do not predict.
    So a marker can be within its normal range and still have a large residual.

    A feature's first four terms are the `feature_terms` of these two. The last is its part of the sample's
    `overall_distance`, in proportion to its squared residual, so that a call can be traced to markers.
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
        terms = feature_terms(np.stack([z_scores, residuals], axis=1))
        squares = residuals**2 + 1e-12  # the addition shares the distance out when every residual is 0
        distance = overall_distance(residuals, int(np.count_nonzero(self.gain)))
        of_distance = squares * (distance / squares.sum(axis=1, initial=1e-300))[:, None]
        return (
            np.einsum("stf,ctf->scf", terms, self.weights[:, :-1])
            + of_distance[:, None] * self.weights[:, -1]
        )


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


def feature_terms(both: Values) -> Values:
    """Return samples by four terms by features, given samples by two (z-scores and residuals) by features.

    For x a z-score and then a residual, the terms are:

    - x on a logarithmic scale, sign(x) ln(1 + |x|), so that no single feature dominates;
    - how far x lies outside the normal range on either side, ln(1 + max(|x| − 2, 0)).
    """
    samples, _, features = both.shape
    found = np.abs(both)[:, :, None, :] + np.array([[1], [1 - NORMAL_RANGE]], both.dtype)
    np.log(np.maximum(found, 1, out=found), out=found)
    np.copysign(found[:, :, 0], both, out=found[:, :, 0])
    return found.reshape(samples, TERMS - 1, features)


def overall_distance(residuals: Floats, features_used: int) -> Floats:
    """Return the logarithm of each sample's root mean square residual. The addition keeps it finite at 0."""
    return np.log(np.einsum("sf,sf->s", residuals, residuals) / max(features_used, 1) + 0.01) / 2


def scores(rule: Rule, values: Floats) -> Floats:
    """Return samples by classes, given samples by features. A high score speaks for its class."""
    scored = rule.contributions(values).sum(axis=2) + rule.intercepts
    if scored.shape[1] == 1:
        return np.hstack([-scored, scored])
    return scored
