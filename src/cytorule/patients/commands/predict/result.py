"""The outcome of `patients predict`, in words, tables and JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

from cytorule.findings import Finding, messages
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.patients.commands.predict.cohort import Group
from cytorule.patients.commands.predict.reasons import Reason
from cytorule.patients.commands.predict.subjects import SubjectCall, class_index
from cytorule.patients.commands.predict.validation import Validation
from cytorule.patients.explanation.new_samples import PopulationShare
from cytorule.patients.explanation.wording import gate_in_words
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.model import PatientModel
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, listing, percent

MOST_LISTED = 20  # samples whose flags are spelt out above the tables
SIGNS_OF_A_SHIFT = ("cohort_shift", "gain_changed")
WITHHELD_FOR_A_SHIFT = ("cohort_shift", "far_from_training")


@dataclass(frozen=True)
class Call:
    """One sample's verdict. It has no `call` and no probability if one of its findings is an error."""

    sample: str
    call: str | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)  # by class, the positive one last
    findings: tuple[Finding, ...] = ()  # each message is a clause about the sample, without its name
    reasons: tuple[Reason, ...] = ()
    populations: tuple[PopulationShare, ...] = ()  # its share of each that the model names
    has_positive: bool = True  # whether the model was told which class to detect

    @property
    def probability_of(self) -> str | None:
        """The class that `probability` is of: the positive one or, if none was named, the one called."""
        if self.call is None or not self.has_positive:
            return self.call
        return list(self.probabilities)[-1]

    @property
    def probability(self) -> float | None:
        return None if self.probability_of is None else self.probabilities[self.probability_of]

    @property
    def causes(self) -> tuple[str, ...]:
        """Why the call was withheld."""
        return tuple(messages(self.findings, "error"))

    @property
    def warnings(self) -> tuple[str, ...]:
        """What to check before trusting the call."""
        return tuple(messages(self.findings, "flag", "warning"))

    @property
    def flags(self) -> tuple[str, ...]:
        """The causes, followed by the warnings."""
        return self.causes + self.warnings

    @property
    def notes(self) -> tuple[str, ...]:
        """What else there is to know about the sample's files."""
        return tuple(messages(self.findings, "note"))

    def summary(self) -> dict[str, Any]:
        """Return the sample's entry in the JSON result."""
        return {
            "sample": self.sample,
            "call": self.call,
            "probability": self.probability,
            "probability_of": self.probability_of,
            "probabilities": dict(self.probabilities),
            "flags": self.flags,
            "causes": self.causes,
            "warnings": self.warnings,
            "notes": self.notes,
            "findings": [finding.summary() for finding in self.findings],
            "reasons": [asdict(reason) for reason in self.reasons],
            "populations": [population.summary() for population in self.populations],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(FolderResult):
    """A call per sample, in the sheet's order, with any `labels` that the sheet gave.

    Attributes
    ----------
    subjects
        A call per subject, from its replicates together.
    groups
        The batches, or the whole cohort, as they were judged for a shift.
    validation
        How the calls compare with the labels, if any subject that the model has not learnt from has one.
    """

    model: PatientModel
    calls: tuple[Call, ...]
    labels: tuple[str, ...]
    subjects: tuple[SubjectCall, ...]
    groups: tuple[Group, ...]
    validation: Validation | None
    notes: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients predict"
    outputs: ClassVar[Mapping[str, Recogniser]] = {
        "calls.csv": marked("^sample,probability,"),
        "subjects.csv": marked("^subject,label,samples,call,"),
    }

    @property
    def has_replicates(self) -> bool:
        return len(self.subjects) < len(self.calls)

    @property
    def is_stopped(self) -> bool:
        """Whether calls were withheld for a shift of the cohort, or of one of its batches."""
        return any(group.shift.is_harmful for group in self.groups)

    def headline(self) -> str:
        made = Counter(call.call for call in self.calls)
        counts = [f"{made[name]} called {name}" for name in reversed(self.model.classes) if made[name]]
        if made[None]:
            counts.append(f"{made[None]} withheld")
        text = f"{counted(len(self.calls), 'sample')}: {listing(counts)}."
        if flagged := sum(1 for call in self.calls if call.call and call.warnings):
            text += f" Calls with a flag: {flagged}."
        return f"{text} {self.validation.sentence()}" if self.validation else text

    def findings(self) -> list[Finding]:
        """Return the model's own warnings, what holds for the cohort, and the withheld and the flagged calls."""
        # What a shift does to each sample is in the table of flags, and is said only once here.
        said = {row for group in self.groups if group.moves for row in group.rows.tolist()}
        is_said = any(note.code == "cohort_shift" for note in self.notes)
        calls = [
            replace(call, findings=tuple(f for f in call.findings if f.code not in SIGNS_OF_A_SHIFT))
            if row in said
            else call
            for row, call in enumerate(self.calls)
            if not (
                is_said
                and any(f.code in WITHHELD_FOR_A_SHIFT and f.severity == "error" for f in call.findings)
            )
        ]
        withheld = [call for call in calls if call.causes]
        flagged = [call for call in calls if call.warnings and not call.causes]
        doubtful = withheld + flagged
        found = [*self.model.findings(), *self.notes]
        for call in doubtful[:MOST_LISTED]:
            found += _as_sentences(call)
        if len(doubtful) > MOST_LISTED:
            message = f"{len(doubtful) - MOST_LISTED} more samples have flags; see the table of calls."
            found.append(Finding("more_findings", "flag", message))
        if split := [each.subject for each in self.subjects if not each.agree]:
            message = f"The samples of one subject got different calls: {listing(split, 6)}."
            found.append(Finding("replicates_disagree", "warning", message))
        if self.validation:
            found += self.validation.findings()
        if unknown := [
            label for label in dict.fromkeys(self.labels) if label and class_index(self.model, label) is None
        ]:
            message = (
                f"Calls were not compared with labels that the model does not know: {listing(unknown, 6)}. "
                f"It can only call {listing(self.model.classes)}."
            )
            found.append(Finding("unknown_label", "warning", message))
        return found

    def rows(self) -> list[list[Any]]:
        """Return calls.csv, headings first. With over two classes, each has a column of probabilities."""
        classes = self.model.classes if len(self.model.classes) > 2 else ()
        headings = ["sample", "probability", "of class", "call", "flags", "notes", "reasons"]
        rows: list[list[Any]] = [[*headings, *(f"probability of {name}" for name in classes)]]
        model_warnings = messages(self.model.findings())
        for call in self.calls:
            rows.append(
                [
                    call.sample,
                    call.probability,
                    call.probability_of,
                    call.call,
                    "; ".join(call.flags),
                    "; ".join([*model_warnings, *call.notes]),
                    " | ".join(str(reason) for reason in call.reasons),
                    *(call.probabilities.get(name) for name in classes),
                ]
            )
        return rows

    def tables(self) -> list[Table]:
        tables = [*(self.validation.tables() if self.validation else ()), self._subjects(), self._calls()]
        tables += [self._populations(), self._flags(), self._reasons()]
        return [table for table in tables if table.rows]

    def _subjects(self) -> Table:
        """It has rows only where some subject has replicates."""
        classes = [self.model.positive] if len(self.model.classes) == 2 else self.model.classes
        formats = {f"Probability of {name}": _probability for name in classes}
        rows = [
            [
                each.subject,
                each.label,
                len(each.rows),
                each.call or "withheld",
                *(each.probabilities.get(name) for name in classes),
                self._subject_flags(each),
            ]
            for each in self.subjects
            if self.has_replicates
        ]
        columns = ["Subject", "Label", "Samples", "Call", *formats, "Flags"]
        note = "A subject's score is the mean of its samples' scores."
        return Table("subjects", "Calls by subject", columns, rows, formats, note, brief=True)

    def _subject_flags(self, subject: SubjectCall) -> str:
        flagged = [self.calls[row].sample for row in subject.rows if self.calls[row].flags]
        flags = [] if subject.agree else ["its samples got different calls"]
        return "; ".join([*flags, *([f"see the flags of {listing(flagged)}"] if flagged else [])])

    def _calls(self) -> Table:
        classes = [self.model.positive] if len(self.model.classes) == 2 else self.model.classes
        formats = {f"Probability of {name}": _probability for name in classes}
        rows = [
            [
                call.sample,
                _verdict(call),
                *(call.probabilities.get(name) for name in classes),
                listing(reason.marker for reason in call.reasons),
            ]
            for call in self.calls
        ]
        return Table("calls", "Calls", ["Sample", "Call", *formats, "Driven by"], rows, formats, brief=True)

    def _populations(self) -> Table:
        rows = []
        for call in self.calls:
            for own in call.populations:
                ranges = [f"{percent(low)} to {percent(high)}" for low, _, high in own.ranges.values()]
                rows.append([call.sample, call.call, own.title, own.share, own.events, *ranges])
        columns = ["Sample", "Call", "Population", "Share", "Cells"]
        columns += [f"Range in {name}" for name in self.model.classes]
        note = "Ranges are those of the training samples."
        for population in self.model.populations:
            tube = self.model.tubes[population.tube]
            note += f" {in_tube(population.name, tube.name)} is {gate_in_words(tube, population.gate)}."
        return Table("populations", "Populations", columns, rows, {"Share": percent}, note)

    def _flags(self) -> Table:
        rows = []
        for call in self.calls:
            for kind, texts in (("withheld", call.causes), ("flag", call.warnings), ("note", call.notes)):
                rows += [[call.sample, kind, text] for text in texts]
        return Table("flags", "Flags and notes", ["Sample", "Kind", "Finding"], rows)

    def _reasons(self) -> Table:
        rows = []
        for call in self.calls:
            for reason in call.reasons:
                ranges = [reason.shown_ranges().get(name) for name in self.model.classes]
                value = reason.shown(reason.value)
                rows.append([call.sample, call.call, reason.meaning, reason.contribution, value, *ranges])
        columns = ["Sample", "Call", "Feature", "Log odds", "Value"]
        columns += [f"Range in {name}" for name in self.model.classes]
        note = "Ranges are those of the training samples."
        if self.model.tubes:
            note += " Means and percentiles are in the instrument's units, and SDs on the model's scales."
        if self.model.site or (self.model.home and self.model.home.batches):
            note += " Values and ranges are compared after the correction for the site or batch."
        return Table("reasons", "Reasons", columns, rows, note=note)

    def contents(self) -> dict[str, bytes]:
        contents = {"calls.csv": csv_bytes(self.rows())}
        if self.has_replicates:
            table = self._subjects()
            headings = [name[0].lower() + name[1:] for name in table.columns]
            rows = [
                [*row[:3], each.call, *row[4:]] for row, each in zip(table.rows, self.subjects, strict=True)
            ]
            contents["subjects.csv"] = csv_bytes([headings, *rows])
        return contents

    def fields(self) -> dict[str, Any]:
        return {
            "positive": self.model.positive if self.model.has_positive else None,
            "cutoff": self.model.decision.cutoff,
            "calls": [call.summary() for call in self.calls],
            "subjects": [each.summary() for each in self.subjects] if self.has_replicates else None,
            "cohort": [group.summary() for group in self.groups],
            "validation": self.validation.summary() if self.validation else None,
            "attention": messages(self.findings()),
        }


def _as_sentences(call: Call) -> list[Finding]:
    """Return the errors that withheld a call, or else its flags, as sentences that name the sample."""
    if call.causes:
        start, severities = f"No call for {call.sample}", {"error"}
    else:
        start, severities = f"Check {call.sample} before trusting its call", {"flag", "warning"}
    chosen = [finding for finding in call.findings if finding.severity in severities]
    return [finding.changed(message=f"{start}: {finding.message}.") for finding in chosen]


def _verdict(call: Call) -> str:
    if call.call is None:
        return "withheld"
    return f"{call.call} (flagged)" if call.warnings else call.call


def _probability(value: float) -> str:
    """Return a probability that never reads as 0 or 1, since no cohort supports a claim of certainty."""
    if value < 0.001:
        return "< 0.001"
    if value > 0.999:
        return "> 0.999"
    return f"{value:.3f}"
