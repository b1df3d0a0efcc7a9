"""Who the samples of a sheet or table are: their labels, subjects, batches and circumstances."""

from collections.abc import Sequence
from dataclasses import replace

from cytorule.data.cohort import Roster
from cytorule.data.names import MISSING, UNLABELLED, label_key, merged, repeats, text, words
from cytorule.data.roles import by_role, role_of
from cytorule.errors import CytoruleError, unknown
from cytorule.io.sheets.subjects import may_join, names_people, subjects_of
from cytorule.io.tables.grid import Grid
from cytorule.wording import joined, listing

SUMMARIES = ("total", "sum", "mean", "average", "median")  # rows that FlowJo and people put under a table


def _places(grid: Grid, labelled: bool) -> dict[str, list[int]]:
    """Return the columns of each role, the preferred first."""
    places = by_role(grid.headings)
    for role in ("file", "sample", "label", "tube"):
        keys = [words(grid.headings[place]).replace(" ", "") for place in places[role]]
        if keys and (count := keys.count(keys[0])) > 1:
            raise CytoruleError(f"{grid.name} has {count} columns called {keys[0]}. Keep only one.")
    if not places["sample"] and not places["file"] and not grid.headings[0]:
        places["sample"] = [0]  # the row names of a table from R, pandas or FlowJo
    for role in ("sample", "label")[: 1 + labelled]:
        if not places[role]:
            refusal = unknown("column", role, filter(None, grid.headings), owner=grid.name)
            raise CytoruleError(f"{refusal} Head the column of {role} names '{role}'.")
    return places


def _without_summaries(grid: Grid, places: dict[str, list[int]]) -> Grid:
    if places["file"]:
        return grid
    names = [label_key(text(cell)) for cell in grid.columns[places["sample"][0]]]
    labels = grid.columns[places["label"][0]] if places["label"] else [""] * len(names)
    end = len(names)
    for row in reversed(range(len(names))):
        marks = {names[row], label_key(text(labels[row]))} - {""}
        if not marks or not marks <= {*SUMMARIES, "sd"}:
            break
        if marks != {"sd"}:  # on its own, that may be someone's initials
            end = row
    return replace(grid, columns=[cells[:end] for cells in grid.columns], lines=grid.lines[:end])


