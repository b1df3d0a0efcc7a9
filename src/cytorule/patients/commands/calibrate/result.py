"""The outcome of `patients calibrate`: the new model, and what was corrected."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.patients.commands.calibrate.local import Local
from cytorule.patients.commands.calibrate.lost_markers import share_of_score
from cytorule.patients.commands.calibrate.tubes import ChannelMove
from cytorule.patients.commands.predict.cohort import largest_by_name, level_names
from cytorule.patients.model import PatientModel
from cytorule.patients.sites.anchors import Anchors
from cytorule.patients.sites.gains import Move
from cytorule.patients.sites.home import home_of, is_in_envelope
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, listing, percent

ENOUGH_SUBJECTS = 10  # whose mean is known to a third of the SD between subjects


@dataclass(frozen=True, eq=False, repr=False)
class PatientCalibration(FolderResult):
    """A `model` for one site.

    Attributes
    ----------
    local
        The samples that it was calibrated on.
    moves
        How each channel reads there. A feature table has none.
    levels
        Their channels' levels, or their features, against the training site's before any correction.
    misfits
        The subjects that were left out, since they read like another class.
    gates_moved
        Whether the parent gates are this site's own.
    scores_before, scores
        Those samples by classes, without and with the calibration.
    """

    model: PatientModel
    local: Local
    moves: tuple[ChannelMove, ...]
    levels: Anchors
    misfits: tuple[str, ...]
    gates_moved: bool
    scores_before: Floats
    scores: Floats
    notes: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients calibrate"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("patients")}

    @property
    def samples(self) -> list[str]:
        return [self.local.roster.samples[row] for row in self.local.rows]

    @property
    def has_bright_level(self) -> bool:
        """Whether the channels' bright cells were compared, as well as their percentiles."""
        return not is_in_envelope(self.model).all()

    def shifts(self) -> dict[str, float]:
        """Return each channel's or feature's clear difference from training in SDs, the largest first."""
        home, names = home_of(self.model), level_names(self.model)
        sizes = (self.levels.here - self.levels.home) / np.sqrt((home.level_spreads**2).mean(axis=0))
        return largest_by_name((names[j], float(sizes[j])) for j in np.flatnonzero(self.levels.is_clear))

    def headline(self) -> str:
        shifts, kind = self.shifts(), "channel" if self.model.tubes else "feature"
        moved = f"No {kind} differs clearly from training."
        if corrected := [each.channel for each in self.moves if each.move != Move()]:
            moved = f"Corrected {listing(corrected, 4)}, whose difference from training is probable but not clear."
        if shifts:
            moved = f"{counted(len(shifts), kind)} differed clearly from training: {listing(shifts, 4)}."
        before, after = (
            int(np.sum(self.model.decision.calls(scores) == self.local.expected))
            for scores in (self.scores_before, self.scores)
        )
        others = f", leaving out {len(self.misfits)} that read like another class" if self.misfits else ""
        return (
            f"Calibrated on {counted(self.local.subjects, 'local subject')}{others}. {moved} Of their "
            f"{len(self.samples)} samples, the call matched the {self.local.expected_title} for {before} before, "
            f"and does for {after} now."
        )

    def findings(self) -> list[Finding]:
        found = [*self.model.findings(), *self.notes, *self.local.left_out]
        if self.model.site and (lost := self.model.site.lost):
            message = (
                f"Most local samples have no usable signal for {listing(lost)}, so the new model does without. About "
                f"{percent(share_of_score(self.model, lost))} of its evidence rested there. Check the staining."
            )
            found.append(Finding("marker_set_aside", "warning", message, channel=lost[0]))
        if self.misfits:
            message = (
                f"Left out {listing(self.misfits, 6)}: calibrated on the others, the model clearly contradicts the "
                f"{self.local.expected_title}. Check for a mix-up or a faulty run. If there is none, the model may "
                "not carry over to this site."
            )
            found.append(Finding("contradicted_sample", "warning", message))
        calls = self.model.decision.calls(self.scores)
        if wrong := [self.samples[place] for place in np.flatnonzero(calls != self.local.expected)]:
            message = (
                f"Even now the call differs from the {self.local.expected_title} for {listing(wrong, 6)}. Check those "
                "samples, since a mix-up misleads the calibration. If they are sound and many, the model "
                "does not carry over to this site."
            )
            found.append(Finding("still_called_wrongly", "warning", message))
        if self.local.subjects < ENOUGH_SUBJECTS and not self.local.at_home:
            message = (
                f"With only {self.local.subjects} subjects, part of the correction reflects who they are, and every "
                f"later call shares that error. Calibrate again once you have {ENOUGH_SUBJECTS}."
            )
            found.append(Finding("few_subjects", "warning", message))
        if gates := [tube.parent.name for tube in self.model.tubes if tube.parent and not self.gates_moved]:
            message = (
                f"The gate {listing(dict.fromkeys(gates))} was not moved, and may hold other cells here. If it does "
                "not fit the local files, draw it on them under the same name, and give that file as "
                f"{option('gates')}."
            )
            found.append(Finding("parent_not_moved", "warning", message))
        if self.model.home is None:
            message = (
                "This model is of an earlier format, and knows its training cohort only roughly. For a closer "
                f"calibration, run {command('patients fit')} again first."
            )
            found.append(Finding("earlier_format", "note", message))
        message = (
            "These samples set the calibration, so their calls do not measure its accuracy. For that, run "
            f"{command('patients predict')} with the new model on other local samples with labels, cases among them."
        )
        return [*found, Finding("not_validated", "note", message)]

    def tables(self) -> list[Table]:
        classes, decision = self.model.classes, self.model.decision
        by_sample = zip(
            self.local.expected, decision.calls(self.scores_before), decision.calls(self.scores), strict=True
        )
        calls = [
            [name, *(classes[k] for k in own)] for name, own in zip(self.samples, by_sample, strict=True)
        ]
        columns = ["Sample", self.local.expected_title.capitalize(), "Call before", "Call now"]
        channels = [
            [each.channel, each.median_at_home, each.median_here, each.at_home, each.here, each.ratio]
            for each in self.moves
            if each.move != Move()
        ]
        top = (
            "median of the cells in the top third of the channel's range"
            if self.has_bright_level
            else "90th percentile"
        )
        tables = [
            Table(
                "channels",
                "Channels that probably moved, and were corrected",
                [
                    "Channel",
                    "Median in training",
                    "Median here",
                    "Bright in training",
                    "Bright here",
                    "Times as bright",
                ],
                channels,
                {"Times as bright": "{:.2f}".format},
                f"Values are in the instrument's units, and “bright” is the {top}. A channel is corrected "
                "if it has probably moved, even where the difference is not clear.",
                brief=True,
            ),
            Table("calls", "The local samples", columns, calls, brief=True),
            Table(
                "shifts",
                "Clear differences from training",
                ["Channel" if self.model.tubes else "Feature", "SDs between subjects"],
                list(self.shifts().items()),
                {"SDs between subjects": "{:+.1f}".format},
            ),
        ]
        return [table for table in tables if table.rows]

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        (calls,) = (table.rows for table in self.tables() if table.key == "calls")
        return {
            "subjects": self.local.subjects,
            "contradicted": self.misfits,
            "shifts": self.shifts(),
            "channels": [{"name": each.channel, **vars(each.move)} for each in self.moves],
            "samples": [
                dict(zip(("sample", "expected", "call_before", "call"), row, strict=True)) for row in calls
            ],
        }
