"""Which channel a name means, within a file and between files.

A channel has a detector's name ($PnN, such as FITC-A) and often a label ($PnS, such as "CD4 FITC"). The label
without its dye is the marker. Users and other files may name a channel by any of these.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import COMPENSATED
from cytorule.errors import CytoruleError, unknown
from cytorule.wording import listing

# An isotope of mass cytometry, in lower case and either order: 142nd or nd142. Cadmium counts only after its
# mass, since CD106 is an antigen.
_METALS = "y|rh|pd|in|la|ce|pr|nd|pm|sm|eu|gd|tb|dy|ho|er|tm|yb|lu|ir|pt|bi"
_MASS = r"(?:89|[12]\d\d)"
METAL = rf"{_MASS}(?:{_METALS}|cd)|(?:{_METALS}){_MASS}"

# A scatter channel: FSC-A, SSC, FS Lin, SSLog, FALS, "Side Scatter", LightLoss.
SCATTER = r"(?<![a-z])(?:[fsb]sc|[fs]s|[fs]als?)(?:[ahw]|lin|log|int)?(?![a-z])|scatter|light ?loss"

_PULSE = r"[ahw]|area|height|width|peak|tof"  # what was measured of the pulse, as in FITC-A
_DYES = (
    r"(?:pe|apc|percp)?[ -]?(?:cy|cyanine|pc)[ -]?\d(?:[.-]?5)?",  # Cy5, PE-Cy7, PerCP-Cy5.5, PC7
    r"(?:pe|apc)[ -]?(?:h7|cf594|tr|(?:fire|vio|dazzle|r) ?\d{3})",  # APC-H7, PE-CF594, APC-Fire 750
    r"fitc?|r?pe|apc|percp|ecd|rd1|amcyan",
    r"(?:pacific|pac|vio|krome) ?(?:blue|orange|green)|kro|pb",  # Pacific Blue, VioGreen, KrO
    r"te?xa?s? ?red",  # Texas Red, TxRed
    # A brand and a wavelength: Alexa Fluor 647, Brilliant Violet 421, Spark NIR 685, AF700, BUV395.
    r"(?:alexa ?(?:fluor)?|brilliant (?:ultra ?)?(?:violet|blue)|super ?bright|spark ?[a-z]{0,6}"
    r"|a[afx]?|apca|bv|buv|bb|v|r[bvy]|qdot|qd|efluor|ef|sb|snv) ?\d{3}",
    rf"(?:{METAL})\)?(?:d[id])?",  # Nd142Di, or the end of CD19(Nd142)Dd
    r"fl ?\d+|int|log|lin",  # no dyes, but words of a detector's name: FL1 INT LOG
)
# Any of those as a whole word, which an underscore also ends, with the pulse if that closes the name.
_DYE = re.compile(
    rf"(?<![^\W_])(?:{'|'.join(_DYES)})(?:[-_. ](?:{_PULSE})$)?(?![^\W_])",
    re.IGNORECASE,
)
_NO_MARKER = re.compile(rf"|{_PULSE}|na|none")  # what may be left of a label that names no marker
_CD_ANTIGEN = re.compile(r"cd\d+[a-z]{0,2}")  # cd4, cd11b, cd45ra

# Endings that tell apart readings of one detector. Each reading is a numbered group of its pattern.
_PULSE_ENDING = re.compile(r"[-_. ](?:(a|area)|(h|height|peak)|(w|width|tof))$", re.IGNORECASE)
_AMPLIFIER_ENDING = re.compile(r"[-_. ](?:(lin)|(log))$", re.IGNORECASE)

# Punctuation and space, but for a plus anywhere and a minus at the end, which name populations.
_PUNCTUATION = re.compile(r"[^\w+-]|_|-(?=.)")


@lru_cache(maxsize=4096)
def channel_key(name: str) -> str:
    """Return a name without its case, spacing, punctuation or FlowJo's prefix for compensated channels.

    Examples
    --------
    >>> [channel_key(name) for name in ("Comp-PE-A", "HLA DR", "CD4+", "CD4-")]
    ['pea', 'hladr', 'cd4+', 'cd4-']
    """
    return _PUNCTUATION.sub("", COMPENSATED.sub("", name).casefold().strip())


@lru_cache(maxsize=4096)
def _antigen(name: str) -> str:
    """Return what a name says once its dye is taken off: "cd34" for "CD 34 PE", and "" for "FITC-A"."""
    rest = channel_key(_DYE.sub(".", COMPENSATED.sub("", name)))
    return "" if _NO_MARKER.fullmatch(rest) else rest


@lru_cache(maxsize=4096)
def _spellings(detector: str, label: str) -> frozenset[str]:
    if channel_key(label) == channel_key(detector) or re.search(SCATTER, detector, re.IGNORECASE):
        return frozenset()
    antigens = {_antigen(label)}
    if pulse := _PULSE_ENDING.search(detector):
        # Some instruments add the pulse to the label too (CD4-A on BL1-A), but in HLA-A it is the marker's own.
        antigens.add(_antigen(label.removesuffix(pulse[0])))
    return frozenset(antigens - {""})


def stain(channel: Channel) -> frozenset[str]:
    """Return the ways to spell the marker that a channel's label names, or none if it names no marker."""
    return _spellings(channel.name, channel.label)


def names_a_stain(name: str) -> bool:
    """Say whether a name is surely that of a CD antigen or a dye, and nothing more."""
    antigen = _antigen(name)
    if antigen:
        return bool(_CD_ANTIGEN.fullmatch(antigen))
    return bool(_DYE.search(name))


