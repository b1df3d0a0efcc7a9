"""A feature table: a row per sample, with columns of numbers to learn from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import FeatureTable, Roster
from cytorule.data.column_kinds import is_clinical, is_covariate
from cytorule.data.names import Cells, repeats, text
from cytorule.data.roles import role_of, use_in_table
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.sheets.measurement_columns import doubtful_columns
from cytorule.io.sheets.roster import Sheet
from cytorule.io.tables.values import holds_numbers, is_count, is_missing, numbers, unsigned_shares
from cytorule.wording import joined, listing

# A column that holds 1, 2, 3, ... once each holds row numbers, whatever its heading (R's is X). Over fewer rows
# than this, a measurement in whole numbers might do the same by chance.
FEWEST_NUMBERED_ROWS = 6
# A column is filled in only if each class has at least this share of its values, and a sample only if it has
# this share of its own. Otherwise the filling, and not the cells, would tell the classes apart.
LEAST_KNOWN = 0.5


def to_feature_table(sheet: Sheet, path: Path | None) -> FeatureTable:
    """Return a sheet's features. They are valid only if `sheet.problems` is still empty afterwards."""
    grid, roster = sheet.grid, sheet.roster()
    sheet.check_repeated_rows([""] * len(sheet.samples), "A feature table has one row per sample.")
    cells = {name: grid.columns[column] for name, column in sheet.unused_columns().items()}
    kept = {grid.headings[column] for column in sheet.layout.kept}
    candidates = [
        name for name in cells if name in kept or not (role_of(name) or use_in_table(name) == "identifier")
    ]
    numeric = [name for name in candidates if name in kept or holds_numbers(cells[name])]
    features = [name for name in numeric if name in kept or not _is_bookkeeping(name, cells)]
    clinical = [name for name in features if name not in kept and (is_clinical(name) or is_covariate(name))]
    of_text = [name for name in candidates if name not in numeric]
    accounted_for = {*features, *of_text}
    _note_left_out(
        sheet, "as identifiers or bookkeeping", [name for name in cells if name not in accounted_for]
    )
    empty = {name for name in of_text if all(map(is_missing, cells[name]))}
    _note_left_out(sheet, "because they are empty", sorted(empty))
    _note_left_out(sheet, "because they do not hold numbers", [name for name in of_text if name not in empty])
    features = [name for name in features if name not in clinical]
    if not features:
        way_out = f"Name a column of files with {option('columns', {'file': 'HEADING'})}"
        raise CytoruleError(
            f"{grid.name} has neither the 'file' column of a sample sheet nor the numeric columns of a feature "
            f"table (found {listing(grid.named())}). {way_out}, or measurements with {option('keep_columns')}.",
            code="no_features",
        )

    # For prediction the model says which columns it needs, and one of them may now hold little but "<LOD".
    decimal_mark, values, unread = grid.mark(features), {}, {}
    for name in features if sheet.labelled else candidates:
        values[name], unread[name] = _read_numbers(sheet, name, cells[name], decimal_mark)
    sheet.look_for_subjects(roster, [name for name in cells if name not in values])
    if sheet.labelled and not sheet.problems:
        _note_left_out(sheet, "as outcomes or clinical records", clinical, keepable=True)
        values = _learnable(sheet, roster, values, kept)
    matrix = np.array(list(values.values())).T.copy()
    return FeatureTable(roster, tuple(values), matrix, path, tuple(sheet.notes), unread)


def _learnable(
    sheet: Sheet, roster: Roster, values: Mapping[str, Floats], kept: set[str]
) -> dict[str, Floats]:
    """Return the columns to learn from, and record a problem for those that the user must decide about."""
    labels = roster.labels
    in_class = np.array(labels) == np.unique(labels)[:, None]
    class_shares = in_class / in_class.sum(axis=1, keepdims=True)
    sparse = [
        name for name, own in values.items() if (class_shares @ np.isfinite(own)).min() < LEAST_KNOWN - 1e-9
    ]
    _note_left_out(sheet, "because most samples of a class have no value", sparse)
    values = {name: own for name, own in values.items() if name not in sparse}

    copies = [name for name, own in values.items() if name not in kept and _restates_label(own, labels)]
    _note_left_out(sheet, "as copies of the label, with one value in each class", copies, keepable=True)
    values = {name: own for name, own in values.items() if name not in copies}
    if copies and not values:
        sheet.problems.append(
            f"it has no feature but {listing(copies)}, which only restates the label. If it is a finding, keep it "
            f"with {option('keep_columns', copies)}."
        )
    elif not values:
        sheet.problems.append("no column has values for most samples of every class. Fill them in.")
    else:
        _check_rows_are_filled(sheet, values)
        _ask_about(
            sheet, {name: why for name, why in doubtful_columns(values, labels).items() if name not in kept}
        )
    return values


