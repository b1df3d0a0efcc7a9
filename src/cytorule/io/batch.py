"""The files that a saved model is applied to: their names, their refusals and their findings, each said once."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from cytorule import parallel
from cytorule.data.names import as_list
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.events import Source
from cytorule.io.outputs import distinct_names
from cytorule.parallel import Item, Outcome
from cytorule.wording import listing

MOST_LISTED = 20  # different flags, and likewise notes, that are spelt out above the tables
# Bytes. The time for so small a file goes on short steps in Python, and threads that vie for the interpreter
# there take longer than one thread alone.
SMALL_FILE = 2**20


@dataclass(frozen=True)
class Batch:
    """Sources of events, the file behind each (None if it is only in memory), and any Dask client."""

    sources: Sequence[Source]
    paths: Sequence[Path | None]
    client: Any

    @classmethod
    def of(cls, files: Any, *, copied: bool, client: Any) -> Self:
        """Return the batch for the option `files`, or refuse. `copied` says whether copies are to be written."""
        sources = [Path(file) if isinstance(file, str | os.PathLike) else file for file in as_list(files)]
        paths = [_path_of(source) for source in sources]
        if not paths:
            message = "There is no file to apply the model to. Give at least one."
            raise CytoruleError(message, code="no_files", parameter="files")
        if copied and None in paths:
            message = f"Events in memory have no file to copy. Leave out {option('out')}, and use the result's arrays."
            raise CytoruleError(message, code="conflicting_options", parameter="out")
        if client is not None:  # a worker may have another working directory
            sources = [source.absolute() if isinstance(source, Path) else source for source in sources]
        return cls(sources, paths, client)

    @property
    def on_disk(self) -> list[Path]:
        return [path for path in self.paths if path is not None]

    def run(self, function: Callable[[Item], Outcome], tasks: Sequence[Item], label: str) -> list[Outcome]:
        """Return `function` of each source's task. Without a cluster, small files are taken one at a time."""
        all_small = all(path and path.is_file() and path.stat().st_size <= SMALL_FILE for path in self.paths)
        with parallel.one_thread(all_small):
            return parallel.run(function, tasks, client=self.client, label=label)

    def check(self, try_source: Callable[[Source], object]) -> None:
        """Name every file that `try_source` refuses, before the slow work starts."""
        if len(self.sources) == 1:
            return
        checked = self.run(partial(_refusal, try_source), self.sources, "Checking")
        refusals = [refusal for refusal in checked if refusal is not None]
        if len(refusals) == 1:
            raise refusals[0].reworded(f"The list of files: {refusals[0]}")
        problems = [str(refusal) for refusal in refusals]
        refuse_all(problems, where="The list of files", code="unusable_files", parameter="files")

    def shown(self, names: list[str]) -> list[str]:
        """Return the names to show. Files that share a name are told apart by their folders, or else by numbers."""
        repeated = {
            name for name, distinct in zip(names, distinct_names(names), strict=True) if name != distinct
        }
        shown = []
        for name, path in zip(names, self.paths, strict=True):
            folder = "" if path is None else path.absolute().parent.name
            shown.append(f"{folder}/{name}" if folder and name in repeated else name)
        return distinct_names(shown)


def _path_of(source: Source) -> Path | None:
    if isinstance(source, Sample):
        return source.path
    return source if isinstance(source, Path) else None


def _refusal(try_source: Callable[[Source], object], source: Source) -> CytoruleError | None:
    try:
        try_source(source)
    except CytoruleError as error:
        return error
    return None


def said_once(findings: Sequence[Finding], listed_in: str) -> list[Finding]:
    """Return the flags and then the notes, each once for all the samples that have it.

    Each message given is a clause about its sample. `listed_in` names the file that has them all.
    """
    flags = [finding for finding in findings if finding.severity == "flag"]
    notes = [finding for finding in findings if finding.severity != "flag"]
    return _merged(flags, "flags", listed_in) + _merged(notes, "notes", listed_in)


def _merged(findings: list[Finding], kind: str, listed_in: str) -> list[Finding]:
    alike: dict[str, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.message, []).append(finding)
    merged = []
    for text, group in alike.items():
        names = [finding.sample for finding in group]
        only_file = names[0] if len(names) == 1 else None
        merged.append(group[0].changed(message=f"{listing(names, 4)}: {text}", sample=only_file))
    if len(merged) <= MOST_LISTED:
        return merged
    message = f"{len(merged) - MOST_LISTED:,} more {kind} are in {listed_in}."
    return [*merged[:MOST_LISTED], Finding("more_findings", merged[MOST_LISTED].severity, message)]
