"""The scales on which channels are modelled and drawn."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError
from cytorule.numerics.broken_lines import check_knots, through_knots
from cytorule.preprocessing.scale_codes import ARCSINH, LINEAR, LOG


class _Scale(Struct, frozen=True, tag_field="scale", tag=str.lower):
    def __post_init__(self) -> None:
        _, parameter = self.code
        if not 0 < parameter < np.inf:
            raise CytoruleError(
                f"{self} is not a valid scale: its parameter must be above 0.", code="invalid_scale"
            )

    @property
    def code(self) -> tuple[int, float]:
        """The kind of scale and its one parameter, for compiled code. A logicle passes through that unchanged."""
        return LINEAR, 1.0

    def forward(self, values: ArrayLike) -> Floats:
        """Return compensated values on this scale, bit for bit as a model computes them."""
        from cytorule.preprocessing.scaling_kernel import rescale

        result = np.array(values, dtype=np.float64, order="C")
        rescale(result.reshape(-1), *self.code)
        return result


class Linear(_Scale, frozen=True):
    def inverse(self, values: ArrayLike) -> Floats:
        return np.array(values, dtype=np.float64)

    def __str__(self) -> str:
        return "linear"


class Log(_Scale, frozen=True):
    """log10 of the value, or of `floor` for anything below that."""

    floor: float

    @property
    def code(self) -> tuple[int, float]:
        return LOG, self.floor

    def inverse(self, values: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):  # a place far beyond any measurement is infinity
            return 10 ** np.asarray(values, dtype=np.float64)

    def __str__(self) -> str:
        return f"log (floor {self.floor:g})"


class Arcsinh(_Scale, frozen=True):
    """arcsinh(value / cofactor)."""

    cofactor: float

    @property
    def code(self) -> tuple[int, float]:
        return ARCSINH, self.cofactor

    def inverse(self, values: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            return self.cofactor * np.sinh(np.asarray(values, dtype=np.float64))

    def __str__(self) -> str:
        return f"arcsinh (cofactor {self.cofactor:g})"


class Logicle(_Scale, frozen=True):
    """Gating-ML's logicle.

    The top of the scale, `t`, maps to 1. The scale spans `m` decades, of which `w` are nearly linear, and
    `a` more are added for negative values.
    """

    t: float
    w: float
    m: float = 4.5
    a: float = 0.0

    def __post_init__(self) -> None:
        finite = 1e-30 < self.t < 1e30 and 0 < self.m <= 30  # beyond these, 10**m and t overflow together
        allowed = 0 <= self.w <= self.m / 2 and -self.w <= self.a <= self.m - 2 * self.w  # by Gating-ML
        if not (finite and allowed):
            raise CytoruleError(f"{self} is not a valid scale.", code="invalid_scale")

    def forward(self, values: ArrayLike) -> Floats:
        from flowutils.transforms import logicle

        return self._on_finite_values(logicle, values)

    def inverse(self, values: ArrayLike) -> Floats:
        from flowutils.transforms import logicle_inverse

        return self._on_finite_values(logicle_inverse, values)

    def _on_finite_values(self, function: Any, values: ArrayLike) -> Floats:
        """FlowUtils would turn NaN and infinity into -1, so those are kept from it."""
        result = np.array(values, dtype=np.float64)
        finite = np.isfinite(result)
        if finite.any():
            result[finite] = function(result[finite], None, t=self.t, m=self.m, w=self.w, a=self.a)
        return result

    def __str__(self) -> str:
        return f"logicle (T {self.t:g}, W {self.w:g}, M {self.m:g}, A {self.a:g})"


PlainScale = Linear | Log | Arcsinh | Logicle


class Corrected(_Scale, frozen=True):
    """A scale that takes today's values to where such cells lay in training.

    Values go onto the `base` scale, and then along the broken line that takes `today` to `training`.
    """

    base: PlainScale
    today: tuple[float, ...]
    training: tuple[float, ...]

    def __post_init__(self) -> None:
        check_knots(np.array(self.today), np.array(self.training))

    @property
    def code(self) -> tuple[int, float]:
        return self.base.code

    @property
    def is_straight(self) -> bool:
        """Whether it only shifts and stretches the base scale, so that every gate keeps its kind of shape."""
        return len(self.today) == 2

    def forward(self, values: ArrayLike) -> Floats:
        return self.from_base(self.base.forward(values))

    def inverse(self, values: ArrayLike) -> Floats:
        return self.base.inverse(self.to_base(values))

    def from_base(self, positions: ArrayLike) -> Floats:
        return through_knots(positions, np.array(self.today), np.array(self.training))

    def to_base(self, positions: ArrayLike) -> Floats:
        return through_knots(positions, np.array(self.training), np.array(self.today))

    def __str__(self) -> str:
        return f"{self.base}, calibrated"


Scale = PlainScale | Corrected


def plain(scale: Scale) -> PlainScale:
    """Return a scale without any correction, as other programs can draw it."""
    return scale.base if isinstance(scale, Corrected) else scale
