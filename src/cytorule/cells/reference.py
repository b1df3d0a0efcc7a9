"""What a model remembers of its classes, to tell what a new file holds and how the rule will do on it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytorule.arrays import Floats, Ints, Mask, check_shape, require
from cytorule.jit import kernel
from cytorule.numerics.mixtures.following import Clusters, cluster
from cytorule.qc.channel_health import Limits

Scorer = Callable[[Floats], Floats]  # a rule's `score`

LANDMARKS = 40  # values on each channel at which cumulative distributions are recorded
LANDMARK_CELLS = 2_000  # of each class, from which the landmarks are placed
BINS = 160  # of the histogram of scores
OUTLYING = 0.005  # the share of cells at either end that the landmarks and the histogram's range leave out
NUDGE = 1e-6  # of a bin: an edge lies this far above the cutoff, since scores that equal it are not kept
ENOUGH = 30  # cells, from which one training sample's own scores count
SPREAD = (0.025, 0.975)  # the quantiles, over the training samples, between which a class's rate is expected
# Below this separation (yield less leak, at the best cut) the classes form one cloud. A shift from one towards the
# other then looks just like another mixture, so a file that has drifted at all gets no figure.
OVERLAPPING = 0.6

# The saved cells take about 250 kB at most, and rescoring them costs less than reading a small file.
SAVED_CELLS, SAVED_VALUES = 2_000, 40_000
FEWEST_SAVED = 100  # of a class, however many classes there are
RANKED_CELLS = 50_000  # of a class, from which the saved ones are picked


class SavedCells(Struct, frozen=True, dict=True):
    """Some of the training cells, rounded. Those that score most like the other side are saved most densely."""

    values: Floats  # events by channels, compensated and scaled
    classes: Ints
    weights: Floats  # the share of its class that each cell stands for
    scores: Floats  # by the saved rule
    clusters: Clusters  # of all the training cells

    def __post_init__(self) -> None:
        check_shape("the reference's cells", self.values, -1, len(self.clusters.origin))
        for column in (self.classes, self.weights, self.scores):
            check_shape("a column of the reference's cells", column, len(self.values))
        every_class = np.arange(self.clusters.members.shape[1])
        require(np.array_equal(np.unique(self.classes), every_class), "the reference lacks a class's cells")
        require((self.weights > 0).all(), "the reference's cells hold impossible values")

    @cached_property
    def memberships(self) -> Floats:
        """Cells by clusters: the probability that a cell belongs to each."""
        return np.ascontiguousarray(self.clusters.memberships(self.values), np.float64)

    @cached_property
    def movable(self) -> Mask:
        """Which values can move. Those in a pile at the low end, as at the zero of mass cytometry, stay there."""
        movable: Mask = self.values > self.values.min(axis=0)
        return movable

    def typical(self) -> Ints:
        """Return rows that are a fair sample of each class."""
        heaviest = np.array([self.weights[self.classes == c].max() for c in range(self.classes.max() + 1)])
        filled = np.floor(np.cumsum(self.weights / heaviest[self.classes]) + 0.5)
        return np.flatnonzero(np.diff(filled, prepend=0))


class Reference(Struct, frozen=True, omit_defaults=True, dict=True):
    """The training classes in brief. Models of format 1 have `tolerances` in place of `spread` and `cells`."""

    wanted: Mask  # by class
    edges: Floats  # evenly spaced scores
    counts: Ints  # of held-out scores: classes by bins, with an open bin at either end
    landmarks: Floats  # channels by landmarks, scaled
    below: Floats  # classes by channels by landmarks: the share of cells at or below
    sizes: Ints  # the cells of each class behind `below`
    limits: Limits | None = None  # of channel health; None if the raw training events were not measured
    spread: Floats | None = (
        None  # (low, high) by classes by edges: the share above, over the training samples
    )
    cells: SavedCells | None = None
    tolerances: Floats | None = (
        None  # by channel: the largest share of cells out of place that is not flagged
    )

    def __post_init__(self) -> None:
        self._check_shapes()
        tables = [table for table in (self.below, self.spread, self.tolerances) if table is not None]
        are_shares = all(((table >= 0) & (table <= 1)).all() for table in tables)
        ordered = (np.diff(self.edges) > 0).all()
        are_counts = self.sizes.min(initial=1) > 0 and self.counts.min(initial=0) >= 0
        if not (are_shares and ordered and are_counts and 0 < self.wanted.sum() < self.wanted.size):
            raise ValueError("the reference holds impossible values")

    def _check_shapes(self) -> None:
        classes = self.wanted.size
        if self.landmarks.ndim != 2 or not self.landmarks.size or self.edges.size < 2:
            raise ValueError("the reference needs landmarks on each channel and a range of scores")
        shapes = {
            "wanted": (classes,),
            "edges": (self.edges.size,),
            "counts": (classes, self.edges.size + 1),
            "below": (classes, *self.landmarks.shape),
            "sizes": (classes,),
            "spread": (2, classes, self.edges.size),
            "tolerances": (self.width,),
        }
        for name, shape in shapes.items():
            if getattr(self, name) is not None and getattr(self, name).shape != shape:
                raise ValueError(f"the reference's {name} have the wrong shape")
        if self.limits is not None and len(self.limits.floor) != self.width:
            raise ValueError("the reference's limits have the wrong shape")
        if self.cells is None:
            require(self.tolerances is not None, "the reference needs cells or tolerances")
        elif (self.cells.values.shape[1], self.cells.clusters.members.shape[1]) != (self.width, classes):
            raise ValueError("the reference's cells have the wrong shape")

    @property
    def width(self) -> int:
        """The number of channels."""
        return len(self.landmarks)

    @cached_property
    def above(self) -> Floats:
        """Classes by edges: the share of held-out cells that score above."""
        return shares_above(self.counts)

    @property
    def classes_overlap(self) -> bool:
        """Whether no cut parts the wanted from the unwanted cells by OVERLAPPING."""
        wanted, unwanted = (
            np.average(self.above[side], axis=0, weights=self.sizes[side])
            for side in (self.wanted, ~self.wanted)
        )
        return bool((wanted - unwanted).max() < OVERLAPPING)

    def kept(self, cutoff: float) -> Floats:
        """Return the share of each class's held-out cells that score above a cutoff."""
        return np.array([np.interp(cutoff, self.edges, above) for above in self.above])

    def health_limits(self) -> Limits:
        """Return the limits of channel health, or loose ones if none were measured.

        No class had a larger pile than the largest step in its cumulative distribution. Compensation can smear
        a pile of raw values, so half of the events are allowed in any case.
        """
        if self.limits is not None:
            return self.limits
        largest_step = np.diff(self.below, prepend=0, append=1).max(axis=(0, 2))
        pile = np.maximum(largest_step, 0.5)
        return Limits(events=int(self.sizes.min()), floor=pile, ceiling=pile, span=np.zeros(self.width))

    def with_controls(self, values: Floats, classes: Ints, score: Scorer) -> "Reference":
        """Return a reference in which today's control tubes describe their classes, and training the others.

        `values` are the controls' finite events, compensated and scaled, and `classes` their class numbers.
        """
        scores, tubes = score(values), {int(label): classes == label for label in np.unique(classes)}
        counts, below, sizes = self.counts.copy(), self.below.copy(), self.sizes.copy()
        for label, rows in tubes.items():
            counts[label], sizes[label] = histogram(scores[rows], self.edges), rows.sum()
            below[label] = _shares_below(values[rows], self.landmarks)
        updated = replace(self, counts=counts, below=below, sizes=sizes)
        if self.cells is None or self.spread is None:
            return updated
        spread = self.spread.copy()
        spread[:, list(tubes)] = shares_above(counts[list(tubes)])
        old = self.cells
        stay = ~np.isin(old.classes, list(tubes))
        picked = [_picked(values[rows], label, self.wanted, score) for label, rows in tubes.items()]
        picked.append((old.values[stay], old.classes[stay], old.weights[stay]))
        typical = np.intersect1d(old.typical(), np.flatnonzero(stay))
        clusters = cluster(np.vstack([old.values[typical], values]), np.append(old.classes[typical], classes))
        return replace(updated, spread=spread, cells=_saved(picked, clusters, score))


