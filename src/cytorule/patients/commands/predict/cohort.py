"""What the new samples say together: the shift of each batch, and the calls that it puts in doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cytorule.arrays import Ints
from cytorule.data.cohort import Roster
from cytorule.face import command
from cytorule.findings import Finding
from cytorule.numerics import binomial
from cytorule.patients.commands.predict.checked import CheckedSamples, rows_without_errors
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.model import PatientModel, required_features
from cytorule.patients.sites.groups import groups_of
from cytorule.patients.sites.home import levels_per_channel
from cytorule.patients.sites.shift import FEWEST_SUBJECTS, Shift, judge
from cytorule.wording import counted, listing, percent

WITHHELD = Finding("cohort_shift", "error", "the shift of its cohort could explain its call")
FLAGGED = Finding("cohort_shift", "flag", "the shift of its cohort could have tipped its call")
FLAGGED_ALONE = Finding(
    "cohort_shift",
    "flag",
    "it reads unlike the training samples, and a shift of its site could explain its call",
)
# The mix of the calls is remarked on if even the end of its interval is this far from the share that is assumed.
OTHER_MIX = 0.15
MANY_FLAGGED = 1 / 3  # of the calls, from which a shift that withholds none is not called harmless


@dataclass(frozen=True, eq=False)
class Group:
    """Samples that were judged together: those of one batch and site or, with no `place`, all the others."""

    place: str | None
    rows: Ints  # in the sheet
    shift: Shift
    moves: dict[str, float]  # the shifts beyond chance in SDs, by channel or feature, the largest first

    @property
    def doubted(self) -> list[int]:
        return [int(row) for row in self.rows[self.shift.explained]]

    def doubts(self) -> dict[int, Finding]:
        """Return, by row, what is said of each call that the shift could explain."""
        flagged = dict.fromkeys(self.doubted, FLAGGED_ALONE if self.shift.is_small else FLAGGED)
        return flagged | dict.fromkeys(self.rows[self.shift.withheld].tolist(), WITHHELD)

    def finding(self, home: str) -> Finding | None:
        """Return the one sentence on this group, if it has shifted from the place that is called `home`."""
        if not self.moves or (self.shift.is_small and not self.doubted):
            return None
        who = counted(len(self.rows), "sample") + (f" of {self.place}" if self.place else "")
        sizes = (
            f"{name} {abs(size):.1f} SDs {'higher' if size > 0 else 'lower'}"
            for name, size in self.moves.items()
        )
        moves, calls = listing(sizes, 3), counted(len(self.doubted), "call")
        if self.shift.is_small:
            message = (
                f"Compared with {home}, {who} read {moves}. Among so few, that may be the subjects' own. "
                f"If it is their site's, it could explain {calls}, marked with a flag. {way_forward()}"
            )
            return Finding("possible_shift", "warning", message)
        start = f"The {who} have shifted together from {home} ({moves})"
        if self.shift.is_harmful:
            withheld = int(self.shift.withheld.sum())
            effect = f"{counted(withheld, 'call')}, now withheld"
            if flagged := len(self.doubted) - withheld:
                effect += f", and perhaps {flagged} more, marked with a flag"
            message = f"{start}. That could explain {effect}. {way_forward()}"
            return Finding("cohort_shift", "warning", message)
        if len(self.doubted) > MANY_FLAGGED * len(self.rows):
            message = (
                f"{start}. It may be harmless, but could explain {calls}, marked with a flag. {way_forward()}"
            )
            return Finding("possible_shift", "warning", message)
        effect = f"could have tipped {calls}, marked with a flag" if self.doubted else "changes no call"
        return Finding(
            "harmless_shift", "note", f"{start}. As far as can be told without labels, that {effect}."
        )

    def summary(self) -> dict[str, Any]:
        return {
            "place": self.place,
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
    """Return the channel or feature behind each level that the model's home describes."""
    if not model.tubes:
        return [model.features[j].name for j in required_features(model.rule)]
    channels = [in_tube(marker, tube.name) for tube in model.tubes for marker in tube.markers]
    return [name for name in channels for _ in range(levels_per_channel(model))]


