"""Rough new sides for the search to try, found on coarse two-channel histograms of the events still kept."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.numerics.gate_search import kernels
from cytorule.numerics.gate_search.batch import Batch
from cytorule.numerics.gate_search.sides import Sides

BINS = 16  # along each channel of a histogram
MOST_CUTS = 3  # sides in one proposal: enough to enclose a population
LEADING_CHANNELS = 8  # only the best channels are paired with every other one, which keeps wide panels quick
STEEPNESS = 4.0  # of a new side, in margin per standard deviation: soft enough for the fit to move it

# A side may face in any of eight directions, or their opposites. Along each direction the histogram is divided
# into strips one bin wide, and STRIPS (directions x bins of the histogram) says which strip a bin lies in.
_ANGLES = np.array([0, 4, 1, 2, 3, 5, 6, 7]) * np.pi / 8  # the two upright directions come first
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(12)
_BIN_CENTRES = np.indices((BINS, BINS)).reshape(2, -1) - (BINS - 1) / 2
STRIPS = np.floor(DIRECTIONS @ _BIN_CENTRES + BINS).astype(np.int64)


@dataclass(frozen=True)
class _Candidate:
    """The best cuts on one pair of channels. Arrays have an entry per cut, as `kernels.best_cuts` fills them."""

    pair: Ints
    gains: Floats
    directions: Floats
    signs: Floats
    strips: Floats


def propose(batch: Batch, sides: Sides, count: int, *, upright: bool) -> list[Sides]:
    """Return sides to add to `sides`, for the `count` most promising pairs of channels and the best single one.

    If `upright`, each side depends on one channel.
    """
    histograms = _Histograms(batch, sides, upright)
    channels = np.arange(len(batch.Z))
    singles = histograms.ranked(np.column_stack([channels, channels]), STRIPS[:1], LEADING_CHANNELS)
    leading = [single.pair[0] for single in singles]
    pairs = np.column_stack(np.triu_indices(len(channels), 1))
    strips = STRIPS[:2] if upright else STRIPS
    doubles = histograms.ranked(pairs[np.isin(pairs, leading).any(axis=1)], strips, count)
    return [histograms.sides_of(candidate) for candidate in [*doubles, singles[0]] if candidate.gains[0] > 0]


class _Histograms:
    """A batch's events in bins, each weighted by what rejecting it would do to the loss."""

    def __init__(self, batch: Batch, sides: Sides, upright: bool) -> None:
        self.batch = batch
        self.upright = upright
        self.has_sides = len(sides) > 0

        # The probability that the present sides keep each event, as in `kernels._loss`.
        if self.has_sides:
            margins = sides.margins(batch.Z).clip(-30, 30)  # beyond which the probability is 0 or 1 anyway
            kept = 1 / (1 + np.sqrt(np.exp(-2 * margins).sum(axis=0)))
        else:
            kept = np.full(len(batch.stakes), 0.5)

        # How fast the loss falls as an event is pushed outwards, and roughly its curvature. The 1.1 in place of
        # 1 leaves some curvature to events that are surely kept, so that cutting through them is not free.
        right = np.where(batch.stakes > 0, kept, 1 - kept)
        self.slopes = -batch.stakes * np.sqrt(right) * (1 - right)
        self.curvatures = np.abs(batch.stakes) * np.sqrt(right) * kept * (1.1 - kept)

        # The inner bins span the middle 98% of the events that may still be kept, as a plot would after the
        # gates before it. The outer bin at each end takes the rest.
        may_be_kept = kept >= min(0.2, kept.mean() / 2)
        ordered = np.sort(batch.Z[:, may_be_kept])
        tail = ordered.shape[1] // 100
        low, high = ordered[:, tail], ordered[:, -1 - tail]
        self.middle = (low + high) / 2
        self.width = np.maximum(high - low, 1e-3) / (BINS - 2)
        positions = (batch.Z - self.middle[:, None]) / self.width[:, None] + BINS / 2
        self.bins = np.clip(positions, 0, BINS - 1).astype(np.int64)

    def ranked(self, pairs: Ints, strips: Ints, count: int) -> list[_Candidate]:
        """Return the `count` pairs of channels whose cuts gain most, the best first."""
        cuts = np.zeros((len(pairs), MOST_CUTS, 4))
        least_curvature = 2 * self.batch.typical_stake  # so that cutting off one or two events gains little
        kernels.best_cuts(self.bins, pairs, self.slopes, self.curvatures, strips, least_curvature, cuts)
        order = np.argsort(-cuts[:, :, kernels.GAIN].sum(axis=1), kind="stable")
        return [_Candidate(pairs[number], *cuts[number].T) for number in order[:count]]

    def sides_of(self, candidate: _Candidate) -> Sides:
        """Return the first cut as a side, with each later one that gains a tenth as much and pays its fees."""
        first_gain = candidate.gains[0]
        chosen = candidate.gains >= min(first_gain, max(first_gain / 10, 2 * self.batch.fee))
        weights = DIRECTIONS[candidate.directions[chosen].astype(int)] / self.width[candidate.pair]
        intercepts = BINS - candidate.strips[chosen] - weights @ self.middle[candidate.pair]
        lines = np.column_stack([weights, intercepts])
        lines *= (candidate.signs[chosen] * STEEPNESS / np.hypot(*weights.T))[:, None]
        if self.has_sides:
            lines[:, 2] += 0.5  # start a little outside the cut, so as not to undo what the other sides keep
        sides = Sides(np.tile(candidate.pair, (len(lines), 1)), lines)
        if self.upright:
            for side in range(len(sides)):
                sides = sides.upright(side)
        return sides
