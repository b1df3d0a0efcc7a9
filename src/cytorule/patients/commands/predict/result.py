"""The outcome of `patients predict`, in words, tables and JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from cytorule.data.names import label_key
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.patients.commands.predict.reasons import Reason
from cytorule.patients.model import PatientModel
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import listing

MOST_NAMED = 20  # samples whose flags are spelt out above the tables


@dataclass(frozen=True)
class Call:
    """One sample's verdict. There is none if there are `causes`; `warnings` and `notes` leave it standing."""

    sample: str
    call: str | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)  # by class, the positive one last
    causes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    reasons: tuple[Reason, ...] = ()

    @property
    def probability(self) -> float | None:
        """Of the positive class."""
        return next(reversed(list(self.probabilities.values())), None)

    @property
    def flags(self) -> tuple[str, ...]:
        return self.causes + self.warnings


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(FolderResult):
    """A call per sample, in the sheet's order, with any `labels` that the sheet gave."""

    model: PatientModel
    calls: tuple[Call, ...]
    labels: tuple[str, ...]
    notes: tuple[str, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients predict"
    outputs: ClassVar[Mapping[str, Recogniser]] = {"calls.csv": marked("^sample,probability,")}

    def headline(self) -> str:
        made = Counter(call.call for call in self.calls)
        counts = [f"{made[name]} called {name}" for name in reversed(self.model.classes) if made[name]]
        counts += [f"{made[None]} withheld"] * bool(made[None])
        text = f"{len(self.calls)} sample{'s' * (len(self.calls) > 1)}: {listing(counts)}."
        if flagged := sum(bool(call.call and call.warnings) for call in self.calls):
            text += f" Calls with a flag: {flagged}."
        classes = set(map(label_key, self.model.classes))
        matches = [
            label_key(call.call) == label_key(label)
            for call, label in zip(self.calls, self.labels, strict=True)
            if call.call and label_key(label) in classes
        ]
        if matches:
            text += (
                f" Calls that match the given label: {sum(matches)} of {len(matches)}, which says nothing "
                "about accuracy if the model was trained on any of these subjects."
            )
        return text

    def attention(self) -> list[str]:
        found = [f"No call for {c.sample}: {'; '.join(c.causes)}." for c in self.calls if c.causes]
        found += [
            f"Check {c.sample} before trusting its call: {'; '.join(c.warnings)}."
            for c in self.calls
            if c.warnings and not c.causes
        ]
        if len(found) > MOST_NAMED:
            found[MOST_NAMED:] = [
                f"{len(found) - MOST_NAMED} more samples have flags; see the table of calls."
            ]
        classes = {"", *map(label_key, self.model.classes)}
        if foreign := dict.fromkeys(label for label in self.labels if label_key(label) not in classes):
            found.append(
                f"Calls were not compared with labels that the model does not know: {listing(foreign, 6)}. "
                f"It can only call {listing(self.model.classes)}."
            )
        return [*self.model.cautions, *found, *self.notes]

    def rows(self) -> list[list[Any]]:
        """Return calls.csv, headings first."""
        others = self.model.classes if len(self.model.classes) > 2 else ()
        headings = ["sample", "probability", "of class", "call", "flags", "notes", "reasons"]
        rows: list[list[Any]] = [[*headings, *(f"probability of {name}" for name in others)]]
        for c in self.calls:
            texts = [
                "; ".join(c.flags),
                "; ".join((*self.model.cautions, *c.notes)),
                " | ".join(map(str, c.reasons)),
            ]
            verdict = [c.probability, self.model.positive if c.call else None, c.call]
            rows.append([c.sample, *verdict, *texts, *map(c.probabilities.get, others)])
        return rows

    def tables(self) -> list[Table]:
        return [table for table in (self._calls(), self._flags(), self._reasons()) if table.rows]

    def _calls(self) -> Table:
        classes = self.model.classes[1:] if len(self.model.classes) == 2 else self.model.classes
        formats = {f"Probability of {name}": _probability for name in classes}
        rows = []
        for c in self.calls:
            markers = listing(reason.marker for reason in c.reasons)
            call = f"{c.call} (flagged)" if c.call and c.warnings else c.call or "withheld"
            rows.append([c.sample, call, *map(c.probabilities.get, classes), markers])
        return Table("calls", "Calls", ["Sample", "Call", *formats, "Driven by"], rows, formats, brief=True)

    def _flags(self) -> Table:
        rows = [
            [c.sample, kind, text]
            for c in self.calls
            for kind, texts in (("withheld", c.causes), ("flag", c.warnings), ("note", c.notes))
            for text in texts
        ]
        return Table("flags", "Flags and notes", ["Sample", "Kind", "Finding"], rows)

    def _reasons(self) -> Table:
        rows = [
            [c.sample, c.call, r.meaning, r.contribution, r.value, *r.spans()]
            for c in self.calls
            for r in c.reasons
        ]
        ranges = [f"Range in {name}" for name in self.model.classes]
        note = "Values are on the model's scales; ranges are those of the training samples."
        if "rare" in self.model.kinds:
            note += " The oddest cells are those least like the controls' cells; the distance is a logarithm."
        columns = ["Sample", "Call", "Feature", "Log odds", "Value", *ranges]
        return Table("reasons", "Reasons", columns, rows, note=note)

    def contents(self) -> dict[str, bytes]:
        return {"calls.csv": csv_bytes(self.rows())}

    def fields(self) -> dict[str, Any]:
        calls = [
            {**asdict(call), "probability": call.probability, "flags": call.flags} for call in self.calls
        ]
        about = {"positive": self.model.positive, "cutoff": self.model.decision.cutoff}
        return {**about, "calls": calls, "attention": self.attention()}


def _probability(value: float) -> str:
    """No cohort of this size supports a claim of certainty."""
    return "< 0.001" if value < 0.001 else "> 0.999" if value > 0.999 else f"{value:.3f}"
