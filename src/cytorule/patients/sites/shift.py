"""Judge new samples together: have they shifted from the training cohort, and could that explain their calls?

No label is used. The mix of classes is left free, so that a cohort of cases alone is no shift.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients import rules
from cytorule.patients.model import PatientModel, required_features
from cytorule.patients.sites.anchors import as_normal, by_group
from cytorule.patients.sites.home import home_of, is_in_envelope
from cytorule.patients.sites.mixes import Comparison, candidate_mixes, chances
from cytorule.patients.sites.saved import Site

FEWEST_SUBJECTS = 5  # in fewer, one unusual patient looks like a shift, so calls are only flagged
FALSE_ALARMS = 0.01  # the share of unshifted cohorts in which a shift may be found
LEAST_DOUBT = 0.05  # the chance that a call is the shift's doing, from which it is flagged or withheld
# Any shift tips a few borderline calls. It is harmful if over this share of the calls are in serious doubt.
HARMFUL_SHARE = 0.1
SERIOUS_DOUBT = 1 / 3
# Cases differ from site to site, which looks like a shift of the cohort. But labelled samples have shown that a
# calibrated model fits its site, so the mix that needs the least further shift starts with this probability.
TRUST_IN_CALIBRATION = 0.75
NEGLIGIBLE = 0.001  # the probability of a mix that is not worth calling the samples for


@dataclass(frozen=True, eq=False)
class Shift:
    """How a group of samples differs from the training cohort.

    Attributes
    ----------
    subjects
        How many the samples come from.
    sizes
        For each level that the home describes, the shift in SDs between training subjects.
    moved
        Whether each of those is beyond chance.
    doubts
        For each sample, the chance that the shift explains its call.
    is_calibrated
        Whether the model has been calibrated for a site. It then withholds only the calls in serious doubt.
    """

    subjects: int
    sizes: Floats
    moved: Mask
    doubts: Floats
    is_calibrated: bool

    @property
    def explained(self) -> Mask:
        """Whether the shift could explain each sample's call."""
        return self.doubts > LEAST_DOUBT

    @property
    def is_small(self) -> bool:
        return self.subjects < FEWEST_SUBJECTS

    @property
    def is_harmful(self) -> bool:
        return bool(np.mean(self.doubts > SERIOUS_DOUBT) > HARMFUL_SHARE) and not self.is_small

    @property
    def withheld(self) -> Mask:
        """Whether each sample's call is withheld. Any other that the shift could explain is flagged."""
        return (self.doubts > (SERIOUS_DOUBT if self.is_calibrated else LEAST_DOUBT)) & self.is_harmful


def judge(
    model: PatientModel,
    levels: Floats,
    values: Floats,
    subject_of: Ints,
    site: Site | None,
    *,
    groups: int = 1,
) -> Shift:
    """Return the shift of samples, given as the home's `levels` and the model's features.

    They have been adjusted for the `site`, if there is one. `groups` is the number of such judgements that share
    the risk of a false alarm.
    """
    home, used = home_of(model), required_features(model.rule)
    count = len(np.unique(subject_of))
    judged, least_spreads = np.ones(levels.shape[1], bool), np.zeros(1)
    if count < FEWEST_SUBJECTS:
        # Real subjects stray further than normal values would, which does not average out among a few. Only the
        # envelope knows how far.
        judged, least_spreads = is_in_envelope(model), model.envelope.spreads
    centres, spreads = home.level_means[:, judged], home.level_spreads[:, judged]
    by_level = Comparison(
        by_group(levels[:, judged], subject_of), centres, np.maximum(spreads, least_spreads), home.subjects
    )
    nearest = by_level.nearest_mix()
    limit = -NormalDist().inv_cdf(FALSE_ALARMS / groups / judged.sum() / 2)
    freedom = home.subjects.sum() + count - len(nearest) - 1

    def beyond_chance(mix: Floats) -> Mask:
        variance = by_level.variances(mix)
        if site:  # a calibration has an error of its own
            variance += mix @ spreads**2 / site.subjects + by_level.unit**2 / home.subjects.min()
        return as_normal(by_level.gaps(mix) / np.sqrt(variance), freedom) > limit

    gap, moved = by_level.gaps(nearest), beyond_chance(nearest)
    doubts = np.zeros(len(values))
    if moved.any():
        subjects = by_group(values, subject_of)
        by_feature = Comparison(subjects[:, used], home.means[:, used], home.spreads[:, used], home.subjects)
        mixes = np.vstack([nearest, candidate_mixes(len(nearest))])
        made, typical = _calls(model, values), _calls(model, home.means)
        trust = TRUST_IN_CALIBRATION if model.site else 0
        of_mixes = (1 - trust) * chances(mixes, by_level, by_feature)
        of_mixes[0] += trust
        # The nearest mix lends part of a shift to the classes, and can even turn the rest of it round.
        likeliest = mixes[of_mixes.argmax()]
        if (clearer := beyond_chance(likeliest)).any():
            gap, moved = by_level.gaps(likeliest), clearer
        for mix, chance in zip(mixes, of_mixes, strict=True):
            if chance > NEGLIGIBLE:
                shift = subjects.mean(axis=0) - mix @ home.means
                # A call is explained if it changes without the shift, or if the shift would give that call to a
                # typical sample of another class.
                here = _calls(model, home.means + shift)
                doubts += chance * (
                    (made != _calls(model, values - shift)) | np.isin(made, here[here != typical])
                )
    sizes, has_moved = np.zeros(len(judged)), np.zeros(len(judged), bool)
    sizes[judged], has_moved[judged] = gap / by_level.unit, moved
    return Shift(count, sizes, has_moved, doubts, model.site is not None)


def _calls(model: PatientModel, values: Floats) -> Ints:
    return model.decision.calls(rules.scores(model.rule, values))
