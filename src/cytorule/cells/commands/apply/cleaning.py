"""Debris and unstable flow in a new file. Each event still gets its decision, but the estimates leave them out."""

from collections.abc import Callable

import numpy as np

from cytorule.arrays import Mask, Values
from cytorule.cells.commands.apply.harm import calibrate_advice
from cytorule.cells.model import CellModel
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.numerics.prevalence import Estimate
from cytorule.qc.cleanup import debris
from cytorule.qc.cleanup.channels import DEBRIS_GATE, Columns, columns_to_clean, in_turn
from cytorule.qc.cleanup.flow import Stretches, unstable_stretches
from cytorule.wording import listing, percent

JUDGED_EVENTS = 10_000
MOST_CELLS_CUT = 0.05  # by the debris gate, without a flag
MOST_DOUBLETS = 0.25  # a larger share means that area and height are scaled differently today


class FileCleaning:
    """The gate that one file's events must pass, and the events that its estimates leave out."""

    def __init__(self, model: CellModel, sample: Sample):
        self.findings: list[Finding] = []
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
            self._look_at_scatter(sample, columns, parent, None if is_moved else cleanup.smallest)
        self.in_parent: Callable[[Values], Mask] | None = None if parent is None else parent.bind(sample)

    def unstable(self, start: int, stop: int) -> Mask:
        """Return whether each of these rows lies in a stretch of unstable flow."""
        return self._stretches.holds(start, stop)

    def debris(self, raw: Values) -> Mask:
        """Return whether each event is debris, by this file's own limit."""
        return np.asarray(raw[:, self._size] < self._floor)

    @property
    def leaves_out_events(self) -> bool:
        return bool(self._stretches.spans) or self._floor > -np.inf

    def left_out(self, *, debris: int, debris_kept: int, unstable: int, unstable_kept: int) -> list[Finding]:
        """Return the findings on the scored events that the estimates leave out."""
        found = []
        if debris:
            message = (
                f"{debris:,} events are debris, smaller than the training cells, and are left out of the estimates; "
                f"the rule keeps {debris_kept:,} of them"
            )
            found.append(Finding("debris_left_out", "note", message))
        if unstable:
            rows = listing((f"{start + 1:,} to {stop:,}" for start, stop in self._stretches.spans), 4)
            message = (
                f"the signals jump in events {rows}, as in a clog; the estimates leave out those {unstable:,} "
                f"cells, of which the rule keeps {unstable_kept:,}, and their decisions may be wrong"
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
                self.findings.append(Finding("cleanup_gate_skipped", "flag", message))
        return in_turn(usable)

    def _look_at_scatter(
        self, sample: Sample, columns: Columns, gates: Population | None, smallest: float | None
    ) -> None:
        if columns.size is None:
            return
        raw = sample.preview(JUDGED_EVENTS)
        raw = raw[np.isfinite(raw[:, columns.measured]).all(axis=1)]
        if len(raw) < debris.FEWEST_EVENTS:
            return
        size = raw[:, columns.size].astype(np.float64)
        small = debris.small_events(size, raw[:, columns.stains].astype(np.float64))
        cells = np.ones(len(raw), np.bool_)
        if small.verdict == "debris":
            cells = size >= small.valley
            if smallest is not None and small.share >= debris.NEGLIGIBLE:
                self._size, self._floor = columns.size, min(small.valley, smallest)
        if gates is None:
            return
        for gate, inside in zip(gates.gates, gates.bind_all(sample)(raw).masks, strict=True):
            lost = float(np.mean(~inside[cells]))
            if lost > (MOST_CELLS_CUT if gate.name == DEBRIS_GATE else MOST_DOUBLETS):
                message = (
                    f"the gate '{gate.name}' removes {percent(lost)} of what may be cells; "
                    f"if the gains have changed, {calibrate_advice()}"
                )
                self.findings.append(Finding("cleanup_cuts_cells", "flag", message))
                return
            cells &= inside


def allowing_for(before: Estimate, cells: int, unstable: int, unstable_kept: int) -> Estimate:
    """Widen an interval for the unwanted share, so that it holds even if the unstable cells were called rightly."""
    lower, upper = (
        (bound * cells + unstable - unstable_kept) / (cells + unstable)
        for bound in (before.lower, before.upper)
    )
    return Estimate(before.share, min(before.lower, lower), max(before.upper, upper))
