"""The local samples that a calibration rests on, and how they should read."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.cohort import Roster
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.patients import rules
from cytorule.patients.commands.predict.checked import CheckedSamples
from cytorule.patients.commands.predict.subjects import class_index
from cytorule.patients.design import numbered
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.anchors import Anchors, by_group
from cytorule.patients.sites.home import home_of
from cytorule.wording import counted, listing

FEWEST_SUBJECTS = 3  # with fewer, the subjects' own traits would be taken for the site's


class AtHome(NamedTuple):
    """Reference samples as they read at the training site."""

    levels: Floats
    values: Floats

    def take(self, places: list[int]) -> "AtHome":
        return AtHome(self.levels[places], self.values[places])


@dataclass(frozen=True, eq=False)
class Local:
    """The usable samples, at `rows` of the roster. They have either a `class_of` or a run `at_home`."""

    model: PatientModel
    roster: Roster
    rows: list[int]
    left_out: tuple[Finding, ...]
    class_of: Ints | None = None
    at_home: AtHome | None = None

    @property
    def subjects(self) -> int:
        return len({self.roster.subjects[row] for row in self.rows})

    @property
    def expected(self) -> Ints:
        """The class of each sample: its label or, for a reference, its call at the training site."""
        if self.at_home:
            return self.model.decision.calls(rules.scores(self.model.rule, self.at_home.values))
        assert self.class_of is not None
        return self.class_of

    @property
    def expected_title(self) -> str:
        return "call at the training site" if self.at_home else "label"

    def without(self, subject: str) -> Self:
        """Return these samples without those of one subject."""
        kept = [place for place, row in enumerate(self.rows) if self.roster.subjects[row] != subject]
        return replace(
            self,
            rows=[self.rows[place] for place in kept],
            class_of=None if self.class_of is None else self.class_of[kept],
            at_home=self.at_home and self.at_home.take(kept),
        )

    def places(self, checked: CheckedSamples) -> list[int]:
        """Return where the usable samples are among the measured ones."""
        if lost := [self.roster.samples[row] for row in self.rows if row not in checked.rows]:
            message = f"Once corrected, {listing(lost, 4)} would have a dead channel. Check those files."
            raise CytoruleError(message, code="dead_channel", parameter="source")
        return [list(checked.rows).index(row) for row in self.rows]

    def levels(self, checked: CheckedSamples) -> Anchors:
        home, at_home = home_of(self.model), self.at_home.levels if self.at_home else None
        return self._anchors(
            checked.levels[self.places(checked)], at_home, home.level_means, home.level_spreads
        )

    def features(self, checked: CheckedSamples) -> Anchors:
        home, at_home = home_of(self.model), self.at_home.values if self.at_home else None
        return self._anchors(checked.values[self.places(checked)], at_home, home.means, home.spreads)

    def _anchors(self, observed: Floats, at_home: Floats | None, centres: Floats, spreads: Floats) -> Anchors:
        """A subject's replicates are averaged, so that it counts once."""
        subject_of = self.roster.subject_numbers()[self.rows]
        if at_home is not None:
            pairs = by_group(observed, subject_of), by_group(at_home, subject_of)
            return Anchors.of_pairs(*pairs, spreads.min(axis=0))
        assert self.class_of is not None
        unit_of = numbered(subject_of, self.class_of)
        class_of = self.class_of[np.unique(unit_of, return_index=True)[1]]
        subjects = home_of(self.model).subjects
        return Anchors.of_classes(
            by_group(observed, unit_of), class_of, centres=centres, spreads=spreads, subjects=subjects
        )


def labelled_samples(model: PatientModel, roster: Roster, checked: CheckedSamples) -> Local:
    """Return the sound samples that have one of the model's labels. Those with no label are passed over."""
    classes = [class_index(model, label) for label in roster.labels]
    if unknown := {
        label for label, index in zip(roster.labels, classes, strict=True) if label and index is None
    }:
        raise CytoruleError(
            f"The model knows the labels {listing(model.classes)}, and not {listing(sorted(unknown), 6)}. Use its "
            f"labels or, for samples that were also run at the training site, give that run as {option('reference')}.",
            code="unknown_label",
            parameter="source",
        )
    rows = [row for row in checked.rows if classes[row] is not None]
    left_out = _left_out(roster, checked, rows, "has no label")
    class_of = np.array([classes[row] for row in rows], np.int64)
    return _if_enough(Local(model, roster, rows, left_out, class_of=class_of))


def rerun_samples(
    model: PatientModel, roster: Roster, checked: CheckedSamples, home_roster: Roster, home: CheckedSamples
) -> Local:
    """Return the samples that are sound in both places."""
    place_of = {home_roster.samples[row]: place for place, row in enumerate(home.rows)}
    rows = [row for row in checked.rows if roster.samples[row] in place_of]
    places = [place_of[roster.samples[row]] for row in rows]
    left_out = _left_out(roster, checked, rows, "has no sound run of the same name at the training site")
    at_home = AtHome(home.levels, home.values).take(places)
    return _if_enough(Local(model, roster, rows, left_out, at_home=at_home))


def _left_out(roster: Roster, checked: CheckedSamples, rows: list[int], lack: str) -> tuple[Finding, ...]:
    """Say why the other samples are not used. One that could be measured has the `lack`."""
    found = []
    if lacking := [roster.samples[row] for row in checked.rows if row not in rows]:
        found.append(
            Finding("sample_left_out", "note", f"Left out each sample that {lack}: {listing(lacking, 6)}.")
        )
    for row, sample in enumerate(roster.samples):
        if row not in checked.rows:
            fault = next(each for each in checked.findings[row] if each.severity == "error")
            message = f"Left out sample {sample}: {fault.message}."
            found.append(fault.changed(severity="warning", message=message, sample=sample))
    return tuple(found)


def _if_enough(local: Local) -> Local:
    if local.subjects >= FEWEST_SUBJECTS:
        return local
    message = (
        f"A calibration needs at least {FEWEST_SUBJECTS} subjects, and can use {counted(local.subjects, 'subject')} "
        "here. Add local samples of known label; controls will do."
    )
    causes = [finding.message for finding in local.left_out[:3]]
    raise CytoruleError(" ".join([message, *causes]), code="too_few_subjects", parameter="source")
