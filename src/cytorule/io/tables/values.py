"""What the cells of a table mean: names, labels and numbers as people type them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Ints
from cytorule.data.names import (
    MISSING,
    Cells,
    text,
)
from cytorule.data.roles import is_identifier
from cytorule.errors import CytoruleError

Where = Callable[[int], str]  # a cell's index to its place, such as "line 7"

SNIFFED = 1000  # values at the top of a column that show what it holds
JUDGED = 50  # values that decide whether a column holds numbers, and with which decimal mark

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.\d+")  # as pandas, Arrow and R fill the gap
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*")
_NUMBERS = {  # by decimal mark; the other mark, a space or an apostrophe may group the thousands
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def heading(cell: Any) -> str:
    """Return a column's name, or "" if it has none of its own."""
    name = " ".join(text(cell).split())
    return "" if _UNNAMED.fullmatch(name) else name


def detector_and_marker(name: str) -> tuple[str, str]:
    """Split a heading that FlowJo wrote as 'detector :: marker'."""
    detector, _, marker = name.partition("::")
    return detector.strip(), marker.strip()


def is_missing(cell: Any) -> bool:
    return text(cell).casefold() in MISSING


def _digits(cell: str) -> str:
    """FlowJo writes frequencies with a percent sign, and word processors have their own minus."""
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-").strip().removesuffix("%").strip()


def _marks(cell: str) -> list[str]:
    """Return the decimal marks with which a cell is a number."""
    digits = _digits(cell)
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits)]


def is_number(cell: Any) -> bool:
    return bool((isinstance(cell, str) and _PLAIN.fullmatch(cell)) or _marks(text(cell)))


def is_numeric(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu"


def is_count(cells: Cells) -> bool:
    """Say whether a column numbers its rows, from 0 or 1."""
    return any(all(text(cell) == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1))


def holds_numbers(cells: Cells) -> bool:
    """Say whether at least half of a column's distinct values are numbers, and not codes such as 007."""
    if is_numeric(cells):
        return True
    cleaned = map(text, dict.fromkeys(cells))
    distinct = list(islice((cell for cell in cleaned if cell.casefold() not in MISSING), JUDGED))
    padded = all(map(str.isdecimal, distinct)) and len(set(map(len, distinct))) == 1
    if not distinct or (padded and any(re.match(r"0\d", cell) for cell in distinct)):
        return False
    return any(islice(filter(is_number, distinct), (len(distinct) - 1) // 2, None))


def measured(columns: Mapping[str, Cells]) -> dict[str, Cells]:
    """Return the columns of numbers that are not identifiers."""
    return {
        name: cells for name, cells in columns.items() if not is_identifier(name) and holds_numbers(cells)
    }


def decimal_mark(parts: Iterable[tuple[Mapping[str, Cells], Where]], *, owner: str, delimiter: str) -> str:
    """Return the decimal mark of numeric columns, from the first part of their rows that shows it.

    1,234 alone does not tell, and is refused.
    """
    votes: Counter[str] = Counter()
    doubt = ""
    for columns, where in parts:
        for name, cells in columns.items():
            for index, cell in enumerate(() if is_numeric(cells) else cells):
                marks = _marks(cell) if isinstance(cell, str) and ("." in cell or "," in cell) else []
                if len(marks) == 1:
                    votes[marks[0]] += 1
                    if votes[marks[0]] == JUDGED:
                        return marks[0]
                elif marks and ("," in cell or delimiter == ";"):
                    doubt = doubt or f"{where(index)}, column {name} holds '{cell}'"
        if votes:
            return votes.most_common(1)[0][0]
    if doubt:
        raise CytoruleError(
            f"{owner}: {doubt}, and nothing in the table shows whether that mark is for decimals or for "
            "thousands. Save it as xlsx, or with commas between the columns and points for decimals."
        )
    return "," if delimiter == ";" else "."


def _number(cell: Any, mark: str) -> float | None:
    if type(cell) is float or (mark == "." and isinstance(cell, str) and _PLAIN.fullmatch(cell)):
        return float(cell)
    if is_missing(cell):
        return math.nan
    if not isinstance(cell, str):
        mark = "."
    digits = _digits(text(cell))
    if _NUMBERS[mark].fullmatch(digits):
        return float(re.sub(rf"[^\de+{mark}-]", "", digits).replace(",", "."))
    return float(digits.replace("∞", "inf")) if digits.lstrip("+-") in ("inf", "infinity", "∞") else None


def numbers(name: str, cells: Cells, mark: str, where: Where) -> tuple[NDArray[Any], list[str]]:
    """Return a column's numbers, NaN where there is none, and a problem for each stray word."""
    if is_numeric(cells):
        return np.asarray(cells), []
    with suppress(ValueError, TypeError):
        if mark == "." and "_" not in "".join(cells):  # Python would read 1_2 as twelve
            return np.array(cells, dtype=np.float64), []
    values = [_number(cell, mark) for cell in cells]
    problems = [
        f"{where(index)}, column {name} holds '{text(cells[index])}' among numbers such as 12{mark}5. "
        "Correct that cell, or empty it if it was not measured."
        for index, value in enumerate(values)
        if value is None
    ]
    return np.array(values, dtype=np.float64), problems


def unsigned_shares(cells: Iterable[Any], values: NDArray[Any]) -> Ints:
    """Return where bare numbers stand among percentages, if all are at most 1 and so might be fractions."""
    signed = np.array([text(cell).endswith("%") for cell in cells], dtype=bool)
    bare = np.flatnonzero(~signed & (np.abs(values) > 0))
    return bare if signed.any() and np.all(np.abs(values[bare]) <= 1) else bare[:0]
