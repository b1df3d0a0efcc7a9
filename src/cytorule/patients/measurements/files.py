"""A sheet's files: check them all, settle how each tube is read, and summarise them one by one."""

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
from cytorule.findings import Finding, Severity
from cytorule.gating import read_gates
from cytorule.io.events import read
from cytorule.io.fcs.data_segment import Segment
from cytorule.patients.measurements.features import tubes_and_markers
from cytorule.patients.measurements.summaries import Summary, summarise
from cytorule.patients.model import Tube
from cytorule.preprocessing.learning import learn
from cytorule.wording import listing

SCALE_FILES = 16  # files of a tube from which its scales are learnt
MOST_DOUBTS = 3  # that are spelt out


@dataclass(frozen=True, eq=False)
class Reading:
    """One file's summary, or the problem that prevented it, and how its settings differ from training."""

    summary: Summary
    problem: str = ""
    date: str = ""
    instrument: str = ""
    flags: Sequence[Finding] = ()
    notes: Sequence[Finding] = ()


@dataclass(frozen=True, eq=False)
class Opened:
    """What checking a file leaves. Files of one `layout` can be read alike."""

    source: Sample | Path  # an FCS file's parsed header, to spare a second parsing
    layout: Hashable = None
    problem: str = ""
    names: frozenset[str] = frozenset()  # that its channels go by


def learn_tubes(
    cohort: Cohort,
    *,
    gates: Any = None,
    parent: str | None = None,
    channels: str | Sequence[str] | None = None,
    dataset: int | None = None,
    client: Any = None,
    **options: Any,
) -> tuple[tuple[Tube, ...], dict[Path, Opened], list[str]]:
    """Return how to read each tube and any doubts about its gate, or refuse with every file that does not fit.

    Of several tubes, each uses those of `channels` that it has, and one that has none is left out.
    TUBE:MARKER is for that tube alone.
    """
    if (gates is None) != (parent is None):
        raise CytoruleError("--gates and --parent go together: a gate file, and the population to keep.")
    paths, load = list(cohort.files.values()), partial(read, dataset=dataset)
    checked = parallel.run(partial(_open, dataset=dataset), paths, client=client, label="Checking files")
    opened = dict(zip(paths, checked, strict=True))
    problems = [file.problem for file in checked if file.problem]
    gatefile = None if gates is None else read_gates(gates)
    asked = tubes_and_markers(channels or (), cohort.tubes, (name for file in checked for name in file.names))
    tubes, doubts, unmet = [], [], set(asked)
    for name in cohort.tubes:
        own = [path for (_, tube), path in cohort.files.items() if tube == name and not opened[path].problem]
        if not own:
            continue
        usual, *odd = _by_layout(own, opened)
        samples = [load(path) for path in usual[:: math.ceil(len(usual) / SCALE_FILES)]]
        met = [
            (t, c)
            for t, c in asked
            if t == name or (not t and (len(cohort.tubes) == 1 or _has(samples[0], c)))
        ]
        wanted = [c for _, c in met]
        unmet -= set(met)
        if asked and not wanted:
            continue
        population = None
        if gatefile and parent:
            every = list(map(load, own))
            population = gatefile.shared(parent, every)
            doubts += [doubt for sample in every for doubt in gatefile.doubts([parent], sample)]
        tube = Tube(name, learn(samples, channels=wanted, **options), population)
        problems += filter(None, (_mismatch(load(path), tube) for group in odd for path in group))
        if odd and not problems:  # they may differ in compensation or instrument, which `learn` must see
            samples += [load(group[0]) for group in odd[:SCALE_FILES]]
            tube = Tube(name, learn(samples, channels=wanted, **options), population)
        tubes.append(tube)
    if unmet and not problems:
        problems.append(f"no tube has just one channel called {listing(sorted(c for _, c in unmet))}.")
    refuse_all(problems, where=sheet_name(cohort))
    if len(doubts) > MOST_DOUBTS:
        doubts[MOST_DOUBTS:] = ["Other files have such warnings too, which `gates count` lists."]
    return tuple(tubes), opened, doubts


def sheet_name(cohort: Cohort) -> str:
    return cohort.path.name if cohort.path else "The sample sheet"


def _open(path: Path, dataset: int | None) -> Opened:
    try:
        sample = read(path, dataset=dataset)
    except (CytoruleError, OSError) as error:
        return Opened(path, problem=_cause(path, error))
    panel = frozenset((channel.name, channel.label) for channel in sample.channels)
    layout = panel, sample.spillover is None, sample.instrument
    names = frozenset(name for c in sample.channels for name in (c.name, c.marker, c.title))
    if not isinstance(sample.rows, Segment):  # its events are in memory
        return Opened(path, layout, names=names)
    keywords = {key: sample.keywords.get(key, "") for key in ("$CYT", "$DATE")}
    return Opened(replace(sample, keywords=keywords), layout, names=names)


def _by_layout(paths: Sequence[Path], opened: Mapping[Path, Opened]) -> list[list[Path]]:
    """Return groups of like files, the largest first."""
    groups: dict[Hashable, list[Path]] = {}
    for path in paths:
        groups.setdefault(opened[path].layout, []).append(path)
    return sorted(groups.values(), key=len, reverse=True)


def _has(sample: Sample, channel: str) -> bool:
    try:
        find(sample, channel)
    except CytoruleError:
        return False
    return True


def _mismatch(sample: Sample, tube: Tube) -> str:
    try:
        tube.preprocessing.bind(sample)
        if tube.parent:
            tube.parent.bind(sample)
    except CytoruleError as error:
        return str(error)
    return ""


def _cause(file: Sample | Path, error: CytoruleError | OSError) -> str:
    return f"{file.name} cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error)


def read_files(
    cohort: Cohort,
    tubes: Sequence[Tube],
    kinds: tuple[str, ...],
    opened: Mapping[Path, Opened],
    *,
    health: bool = True,
    client: Any = None,
) -> list[list[Reading]]:
    """Return samples by tubes. A file that is absent or cannot be used gives a reading with its problem."""
    sources = {key: opened[path].source if path in opened else path for key, path in cohort.files.items()}
    items = [(sources.get((sample, tube.name)), tube) for sample in cohort.roster.samples for tube in tubes]
    task = partial(_read_file, kinds=kinds, health=health)
    readings = parallel.run(task, items, client=client, label="Reading files")
    return [readings[start : start + len(tubes)] for start in range(0, len(readings), len(tubes))]


def _read_file(item: tuple[Sample | Path | None, Tube], kinds: tuple[str, ...], health: bool) -> Reading:
    source, tube = item
    if source is None:
        return Reading(Summary(0), "the sheet lists no file for this tube")
    try:
        sample = read(source, dataset=tube.preprocessing.dataset)
        summary = summarise(sample, tube, kinds, health=health)
    except (CytoruleError, OSError) as error:
        return Reading(Summary(0), _cause(source, error))
    flags, notes = tube.preprocessing.changes(sample)
    return Reading(
        summary,
        "",
        sample.keywords.get("$DATE", ""),
        sample.instrument,
        as_findings(flags, "settings_changed", "flag"),
        as_findings(notes, "settings_changed", "note"),
    )


def as_findings(texts: Sequence[Any], code: str, severity: Severity) -> list[Finding]:  # TRANSITIONAL
    return [text if isinstance(text, Finding) else Finding(code, severity, text) for text in texts]