def _check_rows_are_filled(sheet: Sheet, values: Mapping[str, Floats]) -> None:
    missing = ~np.isfinite(list(values.values()))
    rows = np.flatnonzero(1 - missing.mean(axis=0) < LEAST_KNOWN).tolist()
    if not rows:
        return
    lacking = sorted(name for name, own in zip(values, missing, strict=True) if own[rows[0]])
    sheet.problems.append(
        f"most values are missing for {listing(sheet.samples[row] for row in rows)} ({sheet.grid.where(*rows)}), "
        f"such as '{lacking[0]}'. A sample that has another panel, or other names for its gates, cannot be "
        "compared with the rest. Fill the values in, or delete the row."
    )


def _ask_about(sheet: Sheet, reasons: Mapping[str, str]) -> None:
    if not reasons:
        return
    names, them = list(reasons), "it" if len(reasons) == 1 else "them"
    found = joined(f"column '{name}' {why}" for name, why in reasons.items())
    sheet.problems.append(
        f"{found}. An outcome or a clinical record among the markers would make the classifier look better than "
        f"it is. Leave {them} out with {option('ignore_columns', names)}, learn from {them} with "
        f"{option('keep_columns')}, or allow for {them} with {option('covariates')}."
    )


def _note_left_out(sheet: Sheet, why: str, names: Sequence[str], *, keepable: bool = False) -> None:
    if not names:
        return
    message = f"Left out {why}: {listing(sorted(names))}."
    if keepable:
        message += f" To learn from one all the same, give {option('keep_columns', [min(names)])}."
    sheet.notes.append(
        Finding("unused_columns", "note", message, parameter="keep_columns" if keepable else None)
    )


def _is_bookkeeping(name: str, table: Mapping[str, Cells]) -> bool:
    """Say whether a column of numbers is no measurement, by its heading or because it numbers the rows."""
    population, _, statistic = name.rpartition(" | ")
    if statistic.casefold() == "count":  # it depends on how long the tube ran, and the share says the rest
        return any(other.startswith(f"{population} | Freq") for other in table)
    cells = table[name]
    if use_in_table(name) == "bookkeeping":
        return True
    if len(cells) < FEWEST_NUMBERED_ROWS or not text(cells[0]).isdecimal():
        return False
    return is_count(sorted(map(text, cells), key=lambda cell: (len(cell), cell)))


def _restates_label(values: Floats, labels: Sequence[str]) -> bool:
    """Say whether a column is the label in numbers: constant within every class, but not throughout."""
    classes = len(set(labels))
    known = {(label, value) for label, value in zip(labels, values.tolist(), strict=True) if value == value}
    several_samples_per_class = len(repeats(labels)) == classes  # or being constant would prove nothing
    return len(known) == classes and several_samples_per_class and len({value for _, value in known}) > 1


def _read_numbers(sheet: Sheet, name: str, cells: Cells, decimal_mark: str) -> tuple[Floats, dict[int, str]]:
    """Return a column with NaN for each unusable cell, and by row the text of those that were not empty."""
    where = sheet.grid.where
    parsed, faults = numbers(name, cells, decimal_mark, where)
    values = np.array(parsed, dtype=np.float64)
    missing, infinite = np.flatnonzero(~np.isfinite(values)), np.flatnonzero(np.isinf(values))
    without_percent_sign = unsigned_shares(cells, values)
    if len(infinite):
        faults.append(
            f"column {name} has an infinite value on {where(*infinite)}. Correct it, or empty the cell."
        )
    if len(without_percent_sign):
        faults.append(
            f"column {name} has percentages, but on {where(*without_percent_sign)} what may be a fraction. "
            "Write or format them all as percentages."
        )
    if sheet.labelled:
        sheet.problems += faults
    values[missing] = values[without_percent_sign] = np.nan
    unread = {row: f"'{text(cells[row])}'" for row in missing.tolist() if not is_missing(cells[row])}
    unread |= {row: f"{text(cells[row])} among percentages" for row in without_percent_sign.tolist()}
    return values, unread