def reference(
    values: Floats,
    classes: Ints,
    scores: Floats,
    *,
    wanted: Mask,
    cutoff: float,
    score: Scorer,
    samples: Ints | None = None,
    limits: Limits | None = None,
) -> Reference:
    """Summarise labelled events.

    Parameters
    ----------
    values
        Events by channels, compensated and scaled.
    classes, samples
        Each event's class and sample, as numbers.
    scores
        Each event's held-out score, or NaN if it has none.
    wanted
        Whether each class is kept.
    cutoff, score
        The score above which the model keeps an event, and the saved rule's way to score events.
    limits
        The limits of channel health that the training files set.
    """
    if samples is None:
        samples = np.zeros(len(classes), np.int64)
    members = [classes == label for label in range(len(wanted))]
    by_class = [values[rows] for rows in members]
    fitted = [score(_spaced(events, RANKED_CELLS)) for events in by_class]
    edges = _edges(fitted, cutoff)
    counts = np.array([histogram(scores[rows], edges) for rows in members])
    spread = [
        _spread(scores[rows], samples[rows], own, edges) for rows, own in zip(members, fitted, strict=True)
    ]
    landmarks = _landmarks(by_class)
    picked = [_picked(events, label, wanted, score) for label, events in enumerate(by_class)]
    return Reference(
        wanted=wanted,
        edges=edges,
        counts=counts,
        landmarks=landmarks,
        below=np.array([_shares_below(events, landmarks) for events in by_class]),
        sizes=np.bincount(classes),
        limits=limits,
        spread=np.stack(spread, axis=1).round(7),
        cells=_saved(picked, cluster(values, classes), score),
    )


