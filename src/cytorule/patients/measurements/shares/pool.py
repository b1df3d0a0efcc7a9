"""A fair draw of cells from every sample, which does not depend on the order of files, events or channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.jit import kernel

POOLED_CELLS = 60_000  # for each tube; a subset of 0.2% in half of the samples then has 60


def draw_cells(events: Floats, spread: Floats, count: int) -> Floats:
    """Return up to `count` of a file's scaled events, whose channels have the SDs `spread`."""
    if count == 0 or len(events) <= count:
        return events[:count].copy()
    return events[np.argpartition(_tickets(events, spread), count)[:count]]


def _tickets(events: Floats, spread: Floats) -> Floats:
    """Return a number from 0 to 1 for each event that is as good as random, yet follows from its values alone.

    It is the fifth and later digits of the sum of its standardised values.
    """
    return _fractions(np.ascontiguousarray(events.T), 1e4 / np.where(spread > 1e-90, spread, np.inf))


@kernel
def _fractions(by_channel: Floats, weights: Floats) -> Floats:
    sums = np.zeros(by_channel.shape[1])
    for channel in range(len(by_channel)):
        values, weight = by_channel[channel], weights[channel]
        for event in range(len(sums)):
            sums[event] += weight * values[event]
    for event in range(len(sums)):
        sums[event] -= np.floor(sums[event])
    return sums


@dataclass(frozen=True, eq=False)
class Pool:
    """One tube's drawn cells in a shuffled order, as scaled events by channels, and each one's sample."""

    cells: Floats
    sample_of: Ints

    @classmethod
    def of(cls, draws: Sequence[Floats]) -> Self:
        """Return the pool of each sample's `draw_cells`."""
        cells = np.concatenate(draws)
        sample_of = np.repeat(np.arange(len(draws)), [len(draw) for draw in draws])
        order = np.argsort(_tickets(cells, cells.std(axis=0)), kind="stable")
        return cls(cells[order], sample_of[order])
