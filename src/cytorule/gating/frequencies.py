"""The table that users make in FlowJo: a row per sample, with each population's size and median intensities.

It is built on a `PopulationTree` and masks, so it serves drawn and learnt populations alike.
"""

import csv
import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytorule import parallel
from cytorule.arrays import Floats, Mask, Values
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover, already_compensated
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating.tree import Frequency, PopulationTree
from cytorule.io.outputs import Recogniser, csv_bytes, searchable_text
from cytorule.preprocessing.compensation import detector_columns
from cytorule.wording import listing

CSV, WORKBOOK = "frequencies.csv", "frequencies.xlsx"
REVIEW = "review.csv"  # which `populations apply` writes beside them
FIRST_HEADINGS = ["sample", "Total events"]
SEPARATOR = " | "  # between a population and its statistic, as in the tables that FlowJo exports

MOST_WORKBOOK_COLUMNS = 16_384  # Excel's limit
MASK_BYTES_IN_MEMORY = 2**24  # beyond this, a sample's masks wait in a temporary file

Column = tuple[str, str]  # a population's path, and a statistic
Cell = str | int | float | None


@dataclass(frozen=True)
class Intensities:
    """The channels whose medians are wanted: their names, and their weights on each of a file's columns."""

    names: tuple[str, ...]
    weights: Floats

    @classmethod
    def of(
        cls, sample: Sample, matrix: Spillover | None, channels: Mapping[str, int] | None = None
    ) -> "Intensities":
        """Return a sample's channels after compensation by `matrix`, unscaled.

        `channels` gives the column for each name. By default it is every measurement, under its title.
        """
        weights = np.eye(len(sample.channels))
        unmixed: dict[str, Floats] = {}  # spectral dyes that are not named after a detector
        spare: set[int] = set()  # detectors that are read in unmixing and hold no dye
        if matrix is not None and not already_compensated([channel.name for channel in sample.channels]):
            columns = dict(zip(matrix.channels, detector_columns(sample, matrix), strict=True))
            spare = set(columns.values())
            dye_weights = matrix.unmixing_matrix().T @ weights[list(columns.values())]
            for dye, row in zip(matrix.dyes, dye_weights, strict=True):
                if (column := columns.get(matrix.channel_of(dye))) is None:
                    unmixed[dye] = row
                else:
                    weights[column] = row
                    spare.discard(column)
        if channels is not None:
            return cls(tuple(channels), weights[list(channels.values())])
        rows = {
            channel.title: weights[column]
            for column, channel in enumerate(sample.channels)
            if column not in spare and not named_as_bookkeeping(channel)
        } | unmixed
        return cls(tuple(rows), np.array(list(rows.values())).reshape(-1, len(weights)))

    def read(self, block: Values) -> NDArray[np.float32]:
        """Return events x names. A value that rests on NaN or infinity is NaN."""
        finite = np.isfinite(block)
        with np.errstate(over="ignore"):
            if finite.all():
                return (block @ self.weights.T).astype(np.float32)
            values = (np.where(finite, block, 0) @ self.weights.T).astype(np.float32)
        values[~finite @ (self.weights.T != 0)] = np.nan
        return values


@dataclass(frozen=True)
class SampleFrequencies:
    """One sample's row. `medians` is populations x markers, with NaN for an empty population."""

    sample: str
    events: int
    populations: Sequence[Frequency]
    markers: Sequence[str]
    medians: Floats
    extra: Mapping[Column, Cell] = field(default_factory=dict)

    def with_extra(self, extra: Mapping[Column, Cell]) -> "SampleFrequencies":
        """Return this row with further columns, each known by a population's path and a statistic."""
        return replace(self, extra={**self.extra, **extra})

    @property
    def paths(self) -> list[str]:
        """Each population's path, with a number after any that an earlier one has too."""
        seen: Counter[str] = Counter()
        paths = []
        for population in self.populations:
            seen[population.path] += 1
            repeats = seen[population.path]
            paths.append(population.path if repeats == 1 else f"{population.path} ({repeats})")
        return paths

    def size_cells(self) -> dict[Column, Cell]:
        cells: dict[Column, Cell] = {}
        for path, population in zip(self.paths, self.populations, strict=True):
            cells[path, "Count"] = population.events
            cells[path, "Freq. of Parent (%)"] = _rounded(population.of_parent, times=100)
            cells[path, "Freq. of Total (%)"] = _rounded(population.of_all, times=100)
        return cells | dict(self.extra)

    def median_cells(self) -> dict[Column, Cell]:
        return {
            (path, f"Median {marker}"): _rounded(median)
            for path, medians in zip(self.paths, self.medians.tolist(), strict=True)
            for marker, median in zip(self.markers, medians, strict=True)
        }


def _rounded(value: float | None, *, times: int = 1) -> float | None:
    """Return the seven digits that single precision holds, or None for no number."""
    return None if value is None or math.isnan(value) else float(f"{times * value:.7g}")


