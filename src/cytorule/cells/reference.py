"""What a model remembers of its classes, to tell what a new file holds and whether it resembles them."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, Mask
from cytorule.jit import kernel
from cytorule.numerics import prevalence
from cytorule.numerics.prevalence import Estimate
from cytorule.numerics.roc import roc_curve
from cytorule.qc.channel_health import Limits

LANDMARKS = 40  # points on each channel at which distributions are compared
BINS = 80
TOLERANCE = 0.15  # of cells out of place; a bell-shaped channel that shifts by 0.38 SD comes to this
LEAST_TOLERATED, MOST_TOLERATED = 0.1, 0.5  # however much the classes overlap, or training samples differ
ENOUGH = 30  # cells of a class from which a sample's own rates count
BALANCED, STRICT, SORT = range(3)  # the cuts


class Reference(Struct, frozen=True):
    """The training classes in brief: their held-out scores, and their spread along each channel.

    Cells are counted at three `cuts`: the one that best parts wanted from unwanted cells, a strict one that
    only 0.1% of wanted cells fall under, and the model's cutoff.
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
    limits: Limits | None = None

    def __post_init__(self) -> None:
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
        if wrong := [name for name, shape in shapes.items() if getattr(self, name).shape != shape]:
            raise ValueError(f"the reference's {wrong[0]} have the wrong shape")
        shares = all(
            ((table >= 0) & (table <= 1)).all() for table in (self.rates, self.below, self.tolerances)
        )
        ordered = (np.diff(self.edges) > 0).all() and (self.rates[..., 1] <= self.rates[..., 2]).all()
        counted = self.sizes.min(initial=1) > 0 and self.counts.min(initial=0) >= 0
        if not (shares and ordered and counted and 0 < self.wanted.sum() < classes):
            raise ValueError("the reference holds impossible values")

    @property
    def width(self) -> int:
        return len(self.landmarks)


def reference(
    X: Floats,
    classes: Ints,
    scores: Floats,
    *,
    wanted: Mask,
    cutoff: float,
    samples: Ints | None = None,
    limits: Limits | None = None,
) -> Reference:
    """Summarise scaled, labelled events. `scores` are held-out ones, NaN for events that the rule has seen.

    With several `samples`, limits and tolerances widen to take in the differences between them.
    """
    samples = np.zeros(len(classes), np.int64) if samples is None else samples
    members = [classes == label for label in range(len(wanted))]
    held = np.isfinite(scores)
    cuts = np.array([*_cuts(scores[held], wanted[classes[held]]), cutoff])
    rates = np.array(
        [[_rate(scores[own & held] > cut, samples[own & held]) for own in members] for cut in cuts]
    )
    ends = [np.quantile(scores[own & held], [0.005, 0.995]) for own in members if (own & held).any()]
    low, high = min(np.min(ends), cutoff), max(np.max(ends), cutoff)
    edges = np.linspace(low, max(high, low + 1e-6 * max(1, abs(low))), BINS - 1)
    counts = np.array([histogram(scores[own & held], edges) for own in members])
    landmarks = _landmarks([X[own] for own in members])
    totals, usual = _spreads(X, classes, samples, landmarks, len(wanted))
    sizes = np.bincount(classes, minlength=len(wanted))
    below = (totals / sizes[:, None, None]).round(4)
    # Cells out of place bias the adjusted count by their share over this margin, so overlap tolerates less.
    margin = rates[BALANCED, wanted, 0].min() - rates[BALANCED, ~wanted, 0].max()
    tolerances = np.maximum(TOLERANCE * margin, 1.25 * usual).clip(LEAST_TOLERATED, MOST_TOLERATED).round(4)
    return Reference(wanted, edges, counts, cuts, rates, landmarks, below, sizes, tolerances, limits)


def _cuts(scores: Floats, wanted: Mask) -> tuple[float, float]:
    curve = roc_curve(scores, wanted)
    best = max(1, int(np.argmax(curve.true_positive[:-1] - curve.false_positive[:-1])))
    balanced = max(curve.cutoffs[best - 1 : best + 1].mean(), scores.min())
    strict = min(balanced, np.nextafter(np.quantile(scores[wanted], 0.001, method="lower"), -np.inf))
    reach = min(np.ptp(np.quantile(scores[side], [0.25, 0.75])) for side in (wanted, ~wanted)) / 8
    return _clear_of_ties(balanced, scores, reach), _clear_of_ties(strict, scores, reach)


def _clear_of_ties(cut: float, scores: Floats, reach: float) -> float:
    """Return the middle of a wide gap among the scores within `reach` of the cut, or else the cut.

    Folds give one tied value slightly different scores. A cut among those would count a part of the tie,
    while the saved rule puts all of it on one side.
    """
    near = np.sort(np.append(scores[np.abs(scores - cut) < reach], [cut - reach, cut + reach]))
    widest = int(np.diff(near).argmax())
    return float(near[widest : widest + 2].mean()) if near[widest + 1] - near[widest] > reach / 4 else cut


