"""The opened folder: the files in it, what each holds, and the one way from a name to a path."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.findings import messages
from cytorule.io.events import read
from cytorule.io.models.document import MODEL_FILE, model_of_kind
from cytorule.io.paths import check_allowed, confined_to

Kind = Literal["fcs", "table", "gates", "model"]

RUNS = "cytorule-runs"  # the subfolder that holds a folder of results for each run
MOST_FILES = 20_000  # that are listed; a home folder, opened by mistake, would otherwise take minutes
KINDS: dict[str, Kind] = {
    **dict.fromkeys((".fcs", ".lmd"), "fcs"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet", ".h5ad"), "table"),
    **dict.fromkeys((".wsp", ".xml"), "gates"),
}


@dataclass(frozen=True)
class Entry:
    """One file of the overview. Only an FCS file is opened for it, and only as far as its keywords."""

    name: str
    kind: Kind
    events: int | None = None
    panel: tuple[str, ...] = ()
    instrument: str = ""
    problem: str = ""


class Folder:
    """Files are known by their names from the top of the folder, with / between the parts."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise CytoruleError(f"There is no folder {root}.", code="missing_file", parameter="folder")
        self.root = root.resolve()

    def path(self, name: str) -> Path:
        """Return the path of a name that came from the browser, or refuse one that leads out of the folder."""
        if "\0" in name:
            raise CytoruleError("That cannot be the name of a file.", code="invalid_file_name")
        with confined_to(self.root):
            check_allowed(self.root / name)
        return self.root / name

    def sample(self, name: str) -> Sample:
        return read(self.path(name))

    def files(self) -> dict[str, Kind]:
        """Return the files that cytorule can use, in order of name, with the results of runs last."""
        found: dict[str, Kind] = {}
        for parent, subfolders, names in os.walk(self.root):  # which does not follow links to folders
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            within = PurePosixPath(Path(parent).relative_to(self.root).as_posix())
            for name in names:
                kind = _kind(name)
                if kind is not None:
                    found[str(within / name)] = kind
            if len(found) >= MOST_FILES:
                break
        return dict(sorted(found.items(), key=lambda item: (is_result(item[0]), item[0].casefold())))

    def names(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.files().items() if kind in kinds]

    def models(self, job: str) -> list[str]:
        """Return the models of one job, the newest run's first."""
        is_of_job, names = model_of_kind(job), []
        for name in reversed(self.names("model")):
            try:
                if is_of_job(self.path(name)):
                    names.append(name)
            except (CytoruleError, OSError):
                continue  # the overview shows the problem
        return names

    def overview(self) -> list[Entry]:
        """Return the user's own files, without the results of runs."""
        return [self._entry(name, kind) for name, kind in self.files().items() if not is_result(name)]

    def _entry(self, name: str, kind: Kind) -> Entry:
        try:
            path = self.path(name)
            if kind != "fcs":
                return Entry(name, kind)
            sample = read(path)
        except CytoruleError as error:
            return Entry(name, kind, problem=str(error))
        except OSError as error:
            return Entry(name, kind, problem=f"It cannot be read: {error.strerror}.")
        panel = tuple(channel.marker for channel in sample.channels if not named_as_bookkeeping(channel))
        problems = messages(sample.notes, "warning", "flag", "error")
        if not sample.events:
            problems.append("It holds no events.")
        return Entry(name, kind, sample.events, panel, sample.instrument, " ".join(problems))


def is_result(name: str) -> bool:
    return name.startswith(f"{RUNS}/")


def whole_subfolders(names: list[str]) -> dict[str, int]:
    """Return patterns such as day1/*.fcs, which the commands expand, with the number of `names` in each."""
    counts = Counter(str(PurePosixPath(name).with_stem("*")) for name in names)
    return {pattern: count for pattern, count in counts.items() if count > 1}


def _kind(name: str) -> Kind | None:
    """Hidden files, Excel's lock files and names that no page could show are passed over."""
    if name.startswith((".", "~$")) or not name.isprintable():
        return None
    return "model" if name == MODEL_FILE else KINDS.get(PurePosixPath(name).suffix.lower())
