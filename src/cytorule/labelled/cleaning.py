"""Choose what to leave out of training tubes that no parent gate cleans, and count it.

Each class in each file is judged alone. The gates are common to all, so they stop short of any class's cells.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.names import label_key
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.labelled.events import cells_of
from cytorule.labelled.source import Source
from cytorule.labelled.tubes import Tube
from cytorule.qc.cleanup import debris, doublets
from cytorule.qc.cleanup.channels import (
    DEBRIS_GATE,
    DOUBLET_GATE,
    Cleanup,
    Columns,
    columns_to_clean,
    debris_gate,
    doublet_gate,
    in_turn,
)
from cytorule.qc.cleanup.flow import Stretches, unstable_stretches
from cytorule.wording import joined, listing, percent

JUDGED_EVENTS = 10_000  # of each class in each file
JUDGED_BLOCKS = 4  # of a pure tube; other files are read whole, since a class may be rare
SHOWN_EVENTS = 1500  # of each class in each file, for dot plots
LEAST_REMOVED = 0.5  # a gate that would leave most of the debris in is not drawn
UNEVEN = 0.2  # a stretch that takes this much more of one class than of all is a block of labelled cells
# A class of this name holds whatever the user's gates left over, so its debris is there on purpose.
LEFT_BY_GATES = {"ungated", "unassigned", "unclassified", "unlabelled", "unlabeled"}
REACH = 2  # the doublet gate ends at this many times the highest pulse; more would squash its plot in FlowJo


@dataclass(frozen=True)
class Removed:
    """The events of one file that were left out. Each counts once, under the first of these that applies."""

    sample: str
    events: int
    unstable: int
    debris: int
    doublets: int

    @property
    def total(self) -> int:
        return self.unstable + self.debris + self.doublets


@dataclass(frozen=True)
class Cleaning:
    """What was left out of the training files.

    Attributes
    ----------
    gates, stretches
        The gates that all files share, and each file's unstable stretches.
    removed
        The counts by file, or none if nothing was left out.
    saved
        What the model keeps, or None if the clean-up is off.
    shown
        Some events' forward scatter, as area and height, for plots.
    """

    gates: Population | None = None
    stretches: Sequence[Stretches] = ()
    removed: Sequence[Removed] = ()
    saved: Cleanup | None = None
    findings: Sequence[Finding] = ()
    shown: Floats = field(default_factory=lambda: np.empty((0, 2)))


@dataclass(frozen=True)
class _Part:
    """Some events of one class in one file. `height` is NaN if the file has none."""

    sample: str
    label: str
    size: Floats
    height: Floats
    stains: Floats


def clean(tubes: Sequence[Tube], source: Source) -> Cleaning:
    """Return the gates and the stretches that rid these tubes of debris, doublets and unstable flow.

    Labels from the user's gates are left as they are, and a parent gate takes the place of ours.
    """
    if source.clean == "none":
        return Cleaning()
    names = {label_key(name) for tube in tubes for name in tube.labels.names}
    if source.labels_from_gates or (not source.classes and names & LEFT_BY_GATES):
        return Cleaning(saved=Cleanup())
    columns = [_columns(tube) for tube in tubes]
    stretches = [_stretches(tube, own) for tube, own in zip(tubes, columns, strict=True)]
    size = _common_name(tubes, [own.size for own in columns])
    height = _common_name(tubes, [own.height for own in columns])
    gates, saved, doubts, shown = [], Cleanup(), [], np.empty((0, 2))
    files = zip(tubes, columns, stretches, strict=True)
    if (
        source.parent is None
        and size is not None
        and (parts := [part for file in files for part in _parts(*file)])
    ):
        small = [debris.small_events(part.size, part.stains) for part in parts]
        floor = _floor(parts, small)
        doubts = list(_left_in(parts, small, floor))
        if floor is not None:
            gates.append(debris_gate(size, floor))
        if height is not None and (ratio := _widest(parts, small)) is not None:
            gates.append(doublet_gate(size, height, ratio, REACH * max(part.height.max() for part in parts)))
        saved = Cleanup(min(each.room for each in small), has_gates=bool(gates))
        shown = np.vstack([np.column_stack([part.size, part.height])[:SHOWN_EVENTS] for part in parts])
    population, removed = in_turn(gates), []
    if gates or any(own.spans for own in stretches):
        removed = [_count(tube, population, own) for tube, own in zip(tubes, stretches, strict=True)]
    return Cleaning(population, stretches, removed, saved, [*_what_went(removed), *doubts], shown)


def _columns(tube: Tube) -> Columns:
    return columns_to_clean(tube.sample, frozenset(filter(None, [tube.labels.column, tube.groups.column])))


def _common_name(tubes: Sequence[Tube], columns: Sequence[int | None]) -> str | None:
    """Return the name of a channel, if every file has it under that name."""
    names = {
        None if j is None else tube.sample.channels[j].name for tube, j in zip(tubes, columns, strict=True)
    }
    return names.pop() if len(names) == 1 else None


def _stretches(tube: Tube, columns: Columns) -> Stretches:
    """Return a file's unstable stretches, unless they are only where one class or donor was put."""
    found = unstable_stretches(tube.sample, columns.measured)
    for naming in (tube.labels, tube.groups):
        if found.spans and len(naming.names) > 1:
            counts = np.zeros((2, len(naming.names)))
            for start, stop in tube.sample.spans():
                codes = naming.codes(start, tube.sample.rows(start, stop))
                np.add.at(counts, (found.holds(start, stop).astype(int), codes), 1)
            if (counts[1] > (found.events / tube.sample.events + UNEVEN) * counts.sum(axis=0)).any():
                return Stretches()
    return found


