"""Read examples of gating from a gate file, a column of labels or pure tubes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from cytorule.arrays import Ints
from cytorule.data.roles import role_of
from cytorule.data.sample import Sample
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.gating import GateFile
from cytorule.io.outputs import distinct_names
from cytorule.labelled.loading import Files, Labelled, given_labels, load_events, open_files
from cytorule.labelled.source import Source
from cytorule.labelled.tubes import columns
from cytorule.populations.gated.drawings import Drawing, Drawings, is_same_matrix, read_drawings
from cytorule.populations.gated.examples import Examples, weights_of
from cytorule.populations.gated.panels import Panel, renamed, share_panel
from cytorule.populations.gated.siblings import group_siblings
from cytorule.populations.hierarchy import Choice, Hierarchy
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.wording import listing

MOST_LABELS = 200  # more usually means that the wrong column was named


@dataclass(frozen=True)
class Loaded:
    """The examples, how they were read, and how to rename files whose panels differ."""

    examples: Examples
    labelled: Labelled
    findings: Sequence[Finding]
    panels: tuple[Panel, ...] = ()


def load_examples(source: Source, seed: int) -> Loaded:
    """Return the events of the training files with their populations, in bounded memory."""
    files = open_files(source)
    if files.gates is not None and source.labels_from_gates:
        return _from_gates(files, files.gates, seed)
    findings = []
    if source.group is None and (heading := sample_column(files.samples, source.label)):
        files = replace(files, source=replace(files.source, group=heading))
        message = f"The column {heading} was taken to name each event's sample."
        findings.append(Finding("samples_from_column", "note", message, channel=heading, parameter="group"))
    labelled = load_events(files, given_labels(files), seed=seed, most_classes=MOST_LABELS)
    examples = Examples.of_classes(labelled.events, *_samples(labelled, files.samples))
    return Loaded(examples, labelled, [*findings, *labelled.findings])


def sample_column(samples: Sequence[Sample], label: object = None) -> str | None:
    """Return the heading of the column by which every file names its events' samples, if there is one."""
    for heading in columns(samples[0]):
        is_label = isinstance(label, str) and heading.casefold() == label.casefold()
        if (
            role_of(heading) == "sample"
            and not is_label
            and all(heading in columns(each) for each in samples)
        ):
            return heading
    return None


def _samples(labelled: Labelled, files: Sequence[Sample]) -> tuple[Ints, tuple[str, ...]]:
    """Return each event's sample and the samples' names. A sample is one donor's events in one file."""
    donors = labelled.events.samples
    pairs, sample_of = np.unique(
        labelled.origins[:, 0] * len(donors) + labelled.events.groups, return_inverse=True
    )
    file_of, donor_of = np.divmod(pairs, len(donors))
    names = [
        files[file].name if np.count_nonzero(file_of == file) == 1 else donors[donor]
        for file, donor in zip(file_of, donor_of, strict=True)
    ]
    return sample_of, tuple(distinct_names(names))


def _from_gates(files: Files, gates: GateFile, seed: int) -> Loaded:
    drawings = read_drawings(gates, files.samples, files.source.parent)
    originals = [drawing.sample for drawing in drawings.files]
    shared = share_panel(originals, [drawing.drawn_on() for drawing in drawings.files])
    samples = [renamed(sample, shared.panels) for sample in originals]
    source = replace(files.source, parent=None, channels=files.source.channels or shared.channels)
    findings = [*drawings.findings, *shared.findings]
    if source.compensation == "auto" and not shared.panels and (matrix := drawings.edited_matrix()):
        source = replace(source, compensation=matrix)
        message = f"The gates were drawn under a matrix in {gates.name}, so it compensates every file, new ones too."
        findings.append(Finding("workspace_matrix", "note", message, parameter="compensation"))

    labels = [drawing.smallest_population() for drawing in drawings.files]
    size = len(drawings.tree.names)
    labelled = load_events(
        replace(files, source=source, samples=samples), labels, seed=seed, most_classes=size + 1
    )
    labelled = replace(labelled, settings={**labelled.settings, "parent": files.source.parent})
    _check_given_matrix(labelled.preprocessing, originals, samples)
    file_of, rows = labelled.origins.T
    sample_of, names = _samples(labelled, samples)
    drawn = np.array([[each in drawing.places for each in range(size)] for drawing in drawings.files])
    members = [drawing.members_at(rows[file_of == index]) for index, drawing in enumerate(drawings.files)]
    read_as = dict(zip(map(id, drawings.files), samples, strict=True))
    plots = [_plot(drawings, each, labelled.preprocessing, read_as) for each in range(size)]
    examples = Examples(
        hierarchy=Hierarchy(drawings.tree, (), drawings.booleans(), ((),) * size),
        events=labelled.events,
        members=np.concatenate(members, axis=1),  # the events are held in the order of their files
        sample_of=sample_of,
        samples=names,
        drawn=drawn[file_of[np.unique(sample_of, return_index=True)[1]]],
        weights=weights_of(labelled.events),
        pure=False,
    )
    examples, notes = _with_choices(examples, drawings, plots)
    return Loaded(examples, labelled, [*findings, *labelled.findings, *notes], shared.panels)