def _rate(above: Mask, samples: Ints) -> tuple[float, float, float]:
    share, lower, upper = prevalence.rate(int(above.sum()), len(above))
    sizes = np.bincount(samples)
    own = np.bincount(samples, above)[sizes >= ENOUGH] / sizes[sizes >= ENOUGH]
    return share, own.min(initial=lower), own.max(initial=upper)


def _landmarks(classes: list[Floats]) -> Floats:
    """Return quantiles of the classes mixed equally, moved off the values so that rounding cannot matter."""
    pooled = np.concatenate([values[np.linspace(0, len(values) - 1, 2000).astype(int)] for values in classes])
    landmarks = []
    for column in np.sort(pooled.T):
        distinct = np.unique(column)
        between = np.append((distinct[:-1] + distinct[1:]) / 2, distinct[-1] + 0.01 * np.ptp(distinct))
        quantiles = column[(np.linspace(0.005, 0.995, LANDMARKS) * len(column)).astype(int)]
        landmarks.append(between[np.searchsorted(distinct, quantiles)])
    return np.array(landmarks)


def _spreads(X: Floats, classes: Ints, samples: Ints, landmarks: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the counts below landmarks by class, and the largest misfit of a sample to the rest."""
    parts = [[X[(samples == sample) & (classes == k)] for k in range(count)] for sample in np.unique(samples)]
    tallies = np.array([[count_below(values, landmarks) for values in part] for part in parts])
    sizes = np.array([[len(values) for values in part] for part in parts])
    totals, usual = tallies.sum(axis=0), np.zeros(len(landmarks))
    for tally, size in zip(tallies, sizes, strict=True):
        rest = sizes.sum(axis=0) - size
        if size.sum() >= ENOUGH and rest[size > 0].all():
            others = (totals - tally)[rest > 0] / rest[rest > 0, None, None]
            gaps = _misfit(others, tally.sum(axis=0) / size.sum())[1]
            usual = np.maximum(usual, np.abs(gaps).max(axis=1))
    return totals, usual


def count_below(X: Floats, landmarks: Floats) -> Ints:
    """Return the number of events at or below each landmark of each channel."""
    return np.array([np.searchsorted(*pair, "right") for pair in zip(np.sort(X.T), landmarks, strict=True)])


def histogram(scores: Floats, edges: Floats) -> Ints:
    """Return the counts of scores between evenly spaced `edges` and beyond them. NaN is not counted."""
    counts = np.zeros(len(edges) + 1, np.int64)
    _count(scores, edges[0], (len(edges) - 1) / (edges[-1] - edges[0]), counts)
    return counts


@kernel
def _count(scores: Floats, first: float, density: float, counts: Ints) -> None:
    for score in scores:
        place = (score - first) * density + 1
        if place == place:
            counts[int(min(max(place, 0.0), len(counts) - 1.0))] += 1


def _misfit(below: Floats, observed: Floats) -> tuple[Floats, Floats]:
    """Return the closest mixture's class shares, and how far `observed` lies above its cumulative shares."""
    shares = prevalence.closest_mixture(below.reshape(len(below), -1), observed.ravel())
    return shares, observed - np.tensordot(shares, below, 1)


@dataclass(frozen=True)
class Comparison:
    """A file beside the closest mixture of the training classes."""

    shares: Floats  # of the classes in that mixture
    displaced: Floats  # by channel: the largest gap in cumulative share, positive where the file is brighter
    moved: Mask  # by channel: the gap is beyond both the tolerance and chance
    varied: Mask  # by channel: so many cells of that mixture would not all have one value


def compare(known: Reference, below: Floats, events: int) -> Comparison:
    """Compare the shares of `events` that are `below` each landmark with every mixture of the classes."""
    shares, gaps = _misfit(known.below, below)
    displaced = -np.take_along_axis(gaps, np.abs(gaps).argmax(axis=1)[:, None], axis=1)[:, 0]
    chance = 1.63 * math.sqrt(1 / events + (shares**2 / known.sizes).sum())  # Kolmogorov's 99% point
    commonest = np.diff(below - gaps, prepend=0, append=1).max(axis=1)
    varied = events * (1 - commonest) > 10
    return Comparison(shares, displaced, np.abs(displaced) > known.tolerances + chance, varied)


def unwanted(known: Reference, above: Ints, events: int, shares: Floats) -> tuple[Estimate, Estimate | None]:
    """Return the unwanted share of `events` and of those kept, given how many are `above` each cut.

    The balanced cut is the least disturbed by drift. The strict one sees rarer cells, and is used where it
    agrees with the balanced one and has the narrower interval.
    """
    before, strict = (
        prevalence.adjusted_count(above[cut], events, known.rates[cut], known.wanted, shares)
        for cut in (BALANCED, STRICT)
    )
    if (
        before.lower <= strict.share <= before.upper
        and strict.upper - strict.lower < before.upper - before.lower
    ):
        before = strict
    if not above[SORT]:
        return before, None
    purged = ~known.wanted
    return before, prevalence.after_sort(
        before, above[SORT], events, known.rates[SORT, purged], shares[purged]
    )
