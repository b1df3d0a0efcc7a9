"""Files whose events each have a class and a sample: from pure tubes, a column or file of labels, or gates."""

import hashlib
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
from cytorule.io.events import read
from cytorule.io.sheets.reader import read_subjects
from cytorule.io.side_files import read_labels
from cytorule.wording import listing

MOST_NAMES = 1000  # a column with more distinct values holds measurements


@dataclass(frozen=True)
class Naming:
    """A name for each event. `codes(start, block)` gives indices into `names`; an empty name means none."""

    names: Sequence[str]
    codes: Callable[[int, Values], Ints]
    column: str | None = None  # the channel it was read from, which must not become a feature

    @classmethod
    def constant(cls, name: str) -> "Naming":
        return cls([name], lambda _, block: np.zeros(len(block), np.int64))

    def into(self, names: Sequence[str]) -> "Naming":
        """Return this naming with codes that index `names`, and −1 for an event that has none of them."""
        places = {label_key(name): index_of for index_of, name in enumerate(names)}
        table = np.array([places.get(label_key(name), -1) for name in self.names], np.int64)
        return Naming(names, lambda start, block: table[self.codes(start, block)])


@dataclass(frozen=True)
class Tube:
    sample: Sample
    labels: Naming
    groups: Naming


def distinct(namings: Iterable[Naming]) -> tuple[str, ...]:
    """Return the names in use, each in its first spelling."""
    names: dict[str, str] = {}
    for naming in namings:
        for name in filter(None, naming.names):
            names.setdefault(label_key(name), name)
    return tuple(names.values())


def read_all(sources: Sequence[Any], dataset: int | None) -> list[Sample]:
    """Return the samples, refusing any that is empty or given twice."""
    samples = [read(source, dataset=dataset) for source in sources]
    seen: dict[tuple[int, bytes], Sample] = {}
    for sample in samples:
        if not sample.events:
            raise CytoruleError(f"{sample.name} holds no events. Leave it out.")
        key = sample.events, hashlib.sha256(sample.preview(2000).tobytes()).digest()
        if key in seen:
            raise CytoruleError(
                f"{seen[key].name} and {sample.name} hold the same events. Give each file once."
            )
        seen[key] = sample
    return samples


def from_labels(sample: Sample, label: Any) -> Naming:
    """Return the naming in a column of the sample, in a file with a label per event, or in an array."""
    if not isinstance(label, str | os.PathLike):
        return _from_array(sample, np.asarray(label))
    if is_label_file(sample, label):
        return _from_array(sample, np.asarray(read_labels(Path(label), sample.events)))
    headings = columns(sample)
    title = list(headings)[index_of(label, list(headings), f"file, or column in {sample.name}, called")]
    column = headings[title]
    if column is None:
        return _from_array(sample, sample.text[title])
    found = np.empty(0)
    for block in sample.blocks():
        found = np.union1d(found, block[:, column])
        _refuse_measurements(len(found), f"Column {title} of {sample.name}")
    names = [text(value) for value in found]
    return Naming(
        names, lambda _, block: np.searchsorted(found, block[:, column]), sample.channels[column].name
    )


def from_sheet(samples: Sequence[Sample], sheet: Any) -> list[Naming]:
    """Return the subject that a sheet gives to each file."""
    subjects = read_subjects(sheet)
    found = [subjects.get(sample.path.resolve(), "") if sample.path else "" for sample in samples]
    if missing := [sample.name for sample, subject in zip(samples, found, strict=True) if not subject]:
        raise CytoruleError(
            f"The sheet in --group gives no subject for {listing(missing)}. Each file needs a row with its "
            "path, starting from the sheet's folder, and its subject."
        )
    return [Naming.constant(subject) for subject in found]


def is_label_file(sample: Sample, label: Any) -> bool:
    """Say whether `label` names a file. A column of that name comes first."""
    if isinstance(label, str):
        return label_key(label) not in map(label_key, columns(sample)) and Path(label).is_file()
    return isinstance(label, os.PathLike)


def from_gates(sample: Sample, gates: GateFile, names: Sequence[str]) -> Naming:
    """Return each event's gate, or 'other'. Where gates overlap, the one with fewer events names it."""
    tests = [gates.population(name, sample).bind(sample) for name in names]
    preview = sample.preview()
    order = np.argsort([-test(preview).sum() for test in tests], kind="stable")

    def codes(_: int, block: Values) -> Ints:
        found = np.full(len(block), len(names), np.int64)
        for gate in order:
            found[tests[gate](block)] = gate
        return found

    return Naming([*names, "ungated" if "other" in map(label_key, names) else "other"], codes)


def columns(sample: Sample) -> Mapping[str, int | None]:
    """Return the headings, with the index of each that is a channel."""
    markers = {channel.marker: index for index, channel in enumerate(sample.channels)}
    detectors = {channel.name: index for index, channel in enumerate(sample.channels)}
    return {**dict.fromkeys(sample.text), **detectors, **markers}


def _from_array(sample: Sample, labels: Any) -> Naming:
    if labels.shape != (sample.events,):
        raise CytoruleError(
            f"{sample.name} has {sample.events:,} events, but there are {labels.size:,} labels."
        )
    names, codes = coded(labels)
    _refuse_measurements(len(names), f"The labels of {sample.name}")
    return Naming(names, lambda start, block: codes[start : start + len(block)])


def _refuse_measurements(count: int, what: str) -> None:
    if count > MOST_NAMES:
        raise CytoruleError(
            f"{what}: over {MOST_NAMES:,} different values cannot be labels. Name another column."
        )
