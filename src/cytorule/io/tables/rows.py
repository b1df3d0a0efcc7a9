"""The rows of a text file or a worksheet, before any is known to hold the headings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cytorule.data.names import text

# The headings are looked for in this many rows, which leaves room for an export's preamble.
HEADING_DEPTH = 50


class Row(NamedTuple):
    line: int  # counted from 1, as an editor or a spreadsheet shows it
    cells: list[Any]


@dataclass(frozen=True, eq=False)
class Page:
    """The rows of a text file or of one worksheet, with its titles but without blank rows and comments."""

    name: str  # the file's name
    rows: list[Row]
    delimiter: str = ""  # empty for a worksheet
    worksheet: str = ""


def is_filler(cells: Sequence[Any]) -> bool:
    """Say whether a row is blank, a comment, a Markdown code fence or Excel's `sep=;` line."""
    filled = filter(None, map(text, cells))
    first = next(filled, "")
    return not first or (first.startswith(("# ", "```", "sep=")) and not any(filled))
