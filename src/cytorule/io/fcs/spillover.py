"""The spillover matrix in the keywords of an FCS file."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.data.spillover import Spillover, already_compensated
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.wording import listing

KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL", "$COMP")


def from_keywords(
    keywords: Mapping[str, str], names: Sequence[str], notes: list[Finding]
) -> Spillover | None:
    """Return the matrix still to be applied to channels called `names`, adding to `notes` why there is none."""
    for keyword in KEYWORDS:
        if not keywords.get(keyword):
            continue
        if already_compensated(names):
            notes.append(
                Finding(
                    "already_compensated",
                    "note",
                    f"The channels are already compensated, so {keyword} is not applied again.",
                )
            )
            return None
        try:
            return _parse(keywords[keyword], names)
        except CytoruleError as error:
            notes.append(
                Finding("unreadable_matrix", "warning", f"{keyword} is not a usable matrix: {error}.")
            )
    return None


def _parse(text: str, names: Sequence[str]) -> Spillover:
    count, *fields = text.rstrip(", ").split(",")
    n = math.isqrt(len(fields))
    if count.strip() != str(n) or len(fields) != n + n * n:
        raise CytoruleError("it lacks its channel names or its coefficients")
    try:
        matrix = np.array(fields[n:], dtype=np.float64).reshape(n, n)
    except ValueError:
        raise CytoruleError("its coefficients are not all numbers") from None
    listed = [field.strip() for field in fields[:n]]
    if set(listed) <= set(names):
        return Spillover(tuple(listed), matrix)
    known = {str(number): name for number, name in enumerate(names, 1)} | {
        name.casefold(): name for name in names
    }
    resolved = [name if name in names else known.get(name.casefold()) for name in listed]
    present = np.array([name is not None for name in resolved], dtype=bool)
    remaining = matrix[np.ix_(present, present)]
    # A dye whose own detector is gone cannot be subtracted from the detectors that remain.
    if not present.all() and (
        matrix[np.ix_(~present, present)].any() or (remaining == np.eye(len(remaining))).all()
    ):
        absent = listing((name for name, found in zip(listed, present, strict=True) if not found), 4)
        raise CytoruleError(f"it needs channels that the file lacks ({absent})")
    return Spillover(tuple(filter(None, resolved)), remaining)
