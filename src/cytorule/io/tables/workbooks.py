"""The cells of a workbook, meaning what they would if Excel saved them as CSV.

openpyxl reads and writes xlsx and xlsm files. xlrd reads the older xls files.
"""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cytorule.errors import CytoruleError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")

_TIME_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # the parts of a number format that stand for no digit


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number whose format changes its meaning: 0.125 shown as 12.5%, or 7 as 007. No digit is rounded away."""

    stored: float
    number_format: str

    def __str__(self) -> str:
        number = Decimal(f"{self.stored:.15g}")  # Excel keeps 15 digits
        if (places := _percent_places(self.number_format)) is not None:
            whole, _, decimals = f"{number.scaleb(2):f}".partition(".")
            return f"{whole}.{decimals.ljust(places, '0')}".removesuffix(".") + "%"
        prefix, width = _padding(self.number_format)
        if number < 0:
            width += 1  # for the minus sign
        return f"{prefix}{number:0{width}f}"


@cache
def _percent_places(number_format: str) -> int | None:
    """Return the decimals of a format that multiplies by 100, which a quoted percent sign does not."""
    for_positive_numbers = re.sub(_LITERAL, "", number_format).partition(";")[0]
    if "%" not in for_positive_numbers:
        return None
    return for_positive_numbers.partition(".")[2].count("0")


@cache
def _padding(number_format: str) -> tuple[str, int]:
    """Return the prefix and the width of a format such as 000 or "P"000, and a width of 0 for any other."""
    found = re.fullmatch(r'(?P<prefix>(?:"[^"]*"|\\.)*)(?P<digits>0[0#]+)(;.*)?', number_format)
    if not found:
        return "", 0
    return re.sub(r'["\\]', "", found["prefix"]), len(found["digits"])


def _as_shown(value: Any, number_format: str) -> Any:
    """Return a stored value as its format presents it, where that changes its meaning."""
    if type(value) in (int, float):
        _, width = _padding(number_format)
        if width or _percent_places(number_format) is not None:
            return Formatted(float(value), number_format)
        return float(value)
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date()
    return value


class _Worksheet(NamedTuple):
    """Rows and columns count from 1."""

    name: str
    cells: dict[tuple[int, int], Any]  # by row and column; empty cells and errors are left out
    merged: list[tuple[int, int, int]]  # the top row, bottom row and left column of each merged range


def worksheets(path: Path) -> dict[str, dict[int, list[Any]]]:
    """Return the rows of each visible worksheet by their number, from column A. Empty rows are left out."""
    content = path.read_bytes()
    is_zip = content.startswith(b"PK")  # as xlsx is, whatever the file's name says
    try:
        sheets = list(_read_xlsx(content) if is_zip else _read_xls(content))
    except Exception as error:  # openpyxl and xlrd have no one kind of error for a damaged file
        raise CytoruleError(
            f"{path.name} cannot be read as a workbook: {error}. Save it again as xlsx or CSV.",
            code="unreadable_file",
        ) from None
    return {sheet.name: _rows_of(sheet) for sheet in sheets}


def _rows_of(sheet: _Worksheet) -> dict[int, list[Any]]:
    width = max((column for _, column in sheet.cells), default=0)
    rows: dict[int, list[Any]] = {row: [""] * width for row in sorted({row for row, _ in sheet.cells})}
    for (row, column), value in sheet.cells.items():
        rows[row][column - 1] = value
    for top, bottom, left in sheet.merged:  # a subject merged over its samples belongs to each
        for row in range(top + 1, bottom + 1):
            if row in rows and (top, left) in sheet.cells:
                rows[row][left - 1] = sheet.cells[top, left]
    return rows


def _read_xlsx(content: bytes) -> Iterator[_Worksheet]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about what it would lose in saving
        book = openpyxl.load_workbook(io.BytesIO(content), data_only=True, keep_links=False)
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        cells = {}
        # The public iterators create every empty cell, which is millions if a far row was ever formatted.
        for place, cell in sheet._cells.items():
            if cell.value is not None and cell.data_type != "e":
                value = unescape(cell.value) if isinstance(cell.value, str) else cell.value
                cells[place] = _as_shown(value, cell.number_format)
        merged = [(area.min_row, area.max_row, area.min_col) for area in sheet.merged_cells.ranges]
        yield _Worksheet(sheet.title, cells, merged)


def _read_xls(content: bytes) -> Iterator[_Worksheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())
    number_formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    for sheet in book.sheets():
        is_hidden = sheet.visibility != 0
        if is_hidden:
            continue
        cells = {}
        for row, row_cells in enumerate(sheet.get_rows(), 1):
            for column, cell in enumerate(row_cells, 1):
                value = cell.value
                if cell.ctype == xlrd.XL_CELL_DATE:
                    moment = xlrd.xldate_as_datetime(value, book.datemode)
                    value = moment.time() if value < 1 else moment  # under one day is a time of day
                elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                    value = bool(value)
                if value != "" and cell.ctype != xlrd.XL_CELL_ERROR:
                    cells[row, column] = _as_shown(value, number_formats[cell.xf_index])
        # xlrd counts from 0, and its ranges stop before their end.
        merged = [(top + 1, stop, left + 1) for top, stop, left, _ in sheet.merged_cells]
        yield _Worksheet(sheet.name, cells, merged)


def write_workbook(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Write the file of `workbook_bytes`."""
    path.write_bytes(workbook_bytes(rows))


def workbook_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return an xlsx file of one worksheet, from cells such as `worksheets` returns."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def to_cell(value: Any) -> Any:
        if isinstance(value, Formatted):
            cell = WriteOnlyCell(sheet, value.stored)
            cell.number_format = value.number_format
        elif type(value) in _TIME_FORMATS:
            cell = WriteOnlyCell(sheet, value)
            cell.number_format = _TIME_FORMATS[type(value)]
        elif isinstance(value, str) and value:
            # XML cannot hold control characters, so Excel spells them by their code, as _x001B_.
            escaped = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
            cell = WriteOnlyCell(sheet, escaped)
            cell.data_type = "s"  # text, even if it starts like a formula
        else:
            cell = None if value == "" else value
        return cell

    for row in rows:
        sheet.append([to_cell(value) for value in row])
    stream = io.BytesIO()  # so that a full disk is a plain OSError, with no half-closed archive
    book.save(stream)
    return stream.getvalue()