def _interchangeable(one: Channel, other: Channel) -> bool:
    """Say whether two channels whose names agree, once the dyes are taken off, measure the same thing."""
    for ending in (_PULSE_ENDING, _AMPLIFIER_ENDING):
        first, second = ending.search(one.name), ending.search(other.name)
        if first and second and first.lastindex != second.lastindex:
            return False  # such as an area and a height
    if stain(one) or stain(other):
        return True
    # "FL1 red" and "FL2 red" both leave "red", which is no marker. So without markers the dyes must agree.
    dyes = [channel_key("".join(_DYE.findall(channel.name))) for channel in (one, other)]
    return "" in dyes or dyes[0] == dyes[1]


def _first_passing(sample: Sample, *tests: Callable[[Channel], bool]) -> list[int]:
    """Try the tests in turn, and return the indices of the channels that pass the first one that any passes.

    If some of those channels are compensated copies, the raw ones are dropped.
    """
    for test in tests:
        passing = [index for index, channel in enumerate(sample.channels) if test(channel)]
        if passing:
            compensated = [index for index in passing if COMPENSATED.match(sample.channels[index].name)]
            return compensated or passing
    return []


def _by_detector(sample: Sample, name: str) -> list[int]:
    """Return the channels whose detector has this name: exactly, or failing that in another spelling."""
    key = channel_key(name)
    return _first_passing(
        sample,
        lambda channel: channel.name == name,
        lambda channel: key != "" and channel_key(channel.name) == key,
    )


def _by_marker(sample: Sample, marker: str) -> list[int]:
    """Return the channels that have this marker: exactly, or in another spelling, or on another dye."""
    key, antigen = channel_key(marker), _antigen(marker)
    return _first_passing(
        sample,
        lambda channel: marker in (channel.marker, channel.title),
        lambda channel: key != "" and key in (channel_key(channel.label), channel_key(channel.name)),
        lambda channel: (
            antigen != "" and antigen in (*stain(channel), _antigen(channel.label), _antigen(channel.name))
        ),
    )


def _only(sample: Sample, name: str, found: list[int]) -> int:
    """Return the one channel that was found for `name`, or refuse if there are none or several."""
    if not found:
        names = [text for channel in sample.channels for text in (channel.marker, channel.name)]
        raise unknown("channel", name, names, owner=sample.name)
    titles = [sample.channels[index].title for index in found]
    if len(titles) > len(set(titles)):
        title, count = Counter(titles).most_common(1)[0]
        raise CytoruleError(
            f"{sample.name} has {count} channels called {title}, which cannot be told apart. Give them different "
            "names in the program that wrote the file, and export it again.",
            code="duplicate_channel",
            sample=sample.name,
            channel=name,
        )
    if len(found) > 1:
        raise CytoruleError(
            f"In {sample.name}, '{name}' could mean any of {listing(titles)}. Name the detector.",
            code="ambiguous_channel",
            sample=sample.name,
            channel=name,
        )
    return found[0]


def find_detector(sample: Sample, name: str) -> int:
    """Return the index of the detector called `name`."""
    return _only(sample, name, _by_detector(sample, name))


def find(sample: Sample, name: str) -> int:
    """Return the index of the channel that a user means by a detector's or a marker's name."""
    return _only(sample, name, _by_detector(sample, name) or _by_marker(sample, name))


def match(sample: Sample, wanted: Channel) -> int:
    """Return the index of the channel that measures what `wanted` measured in another file.

    That is the same detector with the same marker; or else the marker on another detector; or else the same
    detector with no marker named. The same detector with another marker is refused, as a sign of the wrong tube.
    """
    on_detector, spellings = _by_detector(sample, wanted.name), stain(wanted)
    same = [index for index in on_detector if not spellings or spellings & stain(sample.channels[index])]
    if same:
        return _only(sample, wanted.name, same)
    unlabelled = [index for index in on_detector if not stain(sample.channels[index])]
    if on_detector and not unlabelled:
        raise CytoruleError(
            f"{sample.name} has {sample.channels[on_detector[0]].label} on detector {wanted.name}, "
            f"where {wanted.label} is expected. Check that this is the right tube.",
            code="different_marker",
            sample=sample.name,
            channel=wanted.marker,
        )
    for name in (wanted.marker, *sorted(spellings)):
        moved = [
            index for index in _by_marker(sample, name) if _interchangeable(wanted, sample.channels[index])
        ]
        if moved:
            return _only(sample, wanted.marker, moved)
    if not unlabelled:
        raise CytoruleError(
            f"{sample.name} has no {wanted.title} channel (found {listing(unique_names(sample.channels), 30)}); "
            "it is needed. Check that this is the right file.",
            code="missing_channel",
            sample=sample.name,
            channel=wanted.marker,
        )
    return _only(sample, wanted.name, unlabelled)


def unique_names(channels: Sequence[Channel]) -> tuple[str, ...]:
    """Return each channel's marker, with its detector only where the marker is repeated."""
    counts = Counter(channel.marker for channel in channels)
    return tuple(channel.marker if counts[channel.marker] == 1 else channel.title for channel in channels)


def match_all(sample: Sample, channels: Sequence[Channel]) -> list[int]:
    """Return the index in a file of each of another file's channels."""
    columns = [match(sample, channel) for channel in channels]
    sharing = [
        channel for channel, column in zip(channels, columns, strict=True) if columns.count(column) > 1
    ]
    if sharing:
        raise CytoruleError(
            f"{sample.name} has one channel where {listing(channel.title for channel in sharing)} are needed.",
            code="missing_channel",
            sample=sample.name,
            channel=sharing[0].marker,
        )
    return columns
