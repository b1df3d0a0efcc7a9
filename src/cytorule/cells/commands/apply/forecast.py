"""How the rule should do on a file: the saved training cells are moved as its clusters have, and scored again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats
from cytorule.cells.reference import SavedCells, Scorer
from cytorule.numerics.mixtures.following import follow

# Added to both of a cluster's shares of a class, so that a part too small to measure keeps its weight.
SMALL_PART = 0.01
SHARING_ROUNDS = 12
TYPICAL_EVENTS = 10_000  # of a file. Weights on this scale outweigh the half event that keeps a cluster open.


@dataclass(frozen=True)
class Forecast:
    """The saved cells as they would be in one file."""

    cells: SavedCells
    cutoff: float
    events: int  # that were followed
    class_events: Floats  # by class: the effective number of events on which its moves rest
    moves: Floats  # cells by channels
    scores: Floats  # of the moved cells
    weights: Floats  # the share of its class that each cell stands for in this file
    class_shares: Floats  # rough, from the clusters' shares
    biased: "Forecast | None" = None  # as it was before `without_bias`

    @cached_property
    def change_in_kept(self) -> Floats:
        """By class: the share that is kept here, less the share of the unmoved cells."""
        cells, classes = self.cells, len(self.class_shares)
        gained = self.weights * (self.scores > self.cutoff) - cells.weights * (cells.scores > self.cutoff)
        return np.bincount(cells.classes, gained, classes).astype(float)

    @cached_property
    def mean_move(self) -> Floats:
        """By channel: how far the file's cells have moved on average, in standard deviations within a class."""
        shares = self.weights * self.class_shares[self.cells.classes]
        return shares @ self.moves / self.cells.clusters.unit

    def change(self, cuts: Floats) -> Floats:
        """Return classes by ascending cuts: how much the share of a class that scores above a cut has risen."""
        classes, slots = len(self.class_shares), len(cuts) + 1

        def histograms(scores: Floats, weights: Floats) -> Floats:
            places = self.cells.classes * slots + np.searchsorted(cuts, scores)
            return np.bincount(places, weights, classes * slots).reshape(classes, slots).astype(float)

        lost = histograms(self.cells.scores, self.cells.weights) - histograms(self.scores, self.weights)
        return np.cumsum(lost, axis=1)[:, :-1]


def forecast(
    cells: SavedCells, score: Scorer, cutoff: float, values: Floats, weights: Floats, guess: Floats
) -> Forecast:
    """Follow the clusters among a file's drawn events, each of which stands for `weights` events.

    `guess` has a rough share for each class, or 0 if it was not found. The clusters of such a class take no
    events, since they would settle on another class's tail.
    """
    absent, make_up = guess == 0, _make_up(cells)
    followed = follow(cells.clusters, values, weights, _start(cells, guess))
    moves = cells.memberships @ followed.moves * cells.movable

    # A class is made of clusters too, and leaks more when those next to the other side have grown.
    parts = _parts(followed.shares, make_up)
    class_shares = parts.sum(axis=0)
    growth = (parts / (class_shares + 1e-12) + SMALL_PART) / (make_up + SMALL_PART)
    growth[:, absent] = 1
    today = cells.weights * (cells.memberships @ growth)[np.arange(len(moves)), cells.classes]
    today *= (np.bincount(cells.classes, cells.weights) / np.bincount(cells.classes, today))[cells.classes]

    # A rare class's clusters also take its neighbours' events, which say nothing of it. A class that was not found
    # moves with the others, so its moves rest on their events.
    within = (parts + 1e-12 * make_up) / (class_shares + 1e-12)
    placing = 1 / (within.T**2 @ (1 / (followed.events + 1e-6)))
    class_events = np.where(absent, followed.events.sum(), np.minimum(placing, class_shares * weights.sum()))
    scores = score(cells.values + moves)
    return Forecast(cells, cutoff, len(values), class_events, moves, scores, today, class_shares)


def without_bias(found: Forecast, score: Scorer, guess: Floats) -> Forecast:
    """Take away the moves that are found in the unmoved training cells, mixed in the shares that were found.

    The clusters of a class that has become rare are drawn towards its common neighbour, though nothing moved.
    The shares are the clusters', since the scores undercount a class that has moved, and would overstate the bias.
    """
    cells = found.cells
    weights = cells.weights * found.class_shares[cells.classes] * TYPICAL_EVENTS
    bias = follow(cells.clusters, cells.values, weights, _start(cells, guess)).moves
    moves = found.moves - cells.memberships @ bias * cells.movable
    return replace(found, moves=moves, scores=score(cells.values + moves), biased=found)


def _make_up(cells: SavedCells) -> Floats:
    """Return clusters by classes: the share of each class's training cells in each cluster."""
    make_up: Floats = cells.clusters.members / (cells.clusters.members.sum(axis=0) + 1e-12)
    return make_up


def _start(cells: SavedCells, guess: Floats) -> Floats:
    is_open = guess[cells.clusters.members.argmax(axis=1)] > 0
    return _make_up(cells) @ guess * (is_open if is_open.any() else 1)


def _parts(cluster_shares: Floats, make_up: Floats) -> Floats:
    """Return clusters by classes: the share of the file in each, by EM on the classes' shares (Saerens 2002)."""
    class_shares = np.ones(make_up.shape[1])
    for _ in range(SHARING_ROUNDS):
        ratios = cluster_shares / (make_up @ class_shares + 1e-12)
        parts: Floats = ratios[:, None] * make_up * class_shares
        class_shares = parts.sum(axis=0)
    return parts
