"""The outcome of `patients sheet`: a draft, and what its user must still fill in."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding, messages
from cytorule.io.outputs import csv_bytes
from cytorule.patients.commands.sheet_join import Joined
from cytorule.result import FileResult, Provenance, Table
from cytorule.wording import listing


@dataclass(frozen=True)
class Entry:
    """A row of the sheet. A field is "" where the user must decide."""

    file: Path
    sample: str
    tube: str
    label: str
    clinical: Mapping[str, str] | None = None  # its cells of a clinical sheet, by heading

    def with_clinical(self, cells: Mapping[str, str] | None) -> "Entry":
        """Return this row with a clinical sheet's cells, whose label overrules that of the folder."""
        return replace(self, label=(cells or {}).get("label", self.label), clinical=cells)

    def cells(self) -> dict[str, str]:
        """Return the row by heading, without its file."""
        return {
            "subject": "",
            **(self.clinical or {}),
            "sample": self.sample,
            "tube": self.tube,
            "label": self.label,
        }


@dataclass(frozen=True)
class SheetDraft(FileResult):
    """A sample sheet for its user to check and complete."""

    entries: tuple[Entry, ...]
    panels: dict[str, tuple[str, ...]]  # each tube's markers
    left_out: dict[str, str]  # the reason for each file
    provenance: Provenance
    joined: Joined | None = None

    command: ClassVar[str] = "patients sheet"

    def csv(self, folder: str | os.PathLike[str] = ".") -> bytes:
        """Return the sheet as a CSV file that is to be kept in `folder`."""
        headings = ["file", "sample", "tube", "label", "subject"]
        if len(self.panels) == 1:
            headings.remove("tube")
        clinical = [heading for entry in self.entries for heading in entry.clinical or ()]
        headings = list(dict.fromkeys([*headings, *clinical]))
        rows = [headings]
        for entry in self.entries:
            cells = {**entry.cells(), "file": _path_from(Path(folder), entry.file)}
            rows.append([cells.get(heading, "") for heading in headings])
        return csv_bytes(rows)

    def _files_per_sample(self) -> Counter[str]:
        return Counter(entry.sample for entry in self.entries if entry.sample)

    def headline(self) -> str:
        samples = len(self._files_per_sample())
        of_samples = f" of {samples:,} samples" if samples else ""
        panels = f"{len(self.panels)} marker panels" if len(self.panels) > 1 else "one marker panel"
        return (
            f"Listed {len(self.entries):,} files{of_samples}, with {panels}. Check the sheet before using it."
        )

    def findings(self) -> list[Finding]:
        findings = []
        files_per_sample = self._files_per_sample()
        if not files_per_sample:
            message = "Fill in 'sample': the file names do not show which tubes belong together."
            findings.append(Finding("samples_needed", "warning", message))
        findings += self._join_findings(self.joined) if self.joined else []
        if not any("label" in (entry.clinical or ()) for entry in self.entries):
            findings.append(self._label_finding())
        message = (
            "Fill in 'subject' wherever several samples come from one person, or the estimate of accuracy "
            "will be too good."
        )
        if not all(entry.cells()["subject"] for entry in self.entries):
            findings.append(Finding("subjects_needed", "warning", message))
        incomplete = [sample for sample, files in files_per_sample.items() if files < len(self.panels)]
        if incomplete:
            message = f"These samples lack a tube, which training needs: {listing(incomplete)}."
            findings.append(Finding("missing_tube", "warning", message))
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            findings.append(Finding("file_left_out", "note", f"Left out {listing(names)}: {reason}"))
        return findings

    def _join_findings(self, joined: Joined) -> list[Finding]:
        message = (
            f"{len(joined.cells):,} samples were found in the clinical sheet by its column '{joined.key}'."
        )
        findings = [Finding("joined", "note", message)]
        names = [entry.sample or entry.file.stem for entry in self.entries if entry.clinical is None]
        if names:
            message = f"No one row of the clinical sheet matches {listing(dict.fromkeys(names))}. Fill them in by hand."
            findings.append(Finding("not_in_clinical_sheet", "warning", message))
        if joined.unused_rows:
            message = (
                f"No file was found for these rows of the clinical sheet: {listing(joined.unused_rows)}."
            )
            findings.append(Finding("clinical_row_without_file", "warning", message))
        return findings

    def _label_finding(self) -> Finding:
        label_of_sample = {entry.sample: entry.label for entry in self.entries if entry.label}
        if not label_of_sample:
            message = "Fill in 'label' with each sample's diagnosis or group. One row of a sample is enough."
            return Finding("labels_needed", "warning", message)
        sizes = Counter(label_of_sample.values())
        labels = listing(f"{label} ({count} samples)" for label, count in sizes.items())
        message = (
            f"Labels are the names of the subfolders: {labels}. Check that they are diagnoses or groups."
        )
        return Finding("labels_from_folders", "warning", message)

    def tables(self) -> list[Table]:
        files = Counter(entry.tube for entry in self.entries)
        panels = [[tube, files[tube], listing(markers)] for tube, markers in self.panels.items()]
        rows = [[entry.file.name, entry.sample, entry.tube, entry.label] for entry in self.entries]
        return [
            Table("panels", "Panels", ["tube", "files", "channels"], panels, brief=len(panels) > 1),
            Table("files", "Files", ["file", "sample", "tube", "label"], rows),
        ]

    @classmethod
    def check_file(
        cls, path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        another = f"Choose another {option('out')}."
        if Path(path).suffix.lower() != ".csv":
            message = f"The sheet is a CSV file, and {path} does not end in .csv. {another}"
            raise CytoruleError(message, code="invalid_file_name", parameter="out")
        if Path(path).exists():
            message = f"{path} exists, and may hold labels that you typed. {another}"
            raise CytoruleError(message, code="would_overwrite", parameter="out")
        super().check_file(path, inputs=inputs)

    @staticmethod
    def is_ours(path: Path) -> bool:
        """A draft is there to be edited, so none is ever replaced."""
        return False

    def content(self, path: Path) -> bytes:
        return self.csv(path.parent)

    def fields(self) -> dict[str, Any]:
        return {
            "files": [{"file": entry.file.name, **entry.cells()} for entry in self.entries],
            "panels": self.panels,
            "left_out": self.left_out,
            "attention": messages(self.findings()),
        }


def _path_from(folder: Path, file: Path) -> str:
    """Return a file's path as a sheet in `folder` gives it. It is relative, unless on another Windows drive."""
    folder = folder.resolve()
    file = file.parent.resolve() / file.name  # a link to a file keeps its own name
    if file.drive != folder.drive:
        return file.as_posix()
    return Path(os.path.relpath(file, folder)).as_posix()
