"""Sample sheets and feature tables, checked whole before any work starts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort, FeatureTable, Roster
from cytorule.data.names import Cells, repeats, text, words
from cytorule.data.roles import is_identifier, naming_role, role_of
from cytorule.errors import CytoruleError, refuse_all, unknown
from cytorule.findings import Finding
from cytorule.io.sheets.files import identical, located
from cytorule.io.sheets.roster import Sheet
from cytorule.io.tables.grid import Grid, find_grid, frame_grid, is_frame, pages
from cytorule.io.tables.values import holds_numbers, is_count, is_missing, numbers, unsigned_shares
from cytorule.wording import listing


def read_cohort(source: Any, *, labelled: bool = True) -> Cohort | FeatureTable:
    """Return a sample sheet (it has a `file` column) or a feature table, from a path or a frame.

    Unless `labelled`, a sample may lack its label, a tube or a number. A frame's files are found from the
    working folder.
    """
    if isinstance(source, Cohort | FeatureTable):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        raise CytoruleError(
            f"{source} is a folder, not a sample sheet. Draft a sheet of its files with: "
            f'cytorule patients sheet "{source}" --out sheet.csv'
        )
    path, grid = _opened(source)
    sheet = Sheet(grid, labelled)
    cohort = _cohort(sheet, path) if sheet.places["file"] else _table(sheet, path)
    refuse_all(sheet.problems, where=grid.name)
    return cohort


def read_subjects(source: Any) -> dict[Path, str]:
    """Return the subject, or "", of each resolved path in a sheet. It needs only those two columns."""
    path, grid = _opened(source)
    roles = list(map(role_of, grid.headings))
    for role in ("file", "subject"):
        if role not in roles:
            refusal = unknown("column", role, filter(None, grid.headings), owner=grid.name)
            raise CytoruleError(f"{refusal} It needs a row per file, with the columns file and subject.")
    headings = [
        name if role in ("file", "subject") else "" for name, role in zip(grid.headings, roles, strict=True)
    ]
    grid = replace(
        grid, headings=[*headings, "sample"], columns=[*grid.columns, grid.columns[roles.index("file")]]
    )
    sheet = Sheet(grid, labelled=False)
    given = dict(zip(sheet.rows, sheet.subjects(), strict=True))
    subjects = {
        file.resolve(): given.get(sheet.samples[row], "") for row, file in _files(sheet, path).items()
    }
    refuse_all(sheet.problems, where=grid.name)
    return subjects


def read_file_sheet(source: Any) -> Cohort:
    """Return a sheet of files and their subjects."""
    subjects = {str(path): subject for path, subject in read_subjects(source).items() if subject}
    roster = Roster(tuple(subjects), ("",) * len(subjects), tuple(subjects.values()))
    return Cohort(roster, ("",), {(name, ""): Path(name) for name in subjects})


def _opened(source: Any) -> tuple[Path | None, Grid]:
    if is_frame(source):
        return None, frame_grid(source)
    if isinstance(source, str | os.PathLike):
        return Path(source).absolute(), find_grid(pages(Path(source)), naming_role)
    raise CytoruleError(
        f"A sample sheet or feature table must be a file or a frame, not {type(source).__name__}."
    )


def _is_bookkeeping(name: str, cells: Cells) -> bool:
    """R heads its row numbers X, and people head them anything."""
    return words(name) in ("time", "score", "keep") or (len(cells) > 5 and is_count(cells))


def _restates(values: Floats, labels: Sequence[str]) -> bool:
    """Say whether a column is the label in numbers: constant within every class, but not throughout."""
    classes = set(labels)
    constant = len(set(zip(labels, values.tolist(), strict=True))) == len(classes)
    return constant and len(repeats(labels)) == len(classes) and len(set(values)) > 1


def _table(sheet: Sheet, path: Path | None) -> FeatureTable:
    grid, roster = sheet.grid, sheet.roster()
    sheet.check_repeats([""] * len(sheet.samples), "A feature table has one row per sample.")
    spare = {name: grid.columns[place] for name, place in sheet.spare().items()}
    features = {name: cells for name, cells in spare.items() if not (role_of(name) or is_identifier(name))}
    numeric = [name for name, cells in features.items() if holds_numbers(cells)]
    others = [name for name in features if name not in numeric]
    names = [name for name in numeric if not _is_bookkeeping(name, spare[name])]
    if not names:
        raise CytoruleError(
            f"{grid.name} has neither the 'file' column of a sample sheet nor the numeric columns of a "
            f"feature table (found {listing(grid.named())})."
        )
    mark, columns, unread = grid.mark(names), {}, {}
    for name in names if sheet.labelled else features:  # a model's column may hold little but <LOD
        columns[name], unread[name] = _numbers(sheet, name, spare[name], mark)
    checked = sheet.labelled and not sheet.problems
    copies = [name for name in names if checked and _restates(columns[name], roster.labels)]
    if copies == names:
        sheet.problems.append(f"it has no feature but {listing(copies)}, which only restates the label.")
    for why, left_out in {
        "as identifiers or bookkeeping": [name for name in spare if name not in names + others],
        "because they do not hold numbers": others,
        "as copies of the label, with one value in each class": copies,
    }.items():
        sheet.notes += [f"Left out {why}: {listing(left_out)}."] * bool(left_out)
    sheet.doubt_subjects(roster, [name for name in spare if name not in columns])
    kept = tuple(name for name in columns if name not in copies)
    values = np.array([columns[name] for name in kept]).T.copy()
    return FeatureTable(
        roster,
        kept,
        values,
        path,
        tuple(Finding("sheet_columns", "note", note) for note in sheet.notes),
        unread,
    )


def _numbers(sheet: Sheet, name: str, cells: Cells, mark: str) -> tuple[Floats, dict[int, str]]:
    """Return a column with NaN for each unusable cell, and by row what those held that were not empty."""
    where = sheet.grid.where
    found, faults = numbers(name, cells, mark, where)
    values = np.array(found, dtype=np.float64)
    gaps, bare = np.flatnonzero(~np.isfinite(values)), unsigned_shares(cells, values)
    if len(gaps) and not faults:
        faults.append(
            f"column {name} has a missing or infinite value on {where(*gaps)}. "
            "Fill it in, or delete the row or the column."
        )
    if len(bare):
        faults.append(
            f"column {name} has percentages, but on {where(*bare)} what may be a fraction. "
            "Write or format them all as percentages."
        )
    if sheet.labelled:
        sheet.problems += faults
    values[gaps] = values[bare] = np.nan
    unread = {row: f"'{text(cells[row])}'" for row in gaps.tolist() if not is_missing(cells[row])}
    return values, unread | {row: f"{text(cells[row])} among percentages" for row in bare.tolist()}


def _cohort(sheet: Sheet, path: Path | None) -> Cohort:
    roster, tubes = sheet.roster(), sheet.column("tube")
    files = _files(sheet, path)
    sheet.check_repeats(tubes, "Give each file of a sample its own name in a 'tube' column.")
    panel = tuple(dict.fromkeys(filter(None, tubes))) or ("",)
    for sample, rows in sheet.rows.items():
        absent = [tube for tube in panel if tube not in {tubes[row] for row in rows}]
        if unnamed := [row for row in rows if tubes[row] not in panel]:
            sheet.problems.append(
                f"sample {sample} has no tube name on {sheet.grid.where(*unnamed)}. Fill it in."
            )
        elif absent and sheet.labelled:
            sheet.problems.append(
                f"sample {sample} ({sheet.grid.where(*rows)}) has no tube {listing(absent)}. "
                "Add its file, or delete the sample."
            )
    if spare := list(sheet.spare()):
        sheet.notes.append(f"These columns of the sheet are not used: {listing(spare)}.")
    sheet.doubt_subjects(roster, spare)
    by_tube = {(sheet.samples[row], tubes[row]): file for row, file in files.items()}
    return Cohort(
        roster, panel, by_tube, path, tuple(Finding("sheet_columns", "note", note) for note in sheet.notes)
    )


def _files(sheet: Sheet, path: Path | None) -> dict[int, Path]:
    folder = path.parent if path else Path.cwd()
    sheet.unused.discard(place := sheet.places["file"][0])
    names = [text(cell) for cell in sheet.grid.columns[place]]
    files = located(folder, names)
    lost = [
        f"{sheet.grid.where(row)} names {name}, which is not a file in {folder}. Correct the path."
        if name
        else f"{sheet.grid.where(row)} has no file name. Fill it in, or delete the row."
        for row, name in enumerate(names)
        if row not in files
    ]
    if not files and len(lost) > 1:
        lost = [
            f"none of its {len(lost)} files was found ({listing(names, 2)}). "
            f"Paths start from {folder}: move the sheet, or correct them."
        ]
    sheet.problems += lost
    for rows in identical(files):
        listed = list(dict.fromkeys(names[row] for row in rows))
        fault = "is listed more than once" if len(listed) == 1 else "hold the same bytes"
        sheet.problems.append(f"{listing(listed)} {fault} ({sheet.grid.where(*rows)}). Keep only one.")
    return files