def largest_by_name(shifts: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Return the largest of each channel's or feature's shifts, up or down, with the largest of all first."""
    largest: dict[str, float] = {}
    for name, size in sorted(shifts, key=lambda each: -abs(each[1])):
        largest.setdefault(name, size)
    return largest


def judge_cohort(model: PatientModel, roster: Roster, checked: CheckedSamples) -> list[Group]:
    """Judge each batch and site that has enough subjects, and the remaining samples together.

    Groups may overlap. So the one that is harmed most is taken out first, and the others are formed again without it.
    """
    place_of = {row: place for place, row in enumerate(checked.rows)}
    sound = rows_without_errors(checked.findings)
    names, subject_of = level_names(model), roster.subject_numbers()
    judgements = len(groups_of(roster, sound, sound))

    @cache
    def judged(name: str | None, rows: tuple[int, ...]) -> Group:
        places = [place_of[row] for row in rows]
        shift = judge(
            model,
            checked.levels[places],
            checked.values[places],
            subject_of[list(rows)],
            checked.places.least_known(places),
            groups=judgements,
        )
        moves = largest_by_name((names[j], float(shift.sizes[j])) for j in np.flatnonzero(shift.moved))
        return Group(name, np.array(rows), shift, moves)

    stopped: list[Group] = []
    left = sound
    while True:
        groups = [judged(name, rows) for rows, name in groups_of(roster, left, sound).items()]
        harmed = [group for group in groups if group.shift.is_harmful]
        if not harmed:
            return sorted([*stopped, *groups], key=lambda group: (group.place is None, group.rows[0]))
        # This favours a large group, but not one that only dilutes a shifted one.
        stopped.append(max(harmed, key=lambda group: group.shift.doubts.sum() * group.shift.doubts.mean()))
        left = np.setdiff1d(left, stopped[-1].rows).tolist()


def _without_repeats(groups: Sequence[Group]) -> list[Group]:
    """Return the shifted groups, except any that overlaps a graver one and puts no further call in doubt."""
    kept: list[Group] = []
    for group in sorted(groups, key=lambda group: (-len(group.doubted), -len(group.rows))):
        overlapping = [each for each in kept if np.isin(group.rows, each.rows).any()]
        adds_doubt = set(group.doubted).difference(*(each.doubted for each in overlapping))
        if group.moves and (adds_doubt or not overlapping):
            kept.append(group)
    return [group for group in groups if group in kept]


def cohort_findings(model: PatientModel, groups: Sequence[Group], checked: CheckedSamples) -> list[Finding]:
    """Return what is said once about the cohort, including what could not be judged."""
    home = "the site that the model was calibrated for" if model.site else "the training cohort"
    found = [finding for group in _without_repeats(groups) if (finding := group.finding(home))]
    far = sum(any(each.code == "far_from_training" for each in own) for own in checked.findings)
    if far > max(1, len(checked.rows) / 2):
        message = f"{far} samples lie far outside {home}, as at another site or in other units."
        found.append(Finding("cohort_shift", "warning", f"{message} {way_forward()}"))
    if few := sum(len(group.rows) for group in groups if group.shift.is_small and not group.doubted):
        message = (
            f"In {counted(few, 'sample')}, only a large shift could be noticed. Send at least {FEWEST_SUBJECTS} "
            "subjects of a new site or batch together."
        )
        found.append(Finding("cohort_not_judged", "note", message))
    return found


def mix_findings(model: PatientModel, calls: Sequence[str]) -> list[Finding]:
    """Say if far more subjects got one call than the model assumes, as they do after a shift that mimics a class."""
    for name, assumed in zip(model.classes, model.decision.priors.tolist(), strict=True):
        count = calls.count(name)
        if count and binomial.interval(count, len(calls))[0] > assumed + OTHER_MIX:
            message = (
                f"{count} of {len(calls)} subjects are called {name}, where the probabilities assume "
                f"{percent(assumed)}. If that is not the mix that you expect, run a few samples of known label with "
                "them: a shift of the site that looks just like a class cannot be noticed without labels."
            )
            return [Finding("other_mix", "note", message)]
    return []
