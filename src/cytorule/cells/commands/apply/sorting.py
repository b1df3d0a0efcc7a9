"""One file on its way through a rule: the decisions, and the counts behind its estimates and flags."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.cells.baseline import columns_of
from cytorule.cells.commands.apply import harm
from cytorule.cells.commands.apply.assessment import SENSITIVITY, Assessment, assess, withheld
from cytorule.cells.commands.apply.cleaning import FileCleaning, LeftOut, allowing_for
from cytorule.cells.commands.apply.drawing import Draw
from cytorule.cells.commands.apply.result import AppliedFile
from cytorule.cells.model import CellModel
from cytorule.cells.reference import histogram
from cytorule.data.sample import Sample
from cytorule.findings import Finding
from cytorule.jit import kernel
from cytorule.qc.channel_health import CHECKED_EVENTS, Health
from cytorule.qc.instrument_settings import compare_settings

LARGEST_SCORE = 1e30  # that is stored, well inside the range of single precision
MOST_NOT_FINITE = 0.15  # the share of a file's events that may be lost without a flag


@dataclass(frozen=True)
class _Counts:
    """One block's events, counted. Whole numbers give the same total in whatever order the blocks come."""

    not_finite: int
    kept: int
    histogram: Ints
    left_out: LeftOut  # of `kept` and `histogram`


class Sorting:
    """A model bound to one file. Call `decide` on each block, in any order or thread, and then `account`."""

    def __init__(self, model: CellModel, sample: Sample):
        self._model = model
        self._sample = sample
        self._reference = model.reference
        self._binding = model.preprocessing.bind(sample)
        self._cleaning = FileCleaning(model, sample)
        self._in_parent = self._cleaning.in_parent
        # Plotting programs may read NaN as 0, so events outside the parent get a score under the usual range.
        self._score_outside = float(model.reference.edges[0] - np.ptp(model.reference.edges) / 10 - 1)
        self._counts: list[_Counts] = []
        self._draw = Draw(model.reference)
        self._checked: list[tuple[Values, Floats]] = []  # a few events of each block, raw and scaled

    def decide(self, raw: Values) -> Floats:
        """Return the score and the decision (1 to keep, else 0) of each raw event, as two columns."""
        cutoff, edges = self._model.cutoff, self._reference.edges
        scaled = self._binding.scaled(raw)
        scores = self._model.score(scaled)
        not_finite = int(np.count_nonzero(np.isnan(scores)))
        in_parent = np.ones(len(raw), np.bool_) if self._in_parent is None else self._in_parent(raw)
        columns = np.empty((len(raw), 2))
        _store(scores, in_parent, cutoff, *_neighbours(cutoff), self._score_outside, columns)

        left_out = self._cleaning.leave_out(raw, scores, cutoff)
        kept = int(np.count_nonzero(scores > cutoff))
        counts = _Counts(not_finite, kept, histogram(scores, edges), left_out)
        self._counts.append(counts)
        scored = int(counts.histogram.sum())
        if scored:
            self._draw.add(scaled, scores)
            step = math.ceil(scored / (CHECKED_EVENTS * len(raw) / self._sample.events))
            rows = np.flatnonzero(~np.isnan(scores))[::step]
            self._checked.append((raw[rows][:, self._binding.columns], scaled[rows]))
        return columns

    def account(self, *, sensitivity: float = SENSITIVITY, with_dots: bool = False) -> AppliedFile:
        """Return the file's counts, estimates and findings and, `with_dots`, the events for its dot plots."""
        not_finite = sum(counts.not_finite for counts in self._counts)
        kept = sum(counts.kept for counts in self._counts)
        no_scores = np.zeros(len(self._reference.edges) + 1, np.int64)
        score_counts = sum((counts.histogram for counts in self._counts), no_scores)
        scored = int(score_counts.sum())
        left_out = LeftOut(*map(sum, zip(*(counts.left_out for counts in self._counts), strict=True)))
        outside = self._sample.events - scored - not_finite - left_out.events

        findings = [
            _with_advice(found) for found in compare_settings(self._model.preprocessing, self._sample)
        ]
        findings += [*self._sample.notes, *self._cleaning.findings(left_out)]
        if not_finite:
            findings.append(_not_finite(not_finite, self._sample.events))
        assessment, drawn = Assessment(), self._draw.events()
        if scored:
            faults = self._faults()
            findings += faults
            parent = self._parent_share(scored / (scored + outside))
            assessment = (
                withheld() if faults else assess(self._model, score_counts, kept, drawn, sensitivity, parent)
            )
        elif outside:
            message = (
                f"no event lies in the parent gate; if the gains have changed, {harm.calibrate_advice()}"
            )
            findings.append(Finding("empty_parent_gate", "flag", message))
        else:
            findings.append(Finding("no_events", "flag", "holds no usable event"))

        return AppliedFile(
            name=self._sample.name,
            events=self._sample.events,
            kept=kept + left_out.kept,
            not_finite=not_finite,
            outside_parent=outside,
            left_out=left_out.events,
            left_out_kept=left_out.kept,
            before=assessment.before and allowing_for(assessment.before, scored, left_out),
            after=assessment.after,
            limits=assessment.limits,
            events_needed=assessment.events_needed,
            histogram=score_counts,
            findings=tuple(
                found.changed(sample=self._sample.name) for found in (*findings, *assessment.findings)
            ),
            dots=drawn[0] if with_dots else None,
        )

    def _parent_share(self, share: float) -> harm.ParentShare | None:
        parent, baseline = self._model.parent, self._model.baseline
        cleanup = self._model.cleanup
        # `FileCleaning` checks those.
        if parent is None or baseline is None or (cleanup and cleanup.has_gates):
            return None
        own, columns = self._binding.columns, set(columns_of(parent, self._sample).values())
        channels = [own.index(column) for column in columns] if columns <= set(own) else None
        return harm.ParentShare(1 - float(baseline.shares[-1]), share, channels)

    def _faults(self) -> list[Finding]:
        """Flag each dead or saturated channel."""
        raw, scaled = zip(*self._checked, strict=True)
        health = Health.of(np.concatenate(raw), np.concatenate(scaled))
        limits, markers = self._reference.health_limits(), self._model.preprocessing.names
        (faults,) = limits.faults([health], self._model.preprocessing.scales)
        judged = limits.can_judge(health.events)
        return [fault.finding(markers[fault.channel]) for fault in faults if judged[fault.channel]]


