"""The third step: which scale suits each channel."""

import math
import re
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.sample import Channel, is_small
from cytorule.errors import CytoruleError, unknown
from cytorule.preprocessing.channel_kinds import is_scatter
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle, Scale
from cytorule.preprocessing.transformed import ValueScale

TRANSFORMS = ("auto", "arcsinh", "logicle", "log", "linear", "none")
TRANSFORMED = "already transformed"  # the reason saved with such a channel's scale

MASS_COFACTOR = 5.0  # the convention in mass cytometry (Bendall et al. 2011)
# Blood cells scatter within a decade or so and are viewed linearly. Bacteria and particles span more than this.
LINEAR_SCATTER_DECADES = 2
# Noise is measured from the negative values if there are this many, and this share; fewer may be stray events.
MIN_NEGATIVES = 10
MIN_NEGATIVE_SHARE = 0.005
# Without negative values, this quantile stands for the noise: low, so that dim cells are still spread out.
NOISE_QUANTILE = 0.02
# No detector resolves more than about five decades, so a cofactor further below the top would only spread noise.
MAX_DECADES = 5
LOGICLE_DECADES = 4.5  # the usual display
# The estimate of a logicle's width can come out negative, or so wide that the whole scale is linear.
MIN_LOGICLE_WIDTH, MAX_LOGICLE_WIDTH, USUAL_LOGICLE_WIDTH = 0.25, 2.0, 0.5


@dataclass(frozen=True)
class Transform:
    """The user's choice of scale for the stains."""

    name: str  # one of TRANSFORMS
    cofactor: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Transform":
        """Read a choice such as "logicle" or "arcsinh:150"."""
        name, _, cofactor = text.lower().partition(":")
        if name not in TRANSFORMS:
            raise unknown("transform", name, TRANSFORMS, parameter="transform")
        if cofactor and not (name == "arcsinh" and re.fullmatch(r"\d+\.?\d*", cofactor)):
            message = f"'{text}' is not a transform; a cofactor is given as in arcsinh:150."
            raise CytoruleError(message, code="unknown_transform", parameter="transform")
        return cls(name, float(cofactor) if cofactor else None)

    @property
    def changes_nothing(self) -> bool:
        return self.name in ("linear", "none")

    @property
    def implies_raw(self) -> bool:
        """Whether a scale was asked for by name, which nobody does for values that are transformed already."""
        return self.name != "auto" and not self.changes_nothing


def choose_scale(
    channel: Channel, values: Floats, transform: Transform, *, found: ValueScale, mass: bool
) -> tuple[Scale, str]:
    """Return a channel's scale and the reason for it.

    `values` are its finite compensated values, `found` is the scale that the files are on already, and
    `mass` says that they come from a mass cytometer.
    """
    is_transformed = found is ValueScale.DISPLAY or (found is ValueScale.ANALYSIS and is_small(values))
    if is_transformed and not is_scatter(channel):
        return Linear(), TRANSFORMED
    if transform.changes_nothing:
        return Linear(), "as asked"
    if channel.decades and (transform.name in ("auto", "log") or is_scatter(channel)):
        return Log(channel.offset), "log amplifier"
    if is_scatter(channel):
        if is_transformed or is_small(values) or _decades(values) < LINEAR_SCATTER_DECADES:
            return Linear(), "scatter"
        return Arcsinh(_cofactor(values)), "scatter that spans several decades"
    if transform.name == "log":
        return Log(_two_digits(np.quantile(_positives(values), 0.001))), "as asked"
    if transform.name == "logicle":
        return _logicle(values), "as asked"
    if transform.cofactor is not None:
        return Arcsinh(transform.cofactor), "as asked"
    scale = Arcsinh(MASS_COFACTOR if mass else _cofactor(values))
    if transform.name == "arcsinh":
        return scale, "as asked"
    return scale, "mass cytometry" if mass else "linear fluorescence"


def _positives(values: Floats) -> Floats:
    """Return the values above zero or, if there is none, a 1 to stand in for them."""
    positives = values[values > 0]
    return positives if len(positives) else np.ones(1)


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def _decades(values: Floats) -> float:
    """Return how many decades the values span, leaving out stray events at either end."""
    low, high = np.quantile(_positives(values), [0.01, 0.999])
    return math.log10(high) - math.log10(low)


def _cofactor(values: Floats) -> float:
    """Return the size of the noise, below which an arcsinh scale should be linear."""
    negatives = -values[values < 0]
    if len(negatives) >= max(MIN_NEGATIVES, MIN_NEGATIVE_SHARE * len(values)):
        # For Gaussian noise about zero the median size is 0.67 standard deviations, so this is two of them.
        noise = 3 * np.median(negatives)
    else:
        # Noise that was clipped at zero left as many small positive values as zeros, so look beyond those.
        clipped_share = float(np.mean(values <= 0))
        noise = np.quantile(_positives(values), min(0.5, NOISE_QUANTILE + 2 * clipped_share))
    lowest = np.quantile(np.abs(values), 0.999) / 10**MAX_DECADES
    return _two_digits(max(float(noise), lowest, 1e-30))  # a cofactor must be above 0


def _logicle(values: Floats) -> Logicle:
    """Use the width of Parks et al. (2006): W = (M - log10(T / |r|)) / 2, where r is a low negative value."""
    top = 2.0 ** math.ceil(math.log2(_positives(values).max()))
    negatives = values[values < 0]
    width = USUAL_LOGICLE_WIDTH
    if len(negatives):
        width = (LOGICLE_DECADES - math.log10(top / -np.quantile(negatives, 0.05))) / 2
    return Logicle(top, round(min(max(width, MIN_LOGICLE_WIDTH), MAX_LOGICLE_WIDTH), 2), LOGICLE_DECADES)
