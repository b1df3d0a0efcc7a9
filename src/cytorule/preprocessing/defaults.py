"""The defaults: which channels are measurements, and which scale suits each."""

import math
import re
from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats, Values
from cytorule.data.channels import METAL, SCATTER, channel_key, names_a_stain
from cytorule.data.sample import Channel
from cytorule.data.spillover import COMPENSATED
from cytorule.errors import CytoruleError, unknown
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle, Scale

TRANSFORMS = ("auto", "arcsinh", "logicle", "log", "linear", "none")
MASS_COFACTOR = 5.0
TRANSFORMED_TOP = 20.0  # arcsinh and log values stay below this; no detector's whole range does
DISPLAY_TOP = 4_500.0  # analysis programs export transformed values on 1,024 or 4,096 steps
MACSQUANT_RANGE = 1_000  # its raw values are on 0 to 1,000, so dim ones look like transformed values
TRANSFORMED = "already transformed"
CODES = "a few whole numbers, like a label"

_SCATTER = re.compile(rf"{SCATTER}|^width$|[-_. ](?:w|width)$|^tof$", re.IGNORECASE)
_MASS = re.compile(rf"(?:{METAL})\)?D[id]$|^(?:{METAL})(?:_|$)", re.IGNORECASE)


def behaves_as_bookkeeping(channels: Sequence[Channel], files: Sequence[Values]) -> list[str | None]:
    """Return for each channel why its values cannot be measurements, given each file's events in order."""
    columns = [[block[np.isfinite(block[:, j]), j] for block in files] for j in range(len(channels))]
    whole = [all((values == np.floor(values)).all() for values in column) for column in columns]
    reasons = [
        _behaviour(column, whole=flag, odd=2 * sum(whole) <= len(whole), named=_surely_measured(channel))
        for channel, column, flag in zip(channels, columns, whole, strict=True)
    ]
    coarse = None not in reasons  # then few values are how this instrument measures
    return [None if coarse and why == CODES else why for why in reasons]


def _surely_measured(channel: Channel) -> bool:
    return names_a_stain(channel.name) or names_a_stain(channel.label) or is_scatter(channel)


def _behaviour(files: Sequence[Values], *, whole: bool, odd: bool, named: bool) -> str | None:
    """`odd` says that whole numbers stand out in these files, and `named` that the name is a stain's."""
    if not any(map(len, files)):
        return "holds no numbers"
    steps = np.concatenate([np.diff(values) for values in files])
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    if len(steps) and not more:
        return "constant within each file"
    if more > 20 * fewer + 10:
        return "follows the order of events, like a clock"
    rare_steps = fewer + more < len(steps) / 100
    if len(steps) < 200 or not (whole or rare_steps):
        return None
    distinct, counts = np.unique(np.concatenate(files), return_counts=True)
    if named and len(distinct) > 2:
        return None
    mostly_zero = distinct[counts.argmax()] == 0  # as is a marker that is seldom seen
    if rare_steps and not (mostly_zero and counts.max() > 0.9 * counts.sum()):
        return "the same over long runs of events, like a sample number"
    if not whole:
        return None
    if len(distinct) == 2 or (len(distinct) <= 16 and (odd or not mostly_zero)):
        return CODES
    if odd and len(distinct) <= 200 and min(counts[0], counts[-1]) > max(5, counts.mean() / 4):
        return CODES  # a measurement thins out towards one end at least
    chance_repeats = sum(len(values) ** 2 for values in files) / (2 * float(np.ptp(distinct)))
    if chance_repeats > 20 and all(len(np.unique(values)) == len(values) for values in files):
        return "a different whole number for each event, like a row number"
    return None


def raw_twins(channels: Sequence[Channel]) -> set[int]:
    """Return the uncompensated channels that a FlowJo export holds beside their compensated copies."""
    compensated = {channel_key(channel.name) for channel in channels if COMPENSATED.match(channel.name)}
    return {
        i
        for i, c in enumerate(channels)
        if not COMPENSATED.match(c.name) and channel_key(c.name) in compensated
    }


def is_scatter(channel: Channel) -> bool:
    """Return whether a channel measures scatter or pulse width, which are not stains."""
    return bool(_SCATTER.search(channel.name) or _SCATTER.search(channel.label))


def is_mass(channels: Sequence[Channel], instrument: str) -> bool:
    """Return whether the channels come from a mass cytometer."""
    metals = sum(bool(_MASS.search(channel.name)) for channel in channels)
    named = re.search("cytof|helios|dvs|fluidigm", instrument, re.IGNORECASE)
    return bool(named) or 2 * metals > len(channels)


def _small(column: Floats) -> bool:
    return bool(np.abs(column).max() <= TRANSFORMED_TOP)


def _stains(channels: Sequence[Channel], values: Floats) -> list[tuple[Channel, Floats]]:
    """A dead detector tells nothing of how a file was processed."""
    pairs = zip(channels, values.T, strict=True)
    return [(c, column) for c, column in pairs if not is_scatter(c) and column.min() < column.max()]


