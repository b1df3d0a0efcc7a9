"""One tube's events, wherever they are stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cytorule.arrays import Values
from cytorule.data.spillover import Spillover
from cytorule.findings import Finding

BLOCK_VALUES = 2**19  # few enough that a block and its scaled copy stay in the processor's cache
PREVIEW_RUNS = 20  # a preview is read in runs, since one read per event would be slow

# Arcsinh and log values stay within this of zero: arcsinh(2^24) is 17. No detector's range is so small.
TRANSFORMED_TOP = 20.0


def is_time(name: str) -> bool:
    return name.casefold() == "time"


def is_small(values: Values) -> bool:
    """Return whether one channel's values are small enough to be arcsinh or log values."""
    return bool(np.abs(values).max() <= TRANSFORMED_TOP)


def most_are_small(columns: Sequence[Values]) -> bool:
    """Return whether more than half of these channels have values that small."""
    return sum(is_small(values) for values in columns) > len(columns) / 2


class Channel(Struct, frozen=True, omit_defaults=True):
    """A measured parameter.

    A file stores a number x for each event. The scale value, which is proportional to the light, is
    `x / gain` for a linear amplifier and `offset * 10**(decades * x / range)` for a logarithmic one.
    """

    name: str  # the detector ($PnN) or the column's heading
    label: str = ""  # the marker ($PnS)
    range: float | None = None  # $PnR
    integer: bool = False  # stored as whole numbers x below `range`
    decades: float = 0.0  # above 0 for a log amplifier
    offset: float = 0.0  # the scale value of a stored 0, for a log amplifier
    gain: float = 1.0
    voltage: float | None = None

    @property
    def marker(self) -> str:
        """The shortest name a scientist would use."""
        return self.label or self.name

    @property
    def title(self) -> str:
        """The marker with its detector, as on a plot's axis."""
        return f"{self.label} ({self.name})" if self.label not in ("", self.name) else self.name

    def scale_values(self, stored: NDArray[Any]) -> NDArray[np.float64]:
        """Return the scale values of stored numbers."""
        stored = stored.astype(np.float64)
        if self.decades and self.range:
            return self.offset * 10 ** (self.decades * stored / self.range)
        return stored / self.gain

    @property
    def ceiling(self) -> float | None:
        """The scale value of a saturated event, known in advance only for integer data."""
        if not (self.integer and self.range):
            return None
        return float(self.scale_values(np.array([self.range - 1]))[0])


@dataclass(frozen=True, eq=False)
class Sample:
    """Events by channels, as scale values before compensation. Large files are read only as asked."""

    name: str  # the file's name, without its folder
    channels: tuple[Channel, ...]
    events: int
    # rows(start, stop) returns those events by all channels. The array is in C order, and may be read-only.
    rows: Callable[[int, int], Values] = field(repr=False)
    kind: str = "array"  # fcs, csv, xlsx, parquet, h5ad or array
    path: Path | None = None
    text: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)  # columns that are not numbers
    # The file's matrix, or None if it has none or was compensated already. Apply it only if it `is_plausible`.
    spillover: Spillover | None = field(default=None, repr=False)
    compensated: bool = False  # known to be compensated, even though no channel's name starts with Comp-
    keywords: Mapping[str, str] = field(default_factory=dict, repr=False)  # FCS; names in upper case
    version: str = ""  # FCS, such as "3.1"
    dataset: int = 1  # which of an FCS file's data sets this is, counting from 1
    datasets: int = 1  # how many the file holds
    notes: tuple[Finding, ...] = ()  # what was assumed in reading, and could change a result
    repairs: tuple[Finding, ...] = ()  # faults that have only one right reading

    @property
    def instrument(self) -> str:
        return self.keywords.get("$CYT", "")

    @property
    def values(self) -> Values:
        """All events by all channels."""
        return self.rows(0, self.events)

    def holding(self, events: Values) -> "Sample":
        """Return the same tube with these events, which are in memory, in place of its own."""
        return replace(self, events=len(events), rows=lambda start, stop: events[start:stop])

    def spans(self) -> list[tuple[int, int]]:
        """Return the start and stop of each block, for work that is shared among threads."""
        size = max(1, BLOCK_VALUES // max(1, len(self.channels)))
        return [(start, min(start + size, self.events)) for start in range(0, self.events, size)]

    def blocks(self) -> Iterator[Values]:
        """Yield the events in order, a few megabytes at a time."""
        return (self.rows(start, stop) for start, stop in self.spans())

    def preview(self, most: int = 20_000) -> Values:
        """Return at most `most` events, in runs spread evenly over the acquisition."""
        if self.events <= most:
            return self.values
        run = max(1, most // PREVIEW_RUNS)
        starts = np.linspace(0, self.events - run, most // run).astype(int)
        return np.concatenate([self.rows(int(start), int(start) + run) for start in starts])
