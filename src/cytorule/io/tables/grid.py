"""Find the table in a text file, a workbook or a frame: its headings, its cells and where they stood."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from cytorule.data.names import MISSING, Cells, repeats, text
from cytorule.errors import CytoruleError
from cytorule.io.paths import existing_file
from cytorule.io.tables.values import decimal_mark, heading, is_count, is_missing, is_number, measured
from cytorule.wording import joined, listing

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
HEAD_BYTES = 2**13  # the layout of a long text file is found in this much of it, and 100 lines more
HEADING_DEPTH = 50  # rows that may stand above the headings

Record = tuple[int, list[Any]]  # a row that is not blank, with its line number
Role = Callable[[str], object]  # true for the headings that the caller is looking for


@dataclass(frozen=True, eq=False)
class Page:
    """The rows of a text file or of one worksheet, titles and all."""

    name: str
    records: list[Record]
    delimiter: str = ""  # none in a workbook
    encoding: str = ""
    worksheet: str = ""


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns of equal length. A column without a name of its own, such as an index, is headed ""."""

    name: str
    headings: Sequence[str]
    columns: Sequence[Cells] = field(repr=False)
    lines: Sequence[int] = field(repr=False)
    page: Page | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_distinct(self.headings, self.name)

    @property
    def delimiter(self) -> str:
        return self.page.delimiter if self.page else ""

    def named(self) -> dict[str, Cells]:
        return {name: cells for name, cells in zip(self.headings, self.columns, strict=True) if name}

    def measurements(self) -> tuple[dict[str, Cells], str]:
        """Return the columns of numbers that are not identifiers, and their decimal mark."""
        found = measured(self.named())
        return found, self.mark(found)

    def mark(self, names: Collection[str], later: Iterable["Grid"] = ()) -> str:
        """Return the decimal mark of the columns `names`. `later` rows are read only if these do not show it."""
        parts = (
            ({name: grid.columns[grid.headings.index(name)] for name in names}, grid.where)
            for grid in chain([self], later)
        )
        return decimal_mark(parts, owner=self.name, delimiter=self.delimiter)

    def where(self, *indices: int) -> str:
        """Return the place of rows as their author sees it, such as "lines 2 and 7"."""
        unit = ("line" if self.delimiter else "row") + "s" * (len(indices) > 1)
        return f"{unit} {joined(self.lines[index] for index in indices)}"


def require_distinct(headings: Sequence[str], owner: str) -> None:
    for first, second, *_ in repeats(headings):
        if name := headings[first]:
            raise CytoruleError(
                f"{owner}: columns {first + 1} and {second + 1} are both called '{name}'. Rename or remove one."
            )


def _encoding(data: bytes) -> str:
    """Return which of the encodings that spreadsheets write these bytes are in."""
    if b"\0" in data:  # drop padding, but not every other byte of UTF-16
        data = data.replace(b"\0\0" if re.search(rb"(?:[^\0]\0){4}", data) else b"\0", b"")
    if data.isascii() and b"\0" not in data:  # most files, spared a tenth of a second of loading
        return "ascii"
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise UnicodeError("it is not text")
    return encoding.lower()


def is_filler(cells: Sequence[Any]) -> bool:
    """Say whether a row is blank, a comment or a code fence."""
    if cells and str(cells[0])[:1].isalnum():
        return False
    filled = filter(None, map(text, cells))
    first = next(filled, "")
    return not first or (first.startswith(("# ", "```")) and not any(filled))


def _delimiter(content: str) -> str:
    if declared := re.match(r'"?sep=(.)', content):  # Excel's convention
        return declared[1]
    filled = (line for line in content[:200_000].splitlines() if line.strip(",;\t ") and line[:2] != "# ")
    sample = "\n".join(islice(filled, HEADING_DEPTH))
    candidates = _candidates(sample)
    if len(candidates) < 2:
        return "".join(candidates) or ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    return (dialect and dialect.delimiter) or ","


