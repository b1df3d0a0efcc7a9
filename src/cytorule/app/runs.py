"""Runs: each is an ordinary folder of results, with one more file that records the command and its state.

A run is carried out by a process of its own. The server and that process share nothing but the folder, so a
reload, a second tab or a restart of the server finds the run as it is.
"""

import itertools
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from cytorule.findings import Finding

RECORD = "run.json"
HEARTBEAT = ".heartbeat"  # touched while the work goes on
CANCEL = ".cancel"  # made to ask that the work stop
LOG = "log.txt"
# The heartbeat comes several times a second. This much silence allows for a computer that is very busy.
DEAD_AFTER_SECONDS = 30

State = Literal["running", "done", "refused", "cancelled", "failed"]


class Record(msgspec.Struct):
    """What is known of a run.

    Attributes
    ----------
    task
        The command's name, such as "cells fit".
    values
        The form as it was filled in.
    words
        The command's arguments, with paths that start from the opened folder.
    step, share
        The step that is going on, and how much of it is done.
    findings
        Those of the result; or the refusal, which names the parameter that it concerns.
    """

    task: str
    values: dict[str, Any]
    words: list[str]
    started: datetime
    state: State = "running"
    step: str = "Working"
    share: float | None = None
    headline: str = ""
    findings: list[Finding] = []

    def command_line(self) -> str:
        words = ["cytorule", *self.words]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


class Run:
    """The folder of one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def create(cls, runs: Path, task: str) -> "Run":
        """Make a new folder, named for the time and the task."""
        stem = f"{datetime.now():%Y-%m-%d_%H%M%S}_{task.replace(' ', '-')}"
        for number in itertools.count(1):
            folder = runs / (stem if number == 1 else f"{stem}_{number}")
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                continue
            break
        return cls(folder)

    def start(self, record: Record, program: Sequence[str], root: Path) -> None:
        """Start `program` on this run, in the opened folder. It goes on even if the server stops."""
        (self.folder / HEARTBEAT).touch()
        self.save(record)
        flags = 0
        if sys.platform == "win32":  # which has this in place of a new session
            flags = subprocess.CREATE_NEW_PROCESS_GROUP
        with (self.folder / LOG).open("wb") as log:
            process = subprocess.Popen(
                [*program, str(self.folder)],
                cwd=root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=flags,
            )
        _started[self.folder] = process

    def record(self) -> Record | None:
        """Return the run's record, or None if the folder holds none that can be read."""
        stopped = self._has_stopped()  # asked first, since the work may finish while the record is being read
        path = self.folder / RECORD
        try:
            record = None if path.is_symlink() else msgspec.json.decode(path.read_bytes(), type=Record)
        except (OSError, msgspec.MsgspecError):
            return None
        if record is not None and record.state == "running" and stopped:
            record.state = "failed"
        return record

    def save(self, record: Record) -> None:
        draft = self.folder / f".{RECORD}"
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(record)))
        draft.replace(self.folder / RECORD)

    def cancel(self) -> None:
        (self.folder / CANCEL).mkdir(exist_ok=True)  # unlike touching a file, this never follows a link

    def results(self) -> list[Path]:
        """Return the files that the command wrote."""
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return sorted(path for path in files if path.name not in (RECORD, LOG) and path.name[0] != ".")

    def _has_stopped(self) -> bool:
        if self.folder in _started:
            return _started[self.folder].poll() is not None
        try:
            return time.time() - (self.folder / HEARTBEAT).stat().st_mtime > DEAD_AFTER_SECONDS
        except OSError:
            return True


_started: dict[Path, subprocess.Popen[bytes]] = {}  # the processes that this server has started
