"""Write results so that they appear whole or not at all, and replace nothing but an earlier result."""

import csv
import io
import os
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.io.paths import check_allowed
from cytorule.wording import as_text

Recogniser = Callable[[Path], bool]  # says whether a file is an earlier result, which may be replaced

SEARCHED_CHARACTERS = 2**25  # for a mark; no report is longer


def marked(pattern: str) -> Recogniser:
    """Return a recogniser of the files whose text matches a regular expression."""
    return lambda path: re.search(pattern, searchable_text(path)) is not None


def searchable_text(path: Path) -> str:
    """Return a file's text, or "" if there is no such file.

    A CSV file is given with commas and without quotes, however a spreadsheet may have saved it again.
    """
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(SEARCHED_CHARACTERS)
    if path.suffix.lower() == ".csv":
        return re.sub("[;\t]", ",", text).replace('"', "")
    return text


class Outputs:
    """Files that take their names in `folder` together, when the `with` block ends without an error.

    `writer` is the command that writes them, such as "cells fit". `inputs` are never replaced.
    """

    def __init__(
        self, folder: str | os.PathLike[str], writer: str, *, inputs: Iterable[str | os.PathLike[str]] = ()
    ):
        self.folder = Path(folder)
        self._writer = writer
        self._inputs = {_identity(Path(path)) for path in inputs if Path(path).exists()}
        self._drafts: dict[Path, Path] = {}  # by the path that each will take
        self._withdrawn: list[Path] = []
        self._new_folders: list[Path] = []

    def __enter__(self) -> Self:
        if self.folder.exists() and not self.folder.is_dir():
            raise _refusal(f"{self.folder} is a file, and a folder is needed.", "not_a_folder")
        return self

    def draft(self, name: str, is_ours: Recogniser) -> Path:
        """Return the path at which to write the output that will be called `name`, or refuse.

        A file that already has that name is replaced only if `is_ours` knows it for an earlier result.
        """
        final = self.folder / name
        if final.name != name or name == "..":
            raise _refusal(f"'{name}' cannot be the name of a file in {self.folder}.", "invalid_file_name")
        if final not in self._drafts:
            check_allowed(final)
            if final.exists():
                self._check_replaceable(final, is_ours)
            self._drafts[final] = self._new_draft()
        return self._drafts[final]

    def withdraw(self, name: str, is_ours: Recogniser) -> None:
        """Remove an earlier result that this one has no successor for, so that it does not pass for current."""
        final = self.folder / name
        if final.is_file() and is_ours(final) and _identity(final) not in self._inputs:
            self._withdrawn.append(final)

    def discard(self) -> None:
        """Delete the drafts so far, so that they replace nothing."""
        for draft in self._drafts.values():
            draft.unlink(missing_ok=True)
        self._drafts.clear()
        self._withdrawn.clear()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            self.discard()
            for folder in self._new_folders:
                with suppress(OSError):  # rmdir removes a folder only if nothing was published in it
                    folder.rmdir()

    def _check_replaceable(self, final: Path, is_ours: Recogniser) -> None:
        if _identity(final) in self._inputs:
            raise _refusal(f"{final} is an input and would be overwritten.", "would_overwrite")
        if not final.is_file():
            raise _refusal(f"{final} is a folder or a device, and a file is needed.", "not_a_file")
        try:
            final.open("r+b").close()
        except PermissionError:
            raise _in_use(final) from None
        if final.stat().st_size and not is_ours(final):
            raise _refusal(
                f"{final} was not written by {command(self._writer)}, and would be overwritten.",
                "would_overwrite",
            )

    def _new_draft(self) -> Path:
        """Create an empty hidden file, which also shows that the folder can be written."""
        self._new_folders += [path for path in (self.folder, *self.folder.parents) if not path.exists()]
        draft = self._hidden_path("part")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.touch(exist_ok=False)
        except OSError as error:
            raise _refusal(f"{self.folder} cannot be written: {error.strerror}.", "unwritable") from None
        return draft

    def _hidden_path(self, suffix: str) -> Path:
        return self.folder / f".cytorule-{secrets.token_hex(6)}.{suffix}"

    def _publish(self) -> None:
        """Give every draft its name. Earlier results are moved aside first, and back if any rename fails."""
        replaced = [*self._drafts, *self._withdrawn]
        earlier = {final: self._hidden_path("old") for final in replaced if final.exists()}
        renamed: list[tuple[Path, Path]] = []
        try:
            for final, aside in earlier.items():
                try:
                    final.replace(aside)
                except PermissionError:  # Windows does not rename a file that Excel has open
                    raise _in_use(final) from None
                renamed.append((final, aside))
            for final, draft in self._drafts.items():
                draft.replace(final)
                renamed.append((draft, final))
        except BaseException:
            for before, after in reversed(renamed):
                after.replace(before)
            raise
        for aside in earlier.values():
            aside.unlink()


def _refusal(problem: str, code: str) -> CytoruleError:
    return CytoruleError(f"{problem} Choose another {option('out')}.", code=code, parameter="out")


def _in_use(path: Path) -> CytoruleError:
    return CytoruleError(
        f"{path} cannot be replaced, so nothing was written. Close {path.name} if another program has it "
        f"open, or choose another {option('out')}.",
        code="file_in_use",
        parameter="out",
    )


def _identity(path: Path) -> tuple[int, int]:
    """Return what is the same for every link to a file, and for every spelling of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino


def distinct_names(names: Sequence[str], *, taken: Iterable[str] = ()) -> list[str]:
    """Return file names with repeats numbered (a.fcs, a-2.fcs), ignoring case as Windows and macOS do."""
    used = {name.casefold() for name in taken}
    given = {name.casefold() for name in names}
    distinct = []
    for name in names:
        candidate, number = name, 1
        while candidate.casefold() in used or (number > 1 and candidate.casefold() in given):
            number += 1
            candidate = f"{Path(name).stem}-{number}{Path(name).suffix}"
        used.add(candidate.casefold())
        distinct.append(candidate)
    return distinct


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Return rows as a CSV file, with text kept as text and None as an empty cell.

    Excel needs a byte-order mark to read UTF-8, so there is one unless the file is plain ASCII.
    """
    stream = io.StringIO()
    csv.writer(stream).writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    text = stream.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")
