"""Apply a model to one file, which may hold several samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytorule.arrays import Floats, Ints
from cytorule.data.sample import Sample
from cytorule.io.copies import write_with_words
from cytorule.io.events import Source, read
from cytorule.labelled.tubes import from_labels
from cytorule.populations.commands.apply.gating import GatedCounts, Gating, Reader
from cytorule.populations.gated.loading import sample_column
from cytorule.populations.methods.gater import Named
from cytorule.populations.model import PopulationModel
from cytorule.populations.numbering import Numbering

UNNAMED = "no sample named"


@dataclass(frozen=True)
class GatedFile:
    """One file's samples. Without a copy, `columns` has the names that a copy's events would have been given."""

    name: str
    samples: tuple[GatedCounts, ...]
    output: str | None = None
    columns: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @property
    def events(self) -> int:
        return sum(sample.events for sample in self.samples)

    @property
    def population(self) -> NDArray[Any] | None:
        """The name of each event's population, when no copy was written."""
        return next(iter(self.columns.values()), None)


@dataclass(frozen=True)
class Job:
    """What a worker needs besides its file."""

    model: PopulationModel
    dataset: int
    group: str | None
    adapt: bool

    def check(self, source: Source) -> None:
        """Refuse a file that cannot be read or does not match the model."""
        Reader(self.model, read(source, dataset=self.dataset))

    def run(self, task: tuple[Source, Path | None]) -> GatedFile:
        """Name the cells of a source, and write its copy to the path if there is one."""
        source, draft = task
        file, numbering = read(source, dataset=self.dataset), Numbering.of(self.model.gater.hierarchy)
        accounts: list[GatedCounts] = []
        blocks = self._numbers(file, len(numbering.headings), accounts)
        if draft is not None:
            write_with_words(file, draft, numbering.headings, blocks, numbering.words)
            list(blocks)  # the writer stops at the last block, and the accounts are made after it
            return GatedFile(file.name, tuple(accounts))
        numbers = np.concatenate([np.empty((0, len(numbering.headings)), np.int64), *blocks])
        names = np.array(numbering.words, object)[numbers.T]
        return GatedFile(
            file.name, tuple(accounts), columns=dict(zip(numbering.headings, names, strict=True))
        )

    def dots(self, source: Source, index: int) -> tuple[Floats, Named]:
        """Return some events of one of a file's samples, with their populations."""
        file = read(source, dataset=self.dataset)
        parts = list(self._parts(file).values())
        sample = _part_of(file, parts[index]) if parts else file
        return Gating(self.model, sample, adapt=self.adapt).dots()

    def _numbers(self, file: Sample, width: int, accounts: list[GatedCounts]) -> Iterator[Ints]:
        """Yield the numbers of each of the file's blocks, and add each sample's account to `accounts`."""
        parts = self._parts(file)
        if not parts:
            gating = Gating(self.model, file, adapt=self.adapt)
            yield from gating.numbers()
            accounts.append(gating.account(file.name))
            return
        numbers = np.empty((file.events, width), np.int16)
        for name, rows in parts.items():
            gating = Gating(self.model, _part_of(file, rows), adapt=self.adapt)
            numbers[rows] = np.concatenate(list(gating.numbers()))
            accounts.append(gating.account(name))
        yield from (numbers[start:stop].astype(np.int64) for start, stop in file.spans())

    def _parts(self, file: Sample) -> dict[str, Ints]:
        """Return the rows of each of a file's samples by name, or nothing if the file is one sample."""
        heading = self.group or sample_column([file])
        if heading in (None, "none") or not file.events:
            return {}
        (naming,) = from_labels([file], heading, "group")
        if len(naming.names) == 1:
            return {}
        codes = np.concatenate([naming.codes(start, file.rows(start, stop)) for start, stop in file.spans()])
        return {naming.names[code] or UNNAMED: np.flatnonzero(codes == code) for code in np.unique(codes)}


def _part_of(file: Sample, rows: Ints) -> Sample:
    """Return the file with only the events at some ascending rows, in memory."""
    spans: Sequence[tuple[int, int]] = file.spans()
    wanted = np.split(rows, np.searchsorted(rows, [start for start, _ in spans[1:]]))
    pairs = zip(spans, wanted, strict=True)
    return file.holding(np.concatenate([file.rows(*span)[own - span[0]] for span, own in pairs if len(own)]))
