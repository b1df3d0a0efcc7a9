"""The scales that gate files use beyond those of our own preprocessing."""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats
from cytorule.preprocessing.scales import Linear, Logicle, Scale

BIEX_STEPS = 4096  # FlowJo defines its biexponential scale by a table of this many steps
BIEX_POSITIONS = np.linspace(0, 1, BIEX_STEPS + 1)
MOST_DECADES = 20  # more than any instrument has, and few enough that the table cannot overflow


class Hyperlog(Struct, frozen=True, tag_field="scale", tag="hyperlog"):
    """Gating-ML's hyperlog, with the parameters of `Logicle`."""

    t: float
    w: float
    m: float
    a: float

    def __post_init__(self) -> None:
        Logicle(self.t, self.w, self.m, self.a)  # refuses the parameters that neither scale allows
        if self.w == 0:
            raise ValueError("its hyperlog scale has no width")

    def forward(self, values: Floats) -> Floats:
        from flowutils.transforms import hyperlog

        positions = hyperlog(values, None, t=self.t, m=self.m, w=self.w, a=self.a)
        return np.where(np.isfinite(values), positions, values)  # FlowUtils turns NaN and infinity into -1

    def inverse(self, values: Floats) -> Floats:
        from flowutils.transforms import hyperlog_inverse

        return hyperlog_inverse(values, None, t=self.t, m=self.m, w=self.w, a=self.a)


class Biex(Struct, frozen=True, tag_field="scale", tag="biex"):
    """FlowJo's biexponential scale, from 0 to 1. Values beyond its table are placed at 0 or 1."""

    top: float
    width: float  # FlowJo's "width basis", which is negative
    decades: float
    extra: float  # FlowJo's "extra negative decades"

    def __post_init__(self) -> None:
        in_range = (
            self.top > 0
            and self.width <= -1
            and math.log10(-self.width) / 2 < self.decades < MOST_DECADES
            and abs(self.extra) < MOST_DECADES
        )
        if not in_range or not (np.diff(_biex_table(self)) > 0).all():
            raise ValueError("its biexponential scale has impossible parameters")

    def forward(self, values: Floats) -> Floats:
        return np.interp(values, _biex_table(self), BIEX_POSITIONS)

    def inverse(self, values: Floats) -> Floats:
        return np.interp(values, BIEX_POSITIONS, _biex_table(self))

    def logicle(self) -> Logicle:
        """Return the logicle scale that is closest to this one, for Gating-ML, which has no biexponential."""
        width = min(math.log10(-self.width), self.decades) / 2
        return Logicle(self.top, width, self.decades, min(max(self.extra, 0), self.decades - 2 * width))


@lru_cache(maxsize=256)
def _biex_table(scale: Biex) -> Floats:
    """Return the unscaled value at each step of the scale.

    Above zero it is a rising exponential less a falling one. Below zero it is the mirror image of that.
    """
    linear_decades = math.log10(-scale.width) / 2
    decades_below = max(scale.extra, 0) + linear_decades
    decades_above = scale.decades - linear_decades

    # FlowJo puts zero on a whole step, and stretches the decades so that it fits.
    zero_step = min(int(decades_below * BIEX_STEPS / (decades_below + decades_above)), BIEX_STEPS // 2)
    decades = decades_below * BIEX_STEPS / zero_step if zero_step else decades_above
    rise = decades * math.log(10)
    width = linear_decades / decades

    # As in the logicle scale, the falling rate solves 2 ln(fall / rise) + width (rise + fall) = 0. Bisection
    # finds it to double precision, without the time that it takes to import SciPy.
    low, high = 0.0, rise
    for _ in range(60):
        fall = (low + high) / 2
        if 2 * math.log(fall / rise) + width * (rise + fall) < 0:
            low = fall
        else:
            high = fall

    position = np.arange(zero_step, BIEX_STEPS + 1) / (BIEX_STEPS + 1)
    turn = (rise + fall) * (width + decades_below / decades)
    curve = np.exp(rise * (position - 1)) - np.exp(turn - rise - fall * position)
    positive = scale.top * (curve - curve[0])
    return np.concatenate([-positive[zero_step:0:-1], positive])


AxisScale = Scale | Hyperlog | Biex


def scaled(scale: AxisScale, values: Floats) -> Floats:
    """Return values on a scale. Linear ones are returned as they are, which saves loading numba."""
    return values if isinstance(scale, Linear) else scale.forward(values)
