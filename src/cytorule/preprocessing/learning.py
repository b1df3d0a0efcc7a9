"""Learn a Preprocessing from the training files."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Values
from cytorule.data.channels import channel_key, find, match, match_all, stain
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError, refuse_all
from cytorule.preprocessing import defaults as choosing
from cytorule.preprocessing.pipeline import (
    Preprocessing,
    Setting,
    is_compensated,
    matrix_for,
    unmixing_weights,
    why_uncompensated,
)

PREVIEW_EVENTS = 20_000  # that the scales are learnt from, over all files
PREVIEW_FILES = 20
Compensation = str | os.PathLike[str] | Spillover  # "auto", "none", a CSV file or a matrix
_TYPES = {
    "Time": "time",
    "Index": "an event counter",
    "Classification": "a label or an identifier",
}  # FCS 3.2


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

    `exclude` names label and group columns. `previews` are each file's raw events, in order, that may be learnt from.
    """
    first = samples[0]
    setting = _setting(compensation)
    named = () if channels is None else [channels] if isinstance(channels, str) else channels
    chosen = [find(first, name) for name in named]
    left_out = _left_out_by_name(first, exclude, chosen)
    # All the measurements are looked at, even those not chosen: together they show how the file was processed.
    candidates = [i for i in range(len(first.channels)) if i not in left_out]
    panels = _panels(samples)
    if chosen:
        candidates = [i for i in candidates if i in chosen or all(_in(s, first.channels[i]) for s in panels)]
    if not candidates:
        raise CytoruleError(f"{first.name} has no channel that is a measurement.")
    described = [_with_marker(first.channels[i], panels) for i in candidates]
    _check_panel(samples, described, setting)
    seen = _previews(samples, previews)
    raw = [block[:, match_all(sample, described)] for sample, block in seen]
    for i, why in zip(candidates, choosing.behaves_as_bookkeeping(described, raw), strict=True):
        if why and i not in chosen:
            left_out[i] = why
    judged = [j for j, i in enumerate(candidates) if i not in left_out]
    left_out |= {i: "not chosen" for i in candidates if chosen and i not in chosen}
    used = [candidates.index(i) for i in dict.fromkeys(chosen or candidates) if i not in left_out]
    if not used:
        raise CytoruleError(
            f"No channel of {first.name} varies like a measurement. Name some with --channels."
        )
    pooled = _finite(np.concatenate(raw), used, first)
    measured = [described[j] for j in judged]
    if transform == "auto":
        _check_scales(
            measured, [(sample, block[:, judged]) for (sample, _), block in zip(seen, raw, strict=True)]
        )
    asked = transform.lower() not in ("auto", "linear", "none")  # which says that the values are raw
    if setting == "auto" and not asked and _transformed(first, measured, pooled[:, judged]):
        setting = "none"  # compensation comes before a transform, so it was done then or cannot be done now
    values, unmixed = pooled, any(matrix_for(sample, setting) for sample, _ in seen)
    if unmixed:
        blocks = [_compensated(sample, block, described, setting) for sample, block in seen]
        values = _finite(np.concatenate(blocks), used, first)
    mass = choosing.is_mass(described, first.instrument)
    picks = choosing.choose_scales(measured, values[:, judged], transform, mass=mass, raw=unmixed)
    scales, reasons = zip(*(picks[judged.index(j)] for j in used), strict=True)
    return Preprocessing(
        channels=tuple(described[j] for j in used),
        scales=scales,
        reasons=reasons,
        ceilings=tuple(described[j].ceiling or choosing.pile_up(pooled[:, j]) for j in used),
        compensation=setting,
        compensated=any(is_compensated(sample, setting) for sample in samples),
        dataset=first.dataset,
        instruments=tuple(dict.fromkeys(sample.instrument for sample in samples if sample.instrument)),
        left_out={first.channels[i].title: left_out[i] for i in sorted(left_out)} | _extras(panels),
    )


def _setting(compensation: Compensation) -> Setting:
    if isinstance(compensation, Spillover):
        return compensation
    if compensation in ("auto", "none"):
        return "auto" if compensation == "auto" else "none"
    from cytorule.io.side_files import read_matrix

    names, matrix = read_matrix(os.fspath(compensation))
    return Spillover(tuple(names), matrix)