def _parts(tube: Tube, columns: Columns, stretches: Stretches) -> Iterator[_Part]:
    """Yield an even draw of each class's finite events in steady flow."""
    sample, names, spans = tube.sample, tube.labels.names, tube.sample.spans()
    if len(names) == 1:
        spans = spans[:: math.ceil(len(spans) / JUDGED_BLOCKS)]
    assert columns.size is not None
    read = [columns.size, columns.size if columns.height is None else columns.height, *columns.stains]
    drawn: list[list[Floats]] = [[] for _ in names]
    for start, stop in spans:
        raw = sample.rows(start, stop)
        codes: Ints = np.where(stretches.holds(start, stop), -1, tube.labels.codes(start, raw))
        for code, own in enumerate(drawn):
            rows = np.flatnonzero(codes == code)
            own.append(raw[rows[:: 1 + len(rows) * len(spans) // JUDGED_EVENTS]][:, read].astype(np.float64))
    for name, own in zip(names, drawn, strict=True):
        values = np.concatenate(own)
        values = values[np.isfinite(values).all(axis=1)]
        if name and len(values):
            height = np.full(len(values), np.nan) if columns.height is None else values[:, 1]
            yield _Part(sample.name, name, values[:, 0], height, values[:, 2:])


def _floor(parts: Sequence[_Part], small: Sequence[debris.SmallEvents]) -> float | None:
    floor = debris.common_limit(small)
    if floor is None:
        return None
    dirty = [(part, each) for part, each in zip(parts, small, strict=True) if each.verdict == "debris"]
    is_useful = any(np.mean(part.size < floor) >= LEAST_REMOVED * each.share for part, each in dirty)
    return floor if is_useful else None


def _widest(parts: Sequence[_Part], small: Sequence[debris.SmallEvents]) -> float | None:
    """Return the limit on area over height, judged without the small events, whose pulses are narrower."""
    found = []
    for part, each in zip(parts, small, strict=True):
        rows = part.size >= each.valley
        found.append(doublets.wide_events(part.size[rows], part.height[rows], part.stains[rows]))
    return doublets.common_limit(found)


def _left_in(
    parts: Sequence[_Part], small: Sequence[debris.SmallEvents], floor: float | None
) -> Iterator[Finding]:
    """Warn of small events that stay, because they may be cells or because another class's cells are as small."""
    reasons = {
        "doubtful": "They may be debris or small cells",
        "debris": "They look like debris, but a gate on forward scatter would cut into cells that are as small",
    }
    for verdict, reason in reasons.items():
        places = []
        for part, each in zip(parts, small, strict=True):
            share = float(np.mean((part.size < each.valley) & (part.size >= (floor or -np.inf))))
            if each.verdict == verdict and share >= debris.NEGLIGIBLE:
                places.append(f"{percent(share)} of the {cells_of([part.label])} in {part.sample}")
        if places:
            message = (
                f"Some events are far smaller than the rest of their class, and were left in: {listing(places, 4)}. "
                f"{reason}. The yield and leak count them as cells; if they are not, exclude them with "
                f"{option('parent')}."
            )
            yield Finding("small_events_left_in", "warning", message, parameter="parent")


def _count(tube: Tube, gates: Population | None, stretches: Stretches) -> Removed:
    sample, lost = tube.sample, {DEBRIS_GATE: 0, DOUBLET_GATE: 0}
    if gates is not None:
        apply_gates = gates.bind_all(sample)
        for start, stop in sample.spans():
            left = ~stretches.holds(start, stop)
            for gate, inside in zip(gates.gates, apply_gates(sample.rows(start, stop)).masks, strict=True):
                lost[gate.name] += int(np.count_nonzero(left & ~inside))
                left &= inside
    return Removed(sample.name, sample.events, stretches.events, lost[DEBRIS_GATE], lost[DOUBLET_GATE])


def _what_went(removed: Sequence[Removed]) -> Iterator[Finding]:
    accounts = []
    for file in removed:
        kinds = {"as debris": file.debris, "as doublets": file.doublets, "in unstable flow": file.unstable}
        if file.total:
            counts = joined(f"{count:,} {kind}" for kind, count in kinds.items() if count)
            accounts.append(f"{percent(file.total / file.events)} of {file.sample} ({counts})")
    if accounts:
        message = (
            f"The clean-up left out {listing(accounts, 6)}. The yield and leak are of the cells that remain. "
            f"To use every event, set {option('clean', 'none')}."
        )
        yield Finding("cleaned", "note", message, parameter="clean")
