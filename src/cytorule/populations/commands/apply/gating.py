"""One sample on its way through a model: adapted to, named block by block, counted and checked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytorule import parallel
from cytorule.arrays import Floats, Ints, Mask, Values
from cytorule.data.sample import Sample
from cytorule.findings import Finding
from cytorule.gating.frequencies import Intensities, SampleFrequencies, Tally
from cytorule.numerics.alignment.mixture import lots, lowest
from cytorule.numerics.mixtures.prevalence import Estimate
from cytorule.populations.clarity import Clarity, clarity
from cytorule.populations.commands.apply import checks
from cytorule.populations.gated.panels import renamed
from cytorule.populations.methods.adaptation import DRAWN_EVENTS
from cytorule.populations.methods.gater import Named
from cytorule.populations.model import PopulationModel
from cytorule.populations.numbering import Numbering
from cytorule.qc.channel_health import CHECKED_EVENTS, FEWEST_EVENTS, Health


@dataclass(frozen=True)
class GatedCounts:
    """What a model found in one sample.

    Attributes
    ----------
    frequencies
        Its name, and each population's size and median intensities.
    unassigned, not_finite
        The numbers of events that are unlike anything in training, and that hold NaN or infinity.
    corrected
        For plain classes, each one's share of the named cells, corrected for confusion.
    shifts, fractions
        By channel: how far the populations had moved, in their standard deviations, and the share that was undone.
    clarity
        It is low in a sample that a person should check.
    findings
        Each message is a clause about the sample, without its name.
    """

    frequencies: SampleFrequencies
    unassigned: int
    not_finite: int
    corrected: list[Estimate] | None
    shifts: Floats
    fractions: Floats
    clarity: Clarity
    findings: tuple[Finding, ...]

    @property
    def name(self) -> str:
        return self.frequencies.sample

    @property
    def events(self) -> int:
        return self.frequencies.events

    @property
    def is_flagged(self) -> bool:
        return any(finding.severity == "flag" for finding in self.findings)


class Reader:
    """A sample's events as a model reads them. A sample that does not match the model is refused."""

    def __init__(self, model: PopulationModel, sample: Sample):
        self._in_parent = None if model.parent is None else model.parent.bind(sample)
        self.sample = renamed(sample, model.panels)
        self._binding = model.preprocessing.bind(self.sample)
        channels = dict(zip(model.preprocessing.names, self._binding.columns, strict=True))
        self.intensities = Intensities.of(self.sample, self._binding.spillover, channels)

    def read(self, span: tuple[int, int]) -> tuple[Values, Floats, Mask, int]:
        """Return a block raw and scaled, which of its events are usable, and the number that are not finite."""
        raw = self.sample.rows(*span)
        scaled = self._binding.scaled(raw)
        # Such values are rare, so finding their rows is far quicker than `all` along each row.
        finite = np.ones(len(raw), np.bool_)
        finite[np.flatnonzero(~np.isfinite(scaled)) // scaled.shape[1]] = False
        usable = finite if self._in_parent is None else finite & self._in_parent(raw)
        return raw, scaled, usable, len(raw) - int(np.count_nonzero(finite))

    def draw(self) -> tuple[Values, Floats]:
        """Return some usable events, raw and scaled. They are picked by their values, so their order plays no part."""
        columns = self._binding.columns
        held = [(self.sample.rows(0, 0), np.empty((0, len(columns))), np.empty(0, np.uint64))]
        highest = np.iinfo(np.uint64).max  # no event with a higher lot can be among those drawn

        def thinned() -> tuple[Values, Floats, NDArray[np.uint64]]:
            raw, scaled, own = (np.concatenate(part) for part in zip(*held, strict=True))
            first = lowest(own, DRAWN_EVENTS)
            return raw[first], scaled[first], own[first]

        for raw, scaled, usable, _ in parallel.stream(self.read, self.sample.spans()):
            own = lots(scaled)
            rows = np.flatnonzero(usable & (own <= highest))
            held.append((raw[rows], scaled[rows], own[rows]))
            if sum(len(part[0]) for part in held) > 2 * DRAWN_EVENTS:
                held = [thinned()]
                highest = held[0][2][-1]
        raw, scaled, _ = thinned()
        return raw[:, columns], scaled


class Gating:
    """A model adapted to one sample. Run through `numbers`, and then call `account`."""

    def __init__(self, model: PopulationModel, sample: Sample, *, adapt: bool):
        self._model, self._reader = model, Reader(model, sample)
        self._sample, self._draw = self._reader.sample, self._reader.draw()
        adaptation = model.gater.adaptation
        self._adapted = adaptation.adapt(self._draw[1]) if adapt else adaptation.unadapted()
        self._tally = Tally(model.tree, self._sample, self._reader.intensities)
        self._unassigned = self._not_finite = 0

    def dots(self) -> tuple[Floats, Named]:
        """Return some events as they were measured, compensated and scaled, with their populations."""
        _, values = self._draw
        return values, self._model.gater.name(values, self._adapted)

    def numbers(self) -> Iterator[Ints]:
        """Yield, for each block in turn, the events' numbers in the columns that a copy gains."""
        adapted, numbering = self._adapted, Numbering.of(self._model.gater.hierarchy)

        def name(span: tuple[int, int]) -> tuple[Named, int]:
            _, scaled, usable, not_finite = self._reader.read(span)
            return self._model.gater.name(scaled, adapted, usable), not_finite

        for named, not_finite in parallel.stream(name, self._sample.spans(), label="Naming cells"):
            self._tally.add(list(named.members))
            self._unassigned += int(np.count_nonzero(named.unassigned))
            self._not_finite += not_finite
            yield numbering.numbers(named.members, named.unassigned)

    def account(self, name: str) -> GatedCounts:
        """Return the sample's counts and findings, under this name."""
        model, (raw, values) = self._model, self._draw
        frequencies = self._tally.finish(name)
        counts = np.array([population.events for population in frequencies.populations])
        findings = [
            *checks.settings(model, self._sample),
            *checks.sizes(len(values), self._unassigned, self._not_finite, self._sample.events),
            *checks.shifts(model, self._adapted),
        ]
        if model.limits is not None and len(values) >= FEWEST_EVENTS:
            health = Health.of(raw[:CHECKED_EVENTS], values[:CHECKED_EVENTS])
            findings += checks.channels(model.limits, model.preprocessing, health)
        return GatedCounts(
            frequencies=frequencies,
            unassigned=self._unassigned,
            not_finite=self._not_finite,
            corrected=None if model.confusion is None else model.confusion.corrected(counts),
            shifts=self._adapted.shifts,
            fractions=self._adapted.fractions,
            clarity=clarity(model.gater, values, self._adapted),
            findings=tuple(findings),
        )
