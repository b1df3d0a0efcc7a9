"""Debris and unstable flow in a new file. Each event still gets its decision, but the estimates leave them out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cytorule.arrays import Floats, Mask, Values
from cytorule.cells.commands.apply.harm import calibrate_advice
from cytorule.cells.model import CellModel
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.numerics.mixtures.prevalence import Estimate
from cytorule.qc.cleanup import debris
from cytorule.qc.cleanup.channels import DEBRIS_GATE, Columns, columns_to_clean, in_turn
from cytorule.qc.cleanup.flow import Stretches, unstable_stretches
from cytorule.wording import listing, percent

JUDGED_EVENTS = 10_000
MOST_CELLS_CUT = 0.05  # by the debris gate, without a flag
MOST_DOUBLETS = 0.25  # a larger share means that area and height are scaled differently today


class LeftOut(NamedTuple):
    """The numbers of events that the estimates leave out, and of those that the rule keeps."""

    debris: int = 0
    debris_kept: int = 0
    unstable: int = 0
    unstable_kept: int = 0

    @property
    def events(self) -> int:
        return self.debris + self.unstable

    @property
    def kept(self) -> int:
        return self.debris_kept + self.unstable_kept


class FileCleaning:
    """The gate that one file's events must pass, and the events that its estimates leave out."""

    def __init__(self, model: CellModel, sample: Sample):
        self._findings: list[Finding] = []
        self._stretches = Stretches()
        self._size, self._floor = 0, -np.inf  # the column of forward scatter, and where the debris ends in it
        parent, cleanup = model.parent, model.cleanup
        if cleanup is not None:
            columns = columns_to_clean(sample)
            self._stretches = unstable_stretches(sample, columns.measured)
            if parent is not None and cleanup.has_gates:
                parent = self._gates_that_apply(parent, sample)
            # Once the rule has been moved to other gains, the size of the training cells says nothing.
            is_moved = model.calibration is not None and model.calibration.sample is not None
            if cleanup.smallest is not None:
                self._look_at_scatter(sample, columns, parent, None if is_moved else cleanup.smallest)
        self._times = [
            [sample.rows(row, row + 1)[0, self._stretches.clock] for row in (start, stop - 1)]
            for start, stop in self._stretches.spans
        ]
        self.in_parent: Callable[[Values], Mask] | None = None if parent is None else parent.bind(sample)

    def _unstable(self, raw: Values) -> Mask:
        """Return whether each event lies in a stretch of unstable flow, going by the clock."""
        inside, times = np.zeros(len(raw), np.bool_), raw[:, self._stretches.clock]
        for first, last in self._times:
            inside |= (times >= first) & (times <= last)
        return inside

    def leave_out(self, raw: Values, scores: Floats, cutoff: float) -> LeftOut:
        """Count a block's scored events that are debris or in unstable flow, and set their scores to NaN."""
        if not self._times and self._floor == -np.inf:
            return LeftOut()
        counts = []
        for events in (raw[:, self._size] < self._floor, self._unstable(raw)):
            rows = np.flatnonzero(events & ~np.isnan(scores))
            counts += [len(rows), int(np.count_nonzero(scores[rows] > cutoff))]
            scores[rows] = np.nan
        return LeftOut(*counts)

    def findings(self, left_out: LeftOut) -> list[Finding]:
        """Return the findings on the gates, and on the events that the estimates leave out."""
        debris, debris_kept, unstable, unstable_kept = left_out
        found = list(self._findings)
        if debris:
            message = (
                f"{debris:,} events are debris, smaller than the training cells, and are left out of the estimates; "
                f"the rule keeps {debris_kept:,} of them"
            )
            found.append(Finding("debris_left_out", "note", message))
        if unstable:
            times = listing((f"{first:.6g} to {last:.6g}" for first, last in self._times), 4)
            message = (
                f"the signals jump from Time {times}, as in a clog; the estimates leave out the {unstable:,} "
                f"cells there, of which the rule keeps {unstable_kept:,}, and their decisions may be wrong"
            )
            found.append(Finding("unstable_flow", "flag", message))
        return found

    def _gates_that_apply(self, gates: Population, sample: Sample) -> Population | None:
        """The user never asked for these gates, so a file that lacks their channels is flagged and not refused."""
        usable = []
        for gate in gates.gates:
            alone = in_turn([gate])
            assert alone is not None
            try:
                alone.bind(sample)
                usable.append(gate)
            except CytoruleError:
                channels = listing(signal.name for signal in gate.signals())
                message = (
                    f"the gate '{gate.name}' needs {channels} and is skipped, so what it removed in training "
                    "counts as cells here"
                )
                self._findings.append(Finding("cleanup_gate_skipped", "flag", message))
        return in_turn(usable)

    def _look_at_scatter(
        self, sample: Sample, columns: Columns, gates: Population | None, smallest: float | None
    ) -> None:
        if columns.size is None:
            return
        raw = sample.preview(JUDGED_EVENTS)
        if not np.isfinite(raw).all():
            raw = raw[np.isfinite(raw[:, columns.measured]).all(axis=1)]
        if len(raw) < debris.FEWEST_EVENTS:
            return
        size = raw[:, columns.size].astype(np.float64)
        small = debris.small_events(size, raw[:, columns.stains])
        cells = np.ones(len(raw), np.bool_)
        if small.verdict == "debris":
            cells = size >= small.valley
            if smallest is not None and small.share >= debris.NEGLIGIBLE:
                self._size, self._floor = columns.size, min(small.valley, smallest)
        if gates is None:
            if small.verdict == "doubtful" and smallest is not None:
                self._flag_strangers(float(np.mean(size < min(small.valley, smallest))))
            return
        for gate, inside in zip(gates.gates, gates.bind_all(sample)(raw).masks, strict=True):
            lost = float(np.mean(~inside[cells]))
            if lost > (MOST_CELLS_CUT if gate.name == DEBRIS_GATE else MOST_DOUBLETS):
                message = (
                    f"the gate '{gate.name}' removes {percent(lost)} of what may be cells; "
                    f"if the gains have changed, {calibrate_advice()}"
                )
                self._findings.append(Finding("cleanup_cuts_cells", "flag", message))
                return
            cells &= inside

    def _flag_strangers(self, share: float) -> None:
        if share >= debris.NEGLIGIBLE:
            message = (
                f"{percent(share)} of the events are smaller than the training cells; they may be debris or small "
                "cells, and the estimates count them in whichever class they score like"
            )
            self._findings.append(Finding("small_events_left_in", "flag", message))


def allowing_for(before: Estimate, cells: int, left_out: LeftOut) -> Estimate:
    """Widen an interval for the unwanted share, so that it holds even if the unstable cells were called rightly."""
    _, _, unstable, unstable_kept = left_out
    if not unstable:
        return before
    lower, upper = (
        (bound * cells + unstable - unstable_kept) / (cells + unstable)
        for bound in (before.lower, before.upper)
    )
    return Estimate(before.share, min(before.lower, lower), max(before.upper, upper))
