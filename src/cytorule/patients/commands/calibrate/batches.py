"""One calibration is for one place, so local batches that the model scores differently cannot share it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.patients import rules
from cytorule.patients.commands.calibrate.local import Local
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.design import numbered
from cytorule.patients.sites.anchors import by_group
from cytorule.wording import listing

FALSE_ALARMS = 0.01  # the share of calibrations that may be refused although their batches are alike


def require_one_place(local: Local, checked: CheckedSamples) -> None:
    """Refuse samples whose scores depend on their batch or site, unless the user said that there are no batches."""
    if local.roster.batches == ():
        return
    ways = dict.fromkeys(map(tuple, [*local.roster.places_by_column(), local.roster.places()]))
    for places in ways:
        _require_alike(local, checked, places, FALSE_ALARMS / len(ways))


def _require_alike(local: Local, checked: CheckedSamples, places: Sequence[str], false_alarms: float) -> None:
    """This is an analysis of variance by subject, of the scores beyond their class or their value at home."""
    names, batch_of = np.unique(np.array(places)[local.rows], return_inverse=True)
    if len(names) == 1:
        return
    unit_of = numbered(local.roster.subject_numbers()[local.rows], batch_of)
    scores = rules.scores(local.model.rule, checked.values[local.places(checked)])
    if local.at_home:
        scores -= rules.scores(local.model.rule, local.at_home.values)
    classes = np.eye(len(local.model.classes))[local.expected]
    with_batches = np.hstack([classes, np.eye(len(names))[batch_of]])

    misfits, ranks, by_unit = [], [], by_group(scores, unit_of)
    for design in (by_group(classes, unit_of), by_group(with_batches, unit_of)):
        weights, _, rank, _ = np.linalg.lstsq(design, by_unit, rcond=None)
        misfits.append(((by_unit - design @ weights) ** 2).sum(axis=0))
        ranks.append(rank)
    added, left = ranks[1] - ranks[0], len(by_unit) - ranks[1]
    if not added or not left:
        return
    ratio = np.max((misfits[0] - misfits[1]) / added / (misfits[1] / left + 1e-12))
    if fdtrc(added, left, ratio) < false_alarms / (len(local.model.classes) - 1):
        raise CytoruleError(
            f"The model scores these local samples differently: {listing(name or 'the rest' for name in names)}. One "
            "calibration would fit none of them. Calibrate on each by itself or, to accept their average, give "
            f"{option('columns', {'batch': 'none'})}.",
            code="batches_differ",
            parameter="source",
        )