class Tally:
    """Collects the masks of a sample's populations, run by run, and then measures the populations.

    Medians take several passes over the events, so the masks are kept, at one bit for each event.
    """

    def __init__(self, tree: PopulationTree, sample: Sample, intensities: Intensities):
        self._tree = tree
        self._sample = sample
        self._intensities = intensities
        self._counts = np.zeros(len(tree.names), np.int64)
        self._events = 0
        self._runs: list[tuple[int, int]] = []
        self._bits = tempfile.SpooledTemporaryFile(MASK_BYTES_IN_MEMORY)  # noqa: SIM115 (closed by `finish`)

    def add(self, masks: Sequence[Mask]) -> None:
        """Take each population's mask for the next run of events."""
        if len(masks):
            self._counts += [np.count_nonzero(mask) for mask in masks]
            self._runs.append((self._events, self._events + len(masks[0])))
            self._events += len(masks[0])
            self._bits.write(np.packbits(masks, axis=1).tobytes())

    def finish(self, name: str) -> SampleFrequencies:
        """Return the sample's row, under this name, once all of its events have been added."""
        from cytorule.numerics.medians import medians

        markers, events = self._intensities.names, self._sample.events
        with self._bits:
            if self._tree.names and self._events != events:
                raise ValueError(f"masks were given for {self._events:,} of {events:,} events")
            found = medians(self._blocks, self._counts, len(markers))
        return SampleFrequencies(
            name, events, self._tree.frequencies(self._counts.tolist(), events), markers, found
        )

    def __del__(self) -> None:
        self._bits.close()  # in case the work was refused or cancelled before `finish`

    def _blocks(self) -> Iterator[tuple[NDArray[np.float32], Mask]]:
        populations = len(self._counts)
        self._bits.seek(0)
        for values in parallel.stream(
            lambda run: self._intensities.read(self._sample.rows(*run)), self._runs
        ):
            width = -(-len(values) // 8)  # bytes for each population
            bits = np.frombuffer(self._bits.read(width * populations), np.uint8).reshape(populations, width)
            yield values, np.unpackbits(bits, axis=1, count=len(values)).view(bool)


class FrequencyTable:
    """The rows of several samples, whose trees and channels may differ. What a sample lacks is left empty.

    Attributes
    ----------
    headings
        "sample" and "Total events", then the sizes of every population, and then all the medians.
    rows
        A list of cells for each sample.
    """

    def __init__(self, samples: Sequence[SampleFrequencies]):
        self.samples = samples
        sizes, medians = [row.size_cells() for row in samples], [row.median_cells() for row in samples]
        columns = _by_population(sizes) + _by_population(medians)
        self.headings = FIRST_HEADINGS + [SEPARATOR.join(column) for column in columns]
        self.rows: list[list[Cell]] = [
            [row.sample, row.events, *map((size | median).get, columns)]
            for row, size, median in zip(samples, sizes, medians, strict=True)
        ]

    def findings(self) -> list[Finding]:
        """Return a note for each reason why the table is not complete."""
        findings = []
        gated = [row for row in self.samples if row.populations]
        if partial := _not_in_all([row.paths for row in gated]):
            message = (
                f"The samples do not all have the same populations, so the table is empty where a sample "
                f"lacks one: {listing(partial, 4)}."
            )
            findings.append(Finding("populations_differ", "note", message))
        if partial := _not_in_all([row.markers for row in gated]):
            message = (
                f"The samples do not all have the same channels, so the table has no median where a sample "
                f"lacks one: {listing(partial, 4)}."
            )
            findings.append(Finding("channels_differ", "note", message))
        if len(self.headings) > MOST_WORKBOOK_COLUMNS:
            message = (
                f"A worksheet holds {MOST_WORKBOOK_COLUMNS:,} columns, so {WORKBOOK} has only the first of "
                f"the {len(self.headings):,} in {CSV}."
            )
            findings.append(Finding("workbook_cut_short", "note", message))
        return findings

    def contents(self) -> dict[str, bytes]:
        """Return the bytes of each of `outputs`."""
        from cytorule.io.tables.workbooks import workbook_bytes

        lines: list[Sequence[Cell]] = [self.headings, *self.rows]
        workbook = workbook_bytes(line[:MOST_WORKBOOK_COLUMNS] for line in lines)
        return {CSV: csv_bytes(lines), WORKBOOK: workbook}


def _by_population(rows: Iterable[Mapping[Column, Cell]]) -> list[Column]:
    """Return every column that any row has, with those of one population side by side."""
    statistics: dict[str, dict[str, None]] = {}
    for row in rows:
        for path, statistic in row:
            statistics.setdefault(path, {})[statistic] = None
    return [(path, statistic) for path, each in statistics.items() for statistic in each]


def _not_in_all(lists: Sequence[Sequence[str]]) -> list[str]:
    counts = Counter(name for names in lists for name in names)
    return [name for name, count in counts.items() if count < len(lists)]


def _are_our_headings(headings: Sequence[str]) -> bool:
    """A table to which the user has added a column, such as labels, is theirs and must not be replaced."""
    return list(headings[:2]) == FIRST_HEADINGS and all(SEPARATOR in each for each in headings[2:] if each)


def _is_our_csv(path: Path) -> bool:
    if not searchable_text(path).startswith(",".join(FIRST_HEADINGS)):
        return False
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        line = file.readline()
    delimiter = line.lstrip('"').removeprefix(FIRST_HEADINGS[0]).lstrip('"')[0]
    return _are_our_headings(next(csv.reader([line], delimiter=delimiter)))


def _is_our_workbook(path: Path) -> bool:
    from cytorule.io.tables.grid import pages

    try:
        (page,) = pages(path)
        return _are_our_headings([str(cell) for cell in page.rows[0].cells])
    except (CytoruleError, ValueError, IndexError):  # unreadable, or with more worksheets or no rows
        return False


def outputs(*, learnt: bool) -> Mapping[str, Recogniser]:
    """Return the table's files, each with the way to know an earlier one from the same command.

    The tables of drawn and of `learnt` populations look alike, but only the second is written with a review list.
    """

    def from_same_command(is_table: Recogniser) -> Recogniser:
        return lambda path: path.with_name(REVIEW).exists() == learnt and is_table(path)

    return {CSV: from_same_command(_is_our_csv), WORKBOOK: from_same_command(_is_our_workbook)}
