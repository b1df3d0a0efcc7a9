"""The default method for a sample sheet, which adds the shares of cells in gates and clusters to `referenced`.

Shares can speak in two ways. Many may each differ a little, and then all are best shrunk alike. Or one
population may stand out, and then the few shares that differ most should carry the score, although picking
them only adds noise in the first case. So the rule is an average of three ridge regressions:

- on the markers' statistics, measured against the controls, as for a feature table;
- on all shares alike, as far as the training samples show that these tell the classes apart;
- on the strongest shares, as far as some share tells more than the statistics already do.
"""

import math
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Ints, Mask, Singles
from cytorule.jit import summing_kernel
from cytorule.patients.labels import Labels
from cytorule.patients.methods.referenced import Referenced, strengths
from cytorule.patients.methods.ridge import KernelRidge, gram_of
from cytorule.patients.rules import SharesRule

# Added to the variance of every share's logit. A gate that is nearly always empty or full would otherwise turn
# a few stray cells into a large z-score.
LEAST_VARIANCE = 0.05**2
# A strong share's prior variance is its `strengths` to this power. Powers of 1 and 2 did alike in simulations, and
# with 2 it costs nothing to leave out all but the strongest shares.
SHARPNESS = 2
STRONGEST = 200
# The strongest shares can take the whole weight only where the statistics leave this much of the labels' variance
# unexplained. In simulations, more lost the rarest subsets, and less lost cases of an unseen kind.
UNEXPLAINED = 0.4


class _Fitted(NamedTuple):
    """The weights of one score, on the statistics' terms and on the shares' z-scores."""

    of_terms: Floats
    of_shares: Floats
    intercept: float

    def towards(self, other: "_Fitted", share: float) -> "_Fitted":
        """Return the average of two scores in which `other` has this share."""
        return _Fitted(
            (1 - share) * self.of_terms + share * other.of_terms,
            (1 - share) * self.of_shares + share * other.of_shares,
            (1 - share) * self.intercept + share * other.intercept,
        )


def fit_with_shares(values: Floats, labels: Labels, is_share: Mask) -> SharesRule:
    """Return a rule that sets each scored class against the rest. `is_share` says which columns are shares."""
    statistics = np.flatnonzero(~is_share)
    referenced = Referenced.of(values.take(statistics, axis=1), labels, np.float32)
    centre, gain, z_scores = _standardised(np.ascontiguousarray(values), is_share)
    shares = len(is_share) - len(statistics)
    gram_of_all = np.multiply(z_scores @ z_scores.T, 1 / shares, dtype=np.float64)

    fits = []
    for target in labels.targets():
        if target.all() or not target.any():  # a fold can lack a class, whose score then stays 0
            fits.append(_Fitted(np.zeros(referenced.design.shape[1]), np.zeros(len(gain)), 0.0))
        else:
            fits.append(_average(referenced, z_scores, gram_of_all, target, shares))
    of_terms, of_shares, intercepts = map(np.array, zip(*fits, strict=True))
    return SharesRule(statistics, referenced.rule(of_terms, intercepts), centre, of_shares * gain)


@summing_kernel
def _standardised(values: Floats, is_share: Mask) -> tuple[Floats, Floats, Singles]:
    """Return the columns' centres, gains and z-scores, which are 0 for a statistic.

    Single precision halves the cost of the z-scores' products.
    """
    samples, features = values.shape
    centre, gain, z_scores = np.zeros(features), np.zeros(features), np.empty(values.shape, np.float32)
    for sample in range(samples):
        for feature in range(features):
            centre[feature] += values[sample, feature]
            gain[feature] += values[sample, feature] ** 2  # it holds the sums of squares for now
    for feature in range(features):
        centre[feature] /= samples
        variance = max(gain[feature] / samples - centre[feature] ** 2, 0.0)
        gain[feature] = is_share[feature] / math.sqrt(variance + LEAST_VARIANCE)
    for sample in range(samples):
        for feature in range(features):
            z_scores[sample, feature] = (values[sample, feature] - centre[feature]) * gain[feature]
    return centre, gain, z_scores


def _greatest(values: Floats, count: int) -> Ints:
    """Return the indices of the `count` greatest values. Of equal ones, the earlier are taken."""
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _average(
    referenced: Referenced, z_scores: Singles, gram_of_all: Floats, target: Mask, shares: int
) -> _Fitted:
    """Return the average of the three regressions, each weighted by the evidence for it."""
    term_variances = referenced.prior_variances(target)
    plain = KernelRidge(gram_of(referenced.design, term_variances), target)
    of_terms = term_variances * (plain.dual.astype(np.float32) @ referenced.design)
    fitted = _Fitted(of_terms, np.zeros(z_scores.shape[1]), plain.intercept)

    # Only the statistics can recognise a case that is unlike every earlier one. So all shares get at most half of
    # the weight, and the strongest get less the better the statistics do without them.
    alike = KernelRidge(gram_of_all, target)
    of_all = (alike.dual.astype(np.float32) @ z_scores).astype(np.float64) / shares
    weight = _probability(alike.log_evidence()) / 2
    fitted = fitted.towards(_Fitted(np.zeros(len(of_terms)), of_all, alike.intercept), weight)

    strength = strengths(z_scores, target, z_scores.shape[1])
    strongest = _greatest(strength, min(STRONGEST, shares))
    columns, variances = z_scores.take(strongest, axis=1).astype(np.float64), strength[strongest] ** SHARPNESS
    variances /= variances.sum() + 1e-300
    sharp = KernelRidge(gram_of(columns, variances), target)
    of_strongest = np.zeros(z_scores.shape[1])
    of_strongest[strongest] = variances * (sharp.dual @ columns)
    # Before the data are seen, it is an even chance that one share stands out, and any is as likely as another.
    log_odds = np.logaddexp.reduce(plain.log_evidence_for(columns)) - np.log(shares)
    weight = _probability(log_odds) * min(1, plain.unexplained / UNEXPLAINED)
    return fitted.towards(_Fitted(np.zeros(len(of_terms)), of_strongest, sharp.intercept), weight)
