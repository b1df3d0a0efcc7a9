"""Hold a cohort's training files to the same limits as new ones, so that no fault is learnt as disease."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.patients.measurements.features import Feature, in_tube
from cytorule.patients.measurements.files import Reading
from cytorule.patients.model import Tube
from cytorule.qc.channel_health import FEWEST_EVENTS, Fault, FeatureLimits, Health, Limits
from cytorule.qc.training_files import SEVERAL, limits_of_typical_files, lowest_of_typical_rows
from cytorule.wording import listing


@dataclass(frozen=True, eq=False)
class Screening:
    """What a sheet's files say about one another. Samples are known by their row in the roster."""

    tubes: list[Tube] = field(default_factory=list)  # with their limits
    left_out: dict[int, Finding] = field(default_factory=dict)  # each message is the reason, as a clause
    notes: list[Finding] = field(default_factory=list)  # on faults that several files of one class share
    lasting: list[Finding] = field(default_factory=list)  # warnings that hold for every later call


@dataclass(frozen=True, eq=False)
class _TubeFiles:
    """The files of one tube that have enough events to be judged, by row."""

    roster: Roster
    tube: Tube
    events: Mapping[int, int]
    healths: Mapping[int, Health]

    def limits(self, rows: Sequence[int]) -> Limits:
        """Return the limits that the files at `rows` set."""
        return limits_of_typical_files(
            [self.events[row] for row in rows],
            [self.healths[row] for row in rows],
            self.tube.preprocessing.scales,
            [self.roster.labels[row] for row in rows],
        )

    def faults(self, limits: Limits) -> dict[int, dict[int, Fault]]:
        """Return the faults by channel, and then by row."""
        found: dict[int, dict[int, Fault]] = {}
        by_file = limits.faults(list(self.healths.values()), self.tube.preprocessing.scales)
        for row, faults in zip(self.healths, by_file, strict=True):
            for fault in faults:
                found.setdefault(fault.channel, {})[row] = fault
        return found

    def marker(self, channel: int) -> str:
        return in_tube(self.tube.markers[channel], self.tube.name)

    def too_few_events(self, row: int) -> Finding:
        message = in_tube(f"only {self.events[row]} usable events", self.tube.name)
        return Finding("too_few_events", "warning", message, sample=self.roster.samples[row])

    def channel_fault(self, row: int, fault: Fault) -> Finding:
        message = fault.describe(self.marker(fault.channel))
        channel = self.tube.markers[fault.channel]
        return Finding(fault.code, "warning", message, sample=self.roster.samples[row], channel=channel)


def screen(roster: Roster, tubes: Sequence[Tube], readings: Sequence[Sequence[Reading]]) -> Screening:
    """Set each tube's limits, and find the samples to leave out. `readings` are samples by tubes."""
    found = Screening()
    for index, tube in enumerate(tubes):
        summaries = [row[index].summary for row in readings]
        events = {row: summary.events for row, summary in enumerate(summaries)}
        healths = {
            row: summary.health
            for row, summary in enumerate(summaries)
            if summary.health is not None and summary.events >= FEWEST_EVENTS
        }
        files = _TubeFiles(roster, tube, events, healths)
        found.left_out.update({row: files.too_few_events(row) for row in events if row not in healths})
        if healths:
            _screen_tube(files, found)
    return found


def screen_table(roster: Roster, features: Sequence[Feature], values: Floats) -> Screening:
    """Find the rows of a feature table to leave out, by the signs that would withhold a new sample's call."""
    limits = feature_limits(features, *lowest_of_typical_rows(values, roster.labels))
    by_feature: dict[int, dict[int, Finding]] = {}
    for row, sample in enumerate(roster.samples):
        for column, fault in limits.faults(values[row]).items():
            if fault.severity == "error":
                by_feature.setdefault(column, {})[row] = fault.changed(severity="warning", sample=sample)
    found = Screening()
    for column, reasons in by_feature.items():
        # An SD of exactly 0 means that every cell has the very same value, which no disease causes.
        is_sd = features[column].kind == "sd"
        maybe_disease = [row for row in reasons if not (is_sd and values[row, column] == 0)]
        _leave_out(roster, reasons, maybe_disease, found)
    return found


def feature_limits(features: Sequence[Feature], lowest: Floats, usual: Floats) -> FeatureLimits:
    """Return the limits of a feature table's columns."""
    names = [feature.name for feature in features]
    kinds = [feature.kind for feature in features]
    return FeatureLimits(names, kinds, [feature.topics[0] for feature in features], lowest, usual)


def _screen_tube(files: _TubeFiles, found: Screening) -> None:
    """Add one tube's limits and findings to `found`."""
    limits = files.limits(list(files.healths))
    found.tubes.append(replace(files.tube, limits=limits))

    few = {
        row: files.too_few_events(row) for row in files.healths if files.events[row] < limits.needed_events
    }
    _leave_out(files.roster, few, list(few), found)
    faults = files.faults(limits)
    for by_row in faults.values():
        reasons = {row: files.channel_fault(row, fault) for row, fault in by_row.items()}
        # No disease gives every cell the very same value.
        maybe_disease = [row for row, fault in by_row.items() if fault.sign != "constant"]
        _leave_out(files.roster, reasons, maybe_disease, found)
    found.lasting.extend(_classes_that_look_faulty(files, faults))


def _leave_out(
    roster: Roster, reasons: Mapping[int, Finding], maybe_disease: Sequence[int], found: Screening
) -> None:
    """Leave out the samples that share one fault, and warn if disease could explain it in several of one class.

    Even then they go, because a new sample like them gets no call and so they must not count towards the accuracy.
    """
    found.left_out.update(reasons)
    subjects = {(roster.labels[row], roster.subjects[row]) for row in maybe_disease}
    subjects_by_class = Counter(label for label, _ in subjects)
    if max(subjects_by_class.values(), default=0) < SEVERAL:
        return
    first = next(iter(reasons.values()))
    way_out = (
        f" To have them called, fit again without {first.channel}, using {option('channels')}."
        if first.channel
        else ""
    )
    message = (
        f"Check the files of {listing(roster.samples[row] for row in reasons)}. Several of one class share a fault, "
        "so disease may be the cause, but it cannot be told from a failure of the instrument. A new sample like them "
        f"gets no call.{way_out}"
    )
    found.notes.append(first.changed(message=message, sample=None))


def _classes_that_look_faulty(files: _TubeFiles, failed: Mapping[int, Mapping[int, Fault]]) -> list[Finding]:
    """Warn of each channel in which most of a class passed, but would fail by another class's limits."""
    labels = files.roster.labels
    classes: dict[str, list[int]] = {}
    for row in files.healths:
        classes.setdefault(labels[row], []).append(row)

    warnings = {}
    for rows in classes.values():
        for channel, faults in files.faults(files.limits(rows)).items():
            passed = [row for row in faults if row not in failed.get(channel, {})]
            for label, count in Counter(labels[row] for row in passed).items():
                if count >= SEVERAL and count > len(classes[label]) / 2:
                    message = (
                        f"In most {label} training files, {files.marker(channel)} looks like a dead or saturated "
                        f"channel. Such a fault cannot be told from {label}, so check that detector."
                    )
                    marker = files.tube.markers[channel]
                    warnings[channel, label] = Finding(
                        "class_looks_like_fault", "warning", message, channel=marker
                    )
    return list(warnings.values())
