"""Training files are held to the same limits as new ones, lest a fault be learnt as disease."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from cytorule.data.cohort import Roster
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.measurements.files import Reading
from cytorule.patients.measurements.summaries import Summary
from cytorule.patients.model import Tube
from cytorule.qc.channel_health import FEWEST_EVENTS, SEVERAL, Health, Limits
from cytorule.wording import listing


@dataclass(frozen=True, eq=False)
class Screening:
    """What a sheet's files say about one another."""

    tubes: list[Tube] = field(default_factory=list)  # with their limits
    left_out: dict[int, str] = field(default_factory=dict)  # the reason, by row
    notes: list[str] = field(default_factory=list)  # on odd files that were kept
    cautions: list[str] = field(default_factory=list)  # that hold for every later call


def screen(roster: Roster, tubes: Sequence[Tube], readings: Sequence[Sequence[Reading]]) -> Screening:
    """Set each tube's limits. Files beyond them are left out, unless several subjects of one class agree."""
    found = Screening()
    for t, tube in enumerate(tubes):
        summaries = [row[t].summary for row in readings]
        healths = {row: s.health for row, s in enumerate(summaries) if s.health and s.events >= FEWEST_EVENTS}
        for row in set(range(len(summaries))) - set(healths):
            found.left_out[row] = in_tube(f"only {summaries[row].events} usable events", tube.name)
        if not healths:
            continue
        limits = _limits(roster, tube, summaries, healths)
        found.tubes.append(replace(tube, limits=limits))
        for faults, vouching in _faults(tube, limits, summaries, healths):
            subjects = {(roster.labels[row], roster.subjects[row]) for row in vouching}
            if max(Counter(label for label, _ in subjects).values(), default=0) < SEVERAL:
                found.left_out.update(faults)
                continue
            found.notes.append(
                f"Check the files of {listing(roster.samples[row] for row in faults)}. In the first, "
                f"{next(iter(faults.values()))}. They were kept, since several of one class agree and disease "
                "may be the cause. A new sample like them gets no call."
            )
        found.cautions.extend(_traits(roster, tube, limits, summaries, healths))
    return found


def _limits(
    roster: Roster, tube: Tube, summaries: Sequence[Summary], healths: Mapping[int, Health]
) -> Limits:
    events, labels = [summaries[row].events for row in healths], [roster.labels[row] for row in healths]
    return Limits.of(events, list(healths.values()), tube.preprocessing.scales, labels)


def _faults(
    tube: Tube, limits: Limits, summaries: Sequence[Summary], healths: Mapping[int, Health]
) -> Iterator[tuple[dict[int, str], list[int]]]:
    """Yield, for the event count and each channel, the faults by row and the rows where disease could explain it."""
    few = [row for row in healths if summaries[row].events < limits.needed_events]
    yield {row: in_tube(f"only {summaries[row].events} usable events", tube.name) for row in few}, few
    for j, faults in _by_channel(tube, limits, healths).items():
        named = {row: f"{in_tube(tube.markers[j], tube.name)} {fault}" for row, fault in faults.items()}
        yield named, [row for row in faults if healths[row].floor[j] < 1]


def _by_channel(tube: Tube, limits: Limits, healths: Mapping[int, Health]) -> dict[int, dict[int, str]]:
    found: dict[int, dict[int, str]] = defaultdict(dict)
    each = limits.by_channel(list(healths.values()), tube.preprocessing.scales)
    for row, faults in zip(healths, each, strict=True):
        for j, fault in faults.items():
            found[j][row] = fault
    return found


def _traits(
    roster: Roster, tube: Tube, limits: Limits, summaries: Sequence[Summary], healths: Mapping[int, Health]
) -> list[str]:
    """Name the channels in which most of a class passes, but would fail by another class's limits."""
    classes: dict[str, dict[int, Health]] = defaultdict(dict)
    for row, health in healths.items():
        classes[roster.labels[row]][row] = health
    failed, found = _by_channel(tube, limits, healths), {}
    for standard in classes.values():
        for j, faults in _by_channel(tube, _limits(roster, tube, summaries, standard), healths).items():
            for name, count in Counter(roster.labels[row] for row in faults if row not in failed[j]).items():
                if count >= SEVERAL and count > len(classes[name]) / 2:
                    found[j, name] = (
                        f"In most {name} training files, {in_tube(tube.markers[j], tube.name)} looks like a dead "
                        f"or saturated channel. Such a fault cannot be told from {name}, so check that detector."
                    )
    return list(found.values())
