"""Find the stretches of an acquisition in which the signals jumped, as in a clog or when a tube runs dry.

Cells arrive in random order, so every run of events should look like every other. A change of rate alone does
no harm, and is not looked for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.data.sample import Sample, is_time
from cytorule.numerics.quantiles import of_sorted

RUN = 250  # events that are judged together; their mean rank has a standard error of 0.018
FEWEST_RUNS, MOST_RUNS = 12, 200  # enough to show what is usual, and few enough to read quickly
LEAST_SHIFT = 0.1  # in mean rank: over five standard errors, and about a third of a population's SD
SPREADS = 4.0  # a run must also be this many SDs from the others, so that slow drift is not cut
ALONE = 1.5  # one run by itself must be this many times as far out
MOST_UNSTABLE = 0.4  # beyond this share of a file, nobody can say which part is the sound one


@dataclass(frozen=True)
class Stretches:
    """The start and stop of each unstable stretch, as rows of a file."""

    spans: tuple[tuple[int, int], ...] = ()
    clock: int = 0  # the column of time

    @property
    def events(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def holds(self, start: int, stop: int) -> Mask:
        """Return whether each of these rows lies in a stretch."""
        inside = np.zeros(stop - start, np.bool_)
        for first, last in self.spans:
            inside[max(first - start, 0) : max(last - start, 0)] = True
        return inside


def unstable_stretches(sample: Sample, columns: Sequence[int]) -> Stretches:
    """Return where these channels jump. There are none unless a clock shows the events to be in order."""
    clocks = [j for j, channel in enumerate(sample.channels) if is_time(channel.name)]
    count = min(sample.events // RUN, MOST_RUNS)
    if not clocks or not columns or count < FEWEST_RUNS:
        return Stretches()
    starts = np.linspace(0, sample.events - RUN, count).astype(int).tolist()
    runs = np.stack([sample.rows(start, start + RUN) for start in starts])
    times = runs[:, :, clocks[0]].ravel()
    if not (times[1:] >= times[:-1]).all() or np.count_nonzero(times[1:] > times[:-1]) < FEWEST_RUNS:
        return Stretches()

    values = runs.transpose(2, 0, 1)[list(columns)].reshape(len(columns), -1)  # channels by events
    quartiles = of_sorted(np.sort(np.nan_to_num(values[:, ::25])).T, [0.25, 0.5, 0.75]).astype(values.dtype)
    quarters = (values > quartiles[:, :, None]).sum(axis=0, dtype=np.uint8)
    ranks = quarters.reshape(-1, count, RUN).sum(axis=2, dtype=np.uint16).T / (4 * RUN)
    shifts = np.abs(ranks - of_sorted(np.sort(ranks, axis=0), 0.5))
    needed = np.maximum(LEAST_SHIFT, SPREADS * 1.48 * of_sorted(np.sort(shifts, axis=0), 0.5))
    excess = (shifts / needed).max(axis=1)

    # A stretch takes in the neighbouring runs that are half as far out, and the unread events on either side.
    changes = np.flatnonzero(np.diff(excess > 0.5, prepend=False, append=False)).reshape(-1, 2)
    ends, beginnings = [0, *(start + RUN for start in starts)], [*starts, sample.events]
    spans = [(ends[first], beginnings[last]) for first, last in changes if _is_clear(excess[first:last])]
    found = Stretches(tuple(spans), clocks[0])
    return found if found.events <= MOST_UNSTABLE * sample.events else Stretches()


def _is_clear(excess: Floats) -> bool:
    return bool(excess.max() > ALONE or np.count_nonzero(excess > 1) > 1)
