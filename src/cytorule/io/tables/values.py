"""What the cells of a table mean: names, labels and numbers as people type them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Ints
from cytorule.data.names import MISSING, Cells, text
from cytorule.errors import CytoruleError

Where = Callable[[int], str]  # turns a cell's index into its place, such as "line 7"

# The first values of a column decide whether it holds numbers, and with which decimal mark. This many outvote
# a few stray cells at the top, and spare us reading a long file twice.
JUDGED_VALUES = 50

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.\d+")  # as pandas, Arrow and R fill the gap
_PLAIN_NUMBER = re.compile(r"-?[0-9]+\.?[0-9]*")  # most cells, which need no cleaning


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Match a number whose thousands may be grouped by `thousands`, a space or an apostrophe."""
    grouped = rf"[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+"
    return re.compile(rf"[+-]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?")


_NUMBER_BY_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def heading(cell: Any) -> str:
    """Return a column's name, or "" if it has none of its own."""
    name = " ".join(text(cell).split())
    return "" if _UNNAMED.fullmatch(name) else name


def detector_and_marker(name: str) -> tuple[str, str]:
    """Split a heading that FlowJo wrote as 'detector :: marker'."""
    detector, _, marker = name.partition("::")
    return detector.strip(), marker.strip()


def is_missing(cell: Any) -> bool:
    """Say whether a cell is empty or says that there is no value, as NA and #DIV/0! do."""
    return text(cell).casefold() in MISSING


def _cleaned(cell: str) -> str:
    """Return a number without FlowJo's percent sign, a word processor's minus or full-width digits."""
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-").strip().removesuffix("%").strip()


def _possible_marks(cell: str) -> list[str]:
    """Return the decimal marks with which a cell is a number."""
    cleaned = _cleaned(cell)
    return [mark for mark, pattern in _NUMBER_BY_MARK.items() if pattern.fullmatch(cleaned)]


def is_number(cell: Any) -> bool:
    """Say whether a cell is a number, with either decimal mark."""
    if isinstance(cell, str) and _PLAIN_NUMBER.fullmatch(cell):
        return True
    return bool(_possible_marks(text(cell)))


def is_name(cell: Any) -> bool:
    """Say whether a cell holds something other than a number, and so could be a heading."""
    return not (is_number(cell) or is_missing(cell))


def is_numeric(cells: Cells) -> bool:
    """Say whether cells are stored as numbers, and so need no parsing."""
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu"


def is_count(cells: Cells) -> bool:
    """Say whether a column numbers its rows, from 0 or 1."""
    return any(all(text(cell) == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1))


def first_values(cells: Iterable[Any]) -> list[str]:
    """Return the first JUDGED_VALUES distinct values of a column, as text, without the missing ones."""
    found: dict[str, None] = {}
    for value in map(text, dict.fromkeys(cells)):
        if value.casefold() not in MISSING:
            found[value] = None
            if len(found) == JUDGED_VALUES:
                break
    return list(found)


def holds_numbers(cells: Cells) -> bool:
    """Say whether a column is one of numbers, going by its first distinct values."""
    return is_numeric(cells) or are_numbers(first_values(cells))


def are_numbers(values: list[str]) -> bool:
    """Say whether at least half of a column's `first_values` are numbers, and not codes such as 007."""
    if not values or _are_padded_codes(values):
        return False
    return sum(map(is_number, values)) >= len(values) / 2


def _are_padded_codes(values: list[str]) -> bool:
    """Say whether values are whole numbers of one width, which some reach only by a leading zero."""
    one_width = all(value.isdecimal() and len(value) == len(values[0]) for value in values)
    return one_width and any(re.match(r"0\d", value) for value in values)


def decimal_mark(parts: Iterable[tuple[Mapping[str, Cells], Where]], *, owner: str, delimiter: str) -> str:
    """Return the decimal mark of numeric columns, from the first part of their rows that shows it.

    A cell such as 12,5 shows it. A cell such as 1,234 could have either mark, and is refused if no other tells.
    """
    votes: Counter[str] = Counter()
    first_ambiguous = ""
    for columns, where in parts:
        for name, cells in columns.items():
            if is_numeric(cells):
                continue
            for index, cell in enumerate(cells):
                if not (isinstance(cell, str) and ("." in cell or "," in cell)):
                    continue
                marks = _possible_marks(cell)
                if len(marks) == 1:
                    [mark] = marks
                    votes[mark] += 1
                    if votes[mark] == JUDGED_VALUES:
                        return mark
                # A point is decimal by default, except between semicolons, which go with decimal commas.
                elif marks and not first_ambiguous and ("," in cell or delimiter == ";"):
                    first_ambiguous = f"{where(index)}, column {name} holds '{cell}'"
        if votes:
            return max(votes, key=lambda mark: votes[mark])
    if first_ambiguous:
        raise CytoruleError(
            f"{owner}: {first_ambiguous}, and nothing in the table shows whether that mark is for decimals or "
            "for thousands. Save it as xlsx, or with commas between the columns and points for decimals.",
            code="ambiguous_number",
        )
    return "," if delimiter == ";" else "."


def _number(cell: Any, mark: str) -> float | None:
    """Return a cell's number, NaN if it has no value, or None if it holds something else."""
    if type(cell) is float or (mark == "." and isinstance(cell, str) and _PLAIN_NUMBER.fullmatch(cell)):
        return float(cell)
    if is_missing(cell):
        return math.nan
    if not isinstance(cell, str):
        mark = "."  # it is stored as a number, and `text` writes it with a point
    cleaned = _cleaned(text(cell))
    if _NUMBER_BY_MARK[mark].fullmatch(cleaned):
        ungrouped = re.sub(rf"[^\de+{mark}-]", "", cleaned)
        return float(ungrouped.replace(",", "."))
    if cleaned.lstrip("+-") in ("inf", "infinity", "∞"):
        return -math.inf if cleaned.startswith("-") else math.inf
    return None


def numbers(name: str, cells: Cells, mark: str, where: Where) -> tuple[NDArray[Any], list[str]]:
    """Return a column's numbers, NaN where there is none, and a problem for each stray word."""
    if is_numeric(cells):
        return np.asarray(cells), []
    with suppress(ValueError, TypeError):  # NumPy converts a column at once if every cell is plain text
        if mark == "." and "_" not in "".join(cells):  # it would read 1_2 as twelve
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
    """Return where numbers lack a percent sign among others that have one, if they could all be fractions."""
    has_sign = np.array([text(cell).endswith("%") for cell in cells], dtype=bool)
    without_sign = np.flatnonzero(~has_sign & (np.abs(values) > 0))
    if has_sign.any() and np.all(np.abs(values[without_sign]) <= 1):
        return without_sign
    return np.array([], dtype=np.int64)
