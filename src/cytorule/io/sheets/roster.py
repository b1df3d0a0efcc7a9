"""Read from a sample sheet or feature table who its samples are: labels, subjects, batches and covariates."""

from collections.abc import Sequence
from dataclasses import replace

from cytorule.data.cohort import Covariate, Roster
from cytorule.data.column_kinds import is_covariate
from cytorule.data.names import MISSING, UNLABELLED, label_key, merged, repeats, text, words
from cytorule.data.roles import role_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.sheets.choices import ColumnsByRole, Layout
from cytorule.io.sheets.covariates import read_covariate
from cytorule.io.sheets.subjects import (
    MOST_NAMES_RATIO,
    first_filled,
    may_name_subjects,
    named_as_repeats,
    names_people,
    subjects_needed,
    subjects_of,
)
from cytorule.io.tables.grid import Grid
from cytorule.wording import joined, listing

SUMMARIES = {
    "total",
    "sum",
    "mean",
    "average",
    "median",
    "sd",
}  # rows that FlowJo and people put under a table


def _first_summary_row(grid: Grid, columns: ColumnsByRole) -> int:
    """Return the row at which the summaries under a feature table start, or the number of rows if it has none."""
    start = len(grid.lines)
    if columns["file"]:
        return start
    naming_columns = [grid.columns[columns[role][0]] for role in ("sample", "label") if columns[role]]
    for row in reversed(range(len(grid.lines))):
        names = {label_key(text(cells[row])) for cells in naming_columns} - {""}
        if not names or not names <= SUMMARIES:
            break
        if names != {"sd"}:  # with no other summary above it, that may be someone's initials
            start = row
    return start


