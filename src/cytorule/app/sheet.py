"""A sample sheet while it is being edited."""

import csv
import io
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cytorule.data.names import text
from cytorule.data.roles import naming_role
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.io.outputs import Outputs, csv_bytes
from cytorule.io.sheets.reader import read_cohort
from cytorule.io.tables.grid import find_grid, pages
from cytorule.patients.commands.sheet import sheet as draft_sheet

FIRST_LINE = 2  # of the rows in the saved file, as Excel numbers them: line 1 holds the headings
MOST_CELLS = 200_000  # beyond this a table is of events, not of samples, and the page would stall

_LINES = re.compile(r"\blines? (\d+(?:(?:, | and )\d+)*)")


@dataclass
class EditedSheet:
    """Cells as text, with the folder from which the sheet's paths start.

    `saved` holds the bytes that were last saved, which are the only ones that saving again may replace.
    """

    folder: Path
    name: str
    headings: list[str]
    rows: list[list[str]]
    findings: tuple[Finding, ...] = ()
    saved: bytes | None = None

    def __post_init__(self) -> None:
        self._as_opened = self.content()

    @property
    def is_edited(self) -> bool:
        return self.content() != self._as_opened

    @classmethod
    def opened(cls, path: Path) -> "EditedSheet":
        grid = find_grid(pages(path), naming_role)
        if len(grid.lines) * len(grid.headings) > MOST_CELLS:
            raise CytoruleError(
                f"{path.name} has over {MOST_CELLS:,} cells, too many to edit here.", code="sheet_too_large"
            )
        rows = [[text(cell) for cell in row] for row in zip(*grid.columns, strict=True)]
        return cls(path.parent, f"{path.stem}-edited.csv", list(grid.headings), rows)

    @classmethod
    def drafted(cls, folder: Path) -> "EditedSheet":
        draft = draft_sheet(folder)
        headings, *rows = csv.reader(io.StringIO(draft.csv(folder).decode("utf-8-sig")))
        rows = [[text(cell) for cell in row] for row in rows]
        return cls(folder, "samples.csv", headings, rows, tuple(draft.findings()))

    def paste(self, clipboard: str, row: int, column: int) -> None:
        """Fill in a block of cells as Excel copies them, from this cell on. The sheet grows to take them."""
        block = list(csv.reader(io.StringIO(clipboard, newline=""), dialect="excel-tab"))
        while len(self.headings) < column + max(map(len, block), default=0):
            self.add_column(f"column {len(self.headings) + 1}")
        while len(self.rows) < row + len(block):
            self.add_row()
        for offset, cells in enumerate(block):
            self.rows[row + offset][column : column + len(cells)] = map(str.strip, cells)

    def add_row(self) -> None:
        self.rows.append([""] * len(self.headings))

    def add_column(self, heading: str) -> None:
        self.headings.append(heading)
        for row in self.rows:
            row.append("")

    def content(self) -> bytes:
        """Return the sheet as CSV. A row is kept to one line, so that the lines in problems are its rows."""
        return csv_bytes([" ".join(cell.splitlines()) for cell in row] for row in [self.headings, *self.rows])

    def problems(self, *, labelled: bool) -> dict[int | None, list[str]]:
        """Return what a fit, or a prediction, would refuse: by row, and under None if it names no row."""
        # The reader finds a sheet's files from the sheet's own folder, so it is given a hidden copy there.
        with tempfile.NamedTemporaryFile(
            dir=self.folder, prefix=".cytorule-", suffix=".csv", delete=False
        ) as file:
            file.write(self.content())
        copy = Path(file.name)
        try:
            read_cohort(copy, labelled=labelled)
        except CytoruleError as error:
            return _by_row(str(error).replace(f"{copy.name}: ", "").replace(copy.name, "The sheet"))
        finally:
            copy.unlink()
        return {}

    def save(self, name: str) -> Path:
        """Save the sheet as CSV beside its files, under a name that no other file has."""
        self.name = name if name.lower().endswith(".csv") else f"{name}.csv"
        path, content = self.folder / self.name, self.content()
        if path.is_file() and path.read_bytes() != self.saved:
            raise CytoruleError(f"{self.name} exists already. Choose another name.", code="would_overwrite")
        with Outputs(self.folder, "patients sheet") as outputs:
            outputs.draft(self.name, lambda path: True).write_bytes(content)
        self.saved = content
        return path


def _by_row(refusal: str) -> dict[int | None, list[str]]:
    """Split a refusal into its problems, which follow a first line that counts them if there are several."""
    first, *problems = refusal.split("\n  ")
    found: dict[int | None, list[str]] = {}
    for problem in problems or [first]:
        lines = {int(line) for listed in _LINES.findall(problem) for line in re.findall(r"\d+", listed)}
        rows: list[int | None] = [line - FIRST_LINE for line in lines]
        for row in rows or [None]:
            found.setdefault(row, []).append(problem)
    return found
