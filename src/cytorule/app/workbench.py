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
        The gates that are being drawn, by the names of the file of events and of the gate file.
    sheets
        The sheets that are being edited, by the name of the sheet or of the folder that it was drafted from.
    """

    folder: Folder
    options: Mapping[str, Sequence[Option]]
    program: Sequence[str]
    forms: dict[str, dict[str, Any]] = field(default_factory=dict)
    gatings: dict[tuple[str, str], Gating] = field(default_factory=dict)
    sheets: dict[str, EditedSheet] = field(default_factory=dict)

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
