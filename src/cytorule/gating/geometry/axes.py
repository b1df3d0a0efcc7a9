"""What a gate is drawn on: a channel or a ratio of two, compensated and then scaled."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.gating.geometry.scales import AxisScale, scaled
from cytorule.preprocessing.scales import Linear


class Signal(Struct, frozen=True, tag="signal", omit_defaults=True):
    """A channel as a gate reads it: unscaled, and compensated in a stated way.

    Attributes
    ----------
    name
        A detector, or a dye if `compensation` is a number.
    compensation
        "none", "file" for each file's own matrix, or the number of one of the population's matrices.
    marker
        The marker that the detector carried when the gate was chosen. A file with another one is refused.
    flowjo_time
        Whether this is time as FlowJo shows it, which `Population.on_clock` turns into a file's own.
    """

    name: str
    compensation: Literal["none", "file"] | int = "none"
    marker: str = ""
    flowjo_time: bool = False


class Ratio(Struct, frozen=True, tag="ratio"):
    """Gating-ML's ratio of two channels: `a * (above - b) / (below - c)`."""

    above: Signal
    below: Signal
    a: float
    b: float
    c: float


class Axis(Struct, frozen=True, omit_defaults=True):
    """One axis of a plot. Events beyond `low` or `high`, which are unscaled, are piled on that edge."""

    source: Signal | Ratio
    scale: AxisScale = Linear()
    low: float | None = None
    high: float | None = None

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The one signal that it shows, or the two of its ratio."""
        if isinstance(self.source, Signal):
            return (self.source,)
        return (self.source.above, self.source.below)

    @property
    def is_plain(self) -> bool:
        """Whether it is linear and has no edges, so that positions on it are the unscaled values."""
        return self == Axis(self.source)

    def with_signals(self, replacements: Mapping[Signal, Signal]) -> "Axis":
        """Return this axis with each signal replaced."""
        source = self.source
        if isinstance(source, Signal):
            return replace(self, source=replacements[source])
        ratio = replace(source, above=replacements[source.above], below=replacements[source.below])
        return replace(self, source=ratio)

    def place(self, values: Floats) -> Floats:
        """Return the positions of unscaled values on this axis."""
        if self.low is not None or self.high is not None:
            values = np.clip(values, self.low, self.high)
        return scaled(self.scale, values)
