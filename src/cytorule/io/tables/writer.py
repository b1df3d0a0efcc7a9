"""Write a copy of an event table with added columns."""

import io
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.data.names import label_key
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.io import anndata_events as anndata_tables
from cytorule.io.tables.arrow import distinct, open_parquet, to_arrow, to_strings
from cytorule.io.tables.grid import event_grid
from cytorule.io.tables.long_text import chunks, mark_of
from cytorule.io.tables.values import is_missing, is_number
from cytorule.wording import as_text, from_text

ROW_GROUP = 2**18
TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class _Added:
    """The new columns, handed out in runs of whatever length the original is read in."""

    def __init__(self, names: Sequence[str], blocks: Iterable[Floats], only: str | None):
        self.names, self._blocks, self._only = list(names), iter(blocks), only
        self._waiting = np.empty((0, len(names)))

    def others(self, headings: Iterable[str]) -> list[int]:
        """Return the original columns that no new one replaces."""
        return [
            index for index, name in enumerate(headings) if label_key(name) not in map(label_key, self.names)
        ]

    def take(self, events: int) -> tuple[Ints, list[Any]]:
        """Return which of the next events to write, and the new columns for those."""
        pieces = [self._waiting]
        while sum(map(len, pieces)) < events:
            pieces.append(next(self._blocks))
        values, self._waiting = np.split(np.concatenate(pieces), [events])
        chosen = (
            np.flatnonzero(values[:, self.names.index(self._only)] == 1) if self._only else np.arange(events)
        )
        pairs = zip(self.names, values[chosen].T, strict=True)
        return chosen, [column.astype(np.int8) if name == "keep" else column for name, column in pairs]


def write_table(
    sample: Sample, path: Path, names: Sequence[str], blocks: Iterable[Floats], *, only: str | None = None
) -> None:
    """Write the sample's file again at `path`, in the same format, with the columns `names` last.

    `blocks` yields their values in the order of the events. `only` names a 0/1 column to filter on.
    """
    if sample.path is None:
        raise CytoruleError(f"This {sample.name} was not read from a file, so no copy can be written.")
    writers: dict[str, Callable[[Path, Path, _Added], None]] = {
        "csv": partial(_write_text, text=sample.text),
        "xlsx": _write_workbook,
        "parquet": _write_parquet,
        "h5ad": _write_anndata,
    }
    writers[sample.kind](sample.path, path, _Added(names, blocks, only))


def _taken(column: Any, chosen: Ints) -> Any:
    try:
        return column.take(to_arrow(chosen))
    except pa.ArrowNotImplementedError:  # a string view, alone or inside a list or a record
        values = column.to_pylist()
        return pa.array([values[row] for row in chosen], column.type)


def _write_parquet(source: Path, path: Path, added: _Added) -> None:
    with open_parquet(source) as file:
        others = added.others(file.schema_arrow.names)

        def extended(table: Any) -> Any:
            chosen, columns = added.take(table.num_rows)
            table = table.select(others)
            if len(chosen) < table.num_rows:
                table = table.from_arrays(
                    [_taken(column, chosen) for column in table.columns], schema=table.schema
                )
            for name, values in zip(added.names, columns, strict=True):
                table = table.append_column(name, to_arrow(values))
            return table

        schema = extended(pa.Table.from_batches([], file.schema_arrow)).schema
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
            for batch in file.iter_batches(ROW_GROUP):
                writer.write(extended(batch))


def _guarded(cell: str) -> str:
    return cell if is_number(cell) or is_missing(cell) else as_text(from_text(cell))


def _written(values: NDArray[Any], mark: str) -> Any:
    digits = pc.replace_substring(to_arrow(values).cast(pa.string()), "nan", "")
    return pc.replace_substring(digits, ".", mark)


def _write_text(source: Path, path: Path, added: _Added, text: Container[str]) -> None:
    grid = event_grid(source)
    assert grid.page is not None
    measured = [name for name in grid.named() if name not in text]
    mark = mark_of(source, grid, measured)
    others = added.others(grid.headings)
    with path.open("wb") as stream:

        def write(columns: list[Any]) -> None:
            table = pa.Table.from_arrays(columns, names=[""] * len(columns))
            try:
                stream.write(_as_csv(table, grid.delimiter, "none"))
            except pa.ArrowInvalid:  # some cell needs quotes, and Arrow then quotes them all
                stream.write(_as_csv(table, grid.delimiter, "needed"))

        if grid.page.encoding != "ascii":
            stream.write("\ufeff".encode())  # Excel needs it to read UTF-8
        write(
            [
                to_strings([as_text(name)])
                for name in [*(grid.headings[index] for index in others), *added.names]
            ]
        )
        for chunk in chunks(source, grid):
            batch = chunk.columns()
            chosen, scores = added.take(len(batch[0]))
            columns = [batch[index].take(to_arrow(chosen)) for index in others]
            for place, index in enumerate(others):
                if grid.headings[index] not in measured:
                    values, codes = distinct(columns[place])
                    columns[place] = to_strings([_guarded(cell) for cell in values]).take(to_arrow(codes))
            write(columns + [_written(values, mark) for values in scores])


def _as_csv(table: Any, delimiter: str, quoting: str) -> Any:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style=quoting)
    pyarrow.csv.write_csv(table, sink, options)
    return sink.getvalue()


def _write_workbook(source: Path, path: Path, added: _Added) -> None:
    from xlsxwriter import Workbook

    from cytorule.io.tables.workbooks import Formatted

    if source.suffix.lower() != ".xlsx":
        raise CytoruleError(
            f"A copy of {source.name} cannot be written in its format. Save it as xlsx or CSV."
        )
    grid = event_grid(source)
    others = added.others(grid.headings)
    chosen, scores = added.take(len(grid.lines))
    columns = [[grid.headings[index], *(grid.columns[index][row] for row in chosen)] for index in others]
    for name, values in zip(added.names, scores, strict=True):
        columns.append([name, *np.where(np.isfinite(values), values.astype(object), None)])
    stream = io.BytesIO()  # so that a full disk is a plain OSError
    with Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        style = cache(lambda code: code and book.add_format({"num_format": code}))
        for place, cells in enumerate(columns):
            for row, cell in enumerate(cells):
                if isinstance(cell, Formatted):
                    sheet.write_number(row, place, cell.stored, style(cell.code))
                elif isinstance(cell, str) and cell:  # never as a formula or a link
                    sheet.write_string(row, place, cell)
                else:
                    sheet.write(row, place, cell, style(TIME_FORMATS.get(type(cell))))
    path.write_bytes(stream.getbuffer())


def _write_anndata(source: Path, path: Path, added: _Added) -> None:
    data = anndata_tables.load(source)
    import h5py
    from anndata.io import write_elem

    chosen, scores = added.take(data.n_obs)
    if len(chosen) < data.n_obs:
        data = data[chosen].copy()
    for name, values in zip(added.names, scores, strict=True):
        data.obs[name] = values
    stream = io.BytesIO()  # HDF5 crashes the interpreter when it meets a full disk itself
    with h5py.File(stream, "w") as file:
        write_elem(file, "/", data)
    path.write_bytes(stream.getbuffer())
