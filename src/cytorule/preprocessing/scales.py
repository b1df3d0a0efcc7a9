"""The scales on which channels are modelled and drawn."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cytorule.arrays import Floats
from cytorule.errors import CytoruleError

LINEAR, LOG, ARCSINH = range(3)  # how the compiled code knows a scale


class _Scale(Struct, frozen=True, tag_field="scale", tag=str.lower):
    def __post_init__(self) -> None:
        if not 0 < self.code[1] < np.inf:
            raise CytoruleError(f"{self} is not a valid scale: its parameter must be above 0.")

    @property
    def code(self) -> tuple[int, float]:
        return LINEAR, 1.0

    def forward(self, values: ArrayLike) -> Floats:
        """Return scale values on this scale, bit for bit as a model computes them."""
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
        return self.cofactor * np.sinh(np.asarray(values, dtype=np.float64))

    def __str__(self) -> str:
        return f"arcsinh (cofactor {self.cofactor:g})"


class Logicle(_Scale, frozen=True):
    """Gating-ML's logicle: top of scale `t` maps to 1, over `m` decades of which `w` are nearly linear."""

    t: float
    w: float
    m: float = 4.5
    a: float = 0.0

    def __post_init__(self) -> None:
        sized = 1e-30 < self.t < 1e30 and 0 < self.m <= 30
        if not (sized and 0 <= self.w <= self.m / 2 and -self.w <= self.a <= self.m - 2 * self.w):
            raise CytoruleError(f"{self} is not a valid scale.")

    def forward(self, values: ArrayLike) -> Floats:
        from flowutils.transforms import logicle

        return self._through(logicle, values)

    def inverse(self, values: ArrayLike) -> Floats:
        from flowutils.transforms import logicle_inverse

        return self._through(logicle_inverse, values)

    def _through(self, function: Any, values: ArrayLike) -> Floats:
        result = np.array(values, dtype=np.float64)
        finite = np.isfinite(result)
        if finite.any():
            result[finite] = function(result[finite], None, t=self.t, m=self.m, w=self.w, a=self.a)
        return result

    def __str__(self) -> str:
        return f"logicle (T {self.t:g}, W {self.w:g}, M {self.m:g}, A {self.a:g})"


Scale = Linear | Log | Arcsinh | Logicle
