"""Gated files whose panels differ: the channels that they share, under one set of names.

Over a long study a marker moves to another detector, one is dropped, or a day's files name no markers. The
person who gated the files has shown that they belong together, so here that is no sign of a wrong tube.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from msgspec import Struct

from cytorule.data.channels import match, stain
from cytorule.data.sample import Channel, Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.preprocessing.channels import reasons_by_name
from cytorule.preprocessing.compensation import detector_columns
from cytorule.wording import joined, listing

Drawn = set[tuple[int, int]]  # each population of a file, with each column that it was drawn on


class Panel(Struct, frozen=True):
    """One layout of the training files: by each channel's title, the detector and marker that it stands for."""

    names: dict[str, tuple[str, str]]


@dataclass(frozen=True)
class SharedPanel:
    """How to rename the files, the detectors that all then have, and what the user must know."""

    panels: tuple[Panel, ...] = ()
    channels: tuple[str, ...] | None = None
    findings: tuple[Finding, ...] = ()


def renamed(sample: Sample, panels: Sequence[Panel]) -> Sample:
    """Return a file under the shared names if it is laid out as one of `panels`, and otherwise as it is."""
    titles = [channel.title for channel in sample.channels]
    fitting = [panel for panel in panels if set(panel.names) <= set(titles)]
    if not fitting:
        return sample
    names = max(fitting, key=lambda panel: len(panel.names)).names
    channels = list(sample.channels)
    for column, title in enumerate(titles):
        if title in names:
            detector, marker = names[title]
            channels[column] = msgspec.structs.replace(channels[column], name=detector, label=marker)
    matrix = sample.spillover
    if matrix is not None:
        detectors = tuple(channels[column].name for column in detector_columns(sample, matrix))
        new_name = dict(zip(matrix.channels, detectors, strict=True))
        dyes = tuple(new_name.get(matrix.channel_of(dye), dye) for dye in matrix.dyes)
        matrix = msgspec.structs.replace(matrix, channels=detectors, dyes=dyes)
    return replace(sample, channels=tuple(channels), spillover=matrix)


def share_panel(samples: Sequence[Sample], drawn: Sequence[Drawn]) -> SharedPanel:
    """Return what the files' panels have in common, named as in the commonest of them."""
    if len(set(map(_layout, samples))) == 1:
        return SharedPanel()
    marked = [_with_markers(sample, samples) for sample in samples]
    counts = Counter(map(_layout, marked))
    usual = max(range(len(marked)), key=lambda index: counts[_layout(marked[index])])
    reference, bookkeeping = marked[usual], reasons_by_name(marked[usual])

    shared: dict[Channel, list[int]] = {}  # its column in each file
    findings = []
    for column, channel in enumerate(reference.channels):
        if column in bookkeeping:
            continue
        gates = {population for population, on in drawn[usual] if on == column}
        found = [_counterpart(*pair, channel, gates) for pair in zip(marked, drawn, strict=True)]
        lacking = [sample.name for sample, place in zip(samples, found, strict=True) if place is None]
        if lacking:
            message = f"{channel.title} is not in {listing(lacking, 4)}, so no population is learnt from it."
            findings.append(Finding("channel_not_shared", "warning", message, channel=channel.marker))
        else:
            shared[channel] = [place for place in found if place is not None]
            findings += _assumptions(channel, marked, shared[channel])
    unnamed = [old.name for old, new in zip(samples, marked, strict=True) if old is not new]
    if unnamed:
        message = f"No markers are named in {listing(unnamed, 4)}, so those of files with the same detectors were used."
        findings.append(Finding("markers_borrowed", "note", message))

    panels = {}
    for index, sample in enumerate(samples):
        columns = {places[index]: channel for channel, places in shared.items()}
        panels[_layout(sample)] = _panel(sample, marked[index], columns)
    return SharedPanel(tuple(panels.values()), tuple(channel.name for channel in shared), tuple(findings))


def _layout(sample: Sample) -> frozenset[str]:
    return frozenset(channel.title for channel in sample.channels)


def _with_markers(sample: Sample, others: Sequence[Sample]) -> Sample:
    """Give a file that names no marker those of the files with the same detectors, if they all agree."""

    def detectors(each: Sample) -> list[str]:
        return [channel.name for channel in each.channels]

    if any(map(stain, sample.channels)):
        return sample
    alike = [
        each for each in others if detectors(each) == detectors(sample) and any(map(stain, each.channels))
    ]
    return replace(sample, channels=alike[0].channels) if len(set(map(_layout, alike))) == 1 else sample


def _counterpart(sample: Sample, drawn: Drawn, channel: Channel, gates: set[int]) -> int | None:
    """Return a file's column for another file's channel, on which the populations `gates` were drawn.

    That is the same marker on any detector, or else the same detector if the same gate was drawn on it.
    """
    for wanted in (channel, Channel("", channel.marker)):
        with suppress(CytoruleError):
            return match(sample, wanted)
    columns = [
        on for population, on in drawn if population in gates and sample.channels[on].name == channel.name
    ]
    return min(columns, default=None)


def _assumptions(channel: Channel, samples: Sequence[Sample], columns: Sequence[int]) -> list[Finding]:
    others = dict.fromkeys(
        sample.channels[column].title for sample, column in zip(samples, columns, strict=True)
    )
    others.pop(channel.title)
    if not others:
        return []
    message = f"{joined([channel.title, *others])} were taken as one channel."
    return [Finding("channels_merged", "note", message, channel=channel.marker)]


def _panel(sample: Sample, marked: Sample, shared: dict[int, Channel]) -> Panel:
    taken = {channel.name for channel in shared.values()}
    names = {}
    for column, own in enumerate(sample.channels):
        if column in shared:
            names[own.title] = shared[column].name, shared[column].label
        else:  # its detector may now be the name of another column
            detector = f"{own.name} unused" if own.name in taken else own.name
            names[own.title] = detector, marked.channels[column].label
    return Panel(names)
