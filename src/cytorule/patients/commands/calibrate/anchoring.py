"""What is left to adjust once any events have been corrected, and the local subjects who would mislead that."""

import numpy as np

from cytorule.arrays import Floats
from cytorule.patients import rules
from cytorule.patients.commands.calibrate.local import FEWEST_SUBJECTS, Local
from cytorule.patients.commands.calibrate.lost_markers import without
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.model import required_features
from cytorule.patients.sites.saved import Adjustment, Site

# A sample whose class gets under this probability is taken for a mix-up. Were it sound, it would still be an extreme
# one, and little is lost without it.
CONTRADICTED = 0.02
MOST_CONTRADICTED = 1 / 4  # of the subjects; with more, it is the model that does not fit the site


def site_of(local: Local, checked: CheckedSamples) -> Site:
    """Return the adjustments of features and levels, without the fingerprints."""
    model = local.model
    if not model.tubes:
        needed = required_features(model.rule)
        levels = local.levels(checked).ratios_or_offsets(model.ranges[:, 0, needed].min(axis=0) > 0)
        features = Adjustment.none(len(model.features))
        features.gain[needed], features.offset[needed] = levels.gain, levels.offset
        return Site(local.subjects, features, levels)
    lost = model.site.lost if model.site else ()
    site = Site(local.subjects, local.features(checked).offsets(), local.levels(checked).offsets(), lost=lost)
    return without(model, site)


def adjusted_scores(local: Local, checked: CheckedSamples, site: Site) -> Floats:
    return rules.scores(local.model.rule, site.features.apply(checked.values[local.places(checked)]))


def without_misfits(local: Local, checked: CheckedSamples) -> tuple[Local, tuple[str, ...]]:
    """Return the samples without the subjects whom a calibration on the others contradicts, and those subjects."""

    def chances(of: Local, calibrated_on: Local) -> Floats:
        scores = adjusted_scores(of, checked, site_of(calibrated_on, checked))
        probabilities = of.model.decision.probabilities(scores, in_training_mix=True)
        return probabilities[np.arange(len(scores)), of.expected]

    misfits: list[str] = []
    for _ in range(min(int(MOST_CONTRADICTED * local.subjects), local.subjects - FEWEST_SUBJECTS)):
        worst = int(chances(local, local).argmin())
        subject = local.roster.subjects[local.rows[worst]]
        if chances(local, local.without(subject))[worst] >= CONTRADICTED:
            break
        misfits.append(subject)
        local = local.without(subject)
    return local, tuple(misfits)
