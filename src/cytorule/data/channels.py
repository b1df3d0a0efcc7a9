"""Which channel a name means, within a file and between files."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from cytorule.data.spillover import COMPENSATED
from cytorule.errors import CytoruleError, unknown
from cytorule.wording import listing

if TYPE_CHECKING:
    from cytorule.data.sample import Channel, Sample

_METALS = "y|rh|pd|in|la|ce|pr|nd|pm|sm|eu|gd|tb|dy|ho|er|tm|yb|lu|ir|pt|bi"
METAL = rf"(?:89|[12]\d\d)(?:{_METALS}|cd)|(?:{_METALS})(?:89|[12]\d\d)"
_PULSE = r"[ahw]|area|height|width|peak|tof"
_DYE = re.compile(
    r"(?<![^\W_])(?:"
    r"(?:pe|apc|percp)?[ -]?(?:cy|cyanine|pc)[ -]?\d(?:[.-]?5)?"
    r"|(?:pe|apc)[ -]?(?:h7|cf594|tr|(?:fire|vio|dazzle|r) ?\d{3})"
    r"|fitc?|r?pe|apc|percp|ecd|rd1|amcyan|(?:pacific|pac|vio|krome) ?(?:blue|orange|green)|kro|pb|te?xa?s? ?red"
    r"|(?:alexa ?(?:fluor)?|brilliant (?:ultra ?)?(?:violet|blue)|super ?bright|spark ?[a-z]{0,6}"
    r"|a[afx]?|apca|bv|buv|bb|v|r[bvy]|qdot|qd|efluor|ef|sb|snv) ?\d{3}"
    rf"|(?:{METAL})\)?(?:d[id])?|fl ?\d+|int|log|lin"
    rf")(?:[-_. ](?:{_PULSE})$)?(?![^\W_])",
    re.IGNORECASE,
)
_READINGS = [  # ways to read one detector, which give different numbers; each way is a group
    re.compile(r"[-_. ](?:(a|area)|(h|height|peak)|(w|width|tof))$", re.IGNORECASE),
    re.compile(r"[-_. ](?:(lin)|(log))$", re.IGNORECASE),
]
SCATTER = r"(?<![a-z])(?:[fsb]sc|[fs]s|[fs]als?)(?:[ahw]|lin|log|int)?(?![a-z])|scatter|light ?loss"
_NO_MARKER = re.compile(rf"|{_PULSE}|na|none")


@lru_cache(maxsize=4096)
def channel_key(name: str) -> str:
    """Return a name without its case, spacing, punctuation or FlowJo's compensation prefix. CD4+ is not CD4-."""
    return re.sub(r"[^\w+-]|_|-(?=.)", "", COMPENSATED.sub("", name).casefold().strip())


@lru_cache(maxsize=4096)
def _antigen(name: str) -> str:
    """Return what a name says once its dye is taken off: cd34 for 'CD 34 PE', nothing for 'FITC-A'."""
    rest = channel_key(_DYE.sub(".", COMPENSATED.sub("", name)))
    return "" if _NO_MARKER.fullmatch(rest) else rest


@lru_cache(maxsize=4096)
def _spellings(name: str, label: str) -> frozenset[str]:
    if channel_key(label) == channel_key(name) or re.search(SCATTER, name, re.IGNORECASE):
        return frozenset()
    pulse = _READINGS[0].search(name)  # some instruments add it to the marker too: CD4-A on BL1-A
    return frozenset(filter(None, map(_antigen, (label, label.removesuffix(pulse[0] if pulse else "")))))


def stain(channel: "Channel") -> frozenset[str]:
    """Return the spellings of the marker that a channel's label adds to its detector's name, if any."""
    return _spellings(channel.name, channel.label)


def names_a_stain(name: str) -> bool:
    """Return whether a name is surely that of a dye or an antigen, and nothing more."""
    return bool(
        re.fullmatch(r"cd\d+[a-z]{0,2}", _antigen(name)) or (_DYE.search(name) and not _antigen(name))
    )


