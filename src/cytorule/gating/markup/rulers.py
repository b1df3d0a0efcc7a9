"""How the coordinates in a gate file relate to our scales."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import astuple

from cytorule.arrays import Floats
from cytorule.gating.geometry.scales import AxisScale, Biex, Hyperlog, scaled
from cytorule.gating.markup import elements
from cytorule.gating.markup.elements import TRANSFORMS, Element
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

LN10 = math.log(10)
NO_FLOOR = 1e-300  # Gating-ML's log scale has no floor and ours needs one, so it gets one under every value


@dataclass(frozen=True)
class Ruler:
    """A scale on which a file's coordinates run from 0 at the value `bottom` to 1 at `top`."""

    scale: AxisScale
    bottom: float
    top: float

    def __post_init__(self) -> None:
        if not (-math.inf < self.bottom < self.top < math.inf and 0 < self.span < math.inf):
            raise ValueError(f"its scale runs from {self.bottom:g} to {self.top:g}")

    @cached_property
    def start(self) -> float:
        """The position on our scale of the coordinate 0."""
        return float(scaled(self.scale, np.array([self.bottom]))[0])

    @cached_property
    def span(self) -> float:
        """The distance on our scale from the coordinate 0 to 1."""
        return float(scaled(self.scale, np.array([self.top]))[0]) - self.start

    def times(self, unit: float) -> "Ruler":
        """Return the same ruler for values that are multiplied by `unit`."""
        if unit == 1:
            return self
        # Only a scale's first parameter (its floor, cofactor or top) is in the units of the values.
        parameters = list(astuple(self.scale))
        if parameters:
            parameters[0] *= unit
        return Ruler(type(self.scale)(*parameters), unit * self.bottom, unit * self.top)

    def values(self, coordinates: Floats) -> Floats:
        """Return coordinates as unscaled values. Infinite ones stay so."""
        finite = np.isfinite(coordinates)
        values = coordinates.copy()
        values[finite] = self.scale.inverse(self.start + self.span * coordinates[finite])
        overflowed = np.isnan(values)
        return np.where(overflowed, np.copysign(np.inf, coordinates), values)


def read_ruler(element: Element) -> Ruler:
    """Return the ruler for a scale of Gating-ML or of FlowJo."""

    def numbers(*names: str) -> list[float]:
        return [elements.number(element, TRANSFORMS + name) for name in names]

    match elements.kind(element):
        case "flin":
            top, below = numbers("T", "A")
            return Ruler(Linear(), -below, top)
        case "linear":
            return Ruler(Linear(), *numbers("minRange", "maxRange"))
        case "flog":
            top, decades = numbers("T", "M")
            return Ruler(Log(NO_FLOOR), top / 10**decades, top)
        case "log":
            bottom, decades = numbers("offset", "decades")
            return Ruler(Log(bottom), bottom, bottom * 10**decades)
        case "fasinh":
            top, decades, extra = numbers("T", "M", "A")
            cofactor = top / math.sinh(decades * LN10)
            return Ruler(Arcsinh(cofactor), -cofactor * math.sinh(extra * LN10), top)
        case "logicle":
            return _from_0_to_1(Logicle(*numbers("T", "W", "M", "A")))
        case "hyperlog":
            return _from_0_to_1(Hyperlog(*numbers("T", "W", "M", "A")))
        case "biex":
            return _from_0_to_1(Biex(*numbers("maxRange", "width", "pos", "neg")))
    raise ValueError(
        f"its scale '{elements.kind(element)}' is not supported; "
        "choose linear, log, biexponential, logicle, hyperlog or arcsinh for that axis"
    )


def _from_0_to_1(scale: Logicle | Hyperlog | Biex) -> Ruler:
    """Return the ruler for a scale whose own positions are already the file's coordinates."""
    return Ruler(scale, *scale.inverse(np.array([0.0, 1.0])).tolist())
