"""Numbers and lists of names as people read them."""

import math
from collections.abc import Iterable


def listing(names: Iterable[object], most: int = 12) -> str:
    """Return names joined by commas, cut short after `most`."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def joined(names: Iterable[object]) -> str:
    """Return names as prose: a, b and c."""
    *rest, last = [str(name) for name in names] or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def percent(share: float) -> str:
    """Return a share as a percentage that never rounds to 0% or 100% unless it is."""
    distance = 100 * min(share, 1 - share)
    decimals = max(0, 1 - math.floor(math.log10(distance))) if distance > 0 else 0
    text = f"{100 * share:.{min(decimals, 10)}f}"
    return f"{text.rstrip('0').rstrip('.') if '.' in text else text}%"


FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """Return a cell that a spreadsheet shows as text: a leading apostrophe disarms a formula."""
    return f"'{cell}" if cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
