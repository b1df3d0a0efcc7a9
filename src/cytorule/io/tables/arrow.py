"""Arrow's columns as NumPy arrays, and Parquet files a row group at a time.

Values cross to and from NumPy by buffer, since Arrow's usual conversions import pandas if it is installed.
"""

import csv
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from cytorule.arrays import Values
from cytorule.errors import CytoruleError
from cytorule.io.tables.values import SNIFFED


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Turn Arrow's complaint about a file into a refusal."""
    try:
        yield
    except (pa.ArrowException, csv.Error, OSError, UnicodeError) as error:
        raise CytoruleError(
            f"{path.name} cannot be read: {str(error).strip()}. Save or export it again."
        ) from None


def to_arrow(values: NDArray[Any]) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_strings(cells: Iterable[str]) -> Any:
    encoded = [cell.encode() for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def matrix(columns: Sequence[Any]) -> Values:
    columns = [column.cast(pa.float32()) if column.type == pa.float16() else column for column in columns]
    batch = pa.RecordBatch.from_arrays(columns, names=[""] * len(columns))
    return np.asarray(batch.to_tensor(null_to_nan=True))


def distinct(column: Any) -> tuple[NDArray[np.object_], NDArray[Any]]:
    """Return a column's distinct values, and each cell's index among them."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode(null_encoding="encode")
    return np.fromiter(encoded.dictionary.to_pylist(), dtype=object), np.from_dlpack(encoded.indices)


def cells(column: Any) -> NDArray[np.object_]:
    values, codes = distinct(column)
    return values[codes]


def open_parquet(path: Path) -> Any:
    return pyarrow.parquet.ParquetFile(path, pre_buffer=False)


class Parquet:
    """A Parquet file's columns, decoded only as asked."""

    def __init__(self, path: Path):
        self.path = path
        with refusing(path), open_parquet(path) as file:
            self.schema = file.schema_arrow
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self.starts = np.cumsum([0, *sizes])
        self._lock = threading.Lock()
        self._group = lru_cache(maxsize=2)(self._decode)  # threads work on neighbouring blocks

    def is_numeric(self, name: str) -> bool:
        kind = self.schema.field(name).type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind)

    def is_nested(self, name: str) -> bool:
        return bool(pa.types.is_nested(self.schema.field(name).type))

    def column(self, name: str) -> NDArray[Any]:
        with refusing(self.path), open_parquet(self.path) as file:
            column = file.read([name]).column(0).combine_chunks()
            return matrix([column])[:, 0] if self.is_numeric(name) else cells(column)

    def head(self, name: str) -> NDArray[np.object_]:
        with refusing(self.path), open_parquet(self.path) as file:
            batch = next(file.iter_batches(SNIFFED, columns=[name]), None)
            return cells(batch.column(0)) if batch else np.array([], dtype=object)

    def _decode(self, names: tuple[str, ...], group: int) -> Any:
        with refusing(self.path), open_parquet(self.path) as file:
            return file.read_row_group(group, list(names))

    def rows(self, names: tuple[str, ...], start: int, stop: int) -> Values:
        """Return events `start` to `stop` of numeric columns."""
        groups = np.flatnonzero((self.starts[1:] > start) & (self.starts[:-1] < stop))
        if start >= stop or not len(groups):
            return np.empty((0, len(names)), dtype=np.float32)
        with self._lock:
            table = pa.concat_tables([self._group(names, int(group)) for group in groups])
        block = table.slice(start - self.starts[groups[0]], stop - start)
        parts = [matrix(batch.columns) for batch in block.to_batches()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class TextColumns(Mapping[str, NDArray[Any]]):
    """Columns of a Parquet file by heading, which cost nothing unless they are used."""

    def __init__(self, file: Parquet, fields: Mapping[str, str]):
        self._file, self._fields = file, fields

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._file.column(self._fields[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)