def _candidates(sample: str) -> list[str]:
    """Return the delimiters that the headings hold. Under each, those are the first line of the usual width."""
    lines = re.sub(r'"[^"]*"', "", sample).split("\n")
    present = [mark for mark in ",;\t" if mark in sample]
    usual = {mark: mode(line.count(mark) for line in lines) for mark in present}
    headings = [next(line for line in lines if line.count(mark) == n) for mark, n in usual.items() if n]
    return [mark for mark in present if all(mark in line for line in headings)] or present


def split_rows(content: str, delimiter: str, first_line: int = 1, *, cut: bool = False) -> list[Record]:
    """Return the rows that are not blank. If the text was `cut` from more, it may end inside quotes."""
    ended = io.StringIO(content + "\n\r\n", newline="")  # with an empty row, unless a quote swallows it
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
    records, line, cells = [], first_line, []
    try:
        for cells in reader:
            if not is_filler(cells) and not (line == 1 and cells[0].startswith("sep=")):
                records.append((line, cells))
            start, line = line, first_line + reader.line_num
    except csv.Error:  # a cell of more than 128 KiB
        start = line
    else:
        if cut or not cells:
            return records
    raise csv.Error(f"line {start} opens a quote that is never closed")


def _text_page(path: Path, most: int) -> Page:
    with path.open("rb") as stream:
        data = b"".join([*stream.readlines(most), *islice(stream, 2 * HEADING_DEPTH)])
        cut = bool(stream.peek(1))
        rest = iter(lambda: stream.read(2**16) + stream.readline(), b"")  # may hold the first accent
        shown = next((block for block in chain([data], rest) if not block.isascii()), data)
    try:
        encoding = _encoding(shown if shown is data else data + shown)
        content = codecs.getincrementaldecoder(encoding)().decode(data, final=not cut)
        content = content.replace("\0", "")  # the padding of fixed-width exports
        delimiter = _delimiter(content)
        records = split_rows(content, delimiter, cut=cut)
    except (UnicodeError, csv.Error) as error:
        raise CytoruleError(
            f"{path.name} cannot be read as a table: {error}. Save it as CSV or xlsx."
        ) from None
    return Page(path.name, records, delimiter, encoding)


def pages(path: Path, most: int = -1) -> list[Page]:
    """Return a workbook's visible worksheets, or the rows in about the first `most` bytes of a text file."""
    existing_file(path)
    found = _worksheets(path) if path.suffix.lower() in WORKBOOKS else [_text_page(path, most)]
    if not any(page.records for page in found):
        raise CytoruleError(f"{path.name} is empty. Save or export it again.")
    return [page for page in found if page.records]


def _worksheets(path: Path) -> list[Page]:
    from cytorule.io.tables.workbooks import worksheets

    return [
        Page(
            path.name,
            [(line, row) for line, row in enumerate(rows, 1) if not is_filler(row)],
            worksheet=name,
        )
        for name, rows in worksheets(path).items()
    ]


def _roles(names: Sequence[str], role: Role | None) -> set[object]:
    return set(filter(None, map(role, names))) if role else set()


def _heading_row(page: Page, role: Role | None) -> int:
    """The first row with most of the wanted headings, or else the first wide one with most words."""
    top = [cells[:100] for _, cells in page.records[:HEADING_DEPTH]]
    if not role and sum(not (is_missing(c) or is_number(c)) for c in top[0]) == max(map(len, top)):
        return 0  # no row could have more words
    rows = [[cell for cell in map(text, cells) if cell.casefold() not in MISSING] for cells in top]
    width = max(map(len, rows))

    def merit(row: list[str]) -> tuple[int, bool, int]:
        names = [cell for cell in row if not is_number(cell)]
        wanted = len(_roles(names, role))
        return wanted * (wanted > 1), 2 * len(row) > width, len(names)

    return max(range(len(rows)), key=lambda index: merit(rows[index]))


def _are_row_names(cells: list[str], delimiter: str) -> bool:
    """Between commas only a count is trusted, since an unquoted decimal comma lengthens each row too."""
    return not repeats(cells) and (delimiter != "," or is_count(cells))


