"""Events that arrive as a table: a CSV file, a workbook, Parquet, AnnData, a frame or an array."""

from collections.abc import Collection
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
from cytorule.io import anndata_events
from cytorule.io.tables.event_grid import event_grid
from cytorule.io.tables.grid import Grid, frame_grid, is_frame, pages, require_distinct
from cytorule.io.tables.values import detector_and_marker, heading, holds_numbers, is_numeric, numbers
from cytorule.io.tables.workbooks import WORKBOOK_SUFFIXES
from cytorule.wording import listing


def read_table(path: Path) -> Sample:
    """Return the events of a file. Numeric columns become channels, and the others go in `Sample.text`."""
    path = Path(path).absolute()
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        kind, sample = "parquet", _from_parquet(path)
    elif suffix == ".h5ad":
        kind, sample = "h5ad", anndata_events.from_anndata(anndata_events.load(path))
    elif suffix in WORKBOOK_SUFFIXES:
        kind, sample = "xlsx", _from_grid(event_grid(pages(path)))
    else:
        kind, sample = "csv", _from_csv(path)
    return replace(sample, name=path.name, kind=kind, path=path)


def from_memory(source: Any) -> Sample:
    """Return the events of an array (events by channels), a pandas or Polars frame, or an AnnData object."""
    if hasattr(source, "var_names"):
        return anndata_events.from_anndata(source)
    if is_frame(source):
        return replace(_from_grid(frame_grid(source)), name="frame")
    if isinstance(source, np.ndarray) and source.dtype.names:
        return from_memory({name: source[name] for name in source.dtype.names})
    values = np.asarray(source)
    if values.ndim != 2 or not is_numeric(values):
        raise CytoruleError(
            "Events must be a file, a frame, AnnData, or an array of numbers with a row per event, "
            f"not {type(source).__name__} with shape {values.shape} and type {values.dtype}.",
            code="invalid_events",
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


def _channels(owner: str, numeric: Collection[str], headings: Collection[str]) -> tuple[Channel, ...]:
    """Return a channel for each `numeric` heading, or refuse a table that has none."""
    if not numeric:
        raise CytoruleError(
            f"{owner} has no column of numbers (found {listing(headings) or 'none'}). "
            "An event table has a row per event and a column per channel.",
            code="no_channels",
            sample=owner,
        )
    return tuple(Channel(*detector_and_marker(name)) for name in numeric)


def _from_csv(path: Path) -> Sample:
    from cytorule.io.tables.csv_events import open_events

    table = open_events(path)
    numeric = table.channels()
    channels = _channels(path.name, numeric, table.top.named())
    values, text = table.read(numeric)
    return Sample(
        path.name,
        channels,
        len(values),
        lambda start, stop: np.ascontiguousarray(values[start:stop]),
        text=text,
    )


def _from_grid(grid: Grid) -> Sample:
    named = grid.named()
    measured = [name for name, cells in named.items() if not is_identifier(name) and holds_numbers(cells)]
    mark = grid.mark(measured)
    numeric: dict[str, Values] = {}
    text: dict[str, NDArray[Any]] = {}
    problems = []
    for name, cells in named.items():
        if name in measured or is_numeric(cells):
            values, faults = numbers(name, cells, mark, grid.where)
            numeric[name] = _in_least_precision(values)
            problems += faults[:1]
        else:
            text[name] = cells if isinstance(cells, np.ndarray) else np.array(cells, dtype=object)
    refuse_all(problems, where=grid.name, code="not_a_number")

    def rows(start: int, stop: int) -> Values:
        return np.stack([values[start:stop] for values in numeric.values()], axis=1)

    return Sample(grid.name, _channels(grid.name, numeric, named), len(grid.lines), rows, text=text)


def _in_least_precision(values: NDArray[Any]) -> Values:
    """Return a column in single precision if that changes no value, and otherwise in double."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, copy=False)
    if single is values or np.array_equal(single, values, equal_nan=True):
        return single
    return values.astype(np.float64, copy=False)


def _from_parquet(path: Path) -> Sample:
    from cytorule.io.tables.parquet import Parquet, TextColumns

    file = Parquet(path)
    headings = [heading(field) for field in file.schema.names]
    require_distinct(headings, path.name)
    fields = {
        name: field
        for name, field in zip(headings, file.schema.names, strict=True)
        if name and not file.is_nested(field)
    }
    numeric = {name: field for name, field in fields.items() if file.is_numeric(field)}
    others = {name: field for name, field in fields.items() if name not in numeric}
    has_numbers_as_text = any(
        not is_identifier(name) and holds_numbers(file.top_of(field)) for name, field in others.items()
    )
    if has_numbers_as_text:
        columns = [file.column(field) for field in fields.values()]
        return _from_grid(Grid(path.name, list(fields), columns, range(1, file.events + 1)))
    channels = _channels(path.name, numeric, fields)
    rows = partial(file.rows, tuple(numeric.values()))
    return Sample(path.name, channels, file.events, rows, text=TextColumns(file, others))