def _interchangeable(one: "Channel", other: "Channel") -> bool:
    """An area is no height, and what is left of FL1 red and FL2 red without the dye is no marker."""
    for pattern in _READINGS:
        first, second = (pattern.search(channel.name) for channel in (one, other))
        if first and second and first.lastindex != second.lastindex:
            return False
    dyes = [channel_key("".join(_DYE.findall(channel.name))) for channel in (one, other)]
    return bool(stain(one) or stain(other) or not all(dyes) or dyes[0] == dyes[1])


def _narrow(sample: "Sample", *tests: Callable[["Channel"], bool]) -> list[int]:
    """Return the channels that pass the first test which any passes, compensated copies before raw ones."""
    for test in tests:
        if found := [i for i, channel in enumerate(sample.channels) if test(channel)]:
            return [i for i in found if COMPENSATED.match(sample.channels[i].name)] or found
    return []


def _by_detector(sample: "Sample", name: str) -> list[int]:
    return _narrow(
        sample,
        lambda c: c.name == name,
        lambda c: bool(channel_key(name)) and channel_key(c.name) == channel_key(name),
    )


def _by_marker(sample: "Sample", marker: str) -> list[int]:
    antigen = _antigen(marker)
    return _narrow(
        sample,
        lambda c: marker in (c.marker, c.title),
        lambda c: (
            bool(channel_key(marker)) and channel_key(marker) in (channel_key(c.label), channel_key(c.name))
        ),
        lambda c: bool(antigen) and antigen in (*stain(c), _antigen(c.label), _antigen(c.name)),
    )


def _only(sample: "Sample", name: str, found: list[int]) -> int:
    if not found:
        names = [text for channel in sample.channels for text in (channel.marker, channel.name)]
        raise unknown("channel", name, names, owner=sample.name)
    if len(found) > 1:
        candidates = listing(sample.channels[i].title for i in found)
        raise CytoruleError(f"In {sample.name}, '{name}' could mean any of {candidates}. Name the detector.")
    return found[0]


def find_detector(sample: "Sample", name: str) -> int:
    """Return the index of the detector called `name`."""
    return _only(sample, name, _by_detector(sample, name))


def find(sample: "Sample", name: str) -> int:
    """Return the index of the channel that a user means by a detector's or a marker's name."""
    return _only(sample, name, _by_detector(sample, name) or _by_marker(sample, name))


def match(sample: "Sample", wanted: "Channel") -> int:
    """Return the index of the channel that measures what `wanted` measured in another file."""
    on_detector, marker = _by_detector(sample, wanted.name), stain(wanted)
    if same := [i for i in on_detector if not marker or marker & stain(sample.channels[i])]:
        return _only(sample, wanted.name, same)
    unnamed = [i for i in on_detector if not stain(sample.channels[i])]
    if on_detector and not unnamed:
        raise CytoruleError(
            f"{sample.name} has {sample.channels[on_detector[0]].label} on detector {wanted.name}, "
            f"where {wanted.label} is expected. Check that this is the right tube."
        )
    for name in (wanted.marker, *sorted(marker)):
        if moved := [i for i in _by_marker(sample, name) if _interchangeable(wanted, sample.channels[i])]:
            return _only(sample, wanted.marker, moved)
    if not unnamed:
        raise CytoruleError(
            f"{sample.name} has no {wanted.title} channel (found {listing(unique_names(sample.channels), 30)}); "
            "it is needed. Check that this is the right file."
        )
    return _only(sample, wanted.name, unnamed)


def unique_names(channels: Sequence["Channel"]) -> tuple[str, ...]:
    """Return each channel's marker, with its detector only where the marker is repeated."""
    repeats = Counter(channel.marker for channel in channels)
    return tuple(channel.marker if repeats[channel.marker] == 1 else channel.title for channel in channels)


def match_all(sample: "Sample", channels: Sequence["Channel"]) -> list[int]:
    """Return the index in a file of each of another file's channels."""
    columns = [match(sample, channel) for channel in channels]
    if len(set(columns)) < len(columns):
        clash = [c.title for c, column in zip(channels, columns, strict=True) if columns.count(column) > 1]
        raise CytoruleError(f"{sample.name} has one channel where {listing(clash)} are needed.")
    return columns
