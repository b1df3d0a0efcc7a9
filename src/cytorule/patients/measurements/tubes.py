"""Check all of a sheet's files, and settle the channels, scales and parent gate of each tube."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cytorule import parallel
from cytorule.data.channels import find
from cytorule.data.cohort import Cohort
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError, refuse_all
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.gating import Population, read_gates
from cytorule.io.events import read
from cytorule.io.fcs.data_segment import Segment
from cytorule.patients.measurements.choices import TubeMarker, chosen_markers
from cytorule.patients.measurements.files import refusal_of, sheet_name
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.patients.model import Tube
from cytorule.preprocessing.compensation import why_uncompensated
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.transformed import ScaleEvidence, check_same_scale, scale_evidence
from cytorule.wording import listing

# Scales are learnt from this many of a tube's files, evenly spread. It bounds time and memory.
SCALE_FILES = 16
# A gate that is wrong for one file is usually wrong for all, so the rest are summed up.
LISTED_GATE_WARNINGS = 3


@dataclass(frozen=True, eq=False)
class SettledTubes:
    """How each tube is read, with the files' headers (to spare a second parsing) and what was found in them."""

    tubes: tuple[Tube, ...]
    headers: Mapping[Path, Sample]
    findings: Sequence[Finding]
    # Each file's own form of the parent gate, which may have been adjusted.
    parents: Mapping[Path, Population]


@dataclass(frozen=True, eq=False)
class _CheckedFile:
    """What opening a file showed, or the `problem` that prevented it."""

    path: Path
    problem: str = ""
    layout: Hashable = None  # equal for files with the same channels and instrument, which can be read alike
    channel_names: frozenset[str] = frozenset()  # every name that a user might call its channels by
    evidence: ScaleEvidence | None = None  # of whether its values were transformed before it was saved
    header: Sample | None = None  # only for an FCS file, whose events stay on disk


def settle_tubes(cohort: Cohort, settings: ReadingSettings, *, client: Any = None) -> SettledTubes:
    """Return how to read each tube, or refuse with a list of every file that does not fit.

    Each tube uses those of the chosen channels that it has, and a tube that has none is left out.
    """
    if (settings.gates is None) != (settings.parent is None):
        raise CytoruleError(
            f"{option('gates')} and {option('parent')} go together: a gate file, and the population to keep.",
            code="missing_option",
            parameter="gates" if settings.gates is None else "parent",
        )
    load = partial(read, dataset=settings.dataset)
    check = partial(_check_file, dataset=settings.dataset)
    with parallel.one_thread():
        checked = parallel.run(check, list(cohort.files.values()), client=client, label="Checking files")
    problems = [file.problem for file in checked if file.problem]
    gate_file = None if settings.gates is None else read_gates(settings.gates)
    channel_names = {name for file in checked for name in file.channel_names}
    asked = chosen_markers(settings.channels or (), cohort.tubes, channel_names)

    tubes = []
    parents: dict[Path, Population] = {}
    warnings: list[Finding] = []
    notes: dict[
        str, Finding
    ] = {}  # what reading assumed, once for each kind, as the first such file shows it
    not_found = set(asked)
    for name, files in _readable_by_tube(cohort, checked).items():
        usual_files, *other_layouts = _grouped_by_layout(files)
        samples = [load(path) for path in usual_files[:: math.ceil(len(usual_files) / SCALE_FILES)]]
        found = _found_in_tube(asked, name, samples[0], only_tube=len(cohort.tubes) == 1)
        not_found -= set(found)
        if asked and not found:
            continue
        if settings.transform == "auto":
            check_same_scale([file.evidence for file in files if file.evidence is not None])
        parent = None
        if gate_file and settings.parent:
            all_samples = [load(file.path) for file in files]
            adjusted = gate_file.adjusted(settings.parent, all_samples)
            parent = adjusted.carried
            parents |= zip([file.path for file in files], adjusted.own, strict=True)
            warnings += adjusted.findings
            for sample in all_samples:
                warnings += gate_file.warnings([settings.parent], sample)
        learn_from = partial(
            learn,
            channels=[pair.marker for pair in found],
            compensation=settings.compensation,
            transform=settings.transform,
        )
        tube = Tube(name, learn_from(samples), parent)
        for paths in other_layouts:
            for path in paths:
                problems += _mismatches(load(path), tube)
        if other_layouts and not problems:
            # These files have the tube's channels, but another compensation or instrument, which `learn` must see.
            samples += [load(paths[0]) for paths in other_layouts[:SCALE_FILES]]
            tube = Tube(name, learn_from(samples), parent)
        tubes.append(tube)
        for note in samples[0].notes:
            notes.setdefault(note.code, note.about(samples[0].name))

    refuse_all(problems, where=sheet_name(cohort), code="unusable_files", parameter="source")
    if not_found:
        markers = sorted(pair.marker for pair in not_found)
        raise CytoruleError(
            f"{sheet_name(cohort)}: no tube has just one channel called {listing(markers)}.",
            code="unknown_channel",
            parameter="channels",
            channel=markers[0],
        )
    headers = {file.path: file.header for file in checked if file.header is not None}
    return SettledTubes(tuple(tubes), headers, [*_shortened(warnings), *notes.values()], parents)


