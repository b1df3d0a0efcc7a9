"""Find the table in a text file, a workbook or a frame: its headings, its cells and where they stood."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.data.names import Cells, repeats, text
from cytorule.errors import CytoruleError
from cytorule.io.paths import existing_file
from cytorule.io.tables.csv_file import open_csv
from cytorule.io.tables.rows import HEADING_DEPTH, Page, Row, is_filler
from cytorule.io.tables.values import decimal_mark, heading, is_count, is_missing, is_name
from cytorule.io.tables.workbooks import WORKBOOK_SUFFIXES, worksheets
from cytorule.wording import joined

COMPARED_COLUMNS = 100  # of each row that might hold the headings; more would only slow a wide table down

RoleOf = Callable[[str], object]  # what a heading stands for, or None if the caller is not looking for it


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns of equal length. A column without a name of its own, such as an index, is headed ""."""

    name: str
    headings: Sequence[str]
    columns: Sequence[Cells] = field(repr=False)
    lines: Sequence[int] = field(repr=False)  # where each row stood in the file
    delimiter: str = ""  # empty unless the table came from a text file

    def __post_init__(self) -> None:
        require_distinct(self.headings, self.name)

    def named(self) -> dict[str, Cells]:
        """Return the columns that have a heading."""
        return {name: cells for name, cells in zip(self.headings, self.columns, strict=True) if name}

    def mark(self, names: Collection[str], later: Iterable["Grid"] = ()) -> str:
        """Return the decimal mark of the columns `names`. `later` rows are read only if these do not show it."""
        parts = (
            ({name: grid.columns[grid.headings.index(name)] for name in names}, grid.where)
            for grid in chain([self], later)
        )
        return decimal_mark(parts, owner=self.name, delimiter=self.delimiter)

    def where(self, *indices: int) -> str:
        """Return the place of rows as their author sees it, such as "lines 2 and 7"."""
        unit = "line" if self.delimiter else "row"
        if len(indices) > 1:
            unit += "s"
        return f"{unit} {joined(self.lines[index] for index in indices)}"


def require_distinct(headings: Sequence[str], owner: str) -> None:
    """Refuse a table in which two columns have the same name."""
    for first, second, *_ in repeats(headings):
        if name := headings[first]:
            raise CytoruleError(
                f"{owner}: columns {first + 1} and {second + 1} are both called '{name}'. Rename or remove one.",
                code="duplicate_column",
            )


