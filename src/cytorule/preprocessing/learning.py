"""Choose every step of a Preprocessing from the training files."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cytorule.arrays import Floats, Values
from cytorule.data.channels import match_all
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.preprocessing.channel_kinds import is_mass_cytometer
from cytorule.preprocessing.channels import ChannelChoice, Preview, choose_channels, saturation_level
from cytorule.preprocessing.compensation import (
    Compensation,
    Setting,
    as_setting,
    check_own_matrices,
    is_compensated,
    matrix_for,
    spare_detectors,
    unmixing_weights,
)
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.preprocessing.scale_choice import Transform, choose_scale
from cytorule.preprocessing.transformed import ValueScale, check_same_scale, scale_evidence, value_scale

# Scales are learnt from this many events in all, taken from this many files at most. A cofactor is rounded to
# two digits, so more would cost time and change little.
PREVIEW_EVENTS = 20_000
PREVIEW_FILES = 20


def learn(
    samples: Sequence[Sample],
    *,
    channels: str | Sequence[str] | None = None,
    compensation: Compensation = "auto",
    transform: str = "auto",
    exclude: Iterable[str] = (),
    previews: Sequence[Values] | None = None,
) -> Preprocessing:
    """Choose channels, compensation and scales for files of one panel. Labels play no part.

    Parameters
    ----------
    samples
        The training files. Their order makes no difference.
    channels
        The detectors or markers to use. By default, every measurement.
    compensation
        "auto" for each file's own matrix, "none", a matrix, or the path of a table that holds one.
    transform
        "auto", "arcsinh", "arcsinh:COFACTOR", "logicle", "log", "linear" or "none".
    exclude
        The names of label and group columns.
    previews
        For each file, the raw events that may be learnt from, in order. By default, any of them.
    """
    setting, asked = as_setting(compensation), Transform.parse(transform)
    order = sorted(range(len(samples)), key=lambda i: (samples[i].name, str(samples[i].path)))
    samples = [samples[i] for i in order]
    seen = _previews(samples, None if previews is None else [previews[i] for i in order])
    first = samples[0]

    choice = choose_channels(
        samples, seen, named=_as_names(channels), labels=exclude, unmixed=spare_detectors(first, setting)
    )
    raw = _complete_events([preview.of(choice.measured) for preview in seen], choice, first)

    if asked.name == "auto" and len(samples) > 1:
        check_same_scale([scale_evidence(sample) for sample in samples])
    found = ValueScale.RAW
    if not asked.implies_raw:
        found = value_scale(samples, choice.measured, raw, ask=asked.name == "auto")

    if setting == "auto" and _is_too_late_to_compensate(samples, found):
        setting = "none"
    if setting == "auto":
        check_own_matrices(samples)
    values = raw
    if any(matrix_for(preview.sample, setting) for preview in seen):
        values = _complete_events([_compensated(preview, choice, setting) for preview in seen], choice, first)
        # Only raw values can be compensated, so a matrix from the user overrides the guessed scale.
        found = ValueScale.RAW

    mass = is_mass_cytometer(choice.measured, first.instrument)
    scales = [
        choose_scale(choice.measured[j], values[:, j], asked, found=found, mass=mass) for j in choice.used
    ]
    return Preprocessing(
        channels=tuple(choice.measured[j] for j in choice.used),
        scales=tuple(scale for scale, _ in scales),
        reasons=tuple(reason for _, reason in scales),
        ceilings=tuple(saturation_level(choice.measured[j], raw[:, j]) for j in choice.used),
        compensation=setting,
        compensated=any(is_compensated(sample, setting) for sample in samples),
        dataset=first.dataset,
        instruments=tuple(dict.fromkeys(sample.instrument for sample in samples if sample.instrument)),
        left_out=choice.left_out,
    )


def _as_names(channels: str | Sequence[str] | None) -> list[str]:
    if channels is None:
        return []
    return [channels] if isinstance(channels, str) else list(channels)


def _is_too_late_to_compensate(samples: Sequence[Sample], found: ValueScale) -> bool:
    """Compensation comes before a transform, so for transformed values it was done then or cannot be done.

    Values on a display scale that come with no matrix may still be dim raw ones, so later files keep theirs.
    """
    if found is ValueScale.DISPLAY:
        return any(sample.spillover is not None for sample in samples)
    return found is ValueScale.ANALYSIS


def _previews(samples: Sequence[Sample], given: Sequence[Values] | None) -> list[Preview]:
    """Return some events of files spread over the study."""
    sizes = [sample.events for sample in samples] if given is None else [len(events) for events in given]
    with_events = [i for i, size in enumerate(sizes) if size]
    if not with_events:
        raise CytoruleError(f"{samples[0].name} holds no events.", code="no_events", sample=samples[0].name)
    picked = with_events[:: math.ceil(len(with_events) / PREVIEW_FILES)]
    per_file = PREVIEW_EVENTS // len(picked)
    if given is None:
        return [Preview(samples[i], samples[i].preview(per_file)) for i in picked]
    return [Preview(samples[i], given[i][:: math.ceil(sizes[i] / per_file)]) for i in picked]


def _compensated(preview: Preview, choice: ChannelChoice, setting: Setting) -> Floats:
    sample = preview.sample
    sources, weights = unmixing_weights(
        sample, match_all(sample, choice.measured), matrix_for(sample, setting)
    )
    return np.nan_to_num(preview.events[:, sources], posinf=0, neginf=0) @ weights.T


def _complete_events(files: Sequence[Values], choice: ChannelChoice, first: Sample) -> Floats:
    """Pool the events that have a number in every used channel. Gaps in the other channels become 0."""
    values = np.concatenate(files)
    complete = np.isfinite(values[:, choice.used]).all(axis=1)
    if not complete.any():
        raise CytoruleError(
            f"No event of {first.name} has a number in every channel. Choose some with {option('channels')}.",
            code="no_events",
            parameter="channels",
            sample=first.name,
        )
    return np.nan_to_num(values[complete].astype(np.float64), posinf=0, neginf=0)