class Sheet:
    """A sample sheet or feature table while it is being read.

    Attributes
    ----------
    grid
        The cells, without any summary rows.
    layout, columns
        What each column is for, and its `by_role`.
    labelled
        Whether it is for training, so that every label, tube and number is needed.
    samples, rows
        The sample of each row, and the rows of each sample.
    problems
        Every fault met so far, so that one refusal can list them all.
    notes
        How the columns were understood.
    question
        The refusal to raise if there are no problems, because subjects seem to be repeated and were not given.
    unused
        The indices of the columns that nothing has read yet.
    """

    def __init__(self, grid: Grid, layout: Layout, *, labelled: bool):
        self.layout, self.columns, self.labelled = layout, layout.by_role, labelled
        self.question: CytoruleError | None = None
        self._subject_columns: tuple[str, ...] | None = () if "subject" in layout.named_roles else None
        self.problems: list[str] = []
        self.notes: list[Finding] = []
        self.unused = set(range(len(grid.headings))) - set(layout.ignored)

        end = _first_summary_row(grid, self.columns)
        if not end:
            raise CytoruleError(
                f"{grid.name} has headings but no samples. Add a row for each.", code="no_samples"
            )
        self.grid = replace(grid, columns=[cells[:end] for cells in grid.columns], lines=grid.lines[:end])
        for row in range(end, len(grid.lines)):
            self.note("summary_row", f"Left out {grid.where(row)}, a summary.")

        self.samples = self.read("sample")
        self.rows: dict[str, list[int]] = {}
        for row, sample in enumerate(self.samples):
            if sample:
                self.rows.setdefault(sample, []).append(row)
            else:
                self.problems.append(f"{grid.where(row)} has no sample name. Fill it in, or delete the row.")

    def note(self, code: str, message: str) -> None:
        self.notes.append(Finding(code, "note", message))

    def read(self, role: str) -> list[str]:
        """Return the preferred column of a role, by row, and mark it as used. An absent column reads as empty."""
        if not self.columns[role]:
            return [""] * len(self.grid.lines)
        column = self.columns[role][0]
        self.unused.discard(column)
        blank = {"sample": (), "label": UNLABELLED}.get(role, MISSING)  # a sample's NA may be initials
        cells: list[str] = merged(self.grid.columns[column], blank=blank).tolist()
        return cells

    def _by_row(self, column: int) -> list[str]:
        cells: list[str] = merged(self.grid.columns[column], blank=MISSING).tolist()
        return cells

    def _by_sample(self, cells: Sequence[str]) -> tuple[str, ...]:
        """Return each sample's value. One of its rows is enough; of several values, the least is taken."""
        return tuple(first_filled(sorted(cells[row] for row in rows)) for rows in self.rows.values())

    def _filled_columns(self, *roles: str) -> dict[int, tuple[str, ...]]:
        """Return the columns of these roles that hold anything, by sample. The empty ones are marked as used."""
        filled = {}
        for role in roles:
            for column in self.columns[role]:
                values = self._by_sample(self._by_row(column))
                if any(values):
                    filled[column] = values
                else:
                    self.unused.discard(column)
        return filled

    def _check_one_per_sample(self, role: str, cells: Sequence[str]) -> None:
        """Record a problem for each sample whose rows disagree, or that lacks a label which is needed."""
        for sample, rows in self.rows.items():
            first_row_of: dict[str, int] = {}
            for row in rows:
                if cells[row]:
                    first_row_of.setdefault(cells[row], row)
            if len(first_row_of) > 1:
                found = " and ".join(
                    f"'{value}' on {self.grid.where(row)}" for value, row in first_row_of.items()
                )
                self.problems.append(f"sample {sample} has {role} {found}. A sample can have only one.")
            if not first_row_of and role == "label" and self.labelled:
                self.problems.append(
                    f"sample {sample} has no label ({self.grid.where(*rows)}). Fill it in, or delete it."
                )

    def roster(self) -> Roster:
        """Return who the samples are. A sample with no subject is its own."""
        labels = self.read("label")
        self._check_one_per_sample("label", labels)
        subjects = tuple(
            subject or sample for sample, subject in zip(self.rows, self.subjects(), strict=True)
        )
        batches = self._batches()
        return Roster(
            tuple(self.rows),
            self._by_sample(labels),
            subjects,
            batches,
            self._technical_covariates(),
            self._covariates(),
            self._subject_columns,
        )

    def subjects(self) -> tuple[str, ...]:
        """Return each sample's subject, or "" where none is given.

        A complete column that is headed just "subject", or the one that the user named, settles it. Otherwise
        every column that names people counts.
        """
        headings, candidates = self.grid.headings, self._filled_columns("subject")
        plain = {
            column: names for column, names in candidates.items() if words(headings[column]) == "subject"
        }
        used = {column: names for column, names in plain.items() if all(names)}
        if "subject" in self.layout.named_roles:
            used = plain = candidates
        elif not used:
            used = {
                column: names
                for column, names in candidates.items()
                if names_people(headings[column], names, candidates.values())
            }
        for column in used:
            self._check_one_per_sample("subject", self._by_row(column))
            self.unused.discard(column)
        subjects = subjects_of(list(used.values())) if used else ("",) * len(self.rows)

        if used:
            self._subject_columns = tuple(headings[column] for column in used)
        source = joined(f"'{headings[column]}'" for column in used)
        count = len(set(subjects) - {""}) + subjects.count("")
        most_names = max((len(set(names) - {""}) for names in used.values()), default=0)
        if self.labelled and most_names > MOST_NAMES_RATIO * count:
            self.problems.append(
                f"columns {source} disagree on which samples share a subject. "
                f"Name the one that gives each person with {option('columns', {'subject': 'HEADING'})}."
            )
        if used != plain:
            self.note(
                "subject_column", f"Subjects are taken from {source}: {count} for {len(subjects)} samples."
            )
        return subjects

    def _batches(self) -> tuple[str, ...] | None:
        """Return each sample's batch, from the preferred column that holds any."""
        candidates = self._filled_columns("batch")
        if not candidates:
            return () if "batch" in self.layout.named_roles else None
        column = next(iter(candidates))
        self.unused.discard(column)
        heading = self.grid.headings[column]
        if words(heading) == "batch" or "batch" in self.layout.named_roles:
            self._check_one_per_sample("batch", self._by_row(column))
        else:  # its rows need not agree: a sample's tubes may well be on several plates, or in several runs
            self.note("batch_column", f"Batches are taken from '{heading}'.")
        return candidates[column]

    def _technical_covariates(self) -> dict[str, tuple[str, ...]]:
        """Return the columns that say how the samples were run, any further columns of batches among them."""
        candidates = self._filled_columns("batch", "technical covariate", "event count")
        # FlowJo calls all events "ungated". Beside another total, that word names the cells that no gate held.
        totals = [column for column in self.columns["event count"] if column in candidates]
        leftovers = [column for column in totals if words(self.grid.headings[column]).startswith("ungated")]
        if len(leftovers) < len(totals):
            candidates = {column: values for column, values in candidates.items() if column not in leftovers}
        columns = sorted(self.unused & set(candidates))
        self.unused -= set(columns)
        covariates = {self.grid.headings[column]: candidates[column] for column in columns}
        if covariates:
            self.note(
                "checked_columns",
                f"Taken as records of how the samples were run: {listing(sorted(covariates))}.",
            )
        return covariates

    def _covariates(self) -> dict[str, Covariate]:
        """Return the columns that the user named as covariates, and those headed like age or sex."""
        headings, columns = self.grid.headings, set(self.layout.covariates)
        if self.layout.finds_covariates:
            unclaimed = self.unused - set(self.layout.kept)
            columns |= {column for column in unclaimed if is_covariate(headings[column])}
        covariates = {}
        for column in sorted(columns, key=lambda column: headings[column]):
            self.unused.discard(column)
            heading, cells = headings[column], self._by_row(column)
            if not any(cells):
                continue
            giving_rows = [max(rows, key=lambda row: cells[row]) for rows in self.rows.values()]
            covariates[heading], problems = read_covariate(self.grid, column, giving_rows)
            if self.labelled:
                self._check_one_per_sample(heading, cells)
                self.problems += problems
                if missing := covariates[heading].count(None):
                    message = f"{heading} is missing for {missing} of the samples, which are taken as average in it."
                    self.note("covariate_missing", message)
        return covariates

    def unused_columns(self) -> dict[str, int]:
        """Return the index of each column that nothing has read yet, by its heading if it has one."""
        headings = self.grid.headings
        return {headings[column]: column for column in sorted(self.unused) if headings[column]}

    def look_for_subjects(self, roster: Roster, headings: Sequence[str]) -> None:
        """Look for repeats in the samples' names, and in these unused columns, if the sheet is for training.

        If no subjects were given, repeats raise a `question`. If they were, a column with a subject's heading
        that disagrees gets a warning, ahead of the notes.
        """
        if not self.labelled or "subject" in self.layout.named_roles:
            return
        columns = self.unused_columns()
        suspects = [
            heading
            for heading in sorted(headings)
            if (roster.subject_columns is None or role_of(heading) == "subject")
            and may_name_subjects(heading, self._by_sample(self._by_row(columns[heading])), roster)
        ]
        if roster.subject_columns is not None:
            for heading in suspects:
                message = (
                    f"Samples that count as different subjects share a value in '{heading}'. If it names the person, "
                    f"give {option('columns', {'subject': heading})}: until then the accuracy may be far too good."
                )
                self.notes.insert(
                    0, Finding("possible_subject_column", "warning", message, parameter="columns")
                )
        elif suspects:
            evidence = (
                f"{self.grid.name} gives no subjects, and several samples share a value in '{suspects[0]}'."
            )
            self.question = subjects_needed(evidence, suspects[0])
        elif alike := named_as_repeats(roster.samples, roster.labels):
            self.question = subjects_needed(
                f"{self.grid.name} gives no subjects, and names such as {joined(alike[:3])} suggest repeats."
            )

    def check_repeated_rows(self, tubes: Sequence[str], advice: str) -> None:
        """Record a problem for rows that have the same sample and tube."""
        for rows in repeats(zip(self.samples, tubes, strict=True)):
            sample, tube = self.samples[rows[0]], tubes[rows[0]]
            if sample:
                with_tube = f" with tube {tube}" if tube else ""
                self.problems.append(f"sample {sample} is on {self.grid.where(*rows)}{with_tube}. {advice}")
