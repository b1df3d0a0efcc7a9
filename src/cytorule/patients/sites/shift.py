"""Judge new samples together: have they shifted from the training cohort, and could that explain their calls?

No label is used. The mix of classes is left free, so that a cohort of cases alone is no shift.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients import rules
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.anchors import as_normal, by_group
from cytorule.patients.sites.home import home_of
from cytorule.qc.drift import FREEDOM

FEWEST_SUBJECTS = 5  # in fewer, one unusual patient looks like a shift
FALSE_ALARMS = 0.01  # the share of unshifted cohorts in which a shift may be found
# Any shift tips a few borderline calls, which are flagged. It is harmful from this share of the calls on.
HARMFUL_SHARE = 0.1
MIX_ERRORS = 2.0  # mixes of classes within this many standard errors of the likeliest are all considered
# An account of the cohort is dropped if its log likelihood is this far below another's, as when it takes subjects
# who are all alike for cases of a disease that varies widely.
IMPLAUSIBLE = 5.0
ROUNDS = 20  # of estimating the shift and the classes in turn, which settles in a few


@dataclass(frozen=True, eq=False)
class Shift:
    """How a group of samples differs from the training cohort.

    Attributes
    ----------
    sizes
        For each value that the envelope describes, the shift in SDs between training subjects.
    moved
        Whether each of those is beyond chance.
    explained
        For each sample, whether the shift could explain its call.
    """

    sizes: Floats
    moved: Mask
    explained: Mask

    @property
    def is_harmful(self) -> bool:
        return bool(self.explained.mean() > HARMFUL_SHARE)


def judge(model: PatientModel, levels: Floats, values: Floats, subject_of: Ints, *, groups: int = 1) -> Shift:
    """Return the shift of samples, given as the envelope's `levels` and the model's features.

    `groups` is the number of such judgements that share the risk of a false alarm.
    """
    centres, spreads = model.envelope.centres, home_of(model).level_spreads
    subjects, trained_on = by_group(levels, subject_of), home_of(model).subjects
    unit = np.sqrt((spreads**2).mean(axis=0))
    mix = _likeliest_mix(subjects.mean(axis=0) / unit, centres / unit)
    gap = subjects.mean(axis=0) - mix @ centres

    within = mix @ spreads**2
    variance = np.maximum(subjects.var(axis=0, ddof=1), within) / len(subjects)
    variance += (mix**2 / trained_on) @ spreads**2
    if model.site:  # a calibration has an error of its own
        variance += within / model.site.subjects + unit**2 / trained_on.min()
    limit = -NormalDist().inv_cdf(FALSE_ALARMS / groups / len(gap) / 2)
    moved = as_normal(gap / np.sqrt(variance), trained_on.sum() + len(subjects) - len(mix) - 1) > limit

    explained = np.zeros(len(values), dtype=bool)
    if moved.any():
        accounts = [
            _account(model, values, start) for start in _plausible_mixes(mix, gap / unit, centres / unit)
        ]
        misfits = np.array([_misfit(levels, centres[classes], spreads[classes]) for classes, _ in accounts])
        for (_, own), misfit in zip(accounts, misfits, strict=True):
            if misfit < misfits.min() + IMPLAUSIBLE:
                explained |= own
    return Shift(gap / unit, moved, explained)


def _likeliest_mix(mean: Floats, centres: Floats) -> Floats:
    """Return the shares of the classes whose mixture lies nearest to `mean`."""
    others = np.linalg.lstsq((centres[1:] - centres[0]).T, mean - centres[0], rcond=None)[0]
    mix = np.maximum(np.append(1 - others.sum(), others), 0)
    return np.asarray(mix / mix.sum())


def _plausible_mixes(mix: Floats, gap: Floats, centres: Floats) -> list[Floats]:
    """Return for each class the mix with the most of it that is plausible.

    A shift that is as large as `gap` in the other directions may also have a part that looks like a change of mix.
    """
    reach = MIX_ERRORS * np.sqrt(np.mean(gap**2))
    mixes = []
    for pure in np.eye(len(mix)):
        distance = np.linalg.norm((pure - mix) @ centres)
        mixes.append(mix + (pure - mix) * reach / max(distance, reach))
    return mixes


def _misfit(levels: Floats, centres: Floats, spreads: Floats) -> float:
    """Return minus the log likelihood of the samples' differences from one another, which no shift changes.

    A sample's values move together, so all of them count as one.
    """
    residuals = levels - centres
    z_scores = (residuals - np.median(residuals, axis=0)) / spreads
    return float((np.log(spreads) + (FREEDOM + 1) / 2 * np.log1p(z_scores**2 / FREEDOM)).mean(axis=1).sum())


def _account(model: PatientModel, values: Floats, mix: Floats) -> tuple[Ints, Mask]:
    """Return the calls without the shift, and which of the calls with it the shift could explain.

    Those are the calls that it changes, and all calls of a class to which it moves a typical sample of another.
    The shift is the cohort's mean less that of its mix of classes, and the mix is that of the calls without the
    shift. The two are estimated in turn, starting from `mix`.
    """

    def calls(of: Floats) -> Ints:
        return model.decision.calls(rules.scores(model.rule, of))

    means = home_of(model).means
    for _ in range(ROUNDS):
        shift = values.mean(axis=0) - mix @ means
        without = calls(values - shift)
        earlier, mix = mix, np.bincount(without, minlength=len(mix)) / len(values)
        if np.array_equal(mix, earlier):
            break
    made, at_home, here = calls(values), calls(means), calls(means + shift)
    return without, (made != without) | np.isin(made, here[here != at_home])