def pages(path: Path) -> list[Page]:
    """Return a page for each visible worksheet of a workbook, or the one page of a text file."""
    existing_file(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        found = []
        for name, cells_by_row in worksheets(path).items():
            rows = [Row(line, cells) for line, cells in cells_by_row.items() if not is_filler(cells)]
            found.append(Page(path.name, rows, worksheet=name))
    else:
        file = open_csv(path)
        rows = [row for block in file.blocks() for row in block.rows()]
        found = [Page(path.name, rows, file.delimiter)]
    return filled_pages(found, path.name)


def filled_pages(found: Sequence[Page], owner: str) -> list[Page]:
    """Return the pages that have rows, or refuse if none has."""
    filled = [page for page in found if page.rows]
    if not filled:
        raise CytoruleError(f"{owner} is empty. Save or export it again.", code="empty_file")
    return filled


def find_grid(found: Sequence[Page], role: RoleOf | None = None) -> Grid:
    """Return the table of a file's pages, passing over titles and worksheets of notes.

    Of several worksheets, that with most of the headings that `role` knows is taken, and then the largest.
    """
    starts = {page: _heading_row(page, role) for page in found}
    headings = {page: [heading(cell) for cell in page.rows[start].cells] for page, start in starts.items()}
    roles = {page: _roles(headings[page], role) for page in found}
    best = max(found, key=lambda page: (len(roles[page]), len(page.rows) * len(headings[page])))
    for page in found:
        same_roles = bool(roles[best]) and roles[page] == roles[best]
        if page is not best and (same_roles or headings[page] == headings[best]):
            raise CytoruleError(
                f"{best.name}: worksheets '{best.worksheet}' and '{page.worksheet}' could both be meant. "
                "Save the one you want as a file of its own.",
                code="ambiguous_worksheet",
            )
    return to_grid(best, starts[best])


def _roles(names: Sequence[str], role: RoleOf | None) -> set[object]:
    return set(filter(None, map(role, names))) if role else set()


def _heading_row(page: Page, role: RoleOf | None) -> int:
    """Return the first row with most of the wanted headings, or else the first wide one with most names."""
    rows = [row.cells[:COMPARED_COLUMNS] for row in page.rows[:HEADING_DEPTH]]
    if role is None and sum(map(is_name, rows[0])) == max(map(len, rows)):  # no row can have more names
        return 0
    top = [[cell for cell in cells if not is_missing(cell)] for cells in rows]
    widest = max(map(len, top))

    def likeness_to_headings(index: int) -> tuple[int, bool, int]:
        names = [text(cell) for cell in top[index] if is_name(cell)]
        wanted = len(_roles(names, role))
        if wanted == 1:  # a title such as "Sample: 12" has one such word too
            wanted = 0
        is_wide = len(top[index]) > widest / 2
        return wanted, is_wide, len(names)

    return max(range(len(top)), key=likeness_to_headings)


def to_grid(page: Page, start: int) -> Grid:
    """Return the table whose headings are in `page.rows[start]`."""
    headings = [heading(cell) for cell in page.rows[start].cells]
    body = page.rows[start + 1 :]
    if _has_unheaded_row_names(body, len(headings), page.delimiter):
        headings.insert(0, "")
    return grid_of_rows(page.name, headings, body, page.delimiter)


def _has_unheaded_row_names(body: Sequence[Row], width: int, delimiter: str) -> bool:
    """Say whether each row starts with a name that has no heading over it, as R's write.table writes."""
    if any(len(row.cells) != width + 1 for row in body) or not any(text(row.cells[-1]) for row in body):
        return False
    first_cells = [text(row.cells[0]) for row in body]
    if delimiter == ",":  # an unquoted decimal comma lengthens each row too, so only row numbers are trusted
        return is_count(first_cells)
    return not repeats(first_cells)


def grid_of_rows(name: str, headings: Sequence[str], rows: Sequence[Row], delimiter: str) -> Grid:
    """Return rows as columns under `headings`. A short row is filled with empty cells."""
    width = len(headings)
    for line, cells in rows:
        if len(cells) > width and any(map(text, cells[width:])):
            raise CytoruleError(
                f"{name}: line {line} has {len(cells)} cells under {width} headings. "
                f"Put quotes around any value that holds '{delimiter}', or save the table as xlsx.",
                code="row_too_long",
            )
    headed_columns = zip_longest(headings, *(row.cells for row in rows), fillvalue="")
    columns = [column[1:] for column in headed_columns][:width]
    return Grid(name, headings, columns, [row.line for row in rows], delimiter)


def is_frame(source: object) -> bool:
    """Say whether something is a pandas, Polars or Arrow frame, or a dictionary of columns."""
    return isinstance(source, Mapping) or _is_lazy(source) or hasattr(source, "columns")


def _is_lazy(frame: object) -> bool:
    return hasattr(type(frame), "collect")


def frame_grid(frame: Any) -> Grid:
    """Return the columns of anything that `is_frame`. A pandas index comes first."""
    if _is_lazy(frame):
        frame = frame.collect()
    named_columns = []
    if hasattr(frame, "index"):
        for level, name in enumerate(frame.index.names):
            own_name = None if name in frame.columns else name
            named_columns.append((own_name, frame.index.get_level_values(level)))
    if hasattr(frame, "items"):
        named_columns += frame.items()
    else:
        named_columns += [(name, frame[name]) for name in getattr(frame, "column_names", frame.columns)]
    columns = [np.asarray(cells) for _, cells in named_columns]
    if len({cells.shape for cells in columns}) != 1 or columns[0].ndim != 1:
        raise CytoruleError(
            "The frame needs columns of equal length, with one value in each cell.", code="invalid_frame"
        )
    headings = [heading(name) for name, _ in named_columns]
    return Grid("The frame", headings, columns, range(1, len(columns[0]) + 1))
