"""Parquet files, read a row group at a time.

Values cross between Arrow and NumPy by buffer, since Arrow's usual conversions import pandas if it is installed.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from cytorule import parallel
from cytorule.arrays import Values
from cytorule.data.sample import BLOCK_VALUES
from cytorule.errors import CytoruleError
from cytorule.io.paths import Version

TOP_ROWS = 1000  # rows that show whether a column of text holds numbers, without decoding the whole column


def to_arrow(values: NDArray[Any]) -> Any:
    """Return a column of numbers as an Arrow array."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def _to_matrix(columns: Sequence[Any]) -> Values:
    """Return Arrow arrays of numbers as the columns of a matrix, with NaN for a missing value.

    The matrix is in Fortran order. NumPy turns it into rows twice as fast as Arrow would.
    """
    columns = [column.cast(pa.float32()) if column.type == pa.float16() else column for column in columns]
    batch = pa.RecordBatch.from_arrays(columns, names=[""] * len(columns))
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))


def _to_objects(column: Any) -> NDArray[np.object_]:
    """Return an Arrow array as Python objects, of which equal cells share one."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode(null_encoding="encode")
    distinct = np.fromiter(encoded.dictionary.to_pylist(), dtype=object)
    codes: NDArray[Any] = np.from_dlpack(encoded.indices)
    return distinct[codes]


def open_parquet(path: Path, metadata: Any = None) -> Any:
    return pyarrow.parquet.ParquetFile(path, metadata=metadata, pre_buffer=False)


class Parquet:
    """A Parquet file's columns, decoded only as asked."""

    def __init__(self, path: Path):
        self.path, self._version = path, Version.of(path)
        self._metadata = None  # which is slow to parse, and so is kept from the first opening
        with self._opened() as file:
            self.schema, self._metadata = file.schema_arrow, file.metadata
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self.events: int = sum(sizes)
        self._group_edges = np.cumsum([0, *sizes])
        self._locks = [threading.Lock() for _ in sizes]  # so that two threads do not decode one group
        # Threads ask for neighbouring blocks, which lie in the same row group or the next.
        self._group = lru_cache(maxsize=2)(self._decode_group)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Open the file, and turn Arrow's complaints about it into a refusal."""
        try:
            self._version.require_current()
            with open_parquet(self.path, self._metadata) as file:
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise CytoruleError(
                f"{self.path.name} cannot be read: {str(error).strip()}. Save or export it again.",
                code="unreadable_file",
                sample=self.path.name,
            ) from None

    def is_numeric(self, name: str) -> bool:
        kind = self.schema.field(name).type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind)

    def is_nested(self, name: str) -> bool:
        return bool(pa.types.is_nested(self.schema.field(name).type))

    def column(self, name: str) -> NDArray[Any]:
        with self._opened() as file:
            column = file.read([name]).column(0).combine_chunks()
            return _to_matrix([column]).ravel() if self.is_numeric(name) else _to_objects(column)

    def top_of(self, name: str) -> NDArray[np.object_]:
        """Return the first cells of a column."""
        with self._opened() as file:
            batch = next(file.iter_batches(TOP_ROWS, columns=[name]), None)
            return _to_objects(batch.column(0)) if batch else np.array([], dtype=object)

    def _decode_group(self, names: tuple[str, ...], group: int) -> Any:
        with self._opened() as file:
            return file.read_row_group(group, list(names))

    def rows(self, names: tuple[str, ...], start: int, stop: int) -> Values:
        """Return events `start` to `stop` of numeric columns."""
        group_starts, group_stops = self._group_edges[:-1], self._group_edges[1:]
        groups = np.flatnonzero((group_stops > start) & (group_starts < stop))
        stop = min(stop, self.events)
        if start >= stop or not len(groups):
            return np.empty((0, len(names)), dtype=np.float32)
        precision = _to_matrix([pa.nulls(0, self.schema.field(name).type) for name in names]).dtype
        values, size = np.empty((stop - start, len(names)), precision), BLOCK_VALUES // len(names) + 1

        def fill(group: int) -> None:
            with self._locks[group]:
                table = self._group(names, group)
            first = max(start, group_starts[group])
            batches = table.slice(first - group_starts[group], stop - first).to_batches(size)
            places = first - start + np.cumsum([0, *map(len, batches)])

            def copy(index: int) -> None:
                values[places[index] : places[index + 1]] = _to_matrix(batches[index].columns)

            parallel.run(copy, range(len(batches)))

        parallel.run(fill, groups.tolist())
        return values


class TextColumns(Mapping[str, NDArray[Any]]):
    """Columns of a Parquet file by heading, which cost nothing unless they are used."""

    def __init__(self, file: Parquet, fields: Mapping[str, str]):
        self._file = file
        self._fields = fields  # each heading's spelling in the file

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._file.column(self._fields[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)
