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

Cells = Sequence[Any] | NDArray[Any]  # text, or whatever a workbook or a frame holds
MISSING = {"", "-", ".", "na", "n/a", "nan", "<na>", "nat", "null", "#n/a", "#div/0!", "#num!", "#value!"}
UNLABELLED = MISSING - {"-"}  # + and - are classes


def text(cell: Any) -> str:
    """Return a cell as a spreadsheet shows it, without the space around it."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", from_text(cell.strip().strip("\0\ufeff\u200b")))
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    return "" if cell is None else str(cell).removesuffix(" 00:00:00")


def label_key(label: str) -> str:
    """Return what the spellings of one label share: Normal, ' normal' and 'normal.', or 1 and 1.0."""
    spaced = " ".join(unicodedata.normalize("NFKC", label).casefold().replace("−", "-").split())
    return re.sub(r"(?<=\d)\.0$|(?<=\w)\.$", "", spaced)


def coded(cells: Cells, *, blank: Container[str] = UNLABELLED) -> tuple[list[str], Ints]:
    """Return the sorted labels, each as mostly spelt ("" for NA), and each cell's index in them."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        distinct, codes = np.unique(cells, return_inverse=True)
    else:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], dtype=np.intp)
        distinct = np.array(list(seen), dtype=object)
    names = [" ".join(text(cell).split()) for cell in distinct]
    names = ["" if name.casefold() in blank else name for name in names]
    spelling: dict[str, str] = {}
    for _, name in sorted(zip(-np.bincount(codes), names, strict=True)):
        spelling.setdefault(label_key(name), name)
    places = {key: index_of for index_of, key in enumerate(sorted(spelling))}
    return [spelling[key] for key in places], np.array([places[label_key(name)] for name in names], np.int64)[
        codes
    ]


def merged(cells: Cells, *, blank: Container[str] = UNLABELLED) -> NDArray[np.str_]:
    """Return each cell's label, as `coded` spells it."""
    names, codes = coded(cells, blank=blank)
    return np.array(names, dtype=str)[codes]


def words(heading: str) -> str:
    """Return a heading in lower case, with one space for any punctuation."""
    return " ".join(re.findall(r"[^\W_]+", label_key(heading)))


def repeats(keys: Iterable[Any]) -> list[list[int]]:
    """Return the positions of each key that occurs more than once."""
    positions: dict[Any, list[int]] = {}
    for position, key in enumerate(keys):
        positions.setdefault(key, []).append(position)
    return [group for group in positions.values() if len(group) > 1]


def index_of(name: object, names: Sequence[str], kind: str = "class") -> int:
    """Return the index of a name that a user typed, or refuse with the nearest ones."""
    folded = [label_key(each) for each in names]
    if label_key(text(name)) not in folded:
        raise unknown(kind, text(name), names)
    return folded.index(label_key(text(name)))


def as_list(sources: Any) -> list[Any]:
    """Return one thing, or any collection of them, as a list. A table of events is one thing."""
    if isinstance(sources, Set):
        return sorted(sources, key=str)
    column = len(getattr(sources, "shape", ())) == 1 and not getattr(sources.dtype, "names", None)
    return list(sources) if column or isinstance(sources, list | tuple | range | Iterator) else [sources]
