"""One call for each subject, from all of its samples that got one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.data.names import label_key
from cytorule.patients.model import PatientModel


@dataclass(frozen=True, eq=False)
class SubjectCall:
    """A subject's replicates. Samples with different labels, as before and after treatment, are not replicates."""

    subject: str
    label: str
    rows: tuple[int, ...]  # in the sheet
    scores: Floats | None  # by class: the mean over the samples that got a call
    call: str | None
    probabilities: Mapping[str, float]
    agree: bool  # whether all of those samples got the same call

    def summary(self) -> dict[str, Any]:
        fields = {
            name: getattr(self, name) for name in ("subject", "label", "call", "probabilities", "agree")
        }
        return {**fields, "samples": len(self.rows)}


def subject_calls(model: PatientModel, roster: Roster, scores: Mapping[int, Floats]) -> list[SubjectCall]:
    """`scores` are those of the samples that got a call, by row."""
    replicates: dict[tuple[str, str], list[int]] = {}
    for row, (subject, label) in enumerate(zip(roster.subjects, roster.labels, strict=True)):
        replicates.setdefault((subject, label_key(label)), []).append(row)
    return [_call(model, roster, rows, scores) for rows in replicates.values()]


def _call(
    model: PatientModel, roster: Roster, rows: Sequence[int], scores: Mapping[int, Floats]
) -> SubjectCall:
    who = roster.subjects[rows[0]], roster.labels[rows[0]], tuple(rows)
    own = np.array([scores[row] for row in rows if row in scores])
    if len(own) == 0:
        return SubjectCall(*who, None, None, {}, agree=True)
    mean, decision = own.mean(axis=0, keepdims=True), model.decision
    probabilities = dict(zip(model.classes, decision.probabilities(mean)[0].tolist(), strict=True))
    agree = len(set(decision.calls(own))) == 1
    return SubjectCall(*who, mean[0], model.classes[decision.calls(mean)[0]], probabilities, agree)


def class_index(model: PatientModel, label: str) -> int | None:
    """Return the model's class that a label names, whatever its case and spacing."""
    keys = [label_key(name) for name in model.classes]
    return keys.index(label_key(label)) if label_key(label) in keys else None
