"""Copy a sample with columns added, block by block."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Values
from cytorule.data.sample import Channel, Sample
from cytorule.io.fcs.writer import write_fcs


def write_with(
    sample: Sample,
    path: Path,
    names: Sequence[str],
    compute: Callable[[Values], Floats],
    *,
    only: str | None = None,
) -> None:
    """Write a file of the sample's own kind, with the columns `names` added or replaced.

    `compute` turns a block of events into their new columns, and runs on several threads. With `only`, just the
    events where that new column is 1 are written. In FCS, new columns take the precision of the sample's values.
    """
    if sample.kind != "fcs":
        from cytorule.io.tables.writer import write_table

        added = parallel.stream(lambda span: compute(sample.rows(*span)), sample.spans(), label="Writing")
        write_table(sample, path, names, added, only=only)
        return
    present = [channel.name for channel in sample.channels]
    channels = [
        *sample.channels,
        *(Channel(name, range=2 if name == "keep" else 1024) for name in names if name not in present),
    ]
    places = [[channel.name for channel in channels].index(name) for name in names]

    def widen(span: tuple[int, int]) -> Values:
        block = sample.rows(*span)
        added = compute(block)
        wide = np.empty((len(block), len(channels)), block.dtype)
        # Seen as one opaque item, a row is copied at once instead of value by value.
        row = f"V{block[0].nbytes}"
        wide[:, : len(present)].view(row)[...] = block.view(row)
        for column, place in enumerate(places):
            wide[:, place] = added[:, column]
        return wide if only is None else wide.compress(added[:, names.index(only)] == 1, axis=0)

    double = sample.rows(0, 0).dtype == np.float64
    blocks = parallel.stream(widen, sample.spans(), label="Writing")
    write_fcs(path, channels, blocks, spillover=sample.spillover, keywords=sample.keywords, double=double)
