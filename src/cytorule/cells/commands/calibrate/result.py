"""What `cells calibrate` says and writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.cells.commands.calibrate.controls import Tube
from cytorule.cells.commands.calibrate.following import Followed
from cytorule.cells.model import CellModel
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.gating.geometry.axes import Ratio
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.labelled.events import cells_of
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, joined, listing, percent

KEPT, DISCARDED, OUTSIDE = range(3)  # what a model does with an event

# One training event in 1,000 is unlike the rest, and up to a few in 100 of a sound sample from another donor.
MOST_UNLIKE = 0.1
FEWEST_SEEN = 10  # cells of a class in the sample, from which its place today can be told
LOW_YIELD = 0.5  # of a control tube of wanted cells, under which the sort deserves a second thought


class Calls(NamedTuple):
    """What one model makes of a tube's events."""

    scores: Floats  # NaN outside the parent gate
    calls: Ints

    @classmethod
    def of(cls, tube: Tube, model: CellModel) -> "Calls":
        _, scores = tube.scored(model)
        return cls(scores, np.select([np.isnan(scores), scores > model.cutoff], [OUTSIDE, KEPT], DISCARDED))

    @property
    def scored(self) -> int:
        return int(np.count_nonzero(self.calls != OUTSIDE))

    @property
    def kept(self) -> int:
        return int(np.count_nonzero(self.calls == KEPT))

    @property
    def share_kept(self) -> float | None:
        """Among the events in the parent gate."""
        return self.kept / self.scored if self.scored else None


@dataclass(frozen=True)
class Outcome:
    """One file under the given model and under the new one."""

    tube: Tube
    before: Calls
    after: Calls

    @classmethod
    def of(cls, tube: Tube, before: CellModel, after: CellModel) -> Self:
        return cls(tube, Calls.of(tube, before), Calls.of(tube, after))


class Move(NamedTuple):
    """Where the median cell of the dimmest and of the brightest class lay in one channel, and lies today."""

    channel: str
    moved: bool
    dim_in_training: float
    dim_today: float
    bright_in_training: float
    bright_today: float