def to_grid(page: Page, start: int) -> Grid:
    """Return the table whose headings are record `start` of a page."""
    names = [heading(cell) for cell in page.records[start][1]]
    body = page.records[start + 1 :]
    longer = all(len(cells) == len(names) + 1 for _, cells in body) and any(
        text(cells[-1]) for _, cells in body
    )
    if longer and _are_row_names([text(cells[0]) for _, cells in body], page.delimiter):
        names.insert(0, "")  # R's write.table gives its row names no heading
    return grid_under(page, names, body)


def grid_under(page: Page, names: Sequence[str], body: Sequence[Record]) -> Grid:
    """Return rows of a page as columns with the given headings."""
    for line, cells in body:
        if len(cells) > len(names) and any(map(text, cells[len(names) :])):
            raise CytoruleError(
                f"{page.name}: line {line} has {len(cells)} cells under {len(names)} headings. "
                f"Put quotes around any value that holds '{page.delimiter}', or save the table as xlsx."
            )
    columns = [cells[1:] for cells in zip_longest(names, *(cells for _, cells in body), fillvalue="")]
    return Grid(page.name, names, columns[: len(names)], [line for line, _ in body], page)


def find_grid(found: Sequence[Page], role: Role | None = None) -> Grid:
    """Return the table of a file's pages, passing over titles and worksheets of notes."""
    starts = {page: _heading_row(page, role) for page in found}
    names = {page: [heading(cell) for cell in page.records[start][1]] for page, start in starts.items()}
    roles = {page: _roles(names[page], role) for page in found}
    best = max(found, key=lambda page: (len(roles[page]), len(page.records) * len(names[page])))
    for page in found:
        if page is not best and (names[page] == names[best] or roles[page] == roles[best] != set()):
            raise CytoruleError(
                f"{best.name}: worksheets '{best.worksheet}' and '{page.worksheet}' could both be meant. "
                "Save the one you want as a file of its own."
            )
    return to_grid(best, starts[best])


def is_long_text(path: Path) -> bool:
    return path.suffix.lower() not in WORKBOOKS and path.stat().st_size > 4 * HEAD_BYTES


def event_grid(path: Path) -> Grid:
    """Return the events in a workbook or a text file: only the first of them if the text is long."""
    grid = find_grid(pages(path, HEAD_BYTES if is_long_text(path) else -1))
    names = list(grid.named())
    figures = [name for name in names if is_number(name)]
    wavelengths = len(figures) < len(names) and "".join(figures).isdecimal()
    if figures != [str(index) for index in range(len(figures))] and not wavelengths:  # pandas counts from 0
        raise CytoruleError(
            f"{grid.name} starts with numbers ({listing(figures, 3)}) where channel names should be. "
            "Add a first row that names each column."
        )
    if not grid.lines:
        raise CytoruleError(f"{grid.name} has headings but no events. Export it again.")
    return grid


def is_frame(source: object) -> bool:
    return isinstance(source, Mapping) or _is_lazy(source) or hasattr(source, "columns")


def _is_lazy(frame: object) -> bool:
    return hasattr(type(frame), "collect")


def frame_grid(frame: Any) -> Grid:
    """Return a pandas, Polars or Arrow frame, or a dictionary of columns. A pandas index comes first."""
    frame = frame.collect() if _is_lazy(frame) else frame
    if hasattr(frame, "items"):
        pairs = list(frame.items())
    else:
        pairs = [(name, frame[name]) for name in getattr(frame, "column_names", frame.columns)]
    if hasattr(frame, "index"):
        levels = [(name, frame.index.get_level_values(level)) for level, name in enumerate(frame.index.names)]
        pairs = [(None if name in frame.columns else name, level) for name, level in levels] + pairs
    columns = [np.asarray(cells) for _, cells in pairs]
    if len({cells.shape for cells in columns}) != 1 or columns[0].ndim != 1:
        raise CytoruleError("The frame needs columns of equal length, with one value in each cell.")
    return Grid("The frame", [heading(name) for name, _ in pairs], columns, range(1, len(columns[0]) + 1))
