"""Read a sheet's files one by one, and keep only a summary of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import structs

from cytorule import parallel
from cytorule.data.cohort import Cohort
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError, refuse_all
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.io.events import read
from cytorule.patients.measurements.features import SHARE_KINDS
from cytorule.patients.measurements.shares.pool import POOLED_CELLS
from cytorule.patients.measurements.summaries import Summary, summarise
from cytorule.patients.model import Tube
from cytorule.qc.instrument_settings import compare_settings
from cytorule.wording import listing


@dataclass(frozen=True, eq=False)
class Reading:
    """One file's summary, or the `refusal` that prevented it.

    `flags` and `notes` say how the file's instrument settings differ from those in training.
    """

    summary: Summary
    refusal: Finding | None = None
    file: Path | None = None
    parent: Population | None = None  # the gate that was applied to it
    date: str = ""
    instrument: str = ""
    flags: Sequence[Finding] = ()
    notes: Sequence[Finding] = ()

    @property
    def problem(self) -> str:
        """The refusal's message, or "" if the file was read."""
        return "" if self.refusal is None else self.refusal.message


def read_files(
    cohort: Cohort,
    tubes: Sequence[Tube],
    kinds: tuple[str, ...],
    headers: Mapping[Path, Sample],
    *,
    health: bool = True,
    parents: Mapping[Path, Population] | None = None,
    client: Any = None,
) -> list[list[Reading]]:
    """Return readings, as samples by tubes. A file that is absent or unusable gives one with its refusal.

    `headers` are those of files that have been opened already. `health` says whether to check the channels.
    `parents` are the gates of those training files that have their own.
    """
    items: list[tuple[Sample | Path | None, Tube]] = []
    for sample, tube in product(cohort.roster.samples, tubes):
        path = cohort.files.get((sample, tube.name))
        own = structs.replace(tube, parent=parents[path]) if parents and path and path in parents else tube
        items.append((None if path is None else headers.get(path, path), own))
    learns_atlas = bool(set(kinds) & set(SHARE_KINDS)) and tubes[0].atlas is None
    cells = math.ceil(POOLED_CELLS / len(cohort.roster.samples)) if learns_atlas else 0
    task = partial(_read_file, kinds=kinds, health=health, cells=cells)
    readings = parallel.run(task, items, client=client, label="Reading files")
    return [readings[start : start + len(tubes)] for start in range(0, len(readings), len(tubes))]


def _read_file(
    item: tuple[Sample | Path | None, Tube], kinds: tuple[str, ...], health: bool, cells: int
) -> Reading:
    source, tube = item
    if source is None:
        refusal = Finding("missing_tube", "error", "the sheet lists no file for this tube")
        return Reading(Summary(events=0), refusal)
    try:
        sample = read(source, dataset=tube.preprocessing.dataset)
        summary = summarise(sample, tube, kinds, health=health, cells=cells)
    except (CytoruleError, OSError) as error:
        return Reading(Summary(events=0), refusal_of(source, error))
    changes = compare_settings(tube.preprocessing, sample)
    return Reading(
        summary,
        file=source.path if isinstance(source, Sample) else source,
        parent=tube.parent,
        date=sample.keywords.get("$DATE", ""),
        instrument=sample.instrument,
        flags=[change for change in changes if change.severity == "flag"],
        notes=[change for change in changes if change.severity == "note"],
    )


def refusal_of(file: Sample | Path, error: CytoruleError | OSError) -> Finding:
    """Return an error in reading one file as a finding, so that the other files can still be read."""
    if isinstance(error, CytoruleError):
        return error.finding()
    message = f"{file.name} cannot be read: {error.strerror}."
    return Finding("unreadable_file", "error", message, sample=file.name)


def refuse_unread_files(cohort: Cohort, readings: Sequence[Sequence[Reading]]) -> None:
    """Raise one refusal that lists every file that could not be read, if there is any."""
    problems = [reading.problem for row in readings for reading in row if reading.problem]
    refuse_all(problems, where=sheet_name(cohort), code="unusable_files", parameter="source")


def sheet_name(cohort: Cohort) -> str:
    """Return what a message calls the sample sheet."""
    return cohort.path.name if cohort.path else "The sample sheet"


def reading_findings(samples: Sequence[str], readings: Sequence[Sequence[Reading]]) -> list[Finding]:
    """Return what a user should know about the files of these samples, summed up over all of them."""
    lost_events: dict[str, int] = {}
    flags: dict[str, list[Finding]] = {}
    for sample, row in zip(samples, readings, strict=True):
        if lost := sum(reading.summary.not_finite for reading in row):
            lost_events[sample] = lost
        if own_flags := [flag for reading in row for flag in reading.flags]:
            flags[sample] = own_flags
    findings = []
    if lost_events:
        message = (
            f"Left out {sum(lost_events.values()):,} events with a missing or infinite value, "
            f"in {listing(lost_events, 6)}."
        )
        findings.append(Finding("not_finite", "warning", message))
    if flags:
        first_sample = next(iter(flags))
        first = flags[first_sample][0]
        message = f"The settings of {listing(flags, 6)} differ from the others'. First: {first.message}"
        findings.append(Finding(first.code, "warning", message, sample=first_sample, channel=first.channel))
    return findings
