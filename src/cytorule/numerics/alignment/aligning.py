"""Finding a sample's drift."""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.numerics.alignment.correction import Correction
from cytorule.numerics.alignment.description import CHUNK, Description, log_densities, nearness
from cytorule.numerics.alignment.drifts import GAIN, OFFSET, SHAPES
from cytorule.numerics.alignment.mixture import Sharing, pulls, share_out, shuffled

FEWEST_EVENTS = 50
MOST_EVENTS = 20_000
FIRST_EVENTS = 800
EVENTS_PER_COMPONENT = 100
WANDER = 0.2
USUAL_AMOUNTS = np.array([0.1, 0.05, 0.05, 0.05, 0.02])
PRIOR_FREEDOM = 1.0
LARGEST_STEPS = np.array([0.4, 0.4, 0.4, 1.0, 0.2])
LARGEST_AMOUNTS = np.array([3.0, 3.0, 3.0, 10.0, 1.0])
FIRST_ROUNDS, LAST_ROUNDS = 10, 15
SETTLED = 0.01


@dataclass(frozen=True)
class Alignment:
    """What `align` found in one sample.

    Attributes
    ----------
    correction
        Puts the sample's values on the training scale.
    class_shares
        The share of each class in the corrected sample, as the description sees it.
    improvement
        The log likelihood that the correction gains, per event.
    unlike_share
        The share of the corrected events that lie beyond the edge of the training events. In training it is 0.001.
    """

    correction: Correction
    class_shares: Floats
    improvement: float
    unlike_share: float


@dataclass(frozen=True)
class _Fit:
    amounts: Floats  # of drift, channels by shapes
    sharing: Sharing
    log_likelihood: float  # per event


def align(description: Description, values: Floats) -> Alignment:
    """Return the alignment of a sample's events, given on the model's scale as events by channels."""
    values = np.asarray(values, dtype=np.float64)
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < FEWEST_EVENTS:
        return Alignment(Correction.none(description.channels), description.class_shares, 0.0, 0.0)
    values = values[shuffled(values)[:MOST_EVENTS]]
    search = _Search(description)
    first = values[:FIRST_EVENTS]
    counts = np.full(len(first), len(values) / len(first))
    still = np.zeros((description.channels, SHAPES))
    fits = [
        search.climb(first, counts, start, description.shares, FIRST_ROUNDS)
        for start in (still, _matched(description, first))
    ]
    fit = max(fits, key=lambda fit: fit.log_likelihood)
    rows, counts = _balanced(description, values, fit)
    fit = search.climb(values[rows], counts, fit.amounts, fit.sharing.shares, LAST_ROUNDS)
    before = search.fit_at(values[rows], counts, still, fit.sharing.shares, rounds=20)
    unlike = fit.sharing.distances.min(axis=1) > description.edge**2
    shares = np.bincount(description.labels, fit.sharing.shares, description.classes)
    return Alignment(
        description.drifts.correction(fit.amounts),
        shares / shares.sum(),
        fit.log_likelihood - before.log_likelihood,
        float(np.average(unlike, weights=counts)),
    )


def _matched(description: Description, values: Floats) -> Floats:
    """Return the gains and offsets that give the training cells the sample's mean and spread in each channel."""
    drifts, shares = description.drifts, description.shares
    spreads = np.linalg.norm(np.linalg.inv(description.whiteners), axis=1)
    points = description.means + np.array([-1.1, 1.1])[:, None, None] * spreads
    points, weights = points.reshape(-1, description.channels), np.tile(shares, 2) / 2 / shares.sum()
    values = np.clip(values, *np.quantile(values, [0.005, 0.995], axis=0))
    mean, spread = values.mean(axis=0), values.std(axis=0)
    best, least = np.zeros((description.channels, SHAPES)), np.full(description.channels, np.inf)
    for gain in np.linspace(-1.5, 1.5, 21):
        amounts = np.zeros_like(best)
        amounts[:, GAIN] = gain
        moved = drifts.correction(amounts).undo(points)
        centre = weights @ moved
        width = np.sqrt(weights @ (moved - centre) ** 2)
        misfit = ((mean - centre) / width) ** 2 + 2 * (spread / width - 1) ** 2
        amounts[:, OFFSET] = 0
        best[misfit < least] = amounts[misfit < least]
        least = np.minimum(least, misfit)
    return best


