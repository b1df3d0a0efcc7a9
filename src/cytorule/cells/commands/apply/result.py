"""What `cells apply` found in each file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.model import CellModel
from cytorule.findings import Finding, messages
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.labelled.events import cells_of
from cytorule.numerics.prevalence import Estimate
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import listing, percent

SUMMARY = "summary.csv"
MOST_LISTED = 20  # different flags, and likewise notes, that are spelt out above the tables


@dataclass(frozen=True)
class AppliedFile:
    """One file's events. Those that are not finite or lie outside the parent gate are never kept."""

    name: str
    events: int
    kept: int
    not_finite: int
    outside_parent: int
    before: Estimate | None  # the unwanted share of the scored events
    after: Estimate | None  # the unwanted share of the kept events
    histogram: Ints = field(repr=False)  # of scores, on the bins of `model.reference`
    findings: tuple[Finding, ...]  # each message is a clause about the file, without its name
    output: str | None = None  # the name of the copy
    score: Floats | None = field(default=None, repr=False)  # by event, when no copy was written
    keep: Mask | None = field(default=None, repr=False)

    @property
    def scored(self) -> int:
        """The number of finite events in the parent gate."""
        return self.events - self.not_finite - self.outside_parent

    @property
    def flags(self) -> tuple[str, ...]:
        """The reasons to distrust the decisions and estimates."""
        return tuple(messages(self.findings, "flag"))

    @property
    def notes(self) -> tuple[str, ...]:
        """What else there is to know about the file."""
        return tuple(messages(self.findings, "warning", "note"))

    def row(self) -> dict[str, Any]:
        """Return the file's row in summary.csv, by heading."""
        return {
            "file": self.name,
            "events": self.events,
            "kept": self.kept,
            "flags": list(self.flags),
            "not_finite": self.not_finite,
            "outside_parent": self.outside_parent,
            **_estimate_fields("unwanted", self.before, self.scored),
            **_estimate_fields("unwanted_kept", self.after, self.kept),
            "notes": list(self.notes),
            "output": self.output,
        }

    def summary(self) -> dict[str, Any]:
        """Return the file's entry in the JSON result."""
        return self.row() | {"findings": [finding.summary() for finding in self.findings]}


def _estimate_fields(prefix: str, estimate: Estimate | None, cells: int) -> dict[str, float | None]:
    names = [f"{prefix}_{part}" for part in ("cells", "share", "lower", "upper")]
    if estimate is None:
        return dict.fromkeys(names)
    values = round(estimate.share * cells), estimate.share, estimate.lower, estimate.upper
    return dict(zip(names, values, strict=True))


@dataclass(frozen=True)
class Applied(FolderResult):
    """A rule applied to files. Unwanted shares are adjusted counts, from the model's held-out error rates."""

    model: CellModel = field(repr=False)
    files: tuple[AppliedFile, ...]
    provenance: Provenance

    command: ClassVar[str] = "cells apply"
    outputs: ClassVar[Mapping[str, Recogniser]] = {SUMMARY: marked("^file,events,kept,")}

    def headline(self) -> str:
        events = sum(file.events for file in self.files)
        kept = sum(file.kept for file in self.files)
        share = f" ({percent(kept / events)})" if events else ""
        where = self.files[0].name if len(self.files) == 1 else f"{len(self.files):,} files"
        wanted = cells_of(self.model.keep, "wanted cells")
        return f"Kept {kept:,} of {events:,} events{share} in {where} as {wanted}. {self._verdict()}".rstrip()

    def _verdict(self) -> str:
        """Return the headline's second sentence, which gives no estimate if any file is flagged."""
        flagged = sum(1 for file in self.files if file.flags)
        consequence = "the rule's error rates may not hold there"
        if flagged and len(self.files) == 1:
            return f"It is flagged: {consequence}."
        if flagged:
            return f"{flagged:,} of the files {'is' if flagged == 1 else 'are'} flagged: {consequence}."
        first = self.files[0]
        if len(self.files) == 1 and first.before and first.after:
            return (
                f"Unwanted cells: {_share_before(first.before)} before the sort, {_share(first.after)} after."
            )
        upper_limits = [file.after.upper for file in self.files if file.after]
        if upper_limits:
            return f"No file's kept cells are estimated to be over {percent(max(upper_limits))} unwanted."
        return ""

    def findings(self) -> list[Finding]:
        """Return the flags and then the notes, each once for all the files that have it."""
        found = [finding for file in self.files for finding in file.findings]
        flags = [finding for finding in found if finding.severity == "flag"]
        notes = [finding for finding in found if finding.severity != "flag"]
        return _merged(flags, "flags") + _merged(notes, "notes")

    def tables(self) -> list[Table]:
        shares, counts = [], []
        for file in self.files:
            before, after = _share_before(file.before), _share(file.after)
            shares.append([file.name, file.events, file.kept, before, after, "yes" if file.flags else ""])
            before, after = _cells(file.before, file.scored), _cells(file.after, file.kept)
            counts.append(
                [file.name, file.not_finite, file.outside_parent, file.scored, before, after, file.output]
            )
        return [
            Table(
                "files",
                "Files",
                ["File", "Events", "Kept", "Unwanted before", "Unwanted after", "Flagged"],
                shares,
                note="Estimates with 95% intervals. They hold only if each class looks as it did in training.",
                brief=True,
            ),
            Table(
                "counts",
                "Numbers of cells",
                ["File", "Not finite", "Outside parent", "Scored", "Unwanted", "Unwanted and kept", "Copy"],
                counts,
                note="Unwanted cells are expected numbers. In a copy, a gate on keep selects the kept events.",
            ),
        ]

    def contents(self) -> dict[str, bytes]:
        return {SUMMARY: csv_bytes(self.summary_rows())}

    def fields(self) -> dict[str, Any]:
        return {"cutoff": self.model.cutoff, "files": [file.summary() for file in self.files]}

    def summary_rows(self) -> list[list[Any]]:
        """Return the heading and rows of summary.csv."""
        rows = [
            file.row() | {"flags": ". ".join(file.flags), "notes": ". ".join(file.notes)}
            for file in self.files
        ]
        return [list(rows[0]), *(list(row.values()) for row in rows)]


def _merged(findings: list[Finding], kind: str) -> list[Finding]:
    """Return one finding for each different message, starting with the names of the files that share it."""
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
    message = f"{len(merged) - MOST_LISTED:,} more {kind} are in {SUMMARY}."
    return [*merged[:MOST_LISTED], Finding("more_findings", merged[MOST_LISTED].severity, message)]


def _share(estimate: Estimate | None) -> str | None:
    if estimate is None:
        return None
    if estimate.lower > 0:
        return f"{percent(estimate.share)} ({percent(estimate.lower)} to {percent(estimate.upper)})"
    return "unknown" if estimate.upper == 1 else f"at most {percent(estimate.upper)}"


def _share_before(estimate: Estimate | None) -> str | None:
    """Before the sort, an interval that starts at 0% also answers whether unwanted cells were detected."""
    if estimate is not None and estimate.lower == 0 and estimate.upper < 1:
        return f"not detected ({_share(estimate)})"
    return _share(estimate)


def _cells(estimate: Estimate | None, cells: int) -> str | None:
    if estimate is None:
        return None
    lower, upper = math.floor(estimate.lower * cells), math.ceil(estimate.upper * cells)
    return f"{estimate.share * cells:,.0f} ({lower:,} to {upper:,})"
