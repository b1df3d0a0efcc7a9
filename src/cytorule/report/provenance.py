"""The tables that say how a result was made: its settings, and its input files with their checksums."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.io.checksums import checksum
from cytorule.result import Result, Table
from cytorule.version import __version__
from cytorule.wording import listing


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


def inputs_table(result: Result) -> Table:
    paths = list(dict.fromkeys(map(Path, result.provenance.inputs)))
    note = "Checksums are of the files as they were when this report was made."
    return Table(
        "inputs", "Input files", ["File", "Bytes", "SHA-256"], parallel.run(_input, paths), note=note
    )


def _input(path: Path) -> tuple[str, int | None, str]:
    if not path.is_file():
        return path.name, None, "no longer there"
    return path.name, path.stat().st_size, checksum(path)
