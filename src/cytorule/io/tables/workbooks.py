"""The cells of a workbook, meaning what they would if Excel saved them as CSV.

Calamine reads values quickly but has no number formats, so those come from openpyxl or xlrd.
"""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lxml import etree
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from cytorule.errors import CytoruleError

_LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # the parts of a number format that stand for no digit
_STYLES = "xl/styles.xml"

Formats = Iterator[tuple[str, int, int, str]]  # worksheet, row and column from 0, number format


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number whose format changes its meaning: 0.125 shown as 12.5%, or 7 as 007. No digit is rounded away."""

    stored: float
    code: str

    def __str__(self) -> str:
        number = Decimal(f"{self.stored:.15g}")  # Excel's precision
        if (places := _percent_places(self.code)) is not None:
            whole, _, decimals = f"{number.scaleb(2):f}".partition(".")
            return f"{whole}.{decimals.ljust(places, '0')}".removesuffix(".") + "%"
        prefix, width = _padding(self.code)
        return f"{prefix}{number:0{width + (number < 0)}f}"


@cache
def _percent_places(code: str) -> int | None:
    """Return the decimals of a format that multiplies by 100, which a quoted percent sign does not."""
    digits = re.sub(_LITERAL, "", code).partition(";")[0]
    return digits.partition(".")[2].count("0") if "%" in digits else None


@cache
def _padding(code: str) -> tuple[str, int]:
    """Return the prefix and the width of a format such as 000 or "P"000, and no width for any other."""
    found = re.fullmatch(r'((?:"[^"]*"|\\.)*)(0[0#]+)(;.*)?', code)
    return (re.sub(r'["\\]', "", found[1]), len(found[2])) if found else ("", 0)


def _matters(code: str) -> bool:
    return _percent_places(code) is not None or _padding(code)[1] > 0


def worksheets(path: Path) -> dict[str, list[list[Any]]]:
    """Return the rows of each visible worksheet, from cell A1."""
    data = path.read_bytes()
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=True)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
            }
        formats = list((_xlsx_formats if data.startswith(b"PK") else _xls_formats)(data, list(sheets)))
    except Exception as error:  # openpyxl and xlrd have no one kind of error for a damaged file
        raise CytoruleError(
            f"{path.name} cannot be read as a workbook: {error}. Save it again as xlsx or CSV."
        ) from None
    found: dict[str, list[list[Any]]] = {
        name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()
    }
    for name, row, column, code in formats:
        if type(stored := found[name][row][column]) in (int, float):
            found[name][row][column] = Formatted(stored, code)
    for name, rows in found.items():
        for (top, left), (bottom, _) in sheets[name].merged_cell_ranges:
            for cells in rows[top + 1 : bottom + 1]:  # a subject merged over its samples belongs to each
                cells[left : left + 1] = rows[top][left : left + 1]
    return found


def _has_such_formats(archive: ZipFile) -> bool:
    if _STYLES not in archive.namelist():
        return False
    styles = etree.fromstring(archive.read(_STYLES), etree.XMLParser(resolve_entities=False))
    codes: dict[str | None, str] = {"9": "0%", "10": "0.00%"}  # built in
    codes |= {own.get("numFmtId"): own.get("formatCode", "") for own in styles.iterfind("{*}numFmts/*")}
    return any(_matters(codes.get(style.get("numFmtId"), "")) for style in styles.iterfind("{*}cellXfs/*"))


def _xlsx_formats(data: bytes, names: list[str]) -> Formats:
    """openpyxl is many times slower than Calamine, so it reads only workbooks that need it."""
    if not _has_such_formats(ZipFile(io.BytesIO(data))):
        return
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about what it would lose in saving
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        for name in names:
            book[name].reset_dimensions()  # some programs state them wrongly
            for cell in chain.from_iterable(book[name].rows):
                if type(cell.value) in (int, float) and _matters(code := cell.number_format):
                    yield name, cell.row - 1, cell.column - 1, code


def _xls_formats(data: bytes, names: list[str]) -> Formats:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO())
    codes = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    for name in names if any(map(_matters, codes)) else ():
        for row, cells in enumerate(book.sheet_by_name(name).get_rows()):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_NUMBER and _matters(codes[cell.xf_index]):
                    yield name, row, column, codes[cell.xf_index]
