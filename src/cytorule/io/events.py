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
    """Return the events of a file (FCS, CSV, TSV, xlsx, Parquet or h5ad), array, frame or AnnData.

    Values are scale values, before compensation. `dataset` counts from 1 in FCS files that hold several.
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
    """CellQuest and others name their files tube.001 and so on."""
    with path.open("rb") as file:
        return bool(re.match(rb"FCS\d\.\d ", file.read(7)))
