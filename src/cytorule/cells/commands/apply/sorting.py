"""One file on its way through a rule: the decisions, and the counts behind its estimates and flags."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints, Values
from cytorule.cells.commands.apply import mixture
from cytorule.cells.commands.apply.result import AppliedFile
from cytorule.cells.model import CellModel
from cytorule.cells.reference import BALANCED, SORT, STRICT, TOLERANCE, count_below, histogram
from cytorule.data.sample import Sample
from cytorule.findings import Finding
from cytorule.jit import kernel
from cytorule.qc.channel_health import CHECKED_EVENTS, Fault, Health
from cytorule.qc.instrument_settings import compare_settings

COMPARED_EVENTS = 50_000  # of a file, spread evenly, that are compared with the training classes
LARGEST_SCORE = 1e30  # that is stored, well inside the range of single precision


@dataclass(frozen=True)
class _Counts:
    """One block's events, counted. Whole numbers give the same total in whatever order the blocks come."""

    not_finite: int
    above: Ints  # each of the reference's cuts
    histogram: Ints


@dataclass(frozen=True)
class _Subsample:
    """Every `step`-th scored event of one block, counted below the landmarks, and a few of them in full."""

    events: int
    step: int
    below: Ints
    raw: Values  # the few, in the model's channels, for the check of channel health
    scaled: Floats


