"""What every analysis hands back: one account of itself for the terminal, JSON, notebooks and files."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from cytorule.findings import Finding, messages
from cytorule.io.outputs import Outputs, Recogniser, marked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT = "report.html"


@dataclass(frozen=True)
class Table:
    """Rows of plain values, None where there is none. `formats` says how to show a column's numbers."""

    key: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    note: str = ""
    brief: bool = False  # also printed by the command

    def shown(self) -> list[list[str]]:
        """Return the rows as text for people."""
        return [[self._show(*pair) for pair in zip(self.columns, row, strict=True)] for row in self.rows]

    def _show(self, column: str, value: Any) -> str:
        if value is None or value != value:  # only NaN differs from itself
            return ""
        if isinstance(value, str):
            return value
        if column in self.formats:
            return self.formats[column](value)
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    def __str__(self) -> str:
        lines = [list(self.columns), *self.shown()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n  ".join([self.title, *body, *filter(None, [self.note])])


@dataclass(frozen=True)
class Provenance:
    """What it takes to repeat an analysis. Reports show the inputs' names and checksums, never their paths."""

    settings: Mapping[str, Any]
    inputs: Sequence[Path] = ()
    seed: int | None = None


class Reporter(Protocol):
    """What a result asks of the `report` package."""

    def html(self, result: "Result") -> str: ...

    def notebook_html(self, result: "Result") -> str: ...

    def figures(self, result: "Result") -> dict[str, "Figure"]: ...


_load_reporter: Callable[[], Reporter]


def set_reporter(load: Callable[[], Reporter]) -> None:
    """Say how to load the reporter. It is loaded only when something is drawn, since Matplotlib is slow."""
    global _load_reporter
    _load_reporter = load


class Result(ABC):
    """A finished analysis."""

    command: ClassVar[str]  # that gives this result, such as "cells fit"
    provenance: Provenance

    @abstractmethod
    def headline(self) -> str:
        """Return the answer in a sentence or two."""

    @abstractmethod
    def findings(self) -> list[Finding]:
        """Return what the reader must know before trusting the answer."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """Return every table, the most useful first."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """Return the fields of `summary` that are particular to this command."""

    def summary(self) -> dict[str, Any]:
        """Return the object that the command line prints as JSON."""
        return {**self.fields(), "findings": [finding.summary() for finding in self.findings()]}

    def brief_tables(self) -> list[Table]:
        """Return the tables that a command prints. Override it where the others are costly."""
        return [table for table in self.tables() if table.brief]

    def figures(self) -> dict[str, "Figure"]:
        """Return the report's figures by name."""
        return _load_reporter().figures(self)

    def report_html(self) -> str:
        """Return the report as one self-contained HTML page."""
        return _load_reporter().html(self)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one self-contained HTML file."""
        with Outputs(Path(path).parent, self.command, inputs=self.provenance.inputs) as outputs:
            self._add_report(outputs, Path(path).name)

    def _add_report(self, outputs: Outputs, name: str) -> None:
        draft = outputs.draft(name, _report_of(self.command))
        draft.write_text(self.report_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return _load_reporter().notebook_html(self)

    def __str__(self) -> str:
        findings = "\n".join(f"! {message}" for message in messages(self.findings()))
        return "\n\n".join(filter(None, [self.headline(), findings, *map(str, self.brief_tables())]))


def _report_of(command: str) -> Recogniser:
    """Every report has a table of settings, whose first rows name the command."""
    return marked(f"<td>command</td><td>{command}</td>")


class FolderResult(Result):
    """A result that is written as a folder of files and a report."""

    # The files that `write` may write, each with the way to know an earlier one.
    outputs: ClassVar[Mapping[str, Recogniser]]

    @abstractmethod
    def contents(self) -> Mapping[str, bytes]:
        """Return the bytes of each of `outputs` that this result has, by name."""

    @classmethod
    def reserve(cls, outputs: Outputs, *, report: bool) -> None:
        """Open a draft for each file, or refuse."""
        for name, is_ours in cls.outputs.items():
            outputs.draft(name, is_ours)
        if report:
            outputs.draft(REPORT, _report_of(cls.command))

    @classmethod
    def check_folder(cls, folder: str | os.PathLike[str], *, report: bool = True) -> None:
        """Refuse now, before any work is done, a folder that `write` would refuse."""
        with Outputs(folder, cls.command) as outputs:
            cls.reserve(outputs, report=report)
            outputs.discard()

    def write(self, folder: str | os.PathLike[str], *, report: bool = True) -> None:
        """Write the files that the command writes, all of them or none.

        Parameters
        ----------
        folder
            It is made if need be. No file in it is replaced but an earlier result of the same command.
        report
            Whether to write report.html too.
        """
        with Outputs(folder, self.command, inputs=self.provenance.inputs) as outputs:
            self.add_to(outputs, report=report)

    def add_to(self, outputs: Outputs, *, report: bool) -> None:
        """Write the files as drafts among `outputs`."""
        contents = self.contents()
        for name, content in contents.items():
            outputs.draft(name, self.outputs[name]).write_bytes(content)
        for name in self.outputs.keys() - contents.keys():
            outputs.withdraw(name, self.outputs[name])
        log, report_path = logging.getLogger("cytorule"), outputs.folder / REPORT
        if report:
            self._add_report(outputs, REPORT)
            log.info("Report: %s", report_path)
        elif report_path.exists():
            log.warning("%s is from an earlier run, and was left as it is.", report_path)


class FileResult(Result):
    """A result that is written as one file, which the user names."""

    @staticmethod
    @abstractmethod
    def is_ours(path: Path) -> bool:
        """Say whether an existing file is an earlier result, which may be replaced."""

    @abstractmethod
    def content(self, path: Path) -> bytes:
        """Return the bytes of the file that is to be kept at `path`."""

    @classmethod
    def check_file(
        cls, path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        """Refuse now, before any work is done, a path that `write` would refuse."""
        with Outputs(Path(path).parent, cls.command, inputs=inputs) as outputs:
            outputs.draft(Path(path).name, cls.is_ours)
            outputs.discard()

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the file, whole or not at all. It replaces only an earlier result of the same command."""
        path = Path(path)
        self.check_file(path, inputs=self.provenance.inputs)
        with Outputs(path.parent, self.command) as outputs:
            outputs.draft(path.name, self.is_ours).write_bytes(self.content(path))
