"""The events of a CSV or TSV file, read a block at a time however long the file is.

The top of the file gives the headings. `values` says what a cell means. Polars parses each block that holds
nothing but plain numbers and text, on which it agrees with `values` and is many times faster.
"""

import re
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cytorule import parallel
from cytorule.arrays import Floats
from cytorule.data.roles import is_identifier
from cytorule.errors import refuse_all
from cytorule.io.tables.csv_file import Block, CsvFile, open_csv
from cytorule.io.tables.event_grid import event_grid
from cytorule.io.tables.grid import Grid, filled_pages, grid_of_rows
from cytorule.io.tables.rows import HEADING_DEPTH, Page, Row
from cytorule.io.tables.values import JUDGED_VALUES, are_numbers, first_values, numbers
from cytorule.progress import stop_if_cancelled

TOP_BLOCK_SIZE = 2**12  # bytes read at a time until the headings are in view
LARGEST_IN_MEMORY = 2**26  # bytes; the numbers of a larger file wait in a temporary file


@dataclass(frozen=True)
class CsvEvents:
    """A text file of events. `top` holds its headings and its first rows."""

    file: CsvFile
    top: Grid

    def channels(self) -> list[str]:
        """Return the headings of the columns of numbers, reading on until each column has shown its kind."""
        seen = {
            name: first_values(cells) for name, cells in self.top.named().items() if not is_identifier(name)
        }
        frames = self.frames()
        while undecided := [name for name, values in seen.items() if len(values) < JUDGED_VALUES]:
            frame = next(frames, None)
            if frame is None:
                break
            for name in undecided:
                distinct = frame.to_series(self.top.headings.index(name)).unique(maintain_order=True)
                seen[name] = first_values([*seen[name], *distinct])
        return [name for name, values in seen.items() if are_numbers(values)]

    def decimal_mark(self, channels: Collection[str]) -> str:
        """Return the decimal mark of `channels`, reading on if the first rows do not show it."""
        comma = r'"[^",\n]*\d,\d' if self.file.delimiter == "," else r",\d"  # between commas it is quoted
        with_marks = (
            block
            for block in self._blocks()
            if re.search(r"\.\d", block.text) or re.search(comma, block.text)
        )
        return self.top.mark(channels, later=map(self._grid, with_marks))

    def frames(self, channels: Collection[str] = (), mark: str = ".") -> Iterator[pl.DataFrame]:
        """Yield every column of each block: `channels` as numbers, and the others as the text they hold."""
        return parallel.stream(partial(self._frame, self._schema(channels), mark), self._blocks())

    def read(self, channels: list[str]) -> tuple[Floats, dict[str, NDArray[np.object_]]]:
        """Return the events by `channels`, and each other column that has a heading."""
        places = {name: str(place) for place, name in enumerate(self.top.headings) if name}
        schema, mark = self._schema(channels), self.decimal_mark(channels)
        text: dict[str, list[NDArray[np.object_]]] = {name: [] for name in places if name not in channels}

        def parse(block: Block) -> tuple[Floats, list[NDArray[np.object_]]]:
            frame = self._frame(schema, mark, block)
            values = pl.DataFrame([frame[places[name]] for name in channels]).to_numpy(order="c")
            return values, [_shared_strings(frame[places[name]]) for name in text]

        def blocks_of_numbers() -> Iterator[Floats]:
            for values, columns in parallel.stream(parse, self._blocks()):
                for parts, column in zip(text.values(), columns, strict=True):
                    parts.append(column)
                yield values

        if self.file.path.stat().st_size <= LARGEST_IN_MEMORY:
            values = np.concatenate(list(blocks_of_numbers()))
        else:
            values = _on_disk(blocks_of_numbers()).reshape(-1, len(channels))
        return values, {name: np.concatenate(parts) for name, parts in text.items()}

    def _schema(self, channels: Collection[str]) -> pl.Schema:
        return pl.Schema(
            (str(place), pl.Float64() if name in channels else pl.String())
            for place, name in enumerate(self.top.headings)
        )

    def _frame(self, schema: pl.Schema, mark: str, block: Block) -> pl.DataFrame:
        frame = _plain_frame(block, schema, mark)
        return self._interpreted_frame(block, schema, mark) if frame is None else frame

    def _blocks(self) -> Iterator[Block]:
        for block in self.file.blocks(self.top.lines[0]):
            stop_if_cancelled()
            yield block

    def _grid(self, block: Block) -> Grid:
        return grid_of_rows(self.top.name, self.top.headings, block.rows(), self.file.delimiter)

    def _interpreted_frame(self, block: Block, schema: pl.Schema, mark: str) -> pl.DataFrame:
        """Read a block cell by cell, as a sample sheet is read, and refuse a word among its numbers."""
        grid = self._grid(block)
        columns = []
        problems = []
        for (key, kind), name, cells in zip(schema.items(), grid.headings, grid.columns, strict=True):
            if kind == pl.Float64:
                cells, faults = numbers(name, cells, mark, grid.where)
                problems += faults[:1]
            columns.append(pl.Series(key, cells, kind))
        refuse_all(problems, where=grid.name, code="not_a_number")
        return pl.DataFrame(columns)


def open_events(path: Path) -> CsvEvents:
    """Return a text file of events, having read only as far as is needed to find its headings."""
    file = open_csv(path)
    rows: list[Row] = []
    for block in file.blocks(size=TOP_BLOCK_SIZE):
        rows += block.rows()
        if len(rows) >= 2 * HEADING_DEPTH:  # the deepest headings, and as many rows under them
            break
    return CsvEvents(file, event_grid(filled_pages([Page(path.name, rows, file.delimiter)], path.name)))


def _plain_frame(block: Block, schema: pl.Schema, mark: str) -> pl.DataFrame | None:
    """Return a block as Polars reads it, or None if it has a cell or a row that needs interpreting."""
    if not block.has_standard_quotes:
        return None
    if mark == "," and re.search(r"\.\d", block.text):  # Polars would read the thousands in 1.234 as decimals
        return None
    missing = {key: "NA" for key, kind in schema.items() if kind == pl.Float64}
    try:
        frame = pl.read_csv(
            block.utf8,
            has_header=False,
            separator=block.file.delimiter,
            schema=schema,
            null_values=missing if b"N" in block.utf8 else None,  # comparing every cell takes a tenth longer
            decimal_comma=mark == ",",
        )
    except (pl.exceptions.PolarsError, OSError):  # OSError: the text starts as a compressed file would
        return None
    if not any(map(_is_filled, frame.iter_columns())):  # some row may be blank or a comment
        return None
    return frame.with_columns(pl.col(pl.String).fill_null("")) if pl.String in schema.dtypes() else frame


def _is_filled(column: pl.Series) -> bool:
    """Say whether every cell of a column is a number or starts like a number or a word."""
    if column.has_nulls():
        return False
    return column.dtype == pl.Float64 or column.str.contains("^ *-?[[:alnum:]]").all()


def _shared_strings(column: pl.Series) -> NDArray[np.object_]:
    """Return a column of text in which equal cells are one object, since a label repeats millions of times."""
    distinct = column.unique()
    codes = column.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return np.array(distinct.to_list(), dtype=object)[codes]


def _on_disk(blocks: Iterator[Floats]) -> Floats:
    """Return all the values of `blocks` as one flat array, mapped from a temporary file."""
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block).data)
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r"))
