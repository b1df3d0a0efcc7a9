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
from cytorule.io.tables.grid import HEADING_DEPTH, Grid, Page, pages, to_grid
from cytorule.io.tables.values import detector_and_marker, holds_numbers, is_number, numbers, unsigned_shares
from cytorule.wording import listing

DIVA = ["fluorochrome", "fluorochrome", "spectral overlap"]  # the second is headed "- % Fluorochrome"


def _page(path: str | Path) -> Page:
    return max(pages(Path(path)), key=lambda page: len(page.records))


def read_labels(path: str | Path, events: int) -> NDArray[np.str_]:
    """Return a label per event from a file with or without a heading; "" where a row is blank."""
    page = _page(path)
    top = [list(map(words, map(text, cells))) for _, cells in page.records[:HEADING_DEPTH]]
    start = next((row for row, names in enumerate(top) if "label" in names), 0)
    lines = np.array([line for line, _ in page.records[start:]])
    labels = merged(_label_cells(page, start))
    # A first row that comes again is a label, and one like "label" is a heading; otherwise the count decides.
    headings = (
        (0,) if not labels[0] or labels[0] in labels[1:] else (1,) if is_identifier(labels[0]) else (0, 1)
    )
    for skipped in headings:
        if len(labels) - skipped == events:
            return labels[skipped:]
    for skipped in headings:
        first = lines[0] + 1 if skipped else 1
        if lines[-1] - first + 1 == events:
            with_blanks = np.zeros(events, dtype=labels.dtype)
            with_blanks[lines[skipped:] - first] = labels[skipped:]
            return with_blanks
    raise CytoruleError(
        f"{page.name} has {len(labels) - headings[0]:,} labels for {events:,} events. "
        "It needs one row per event, in the same order, with at most a heading above them."
    )


def _label_cells(page: Page, start: int) -> list[Any]:
    rows = [cells for _, cells in page.records[start:]]
    if min(map(len, rows)) == 1:  # one column, in which a label such as "T cells, naive" may lack its quotes
        return [
            cells[0] if len(cells) == 1 else f"{page.delimiter} ".join(filter(None, cells)) for cells in rows
        ]
    grid = to_grid(page, start)
    filled = [index for index, cells in enumerate(grid.columns) if any(map(text, cells))] or [0]
    named = [index for index in filled if grid.headings[index]]
    wanted = [index for index in named if words(grid.headings[index]) == "label"] or named or filled
    if len(wanted) > 1:
        raise CytoruleError(f"{page.name} has {len(filled)} columns. Head the one with the labels 'label'.")
    return ["label" if len(filled) > 1 else grid.headings[wanted[0]] or "label", *grid.columns[wanted[0]]]


def read_matrix(path: str | Path) -> tuple[tuple[str, ...], Floats]:
    """Return the detectors and the spillover matrix in a file: a row per dye, with a diagonal of 1."""
    page = _page(path)
    for row, (_, cells) in enumerate(page.records):
        if [words(text(cell)) for cell in cells[:3]] == DIVA:
            return _from_pairs(to_grid(page, row))
        if sum(map(is_number, cells)) > 1:
            if row:
                return _from_square(to_grid(page, row - 1))
            break
    raise CytoruleError(f"{page.name} needs a row of detector names above a square table of numbers.")


def _values(grid: Grid, columns: dict[str, Cells]) -> Floats:
    mark = grid.mark(columns)
    parsed = [numbers(name, cells, mark, grid.where) for name, cells in columns.items()]
    values = np.column_stack([column for column, _ in parsed])
    refuse_all([fault for _, faults in parsed for fault in faults], where=grid.name)
    if gaps := np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        raise CytoruleError(f"{grid.name} lacks a number on {grid.where(*gaps)}. Write 0 for no spillover.")
    if len(unsigned_shares(chain(*columns.values()), values.T.ravel())):
        raise CytoruleError(
            f"{grid.name} has percentages beside what may be fractions. Write or format them all as percentages."
        )
    return values


def _from_pairs(grid: Grid) -> tuple[tuple[str, ...], Floats]:
    """FACSDiva lists a detector, the dye that spills into it and a percentage, and leaves off the -A."""
    detectors, dyes = (
        [name if re.search("-[AH]$", name) else f"{name}-A" for name in map(text, cells)]
        for cells in grid.columns[:2]
    )
    names = tuple(dict.fromkeys(dyes + detectors))
    matrix = np.eye(len(names))
    percentages = _values(grid, {grid.headings[2]: grid.columns[2]})[:, 0]
    matrix[list(map(names.index, dyes)), list(map(names.index, detectors))] = percentages / 100
    return names, matrix


def _from_square(grid: Grid) -> tuple[tuple[str, ...], Floats]:
    columns = {name: cells for name, cells in grid.named().items() if holds_numbers(cells)}
    names = tuple(detector_and_marker(name)[0] for name in columns)
    if len(names) != len(grid.lines):
        raise CytoruleError(
            f"{grid.name} has {len(grid.lines)} rows for {len(names)} detectors ({listing(names)}). "
            "A spillover matrix has a row for each."
        )
    matrix, keys = _values(grid, columns), list(map(words, names))
    for cells in grid.columns:
        dyes = [words(detector_and_marker(text(cell))[0]) for cell in cells]
        if sorted(dyes) == sorted(keys):
            matrix = matrix[list(map(dyes.index, keys))]
            break
    for whole in (1, 100):
        if np.allclose(np.diag(matrix), whole):
            return names, matrix / whole
    raise CytoruleError(
        f"{grid.name} has {listing(np.diag(matrix), 4)} on its diagonal, where a spillover matrix has only 1 "
        "or 100. Export the spillover matrix and not its inverse, with rows in the order of the columns."
    )
