"""Adjust new samples' features for their site or batch."""

from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.findings import Finding
from cytorule.patients import rules
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.saved import Adjustment

UNKNOWN_BATCH = Finding(
    "unknown_batch",
    "flag",
    "it is from no training batch, and its call depends on which of them it is most like; name its batch, or "
    "calibrate the model for it",
)


def adjusted(model: PatientModel, roster: Roster, rows: Sequence[int], values: Floats) -> Floats:
    """Return the features of the samples at `rows`, as they would have read in training."""
    values = values.copy()
    for place, row in enumerate(rows):
        if adjustment := _adjustment(model, roster, row):
            values[place] = adjustment.apply(values[place])
    return values


def depends_on_batch(model: PatientModel, roster: Roster, rows: Sequence[int], values: Floats) -> list[int]:
    """Return the rows that were not adjusted, and that some training batch's adjustment would call otherwise."""
    if model.home is None or not model.home.batches or not rows:
        return []
    ways = [values, *(adjustment.apply(values) for adjustment in model.home.batches.values())]
    calls = np.array([model.decision.calls(rules.scores(model.rule, way)) for way in ways])
    differs = np.ptp(calls, axis=0) > 0
    return [
        row for row, own in zip(rows, differs, strict=True) if own and not _adjustment(model, roster, row)
    ]


def _adjustment(model: PatientModel, roster: Roster, row: int) -> Adjustment | None:
    if model.site:
        return model.site.features
    return model.home.batches.get(roster.batches[row]) if model.home and roster.batches else None
