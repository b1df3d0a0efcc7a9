"""A sample sheet: a row per file, with its sample and tube."""

from collections.abc import Sequence
from pathlib import Path

from cytorule.data.cohort import Cohort
from cytorule.data.duplicates import identical_files
from cytorule.data.names import text
from cytorule.face import option
from cytorule.io.sheets.files import locate_files
from cytorule.io.sheets.roster import Sheet
from cytorule.wording import listing


def to_cohort(sheet: Sheet, path: Path | None) -> Cohort:
    """Return the cohort that a sheet lists. It is valid only if `sheet.problems` is still empty afterwards."""
    roster, tube_of_row = sheet.roster(), sheet.read("tube")
    file_of_row = _files(sheet, path.parent if path else Path.cwd())
    sheet.check_repeated_rows(tube_of_row, "Give each file of a sample its own name in a 'tube' column.")
    tubes = tuple(dict.fromkeys(filter(None, tube_of_row))) or ("",)
    _check_tubes(sheet, tubes, tube_of_row)
    unused = sorted(sheet.unused_columns())
    if unused:
        advice = f" To allow for one, give {option('covariates')}." if sheet.labelled else ""
        sheet.note("unused_columns", f"These columns of the sheet are not used: {listing(unused)}.{advice}")
    sheet.look_for_subjects(roster, unused)
    files = {(sheet.samples[row], tube_of_row[row]): file for row, file in file_of_row.items()}
    return Cohort(roster, tubes, files, path, tuple(sheet.notes))


def _check_tubes(sheet: Sheet, tubes: Sequence[str], tube_of_row: Sequence[str]) -> None:
    """Record a problem for each sample that has a tube without a name or, for training, lacks a tube."""
    for sample, rows in sheet.rows.items():
        unnamed = [row for row in rows if tube_of_row[row] not in tubes]
        present = {tube_of_row[row] for row in rows}
        absent = [tube for tube in tubes if tube not in present]
        if unnamed:
            sheet.problems.append(
                f"sample {sample} has no tube name on {sheet.grid.where(*unnamed)}. Fill it in."
            )
        elif absent and sheet.labelled:
            sheet.problems.append(
                f"sample {sample} ({sheet.grid.where(*rows)}) has no tube {listing(absent)}. "
                "Add its file, or delete the sample."
            )


def _files(sheet: Sheet, folder: Path) -> dict[int, Path]:
    """Return each row's file, and record a problem for those that are missing or are copies."""
    column, where = sheet.columns["file"][0], sheet.grid.where
    sheet.unused.discard(column)
    names = [text(cell) for cell in sheet.grid.columns[column]]
    files = locate_files(folder, names)
    if not files and len(names) > 1:
        sheet.problems.append(
            f"none of its {len(names)} files was found ({listing(names, 2)}). "
            f"Paths start from {folder}: move the sheet, or correct them."
        )
        return files
    for row, name in enumerate(names):
        if not name:
            sheet.problems.append(f"{where(row)} has no file name. Fill it in, or delete the row.")
        elif row not in files:
            sheet.problems.append(
                f"{where(row)} names {name}, which is not a file in {folder}. Correct the path."
            )
    for rows in identical_files(files):
        listed = list(dict.fromkeys(names[row] for row in rows))
        fault = "is listed more than once" if len(listed) == 1 else "hold the same bytes"
        sheet.problems.append(f"{listing(listed)} {fault} ({where(*rows)}). Keep only one.")
    return files