def _balanced(description: Description, values: Floats, fit: _Fit) -> tuple[Ints, Floats]:
    """Return a few events of each component, however rare, and the number of events that each stands for."""
    corrected = description.drifts.correction(fit.amounts).apply(values)
    nearest = np.concatenate(
        [
            log_densities(description.distances(chunk), description.whiteners).argmax(axis=1)
            for chunk in np.split(corrected, range(CHUNK, len(values), CHUNK))
        ]
    )
    groups = [np.flatnonzero(nearest == k) for k in np.unique(nearest)]
    chosen = [group[:EVENTS_PER_COMPONENT] for group in groups]
    counts = [np.full(len(some), len(group) / len(some)) for some, group in zip(chosen, groups, strict=True)]
    return np.concatenate(chosen), np.concatenate(counts)


class _Search:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.precisions = description.precisions
        roots = np.linalg.inv(description.whiteners)
        matrices = roots.transpose(0, 2, 1) @ roots
        spreads = np.linalg.norm(roots, axis=1)
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        weights /= weights.sum()
        points = description.means + nodes[:, None, None] * spreads
        heights, slopes = (
            part.reshape(*points.shape, SHAPES) for part in description.drifts.at(np.concatenate(points))
        )
        self.levels = np.einsum("q,qkjs->kjs", weights, heights)
        self.tilts = np.einsum("q,qkjs->kjs", weights * nodes, heights) / spreads[:, :, None]
        bends = heights - self.levels - self.tilts * (points - description.means)[..., None]
        bends *= np.sqrt(np.diagonal(self.precisions, axis1=1, axis2=2))[:, :, None]
        own = np.concatenate([bends, slopes]) * np.sqrt(np.tile(weights, 2))[:, None, None, None]
        self.own = own.transpose(1, 2, 3, 0) @ own.transpose(1, 2, 0, 3)
        self.couplings = self.precisions * matrices

    def curvature(self, sizes: Floats, nearnesses: Floats) -> Floats:
        channels = self.description.channels
        total = np.zeros((channels, SHAPES, channels, SHAPES))
        for weights, shapes, matrices in (
            (nearnesses, self.levels, self.precisions),
            (sizes, self.tilts, self.couplings),
        ):
            right = matrices.transpose(1, 0, 2)[..., None] * shapes
            left = (weights[:, None, None] * shapes).transpose(1, 2, 0)
            total += (left @ right.reshape(channels, len(sizes), -1)).reshape(total.shape)
        total[range(channels), :, range(channels)] += np.tensordot(sizes, self.own, 1)
        return total.reshape(channels * SHAPES, -1)

    def fit_at(self, values: Floats, counts: Floats, amounts: Floats, shares: Floats, rounds: int) -> _Fit:
        description = self.description
        correction = description.drifts.correction(amounts)
        distances = description.distances(correction.apply(values))
        sharing = share_out(distances, description.whiteners, counts, shares, rounds)
        logs = sharing.log_likelihoods.copy()
        slopes = np.log(np.diff(correction.training) / np.diff(correction.today))
        for j, knots in enumerate(correction.today):
            logs += slopes[j, np.searchsorted(knots[1:-1], values[:, j])]
        resting = np.einsum("k,kjs,js->", sharing.shares, description.resting_pulls, amounts)
        return _Fit(amounts, sharing, float(np.average(logs, weights=counts) - resting))

    def climb(self, values: Floats, counts: Floats, amounts: Floats, shares: Floats, rounds: int) -> _Fit:
        description = self.description
        for round in range(rounds):
            corrected = description.drifts.correction(amounts).apply(values)
            distances = description.distances(corrected)
            sharing = share_out(distances, description.whiteners, counts, shares, 3 if round else 1)
            shares, sizes = sharing.shares, sharing.members.sum(axis=0)
            voices = 1 / (1 + sizes * WANDER**2)
            excess = pulls(description, corrected, sharing, self.precisions)
            excess -= sizes[:, None, None] * description.resting_pulls
            near = (sharing.members * nearness(distances, description.channels)).sum(axis=0)
            curvature = self.curvature(voices * sizes, voices * near)
            widths = PRIOR_FREEDOM * USUAL_AMOUNTS**2 + amounts**2
            if round < 2:
                widths = widths + (3 * USUAL_AMOUNTS) ** 2
            prior = (PRIOR_FREEDOM + 1) / widths
            slope = np.tensordot(voices, excess, 1) - prior * amounts
            step = np.linalg.solve(curvature + np.diag(prior.ravel()), slope.ravel())
            change = step @ curvature @ step / (voices @ sizes) / description.channels
            step = step.reshape(amounts.shape) * (1.5 if round else 1)
            step /= np.maximum(1, np.abs(step / LARGEST_STEPS).max(axis=1, keepdims=True))
            amounts = np.clip(amounts + step, -LARGEST_AMOUNTS, LARGEST_AMOUNTS)
            if round >= 2 and change < (SETTLED / 3) ** 2:
                break
        return self.fit_at(values, counts, amounts, shares, 3)
