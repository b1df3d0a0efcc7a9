"""Find the files that a sample sheet names."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from cytorule.data.names import label_key
from cytorule.io.paths import check_allowed

Listing = dict[str, list[str]]  # the names in a folder, by their `label_key`


def locate_files(folder: Path, names: Sequence[str]) -> dict[int, Path]:
    """Return the files that exist, by their index in `names`. Relative paths start from `folder`."""
    list_folder = cache(_list_folder)
    found = {index: _locate(folder, name, list_folder) for index, name in enumerate(names)}
    files = {index: path for index, path in found.items() if path is not None}
    for path in files.values():
        check_allowed(path)
    return files


def _list_folder(folder: Path) -> Listing:
    entries: Listing = {}
    if folder.is_dir():
        for entry in folder.iterdir():
            entries.setdefault(label_key(entry.name), []).append(entry.name)
    return entries


def _locate(folder: Path, name: str, list_folder: Callable[[Path], Listing]) -> Path | None:
    """Find a file as Windows would: with either separator, and in any case if only one file matches."""
    typed = Path(name.strip('"').replace("\\", "/"))  # Explorer's "Copy as path" adds the quotes
    if os.path.isfile(folder / typed):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return folder / typed
    path = folder
    for part in typed.parts:
        matches = [part] if part in ("..", typed.anchor) else list_folder(path).get(label_key(part), [])
        if len(matches) != 1:
            return None
        path /= matches[0]
    return path if path.is_file() else None
