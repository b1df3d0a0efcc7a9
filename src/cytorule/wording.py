"""Numbers, lists of names and users' text, as people and spreadsheets read them."""

import math
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def listing(names: Iterable[object], most: int = 12) -> str:
    """Return names joined by commas, cut short after `most`."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def joined(names: Iterable[object]) -> str:
    """Return names as prose: a, b and c."""
    texts = [str(name) for name in names]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} and {texts[-1]}"


def counted(count: int, noun: str) -> str:
    """Return "1 cell" or "1,200 cells"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """Return a share as a percentage that never rounds to 0% or 100% unless it is.

    It has two significant digits of its distance from the nearer of those ends: 84%, 0.12%, 99.96%.
    """
    distance = 100 * min(share, 1 - share)
    decimals = max(0, 1 - math.floor(math.log10(distance))) if distance > 0 else 0
    text = f"{100 * share:.{min(decimals, 10)}f}"
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    return f"{text}%"


def as_text(cell: str) -> str:
    """Return a cell that a spreadsheet shows as text: a leading apostrophe stops it being run as a formula."""
    return f"'{cell}" if cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
