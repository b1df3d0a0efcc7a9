"""One tube's pooled cells, which show how far two gates overlap and what a shift of the markers does to each."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.patients.measurements.features import SHARE_KINDS
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.measurements.shares.atlas import Atlas
from cytorule.patients.measurements.shares.grid import LEVELS, Levels, count_gates, inside
from cytorule.patients.measurements.shares.pool import Pool
from cytorule.patients.model import Tube

FINE = 4  # steps of a shift in one level of the grid
LEAST_MENDED = 0.75  # the share of two histograms' mismatch that a slide must remove to count as a shift
BLUR = 3.0  # the SD with which histograms are smoothed, in those steps


@dataclass(frozen=True, eq=False)
class TubeCells:
    """`columns` are those of the atlas's gates and then its clusters, among the study's features."""

    index: int
    tube: Tube
    atlas: Atlas
    pool: Pool
    columns: Ints
    _counts_within: dict[int, Floats] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, data: Measurements) -> list[Self]:
        """Return one for each tube that has gates."""
        found = []
        for index, tube in enumerate(data.tubes):
            if tube.atlas and tube.atlas.outlines and "gates" in data.kinds:
                pool = Pool.of([row[index].summary.cells for row in data.readings])
                is_own = [each.tube == tube.name and each.kind in SHARE_KINDS for each in data.features]
                found.append(cls(index, tube, tube.atlas, pool, np.flatnonzero(is_own)))
        return found

    @property
    def gate_columns(self) -> Ints:
        return self.columns[: len(self.atlas.outlines)]

    @cached_property
    def levels(self) -> Levels:
        return self.atlas.grid.levels(self.pool.cells)

    def members(self, gate: int) -> Mask:
        """Return which of the pooled cells a gate holds."""
        return inside(self.levels, self.atlas.outlines[gate])

    def overlaps(self, gate: int) -> Floats:
        """Return for each gate and cluster the cells that it shares with one gate, as a share of the smaller."""
        shared = self._shared_with(gate)
        return np.asarray(shared / np.maximum(np.minimum(self._sizes, shared[gate]), 1))

    def held_of(self, gate: int) -> Floats:
        """Return the share of one gate's cells that each gate holds."""
        shared = self._shared_with(gate)
        return np.asarray(shared[: len(self.atlas.outlines)] / max(shared[gate], 1))

    def held_of_rest(self, gate: int) -> Floats:
        """Return the share of the cells outside one gate that each gate holds."""
        shared = self._shared_with(gate)
        outside = (self._sizes - shared)[: len(self.atlas.outlines)]
        return np.asarray(outside / max(len(self.pool.cells) - shared[gate], 1))

    def _shared_with(self, gate: int) -> Floats:
        if gate not in self._counts_within:
            self._counts_within[gate] = self.atlas.count(self.pool.cells[self.members(gate)])
        return self._counts_within[gate]

    def shifts(self, rows: Ints, target: Mask) -> Ints:
        """Return how far each channel's histogram lies to the right in the `target` samples among `rows`.

        The unit is 1 / FINE of a level. It is the nearest slide at which the two histograms match best, so
        populations that change in size and stay in place give no shift.
        """
        side_of_sample = np.full(self.pool.sample_of.max() + 1, 2)  # 2 stands for a sample that is left out
        side_of_sample[rows] = target
        offsets, bins = side_of_sample[self.pool.sample_of] * FINE * LEVELS, FINE * LEVELS
        shifts = np.zeros(len(self._fine_levels), dtype=np.int64)
        for channel, own in enumerate(self._fine_levels):
            counts = np.bincount(offsets + own, minlength=3 * bins).reshape(3, bins)
            rest, cases = (np.sqrt(smoothed(each, BLUR) / max(each.sum(), 1)) for each in counts[:2])
            match = np.correlate(cases, rest, "full")  # the Bhattacharyya coefficient, by slide from 1 − bins
            at = bins - 1
            step = 1 if match[at + 1] > match[at - 1] else -1
            while 0 < at < len(match) - 1 and match[at + step] > match[at]:
                at += step
            if 1 - match[at] < (1 - LEAST_MENDED) * (1 - match[bins - 1]):
                shifts[channel] = at - (bins - 1)
        return shifts

    def effect_of(self, shifts: Ints) -> Floats:
        """Return the change in each gate's feature if every cell moves by `shifts`."""
        if not shifts.any():
            return np.zeros(len(self.atlas.outlines))
        logits = []
        for moves in (-(shifts // 2), shifts - shifts // 2):
            moved = np.clip(self._fine_levels + moves[:, None].astype(np.int16), 0, FINE * LEVELS - 1) // FINE
            counts = count_gates(moved.astype(np.uint8), self.atlas.sides)
            logits.append(self.atlas.logits(counts / moved.shape[1]))
        return logits[1] - logits[0]

    @cached_property
    def _sizes(self) -> Floats:
        return self.atlas.count(self.pool.cells)

    @cached_property
    def _fine_levels(self) -> np.typing.NDArray[np.int16]:
        places = (self.pool.cells - self.atlas.grid.start) / self.atlas.grid.step * FINE
        return np.ascontiguousarray(np.clip(places, 0, FINE * LEVELS - 1).T, dtype=np.int16)


def smoothed(counts: Ints, sd: float) -> Floats:
    """Return a histogram blurred by a normal curve whose SD is `sd` bins."""
    reach = round(3 * sd)
    weights = np.exp(-((np.arange(-reach, reach + 1) / sd) ** 2) / 2)
    return np.convolve(counts, weights / weights.sum(), "same")
