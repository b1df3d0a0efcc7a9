"""Whether values are raw, or another program has already put them on an arcsinh, log or display scale.

Values alone cannot say: a dim raw file looks like a transformed one. So a file as an instrument wrote it is
raw, and values decide only for tables and for files that were rewritten. Some programs rewrite a file and leave no
trace of it, so tiny values are believed to be raw only if they show an instrument's noise or its long bright tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import TRANSFORMED_TOP, Channel, Sample, most_are_small
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import option
from cytorule.io.fcs.history import names_its_instrument, was_rewritten, was_transformed
from cytorule.preprocessing.channel_kinds import is_scatter

# Analysis programs export transformed values on a display scale of 1,024 or 4,096 steps, and overshoot a little.
DISPLAY_TOP = 4_500.0
# Linear fluorescence crowds the bottom of its span, and a transform spreads it out. A stain is crowded if its
# median lies in this lowest share of the span.
CROWDED = 0.05
# On the usual range of 2^18, a detector's noise is wider than this, as it spans at least a few steps of its
# digitiser. A population on an arcsinh, log or logicle scale is narrower. A smaller range has finer steps.
LEAST_NOISE, USUAL_RANGE = 1.5, 2**18
QUARTER_WIDTH = 0.637  # of the densest quarter of a normal distribution, in standard deviations
# The events of each file that are looked at to compare its scale with the others', and the fewest that can
# show it: a handful of raw events may all be dim.
CHECKED_EVENTS = 1_000
MIN_CHECKED_EVENTS = 100


class Origin(Enum):
    """What a file declares about where its values come from."""

    INSTRUMENT = auto()  # they are as an instrument wrote them
    # An instrument's file, saved again by a program that may or may not have transformed it.
    REWRITTEN = auto()
    TRANSFORMED = auto()  # the program that saved it says that it transformed them
    UNKNOWN = auto()  # a table, or an FCS file that names no instrument


class ValueScale(Enum):
    RAW = auto()
    ANALYSIS = auto()  # stains are arcsinh or log values; scatter may still be raw
    DISPLAY = auto()  # every channel is in steps of a plot's axis


def origin_of(sample: Sample) -> Origin:
    """Return what a file declares, without reading its events."""
    if sample.kind == "fcs" and all(channel.integer for channel in sample.channels):
        return Origin.INSTRUMENT  # transformed values need fractions
    if was_transformed(sample.keywords):
        return Origin.TRANSFORMED
    if sample.kind != "fcs" or not names_its_instrument(sample.keywords):
        return Origin.UNKNOWN
    ranges = [sample.channels[column].range for column in _stain_columns(sample.channels)]
    if most_are_small([np.array([top]) for top in ranges if top]):
        return Origin.TRANSFORMED  # no detector has so small a range, so it was fitted to new values
    return Origin.REWRITTEN if was_rewritten(sample.keywords) else Origin.INSTRUMENT


def value_scale(
    samples: Sequence[Sample], channels: Sequence[Channel], values: Floats, *, ask: bool
) -> ValueScale:
    """Return the scale of the training files, given their finite `values`, events by `channels`.

    Where the files leave it open, they are refused if `ask`, and otherwise taken as transformed.
    """
    origins = {origin_of(sample) for sample in samples}
    # A dead detector, which holds one value, tells nothing of how a file was processed.
    live = [j for j, channel in enumerate(channels) if not is_scatter(channel) and np.ptp(values[:, j])]
    stains = [values[:, j] for j in live]
    if not stains:
        return ValueScale.RAW
    if most_are_small(stains):
        as_acquired = Origin.INSTRUMENT in origins
        if as_acquired and np.mean([_looks_raw(channels[j], values[:, j]) for j in live]) > 0.5:
            return ValueScale.RAW
        if ask and (as_acquired or origins == {Origin.REWRITTEN}):
            raise _raw_or_transformed(samples[0])
        return ValueScale.ANALYSIS
    if Origin.INSTRUMENT in origins:
        return ValueScale.RAW
    if all(_may_be_displayed(sample, channels) for sample in samples) and _fill_a_display(stains):
        return ValueScale.DISPLAY
    return ValueScale.RAW


def _looks_raw(channel: Channel, values: Floats) -> bool:
    """Return whether a stain's tiny values are whole steps, as wide as a detector's noise, or crowded."""
    ordered, quarter = np.sort(values), max(1, len(values) // 4)
    peak_width = (ordered[quarter:] - ordered[:-quarter]).min() / QUARTER_WIDTH
    noise = LEAST_NOISE * min(1, (channel.range or USUAL_RANGE) / USUAL_RANGE)
    # A pile at zero, as in mass cytometry, is crowded on every scale.
    return bool(channel.integer or peak_width >= noise or (peak_width > 0 and _crowded([values]).all()))


def _raw_or_transformed(sample: Sample) -> CytoruleError:
    return CytoruleError(
        f"Most stains of {sample.name} stay within ±{TRANSFORMED_TOP:g}, so its values may be dim, or another "
        "program may have transformed them and saved the file again. Use "
        f"{option('transform', 'arcsinh')} if they are raw, or {option('transform', 'none')} if they are transformed.",
        code="raw_or_transformed",
        parameter="transform",
        sample=sample.name,
    )


def _may_be_displayed(sample: Sample, channels: Sequence[Channel]) -> bool:
    """Dim raw values look just like display steps, so nothing in the file may speak for their being raw."""
    origin = origin_of(sample)
    if origin is not Origin.UNKNOWN:
        return origin is Origin.TRANSFORMED
    has_matrix = sample.spillover is not None and not sample.spillover.is_identity
    has_detectors = any(channel.decades or (channel.range or 0) > DISPLAY_TOP for channel in channels)
    return not (has_matrix or has_detectors)


def _fill_a_display(stains: Sequence[Floats]) -> bool:
    return bool(np.quantile(stains, 0.999, axis=1).max() <= DISPLAY_TOP and not _crowded(stains).any())


def _crowded(stains: Sequence[Floats]) -> Mask:
    low, median, high = np.quantile(stains, [0.01, 0.5, 0.999], axis=1)
    return np.asarray(median - low < CROWDED * (high - low))


@dataclass(frozen=True)
class ScaleEvidence:
    """What one file shows of its scale. It is small, so one can be kept for every file of a study."""

    name: str
    origin: Origin
    mostly_small: bool = False  # most stains stay within TRANSFORMED_TOP of zero
    all_small: bool = False
    mostly_large: bool = False  # most stains go beyond it
    noisy: bool = False  # in most stains even the noise, which shows below zero, goes beyond it


def scale_evidence(sample: Sample) -> ScaleEvidence:
    """Return the evidence for `check_same_scale`. It reads one short run from the middle of the file."""
    origin = origin_of(sample)
    if sample.events < MIN_CHECKED_EVENTS:
        return ScaleEvidence(sample.name, origin)
    start = max(0, (sample.events - CHECKED_EVENTS) // 2)
    events = sample.rows(start, min(start + CHECKED_EVENTS, sample.events))
    stains = events.T[_stain_columns(sample.channels)]
    low, high = np.fmin.reduce(stains, axis=1), np.fmax.reduce(stains, axis=1)  # these pass over NaN
    live = low < high
    low, high = low[live], high[live]
    if not live.any():
        return ScaleEvidence(sample.name, origin)
    small = np.maximum(-low, high) <= TRANSFORMED_TOP
    mostly_small = bool(small.mean() > 0.5)
    return ScaleEvidence(
        sample.name,
        origin,
        mostly_small=mostly_small,
        all_small=bool(small.all()),
        mostly_large=not mostly_small,
        noisy=bool((low < -TRANSFORMED_TOP).mean() > 0.5),
    )


def check_same_scale(files: Sequence[ScaleEvidence]) -> None:
    """Refuse a study of raw and transformed files, which any rule would tell apart, naming each odd file."""
    files = sorted(files, key=lambda file: file.name)
    raw = [file for file in files if file.mostly_large and file.origin is not Origin.TRANSFORMED]
    if not raw:
        return
    witness = next((file for file in raw if file.noisy), raw[0])
    problems = [
        f"{file.name} holds values that are already transformed and {witness.name} holds raw ones, so they cannot "
        f"be compared. Export them alike, or give {option('transform')} if they really are on one scale."
        for file in files
        if _is_transformed_beside(file, witness)
    ]
    refuse_all(problems, where="The study", code="mixed_scales", parameter="transform")


def _is_transformed_beside(file: ScaleEvidence, raw: ScaleEvidence) -> bool:
    if file.mostly_small and raw.noisy:
        return True  # even a blank tube has the instrument's noise, whatever its keywords say
    if file.origin is Origin.TRANSFORMED:
        return file.mostly_small or raw.origin is Origin.INSTRUMENT
    return file.all_small and file.origin is not Origin.INSTRUMENT


@lru_cache(maxsize=16)  # the files of a study mostly have the same channels
def _stain_columns(channels: tuple[Channel, ...]) -> list[int]:
    return [
        j for j, channel in enumerate(channels) if not (is_scatter(channel) or named_as_bookkeeping(channel))
    ]