def _check_file(path: Path, dataset: int | None) -> _CheckedFile:
    try:
        sample = read(path, dataset=dataset)
    except (CytoruleError, OSError) as error:
        return _CheckedFile(path, problem=refusal_of(path, error).message)
    panel = frozenset((channel.name, channel.label) for channel in sample.channels)
    layout = (panel, why_uncompensated(sample), sample.instrument)
    names = {name for channel in sample.channels for name in (channel.name, channel.marker, channel.title)}
    header = None
    if isinstance(sample.rows, Segment):
        # The keywords of thousands of files would take much memory, and only these two are needed later.
        header = replace(sample, keywords={key: sample.keywords.get(key, "") for key in ("$CYT", "$DATE")})
    return _CheckedFile(
        path, layout=layout, channel_names=frozenset(names), evidence=scale_evidence(sample), header=header
    )


def _readable_by_tube(cohort: Cohort, checked: Sequence[_CheckedFile]) -> dict[str, list[_CheckedFile]]:
    """Return the files that opened, for each tube that has any. `checked` follows `cohort.files`."""
    by_tube: dict[str, list[_CheckedFile]] = {tube: [] for tube in cohort.tubes}
    for (_, tube), file in zip(cohort.files, checked, strict=True):
        if not file.problem:
            by_tube[tube].append(file)
    return {tube: files for tube, files in by_tube.items() if files}


def _grouped_by_layout(files: Sequence[_CheckedFile]) -> list[list[Path]]:
    """Return groups of files that can be read alike, the largest group first.

    Files are sorted, so that the order of the sheet's rows has no effect on the scales.
    """
    groups: dict[Hashable, list[Path]] = {}
    for file in sorted(files, key=lambda file: file.path):
        groups.setdefault(file.layout, []).append(file.path)
    return sorted(groups.values(), key=len, reverse=True)


def _found_in_tube(
    asked: Sequence[TubeMarker], tube: str, sample: Sample, *, only_tube: bool
) -> list[TubeMarker]:
    """Return the markers that this tube is to supply.

    A study's only tube must supply them all, so that a misspelt one is refused with the nearest names.
    """
    found = []
    for pair in asked:
        for_any_tube = pair.tube == ""
        if pair.tube == tube or (for_any_tube and (only_tube or _has_channel(sample, pair.marker))):
            found.append(pair)
    return found


def _has_channel(sample: Sample, channel: str) -> bool:
    try:
        find(sample, channel)
    except CytoruleError:
        return False
    return True


def _mismatches(sample: Sample, tube: Tube) -> list[str]:
    """Return why a file cannot be read as this tube, or nothing if it can."""
    try:
        tube.preprocessing.bind(sample)
        if tube.parent:
            tube.parent.bind(sample)
    except CytoruleError as error:
        return [str(error)]
    return []


def _shortened(warnings: Sequence[Finding]) -> Sequence[Finding]:
    if len(warnings) <= LISTED_GATE_WARNINGS:
        return warnings
    message = f"Other files have such warnings too, which {command('gates count')} lists."
    return [*warnings[:LISTED_GATE_WARNINGS], Finding("more_gate_warnings", "warning", message)]
