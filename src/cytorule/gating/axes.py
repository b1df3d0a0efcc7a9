"""What a gate is drawn on: a channel or a ratio, compensated and then scaled."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.data.channels import channel_key
from cytorule.data.spillover import Spillover
from cytorule.preprocessing.scales import Linear, Logicle, Scale

BIEX_STEPS = 4096
BIEX_POSITIONS = np.linspace(0, 1, BIEX_STEPS + 1)


class Matrix(Struct, frozen=True):
    """How much of each dye (row) reaches each detector (column)."""

    dyes: tuple[str, ...]
    detectors: tuple[str, ...]
    spectra: Floats

    def __post_init__(self) -> None:
        if self.spectra.shape != (len(self.dyes), len(self.detectors)) or not self.dyes:
            raise ValueError("its compensation matrix needs a row per dye and a column per detector")
        if len(set(self.dyes)) < len(self.dyes) or len(set(self.detectors)) < len(self.detectors):
            raise ValueError("its compensation matrix names a channel twice")
        if not np.isfinite(self.spectra).all() or np.linalg.matrix_rank(self.spectra) < len(self.dyes):
            raise ValueError("its compensation matrix cannot be inverted")

    @classmethod
    def of(cls, spillover: Spillover) -> "Matrix":
        return cls(spillover.channels, spillover.channels, spillover.matrix)

    def detector(self, dye: str) -> str:
        """Return the name of the channel that holds a dye once a file is compensated."""
        paired = len(self.dyes) == len(self.detectors) and dye not in self.detectors
        return self.detectors[self.dyes.index(dye)] if paired else dye

    def matches(self, other: "Matrix") -> bool:
        """Whether the two agree, in the single precision and the spelling of names that FlowJo keeps."""
        ours, theirs = (
            [channel_key(n) for n in (*map(m.detector, m.dyes), "", *m.detectors)] for m in (self, other)
        )
        return ours == theirs and np.allclose(self.spectra, other.spectra, rtol=1e-6, atol=1e-9)

    def unmixing(self) -> Floats:
        """Return dyes by detectors: least squares, which for a square matrix is its inverse."""
        return np.linalg.pinv(self.spectra.T, rtol=0).astype(np.float64)


class Signal(Struct, frozen=True, tag="signal", omit_defaults=True):
    """A detector, as it is or compensated by the file's own matrix; or a dye of a numbered matrix."""

    name: str
    compensation: Literal["none", "file"] | int = "none"
    marker: str = ""  # what the detector carried when the gate was chosen
    clocked: bool = False  # time as FlowJo shows it, which `Population.timed` turns into a file's own


class Ratio(Struct, frozen=True, tag="ratio"):
    """`a * (above - b) / (below - c)`."""

    above: Signal
    below: Signal
    a: float
    b: float
    c: float


class Hyperlog(Struct, frozen=True, tag_field="scale", tag="hyperlog"):
    """Gating-ML's hyperlog, with the parameters of `Logicle`."""

    t: float
    w: float
    m: float
    a: float

    def __post_init__(self) -> None:
        if Logicle(self.t, self.w, self.m, self.a).w == 0:  # otherwise the two allow the same parameters
            raise ValueError("its hyperlog scale has no width")

    def forward(self, values: Floats) -> Floats:
        from flowutils.transforms import hyperlog

        positions = hyperlog(values, None, t=self.t, m=self.m, w=self.w, a=self.a)
        return np.where(np.isfinite(values), positions, values)  # FlowUtils makes NaN and infinity -1

    def inverse(self, values: Floats) -> Floats:
        from flowutils.transforms import hyperlog_inverse

        return hyperlog_inverse(values, None, t=self.t, m=self.m, w=self.w, a=self.a)


class Biex(Struct, frozen=True, tag_field="scale", tag="biex"):
    """FlowJo's biexponential scale, from 0 to 1. It is a table, and values beyond it lie on its ends."""

    top: float
    width: float  # the "width basis", negative
    decades: float
    extra: float  # negative decades

    def __post_init__(self) -> None:
        usable = self.top > 0 and self.width <= -1 and math.log10(-self.width) / 2 < self.decades < 20
        if not (usable and abs(self.extra) < 20 and (np.diff(_biex_table(self)) > 0).all()):
            raise ValueError("its biexponential scale has impossible parameters")

    def forward(self, values: Floats) -> Floats:
        return np.interp(values, _biex_table(self), BIEX_POSITIONS)

    def inverse(self, values: Floats) -> Floats:
        return np.interp(values, BIEX_POSITIONS, _biex_table(self))

    def logicle(self) -> Logicle:
        """Return the standard scale that is closest to this one."""
        width = min(math.log10(-self.width), self.decades) / 2
        return Logicle(self.top, width, self.decades, min(max(self.extra, 0), self.decades - 2 * width))


@lru_cache(maxsize=256)
def _biex_table(scale: Biex) -> Floats:
    """The value at each step: a rising less a falling exponential, mirrored about a zero on a whole step."""
    half = math.log10(-scale.width) / 2
    below, above = max(scale.extra, 0) + half, scale.decades - half
    zero = min(int(below * BIEX_STEPS / (below + above)), BIEX_STEPS // 2)
    decades = below * BIEX_STEPS / zero if zero else above
    rise, width = decades * math.log(10), half / decades

    # As in the logicle scale, the falling rate solves 2 ln(fall / rise) + width (rise + fall) = 0.
    low, high = 0.0, rise
    for _ in range(60):
        fall = (low + high) / 2
        low, high = (fall, high) if 2 * math.log(fall / rise) + width * (rise + fall) < 0 else (low, fall)

    position = np.arange(zero, BIEX_STEPS + 1) / (BIEX_STEPS + 1)
    turn = (rise + fall) * (width + below / decades)
    curve = np.exp(rise * (position - 1)) - np.exp(turn - rise - fall * position)
    positive = scale.top * (curve - curve[0])
    return np.concatenate([-positive[zero:0:-1], positive])


AxisScale = Scale | Hyperlog | Biex


def scaled(scale: AxisScale, values: Floats) -> Floats:
    """Return values on a scale, sparing linear axes the time it takes to load the compiler."""
    return values if isinstance(scale, Linear) else scale.forward(values)


class Axis(Struct, frozen=True, omit_defaults=True):
    """A value on a scale. Events beyond `low` or `high`, which are unscaled, are piled on that edge."""

    source: Signal | Ratio
    scale: AxisScale = Linear()
    low: float | None = None
    high: float | None = None

    @property
    def signals(self) -> tuple[Signal, ...]:
        return (self.source,) if isinstance(self.source, Signal) else (self.source.above, self.source.below)

    def on(self, changed: Mapping[Signal, Signal]) -> "Axis":
        """Return this axis with its signals exchanged."""
        source = self.source
        if isinstance(source, Signal):
            return replace(self, source=changed[source])
        return replace(self, source=replace(source, above=changed[source.above], below=changed[source.below]))

    def place(self, values: Floats) -> Floats:
        """Return where unscaled values lie on this axis."""
        if self.low is not None or self.high is not None:
            values = np.clip(values, self.low, self.high)
        return scaled(self.scale, values)
