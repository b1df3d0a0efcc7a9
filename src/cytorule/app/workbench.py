"""All that the pages share: the opened folder, the commands, and work that has not been saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from cytorule.app.folder import RUNS, Folder
from cytorule.app.gates.gating import Gating
from cytorule.app.runs import Record, Run
from cytorule.app.sheet import EditedSheet
from cytorule.app.tasks import TASKS, Option, words_of
from cytorule.gating import read_gates
from cytorule.gating.markup.elements import SIGNATURE


@dataclass
class Workbench:
    """Unsaved work is kept here and not in a page, so that a reload or a second tab finds it.

    Attributes
    ----------
    options
        Each command's options, by its name.
    program
        The words that start the process which carries out a run.
    forms
        The latest answers to each form, by its command.
    gatings
        The gates that are being drawn, by the name and time of change of the file of events and the gate file.
    sheets
        The sheets that are being edited, by the name of the sheet or of the folder that it was drafted from.
    """

    folder: Folder
    options: Mapping[str, Sequence[Option]]
    program: Sequence[str]
    forms: dict[str, dict[str, Any]] = field(default_factory=dict)
    gatings: dict[tuple[tuple[str, int], ...], Gating] = field(default_factory=dict)
    sheets: dict[str, EditedSheet] = field(default_factory=dict)

    def gating(self, file: str, gates: str) -> Gating:
        """Return the gates that are being drawn on a file, starting afresh if either file has been saved since."""
        key = tuple((name, self.folder.path(name).stat().st_mtime_ns) for name in (file, gates) if name)
        for other_key, other in list(self.gatings.items()):
            if other_key != key:
                other.forget_events()  # only one file's events stay in memory
        if key not in self.gatings:
            gating = Gating(self.folder.sample(file), read_gates(self.folder.path(gates)) if gates else None)
            document = self.folder.path(gates).read_bytes() if gates.lower().endswith(".xml") else b""
            # Gates from another program are never saved over, nor are those that this file could not show.
            if SIGNATURE.encode() in document and all(
                each.code != "unusable_gate" for each in gating.findings
            ):
                gating.saved = document
            self.gatings[key] = gating
        return self.gatings[key]

    def discard(self, gating: Gating) -> None:
        """Forget the changes to some gates, so that they are read from their file again."""
        self.gatings = {key: other for key, other in self.gatings.items() if other is not gating}

    def open_sheet(self, name: str) -> None:
        """Put a sheet, or a draft for a folder, among `sheets`. It is read again unless it has been edited here."""
        if name not in self.sheets or not self.sheets[name].is_edited:
            path = self.folder.path(name)
            self.sheets[name] = EditedSheet.drafted(path) if path.is_dir() else EditedSheet.opened(path)

    def start(self, command: str, values: dict[str, Any]) -> Run:
        """Start a run of a form."""
        run = Run.create(self.folder.path(RUNS), command)
        words = words_of(TASKS[command], self.options[command], values, f"{RUNS}/{run.folder.name}")
        run.start(Record(command, values, words, datetime.now()), self.program, self.folder.root)
        return run

    def run(self, name: str) -> Run:
        return Run(self.folder.path(f"{RUNS}/{name}"))

    def history(self) -> list[tuple[Run, Record]]:
        """Return the runs, the newest first."""
        folders = sorted(self.folder.path(RUNS).glob("*"), reverse=True)
        runs = [Run(folder) for folder in folders if not folder.is_symlink()]
        return [(run, record) for run in runs if (record := run.record()) and record.task in TASKS]
