"""What the new samples say together: the shift of each batch, and the calls that it puts in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytorule.arrays import Ints
from cytorule.data.cohort import Roster
from cytorule.face import command
from cytorule.findings import Finding, messages
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.model import PatientModel, required_features
from cytorule.patients.sites.shift import FEWEST_SUBJECTS, Shift, judge
from cytorule.qc.channel_health import LEVELS
from cytorule.wording import counted, listing

WITHHELD = Finding("cohort_shift", "error", "the shift of its cohort could explain its call")
FLAGGED = Finding("cohort_shift", "flag", "the shift of its cohort could have tipped its call")


@dataclass(frozen=True, eq=False)
class Group:
    """Samples that were judged together: one batch or, with no `batch`, all the others."""

    batch: str | None
    rows: Ints  # in the sheet
    shift: Shift
    moves: dict[str, float]  # the shifts beyond chance in SDs, by channel or feature, the largest first

    @property
    def doubted(self) -> list[int]:
        return [int(row) for row in self.rows[self.shift.explained]]

    def finding(self) -> Finding | None:
        """Return the one sentence on this group, if it has shifted."""
        if not self.moves:
            return None
        who = f"The {len(self.rows)} samples" + (f" of batch {self.batch}" if self.batch else "")
        moves = (
            f"{name} {abs(size):.1f} SDs {'higher' if size > 0 else 'lower'}"
            for name, size in self.moves.items()
        )
        start = f"{who} have shifted together from the training cohort ({listing(moves, 3)})"
        calls = counted(len(self.doubted), "call")
        if self.shift.is_harmful:
            message = f"{start}. That could explain {calls}, now withheld. {way_forward()}"
            return Finding("cohort_shift", "warning", message)
        effect = f"could have tipped only {calls}, marked with a flag" if self.doubted else "changes no call"
        return Finding(
            "harmless_shift", "note", f"{start}. As far as can be told without labels, that {effect}."
        )

    def summary(self) -> dict[str, Any]:
        return {
            "batch": self.batch,
            "samples": len(self.rows),
            "shifts": self.moves,
            "harmful": self.shift.is_harmful,
            "calls_in_doubt": len(self.doubted),
        }


def way_forward() -> str:
    return (
        f"Run {command('patients calibrate')} on about ten local samples of known label (controls will do), and "
        "predict with the new model."
    )


def level_names(model: PatientModel) -> list[str]:
    """Return the channel or feature behind each value that the model's envelope describes."""
    if not model.tubes:
        return [model.features[j].name for j in required_features(model.rule)]
    return [in_tube(marker, tube.name) for tube in model.tubes for marker in tube.markers for _ in LEVELS]


def judge_cohort(model: PatientModel, roster: Roster, checked: CheckedSamples) -> list[Group]:
    """Judge each batch that has enough subjects, and the remaining samples together if they do."""
    sound = [place for place, row in enumerate(checked.rows) if not messages(checked.findings[row], "error")]
    rows, subject_of = np.array(checked.rows, dtype=np.int64), roster.subject_numbers()

    def is_enough(places: Sequence[int]) -> bool:
        return len(set(subject_of[rows[places]])) >= FEWEST_SUBJECTS

    batches: dict[str | None, list[int]] = {}
    for place in sound:
        batches.setdefault(roster.batches[rows[place]] if roster.batches else None, []).append(place)
    groups: dict[str | None, list[int]] = {
        name: places for name, places in batches.items() if name and is_enough(places)
    }
    rest = [place for name, places in batches.items() if name not in groups for place in places]
    if is_enough(rest):
        groups[None] = rest

    names, judged = level_names(model), []
    for name, places in groups.items():
        shift = judge(
            model,
            checked.levels[places],
            checked.values[places],
            subject_of[rows[places]],
            groups=len(groups),
        )
        moves: dict[str, float] = {}
        for j in sorted(np.flatnonzero(shift.moved), key=lambda j: -abs(shift.sizes[j])):
            moves.setdefault(names[j], float(shift.sizes[j]))
        judged.append(Group(name, rows[places], shift, moves))
    return judged


def cohort_findings(groups: Sequence[Group], checked: CheckedSamples) -> list[Finding]:
    """Return what is said once about the cohort, including what could not be judged."""
    found = [finding for group in groups if (finding := group.finding())]
    far = sum(any(each.code == "far_from_training" for each in own) for own in checked.findings)
    if far > max(1, len(checked.rows) / 2):
        message = f"{far} samples lie far outside the training cohort, as at another site or in other units."
        found.append(Finding("cohort_shift", "warning", f"{message} {way_forward()}"))
    called = sum(not messages(own, "error") for own in checked.findings)
    if alone := called - sum(len(group.rows) for group in groups):
        message = (
            f"{counted(alone, 'sample')} could only be checked one by one. It takes {FEWEST_SUBJECTS} subjects to "
            "notice the smaller shifts of another site or batch."
        )
        found.append(Finding("cohort_not_judged", "note", message))
    return found
