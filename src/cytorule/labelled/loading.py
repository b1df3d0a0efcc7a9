"""From a user's files to labelled events in bounded memory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Mask
from cytorule.data.names import as_list, index_of, label_key, text
from cytorule.data.roles import role_of
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.gating import GateFile, Population, read_gates
from cytorule.io.outputs import distinct_names
from cytorule.io.tables.grid import is_frame
from cytorule.labelled import tubes as sources
from cytorule.labelled.checks import dead_channels, other_settings
from cytorule.labelled.events import Events
from cytorule.labelled.subsample import Study
from cytorule.labelled.tubes import Naming, Tube
from cytorule.numerics.discriminant import Moments
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.wording import listing

MOST_CLASSES = 50
POOLED = "all"  # the one sample of events that are not grouped


@dataclass(frozen=True)
class Labelled:
    """Labelled events and how they were got."""

    events: Events
    rest: Moments | None  # of the events not held: each class's unsaturated ones, then each class's saturated
    preprocessing: Preprocessing
    parent: Population | None
    inputs: tuple[Path, ...]
    notes: tuple[str, ...]  # for the reader's attention
    settings: Mapping[str, Any]  # the options that were given, with files as paths


def load(
    *,
    keep: Any,
    classes: Mapping[str, Any] | None = None,
    data: Any = None,
    label: Any = None,
    gates: str | os.PathLike[str] | None = None,
    parent: str | None = None,
    purge: Any = (),
    group: Any = None,
    channels: str | Sequence[str] | None = None,
    compensation: Any = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    seed: int = 0,
    at_least: int = 0,
) -> Labelled:
    """Return compensated, scaled events with their classes and samples.

    Parameters
    ----------
    keep
        The wanted class, or a list of them.
    classes
        Pure tubes: each class's file or files. A file may also be a Sample, array, data frame or AnnData.
    data, label
        A file or files, and the column, the file or the array that holds a label per event.
    gates, purge
        A FlowJo workspace or Gating-ML file. With `data` and no `label`, the classes are the gates named in
        `keep` and `purge`, and "other".
    parent
        A gate in `gates`. Events outside it are not used, and never kept.
    group
        The column or array that names each event's donor or, for several files, a sheet with the columns
        `file` and `subject`. By default each file is a donor if any class has several; "none" pools them.
    at_least
        How many cells of each class and sample to hold even beyond the usual limit on memory.
    """
    keep, purge = (sorted(map(text, as_list(names)), key=label_key) for names in (keep, purge))
    _refuse_mixed_options(classes, data, label, gates, parent, purge)
    classes = {name: as_list(files) for name, files in (classes or {}).items()}
    data, channels = [] if classes else as_list(data), None if channels is None else as_list(channels)
    gatefile = None if gates is None else read_gates(Path(gates))
    given = [(text(name), file) for name, files in classes.items() for file in files]
    given = given or [("", file) for file in data]
    read = zip(
        (name for name, _ in given), sources.read_all([file for _, file in given], dataset), strict=True
    )
    # The draws follow this order, so the order in which the files were given must not matter.
    ordered = sorted(read, key=lambda pair: (label_key(pair[0]), pair[1].name))
    samples = [sample for _, sample in ordered]
    notes = [f"{sample.name}: {note}" for sample in samples for note in sample.notes]
    inputs = [Path(path) for path in (*(sample.path for sample in samples), gates) if path]
    if classes:
        labels = [Naming.constant(name) for name, _ in ordered]
    elif label is None and gatefile is not None:
        labels = [sources.from_gates(sample, gatefile, keep + purge) for sample in samples]
        notes += [doubt for sample in samples for doubt in gatefile.doubts(keep + purge, sample)]
    else:
        labels = _label_each(samples, label, inputs)
    tubes = list(map(Tube, samples, labels, _group_each(samples, labels, group, inputs, notes)))
    if isinstance(compensation, str | os.PathLike) and compensation not in ("auto", "none"):
        inputs.append(Path(compensation))
    notes += _unused_donors(samples[0], label, group)

    study = Study(tubes, _parent(gatefile, parent, samples, notes))
    wanted = _wanted(study.classes, keep)
    learner = partial(
        learn,
        samples,
        compensation=compensation,
        transform=transform,
        exclude=sorted(
            {naming.column for tube in tubes for naming in (tube.labels, tube.groups) if naming.column}
        ),
        previews=study.previews(),
    )
    scaling = learner(channels=channels)
    dead = dead_channels(scaling, samples)
    live = [channel.name for channel in scaling.channels if channel.title not in dead]
    if dead and live and not channels:
        left_out = {**scaling.left_out, **dead}
        scaling = replace(learner(channels=live), left_out=left_out)
    for title, why in dead.items():
        fate = (
            "It was left out; --channels can name it"
            if title in scaling.left_out
            else "The rule may read that fault"
        )
        notes.append(f"{title} has {why}, as from a dead detector. {fate}.")
    notes += other_settings(scaling, samples)
    events, rest = study.draw(scaling, wanted, seed, at_least, notes)
    settings = {
        "classes": {name: [_shown(f) for f in files] for name, files in classes.items()},
        "data": [_shown(file) for file in data],
        "label": _shown(label, Path if sources.is_label_file(samples[0], label) else str),
        "group": _shown(group, Path if sources.is_label_file(samples[0], group) else str),
        "gates": _shown(gates),
        "compensation": _shown(compensation, str if compensation in ("auto", "none") else Path),
        **{"parent": parent, "keep": keep, "purge": purge, "channels": channels},
        **{"transform": transform, "dataset": dataset},
    }
    return Labelled(events, rest, scaling, study.parent, tuple(inputs), tuple(notes), settings)


def _shown(source: Any, kind: type = Path) -> Any:
    """Return an option as it is recorded: data in memory only by their type."""
    if source is None:
        return None
    return kind(source) if isinstance(source, str | os.PathLike) else f"({type(source).__name__})"


def _refuse_mixed_options(
    classes: Any, data: Any, label: Any, gates: Any, parent: Any, purge: list[str]
) -> None:
    from_gates = data is not None and label is None and gates is not None
    if bool(classes) + (data is not None) != 1 or (label is not None or from_gates) == bool(classes):
        raise CytoruleError(
            "Give the labelled cells in one way: --class NAME=FILE for each pure tube, "
            "--data FILE --label COLUMN, or --data FILE --gates GATEFILE."
        )
    if parent is not None and gates is None:
        raise CytoruleError(f"--parent {parent} names a gate, so --gates must give the file that holds it.")
    if gates is not None and parent is None and not from_gates:
        raise CytoruleError("The labels do not come from --gates, so name its parent gate with --parent.")
    if purge and not from_gates:
        raise CytoruleError("--purge names gates. With other labels, every class that is not kept is purged.")


def _label_each(samples: list[Sample], label: Any, inputs: list[Path]) -> list[Naming]:
    in_file = sources.is_label_file(samples[0], label)
    if len(samples) > 1 and (in_file or not isinstance(label, str)):
        raise CytoruleError(
            f"One list of labels cannot serve {len(samples)} files. Put them in a column of each."
        )
    if in_file:
        inputs.append(Path(label))
    return [sources.from_labels(sample, label) for sample in samples]


def _group_each(
    samples: list[Sample], labels: list[Naming], group: Any, inputs: list[Path], notes: list[str]
) -> list[Naming]:
    pooled = isinstance(group, str) and group == "none"
    if group is not None and not pooled:
        in_file = sources.is_label_file(samples[0], group)
        if len(samples) > 1 and (in_file or is_frame(group)):
            inputs += [Path(group)] if in_file else []
            return sources.from_sheet(samples, group)
        return _label_each(samples, group, inputs)
    if pooled or len(sources.distinct(labels)) == sum(len(sources.distinct([naming])) for naming in labels):
        return [Naming.constant(POOLED)] * len(samples)
    notes.append(
        f"The {len(samples)} files were taken as {len(samples)} separate donors. If some share a donor, the "
        "held-out figures may be too good: give --group a sheet with the columns file and subject."
    )
    return [Naming.constant(name) for name in distinct_names([sample.name for sample in samples])]


def _unused_donors(sample: Sample, label: Any, group: Any) -> list[str]:
    """Point to a column that would keep more of a donor's events together than `group` does."""
    roles = {label_key(name): role_of(name) for name in sources.columns(sample)}
    if group is not None and (
        not isinstance(group, str) or roles.get(label_key(group), "subject") == "subject"
    ):
        return []
    unused = [
        name
        for role in (("subject", "sample") if group is None else ("subject",))
        for name in sources.columns(sample)
        if roles[label_key(name)] == role
        and not (isinstance(label, str) and label_key(label) == label_key(name))
    ]
    return [
        f"The column {name} was not used. If it names donors, give --group {name}." for name in unused[:1]
    ]


def _parent(
    gates: GateFile | None, name: str | None, samples: list[Sample], notes: list[str]
) -> Population | None:
    if gates is None or name is None:
        return None
    notes += [doubt for sample in samples for doubt in gates.doubts([name], sample)]
    return gates.shared(name, samples)


def _wanted(classes: tuple[str, ...], keep: list[str]) -> Mask:
    if len(classes) < 2:
        raise CytoruleError(
            f"A rule needs cells of two or more classes, and there is only {listing(classes) or 'none'}. "
            "Add the cells that it should tell them from."
        )
    if len(classes) > MOST_CLASSES:
        raise CytoruleError(
            f"There are {len(classes)} classes, over the limit of {MOST_CLASSES}. Check --label."
        )
    wanted = np.isin(range(len(classes)), [index_of(name, classes) for name in keep])
    if wanted.all() or not wanted.any():
        raise CytoruleError(f"--keep must name some of the classes ({listing(classes)}), but not all.")
    return wanted
