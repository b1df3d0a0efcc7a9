"""Find and check the model's features in a table of new samples."""

from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import FeatureTable
from cytorule.errors import CytoruleError, unknown
from cytorule.findings import Finding
from cytorule.patients.commands.predict.adjusting import Places
from cytorule.patients.commands.predict.checked import CheckedSamples, rows_without_errors
from cytorule.patients.gaps import Gaps
from cytorule.patients.measurements.features import heading_key
from cytorule.patients.measurements.screening import feature_limits
from cytorule.patients.model import PatientModel, required_features
from cytorule.wording import listing

LARGEST_VALUE = 1e100  # anything beyond is no measurement, and its square could overflow


def check_table(model: PatientModel, table: FeatureTable) -> CheckedSamples:
    """Check each row for gaps and dead channels, and compare those that passed with the training samples."""
    if model.tubes:
        raise CytoruleError(
            "The model was fitted to a sample sheet, and measures and checks the events itself. Give it a "
            "sheet that lists the new samples' files.",
            code="wrong_kind_of_input",
            parameter="source",
        )
    needed = required_features(model.rule)
    features = [model.features[j] for j in needed]
    names = [feature.name for feature in features]
    columns = _find_columns(names, table)
    given = table.values[:, columns]

    lowest, median, _ = model.ranges[:, :, needed].min(axis=0)  # over the classes
    limits = feature_limits(features, lowest, median)
    unread = [table.unread.get(table.names[column], {}) for column in columns]
    findings = [
        [*_missing_values(row, values, names, unread, model.gaps), *limits.faults(values).values()]
        for row, values in enumerate(given)
    ]
    rows = rows_without_errors(findings)
    # The features that the rule does not use are given their training means, which have no effect.
    values = np.tile(model.rule.centre, (len(rows), 1))
    values[:, needed] = given[rows]
    places = Places.of(
        model, table.roster, rows, (model.gaps.filled(values) if model.gaps else values)[:, needed]
    )
    values = places.features(values)
    if model.gaps:
        values = model.gaps.filled(values)
    levels = values[:, needed]
    drift = model.envelope.check(levels, names, [feature.tube for feature in features], limits.markers)
    for row, found in zip(rows, drift, strict=True):
        findings[row] += found
    return CheckedSamples(findings, rows, values, levels, places, _identifying(model, table, rows))


def _identifying(model: PatientModel, table: FeatureTable, rows: Sequence[int]) -> list[Floats]:
    """A row is known by all the training features, since the few that a lasso uses can agree by chance."""
    try:
        columns = _find_columns([feature.name for feature in model.features], table)
    except CytoruleError:
        return []
    return [table.values[list(rows)][:, columns]]


def _find_columns(names: Sequence[str], table: FeatureTable) -> list[int]:
    """Return each name's column: the one so headed, or else the only one that differs just in case and spacing."""
    exact = {heading: column for column, heading in enumerate(table.names)}
    similar: dict[str, list[int]] = {}
    for heading, column in exact.items():
        similar.setdefault(heading_key(heading), []).append(column)
    taken = {exact[name] for name in names if name in exact}

    columns, absent = [], []
    for name in names:
        candidates = similar.get(heading_key(name), [])
        if name in exact:
            columns.append(exact[name])
        elif len(candidates) == 1 and candidates[0] not in taken:
            columns.append(candidates[0])
        else:
            absent.append(name)
    if absent:
        owner = table.path.name if table.path else "The table"
        refusal = unknown("column", absent[0], table.names, owner=owner, parameter="source")
        others = f" So are {listing(absent[1:], 100)}." if len(absent) > 1 else ""
        raise refusal.reworded(f"{refusal} It is needed by the model.{others}")
    return columns


def _missing_values(
    row: int, values: Floats, names: Sequence[str], unread: Sequence[Mapping[int, str]], gaps: Gaps | None
) -> list[Finding]:
    """Return an error if a row lacks values, or a flag if the model can fill them in.

    `unread` has, by feature and row, any text in place of a number.
    """
    usable = np.abs(values) < LARGEST_VALUE  # false for NaN too
    missing = [
        f"{names[j]} (found {unread[j][row]})" if row in unread[j] else names[j]
        for j in np.flatnonzero(~usable).tolist()
    ]
    if not missing:
        return []
    only_empty_cells = np.isnan(values[~usable]).all() and not any(row in own for own in unread)
    if gaps and only_empty_cells and len(missing) <= gaps.most:
        message = f"no value for {listing(missing, 4)}, so the training median was used"
        return [Finding("values_filled_in", "flag", message)]
    return [Finding("missing_value", "error", f"no value for {listing(missing, 4)}")]
