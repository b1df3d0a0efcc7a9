"""The spillover matrix in the keywords of an FCS file."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.spillover import DECIMAL_COMMAS, UNREADABLE_MATRIX, Spillover, already_compensated
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.wording import listing

KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL", "$COMP")  # in order of preference

_BEFORE_COMMA = re.compile(r"-?\d")  # spillover is never ten times the dye's own signal
_AFTER_COMMA = re.compile(r"\d+(?:E[-+]?\d+)?", re.IGNORECASE)
_WITHOUT_COMMA = re.compile(r"-?0|-?\dE-\d+", re.IGNORECASE)


def from_keywords(
    keywords: Mapping[str, str], names: Sequence[str], notes: list[Finding]
) -> Spillover | None:
    """Return the matrix of a file whose channels are called `names`, or None if it has none left to apply.

    What the user should know is added to `notes`. A note with the code UNREADABLE_MATRIX stops a fit.
    """
    present = [keyword for keyword in KEYWORDS if keywords.get(keyword)]
    if present and already_compensated(names):
        message = f"The channels are already compensated, so {present[0]} is not applied again."
        notes.append(Finding("already_compensated", "note", message))
        return None
    failures = []
    for keyword in present:
        try:
            spillover = _read(keyword, keywords[keyword], names, notes)
        except CytoruleError as error:
            message = f"{keyword} is not a usable matrix: {error}."
            failures.append(Finding(UNREADABLE_MATRIX, "warning", message, parameter="compensation"))
            continue
        if spillover is not None:
            return spillover
    notes += failures
    return None


def _unusable(cause: str) -> CytoruleError:
    return CytoruleError(cause, code=UNREADABLE_MATRIX)


def _read(keyword: str, text: str, names: Sequence[str], notes: list[Finding]) -> Spillover | None:
    """Read a keyword's value: the number of channels n, their names, and n * n coefficients by rows."""
    count, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    if not (count.isascii() and count.isdigit() and len(count) < 10):
        raise _unusable("it does not start with its number of channels")
    n = int(count)
    listed, coefficients = fields[:n], fields[n:]

    def note(code: str, words: str) -> None:
        notes.append(Finding(code, "note", f"{keyword} {words}"))

    if n == 0 or (len(listed) == n and not coefficients):  # as a MACSQuant writes when it has no matrix
        note("no_matrix", "holds no coefficients, so there is no matrix to apply.")
        return None
    if keyword == "$COMP" and len(fields) == n * n:  # FCS 3.0's record of compensation during acquisition
        note("no_matrix", "names no channels, so it is not applied.")
        return None
    if len(coefficients) > n * n:
        matrix = _with_decimal_commas(coefficients, n)
        note(DECIMAL_COMMAS, "is written with decimal commas, which were read as points.")
    else:
        matrix = _as_matrix(coefficients, n)

    spillover = _on_own_channels(listed, matrix, names)
    if spillover is None:
        note("no_matrix", "changes nothing, and names channels that the file lacks.")
    elif not spillover.is_plausible:
        if not _is_padded(matrix):
            raise _unusable("its dyes do not have 1 in their own detectors")
        note(
            "spectra_not_applied", "holds the spectra of dyes, not a spillover matrix, so it is not applied."
        )
    return spillover


def _as_matrix(coefficients: Sequence[str], n: int) -> Floats:
    if len(coefficients) != n * n:
        raise _unusable("it lacks some of its channel names or coefficients")
    try:
        return np.array(coefficients, dtype=np.float64).reshape(n, n)
    except ValueError:
        raise _unusable("its coefficients are not all numbers") from None


def _with_decimal_commas(fields: Sequence[str], n: int) -> Floats:
    """Return the matrix whose decimal commas were split along with the commas between its numbers.

    An Accuri gives every number decimals, so the fields pair up. Diva writes 0 and 1 without, as in
    1,0,25,0,02,1. Then every way to join the fields is tried, and just one must put 1 on the whole diagonal.
    """
    if len(fields) == 2 * n * n:
        return _as_matrix([f"{fields[i]}.{fields[i + 1]}" for i in range(0, len(fields), 2)], n)
    # For each number of fields used so far: how many readings lead there, and the step that one of them took.
    readings = {0: 1}
    steps: list[dict[int, int]] = []
    for place in range(n * n):
        following: dict[int, int] = {}
        steps.append({})
        for start, count in readings.items():
            for width in _widths(fields[start : start + 2], on_diagonal=place % (n + 1) == 0):
                following[start + width] = following.get(start + width, 0) + count
                steps[-1][start + width] = width
        readings = following
    if readings.get(len(fields)) != 1:
        raise _unusable(
            "it has too many coefficients, and decimal commas do not explain them in just one way"
        )
    numbers, end = [], len(fields)
    for step in reversed(steps):
        numbers.append(".".join(fields[end - step[end] : end]))
        end -= step[end]
    return _as_matrix(numbers[::-1], n)


def _widths(fields: Sequence[str], *, on_diagonal: bool) -> list[int]:
    """Return how many of the next two fields may make up a number written without trailing zeros."""
    if not fields:
        return []
    if on_diagonal:
        return [1] if fields[0] == "1" else []
    widths = [1] if _WITHOUT_COMMA.fullmatch(fields[0]) else []
    has_decimals = len(fields) == 2 and fields[1] != "0" and _AFTER_COMMA.fullmatch(fields[1])
    if has_decimals and _BEFORE_COMMA.fullmatch(fields[0]):
        widths.append(2)
    return widths


def _is_padded(matrix: Floats) -> bool:
    """A FACSDiscover writes a row for each dye's spectrum, then rows of the identity to make the matrix square."""
    n = len(matrix)
    return n > 1 and np.array_equal(matrix[-1], np.eye(n)[-1])


def _on_own_channels(listed: Sequence[str], matrix: Floats, names: Sequence[str]) -> Spillover | None:
    """Return the matrix with the file's spelling of each channel, and without channels that the file lacks.

    A matrix may list channels by number or in another case. One that lacks channels and changes nothing is None.
    """
    spellings = {str(number): name for number, name in enumerate(names, 1)}
    spellings |= {name.casefold(): name for name in names}
    resolved = [name if name in names else spellings.get(name.casefold(), "") for name in listed]
    if all(resolved):
        return Spillover(tuple(resolved), matrix)
    present = np.array([bool(name) for name in resolved])
    if np.array_equal(matrix, np.eye(len(matrix))):
        return None
    # A dye whose own detector is gone cannot be subtracted from the detectors that remain.
    if not present.any() or matrix[np.ix_(~present, present)].any():
        absent = [name for name, found in zip(listed, present, strict=True) if not found]
        raise _unusable(f"it needs channels that the file lacks ({listing(absent, 4)})")
    remaining = Spillover(tuple(name for name in resolved if name), matrix[np.ix_(present, present)])
    return None if remaining.is_identity else remaining
