"""The tables that say how a result was made: its settings, and its input files with their checksums."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.result import Result, Table
from cytorule.version import __version__
from cytorule.wording import listing

# A thread that hashes waits for the one that draws after each read, so it reads much at a time.
BYTES_PER_READ = 2**24

InputRow = tuple[str, int | None, str]


def settings_table(result: Result) -> Table:
    run = {"version": f"cytorule {__version__}", "command": result.command, "seed": result.provenance.seed}
    settings = [(name, _setting(value)) for name, value in {**run, **result.provenance.settings}.items()]
    return Table("settings", "Settings", ["Setting", "Value"], [row for row in settings if row[1]])


def _setting(value: Any) -> str:
    """Return a setting as text, with files by name alone."""
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_setting(item)}" for name, item in value.items())
    if isinstance(value, list | tuple | set | np.ndarray):
        return listing(map(_setting, value), 60)
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
        return Path(value).name
    if isinstance(value, str | int | float | np.generic):
        return str(value)
    return "" if value is None else f"a {type(value).__name__} in memory"


def inputs_table(rows: Iterable[InputRow]) -> Table:
    note = "Checksums are of the files as they were when this report was made."
    return Table("inputs", "Input files", ["File", "Bytes", "SHA-256"], list(rows), note=note)


def input_row(path: Path) -> InputRow:
    """Return a file's name, size and checksum."""
    if not path.is_file():
        return path.name, None, "no longer there"
    size, checksum = path.stat().st_size, hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(min(size, BYTES_PER_READ)):
            checksum.update(piece)
    return path.name, size, checksum.hexdigest()
