"""Names and labels as people type them, and when two spellings mean the same."""

import math
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Ints
from cytorule.errors import unknown
from cytorule.wording import from_text

Cells = Sequence[Any] | NDArray[Any]  # one column of a table: text, or whatever a workbook or a frame holds

# How people, R, pandas and Excel write that a value is missing, in lower case.
MISSING = {"", "-", ".", "na", "n/a", "nan", "<na>", "nat", "null", "#n/a", "#div/0!", "#num!", "#value!"}
UNLABELLED = MISSING - {"-"}  # in a column of labels, "+" and "-" are classes

_INVISIBLE = "\0\ufeff\u200b"  # padding, a byte-order mark and a zero-width space
_MIDNIGHT = " 00:00:00"  # which Python adds to a workbook's dates


def text(cell: Any) -> str:
    """Return a table's cell as a spreadsheet shows it, without the space around it."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", from_text(cell.strip().strip(_INVISIBLE)))
    if isinstance(cell, float | np.floating):
        if math.isnan(cell):
            return ""
        return str(int(cell) if cell.is_integer() else cell)
    return str(cell).removesuffix(_MIDNIGHT)


def label_key(label: str) -> str:
    """Return what the spellings of one label share: 'Normal', ' normal' and 'normal.', or '1' and '1.0'."""
    plain = unicodedata.normalize("NFKC", label).casefold().replace("−", "-")
    single_spaced = " ".join(plain.split())
    return re.sub(r"(?<=\d)\.0$|(?<=\w)\.$", "", single_spaced)  # a final ".0" or full stop


def coded(cells: Cells, *, blank: Container[str] = UNLABELLED) -> tuple[list[str], Ints]:
    """Return a column's distinct labels, sorted, and each cell's index among them.

    Spellings with the same `label_key` are one label, which takes the commonest of them. A cell whose text
    is in `blank` has the label "".
    """
    values, value_of_cell = _distinct(cells)
    spellings = [" ".join(text(value).split()) for value in values]
    spellings = ["" if spelling.casefold() in blank else spelling for spelling in spellings]
    commonest: dict[str, str] = {}
    for _, spelling in sorted(zip(-np.bincount(value_of_cell), spellings, strict=True)):
        commonest.setdefault(label_key(spelling), spelling)
    index_by_key = {key: index for index, key in enumerate(sorted(commonest))}
    label_of_value = np.array([index_by_key[label_key(spelling)] for spelling in spellings], np.int64)
    return [commonest[key] for key in index_by_key], label_of_value[value_of_cell]


def _distinct(cells: Cells) -> tuple[Iterable[Any], NDArray[np.intp]]:
    """Return the distinct values of a column, and each cell's index among them."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return np.unique(cells, return_inverse=True)
    seen: dict[Any, int] = {}  # text mixed with numbers cannot be sorted, as `np.unique` needs
    indices = np.array([seen.setdefault(cell, len(seen)) for cell in cells], dtype=np.intp)
    return seen, indices


def merged(cells: Cells, *, blank: Container[str] = UNLABELLED) -> NDArray[np.str_]:
    """Return each cell's label, with all the spellings of a label replaced by its commonest."""
    labels, indices = coded(cells, blank=blank)
    return np.array(labels, dtype=str)[indices]


def words(heading: str) -> str:
    """Return a heading in lower case, with one space for any punctuation: 'patient id' for 'Patient_ID'."""
    return " ".join(re.findall(r"[^\W_]+", label_key(heading)))


def natural_order(name: object) -> tuple[list[str], str]:
    """Return a key that sorts P2 before P10, whatever the case."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [part.zfill(20) if part.isdecimal() else part for part in parts], str(name)


def repeats(keys: Iterable[Any]) -> list[list[int]]:
    """Return the positions of each key that occurs more than once."""
    positions: dict[Any, list[int]] = {}
    for position, key in enumerate(keys):
        positions.setdefault(key, []).append(position)
    return [group for group in positions.values() if len(group) > 1]


def index_of(name: object, names: Sequence[str], kind: str = "class", *, parameter: str | None = None) -> int:
    """Return the index of a name that a user typed, or refuse it and suggest the nearest ones.

    `kind` says in the refusal what the names are, and `parameter` is the one in which the name was given.
    """
    keys, typed = [label_key(known) for known in names], text(name)
    if label_key(typed) not in keys:
        raise unknown(kind, typed, names, parameter=parameter)
    return keys.index(label_key(typed))


def as_list(sources: Any) -> list[Any]:
    """Return one thing, or any collection of things, as a list. A table of events counts as one thing."""
    if isinstance(sources, Set):
        return sorted(sources, key=str)
    if isinstance(sources, list | tuple | range | Iterator) or _is_column(sources):
        return list(sources)
    return [sources]


def _is_column(value: Any) -> bool:
    """Say whether this is a one-dimensional array or series. A NumPy array with named fields is a table."""
    return len(getattr(value, "shape", ())) == 1 and not getattr(value.dtype, "names", None)
