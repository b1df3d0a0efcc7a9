"""Open a sample sheet or feature table, and check it whole before any work starts."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from cytorule.data.cohort import Cohort, FeatureTable
from cytorule.data.roles import by_role
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import command
from cytorule.io.sheets.choices import ColumnChoices, Layout, find_layout
from cytorule.io.sheets.feature_table import to_feature_table
from cytorule.io.sheets.roster import Sheet
from cytorule.io.sheets.sample_sheet import to_cohort
from cytorule.io.tables.grid import Grid, find_grid, frame_grid, is_frame, pages
from cytorule.wording import listing


def read_cohort(
    source: Any, *, labelled: bool = True, choices: ColumnChoices | None = None
) -> Cohort | FeatureTable:
    """Return the samples of a sample sheet, which has a `file` column, or of a feature table.

    Parameters
    ----------
    source
        The path of a text file or workbook, or a frame. The files that a sheet names are found from its own
        folder, and those that a frame names from the working folder.
    labelled
        Whether the samples are for training. If not, a sample may lack its label, a tube or a number.
    choices
        What the user says about the columns.
    """
    if isinstance(source, Cohort | FeatureTable):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        raise CytoruleError(
            f"{source} is a folder, not a sample sheet. Draft a sheet of its files with "
            f"{command('patients sheet')}.",
            code="not_a_sheet",
        )
    choices = choices or ColumnChoices()
    path, grid = open_sheet(source, choices)
    layout = find_layout(grid, choices, ["sample", "label"] if labelled else ["sample"])
    sheet = Sheet(grid, layout, labelled=labelled)
    cohort = to_cohort(sheet, path) if sheet.columns["file"] else to_feature_table(sheet, path)
    refuse_all(sheet.problems, where=grid.name, code="invalid_sheet")
    if sheet.question:
        raise sheet.question
    return cohort


def read_file_sheet(source: Any) -> Cohort:
    """Return the cohort of a sheet that needs only the columns file and subject.

    Each file is a sample of its own, whatever the sheet's columns of samples and tubes say. Files for which no
    subject is given are left out.
    """
    path, grid = open_sheet(source, ColumnChoices())
    columns = by_role(grid.headings)
    if missing := [f"'{role}'" for role in ("file", "subject") if not columns[role]]:
        raise CytoruleError(
            f"{grid.name} has no column {' or '.join(missing)} (found {listing(grid.named(), 30)}). It needs a row "
            "per file, with the columns file and subject.",
            code="unknown_column",
        )
    columns |= {"sample": columns["file"], "tube": [], "label": []}
    sheet = Sheet(grid, Layout(columns, finds_covariates=False), labelled=False)
    cohort = to_cohort(sheet, path)
    refuse_all(sheet.problems, where=grid.name, code="invalid_sheet")
    roster = cohort.roster.take([row for row, subject in enumerate(sheet.subjects()) if subject])
    files = {(sample, ""): cohort.files[sample, ""] for sample in roster.samples}
    return replace(cohort, roster=roster, files=files)


def open_sheet(source: Any, choices: ColumnChoices) -> tuple[Path | None, Grid]:
    """Return the path of a sheet, or None for a frame, and its cells."""
    if is_frame(source):
        return None, frame_grid(source)
    if isinstance(source, str | os.PathLike):
        return Path(source).absolute(), find_grid(pages(Path(source)), choices.naming_role)
    raise CytoruleError(
        f"A sample sheet or feature table must be a file or a frame, not {type(source).__name__}.",
        code="not_a_sheet",
    )
