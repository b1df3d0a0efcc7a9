"""Events that arrive as a table: a CSV file, a workbook, Parquet, AnnData, a frame or an array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Values
from cytorule.data.roles import is_identifier
from cytorule.data.sample import Channel, Sample
from cytorule.errors import CytoruleError, refuse_all
from cytorule.io import anndata_events as anndata_tables
from cytorule.io.tables.grid import (
    WORKBOOKS,
    Grid,
    event_grid,
    frame_grid,
    is_frame,
    is_long_text,
    require_distinct,
)
from cytorule.io.tables.values import detector_and_marker, heading, holds_numbers, is_numeric, numbers
from cytorule.wording import listing


def read_table(path: Path) -> Sample:
    """Return the events of a file. Numeric columns become channels, and the others go in `Sample.text`."""
    path = Path(path).absolute()
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        kind, sample = "parquet", _from_parquet(path)
    elif suffix == ".h5ad":
        kind, sample = "h5ad", anndata_tables.from_anndata(anndata_tables.load(path))
    elif is_long_text(path):
        kind, sample = "csv", _from_long_text(path)
    else:
        kind, sample = "xlsx" if suffix in WORKBOOKS else "csv", _from_grid(event_grid(path))
    return replace(sample, name=path.name, kind=kind, path=path)


def from_memory(source: Any) -> Sample:
    """Return the events of an array (events by channels), a pandas or Polars frame, or an AnnData object."""
    if hasattr(source, "var_names"):
        return anndata_tables.from_anndata(source)
    if is_frame(source):
        return replace(_from_grid(frame_grid(source)), name="frame")
    if isinstance(source, np.ndarray) and source.dtype.names:
        return from_memory({name: source[name] for name in source.dtype.names})
    values = np.asarray(source)
    if values.ndim != 2 or values.dtype.kind not in "fiu":
        raise CytoruleError(
            "Events must be a file, a frame, AnnData, or an array of numbers with a row per event, "
            f"not {type(source).__name__} with shape {values.shape} and type {values.dtype}."
        )
    if np.ma.is_masked(source):
        values = np.where(source.mask, np.nan, values)
    precision = np.result_type(np.float32, values.dtype)
    channels = tuple(Channel(f"x{index}") for index in range(values.shape[1]))
    return Sample(
        "array",
        channels,
        len(values),
        lambda start, stop: np.ascontiguousarray(values[start:stop], precision),
    )


def _channel(name: str) -> Channel:
    return Channel(*detector_and_marker(name))


def _narrowed(values: NDArray[Any]) -> Values:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, copy=False)
    exact = single is values or np.array_equal(single, values, equal_nan=True)
    return single if exact else values.astype(np.float64, copy=False)


def _stacked(columns: Sequence[Values], start: int, stop: int) -> Values:
    return np.stack([values[start:stop] for values in columns], axis=1)


def _from_grid(grid: Grid) -> Sample:
    measured, mark = grid.measurements()
    channels: dict[str, Values] = {}
    text: dict[str, NDArray[Any]] = {}
    problems = []
    for name, cells in grid.named().items():
        if name in measured or is_numeric(cells):
            values, faults = numbers(name, cells, mark, grid.where)
            channels[name] = _narrowed(values)
            problems += faults[:1]
        else:
            text[name] = cells if isinstance(cells, np.ndarray) else np.array(cells, dtype=object)
    refuse_all(problems, where=grid.name)
    _require_channels(grid.name, list(channels), list(text))
    rows = partial(_stacked, list(channels.values()))
    return Sample(grid.name, tuple(map(_channel, channels)), len(grid.lines), rows, text=text)


def _require_channels(owner: str, channels: Sequence[str], others: Sequence[str]) -> None:
    if not channels:
        raise CytoruleError(
            f"{owner} has no column of numbers (found {listing(others) or 'none'}). "
            "An event table has a row per event and a column per channel."
        )


def _from_long_text(path: Path) -> Sample:
    from cytorule.io.tables.long_text import read_text

    names, values, text = read_text(path, event_grid(path))
    _require_channels(path.name, names, list(text))
    return Sample(
        path.name,
        tuple(map(_channel, names)),
        len(values),
        lambda start, stop: np.ascontiguousarray(values[start:stop]),
        text=text,
    )


def _from_parquet(path: Path) -> Sample:
    from cytorule.io.tables.arrow import Parquet, TextColumns

    file = Parquet(path)
    names = [heading(field) for field in file.schema.names]
    events = int(file.starts[-1])
    require_distinct(names, path.name)
    fields = {
        name: field
        for name, field in zip(names, file.schema.names, strict=True)
        if name and not file.is_nested(field)
    }
    numeric = {name: field for name, field in fields.items() if file.is_numeric(field)}
    others = {name: field for name, field in fields.items() if name not in numeric}
    if any(not is_identifier(name) and holds_numbers(file.head(field)) for name, field in others.items()):
        columns = [file.column(field) for field in fields.values()]  # numbers stored as text need parsing
        return _from_grid(Grid(path.name, list(fields), columns, range(1, events + 1)))
    _require_channels(path.name, list(numeric), list(others))
    rows = partial(file.rows, tuple(numeric.values()))
    return Sample(path.name, tuple(map(_channel, numeric)), events, rows, text=TextColumns(file, others))