def _spaced(values: Floats, most: int) -> Floats:
    """Return at most `most` rows, evenly spaced."""
    return values[:: -(-len(values) // most)]


def _edges(scores_by_class: list[Floats], cutoff: float) -> Floats:
    """Return the edges of a histogram that shows the cutoff and nearly all of each class."""
    ends = [np.quantile(scores, [OUTLYING, 1 - OUTLYING]) for scores in scores_by_class]
    low, high = min(np.min(ends), cutoff), max(np.max(ends), cutoff)
    high = max(high, low + 1e-6 * max(1, abs(low)))  # the bins need a width even if all scores are equal
    # An edge is put at the cutoff, so that the share of a class that is kept can be read exactly.
    step = (high - low) / (BINS - 2)
    edges: Floats = cutoff + step * (np.arange(BINS - 1) - round((cutoff - low) / step) + NUDGE)
    return edges


def _spread(held_out: Floats, samples: Ints, fitted: Floats, edges: Floats) -> Floats:
    """Return how low and how high one class's share above each edge has been.

    Each training sample's held-out scores count. So do the saved rule's own scores of the class, because the
    rules of the cross-validation folds can score on a somewhat different scale.
    """
    by_sample = [histogram(held_out[samples == sample], edges) for sample in np.unique(samples)]
    large = [counts for counts in by_sample if counts.sum() >= ENOUGH]
    own = shares_above(histogram(fitted, edges))
    low, high = np.quantile(shares_above(np.array(large)), SPREAD, axis=0) if large else (own, own)
    return np.array([np.minimum(low, own), np.maximum(high, own)])


def _picked(values: Floats, label: int, wanted: Mask, score: Scorer) -> tuple[Floats, Ints, Floats]:
    """Return the values, class and weight of the cells of one class that are saved.

    The cells are ranked from the one most like the other side. Ranks are cut at the squares of evenly spaced
    numbers, and the middle cell of each piece stands for it. So a tenth of the saved cells come from the first
    hundredth, on which a strict cutoff depends.
    """
    values = _spaced(values, RANKED_CELLS)
    order = np.argsort(score(values) * (1 if wanted[label] else -1), kind="stable")
    in_all = min(SAVED_CELLS, SAVED_VALUES // values.shape[1])
    count = max(FEWEST_SAVED, in_all // (2 * int(np.sum(wanted == wanted[label]))))
    ends = np.unique(np.ceil(len(values) * np.linspace(0, 1, count + 1) ** 2).astype(int))
    rows = order[(ends[:-1] + ends[1:]) // 2]
    return values[rows], np.full(len(rows), label), (np.diff(ends) / len(values)).round(7)


def _saved(picked: list[tuple[Floats, Ints, Floats]], clusters: Clusters, score: Scorer) -> SavedCells:
    """Join the classes' cells, rounded to between a hundredth and a thousandth of each channel's spread."""
    values, classes, weights = (np.concatenate(parts) for parts in zip(*picked, strict=True))
    decimals = 2 - np.floor(np.log10(clusters.unit)).astype(int)
    values = np.column_stack(
        [column.round(places) for column, places in zip(values.T, decimals, strict=True)]
    )
    return SavedCells(values, classes, weights, score(values), clusters)


def _landmarks(classes: list[Floats]) -> Floats:
    """Return channels by landmarks: quantiles of an equal mixture of the classes.

    Each is moved half-way to the next value, so that rounding cannot move a pile of events across it.
    """
    drawn = [values[np.linspace(0, len(values) - 1, LANDMARK_CELLS).astype(int)] for values in classes]
    shares = np.linspace(OUTLYING, 1 - OUTLYING, LANDMARKS)
    landmarks = []
    for column in np.sort(np.concatenate(drawn).T):
        distinct = np.unique(column)
        beyond_last = distinct[-1] + 0.01 * np.ptp(distinct)
        half_way = np.append((distinct[:-1] + distinct[1:]) / 2, beyond_last)
        quantiles = column[(shares * len(column)).astype(int)]
        landmarks.append(half_way[np.searchsorted(distinct, quantiles)])
    return np.array(landmarks)


def _shares_below(values: Floats, landmarks: Floats) -> Floats:
    values = _spaced(values, RANKED_CELLS)
    return (count_below(values, landmarks) / len(values)).round(4)


def count_below(values: Floats, landmarks: Floats) -> Ints:
    """Return the number of events at or below each landmark of each channel."""
    by_channel = zip(np.sort(values.T), landmarks, strict=True)
    return np.array([np.searchsorted(column, marks, "right") for column, marks in by_channel])


def shares_above(counts: Ints | Floats) -> Floats:
    """Return the share above each edge, from one histogram or a row for each of several."""
    above = np.cumsum(counts[..., ::-1], axis=-1, dtype=np.float64)[..., ::-1]
    shares: Floats = above[..., 1:] / np.maximum(above[..., :1], 1e-9)
    return shares


def histogram(scores: Floats, edges: Floats) -> Ints:
    """Return the counts of scores between evenly spaced `edges` and beyond them. NaN is not counted."""
    counts = np.zeros(len(edges) + 1, np.int64)
    _count(scores, edges[0], (len(edges) - 1) / (edges[-1] - edges[0]), counts)
    return counts


@kernel
def _count(scores: Floats, first_edge: float, bins_per_unit: float, counts: Ints) -> None:
    for score in scores:
        place = (score - first_edge) * bins_per_unit + 1
        if not np.isnan(place):
            counts[int(min(max(place, 0.0), len(counts) - 1.0))] += 1
