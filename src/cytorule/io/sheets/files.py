"""Find the files that a sheet names, and the copies among them."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from cytorule.data.names import label_key, repeats


def located(folder: Path, names: Sequence[str]) -> dict[int, Path]:
    """Return the files that exist, by their place in `names`."""
    contents = cache(_contents)
    return {row: file for row, name in enumerate(names) if (file := _locate(folder, name, contents))}


def _contents(folder: Path) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        entries.setdefault(label_key(entry.name), []).append(entry.name)
    return entries


def _locate(folder: Path, name: str, contents: Callable[[Path], dict[str, list[str]]]) -> Path | None:
    """Find a file as Windows would: with either separator, and in any case if only one file matches."""
    typed = Path(name.strip('"').replace("\\", "/"))  # Explorer's "Copy as path" adds the quotes
    if os.path.isfile(folder / typed):  # noqa: PTH113  Path.is_file raises on a name that is too long
        return folder / typed
    path = folder
    for part in typed.parts:
        matches = [part] if part in ("..", typed.anchor) else contents(path).get(label_key(part), [])
        if len(matches) != 1:
            return None
        path /= matches[0]
    return path if path.is_file() else None


def _probe(path: Path) -> tuple[int, bytes]:
    size = path.stat().st_size
    with path.open("rb") as stream:
        stream.seek(size // 2)
        return size, stream.read(256)


def _digest(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def identical(files: dict[int, Path]) -> list[list[int]]:
    """Return groups of keys whose files are the same. Only those alike in size and middle are read whole."""
    groups = [list(files)]
    for mark in (_probe, _digest):
        groups = [
            [group[at] for at in same]
            for group in groups
            for same in repeats(mark(files[key]) for key in group)
        ]
    return groups