def on_analysis_scale(channels: Sequence[Channel], values: Floats) -> bool:
    """Return whether most stains hold values so small that they must have been transformed already."""
    stains = _stains(channels, values)
    small = [looks_transformed(channel, column) for channel, column in stains]
    return 2 * sum(small) > len(small)


def looks_transformed(channel: Channel, column: Floats) -> bool:
    """Return whether one stain's values are too small to be a detector's."""
    return not (channel.integer or channel.range == MACSQUANT_RANGE or is_scatter(channel)) and _small(column)


def surely_raw(channels: Sequence[Channel], values: Floats) -> bool:
    """Return whether in most stains the noise alone is larger than any transformed value."""
    noisy = [column.min() < -TRANSFORMED_TOP for _, column in _stains(channels, values)]
    return 2 * sum(noisy) > len(noisy)


def on_display_scale(channels: Sequence[Channel], values: Floats) -> bool:
    """Linear fluorescence crowds the bottom of its range in some stain; transformed values do so in none."""
    stains = [column for _, column in _stains(channels, values)]
    if not stains or any(c.decades or c.range == MACSQUANT_RANGE for c in channels):
        return False
    low, middle, high = np.quantile(stains, [0.01, 0.5, 0.999], axis=1)
    return bool(high.max() <= DISPLAY_TOP and (middle - low >= 0.05 * (high - low)).all())


def choose_scales(
    channels: Sequence[Channel], values: Floats, transform: str, *, mass: bool, raw: bool
) -> list[tuple[Scale, str]]:
    """Return each channel's scale, with the reason, from finite compensated values (events by channels).

    `raw` says that the values are known not to have been transformed.
    """
    name, _, given = transform.lower().partition(":")
    if name not in TRANSFORMS:
        raise unknown("transform", name, TRANSFORMS)
    if given and not (name == "arcsinh" and re.fullmatch(r"\d+\.?\d*", given)):
        raise CytoruleError(f"'{transform}' is not a transform; a cofactor is given as in arcsinh:150.")
    transformed = not raw and on_analysis_scale(channels, values)
    displayed = not (raw or mass or transformed) and on_display_scale(channels, values)

    def choose(channel: Channel, column: Floats) -> tuple[Scale, str]:
        if name in ("linear", "none"):
            return Linear(), "as asked"
        if channel.decades and (name in ("auto", "log") or is_scatter(channel)):
            return Log(channel.offset), "log amplifier"
        if is_scatter(channel):
            if _decades(column) < 2 or _small(column) or displayed:
                return Linear(), "scatter"
            return Arcsinh(_cofactor(column)), "scatter that spans several decades"
        if name == "auto" and (displayed or (transformed and _small(column))):
            return Linear(), TRANSFORMED
        if name == "log":
            return Log(_rounded(np.quantile(_positives(column), 0.001))), "as asked"
        if name == "logicle":
            return _logicle(column), "as asked"
        why = "as asked" if name != "auto" else "mass cytometry" if mass else "linear fluorescence"
        return Arcsinh(float(given) if given else MASS_COFACTOR if mass else _cofactor(column)), why

    return [choose(channel, column) for channel, column in zip(channels, values.T, strict=True)]


def _positives(column: Floats) -> Floats:
    return column[column > 0] if (column > 0).any() else np.ones(1)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _decades(column: Floats) -> float:
    low, high = np.quantile(_positives(column), [0.01, 0.999])
    return math.log10(high) - math.log10(low)


def _cofactor(column: Floats) -> float:
    """Return the size of the noise, below which the scale should be linear."""
    negatives = -column[column < 0]
    if len(negatives) >= max(10, len(column) / 200):
        noise = 3 * np.median(negatives)  # two standard deviations, for Gaussian noise about zero
    else:  # noise that was clipped at zero still shows in the share of zeros
        noise = np.quantile(_positives(column), min(0.5, 0.02 + 2 * float(np.mean(column <= 0))))
    return _rounded(max(float(noise), np.quantile(np.abs(column), 0.999) / 1e5, 1e-30))


def _logicle(column: Floats) -> Logicle:
    """Parks' width from the negative values, bounded because the estimate can come out negative."""
    top, negatives = 2.0 ** math.ceil(math.log2(_positives(column).max())), column[column < 0]
    width = (4.5 - math.log10(top / -np.quantile(negatives, 0.05))) / 2 if len(negatives) else 0.5
    return Logicle(top, round(min(max(width, 0.25), 2.0), 2))


def pile_up(column: Floats) -> float | None:
    """Return the maximum if events pile up on it, which is how saturation shows in floats and tables."""
    top = column.max()
    count, below = np.count_nonzero(column == top), column[column < top]
    if count < 3 or not len(below) or count <= 3 * np.count_nonzero(below == below.max()):
        return None
    return float(top)
