"""What `cells apply` found in each file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.apply import wording
from cytorule.cells.model import CellModel
from cytorule.findings import Finding, messages
from cytorule.io.batch import said_once
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.labelled.events import cells_of
from cytorule.numerics.mixtures.detection import DetectionLimits
from cytorule.numerics.mixtures.prevalence import Estimate
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import percent

SUMMARY = "summary.csv"
SHOW_LIMITS_BELOW = 0.01  # the command prints the limits of detection if a share may be lower
UNSEEN = "Unwanted cells that have lost most of what sets them apart cannot be seen, and are not counted."


@dataclass(frozen=True)
class AppliedFile:
    """One file's events. Those that are not finite or lie outside the parent gate are never kept."""

    name: str
    events: int
    kept: int
    not_finite: int
    outside_parent: int
    left_out: int  # of the estimates, as debris or in unstable flow, although they get a decision
    left_out_kept: int
    before: Estimate | None  # the unwanted share of the scored events
    after: Estimate | None  # the unwanted share of the kept events
    limits: DetectionLimits | None  # for the rarer side, as shares of the scored events
    events_needed: int | None  # scored events, to detect the rarer side at the stated sensitivity
    histogram: Ints = field(repr=False)  # of scores, on the bins of `model.reference`
    findings: tuple[Finding, ...]  # each message is a clause about the file, without its name
    output: str | None = None  # the name of the copy
    # Scaled events to plot, sampled so that uncommon scores still show.
    dots: Floats | None = field(default=None, repr=False)
    score: Floats | None = field(default=None, repr=False)  # by event, when no copy was written
    keep: Mask | None = field(default=None, repr=False)

    @property
    def scored(self) -> int:
        """The number of finite events in the parent gate on which the estimates rest."""
        return self.events - self.not_finite - self.outside_parent - self.left_out

    @property
    def scored_kept(self) -> int:
        """The number of those that are kept."""
        return self.kept - self.left_out_kept

    @property
    def wanted_is_rare(self) -> bool:
        """Whether the wanted cells are the rarer side, going by the estimate or else by the share kept."""
        return self.before.share > 0.5 if self.before else 2 * self.scored_kept < self.scored

    @property
    def rare(self) -> Estimate | None:
        """The rarer side's share of the scored events."""
        return self.before.complement() if self.before and self.wanted_is_rare else self.before

    @property
    def detected(self) -> bool | None:
        """Whether the rarer side is detected. A flagged file cannot show that it is absent."""
        if self.rare is None or (self.flags and self.rare.lower == 0):
            return None
        return self.rare.lower > 0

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
        limits = self.limits or DetectionLimits(None, None, None)
        return {
            "file": self.name,
            "events": self.events,
            "kept": self.kept,
            "flags": list(self.flags),
            "not_finite": self.not_finite,
            "outside_parent": self.outside_parent,
            "left_out": self.left_out,
            **_estimate_fields("unwanted", self.before, self.scored),
            **_estimate_fields("unwanted_kept", self.after, self.scored_kept),
            "rare": "wanted" if self.wanted_is_rare else "unwanted",
            **_estimate_fields("rare", self.rare, self.scored),
            "detected": self.detected,
            "blank_limit": limits.blank,
            "detection_limit": limits.detection,
            "quantification_limit": limits.quantification,
            "events_needed": self.events_needed,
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
    """A rule applied to files. Shares are of the events in the parent gate, and allow for the rule's errors."""

    model: CellModel = field(repr=False)
    files: tuple[AppliedFile, ...]
    sensitivity: float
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
        """Return the rest of the headline, which gives no estimate if any file is flagged."""
        flagged = sum(1 for file in self.files if file.flags)
        consequence = "the rule's error rates may not hold there"
        if flagged and len(self.files) == 1:
            return f"It is flagged: {consequence}."
        if flagged:
            return f"{flagged:,} of the files {'is' if flagged == 1 else 'are'} flagged: {consequence}."
        if len(self.files) > 1:
            return self._across_files()
        (file,) = self.files
        if file.rare is None:
            return ""
        whole = "all events" if self.model.parent is None else f"the gate {self.model.parent.name}"
        amount = wording.amount(file.rare, file.limits, file.scored, whole)
        sentences = [f"Cells like the {self._side(file.wanted_is_rare)} of training: {amount}."]
        if file.after:
            which = f"Cells like the {self._side(False)} of training" if file.wanted_is_rare else "Such cells"
            sentences.append(f"{which} among those kept: {wording.share(file.after)}.")
        if file.after or not file.wanted_is_rare:
            sentences.append(UNSEEN)
        return " ".join(sentences)

    def _across_files(self) -> str:
        rare = [file.rare for file in self.files if file.rare]
        sides = {file.wanted_is_rare for file in self.files}
        if len(rare) < len(self.files) or len(sides) > 1:
            return ""
        wanted_is_rare = sides.pop()
        found = [estimate.share for estimate in rare if estimate.lower > 0]
        start = f"Cells like the {self._side(wanted_is_rare)} of training are detected in"
        if found:
            span = " to ".join(dict.fromkeys(map(percent, (min(found), max(found)))))
            sentence = f"{start} {len(found):,} of them, at {span}."
        else:
            sentence = f"{start} none of them."
        return sentence if wanted_is_rare else f"{sentence} {UNSEEN}"

    def _side(self, wanted: bool) -> str:
        names = [name for name in self.model.classes if (name in self.model.keep) == wanted]
        return cells_of(names, "wanted cells" if wanted else "unwanted cells")

    def findings(self) -> list[Finding]:
        """Return the flags and then the notes, each once for all the files that have it."""
        return said_once([finding for file in self.files for finding in file.findings], SUMMARY)

    def tables(self) -> list[Table]:
        return [self._shares_table(), self._limits_table(), self._counts_table()]

    def _shares_table(self) -> Table:
        rows = [
            [
                file.name,
                file.events,
                file.kept,
                self._side(file.wanted_is_rare),
                f"not detected ({wording.share(file.rare)})"
                if file.detected is False
                else wording.share(file.rare),
                wording.share(file.after),
                "yes" if file.flags else "",
            ]
            for file in self.files
        ]
        share = "Their share" if self.model.parent is None else f"Share of {self.model.parent.name}"
        columns = ["File", "Events", "Kept", "Rarer cells", share, "Unwanted among kept", "Flagged"]
        note = f"Estimates with 95% intervals, which allow for the rule's errors and for how samples differ. {UNSEEN}"
        if any(file.flags for file in self.files):
            note += " A flagged file's estimates may be far off."
        return Table("files", "Files", columns, rows, note=note, brief=True)

    def _limits_table(self) -> Table:
        rows = []
        for file in self.files:
            limits = file.limits or DetectionLimits(None, None, None)
            needed = "out of reach" if file.limits and not file.events_needed else file.events_needed
            cells = wording.cells(file.rare, file.scored)
            rows.append([file.name, cells, limits.blank, limits.detection, limits.quantification, needed])
        shares = ["Limit of blank", "Of detection", "Of quantification"]
        note = (
            "A share at the limit of detection is found 95 times in 100, and one at the limit of quantification "
            "has a CV of 20%. They also take at least 20 and 50 cells."
        )
        if any(file.limits and not file.events_needed for file in self.files):
            note += (
                " Out of reach means that the background forbids it, however many events are recorded: fit the "
                "rule on more cells of the common class, or add markers."
            )
        columns = ["File", "Rarer cells", *shares, f"Events to detect {percent(self.sensitivity)}"]
        # The limits matter to a reader who looks for rare cells, which is when a share is small or not found.
        brief = any(file.limits and file.rare and file.rare.lower < SHOW_LIMITS_BELOW for file in self.files)
        formats = dict.fromkeys(shares, percent) | {columns[-1]: "{:,}".format}
        return Table("limits", "Limits of detection", columns, rows, formats, note=note, brief=brief)

    def _counts_table(self) -> Table:
        rows = []
        for file in self.files:
            before, after = (
                wording.cells(file.before, file.scored),
                wording.cells(file.after, file.scored_kept),
            )
            rows.append(
                [
                    file.name,
                    file.not_finite,
                    file.outside_parent,
                    file.left_out,
                    file.scored,
                    before,
                    after,
                    file.output,
                ]
            )
        columns = [
            "File",
            "Not finite",
            "Outside parent",
            "Left out",
            "Scored",
            "Unwanted",
            "Unwanted and kept",
            "Copy",
        ]
        note = "Unwanted cells are expected numbers. In a copy, a gate on keep selects the kept events."
        return Table("counts", "Numbers of cells", columns, rows, note=note)

    def contents(self) -> dict[str, bytes]:
        return {SUMMARY: csv_bytes(self.summary_rows())}

    def fields(self) -> dict[str, Any]:
        files = [file.summary() for file in self.files]
        return {"cutoff": self.model.cutoff, "sensitivity": self.sensitivity, "files": files}

    def summary_rows(self) -> list[list[Any]]:
        """Return the heading and rows of summary.csv."""
        rows = [
            file.row() | {"flags": ". ".join(file.flags), "notes": ". ".join(file.notes)}
            for file in self.files
        ]
        return [list(rows[0]), *(list(row.values()) for row in rows)]
