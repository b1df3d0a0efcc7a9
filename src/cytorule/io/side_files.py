"""Small files that go with a tube: a label for each event, and a spillover matrix."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats
from cytorule.data.names import Cells, merged, text, words
from cytorule.data.roles import is_identifier
from cytorule.errors import CytoruleError, refuse_all
from cytorule.io.tables.grid import Grid, pages, to_grid
from cytorule.io.tables.rows import HEADING_DEPTH, Page, Row
from cytorule.io.tables.values import (
    detector_and_marker,
    holds_numbers,
    is_missing,
    is_name,
    is_number,
    numbers,
    unsigned_shares,
)
from cytorule.wording import counted, listing

# FACSDiva's "Fluorochrome", "- % Fluorochrome" and "Spectral Overlap", without case or punctuation.
DIVA_HEADINGS = ["fluorochrome", "fluorochrome", "spectral overlap"]


def _longest_page(path: str | Path) -> Page:
    return max(pages(Path(path)), key=lambda page: len(page.rows))


def _words_of(row: Row) -> list[str]:
    return [words(text(cell)) for cell in row.cells]


def read_labels(path: str | Path, events: int) -> NDArray[np.str_]:
    """Return a label per event from a file with or without a heading; "" where a row is blank."""
    page = _longest_page(path)
    top = page.rows[:HEADING_DEPTH]
    start = next((index for index, row in enumerate(top) if "label" in _words_of(row)), 0)
    lines = np.array([row.line for row in page.rows[start:]])
    labels = merged(_label_cells(page, start))
    heading_counts = _possible_heading_counts(labels)
    for headings in heading_counts:
        if len(labels) - headings == events:
            return labels[headings:]
    # The counts differ, so see whether they agree when each blank line is an unlabelled event.
    for headings in heading_counts:
        first_line = lines[0] + 1 if headings else 1
        if lines[-1] - first_line + 1 == events:
            with_blanks = np.full(events, "", dtype=labels.dtype)
            with_blanks[lines[headings:] - first_line] = labels[headings:]
            return with_blanks
    raise CytoruleError(
        f"{page.name} has {counted(len(labels) - heading_counts[0], 'label')} for {counted(events, 'event')}. "
        "It needs one row per event, in the same order, with at most a heading above them.",
        code="label_count_mismatch",
        parameter="label",
    )


def _possible_heading_counts(labels: NDArray[np.str_]) -> list[int]:
    """Return [1] if the first row is a heading, [0] if it is a label, and both if it could be either."""
    first = labels[0]
    if not first or first in labels[1:]:
        return [0]
    return [1] if is_identifier(first) else [0, 1]


def _label_cells(page: Page, start: int) -> list[Any]:
    """Return the column that holds the labels, from row `start` on."""
    rows = [row.cells for row in page.rows[start:]]
    if min(map(len, rows)) == 1:  # one column, in which a label such as "T cells, naive" may lack its quotes
        return [
            cells[0] if len(cells) == 1 else f"{page.delimiter} ".join(filter(None, cells)) for cells in rows
        ]
    grid = to_grid(page, start)
    filled = [place for place, cells in enumerate(grid.columns) if any(map(text, cells))] or [0]
    headed = [place for place in filled if grid.headings[place]]
    headed_label = [place for place in headed if words(grid.headings[place]) == "label"]
    place, *rivals = headed_label or headed or filled
    if rivals:
        raise CytoruleError(
            f"{page.name} has {len(filled)} columns. Head the one with the labels 'label'.",
            code="ambiguous_column",
            parameter="label",
        )
    # The first row of a lone column may be a label. Beside other columns, it is surely a heading.
    may_be_label = len(filled) == 1 and grid.headings[place]
    return [grid.headings[place] if may_be_label else "label", *grid.columns[place]]


def read_matrix(path: str | Path) -> tuple[tuple[str, ...], Floats]:
    """Return the detectors and the spillover matrix in a file: a row per dye, with a diagonal of 1."""
    page = _longest_page(path)
    top = page.rows[:HEADING_DEPTH]
    for index, row in enumerate(top):
        if _words_of(row)[: len(DIVA_HEADINGS)] == DIVA_HEADINGS:
            return _from_pairs(to_grid(page, index))
    # The row with most numbers is surely part of the matrix, whatever cells the others lack.
    number_counts = [sum(map(is_number, row.cells)) for row in top]
    fullest = number_counts.index(max(number_counts))
    for index in reversed(range(fullest)):
        if number_counts[index] == 0 and sum(map(is_name, top[index].cells)) > 1:
            return _from_square(to_grid(page, index))
    raise _invalid_matrix(f"{page.name} needs a row of detector names above a square table of numbers.")


def _invalid_matrix(message: str) -> CytoruleError:
    return CytoruleError(message, code="invalid_matrix", parameter="compensation")


def _refuse_cells(grid: Grid, problems: list[str]) -> None:
    refuse_all(problems, where=grid.name, code="invalid_matrix", parameter="compensation")


def _values(grid: Grid, columns: dict[str, Cells]) -> Floats:
    """Return `columns` as a matrix, or refuse with every cell that is not a finite number."""
    mark = grid.mark(columns)
    parsed = []
    problems = []
    for name, cells in columns.items():
        values, stray_words = numbers(name, cells, mark, grid.where)
        parsed.append(values)
        problems += stray_words
        for row, cell in enumerate(cells):
            if is_missing(cell) or np.isinf(values[row]):
                state = f"holds '{text(cell)}'" if text(cell) else "is empty"
                problems.append(
                    f"{grid.where(row)}, column {name} {state}. Write its number there: 0 for no spillover, "
                    "and 1 or 100 on the diagonal."
                )
    _refuse_cells(grid, problems)
    if len(unsigned_shares(chain(*columns.values()), np.concatenate(parsed))):
        raise _invalid_matrix(
            f"{grid.name} has percentages beside what may be fractions. Write or format them all as percentages."
        )
    return np.column_stack(parsed)


def _from_pairs(grid: Grid) -> tuple[tuple[str, ...], Floats]:
    """Read FACSDiva's list, in which a row has a detector, a dye that spills into it and a percentage."""
    unnamed = [
        f"{grid.where(row)}, column {name} is empty. Write the fluorochrome's name there."
        for name, cells in zip(grid.headings[:2], grid.columns[:2], strict=True)
        for row, cell in enumerate(cells)
        if not text(cell)
    ]
    _refuse_cells(grid, unnamed)
    detector_cells, dye_cells, overlap_cells, *_ = grid.columns
    overlap_heading = grid.headings[len(DIVA_HEADINGS) - 1]
    detectors = list(map(_with_area_suffix, detector_cells))
    dyes = list(map(_with_area_suffix, dye_cells))
    percentages = _values(grid, {overlap_heading: overlap_cells}).ravel()
    names = tuple(dict.fromkeys(dyes + detectors))
    matrix = np.eye(len(names))
    for dye, detector, percentage in zip(dyes, detectors, percentages, strict=True):
        matrix[names.index(dye), names.index(detector)] = percentage / 100
    return names, matrix


