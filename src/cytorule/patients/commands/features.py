"""`patients features`: a row of numbers per sample, for a spreadsheet or another program."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort, Roster
from cytorule.errors import CytoruleError, refuse_all
from cytorule.io.outputs import csv_bytes, marked
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.measurements.features import PAPER_KINDS, checked_kinds, in_tube
from cytorule.patients.measurements.files import learn_tubes, read_files, sheet_name
from cytorule.patients.measurements.measure import gather, inputs_of, reading_notes, refuse_problems
from cytorule.patients.model import Tube, channel_tables
from cytorule.preprocessing.scales import Linear, Log
from cytorule.result import FileResult, Provenance, Table
from cytorule.wording import listing


@dataclass(frozen=True, eq=False, repr=False)
class Features(FileResult):
    """`values` holds the samples of `roster` by `names`, on compensated and scaled events."""

    roster: Roster
    names: tuple[str, ...]
    values: Floats
    tubes: tuple[Tube, ...]
    notes: tuple[str, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients features"

    def headline(self) -> str:
        return f"{len(self.names):,} features for each of {len(self.values):,} samples."

    def attention(self) -> list[str]:
        return list(self.notes)

    def rows(self) -> list[list[Any]]:
        """Return the feature table, headings first."""
        roster = self.roster
        subjects = roster.subjects if roster.subjects != roster.samples else ()
        known = {
            "sample": roster.samples,
            "label": roster.labels,
            "subject": subjects,
            "batch": roster.batches,
        }
        columns = {name: cells for name, cells in known.items() if cells and any(cells)}
        body = zip(*columns.values(), self.values.tolist(), strict=True)
        return [[*columns, *self.names], *([*who, *values] for *who, values in body)]

    def tables(self) -> list[Table]:
        headings, *rows = self.rows()
        return [Table("features", "Features", headings, rows), *channel_tables(self.tubes)]

    @staticmethod
    def is_ours(path: Path) -> bool:
        """A feature table starts with `sample`, has no `file` column, and ends with a feature."""
        return marked(r"^sample,(?!(.*,)?file).*_(mean|sd|q\d+|cor)\n")(path)

    def content(self, path: Path) -> bytes:
        return csv_bytes(self.rows())

    def fields(self) -> dict[str, Any]:
        return {"samples": len(self.values), "features": self.names, "attention": self.attention()}


def features(
    source: Any,
    *,
    features: str | Sequence[str] | None = None,
    scales_from: Any = None,
    client: Any = None,
    **reading: Any,
) -> Features:
    """Return any of mean, sd (the default pair), quantiles and correlations for each sample of a sheet.

    Labels are optional. Channels and scales are settled on the sheet `scales_from` if given, so that two
    tables can be compared. `reading` holds `channels`, `compensation`, `transform`, `dataset`, `gates`
    and `parent`, as on the command line.
    """
    kinds = checked_kinds(features or PAPER_KINDS)
    if "rare" in kinds:
        raise CytoruleError(
            "The rare features are measured against the controls, so in a table they would give the labels "
            "away. Give the sheet itself to 'patients fit', which measures them within each fold."
        )
    cohort = _sheet(source)
    standard = cohort if scales_from is None else _sheet(scales_from)
    gaps = [(s, t) for s in cohort.roster.samples for t in standard.tubes if (s, t) not in cohort.files]
    refuse_all([f"sample {sample} has no tube {tube}." for sample, tube in gaps], where=sheet_name(cohort))
    tubes, opened, doubts = learn_tubes(standard, client=client, **reading)
    readings = read_files(cohort, tubes, kinds, opened, health=False, client=client)
    refuse_problems(cohort, readings)
    flat, empty = [], []
    for sample, row in zip(cohort.roster.samples, readings, strict=True):
        for tube, summary in zip(tubes, (reading.summary for reading in row), strict=True):
            if summary.events < 2:
                empty.append(
                    f"sample {in_tube(sample, tube.name)} has {summary.events} usable events, too few."
                )
            elif not summary.spread.all():
                flat.append(f"{in_tube(tube.markers[np.argmin(summary.spread)], tube.name)} of {sample}")
    refuse_all(empty, where=sheet_name(cohort))
    data = gather(cohort, tubes, kinds, readings, range(len(readings)))
    notes = [*cohort.notes, *doubts, *reading_notes(data)]
    notes += [f"Every event has the same value in {listing(flat, 6)}."] * bool(flat)
    learnt = any(not isinstance(scale, Linear | Log) for tube in tubes for scale in tube.preprocessing.scales)
    if learnt and scales_from is None and ":" not in reading.get("transform", "auto"):
        notes.append(
            "The scales were fitted to these files. Use --scales-from to measure others on the same ones."
        )
    settings = {"features": kinds, "scales_from": None if scales_from is None else standard.path, **reading}
    inputs = tuple(dict.fromkeys((*inputs_of(cohort, *reading.values()), *inputs_of(standard))))
    return Features(
        data.roster,
        data.names,
        data.values,
        tubes,
        tuple(notes),
        Provenance(settings, inputs),
    )


def _sheet(source: Any) -> Cohort:
    cohort = read_cohort(source, labelled=False)
    if not isinstance(cohort, Cohort):
        raise CytoruleError("This is a feature table already. A sample sheet has a 'file' column.")
    return cohort
