"""A feature table: a row per sample, with columns of numbers to learn from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import FeatureTable
from cytorule.data.names import Cells, repeats, text
from cytorule.data.roles import role_of, use_in_table
from cytorule.errors import CytoruleError
from cytorule.io.sheets.roster import Sheet
from cytorule.io.tables.values import holds_numbers, is_count, is_missing, numbers, unsigned_shares
from cytorule.wording import listing

# A column that counts 1, 2, 3, ... holds row numbers, whatever its heading (R's is X). Over fewer rows than
# this, a measurement in whole numbers might do the same by chance.
FEWEST_NUMBERED_ROWS = 6


def to_feature_table(sheet: Sheet, path: Path | None) -> FeatureTable:
    """Return a sheet's features. They are valid only if `sheet.problems` is still empty afterwards."""
    grid, roster = sheet.grid, sheet.roster()
    sheet.check_repeated_rows([""] * len(sheet.samples), "A feature table has one row per sample.")
    cells = {name: grid.columns[column] for name, column in sheet.unused_columns().items()}
    candidates = [name for name in cells if not role_of(name) and use_in_table(name) != "identifier"]
    numeric = {name for name in candidates if holds_numbers(cells[name])}
    features = [name for name in candidates if name in numeric and not _is_bookkeeping(name, cells[name])]
    if not features:
        raise CytoruleError(
            f"{grid.name} has neither the 'file' column of a sample sheet nor the numeric columns of a "
            f"feature table (found {listing(grid.named())}).",
            code="no_features",
        )

    # For prediction the model says which columns it needs, and one of them may now hold little but "<LOD".
    to_read = features if sheet.labelled else candidates
    decimal_mark, values, unread = grid.mark(features), {}, {}
    for name in to_read:
        values[name], unread[name] = _read_numbers(sheet, name, cells[name], decimal_mark)

    copies = []
    if sheet.labelled and not sheet.problems:
        copies = [name for name in features if _restates_label(values[name], roster.labels)]
    if copies == features:
        sheet.problems.append(f"it has no feature but {listing(copies)}, which only restates the label.")

    of_text = [name for name in candidates if name not in numeric]
    accounted_for = {*features, *of_text}
    _note_left_out(
        sheet, "as identifiers or bookkeeping", [name for name in cells if name not in accounted_for]
    )
    _note_left_out(sheet, "because they do not hold numbers", of_text)
    _note_left_out(sheet, "as copies of the label, with one value in each class", copies)
    sheet.warn_of_hidden_subjects(roster, [name for name in cells if name not in values])
    kept = tuple(name for name in values if name not in copies)
    matrix = np.array([values[name] for name in kept]).T.copy()
    return FeatureTable(roster, kept, matrix, path, tuple(sheet.notes), unread)


def _note_left_out(sheet: Sheet, why: str, names: Sequence[str]) -> None:
    if names:
        sheet.note("unused_columns", f"Left out {why}: {listing(names)}.")


def _is_bookkeeping(name: str, cells: Cells) -> bool:
    """Say whether a column of numbers is no measurement, by its heading or because it numbers the rows."""
    return use_in_table(name) == "bookkeeping" or (len(cells) >= FEWEST_NUMBERED_ROWS and is_count(cells))


def _restates_label(values: Floats, labels: Sequence[str]) -> bool:
    """Say whether a column is the label in numbers: constant within every class, but not throughout."""
    classes = len(set(labels))
    one_value_per_class = len(set(zip(labels, values.tolist(), strict=True))) == classes
    several_samples_per_class = len(repeats(labels)) == classes  # or being constant would prove nothing
    return one_value_per_class and several_samples_per_class and len(set(values)) > 1


def _read_numbers(sheet: Sheet, name: str, cells: Cells, decimal_mark: str) -> tuple[Floats, dict[int, str]]:
    """Return a column with NaN for each unusable cell, and by row the text of those that were not empty."""
    where = sheet.grid.where
    parsed, faults = numbers(name, cells, decimal_mark, where)
    values = np.array(parsed, dtype=np.float64)
    missing = np.flatnonzero(~np.isfinite(values))
    without_percent_sign = unsigned_shares(cells, values)
    if len(missing) and not faults:
        faults.append(
            f"column {name} has a missing or infinite value on {where(*missing)}. "
            "Fill it in, or delete the row or the column."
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
