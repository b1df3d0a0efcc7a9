"""Files that a user names."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cytorule.errors import CytoruleError
from cytorule.io import checksums


def existing_file(name: str | os.PathLike[str]) -> Path:
    """Return the path of a file that the user named, or refuse."""
    path = name if isinstance(name, Path) else Path(name)
    check_allowed(path)
    if path.is_dir():
        raise CytoruleError(f"{path} is a folder, not a file.", code="missing_file")
    if not path.is_file():
        raise CytoruleError(f"There is no file {path}.", code="missing_file")
    # Python keeps the bytes of a name that it cannot decode as surrogates, which no report or table can hold.
    if re.search("[\ud800-\udfff]", str(path)):
        shown = os.fsencode(path).decode(errors="replace")
        raise CytoruleError(
            f"The name {shown} is in another encoding than this computer's. Rename it.",
            code="invalid_file_name",
        )
    checksums.expect(path)  # a report lists every file that the user named
    return path


@dataclass(frozen=True)
class Version:
    """A file as it was when its layout was read. Its events are read later, and only while that layout holds."""

    path: Path
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns)

    def changed(self) -> CytoruleError:
        message = f"{self.path.name} has changed since it was opened, or is gone. Open it again."
        return CytoruleError(message, code="file_changed", sample=self.path.name)

    def require_current(self) -> None:
        if not self.path.exists() or self.of(self.path) != self:
            raise self.changed()


_only_folder: ContextVar[Path | None] = ContextVar("only_folder", default=None)


@contextmanager
def confined_to(folder: Path) -> Iterator[None]:
    """Refuse, inside the block, to read or write any user's file that is not under `folder`."""
    token = _only_folder.set(folder.resolve())
    try:
        yield
    finally:
        _only_folder.reset(token)


def check_allowed(path: Path) -> None:
    """Refuse a path that leads out of the folder of `confined_to`, whether by a link, by .. or directly."""
    folder = _only_folder.get()
    if folder is not None and not path.resolve().is_relative_to(folder):
        raise CytoruleError(
            f"{path} lies outside the opened folder, {folder}. Copy it there, or open a folder that holds it.",
            code="outside_folder",
        )
