"""Write a copy of an event table with added columns."""

import codecs
import io
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.data.names import label_key
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.io import anndata_events
from cytorule.io.tables.event_grid import event_grid
from cytorule.io.tables.grid import pages
from cytorule.io.tables.values import is_missing, is_number
from cytorule.io.tables.workbooks import write_workbook
from cytorule.wording import as_text, from_text

ROW_GROUP = 2**18  # events in each row group of a Parquet copy


class _NewColumns:
    """The columns to add, handed out in runs of whatever length the original is read in."""

    def __init__(
        self, names: Sequence[str], blocks: Iterable[Floats], only: str | None, words: Sequence[str]
    ):
        self.names = list(names)
        self._blocks = iter(blocks)
        self._only = only
        self._words = np.array(words, object)
        self._waiting = np.empty((0, len(names)))

    def places_kept(self, headings: Iterable[str]) -> list[int]:
        """Return the places of the original columns that no new one replaces."""
        replaced = set(map(label_key, self.names))
        return [place for place, name in enumerate(headings) if label_key(name) not in replaced]

    def take(self, events: int) -> tuple[Ints, dict[str, NDArray[Any]]]:
        """Return which of the next `events` are to be written, and the new columns for those."""
        pieces = [self._waiting]
        while sum(map(len, pieces)) < events:
            pieces.append(next(self._blocks))
        values, self._waiting = np.split(np.concatenate(pieces), [events])
        chosen = np.arange(events)
        if self._only:
            chosen = np.flatnonzero(values[:, self.names.index(self._only)] == 1)
        cells = self._words[values[chosen].astype(np.int64)] if len(self._words) else values[chosen]
        columns = dict(zip(self.names, cells.T, strict=True))
        if "keep" in columns:
            columns["keep"] = columns["keep"].astype(np.int8)
        return chosen, columns


def write_table(
    sample: Sample,
    path: Path,
    names: Sequence[str],
    blocks: Iterable[Floats],
    *,
    only: str | None = None,
    words: Sequence[str] = (),
) -> None:
    """Write the sample's file again at `path`, in the same format, with the columns `names` last.

    `blocks` yields their values in the order of the events. `only` names a 0/1 column to filter on. With
    `words`, the values are indices into it, and the words are written in their place.
    """
    if sample.path is None:
        raise CytoruleError(
            f"This {sample.name} was not read from a file, so no copy can be written.",
            code="cannot_copy",
            sample=sample.name,
        )
    new = _NewColumns(names, blocks, only, words)
    if sample.kind == "csv":
        _copy_csv(sample.path, path, new, text_columns=sample.text)
    else:
        copiers = {"xlsx": _copy_workbook, "parquet": _copy_parquet, "h5ad": _copy_anndata}
        copiers[sample.kind](sample.path, path, new)


def _copy_csv(source: Path, path: Path, new: _NewColumns, text_columns: Container[str]) -> None:
    import polars as pl

    from cytorule.io.tables.csv_events import open_events

    table = open_events(source)
    headings = table.top.headings
    channels = [name for name in table.top.named() if name not in text_columns]
    mark = table.decimal_mark(channels)
    kept = new.places_kept(headings)
    with path.open("wb") as stream:

        def write(columns: Iterable[pl.Series]) -> None:
            # Polars would write an empty string as "", and writes a null as nothing.
            frame = pl.DataFrame(
                {str(place): column.replace("", None) for place, column in enumerate(columns)}
            )
            content = io.BytesIO()  # so that a full disk is a plain OSError
            frame.write_csv(content, include_header=False, separator=table.file.delimiter)
            stream.write(content.getbuffer())

        if table.file.encoding != "ascii":
            stream.write(codecs.BOM_UTF8)  # Excel needs it to read UTF-8
        write(pl.Series([as_text(name)]) for name in [*(headings[place] for place in kept), *new.names])
        for frame in table.frames():
            chosen, added = new.take(frame.height)
            columns = []
            for place in kept:
                column = frame.to_series(place).gather(chosen)
                if headings[place] not in channels:
                    column = column.replace({cell: _without_formula(cell) for cell in column.unique()})
                columns.append(column)
            for values in added.values():
                if values.dtype == object:
                    column = pl.Series(values.tolist(), dtype=pl.String)
                    columns.append(column.replace({word: as_text(word) for word in column.unique()}))
                else:
                    digits = pl.Series(values, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
                    columns.append(digits.str.replace(".", mark, literal=True))
            write(columns)


def _without_formula(cell: str) -> str:
    """Return a cell that no spreadsheet would run. Negative numbers and a lone dash stay as they are."""
    return cell if is_number(cell) or is_missing(cell) else as_text(from_text(cell))


def _copy_workbook(source: Path, path: Path, new: _NewColumns) -> None:
    if source.suffix.lower() != ".xlsx":
        raise CytoruleError(
            f"A copy of {source.name} cannot be written in its format. Save it as xlsx or CSV.",
            code="cannot_copy",
            sample=source.name,
        )
    grid = event_grid(pages(source))
    chosen, added = new.take(len(grid.lines))
    columns = [
        [grid.headings[place], *(grid.columns[place][row] for row in chosen)]
        for place in new.places_kept(grid.headings)
    ]
    for name, values in added.items():
        cells = values if values.dtype == object else np.where(np.isfinite(values), values.astype(object), "")
        columns.append([name, *cells])
    write_workbook(path, zip(*columns, strict=True))


def _copy_parquet(source: Path, path: Path, new: _NewColumns) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    from cytorule.io.tables.parquet import open_parquet, to_arrow

    def chosen_cells(column: Any, chosen: Ints) -> Any:
        try:
            return column.take(to_arrow(chosen))
        except pa.ArrowNotImplementedError:  # a string view, alone or inside a list or a record
            values = column.to_pylist()
            return pa.array([values[row] for row in chosen], column.type)

    def extended(table: Any) -> Any:
        chosen, added = new.take(table.num_rows)
        table = table.select(new.places_kept(table.schema.names))
        if len(chosen) < table.num_rows:
            columns = [chosen_cells(column, chosen) for column in table.columns]
            table = table.from_arrays(columns, schema=table.schema)
        for name, values in added.items():
            column = pa.array(values.tolist(), pa.string()) if values.dtype == object else to_arrow(values)
            table = table.append_column(name, column)
        return table

    with open_parquet(source) as file:
        schema = extended(pa.Table.from_batches([], file.schema_arrow)).schema
        # Measured values seldom repeat, so looking for repeats in them would only cost time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
            for batch in file.iter_batches(ROW_GROUP):
                writer.write(extended(batch))


def _copy_anndata(source: Path, path: Path, new: _NewColumns) -> None:
    data = anndata_events.load(source)  # first, since it says what to install if the next imports would fail
    import h5py
    from anndata.io import write_elem

    chosen, added = new.take(data.n_obs)
    if len(chosen) < data.n_obs:
        data = data[chosen].copy()
    for name, values in added.items():
        data.obs[name] = values
        if values.dtype == object:
            data.obs[name] = data.obs[name].astype("category")
    stream = io.BytesIO()  # HDF5 crashes the interpreter when it meets a full disk itself
    with h5py.File(stream, "w") as file:
        write_elem(file, "/", data)
    path.write_bytes(stream.getbuffer())
