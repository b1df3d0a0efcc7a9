"""Values as users type them: lists of names, numbers, shares, NAME=VALUE pairs and patterns of files."""

import glob
import math
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from cytorule.errors import CytoruleError
from cytorule.face import option


def names(text: str) -> list[str]:
    """Parse A,B,C."""
    if found := [name.strip() for name in text.split(",") if name.strip()]:
        return found
    raise ArgumentTypeError(f"'{text}' names nothing; put commas between the names")


def _decimal(text: str) -> float:
    """Return a number with a decimal point or comma, or NaN."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def number(text: str) -> float:
    """Parse a finite number, typed as 2.5 or 2,5."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text.strip()):
        raise ArgumentTypeError(
            f"{text} could be {text.replace(',', '')} or {text.replace(',', '.')}; write one of those"
        )
    if not math.isfinite(value := _decimal(text)):
        raise ArgumentTypeError(f"'{text}' is not a number such as 10 or 0.5")
    return value


def share(text: str) -> float:
    """Parse a share strictly between 0 and 1, typed as 0.01 or 1%, with a decimal point or comma."""
    value = _decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 < value < 1:
        raise ArgumentTypeError(
            f"'{text}' is not a share between 0 and 1; write one in a hundred as 0.01 or 1%"
        )
    return value


def count(text: str) -> int:
    """Parse a whole number that is not negative."""
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"'{text}' is not a whole number of 0 or more; write it in digits alone")
    return int(text)


Value = TypeVar("Value")


def named(convert: Callable[[str], Value]) -> Callable[[str], tuple[str, Value]]:
    """Return a parser of NAME=VALUE."""

    def name_and_value(text: str) -> tuple[str, Value]:
        name, _, value = text.partition("=")
        if not (name.strip() and value):
            raise ArgumentTypeError(f"'{text}' needs a name before '=' and a value after it")
        return name.strip(), convert(value)

    return name_and_value


def by_name(pairs: Sequence[tuple[str, Value]] | None, parameter: str) -> dict[str, Value] | None:
    """Return the values of a repeated NAME=VALUE option, refusing a name that is given twice."""
    if not pairs:
        return None
    if len(dict(pairs)) < len(pairs):
        message = f"{option(parameter)} is given twice for the same class. Give it once."
        raise CytoruleError(message, code="conflicting_options", parameter=parameter)
    return dict(pairs)


def expanded(paths: Iterable[Path]) -> list[Path]:
    """Return the files that paths name, with each pattern such as *.fcs replaced by its matches in order.

    Windows shells leave patterns to the program, and no shell expands the one in tumour=*.fcs. Only * and ?
    are special, since square brackets are common in the names of files. A pattern that matches nothing
    stays, to be reported as a missing file.
    """
    files = []
    for path in paths:
        if os.path.lexists(path):
            files.append(path)
        else:
            matches = glob.glob(str(path).replace("[", "[[]"))  # noqa: PTH207 (Path.glob takes no absolute pattern)
            files += sorted(map(Path, matches)) or [path]
    return files


def leak_limit(text: str) -> tuple[str, float]:
    """Parse NAME=SHARE, or a bare SHARE, which is for every class that is not named ("*")."""
    name, _, limit = text.rpartition("=")
    return name.strip() or "*", share(limit)
