"""A small draw of a file's events that depends neither on their order nor on how the file is divided."""

import threading

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.cells.reference import Reference, shares_above
from cytorule.jit import kernel

# From each third of the way between the two sides' scores, so that a rare class is drawn as well as a common one.
PER_BAND = 700
BANDS = 3
NO_LIMIT = np.iinfo(np.int64).max


class Draw:
    """Each event gets a ticket by hashing its values, and each band of scores keeps its lowest tickets."""

    def __init__(self, reference: Reference):
        sides = (
            reference.counts[~reference.wanted].sum(axis=0),
            reference.counts[reference.wanted].sum(axis=0),
        )
        medians = reference.edges[np.abs(shares_above(np.array(sides)) - 0.5).argmin(axis=1)]
        self._low, self._high = np.linspace(medians.min(), medians.max(), BANDS + 1)[1:-1]
        self._lock = threading.Lock()
        self._totals = np.zeros(BANDS, np.int64)
        self._highest = np.full(BANDS, NO_LIMIT)  # no higher ticket can still be drawn
        self._tickets = [np.empty(0, np.int64)] * BANDS
        self._values = [np.empty((0, reference.width))] * BANDS

    def add(self, scaled: Floats, scores: Floats) -> None:
        """Take in a block, from any thread. Events whose score is NaN are left out."""
        bits = np.ascontiguousarray(scaled).view(np.uint64)
        rows, bands, tickets, totals = _entrants(bits, scores, self._low, self._high, self._highest.copy())
        with self._lock:
            self._totals += totals
            for band in np.flatnonzero(np.bincount(bands)).tolist():
                own = np.flatnonzero(bands == band)
                self._merge(band, scaled, rows[own], tickets[own])

    def _merge(self, band: int, scaled: Floats, rows: Ints, tickets: Ints) -> None:
        if len(rows) > PER_BAND:
            lowest = np.argpartition(tickets, PER_BAND)[:PER_BAND]
            rows, tickets = rows[lowest], tickets[lowest]
        tickets = np.append(self._tickets[band], tickets)
        lowest = np.argsort(tickets)[:PER_BAND]
        self._tickets[band] = tickets[lowest]
        self._values[band] = np.concatenate([self._values[band], scaled.take(rows, axis=0)]).take(
            lowest, axis=0
        )
        if len(lowest) == PER_BAND:
            self._highest[band] = tickets[lowest[-1]]

    def events(self) -> tuple[Floats, Floats]:
        """Return the drawn events' scaled values, and how many of the file's events each stands for."""
        drawn = np.array([len(values) for values in self._values])
        return np.concatenate(self._values), np.repeat(self._totals / np.maximum(drawn, 1), drawn)


@kernel
def _entrants(
    bits: np.ndarray, scores: Floats, low: float, high: float, highest: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the row, band and ticket of each event whose ticket is low enough, and the size of each band."""
    rows, bands, tickets = np.empty((3, len(scores)), np.int64)
    totals, found = np.zeros(len(highest), np.int64), 0
    odd = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / the golden ratio; multiplying by it mixes bits
    half = np.uint64(32)
    for i in range(len(scores)):
        if np.isnan(scores[i]):
            continue
        band = int(scores[i] > low) + int(scores[i] > high)
        totals[band] += 1
        mixed = np.uint64(0)
        for j in range(bits.shape[1]):
            mixed = mixed * odd + (bits[i, j] ^ (bits[i, j] >> half))
        mixed *= odd
        ticket = np.int64(((mixed ^ (mixed >> half)) * odd) >> np.uint64(1))
        if ticket <= highest[band]:
            rows[found], bands[found], tickets[found] = i, band, ticket
            found += 1
    return rows[:found], bands[:found], tickets[:found], totals
