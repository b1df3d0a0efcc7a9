"""From a user's files to labelled events, in bounded memory."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cytorule.arrays import Ints
from cytorule.data.names import as_list, label_key, text
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.gating import GateFile, Population, read_gates
from cytorule.io.events import read
from cytorule.labelled.checks import CheckedTubes, check_tubes
from cytorule.labelled.cleaning import Cleaning, clean
from cytorule.labelled.donors import name_donors, unused_donor_column
from cytorule.labelled.events import Events
from cytorule.labelled.source import Source
from cytorule.labelled.subsample import Subsample, TubeReader
from cytorule.labelled.tubes import Naming, Tube, distinct_labels, from_gates, from_labels, is_label_file
from cytorule.numerics.discriminant import Moments
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import Limits
from cytorule.qc.duplicates import refuse_duplicates
from cytorule.wording import listing

# More classes than this usually means that the wrong column was named, and fitting them would take very long.
MOST_CLASSES = 50


@dataclass(frozen=True)
class Files:
    """A source's files, opened and in a fixed order. `classes` has the class of each that is a pure tube."""

    source: Source
    samples: Sequence[Sample]
    classes: Sequence[str]
    gates: GateFile | None


@dataclass(frozen=True)
class Labelled:
    """Labelled events, and how they were read.

    Attributes
    ----------
    events
        All the usable events or, if those are too many to hold, a random draw of them.
    samples, origins
        The files, and two columns: the index of each event's file, and its row there.
    streamed
        The moments of the usable events that are not in `events`, or None if there are none. It has a group
        for each class's unsaturated events, then a group for each class's saturated ones.
    empty_classes
        Classes that were named but have no usable event, as when outside the parent gate. `events` omits them.
    cleaning
        What was left out as debris, doublets or unstable flow. Its gates, if it has any, are `parent`.
    limits
        What a healthy channel looks like, for checking new files.
    inputs, settings
        The files that were read and the options that were given, for the result's provenance.
    """

    events: Events
    samples: Sequence[Sample]
    origins: Ints
    streamed: Moments | None
    empty_classes: tuple[str, ...]
    preprocessing: Preprocessing
    parent: Population | None
    cleaning: Cleaning
    limits: Limits | None
    findings: tuple[Finding, ...]
    inputs: tuple[Path, ...]
    settings: Mapping[str, Any]


def load(source: Source, *, gate_names: Sequence[str] = (), seed: int = 0, at_least: int = 0) -> Labelled:
    """Return compensated, scaled events of two or more classes, with their classes and samples.

    Parameters
    ----------
    gate_names
        If the labels come from gates, those that are classes. Events in none of them are the class "other".
    seed
        For the draw of events to hold.
    at_least
        How many events of each class and sample to hold, even beyond the usual limit on memory.
    """
    files = open_files(source)
    warnings = []
    if files.gates is not None and source.labels_from_gates:
        labels = [from_gates(sample, files.gates, gate_names) for sample in files.samples]
        warnings = [each for sample in files.samples for each in files.gates.warnings(gate_names, sample)]
    else:
        labels = given_labels(files)
    return load_events(files, labels, warnings, seed=seed, at_least=at_least)


def open_files(source: Source) -> Files:
    """Open a source's files, without reading their events yet."""
    source = _with_lists(source)
    gate_file = None if source.gates is None else read_gates(Path(source.gates))
    tube_classes, samples = _read_files(source)
    return Files(source, samples, tube_classes, gate_file)


def given_labels(files: Files) -> list[Naming]:
    """Return each file's labels, where they come from pure tubes or from the option `label`."""
    if files.source.classes:
        return [Naming.constant(name) for name in files.classes]
    return from_labels(files.samples, files.source.label, "label")


def load_events(
    files: Files,
    labels: Sequence[Naming],
    label_findings: Sequence[Finding] = (),
    *,
    seed: int = 0,
    at_least: int = 0,
    most_classes: int = MOST_CLASSES,
) -> Labelled:
    """Return the events of open files, given each file's labels and what was found in making them. See `load`."""
    source, samples, gate_file = files.source, list(files.samples), files.gates
    findings = [note.about(sample.name) for sample in samples for note in sample.notes]
    findings += label_findings
    donors, assumptions = name_donors(samples, labels, source.group)
    findings += [*assumptions, *unused_donor_column(samples[0], source.label, source.group)]
    parent, own_parents = None, None
    if gate_file is not None and source.parent is not None:
        findings += [warning for sample in samples for warning in gate_file.warnings([source.parent], sample)]
        own_parents, parent, adjustments = gate_file.adjusted(source.parent, samples)
        findings += adjustments

    tubes = list(map(Tube, samples, labels, donors))
    _check_class_count(distinct_labels(labels), "classes" if source.classes else "label", most_classes)
    cleaning = clean(tubes, source)
    findings += cleaning.findings
    if cleaning.gates is not None:
        parent, own_parents = cleaning.gates, [cleaning.gates] * len(tubes)

    reader = TubeReader(tubes, own_parents, cleaning.stretches)
    label_columns = sorted({naming.column for naming in (*labels, *donors) if naming.column})
    checked = _learn_preprocessing(source, samples, reader, label_columns)
    subsample = reader.subsample(checked.preprocessing, seed=seed, at_least=at_least)
    findings += [*checked.findings, *_unusable_events(subsample)]
    events, streamed = _without_empty(subsample.events, subsample.streamed)
    empty_classes = tuple(name for name in reader.classes if name not in events.classes)
    if len(events.classes) < 2:
        raise empty_class_refusal(empty_classes)

    settings = _settings(source, samples[0])
    side_files = [settings[name] for name in ("gates", "label", "group", "compensation")]
    inputs = [Path(sample.path) for sample in samples if sample.path]
    inputs += [file for file in side_files if isinstance(file, Path)]
    return Labelled(
        events=events,
        samples=tuple(samples),
        origins=subsample.origins,
        streamed=streamed,
        empty_classes=empty_classes,
        preprocessing=checked.preprocessing,
        parent=parent,
        cleaning=cleaning,
        limits=checked.limits,
        findings=tuple(findings),
        inputs=tuple(inputs),
        settings=settings,
    )


