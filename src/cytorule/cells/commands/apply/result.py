"""What `cells apply` found in each file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.model import CellModel
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.labelled.events import cells_of
from cytorule.numerics.prevalence import Estimate
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import listing, percent

UNSEEN = "not detected (at most {})"
MOST_TOLD = 20  # files whose flags, or notes, are spelt out one by one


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
    flags: tuple[str, ...]  # reasons to distrust the decisions and estimates
    notes: tuple[str, ...]
    output: str | None = None  # the name of the copy
    score: Floats | None = field(default=None, repr=False)  # by event, when no copy was written
    keep: Mask | None = field(default=None, repr=False)

    @property
    def scored(self) -> int:
        return self.events - self.not_finite - self.outside_parent

    def summary(self) -> dict[str, Any]:
        """Return the file's entry in `--json`, which is also its row in summary.csv."""
        row: dict[str, Any] = {"file": self.name, "events": self.events, "kept": self.kept}
        row |= {
            "flags": list(self.flags),
            "not_finite": self.not_finite,
            "outside_parent": self.outside_parent,
        }
        for key, estimate, cells in (
            ("unwanted", self.before, self.scored),
            ("unwanted_kept", self.after, self.kept),
        ):
            row[f"{key}_cells"] = estimate and round(estimate.share * cells)
            for part in ("share", "lower", "upper"):
                row[f"{key}_{part}"] = estimate and getattr(estimate, part)
        return row | {"notes": list(self.notes), "output": self.output}


@dataclass(frozen=True)
class Applied(FolderResult):
    """A rule applied to files. Unwanted shares are adjusted counts, from the model's held-out error rates."""

    model: CellModel = field(repr=False)
    files: tuple[AppliedFile, ...]
    provenance: Provenance

    command: ClassVar[str] = "cells apply"
    outputs: ClassVar[Mapping[str, Recogniser]] = {"summary.csv": marked("^file,events,kept,")}

    def headline(self) -> str:
        events, kept = sum(file.events for file in self.files), sum(file.kept for file in self.files)
        first, count = self.files[0], len(self.files)
        share = f" ({percent(kept / events)})" if events else ""
        where = first.name if count == 1 else f"{count:,} files"
        text = f"Kept {kept:,} of {events:,} events{share} in {where} as {cells_of(self.model.keep, 'wanted cells')}."
        if flagged := sum(bool(file.flags) for file in self.files):
            which = "It is" if count == 1 else f"{flagged:,} of the files {'is' if flagged == 1 else 'are'}"
            return f"{text} {which} flagged: the rule's error rates may not hold there."
        if count == 1 and first.before and first.after:
            before = _share(first.before, UNSEEN)
            return f"{text} Unwanted cells: {before} before the sort, {_share(first.after)} after."
        if left := [file.after.upper for file in self.files if file.after]:
            return f"{text} No file's kept cells are estimated to be over {percent(max(left))} unwanted."
        return text

    def attention(self) -> list[str]:
        lines = []
        for kind in ("flags", "notes"):
            files: dict[str, list[str]] = {}
            for file in self.files:
                for text in getattr(file, kind):
                    files.setdefault(text, []).append(file.name)
            lines += [f"{listing(names, 4)}: {text}" for text, names in list(files.items())[:MOST_TOLD]]
            if len(files) > MOST_TOLD:
                lines.append(f"{len(files) - MOST_TOLD:,} more {kind} are in summary.csv.")
        return lines

    def tables(self) -> list[Table]:
        shares = Table(
            "files",
            "Files",
            ["File", "Events", "Kept", "Unwanted before", "Unwanted after", "Flagged"],
            [
                [
                    file.name,
                    file.events,
                    file.kept,
                    _share(file.before, UNSEEN),
                    _share(file.after),
                    "yes" * bool(file.flags),
                ]
                for file in self.files
            ],
            note="Estimates with 95% intervals. They hold only if each class looks as it did in training.",
            brief=True,
        )
        counts = Table(
            "counts",
            "Numbers of cells",
            ["File", "Not finite", "Outside parent", "Scored", "Unwanted", "Unwanted and kept", "Copy"],
            [
                [
                    *(file.name, file.not_finite, file.outside_parent, file.scored),
                    *(_cells(file.before, file.scored), _cells(file.after, file.kept), file.output),
                ]
                for file in self.files
            ],
            note="Unwanted cells are expected numbers. In a copy, a gate on keep selects the kept events.",
        )
        return [shares, counts]

    def contents(self) -> dict[str, bytes]:
        return {"summary.csv": csv_bytes(self.summary_rows())}

    def fields(self) -> dict[str, Any]:
        return {"cutoff": self.model.cutoff, "files": [file.summary() for file in self.files]}

    def summary_rows(self) -> list[list[Any]]:
        """Return the heading and rows of summary.csv."""
        entries = [file.summary() for file in self.files]
        rows = [
            [". ".join(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in entries
        ]
        return [list(entries[0]), *rows]


def _share(estimate: Estimate | None, unseen: str = "at most {}") -> str | None:
    if estimate is None:
        return None
    if estimate.lower == 0:
        return "unknown" if estimate.upper == 1 else unseen.format(percent(estimate.upper))
    return f"{percent(estimate.share)} ({percent(estimate.lower)} to {percent(estimate.upper)})"


def _cells(estimate: Estimate | None, cells: int) -> str | None:
    if estimate is None:
        return None
    lower, upper = math.floor(estimate.lower * cells), math.ceil(estimate.upper * cells)
    return f"{estimate.share * cells:,.0f} ({lower:,} to {upper:,})"