class Sorting:
    """A model bound to one file. Call `decide` on each block, in any order or thread, and then `account`."""

    def __init__(self, model: CellModel, sample: Sample):
        self._model = model
        self._sample = sample
        self._reference = model.reference
        self._binding = model.preprocessing.bind(sample)
        self._in_parent = None if model.parent is None else model.parent.bind(sample)
        self._compared_per_block = math.ceil(COMPARED_EVENTS / max(1, len(sample.spans())))
        self._counts: list[_Counts] = []
        self._subsamples: list[_Subsample] = []

    def decide(self, raw: Values) -> Floats:
        """Return the score and the decision (1 to keep, else 0) of each raw event, as two columns."""
        cutoff, edges = self._model.cutoff, self._reference.edges
        scaled = self._binding.scaled(raw)
        scores = self._model.score(scaled)
        columns = np.empty((len(raw), 2))
        _store(scores, cutoff, *_neighbours(cutoff), columns)
        not_finite = np.isnan(scores)
        if self._in_parent is not None:
            outside = ~(self._in_parent(raw) | not_finite)
            # Plotting programs may read NaN as 0, so these events are stored with a score under the usual range.
            columns[outside] = edges[0] - np.ptp(edges) / 10 - 1, 0
            scores[outside] = np.nan

        cuts = self._reference.cuts[BALANCED], self._reference.cuts[STRICT], cutoff
        above = np.array([np.count_nonzero(scores > cut) for cut in cuts])
        counts = _Counts(int(np.count_nonzero(not_finite)), above, histogram(scores, edges))
        self._counts.append(counts)
        scored = int(counts.histogram.sum())
        if scored:
            self._subsamples.append(self._subsample(raw, scaled, scores, scored))
        return columns

    def _subsample(self, raw: Values, scaled: Floats, scores: Floats, scored: int) -> _Subsample:
        step = math.ceil(scored / self._compared_per_block)
        all_scored = scored == len(raw)  # the usual case, which needs no pass over the scores
        rows = np.arange(0, scored, step) if all_scored else np.flatnonzero(~np.isnan(scores))[::step]
        below = count_below(scaled[rows], self._reference.landmarks)
        share_of_file = len(raw) / self._sample.events
        few = rows[:: math.ceil(len(rows) / (CHECKED_EVENTS * share_of_file))]
        return _Subsample(len(rows), step, below, raw[few][:, self._binding.columns], scaled[few])

    def account(self) -> AppliedFile:
        """Return the file's counts, estimates and findings."""
        not_finite = 0
        above = np.zeros(len(self._reference.cuts), np.int64)
        score_counts = np.zeros(len(self._reference.edges) + 1, np.int64)
        for counts in self._counts:
            not_finite += counts.not_finite
            above += counts.above
            score_counts += counts.histogram
        scored = int(score_counts.sum())
        outside = self._sample.events - scored - not_finite

        findings = [*compare_settings(self._model.preprocessing, self._sample), *self._sample.notes]
        if not_finite:
            findings.append(_not_finite(not_finite, self._sample.events))
        before = after = None
        if scored:
            comparison = self._compare()
            findings += self._channel_flags(comparison)
            before, after = mixture.unwanted(self._reference, above, scored, comparison.shares)
            if before.width == 1:
                before = after = None
                message = (
                    "the classes overlap too much, or the cells are too few, to estimate the unwanted share"
                )
                findings.append(Finding("no_estimate", "note", message))
        elif outside:
            findings.append(Finding("empty_parent_gate", "flag", "no event lies in the parent gate"))
        else:
            findings.append(Finding("no_events", "flag", "holds no usable event"))

        return AppliedFile(
            name=self._sample.name,
            events=self._sample.events,
            kept=int(above[SORT]),
            not_finite=not_finite,
            outside_parent=outside,
            before=before,
            after=after,
            histogram=score_counts,
            findings=tuple(finding.changed(sample=self._sample.name) for finding in findings),
        )

    def _compare(self) -> mixture.Comparison:
        """Compare the subsamples with the training classes. Each of their events stands for `step` others."""
        represented = sum(part.step * part.events for part in self._subsamples)
        below = np.sum([part.step * part.below for part in self._subsamples], axis=0) / represented
        return mixture.compare(self._reference, below, sum(part.events for part in self._subsamples))

    def _channel_flags(self, comparison: mixture.Comparison) -> list[Finding]:
        """Flag each dead or saturated channel, and then any other channels that have drifted."""
        markers = self._model.preprocessing.names
        faults = self._faults()
        flags = [fault.finding(markers[fault.channel]) for fault in faults]
        return flags + comparison.flags(markers, skip=[fault.channel for fault in faults])

    def _faults(self) -> list[Fault]:
        health = Health.of(
            np.concatenate([part.raw for part in self._subsamples]),
            np.concatenate([part.scaled for part in self._subsamples]),
        )
        limits = self._reference.health_limits()
        (faults,) = limits.faults([health], self._model.preprocessing.scales)
        judged = limits.can_judge(health.events)
        return [fault for fault in faults if judged[fault.channel]]


def _not_finite(count: int, events: int) -> Finding:
    """Lost events are out of place as drifted ones are, so the same share of them earns a flag."""
    message = f"{count:,} of {events:,} events hold NaN or infinity and are not kept"
    return Finding("not_finite", "flag" if count > TOLERANCE * events else "note", message)


def _neighbours(cutoff: float) -> tuple[float, float]:
    """Round the cutoff to single precision, and return the single-precision numbers just under and over it."""
    rounded = np.float32(min(max(cutoff, -LARGEST_SCORE), LARGEST_SCORE))
    return float(np.nextafter(rounded, -np.inf)), float(np.nextafter(rounded, np.inf))


@kernel
def _store(scores: Floats, cutoff: float, under: float, over: float, columns: Floats) -> None:
    """Fill the columns of score and decision.

    The decision uses the exact score. The stored score is at most `under` for a discarded event and at least
    `over` for a kept one, so that a range gate on the file's rounded scores selects exactly the kept events.
    """
    for i in range(len(scores)):
        score = scores[i]
        kept = score > cutoff
        low = over if kept else -LARGEST_SCORE
        high = LARGEST_SCORE if kept else under
        score = low if score < low else score  # comparisons, unlike min and max, leave NaN as it is
        columns[i, 0] = high if score > high else score
        columns[i, 1] = kept
