"""The first step: which of the files' columns are used, and why the others are left out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Values
from cytorule.data.channels import channel_key, find, match, match_all, stain
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import COMPENSATED
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import option
from cytorule.preprocessing.bookkeeping import bookkeeping_reasons
from cytorule.preprocessing.channel_kinds import is_mass_cytometer

# A mass cytometer fits a Gaussian to each pulse, and records its Center, Offset, Width and Residual.
_OTHER_PULSE_SHAPES = {"center", "offset", "residual"}

# Events pile up on the highest value if it is this many times as common as the next, which chance seldom gives.
PILE_UP = 3


@dataclass(frozen=True)
class Preview:
    """Some raw events of one file, in the order of acquisition, by all of that file's channels."""

    sample: Sample
    events: Values

    def of(self, channels: Sequence[Channel]) -> Values:
        """Return the events by these channels."""
        return self.events[:, match_all(self.sample, channels)]


@dataclass(frozen=True)
class ChannelChoice:
    """The outcome of this step.

    `measured` holds every measurement, including those that the user did not name, because together they
    show how the files were processed.
    """

    measured: list[Channel]
    used: list[int]  # places in `measured`, in the order in which the model takes them
    left_out: dict[str, str]  # the reason, by the channel's title


def choose_channels(
    samples: Sequence[Sample],
    previews: Sequence[Preview],
    *,
    named: Sequence[str],
    labels: Iterable[str],
    unmixed: Iterable[int] = (),
) -> ChannelChoice:
    """Choose among the first file's channels: those `named` or, if none is, every measurement.

    `labels` names the label and group columns. `unmixed` are the first file's columns whose light a
    spectral matrix gives to dyes in other columns.
    """
    first, panels = samples[0], _one_file_per_panel(samples)
    chosen = list(dict.fromkeys(find(first, name) for name in named))
    left_out = dict.fromkeys(unmixed, "unmixed into the dyes") | reasons_by_name(first, labels)
    for column in chosen:
        _refuse_worthless(first.channels[column], left_out.pop(column, ""))
    candidates = [column for column in range(len(first.channels)) if column not in left_out]
    if chosen:
        candidates = [
            column
            for column in candidates
            if column in chosen or all(_counterpart(panel, first.channels[column]) for panel in panels)
        ]
    if not candidates:
        message = f"{first.name} has no channel that is a measurement."
        raise CytoruleError(message, code="no_measurements", sample=first.name)

    described = {column: _with_marker(first.channels[column], panels) for column in candidates}
    channels = list(described.values())
    _refuse_duplicates(first, [first.channels[column] for column in candidates])
    _refuse_other_panels(samples, channels)
    reasons = bookkeeping_reasons(channels, [preview.of(channels) for preview in previews])
    measured = []
    for column, reason in zip(candidates, reasons, strict=True):
        if reason and column not in chosen:
            left_out[column] = reason
        else:
            measured.append(column)
    if not measured:
        raise CytoruleError(
            f"No channel of {first.name} varies like a measurement. Name some with {option('channels')}.",
            code="no_measurements",
            parameter="channels",
            sample=first.name,
        )
    if chosen:
        left_out |= {column: "not chosen" for column in candidates if column not in chosen}
    by_title = {first.channels[column].title: left_out[column] for column in sorted(left_out)}
    return ChannelChoice(
        measured=[described[column] for column in measured],
        used=[measured.index(column) for column in chosen or measured],
        left_out=by_title | _only_in_other_files(panels),
    )


def reasons_by_name(sample: Sample, labels: Iterable[str] = ()) -> dict[int, str]:
    """Return, by column, why a channel's name or declared type shows that it is not to be used."""
    label_keys = {channel_key(name) for name in labels}
    keys = {channel_key(channel.name) for channel in sample.channels}
    compensated = {channel_key(c.name) for c in sample.channels if COMPENSATED.match(c.name)}
    has_pulse_shapes = keys >= _OTHER_PULSE_SHAPES or is_mass_cytometer(sample.channels, sample.instrument)
    reasons = {}
    for column, channel in enumerate(sample.channels):
        key, declared_type = channel_key(channel.name), sample.keywords.get(f"$P{column + 1}TYPE", "")
        if key in label_keys or channel_key(channel.marker) in label_keys:
            reasons[column] = "the labels"
        elif key in compensated and not COMPENSATED.match(channel.name):
            reasons[column] = "its compensated copy is used"
        elif key == "width" and has_pulse_shapes:
            reasons[column] = "a sorter's or instrument's record"
        elif reason := named_as_bookkeeping(channel, declared_type):
            reasons[column] = reason
    return reasons


def saturation_level(channel: Channel, values: Floats) -> float | None:
    """Return the raw value of a saturated event, or None if none is known.

    Integer data declare it. In floats and tables it shows only as events that pile up on the maximum.
    """
    if channel.ceiling:
        return channel.ceiling
    top = values.max()
    below = values[values < top]
    if not len(below):
        return None
    at_top, at_next = len(values) - len(below), np.count_nonzero(below == below.max())
    return float(top) if at_top > PILE_UP * at_next else None


def _refuse_worthless(channel: Channel, reason: str) -> None:
    """The user may name any channel that would be left out, except these."""
    if reason in ("time", "the labels"):
        raise CytoruleError(
            f"{channel.title} holds {reason}, and a rule that reads it would be worthless.",
            code="not_a_measurement",
            parameter="channels",
            channel=channel.name,
        )


def _refuse_duplicates(sample: Sample, channels: Sequence[Channel]) -> None:
    for title, count in Counter(channel.title for channel in channels).items():
        if count > 1:
            raise CytoruleError(
                f"{sample.name} has {count} channels called {title}, which cannot be told apart. Export it "
                f"again with different names for them, or name only other channels with {option('channels')}.",
                code="duplicate_channel",
                parameter="channels",
                sample=sample.name,
                channel=title,
            )


def _refuse_other_panels(samples: Sequence[Sample], channels: Sequence[Channel]) -> None:
    """Refuse, all at once, the files that lack a channel or have another marker on it."""
    problems = []
    for sample in samples:
        try:
            match_all(sample, channels)
        except CytoruleError as error:
            problems.append(str(error))
    refuse_all(problems, where=f"Comparison with {samples[0].name}", code="different_panels")


def _one_file_per_panel(samples: Sequence[Sample]) -> list[Sample]:
    """Return the first file with each list of detectors and markers."""
    panels: dict[object, Sample] = {}
    for sample in samples:
        panels.setdefault(tuple((channel.name, channel.label) for channel in sample.channels), sample)
    return list(panels.values())


def _counterpart(sample: Sample, channel: Channel) -> Channel | None:
    """Return a file's own description of another file's channel, or None if it does not have it."""
    try:
        return sample.channels[match(sample, channel)]
    except CytoruleError:
        return None


def _with_marker(channel: Channel, panels: Sequence[Sample]) -> Channel:
    """Take the marker from the first file that names one.

    An unstained tube may come first, and the others must still agree on what each detector carries.
    """
    for panel in panels:
        other = _counterpart(panel, channel)
        if other and stain(other):
            return replace(channel, label=other.label)
    return channel


def _only_in_other_files(panels: Sequence[Sample]) -> dict[str, str]:
    first, *others = panels
    return {
        channel.title: f"not in {first.name}"
        for panel in others
        for channel in panel.channels
        if not _counterpart(first, channel)
    }