class Sheet:
    """The rows of a sheet by sample, and every problem met in reading them."""

    def __init__(self, grid: Grid, labelled: bool):
        self.places = _places(grid, labelled)
        self.grid, self.labelled = _without_summaries(grid, self.places), labelled
        if not self.grid.lines:
            raise CytoruleError(f"{grid.name} has headings but no samples. Add a row for each.")
        self.notes = [
            f"Left out {grid.where(row)}, a summary." for row in range(len(self.grid.lines), len(grid.lines))
        ]
        self.problems: list[str] = []
        self.unused = set(range(len(grid.headings)))
        self.samples = self.column("sample")
        self.rows: dict[str, list[int]] = {}
        for row, sample in enumerate(self.samples):
            if sample:
                self.rows.setdefault(sample, []).append(row)
            else:
                self.problems.append(f"{grid.where(row)} has no sample name. Fill it in, or delete the row.")

    def _cells(self, place: int, role: str = "") -> list[str]:
        blank = {"sample": (), "label": UNLABELLED}.get(role, MISSING)  # NA may be someone's initials
        return merged(self.grid.columns[place], blank=blank).tolist()

    def column(self, role: str) -> list[str]:
        """Return the preferred column of a role, by row."""
        if not self.places[role]:
            return [""] * len(self.grid.lines)
        self.unused.discard(self.places[role][0])
        return self._cells(self.places[role][0], role)

    def _per_sample(self, cells: Sequence[str]) -> tuple[str, ...]:
        """One row of a sample is enough to give its label, subject or batch."""
        return tuple(next((cells[row] for row in rows if cells[row]), "") for rows in self.rows.values())

    def _filled(self, *roles: str) -> dict[int, tuple[str, ...]]:
        """Return the columns of these roles that hold anything, by sample."""
        columns = {at: self._per_sample(self._cells(at)) for role in roles for at in self.places[role]}
        self.unused -= {place for place, column in columns.items() if not any(column)}
        return {place: column for place, column in columns.items() if any(column)}

    def _check_single(self, role: str, cells: Sequence[str]) -> None:
        for sample, rows in self.rows.items():
            given = {cells[row]: row for row in reversed(rows) if cells[row]}
            if len(given) > 1:
                found = " and ".join(
                    f"'{cells[row]}' on {self.grid.where(row)}" for row in sorted(given.values())
                )
                self.problems.append(f"sample {sample} has {role} {found}. A sample can have only one.")
            if not given and role == "label" and self.labelled:
                self.problems.append(
                    f"sample {sample} has no label ({self.grid.where(*rows)}). Fill it in, or delete it."
                )

    def roster(self) -> Roster:
        labels = self.column("label")
        self._check_single("label", labels)
        given, batches = self.subjects(), self._batches()
        subjects = tuple(subject or sample for sample, subject in zip(self.rows, given, strict=True))
        others = self._filled("batch", "circumstance", "event count")
        circumstances = {self.grid.headings[at]: others[at] for at in sorted(self.unused & set(others))}
        self.unused -= set(others)
        if circumstances:
            self.notes.append(f"Used only to check for a link with the label: {listing(circumstances)}.")
        return Roster(tuple(self.rows), self._per_sample(labels), subjects, batches, circumstances)

    def subjects(self) -> tuple[str, ...]:
        """A complete column headed 'subject' has the last word. Otherwise every column of that role counts."""
        headings, columns = self.grid.headings, self._filled("subject")
        plain = {at: column for at, column in columns.items() if words(headings[at]) == "subject"}
        columns = {at: column for at, column in plain.items() if all(column)} or {
            at: column
            for at, column in columns.items()
            if names_people(headings[at], column, columns.values())
        }
        for place in columns:
            self._check_single("subject", self._cells(place))
        self.unused -= set(columns)
        subjects = subjects_of(list(columns.values())) or ("",) * len(self.rows)
        taken = joined(f"'{headings[place]}'" for place in columns)
        count = len(set(subjects) - {""}) + subjects.count("")
        if self.labelled and any(len(set(column) - {""}) > 2 * count for column in columns.values()):
            self.problems.append(
                f"columns {taken} disagree on which samples share a subject. "
                "Head the one that names each person 'subject'."
            )
        if columns != plain:
            self.notes.append(f"Subjects are taken from {taken}: {count} for {len(subjects)} samples.")
        return subjects

    def _batches(self) -> tuple[str, ...] | None:
        for place, batches in self._filled("batch").items():
            heading = self.grid.headings[place]
            if words(heading) == "batch":
                self._check_single("batch", self._cells(place))
            else:  # a sample's tubes may well be on several plates, or in several runs
                self.notes.append(f"Batches are taken from '{heading}'.")
            self.unused.discard(place)
            return batches
        return None

    def spare(self) -> dict[str, int]:
        """Return the places of the named columns that nothing has used so far."""
        return {
            self.grid.headings[place]: place for place in sorted(self.unused) if self.grid.headings[place]
        }

    def doubt_subjects(self, roster: Roster, spare: Sequence[str]) -> None:
        """Warn of `spare` columns that may name the person. Once subjects are given, only a rival does."""
        places, given = self.spare(), roster.subjects != roster.samples
        self.notes[:0] = [
            f"Samples that count as different subjects share a value in '{name}'. If it names the person, "
            "head it 'subject' and run again: until then the accuracy may be far too good."
            for name in spare
            if not given or role_of(name) == "subject"
            if may_join(name, self._per_sample(self._cells(places[name])), roster.subjects)
        ]

    def check_repeats(self, tubes: Sequence[str], advice: str) -> None:
        for rows in repeats(zip(self.samples, tubes, strict=True)):
            if sample := self.samples[rows[0]]:
                tube = f" with tube {tubes[rows[0]]}" if tubes[rows[0]] else ""
                self.problems.append(f"sample {sample} is on {self.grid.where(*rows)}{tube}. {advice}")
