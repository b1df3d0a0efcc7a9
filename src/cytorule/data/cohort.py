"""A study's samples: who they are from, and either their files or features that are already computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.names import natural_order
from cytorule.data.roles import is_place
from cytorule.findings import Finding

# The headings under which the date and the instrument that the files declare join the technical covariates.
FILE_DATE = "files' date"
FILE_INSTRUMENT = "files' instrument"

Covariate = tuple[float | str | None, ...]  # by sample: all amounts or all categories, with None if not known


@dataclass(frozen=True, eq=False)
class Roster:
    """Who the samples are. Every column has one entry per sample, in the order they were first listed.

    Attributes
    ----------
    samples
        The samples' names.
    labels
        Each sample's class, or "" where none is needed. The label also gives a sample its role in an analysis:
        it is a case if it has the label that the user names as positive, and otherwise a control.
    subjects
        The person or animal. A sample for which none was given is its own subject, under its own name.
    batches
        The group in which each sample was stained or run, or None if the study records no batches. It is empty
        if the user said that there are none.
    technical_covariates
        How each sample was run (date, site, instrument, operator, event count), by the column's heading.
        They are checked for a link with the label. No model learns from them.
    covariates
        What else is known of each subject (age, sex), by the column's heading. No model learns from them either.
    subject_columns
        The headings that gave the subjects. It is empty if the user said that nobody gave two samples, and None
        if nothing was said.
    """

    samples: tuple[str, ...]
    labels: tuple[str, ...]
    subjects: tuple[str, ...]
    batches: tuple[str, ...] | None = None
    technical_covariates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    subject_columns: tuple[str, ...] | None = None

    @property
    def has_subjects(self) -> bool:
        """Whether subjects were given. If not, every sample counts as a subject of its own."""
        return self.subjects != self.samples

    def subject_numbers(self) -> Ints:
        """Return each sample's subject as a number from 0, in order of first appearance."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(name, len(numbers)) for name in self.subjects], np.int64)

    def places(self) -> list[str]:
        """Return where each sample was run, such as "batch 2, site Leeds", or "" if the sheet does not say."""
        columns = self.places_by_column()
        return [", ".join(own[row] for own in columns if own[row]) for row in range(len(self.samples))]

    def places_by_column(self) -> list[list[str]]:
        """Return `places` as each column of batches, sites or instruments gives them by itself."""
        columns = {"batch": self.batches} if self.batches else {}
        columns |= {heading: own for heading, own in self.technical_covariates.items() if is_place(heading)}
        return [[cell and f"{heading} {cell}" for cell in own] for heading, own in columns.items()]

    def rows_by_name(self) -> list[int]:
        """Return the rows in the order of the samples' names."""
        return sorted(range(len(self.samples)), key=lambda row: natural_order(self.samples[row]))

    def take(self, rows: Sequence[int]) -> "Roster":
        """Return the roster of the samples at `rows`."""

        def taken(column: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(column[row] for row in rows)

        return Roster(
            taken(self.samples),
            taken(self.labels),
            taken(self.subjects),
            self.batches and taken(self.batches),
            {heading: taken(column) for heading, column in self.technical_covariates.items()},
            {heading: taken(column) for heading, column in self.covariates.items()},
            self.subject_columns,
        )


@dataclass(frozen=True, eq=False)
class Cohort:
    """Samples with their files, as a checked sample sheet gives them.

    Attributes
    ----------
    roster
        Who the samples are.
    tubes
        The tubes' names, or ("",) for a sheet without a tube column.
    files
        The path of each sample's tubes, by sample and tube. Only for prediction may a tube be absent.
    path
        The sheet's file, or None if it was a frame.
    notes
        How the sheet's columns were understood.
    """

    roster: Roster
    tubes: tuple[str, ...]
    files: Mapping[tuple[str, str], Path]
    path: Path | None = None
    notes: tuple[Finding, ...] = ()

    def in_order(self) -> "Cohort":
        """Return this cohort with its samples and tubes sorted, so that the sheet's order changes no result."""
        roster = self.roster.take(self.roster.rows_by_name())
        tubes = tuple(sorted(self.tubes, key=natural_order))
        keys = [(sample, tube) for sample in roster.samples for tube in tubes if (sample, tube) in self.files]
        return replace(self, roster=roster, tubes=tubes, files={key: self.files[key] for key in keys})

    def subjects_by_file(self) -> dict[Path, str]:
        """Return the subject of each file, by its resolved path."""
        subjects = dict(zip(self.roster.samples, self.roster.subjects, strict=True))
        return {path.resolve(): subjects[sample] for (sample, _), path in self.files.items()}


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Samples with a row of numbers each, as a checked feature table gives them.

    Attributes
    ----------
    roster
        Who the samples are.
    names
        The features' headings.
    values
        Samples by features, with NaN for a missing value.
    path
        The table's file, or None if it was a frame.
    notes
        How the table's columns were understood, and which were left out.
    unread
        By feature and row, the text of each cell that became NaN although it was not empty, such as '<LOD'.
    """

    roster: Roster
    names: tuple[str, ...]
    values: Floats
    path: Path | None = None
    notes: tuple[Finding, ...] = ()
    unread: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    def in_order(self) -> "FeatureTable":
        """Return a training table with its rows and columns sorted, so that their order changes no result."""
        rows = self.roster.rows_by_name()
        columns = sorted(range(len(self.names)), key=lambda column: natural_order(self.names[column]))
        names = tuple(self.names[column] for column in columns)
        values = self.values[np.ix_(rows, columns)]
        return replace(self, roster=self.roster.take(rows), names=names, values=values, unread={})