def _check_given_matrix(
    preprocessing: Preprocessing, originals: Sequence[Sample], samples: Sequence[Sample]
) -> None:
    """One matrix names detectors, so it cannot serve files in which a dye has moved to another."""
    for original, sample in zip(originals, samples, strict=True):
        moved = [each.name for each in original.channels] != [each.name for each in sample.channels]
        if moved and isinstance(preprocessing.compensation, Spillover):
            raise CytoruleError(
                f"{sample.name} has its markers on other detectors than most files, so one matrix cannot "
                f"compensate them all. Leave out {option('compensation')}, or fit each panel by itself.",
                code="conflicting_options",
                parameter="compensation",
                sample=sample.name,
            )


@dataclass(frozen=True)
class _Plot:
    """The model's channels that a gate was drawn on, and whether they are all that its members depend on."""

    channels: tuple[int, ...]
    suffices: bool
    lacks_an_axis: bool


def _plot(
    drawings: Drawings, population: int, preprocessing: Preprocessing, read_as: dict[int, Sample]
) -> _Plot:
    """Return the plot on which most files have a population. `read_as` has each drawing's renamed file."""

    def plot_of(drawing: Drawing) -> _Plot:
        sample, signals = read_as[id(drawing)], drawing.signals(population)
        used = preprocessing.columns(sample)
        on = [drawing.column(signal) for signal in signals]
        channels = tuple(dict.fromkeys(used.index(column) for column in on if column in used))
        # Under another compensation than ours, a gate's edges move with the other channels too.
        matrix = preprocessing.matrix_for(drawing.sample)
        alike = all(
            is_same_matrix(matrix, drawing.gated.matrix)
            if signal.compensation != "none"
            else matrix is None or signal.name not in matrix.channels
            for signal in signals
        )
        lacking = any(column not in used for column in on)
        return _Plot(channels, bool(signals) and alike and not lacking, lacking)

    return Counter(map(plot_of, drawings.having(population))).most_common(1)[0][0]


def _shown(examples: Examples, population: int, plot: _Plot) -> tuple[int, ...]:
    """Return the channels to show a population on. An axis that the model lacks gives way to the most telling one."""
    inside = examples.members[population]
    outside = examples.within(examples.hierarchy.tree.parents[population]) & ~inside
    if not (plot.lacks_an_axis and inside.any() and outside.any()):
        return plot.channels[:2]
    values = examples.events.values
    gaps = abs(values[inside].mean(axis=0) - values[outside].mean(axis=0)) / (values.std(axis=0) + 1e-12)
    return tuple(dict.fromkeys([*plot.channels, *np.argsort(-gaps).tolist()]))[:2]


def _with_choices(
    examples: Examples, drawings: Drawings, plots: Sequence[_Plot]
) -> tuple[Examples, list[Finding]]:
    """Return the examples with the choices that are to be learnt, and notes on gates that are not learnt as drawn."""
    hierarchy, every_channel = examples.hierarchy, range(examples.events.values.shape[1])
    drawn = [each for each in range(hierarchy.size) if each not in hierarchy.booleans]
    on_time = [each for each in drawn if any(file.is_on_time(each) for file in drawings.having(each))]
    learnt = [each for each in drawn if each not in on_time]
    shown = tuple(_shown(examples, each, plot) for each, plot in enumerate(plots))
    hierarchy = msgspec.structs.replace(hierarchy, plots=tuple(plot.channels[:2] for plot in plots))
    examples = replace(examples, hierarchy=hierarchy)
    choices = []
    for group in group_siblings(examples, learnt):
        channels = sorted({channel for each in group for channel in plots[each].channels})
        suffice = all(plots[each].suffices for each in group)
        choices.append(Choice(tuple(group), tuple(channels if suffice else every_channel)))

    findings = []
    if on_time:
        message = (
            f"{listing(hierarchy.titles[each] for each in on_time)}: a gate on time cannot be learnt, because "
            "each file has its own clogs. In new files it holds all of its parent's cells, so clean them first."
        )
        findings.append(Finding("time_gate_not_learnt", "warning", message))
    if indirect := [hierarchy.titles[each] for each in learnt if not plots[each].suffices]:
        message = (
            f"{listing(indirect, 6)}: drawn on a channel that the model lacks or compensates differently, and so "
            "learnt from all the channels that it has."
        )
        findings.append(Finding("gate_learnt_indirectly", "note", message))
    return replace(
        examples, hierarchy=msgspec.structs.replace(hierarchy, choices=tuple(choices), plots=shown)
    ), findings
