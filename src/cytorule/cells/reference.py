"""What a model remembers of its classes, to tell what a new file holds and whether it resembles them."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import kernel
from cytorule.numerics import prevalence
from cytorule.numerics.prevalence import LOWER, SHARE, UPPER, Rate
from cytorule.numerics.roc import roc_curve
from cytorule.qc.channel_health import Limits

LANDMARKS = 40  # values on each channel at which cumulative distributions are compared
LANDMARK_CELLS = 2_000  # of each class, from which the landmarks are placed
BINS = 80  # of the histogram of scores
OUTLYING = 0.005  # the share of cells at either end that the landmarks and the histogram's range leave out

# The share of a file's cells that may be out of place on a channel. A bell-shaped peak that shifts by 0.38 SD
# comes to TOLERANCE. It shrinks where the classes overlap and grows where the training samples differ.
TOLERANCE = 0.15
LEAST_TOLERATED, MOST_TOLERATED = 0.1, 0.5
SAMPLE_ALLOWANCE = 1.25  # times the share out of place in the oddest training sample
ENOUGH = 30  # cells, from which one training sample's own rates and distributions count
STRICT_LOSS = 0.001  # the share of wanted cells that fall under the strict cut

BALANCED, STRICT, SORT = range(3)  # the places in `Reference.cuts`


class Reference(Struct, frozen=True):
    """The training classes in brief: their held-out scores, and their distributions along each channel.

    Cells are counted above three `cuts` of the score. The balanced cut best separates wanted from unwanted
    cells, the strict cut has almost all wanted cells above it, and the sort's cut is the model's cutoff.
    """

    wanted: Mask  # by class
    edges: Floats  # evenly spaced scores
    counts: Ints  # classes by bins, with an open bin at either end
    cuts: Floats
    rates: Floats  # cuts by classes by (share above the cut, lower limit, upper limit)
    landmarks: Floats  # channels by landmarks, scaled
    below: Floats  # classes by channels by landmarks: the share of cells at or below
    sizes: Ints  # the cells of each class behind `below`
    tolerances: Floats  # by channel: the largest share of cells out of place that is not flagged
    limits: Limits | None = None  # of channel health; None if the raw training events were not measured

    def __post_init__(self) -> None:
        self._check_shapes()
        tables = self.rates, self.below, self.tolerances
        are_shares = all(((table >= 0) & (table <= 1)).all() for table in tables)
        ordered = (np.diff(self.edges) > 0).all() and (self.rates[..., LOWER] <= self.rates[..., UPPER]).all()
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
            "cuts": (3,),
            "rates": (3, classes, 3),
            "below": (classes, *self.landmarks.shape),
            "sizes": (classes,),
            "tolerances": (self.width,),
        }
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"the reference's {name} have the wrong shape")
        if self.limits is not None and len(self.limits.floor) != self.width:
            raise ValueError("the reference's limits have the wrong shape")

    @property
    def width(self) -> int:
        """The number of channels."""
        return len(self.landmarks)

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


def reference(
    values: Floats,
    classes: Ints,
    scores: Floats,
    *,
    wanted: Mask,
    cutoff: float,
    score: Callable[[Floats], Floats] | None = None,
    samples: Ints | None = None,
    limits: Limits | None = None,
) -> Reference:
    """Summarise labelled events.

    Parameters
    ----------
    values
        Events by channels, compensated and scaled.
    classes, samples
        Each event's class and sample, as numbers. With several samples, the limits of the rates and the
        tolerances widen to take in the differences between them.
    scores
        Each event's held-out score, or NaN if it has none.
    wanted
        Whether each class is kept.
    cutoff
        The score above which the model keeps an event.
    limits
        The limits of channel health that the training files set.
    """
    if samples is None:
        samples = np.zeros(len(classes), np.int64)
    members = [classes == label for label in range(len(wanted))]
    has_score = np.isfinite(scores)
    scored = [member & has_score for member in members]

    balanced, strict = _cuts(scores[has_score], wanted[classes[has_score]])
    cuts = np.array([balanced, strict, cutoff])
    rates = np.array([[_rate(scores[rows] > cut, samples[rows]) for rows in scored] for cut in cuts])
    edges = _edges([scores[rows] for rows in scored if rows.any()], cutoff)
    counts = np.array([histogram(scores[rows], edges) for rows in scored])

    landmarks = _landmarks([values[rows] for rows in members])
    counts_below, cells = _count_by_sample(values, members, samples, landmarks)
    sizes = cells.sum(axis=0)
    below = (counts_below.sum(axis=0) / sizes[:, None, None]).round(4)

    # Cells that are out of place bias the adjusted count by their share divided by this separation.
    separation = rates[BALANCED, wanted, SHARE].min() - rates[BALANCED, ~wanted, SHARE].max()
    tolerances = np.maximum(TOLERANCE * separation, SAMPLE_ALLOWANCE * _oddest_sample(counts_below, cells))
    tolerances = tolerances.clip(LEAST_TOLERATED, MOST_TOLERATED).round(4)
    return Reference(wanted, edges, counts, cuts, rates, landmarks, below, sizes, tolerances, limits)


def _cuts(scores: Floats, wanted: Mask) -> tuple[float, float]:
    """Return the balanced cut, which maximises yield minus leak, and the strict cut."""
    curve = roc_curve(scores, wanted)
    best = max(1, int(np.argmax(curve.true_positive[:-1] - curve.false_positive[:-1])))
    balanced = max(curve.cutoffs[best - 1 : best + 1].mean(), scores.min())
    lowest_wanted = np.quantile(scores[wanted], STRICT_LOSS, method="lower")
    strict = min(balanced, np.nextafter(lowest_wanted, -np.inf))
    # A cut may move by an eighth of the smaller interquartile range, which hardly changes its rates.
    reach = min(np.ptp(np.quantile(scores[side], [0.25, 0.75])) for side in (wanted, ~wanted)) / 8
    return _clear_of_ties(balanced, scores, reach), _clear_of_ties(strict, scores, reach)


def _clear_of_ties(cut: float, scores: Floats, reach: float) -> float:
    """Return the middle of a wide gap among the scores within `reach` of the cut, or else the cut.

    Events with equal values get slightly different scores in different cross-validation folds. A cut among
    those scores would count a part of such events, whereas the saved rule puts them all on one side.
    """
    near = np.sort(np.append(scores[np.abs(scores - cut) < reach], [cut - reach, cut + reach]))
    gaps = np.diff(near)
    widest = int(gaps.argmax())
    if gaps[widest] > reach / 4:
        return float(near[widest : widest + 2].mean())
    return cut


def _rate(above: Mask, samples: Ints) -> Rate:
    """Return the share of cells above a cut, with limits that also take in each sample's own share."""
    pooled = prevalence.rate(int(above.sum()), len(above))
    sizes = np.bincount(samples)
    large = sizes >= ENOUGH
    by_sample = np.bincount(samples, above)[large] / sizes[large]
    return Rate(pooled.share, by_sample.min(initial=pooled.lower), by_sample.max(initial=pooled.upper))


