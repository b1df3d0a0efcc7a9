"""Reading event tables into an array, beside pandas and Polars."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import Row, best

import cytorule


def _ours(path: Path) -> np.ndarray:
    return cytorule.read(path).values


def _peer(read, path: Path) -> np.ndarray:
    return np.ascontiguousarray(read(path).to_numpy())


def rows() -> Iterator[Row]:
    for events, kind in product((5_000, 500_000), ("csv", "parquet")):
        values = np.random.default_rng(0).normal(1000, 3000, (events, 20)).astype(np.float32)
        frame = pl.DataFrame(values, schema=[f"CD{number}" for number in range(20)])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"events.{kind}")
            getattr(frame, f"write_{kind}")(path)
            peers = {
                library.__name__: partial(_peer, getattr(library, f"read_{kind}"), path)
                for library in (pd, pl)
            }
            for read in (partial(_ours, path), *peers.values()):
                np.testing.assert_array_equal(read().astype(np.float32), values)
            ours = best(partial(_ours, path), seconds=1, warm=False)
            times = {name: best(read, seconds=1, warm=False) for name, read in peers.items()}
            work = f"Read {events:,} × 20 events from {kind}"
            yield Row(work, ours, times, target="0.9× Polars", met=times["polars"] >= 0.9 * ours)
