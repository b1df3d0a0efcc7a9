"""Name each event of a file with its class or its donor: from a column, a file of labels, an array or gates."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.arrays import Ints, Values
from cytorule.data.names import coded, index_of, label_key, text
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.gating import GateFile
from cytorule.io.side_files import read_labels

MOST_NAMES = 1000  # no study has more classes or donors in one file, so such a column holds measurements
UNNAMED = -1  # the code of an event that has no name


@dataclass(frozen=True)
class Naming:
    """A name, such as a class or a donor, for each event of one file.

    Attributes
    ----------
    names
        The names in use. An empty one stands for a blank cell.
    codes
        Given the position of a block's first event and the block's raw values, returns each event's index
        into `names`. Files are read in blocks, so the codes of a whole file need never be in memory.
    column
        The channel that the names were read from, if any. It must not become a feature.
    """

    names: Sequence[str]
    codes: Callable[[int, Values], Ints]
    column: str | None = None

    @classmethod
    def constant(cls, name: str) -> "Naming":
        """Return the naming that gives every event the same name."""
        return cls([name], lambda _, block: np.zeros(len(block), np.int64))

    def recoded(self, names: Sequence[str]) -> "Naming":
        """Return this naming with codes that index `names`, and UNNAMED for an event that has none of them."""
        places = {label_key(name): place for place, name in enumerate(names)}
        new_codes = np.array([places.get(label_key(name), UNNAMED) for name in self.names], np.int64)
        return Naming(names, lambda start, block: new_codes[self.codes(start, block)])


@dataclass(frozen=True)
class Tube:
    """One file, with a class and a donor for each of its events."""

    sample: Sample
    labels: Naming
    groups: Naming


def distinct_labels(namings: Iterable[Naming]) -> tuple[str, ...]:
    """Return the names that any of the namings uses, each in its first spelling."""
    spellings: dict[str, str] = {}
    for naming in namings:
        for name in naming.names:
            if name:
                spellings.setdefault(label_key(name), name)
    return tuple(spellings.values())


def from_labels(samples: Sequence[Sample], labels: Any, parameter: str) -> list[Naming]:
    """Return each file's naming from a column that they all have or, for one file, a file or array of labels.

    `parameter` is the option that gave `labels`, for refusals.
    """
    in_file = is_label_file(samples[0], labels)
    if isinstance(labels, str) and not in_file:
        return [_from_column(sample, labels, parameter) for sample in samples]
    if len(samples) > 1:
        raise CytoruleError(
            f"One list of labels cannot serve {len(samples)} files. Put them in a column of each.",
            code="invalid_labels",
            parameter=parameter,
        )
    if in_file:
        labels = read_labels(Path(labels), samples[0].events)
    return [_from_array(samples[0], np.asarray(labels), parameter)]


def is_label_file(sample: Sample, label: Any) -> bool:
    """Say whether `label` names a file. Text that is also the heading of a column means that column."""
    if isinstance(label, str):
        return label_key(label) not in map(label_key, columns(sample)) and Path(label).is_file()
    return isinstance(label, os.PathLike)


def from_gates(sample: Sample, gates: GateFile, names: Sequence[str]) -> Naming:
    """Name each event after the gate that holds it, or "other". Where gates overlap, the smallest names it."""
    membership_tests = [gates.population(name, sample).bind(sample) for name in names]
    preview = sample.preview()
    largest_first = np.argsort([-inside(preview).sum() for inside in membership_tests], kind="stable")

    def codes(_: int, block: Values) -> Ints:
        found = np.full(len(block), len(names), np.int64)
        for gate in largest_first:
            found[membership_tests[gate](block)] = gate
        return found

    in_no_gate = "ungated" if "other" in map(label_key, names) else "other"
    return Naming([*names, in_no_gate], codes)


def columns(sample: Sample) -> Mapping[str, int | None]:
    """Return every heading, detector and marker name with its channel's index, or None for a column of text."""
    markers = {channel.marker: index for index, channel in enumerate(sample.channels)}
    detectors = {channel.name: index for index, channel in enumerate(sample.channels)}
    return {**dict.fromkeys(sample.text), **detectors, **markers}


def _from_column(sample: Sample, name: str, parameter: str) -> Naming:
    channels = columns(sample)
    headings = list(channels)
    try:
        heading = headings[index_of(name, headings, f"file, or column in {sample.name}, called")]
    except CytoruleError as refusal:
        raise CytoruleError(
            str(refusal), code="unknown_column", parameter=parameter, sample=sample.name
        ) from None
    channel = channels[heading]
    if channel is None:
        return _from_array(sample, sample.text[heading], parameter)
    numbers = np.empty(0)
    for block in sample.blocks():
        numbers = np.union1d(numbers, block[:, channel])
        if len(numbers) > MOST_NAMES:
            raise _not_labels(f"Column {heading} of {sample.name}", sample, parameter)
    return Naming(
        [text(number) for number in numbers],
        lambda _, block: np.searchsorted(numbers, block[:, channel]),
        sample.channels[channel].name,
    )


def _from_array(sample: Sample, labels: Any, parameter: str) -> Naming:
    if labels.shape != (sample.events,):
        raise CytoruleError(
            f"{sample.name} has {sample.events:,} events, but there are {labels.size:,} labels.",
            code="invalid_labels",
            parameter=parameter,
            sample=sample.name,
        )
    names, codes = coded(labels)
    if len(names) > MOST_NAMES:
        raise _not_labels(f"The labels of {sample.name}", sample, parameter)
    return Naming(names, lambda start, block: codes[start : start + len(block)])


def _not_labels(what: str, sample: Sample, parameter: str) -> CytoruleError:
    message = f"{what}: over {MOST_NAMES:,} different values cannot be labels. Name another column."
    return CytoruleError(message, code="invalid_labels", parameter=parameter, sample=sample.name)