def _left_out_by_name(sample: Sample, exclude: Iterable[str], chosen: Sequence[int]) -> dict[int, str]:
    labels = {channel_key(name) for name in exclude}
    twins = choosing.raw_twins(sample.channels)
    left_out = {}
    for i, channel in enumerate(sample.channels):
        why = named_as_bookkeeping(channel) or _TYPES.get(sample.keywords.get(f"$P{i + 1}TYPE", ""))
        if channel_key(channel.name) in labels or channel_key(channel.marker) in labels:
            why = "the labels"
        elif i in twins:
            why = "its compensated copy is used"
        if i in chosen and why in ("time", "the labels"):
            raise CytoruleError(f"{channel.title} holds {why}, and a rule that reads it would be worthless.")
        if why and i not in chosen:
            left_out[i] = why
    return left_out


def _panels(samples: Sequence[Sample]) -> list[Sample]:
    """Return the first file with each list of channel names."""
    panels: dict[object, Sample] = {}
    for sample in samples:
        panels.setdefault(tuple((c.name, c.label) for c in sample.channels), sample)
    return list(panels.values())


def _in(sample: Sample, channel: Channel) -> Channel | None:
    try:
        return sample.channels[match(sample, channel)]
    except CytoruleError:
        return None


def _with_marker(channel: Channel, panels: Sequence[Sample]) -> Channel:
    """An unstained tube may come first, and the others must still agree on what each detector carries."""
    found = (_in(sample, channel) for sample in panels)
    label = next((other.label for other in found if other and stain(other)), channel.label)
    return replace(channel, label=label)


def _extras(panels: Sequence[Sample]) -> dict[str, str]:
    first, *others = panels
    return {c.title: f"not in {first.name}" for s in others for c in s.channels if not _in(first, c)}


def _transformed(sample: Sample, channels: Sequence[Channel], values: Floats) -> bool:
    """Dim raw values look like those of a display scale, so there flowCore's keyword must say so too."""
    marked = sample.keywords.get("TRANSFORMATION") == "custom"
    return choosing.on_analysis_scale(channels, values) or (
        marked and choosing.on_display_scale(channels, values)
    )


def _check_scales(channels: Sequence[Channel], files: Sequence[tuple[Sample, Values]]) -> None:
    """Refuse a study of raw and transformed files, which any rule would tell apart."""
    finite = [
        (sample, np.nan_to_num(block.astype(np.float64), posinf=0, neginf=0)) for sample, block in files
    ]
    raw = next((sample for sample, block in finite if choosing.surely_raw(channels, block)), None)
    for sample, block in finite:
        if raw and len(block) >= 100 and choosing.on_analysis_scale(channels, block):
            raise CytoruleError(
                f"{sample.name} holds values that are already transformed and {raw.name} holds raw ones, so they "
                "cannot be compared. Export them alike, or give --transform if they really are on one scale."
            )


def _check_panel(samples: Sequence[Sample], channels: Sequence[Channel], setting: Setting) -> None:
    """Refuse, all at once, the files that lack a channel or cannot be compensated like the others."""
    problems = []
    with_matrix = next((sample for sample in samples if is_compensated(sample, setting)), None)
    for sample in samples:
        try:
            match_all(sample, channels)
        except CytoruleError as error:
            problems.append(str(error))
        if with_matrix and setting == "auto" and not is_compensated(sample, setting):
            problems.append(
                f"{sample.name} {why_uncompensated(sample)} and {with_matrix.name} is compensated, so they "
                "cannot be compared. Use --compensation FILE, or --compensation none."
            )
    refuse_all(problems, where=f"Comparison with {samples[0].name}")


def _previews(samples: Sequence[Sample], given: Sequence[Values] | None) -> list[tuple[Sample, Values]]:
    """Return some events of files spread over the study."""
    filled = [i for i, sample in enumerate(samples) if (sample.events if given is None else len(given[i]))]
    if not filled:
        raise CytoruleError(f"{samples[0].name} holds no events.")
    picked = filled[:: -(-len(filled) // PREVIEW_FILES)]
    most = PREVIEW_EVENTS // len(picked)
    return [
        (samples[i], samples[i].preview(most) if given is None else given[i][:: -(-len(given[i]) // most)])
        for i in picked
    ]


def _compensated(sample: Sample, block: Values, channels: Sequence[Channel], setting: Setting) -> Floats:
    sources, weights = unmixing_weights(sample, match_all(sample, channels), matrix_for(sample, setting))
    return np.nan_to_num(block[:, sources], posinf=0, neginf=0) @ weights.T


def _finite(values: Values, used: Sequence[int], sample: Sample) -> Floats:
    """Return the events that have a number in every used channel, with gaps in the other channels as 0."""
    whole = np.isfinite(values[:, used]).all(axis=1)
    if not whole.any():
        raise CytoruleError(
            f"No event of {sample.name} has a number in every channel. Choose some with --channels."
        )
    return np.nan_to_num(values[whole].astype(np.float64), posinf=0, neginf=0)
