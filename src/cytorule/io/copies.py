"""Copy a sample with columns added, block by block."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Values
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
    if sample.kind != "fcs":
        from cytorule.io.tables.writer import write_table

        added = parallel.stream(lambda span: compute(sample.rows(*span)), sample.spans(), label="Writing")
        write_table(sample, path, names, added, only=only)
        return
    copy = _FcsCopy(sample, {name: KEEP_RANGE if name == "keep" else DEFAULT_RANGE for name in names})

    def with_new_columns(span: tuple[int, int]) -> Values:
        block = sample.rows(*span)
        added = compute(block)
        widened = copy.widened(block, added)
        return widened if only is None else widened.compress(added[:, names.index(only)] == 1, axis=0)

    copy.write(path, parallel.stream(with_new_columns, sample.spans(), label="Writing"))


def write_with_words(
    sample: Sample, path: Path, names: Sequence[str], numbers: Iterable[Ints], words: Sequence[str]
) -> None:
    """Write a file of the sample's own kind, with added columns that each give an event one of `words`.

    `numbers` yields the events' indices into `words`, for each of the sample's blocks in turn. A table gets the
    words themselves. FCS can hold only numbers, so it gets the indices.
    """
    if sample.kind != "fcs":
        from cytorule.io.tables.writer import write_table

        write_table(sample, path, names, (block.astype(float) for block in numbers), words=words)
        return
    copy = _FcsCopy(sample, dict.fromkeys(names, len(words)))
    copy.write(path, map(copy.widened, sample.blocks(), numbers))


class _FcsCopy:
    """An FCS file with further channels, given as the range of each by name."""

    def __init__(self, sample: Sample, ranges: dict[str, int]):
        self._sample = sample
        added = {name: Channel(name, range=top) for name, top in ranges.items()}
        self._channels = [added.pop(channel.name, channel) for channel in sample.channels]
        self._channels += added.values()
        all_names = [channel.name for channel in self._channels]
        self._places = [all_names.index(name) for name in ranges]

    def widened(self, block: Values, added: Floats | Ints) -> Values:
        """Return a block of events with the values of the further channels."""
        widened = np.empty((len(block), len(self._channels)), block.dtype)
        # Viewed as one item of raw bytes, each event is copied at once, which is faster than value by value.
        whole_event = np.dtype((np.void, block.shape[1] * block.itemsize))
        widened[:, : block.shape[1]].view(whole_event)[...] = block.view(whole_event)
        for column, place in enumerate(self._places):
            widened[:, place] = added[:, column]
        return widened

    def write(self, path: Path, blocks: Iterable[Values]) -> None:
        sample = self._sample
        double = sample.rows(0, 0).dtype == np.float64
        write_fcs(
            path, self._channels, blocks, spillover=sample.spillover, keywords=sample.keywords, double=double
        )