def _with_advice(setting: Finding) -> Finding:
    """Add the way forward to a flag on the instrument's settings."""
    if setting.severity != "flag":
        return setting
    if setting.code == "other_compensation":
        return setting.changed(message=f"{setting.message}; export it as those were")
    return setting.changed(message=f"{setting.message}; {harm.calibrate_advice()}")


def _not_finite(count: int, events: int) -> Finding:
    """Lost events may all be of one class, so many of them earn a flag."""
    message = f"{count:,} of {events:,} events hold NaN or infinity and are not kept"
    if count > MOST_NOT_FINITE * events:
        return Finding("not_finite", "flag", f"{message}; export the file again from the original")
    return Finding("not_finite", "note", message)


def _neighbours(cutoff: float) -> tuple[float, float]:
    """Round the cutoff to single precision, and return the single-precision numbers just under and over it."""
    rounded = np.float32(min(max(cutoff, -LARGEST_SCORE), LARGEST_SCORE))
    return float(np.nextafter(rounded, -np.inf)), float(np.nextafter(rounded, np.inf))


@kernel
def _store(
    scores: Floats, in_parent: Mask, cutoff: float, under: float, over: float, outside: float, columns: Floats
) -> None:
    """Fill the columns of score and decision. Outside the parent, store `outside` and set the score to NaN.

    The decision uses the exact score. The stored score is at most `under` for a discarded event and at least
    `over` for a kept one, so that a range gate on the file's rounded scores selects exactly the kept events.
    """
    for i in range(len(scores)):
        score = scores[i]
        kept = score > cutoff
        low = over if kept else -LARGEST_SCORE
        high = LARGEST_SCORE if kept else under
        score = low if score < low else score  # comparisons, unlike min and max, leave NaN as it is
        score = high if score > high else score
        columns[i, 0] = score if in_parent[i] | np.isnan(score) else outside
        columns[i, 1] = kept & in_parent[i]
        scores[i] = scores[i] if in_parent[i] else np.nan
