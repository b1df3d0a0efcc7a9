"""Faults in the training tubes that a rule would learn in place of the cells."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Ints, Values
from cytorule.data.sample import Sample
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import CHECKED_EVENTS, FEWEST_EVENTS, Fault, Health, Limits
from cytorule.qc.instrument_settings import compare_training_settings
from cytorule.qc.training_files import faults_among_tubes, limits_of_classes, shows_no_signal
from cytorule.wording import listing, percent

CHECKED_BLOCKS = 4  # of a large file, spread over its acquisition

# Given a file's index and the start and stop of a block, returns its raw events and a number for each that
# stands for its class and donor. The number is negative for an event that is not used.
BlockReader = Callable[[int, int, int], tuple[Values, Ints]]


@dataclass(frozen=True)
class CheckedTubes:
    """The preprocessing without any dead channels, the limits for new files, and what the user must know."""

    preprocessing: Preprocessing
    limits: Limits | None  # None if no class has enough events to set them
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _TubeHealth:
    name: str
    whole: Health
    classes: list[Health]


def check_tubes(
    samples: Sequence[Sample],
    read_block: BlockReader,
    preprocessing: Preprocessing,
    relearn: Callable[[list[str]], Preprocessing] | None,
) -> CheckedTubes:
    """Check the channels and settings of the training files, and leave out any channel that looks dead.

    A tube in which a channel shows no signal has a dead detector or cells that lack the marker, and its values
    cannot say which. A rule that learnt a dead detector would fail on every later file, so the channel goes.

    Parameters
    ----------
    relearn
        Returns the preprocessing for the channels named. None if the user chose the channels, which are then
        all kept.
    """
    measured = [
        _tube_health(index, sample, read_block, preprocessing) for index, sample in enumerate(samples)
    ]
    tubes = [tube for tube in measured if tube is not None]
    faults = _faults_by_channel(tubes, preprocessing)
    dead = [
        channel
        for channel, by_file in faults.items()
        if any(shows_no_signal(fault, preprocessing.scales[channel]) for _, fault in by_file)
    ]
    names = [channel.name for channel in preprocessing.channels]
    live = [name for channel, name in enumerate(names) if channel not in dead]

    checked = preprocessing
    if dead and live and relearn is not None:
        reasons = {preprocessing.channels[channel].title: _symptom(faults[channel]) for channel in dead}
        checked = replace(relearn(live), left_out=preprocessing.left_out | reasons)
    kept = [preprocessing.channels.index(channel) for channel in checked.channels]
    findings = [
        _warning(preprocessing, channel, by_file, left_out=channel not in kept)
        for channel, by_file in sorted(faults.items())
    ]
    findings += _spillover_warnings(samples[0], preprocessing, checked, kept)
    findings += compare_training_settings(checked, samples)
    classes = [health.take(kept) for tube in tubes for health in tube.classes]
    limits = limits_of_classes(classes, checked.scales) if classes else None
    return CheckedTubes(checked, limits, tuple(findings))


def _tube_health(
    index: int, sample: Sample, read_block: BlockReader, preprocessing: Preprocessing
) -> _TubeHealth | None:
    """Return the health of a file's labelled events, together and by class, or None if they are too few."""
    binding = preprocessing.bind(sample)
    spans = sample.spans()
    blocks = [read_block(index, *span) for span in spans[:: math.ceil(len(spans) / CHECKED_BLOCKS)]]
    raw = np.concatenate([events for events, _ in blocks])
    classes = np.concatenate([numbers for _, numbers in blocks])

    def health_of(rows: Ints) -> Health | None:
        events = raw[rows[:: len(rows) // CHECKED_EVENTS + 1]]
        scaled = binding.scaled(events)
        finite = np.isfinite(scaled).all(axis=1)
        if finite.sum() < FEWEST_EVENTS:
            return None
        return Health.of(events[finite][:, binding.columns], scaled[finite])

    used = np.flatnonzero(classes >= 0)
    whole = health_of(used)
    if whole is None:
        return None
    present = np.flatnonzero(np.bincount(classes[used]))
    if len(present) == 1:
        return _TubeHealth(sample.name, whole, [whole])
    by_class = [health_of(np.flatnonzero(classes == number)) for number in present]
    return _TubeHealth(sample.name, whole, [whole, *(health for health in by_class if health is not None)])


def _faults_by_channel(
    tubes: Sequence[_TubeHealth], preprocessing: Preprocessing
) -> dict[int, list[tuple[str, Fault]]]:
    """Return, for each channel that has a fault, the files' names with their faults, the largest pile first."""
    if len(tubes) < 2:  # one detector measured every class, so it cannot set them apart by failing
        return {}
    found: dict[int, list[tuple[str, Fault]]] = {}
    by_tube = faults_among_tubes([tube.whole for tube in tubes], preprocessing.scales)
    for tube, faults in zip(tubes, by_tube, strict=True):
        for fault in faults:
            found.setdefault(fault.channel, []).append((tube.name, fault))
    return {channel: sorted(pairs, key=lambda pair: -pair[1].share) for channel, pairs in found.items()}


def _symptom(by_file: Sequence[tuple[str, Fault]]) -> str:
    """Return what the worst file shows, to follow "CD16 has", and name any other files with a fault."""
    name, fault = by_file[0]
    if fault.sign == "constant":
        symptom = f"one value throughout {name}"
    elif fault.sign == "narrow":
        symptom = f"a tenth of the spread of another file, or less, in {name}"
    else:
        end = "highest" if fault.sign == "ceiling" else "lowest"
        symptom = f"{percent(fault.share)} of events at its {end} value in {name}"
    if len(by_file) > 1:
        symptom += f" (see also {listing((name for name, _ in by_file[1:]), 3)})"
    return symptom


def _warning(
    preprocessing: Preprocessing, channel: int, by_file: Sequence[tuple[str, Fault]], *, left_out: bool
) -> Finding:
    name, fault = by_file[0]
    if fault.sign == "ceiling":
        cause, innocent = "a saturated detector", "the cells are truly that bright"
    else:
        cause, innocent = "a dead detector", "the cells truly lack this marker"
    if left_out:
        advice = (
            f"It was left out, so that the rule does not learn a fault. If {innocent}, it may be what sets them "
            f"apart: list it with the other channels in {option('channels')}."
        )
    else:
        advice = f"It was kept, which is right if {innocent}. If not, the rule may read that fault."
    message = f"{preprocessing.channels[channel].title} has {_symptom(by_file)}, as from {cause}. {advice}"
    marker = preprocessing.names[channel]
    return Finding(fault.code, "warning", message, sample=name, channel=marker, parameter="channels")


def _spillover_warnings(
    sample: Sample, before: Preprocessing, after: Preprocessing, kept: Sequence[int]
) -> list[Finding]:
    """Warn of each channel that was left out, but that compensation still subtracts from the others."""
    still_read = after.bind(sample).sources
    warnings = []
    for channel, column in enumerate(before.bind(sample).columns):
        if channel not in kept and column in still_read:
            message = (
                f"Compensation still mixes {before.channels[channel].title} into other channels. If its detector "
                "failed, they are wrongly compensated in that tube, so measure it again."
            )
            warnings.append(
                Finding("fault_in_compensation", "warning", message, channel=before.names[channel])
            )
    return warnings
