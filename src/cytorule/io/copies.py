"""Copy a sample with columns added, block by block."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Values
from cytorule.data.sample import Channel, Sample
from cytorule.io.fcs.writer import write_fcs

# FCS needs a range ($PnR) for each added channel, from which viewers scale its axis.
KEEP_RANGE = 2  # keep is 0 or 1
DEFAULT_RANGE = 1024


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
    if sample.kind == "fcs":
        _copy_fcs(sample, path, names, compute, only)
        return
    from cytorule.io.tables.writer import write_table

    added = parallel.stream(lambda span: compute(sample.rows(*span)), sample.spans(), label="Writing")
    write_table(sample, path, names, added, only=only)


def _copy_fcs(
    sample: Sample, path: Path, names: Sequence[str], compute: Callable[[Values], Floats], only: str | None
) -> None:
    present = [channel.name for channel in sample.channels]
    channels = list(sample.channels)
    for name in names:
        if name not in present:
            channels.append(Channel(name, range=KEEP_RANGE if name == "keep" else DEFAULT_RANGE))
    all_names = [channel.name for channel in channels]
    places = [all_names.index(name) for name in names]

    def with_new_columns(span: tuple[int, int]) -> Values:
        block = sample.rows(*span)
        added = compute(block)
        widened = np.empty((len(block), len(channels)), block.dtype)
        # Viewed as one item of raw bytes, each event is copied at once, which is faster than value by value.
        whole_event = np.dtype((np.void, len(present) * block.itemsize))
        widened[:, : len(present)].view(whole_event)[...] = block.view(whole_event)
        for column, place in enumerate(places):
            widened[:, place] = added[:, column]
        if only is None:
            return widened
        return widened.compress(added[:, names.index(only)] == 1, axis=0)

    double = sample.rows(0, 0).dtype == np.float64
    blocks = parallel.stream(with_new_columns, sample.spans(), label="Writing")
    write_fcs(path, channels, blocks, spillover=sample.spillover, keywords=sample.keywords, double=double)