def _with_area_suffix(cell: Any) -> str:
    """Return a fluorochrome as its channel is named, since FACSDiva leaves off the -A."""
    name = text(cell)
    return name if re.search("-[AH]$", name) else f"{name}-A"


def _detector_key(cell: Any) -> str:
    detector, _ = detector_and_marker(text(cell))
    return words(detector)


def _from_square(grid: Grid) -> tuple[tuple[str, ...], Floats]:
    """Read a table with a column for each detector, perhaps beside the rows' names and remarks."""
    columns = {name: cells for name, cells in grid.named().items() if holds_numbers(cells)}
    if len(columns) < len(grid.lines):  # a detector's column may be wholly empty, and must be named as such
        columns = {
            name: cells
            for name, cells in grid.named().items()
            if name in columns or all(map(is_missing, cells))
        }
    names = tuple(detector for detector, _ in map(detector_and_marker, columns))
    if len(names) != len(grid.lines):
        raise _invalid_matrix(
            f"{grid.name} has {counted(len(grid.lines), 'row')} for {counted(len(names), 'detector')} "
            f"({listing(names)}). A spillover matrix has a row for each."
        )
    matrix = _values(grid, columns)
    detectors = list(map(_detector_key, names))
    for cells in grid.columns:  # if a column names the rows, put them in the order of the detectors
        row_names = list(map(_detector_key, cells))
        if sorted(row_names) == sorted(detectors):
            matrix = matrix[[row_names.index(detector) for detector in detectors]]
            break
    for diagonal in (1, 100):
        if np.allclose(np.diag(matrix), diagonal):
            return names, matrix / diagonal
    raise _invalid_matrix(
        f"{grid.name} has {listing(np.diag(matrix), 4)} on its diagonal, where a spillover matrix has only 1 "
        "or 100. Export the spillover matrix and not its inverse, with rows in the order of the columns."
    )