@dataclass(frozen=True, eq=False, kw_only=True)
class CellCalibration(FolderResult):
    """A model for today, and what changed.

    Attributes
    ----------
    model
        To save, apply or export. Its `guarantee` is None unless control tubes set its cutoff.
    before
        The model that was given.
    """

    model: CellModel
    before: CellModel
    followed: Followed | None
    outcomes: tuple[Outcome, ...]  # the sample if there is one, and then the controls
    input_findings: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "cells calibrate"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("cells")}

    @property
    def controls(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.tube.label is not None]

    def role(self, outcome: Outcome) -> str:
        """Return the class of a control tube, or "unlabelled"."""
        return "unlabelled" if outcome.tube.label is None else self.model.classes[outcome.tube.label]

    def moves(self) -> list[Move]:
        """Return the move of each channel that the rule or its parent gate reads, in unscaled values."""
        if self.followed is None:
            return []
        baseline = self.followed.baseline
        medians = [
            np.median(baseline.values[baseline.labels == k], axis=0) for k in np.unique(baseline.labels)
        ]
        moves = []
        for j in self.followed.read:
            drift = self.followed.drifts[j]
            then = drift.training.inverse(np.sort(medians, axis=0)[[0, -1], j])
            (dim, bright), (dim_today, bright_today) = then.tolist(), drift(then).tolist()
            name = baseline.preprocessing.names[j]
            moves.append(Move(name, drift.today != drift.training, dim, dim_today, bright, bright_today))
        return moves

    def headline(self) -> str:
        return " ".join(filter(None, [self._moving(), self._promise()]))

    def _moving(self) -> str:
        if self.followed is None:
            return ""
        outcome, moved = self.outcomes[0], [move.channel for move in self.moves() if move.moved]
        name = outcome.tube.sample.name
        if not moved:
            return f"{name} reads as the training cells did, so no channel was moved."
        what = "The rule was" if self.model.parent is None else "The rule and its parent gate were"
        before, after = (percent(calls.kept / len(calls.calls)) for calls in (outcome.before, outcome.after))
        return (
            f"{what} moved to the gains and staining of {name}, in {listing(moved, 6)}. The new model keeps "
            f"{after} of that file's events, where the old one kept {before}."
        )

    def _promise(self) -> str:
        guarantee = self.model.guarantee
        if guarantee is None:
            return (
                "There is no guarantee for today, because no labelled cells were seen. To get one, also give "
                f"{option('classes')} a control tube."
            )
        bounds = guarantee.bounds.items()
        if guarantee.min_purity is not None and guarantee.prevalence is not None:
            claim = (
                f"the kept cells are at least {percent(guarantee.min_purity)} pure if "
                f"{percent(guarantee.prevalence)} of the cells are unwanted"
            )
        elif guarantee.max_leak is not None:
            limits = guarantee.max_leak
            claim = "it keeps " + joined(
                f"at most {percent(limits[name])} of {cells_of([name])}" for name, _ in bounds
            )
        else:
            least = percent(guarantee.min_yield or 0)
            claim = f"it keeps at least {least} of {cells_of(name for name, _ in bounds)}"
        cells = counted(sum((guarantee.cells or {}).values()), "control cell")
        return (
            f"The cutoff was set again on {cells}, so the guarantee holds for today: with "
            f"{percent(guarantee.confidence)} confidence, {claim}, in samples that read like the controls."
        )

    def findings(self) -> list[Finding]:
        return [*self._of_controls(), *self._of_sample(), *self.input_findings]

    def _of_controls(self) -> Iterator[Finding]:
        model, guarantee = self.model, self.model.guarantee
        if guarantee is None or model.calibration is None or model.calibration.target is None:
            return
        aim = model.calibration.target
        concerned = aim.max_leak or (model.keep if aim.min_yield else ())
        if missing := [name for name in concerned if name not in guarantee.bounds]:
            message = (
                f"There was no control tube of {cells_of(missing)}, so nothing is guaranteed for those today. For "
                "their sake the cutoff was not loosened."
            )
            yield Finding("missing_control", "warning", message, parameter="classes")
        for outcome in self.controls:
            name, share = outcome.tube.sample.name, outcome.after.share_kept
            if outcome.tube.divided:
                message = (
                    f"{name} has the same events as the sample. The {len(outcome.tube.raw):,} of them that set the "
                    "cutoff took no part in moving the rule."
                )
                yield Finding("control_in_sample", "note", message, sample=name)
            if self.role(outcome) in model.keep and share is not None and share < LOW_YIELD:
                advice = (
                    ""
                    if self.followed
                    else f" If the gains or the stain have changed, also give {option('sample')}."
                )
                message = f"The new cutoff keeps only {percent(share)} of the wanted cells in {name}.{advice}"
                yield Finding("low_yield", "warning", message, sample=name)
        if self.followed is None and not any(self.role(outcome) in model.keep for outcome in self.controls):
            message = (
                "No wanted cells were seen, so today's yield is unknown. A control tube of them would measure it, "
                f"and {option('sample')} would move the rule to them."
            )
            yield Finding("yield_unknown", "note", message)

    def _of_sample(self) -> Iterator[Finding]:
        if self.followed is None:
            return
        name, alignment = self.outcomes[0].tube.sample.name, self.followed.alignment
        if alignment.unlike_share > MOST_UNLIKE:
            message = (
                f"Even after the move, {percent(alignment.unlike_share)} of the events of {name} are unlike any "
                "training cell, so it differs by more than gains and staining. Check the dot plots, and fit again "
                f"with {command('cells fit')} if the rule does not sit on the cells."
            )
            yield Finding("unlike_training", "warning", message, sample=name)
        seen = zip(self.model.classes, alignment.class_shares * self.followed.events, strict=False)
        if unseen := [each for each, cells in seen if cells < FEWEST_SEEN]:
            message = (
                f"Hardly any {cells_of(unseen)} were recognised in {name}. They are taken to have moved as the "
                "other cells did, which is wrong if a stain that only they carry has changed."
            )
            yield Finding("class_not_seen", "warning", message, sample=name)
        for gate in self.model.parent.gates if self.model.parent else ():
            if any(isinstance(axis.source, Ratio) for axis in gate.axes):
                message = f"The gate {gate.name} is drawn on a ratio of channels, and was not moved along that axis."
                yield Finding("gate_not_moved", "warning", message)

    def tables(self) -> list[Table]:
        return [self._files(), *([self._channels()] if self.followed else [])]

    def _files(self) -> Table:
        gated = self.model.parent is not None
        shares = ["In parent before", "In parent now"] * gated + ["Kept before", "Kept now"]
        rows = []
        for outcome in self.outcomes:
            events, both = len(outcome.tube.raw), (outcome.before, outcome.after)
            inside = [calls.scored / events for calls in both if gated]
            rows.append(
                [outcome.tube.sample.name, self.role(outcome), events, *inside, *(c.share_kept for c in both)]
            )
        notes = ["“Kept” is a share of the events in the parent gate."] if gated else []
        if self.controls:
            notes.append(f"The cutoff went from {self.before.cutoff:.4g} to {self.model.cutoff:.4g}.")
        columns = ["File", "Cells", "Events used", *shares]
        return Table(
            "files", "Files", columns, rows, dict.fromkeys(shares, percent), " ".join(notes), brief=True
        )

    def _channels(self) -> Table:
        values = ["Dim in training", "Dim today", "Bright in training", "Bright today"]
        rows = [[move.channel, *move[2:]] for move in self.moves() if move.moved]
        note = "These are the unscaled medians of the dimmest and the brightest class, and where the move puts them."
        if still := [move.channel for move in self.moves() if not move.moved]:
            note += f" Not moved: {listing(still)}."
        return Table("channels", "Channels moved", ["Channel", *values], rows, note=note, brief=bool(rows))

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        files = [
            {
                "file": outcome.tube.sample.name,
                "class": None if outcome.tube.label is None else self.role(outcome),
                "events": len(outcome.tube.raw),
                "in_parent_before": outcome.before.scored,
                "in_parent": outcome.after.scored,
                "kept_before": outcome.before.kept,
                "kept": outcome.after.kept,
            }
            for outcome in self.outcomes
        ]
        return {
            "aligned": self.followed is not None,
            "guarantee": msgspec.to_builtins(self.model.guarantee),
            "cutoff": self.model.cutoff,
            "cutoff_before": self.before.cutoff,
            "channels": [move._asdict() for move in self.moves()],
            "files": files,
        }
