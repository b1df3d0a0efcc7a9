"""Any source of events as a Sample."""

import os
import re
from pathlib import Path
from typing import Any

from cytorule.data.sample import Sample
from cytorule.io.fcs.reader import read_fcs
from cytorule.io.paths import existing_file

Source = Any  # a path, a Sample, an array, a pandas or Polars frame, or AnnData


def read(source: Source, *, dataset: int | None = None) -> Sample:
    """Return the events of a file, an array, a frame or AnnData.

    Parameters
    ----------
    source
        The path of an FCS, CSV, TSV, Excel, Parquet or h5ad file; an array with a row per event; a pandas or
        Polars frame; or AnnData. A Sample is returned as it is.
    dataset
        Which data set to read from an FCS file that holds several, counted from 1. The first by default.

    Returns
    -------
    Sample
        Events by channels as scale values, before compensation. Large files are read only as asked.
    """
    if isinstance(source, Sample):
        return source
    if not isinstance(source, str | os.PathLike):
        from cytorule.io.tables.events import from_memory

        return from_memory(source)
    path = existing_file(source)
    if path.name.lower().endswith((".fcs", ".lmd")) or _starts_as_fcs(path):
        return read_fcs(path, 1 if dataset is None else dataset)
    from cytorule.io.tables.events import read_table

    return read_table(path)


def _starts_as_fcs(path: Path) -> bool:
    """Say whether a file is FCS by its content, since CellQuest and others use names such as tube.001."""
    with path.open("rb") as file:
        return bool(re.match(rb"FCS\d\.\d ", file.read(len(b"FCS3.1 "))))
