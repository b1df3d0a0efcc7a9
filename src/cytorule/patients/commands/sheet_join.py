"""Join a drafted sheet to a clinical spreadsheet, which has a row for each sample or for each person."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cytorule.data.names import text
from cytorule.data.roles import role_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.sheets.choices import EVENT_FILE_SUFFIXES, ColumnChoices, Layout, find_layout
from cytorule.io.sheets.reader import open_sheet
from cytorule.io.tables.grid import Grid
from cytorule.wording import joined, listing

Parts = tuple[str, ...]  # a name's runs of letters and of digits


@dataclass(frozen=True)
class Joined:
    """The clinical cells of each sample that was found, by heading. `key` is the heading that was matched."""

    key: str
    cells: Mapping[str, Mapping[str, str]]
    unused_rows: tuple[str, ...]  # by their keys


def join(
    samples: Sequence[str], clinical: Any, columns: Mapping[str, str] | None, *, needs_label: bool
) -> Joined:
    """Return what the clinical sheet says of each sample. A sample that could be either of two rows gets none."""
    choices = ColumnChoices(columns=columns)
    _, grid = open_sheet(clinical, choices)
    layout = find_layout(grid, choices, ["label"] if needs_label else [])
    key, row_of = _best_key(sorted(set(samples)), grid, layout)
    copied = _copied_columns(grid, layout, key)
    sharing = Counter(row_of.values())
    if "subject" not in copied and "subject" not in layout.named_roles and max(sharing.values()) > 1:
        copied["subject"] = key  # a row that several samples share is a person's
    cells = {
        sample: {heading: text(grid.columns[column][row]) for heading, column in copied.items()}
        for sample, row in row_of.items()
    }
    unused = sorted(
        text(cell) for row, cell in enumerate(grid.columns[key]) if row not in sharing and text(cell)
    )
    return Joined(grid.headings[key], cells, tuple(unused))


def _best_key(samples: Sequence[str], grid: Grid, layout: Layout) -> tuple[int, dict[str, int]]:
    """Return the column of names that matches most samples, and the row of each sample that it matches."""
    roles = ("sample",) if "sample" in layout.named_roles else ("sample", "file", "subject", "identifier")
    candidates = [column for role in roles for column in layout.by_role[role]] or [0]
    found = {
        column: _rows(samples, [_parts(text(cell)) for cell in grid.columns[column]]) for column in candidates
    }
    best = max(found, key=lambda column: len(found[column]))
    rivals = [
        column for column, rows in found.items() if len(rows) == len(found[best]) and rows != found[best]
    ]
    if found[best] and not rivals:
        return best, found[best]
    if rivals:
        fault = f"The columns {joined(grid.headings[column] for column in [best, *rivals])} of {grid.name} each match"
    else:
        fault = f"No column of names in {grid.name} matches"
    raise CytoruleError(
        f"{fault} the files' samples ({listing(samples, 3)}). Name the right one with "
        f"{option('columns', {'sample': 'HEADING'})}.",
        code="cannot_join",
        parameter="columns",
    )


def _parts(name: str) -> Parts:
    """Return ("p", "7") for P007 or p-7.fcs. Spreadsheets drop leading zeros."""
    if name.lower().endswith(EVENT_FILE_SUFFIXES):
        name = Path(name).stem
    return tuple(part.lstrip("0") or "0" for part in re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def _rows(samples: Sequence[str], keys: Sequence[Parts]) -> dict[str, int]:
    """Return the row whose key is a sample's name or, failing that, the only one whose key is part of it."""
    rows_by_key: dict[Parts, list[int]] = {}
    for row, key in enumerate(keys):
        rows_by_key.setdefault(key, []).append(row)
    row_of = {}
    for sample in samples:
        parts = _parts(sample)
        runs = {parts[start:end] for end in range(1, len(parts) + 1) for start in range(end)}
        # A bare 1 could be the person of P1_visit2 or the visit of P2_visit1.
        if sum(map(str.isdecimal, parts)) > 1:
            runs = {run for run in runs if len(run) > 1}
        rows = rows_by_key.get(parts) or [row for run in runs for row in rows_by_key.get(run, [])]
        if parts and len(rows) == 1:
            row_of[sample] = rows[0]
    return row_of


def _copied_columns(grid: Grid, layout: Layout, key: int) -> dict[str, int]:
    """Return the columns to copy, under their new headings. Names, birth dates and the like stay behind."""
    copied = {role: layout.by_role[role][0] for role in ("label", "subject", "batch") if layout.by_role[role]}
    for column, heading in sorted(enumerate(grid.headings), key=lambda pair: pair[1]):
        is_of_use = role_of(heading) in (None, "batch", "technical covariate") and heading not in copied
        if heading and is_of_use and column not in (key, *copied.values()):
            copied[heading] = column
    return copied