def _edges(scores_by_class: list[Floats], cutoff: float) -> Floats:
    """Return the edges of a histogram that shows the cutoff and nearly all of each class."""
    ends = [np.quantile(scores, [OUTLYING, 1 - OUTLYING]) for scores in scores_by_class]
    low, high = min(np.min(ends), cutoff), max(np.max(ends), cutoff)
    high = max(high, low + 1e-6 * max(1, abs(low)))  # the bins need a width even if all scores are equal
    return np.linspace(low, high, BINS - 1)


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


def _count_by_sample(
    values: Floats, members: list[Mask], samples: Ints, landmarks: Floats
) -> tuple[Ints, Ints]:
    """Return `count_below` for each sample and class, and the cells (samples by classes) that it counted."""
    counts, cells = [], []
    for sample in np.unique(samples):
        by_class = [values[(samples == sample) & member] for member in members]
        counts.append([count_below(events, landmarks) for events in by_class])
        cells.append([len(events) for events in by_class])
    return np.array(counts), np.array(cells)


def _oddest_sample(counts_below: Ints, cells: Ints) -> Floats:
    """Return by channel the largest share of a sample's cells that are out of place beside the other samples."""
    all_counts, all_cells = counts_below.sum(axis=0), cells.sum(axis=0)
    largest = np.zeros(counts_below.shape[2])
    for own_counts, own_cells in zip(counts_below, cells, strict=True):
        other_cells = all_cells - own_cells
        others_have_its_classes = other_cells[own_cells > 0].all()
        if own_cells.sum() >= ENOUGH and others_have_its_classes:
            present = other_cells > 0
            others = (all_counts - own_counts)[present] / other_cells[present, None, None]
            _, gaps = fit_mixture(others, own_counts.sum(axis=0) / own_cells.sum())
            largest = np.maximum(largest, np.abs(gaps).max(axis=1))
    return largest


def fit_mixture(below: Floats, observed: Floats) -> tuple[Floats, Floats]:
    """Return the class shares of the closest mixture, and how far `observed` exceeds that mixture.

    `below` is as in `Reference`. `observed` and the excess are cumulative shares, channels by landmarks.
    """
    shares = prevalence.closest_mixture(below.reshape(len(below), -1), observed.ravel())
    return shares, observed - np.tensordot(shares, below, 1)


def count_below(values: Floats, landmarks: Floats) -> Ints:
    """Return the number of events at or below each landmark of each channel."""
    by_channel = zip(np.sort(values.T), landmarks, strict=True)
    return np.array([np.searchsorted(column, marks, "right") for column, marks in by_channel])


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
