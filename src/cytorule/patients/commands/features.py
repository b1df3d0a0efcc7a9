"""`patients features`: a row of numbers per sample, for a spreadsheet or another program."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort, Roster
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import command, option
from cytorule.findings import Finding, messages
from cytorule.io.outputs import csv_bytes, marked
from cytorule.io.sheets.choices import ColumnChoices
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients.design import Design
from cytorule.patients.measurements.choices import chosen_kinds
from cytorule.patients.measurements.features import PAPER_KINDS, SHARE_KINDS, in_tube
from cytorule.patients.measurements.files import (
    Reading,
    read_files,
    reading_findings,
    refuse_unread_files,
    sheet_name,
)
from cytorule.patients.measurements.measure import Measurements, inputs_of, join_tubes
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.measurements.tubes import settle_tubes
from cytorule.patients.model import Tube, channel_tables
from cytorule.preprocessing.compensation import Compensation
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
    notes: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients features"

    def headline(self) -> str:
        return f"{len(self.names):,} features for each of {len(self.values):,} samples."

    def findings(self) -> list[Finding]:
        return list(self.notes)

    def rows(self) -> list[list[Any]]:
        """Return the feature table, headings first."""
        roster = self.roster
        columns: dict[str, Sequence[Any]] = {"sample": roster.samples}
        if any(roster.labels):
            columns["label"] = roster.labels
        if roster.has_subjects or roster.subject_columns is not None:
            columns["subject"] = roster.subjects
        if roster.batches and any(roster.batches):
            columns["batch"] = roster.batches
        design = Design.of(roster)
        if set(design.batch_columns) - {
            "batch"
        }:  # so that a fit to the table allows for the same sites and days
            columns["batch"] = [f"batch {number + 1}" for number in design.batch_of]
        columns |= roster.covariates
        rows: list[list[Any]] = [[*columns, *self.names]]
        for row, values in enumerate(self.values.tolist()):
            rows.append([column[row] for column in columns.values()] + values)
        return rows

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
        return {"samples": len(self.values), "features": self.names, "attention": messages(self.notes)}


def features(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    covariates: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    scales_from: Any = None,
    channels: str | Sequence[str] | None = None,
    compensation: Compensation = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    gates: str | os.PathLike[str] | None = None,
    parent: str | None = None,
    client: Any = None,
) -> Features:
    """Return a row of features for each sample of a sheet.

    Parameters
    ----------
    source
        A sample sheet, as a path or a data frame. It needs no labels.
    columns, covariates
        What the sheet's columns are for, as for `fit`. Covariates are copied into the table.
    features
        Any of "mean", "sd", "quantiles" and "correlations". By default, the first two.
    scales_from
        Another sheet, whose files settle the channels and scales. Two tables can be compared only if they
        were made on the same scales.
    channels, compensation, transform, dataset, gates, parent
        How the events are read, as for `fit`.
    client
        A Dask client on which to read the files.
    """
    kinds = chosen_kinds(features or PAPER_KINDS)
    if "rare" in kinds:
        raise CytoruleError(
            "The rare features are measured against the controls, so in a table they would give the labels "
            f"away. Give the sheet itself to {command('patients fit')}, which measures them within each fold.",
            code="invalid_option",
            parameter="features",
        )
    if set(kinds) & set(SHARE_KINDS):
        raise CytoruleError(
            "Gates and clusters are learnt from a study's cells, so the columns of two tables would not match. "
            f"Give the sheet itself to {command('patients fit')}, which saves them in the model.",
            code="invalid_option",
            parameter="features",
        )
    reading = ReadingSettings(
        channels=channels,
        compensation=compensation,
        transform=transform,
        dataset=dataset,
        gates=gates,
        parent=parent,
    )
    choices = ColumnChoices(columns=columns, covariates=covariates)
    listed = _read_sheet(source, choices, "source")
    cohort = listed.in_order()
    scale_cohort = (
        cohort if scales_from is None else _read_sheet(scales_from, choices, "scales_from").in_order()
    )
    _refuse_missing_tubes(cohort, scale_cohort.tubes)
    settled = settle_tubes(scale_cohort, reading, client=client)
    readings = read_files(
        cohort, settled.tubes, kinds, settled.headers, parents=settled.parents, health=False, client=client
    )
    refuse_unread_files(cohort, readings)
    _refuse_empty_files(cohort, settled.tubes, readings)
    data = join_tubes(cohort, settled.tubes, kinds, readings, range(len(readings)))

    notes = [
        *cohort.notes,
        *settled.findings,
        *reading_findings(cohort.roster.samples, readings),
        *_constant_channels(data),
    ]
    if scales_from is None and _has_fitted_scales(data.tubes, transform):
        message = (
            f"The scales were fitted to these files. Use {option('scales_from')} to measure others on "
            "the same ones."
        )
        notes.append(Finding("scales_fitted", "note", message, parameter="scales_from"))
    settings = {
        "features": kinds,
        "scales_from": None if scales_from is None else scale_cohort.path,
        **vars(reading),
    }
    inputs = tuple(dict.fromkeys((*inputs_of(cohort, gates, compensation), *inputs_of(scale_cohort))))
    # The rows keep the sheet's order, so that the table can be set beside the sheet.
    row_of = {sample: row for row, sample in enumerate(data.roster.samples)}
    values = data.values[[row_of[sample] for sample in listed.roster.samples]]
    return Features(listed.roster, data.names, values, data.tubes, tuple(notes), Provenance(settings, inputs))


def _read_sheet(source: Any, choices: ColumnChoices, parameter: str) -> Cohort:
    cohort = read_cohort(source, labelled=False, choices=choices)
    if not isinstance(cohort, Cohort):
        message = "This is a feature table already. A sample sheet has a 'file' column."
        raise CytoruleError(message, code="sheet_needed", parameter=parameter)
    return cohort


def _refuse_missing_tubes(cohort: Cohort, tubes: Sequence[str]) -> None:
    problems = [
        f"sample {sample} has no tube {tube}."
        for sample in cohort.roster.samples
        for tube in tubes
        if (sample, tube) not in cohort.files
    ]
    refuse_all(problems, where=sheet_name(cohort), code="missing_tube", parameter="source")


def _refuse_empty_files(cohort: Cohort, tubes: Sequence[Tube], readings: Sequence[Sequence[Reading]]) -> None:
    problems = []
    for sample, row in zip(cohort.roster.samples, readings, strict=True):
        for tube, reading in zip(tubes, row, strict=True):
            events = reading.summary.events
            if events < 2:  # an SD needs two
                problems.append(f"sample {in_tube(sample, tube.name)} has {events} usable events, too few.")
    refuse_all(problems, where=sheet_name(cohort), code="too_few_events", parameter="source")


def _constant_channels(data: Measurements) -> list[Finding]:
    """Return one warning that names the files with a channel whose value never changes, if there are any."""
    constant = []
    for sample, row in zip(data.roster.samples, data.readings, strict=True):
        for tube, reading in zip(data.tubes, row, strict=True):
            spread = reading.summary.spread
            if spread.min() == 0:
                constant.append(f"{in_tube(tube.markers[np.argmin(spread)], tube.name)} of {sample}")
    if not constant:
        return []
    return [Finding("dead_channel", "warning", f"Every event has the same value in {listing(constant, 6)}.")]


def _has_fitted_scales(tubes: Sequence[Tube], transform: str) -> bool:
    """Say whether any scale has a parameter that was learnt from the files."""
    if ":" in transform:  # the user gave the parameter, as in arcsinh:150
        return False
    return any(not isinstance(scale, Linear | Log) for tube in tubes for scale in tube.preprocessing.scales)
