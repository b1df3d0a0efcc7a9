"""One tube's events, wherever they are stored."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cytorule.arrays import Values
from cytorule.data.spillover import Spillover
from cytorule.findings import Finding

BLOCK_VALUES = 2**19  # a block and its scaled copy stay in the processor's cache


def is_time(name: str) -> bool:
    return name.casefold() == "time"


class Channel(Struct, frozen=True, omit_defaults=True):
    """A measured parameter. Its scale value is `x / gain`, or `offset * 10**(decades * x / range)` if log-amplified."""

    name: str  # the detector ($PnN) or the column's heading
    label: str = ""  # the marker ($PnS)
    range: float | None = None  # $PnR
    integer: bool = False  # stored as whole numbers x below `range`
    decades: float = 0.0  # above 0 for a log amplifier
    offset: float = 0.0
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
    rows: Callable[[int, int], Values] = field(repr=False)  # events start to stop, C order, maybe read-only
    kind: str = "array"  # fcs, csv, xlsx, parquet, h5ad or array
    path: Path | None = None
    text: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)  # columns that are not numbers
    spillover: Spillover | None = field(default=None, repr=False)  # None if absent or already applied
    compensated: bool = False  # known to be so, though the channels' names do not say it
    keywords: Mapping[str, str] = field(default_factory=dict, repr=False)  # FCS; names in upper case
    version: str = ""  # FCS, such as "3.1"
    dataset: int = 1
    datasets: int = 1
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
        """Return at most `most` events, in twenty runs spread evenly over the acquisition."""
        if self.events <= most:
            return self.values
        run = max(1, most // 20)
        starts = np.linspace(0, self.events - run, most // run).astype(int)
        return np.concatenate([self.rows(int(start), int(start) + run) for start in starts])