def empty_class_refusal(names: Sequence[str]) -> CytoruleError:
    """Return the refusal for classes that are needed but have no usable event."""
    message = f"No usable event is of class {listing(names)}. Check the labels, and any parent gate."
    return CytoruleError(message, code="empty_class")


def _with_lists(source: Source) -> Source:
    """Return the source with its files and channels as lists, since an iterator can be read only once."""
    if source.channels is not None:
        source = replace(source, channels=as_list(source.channels))
    if source.classes:
        return replace(source, classes={name: as_list(files) for name, files in source.classes.items()})
    return replace(source, data=as_list(source.data))


def _read_files(source: Source) -> tuple[list[str], list[Sample]]:
    """Return each file's class (empty unless it is a pure tube) and its sample, sorted by both.

    The random draws follow this order, so the order in which the files were given changes nothing.
    """
    files_by_class = source.classes or {"": source.data}
    tubes = [
        (text(name), read(file, dataset=source.dataset))
        for name, files in files_by_class.items()
        for file in files
    ]
    if not tubes:
        parameter = "classes" if source.classes else "data"
        raise CytoruleError(f"{option(parameter)} holds no file.", code="no_samples", parameter=parameter)
    for _, sample in tubes:
        if not sample.events:
            message = f"{sample.name} holds no events. Leave it out."
            raise CytoruleError(message, code="no_events", sample=sample.name)
    refuse_duplicates([sample for _, sample in tubes])
    tubes.sort(key=lambda tube: (label_key(tube[0]), tube[1].name))
    return [name for name, _ in tubes], [sample for _, sample in tubes]


def _check_class_count(classes: Sequence[str], parameter: str, most: int) -> None:
    if len(classes) < 2:
        raise CytoruleError(
            f"A rule needs cells of two or more classes, and there is only {listing(classes) or 'none'}. "
            "Add the cells that it should tell them from.",
            code="too_few_classes",
            parameter=parameter,
        )
    if len(classes) > most:
        raise CytoruleError(
            f"There are {len(classes)} classes, over the limit of {most}. Check {option(parameter)}.",
            code="too_many_classes",
            parameter=parameter,
        )


def _learn_preprocessing(
    source: Source, samples: list[Sample], reader: TubeReader, label_columns: list[str]
) -> CheckedTubes:
    """Choose the channels, compensation and scales, and check the tubes for faults."""
    previews = reader.previews()

    def learn_for(channels: str | Sequence[str] | None) -> Preprocessing:
        return learn(
            samples,
            channels=channels,
            compensation=source.compensation,
            transform=source.transform,
            exclude=label_columns,
            previews=previews,
        )

    relearn = None if source.channels else learn_for  # channels that the user named are never left out
    return check_tubes(samples, reader.read_block, learn_for(source.channels), relearn)


def _unusable_events(subsample: Subsample) -> Iterator[Finding]:
    if subsample.unlabelled:
        message = f"{subsample.unlabelled:,} events have no label or no sample, and were left out."
        yield Finding("unlabelled_events", "warning", message)
    if subsample.not_finite:
        message = (
            f"{subsample.not_finite:,} events hold a value that is not a finite number, and were left out."
        )
        yield Finding("non_finite_values", "warning", message)


def _without_empty(events: Events, streamed: Moments | None) -> tuple[Events, Moments | None]:
    """Drop the classes and the samples that have no usable event, and number the others again."""
    class_stays, sample_stays = events.totals.sum(axis=0) > 0, events.totals.sum(axis=1) > 0
    events = replace(
        events,
        labels=(np.cumsum(class_stays) - 1)[events.labels],
        groups=(np.cumsum(sample_stays) - 1)[events.groups],
        classes=tuple(compress(events.classes, class_stays)),
        samples=tuple(compress(events.samples, sample_stays)),
        totals=events.totals[sample_stays][:, class_stays],
    )
    if streamed is not None:
        group_stays = np.concatenate([class_stays, class_stays])  # unsaturated, then saturated
        streamed = streamed[np.flatnonzero(group_stays).tolist()]
    return events, streamed


def _settings(source: Source, sample: Sample) -> dict[str, Any]:
    """Return the options as they are recorded: a file as a Path, and data in memory only by their type."""

    def recorded(value: Any, *, is_file: bool = True) -> Any:
        if value is None:
            return None
        if isinstance(value, str | os.PathLike):
            return Path(value) if is_file else str(value)
        return f"({type(value).__name__})"

    classes = source.classes or {}
    return {
        "classes": {name: [recorded(file) for file in files] for name, files in classes.items()},
        "data": [recorded(file) for file in source.data or []],
        "label": recorded(source.label, is_file=is_label_file(sample, source.label)),
        "group": recorded(source.group, is_file=is_label_file(sample, source.group)),
        "gates": recorded(source.gates),
        "compensation": recorded(source.compensation, is_file=source.compensation not in ("auto", "none")),
        "parent": source.parent,
        "channels": source.channels,
        "transform": source.transform,
        "dataset": source.dataset,
    }
