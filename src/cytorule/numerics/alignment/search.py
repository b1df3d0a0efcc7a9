"""Climbing to the likeliest drift from a given start, by Fisher scoring with the shares fitted along the way.

Thousands of events fix a population's place far more exactly than it repeats from donor to donor. So each
component counts only as one witness, whose word is as good as populations are seen to keep their places. That gives
a rare population a voice beside a large one, and lets the prior hold back a drift that few of them bear out.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats
from cytorule.numerics.alignment import kernels
from cytorule.numerics.alignment.description import Description
from cytorule.numerics.alignment.mixture import Sharing, pulls, share_out
from cytorule.numerics.alignment.shapes import OFFSET, SHAPES

# Populations are taken to wander by at least this many of their spreads, however well a sample fits.
LEAST_WANDER = 0.2
WITNESSES = 2  # the components that a whole sample is worth, when fits that are far apart are compared

# The prior of each amount, in the order of the shapes. Most days bring a small drift or none, and some a large one
# of a single kind, so it is a Cauchy distribution of the usual size. That alone would allow huge amounts that nearly
# cancel and only bend the scale to fit one donor, so it is multiplied by a normal distribution of the large size.
USUAL_AMOUNTS = np.array([0.1, 0.05, 0.05, 0.05, 0.02])
LARGE_AMOUNTS = np.array([1.0, 0.5, 0.5, 1.0, 0.1])
OPEN_ROUNDS = 2  # the first rounds go without the Cauchy part, whose peak at zero could trap the search

LARGEST_STEPS = np.array([0.4, 0.4, 0.4, 1.0, 0.2])  # beyond these the curvature is no guide
STRIDE = 1.5  # EM's steps fall short where components overlap, and any stride under 2 still converges


@dataclass(frozen=True)
class Ending:
    """A climb ends after so many `rounds`, or when a step moves the cells by less than `settled` spreads."""

    rounds: int
    settled: float


@dataclass(frozen=True)
class Fit:
    """A drift, and the events under it."""

    amounts: Floats  # channels by shapes
    corrected: Floats
    sharing: Sharing
    log_likelihood: float  # per event, as recorded

    @property
    def log_posterior(self) -> float:
        """For choosing among fits. A class that merely looks like another after a large gain is not worth one."""
        log_prior = -np.log1p((self.amounts / USUAL_AMOUNTS) ** 2) - (self.amounts / LARGE_AMOUNTS) ** 2 / 2
        return WITNESSES / LEAST_WANDER**2 * self.log_likelihood + float(log_prior.sum())


class Search:
    """The search under one description. Its events each stand for `counts` events of the sample."""

    def __init__(self, description: Description) -> None:
        self._description = description
        precisions = description.precisions
        self._couplings = np.concatenate([precisions, precisions * description.matrices])
        # Across a component each shape is a level, a tilt and a remaining bend, found by Gauss-Hermite quadrature.
        spreads = description.spreads
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        weights /= weights.sum()
        steps = nodes[:, None, None] * spreads
        at_nodes = description.drifts.at(np.concatenate(description.means + steps))
        heights, slopes = (part.reshape(*steps.shape, SHAPES) for part in at_nodes)
        levels = np.tensordot(weights, heights, 1)
        tilts = np.tensordot(weights * nodes, heights, 1) / spreads[:, :, None]
        self._parts = np.concatenate([levels, tilts])
        bends = heights - levels - tilts * steps[..., None]
        bends *= np.sqrt(np.diagonal(precisions, axis1=1, axis2=2))[:, :, None]
        within = np.concatenate([bends, slopes]) * np.sqrt(np.tile(weights, 2))[:, None, None, None]
        self._within_channels = np.ascontiguousarray(
            within.transpose(1, 2, 3, 0) @ within.transpose(1, 2, 0, 3)
        )

    def fit(self, values: Floats, counts: Floats, amounts: Floats, shares: Floats, rounds: int = 3) -> Fit:
        """Return the events under this drift, after so many `rounds` of improving the shares."""
        description, knots = self._description, self._description.drifts.knots
        today, _ = kernels.follow(knots, description.drifts.shapes, amounts)
        corrected, log_slopes = kernels.mapped(values, today, knots)
        sharing = share_out(description, description.distances(corrected), counts, shares, rounds)
        resting = np.einsum("k,kjs,js->", sharing.shares, description.resting_pulls, amounts)
        log_likelihood = (sharing.log_likelihoods + log_slopes) @ counts / counts.sum() - resting
        return Fit(amounts, corrected, sharing, float(log_likelihood))

    def climb(self, values: Floats, counts: Floats, amounts: Floats, shares: Floats, until: Ending) -> Fit:
        """Return the fit that is reached from these amounts and shares."""
        fit = self.fit(values, counts, amounts, shares, rounds=1)
        for number in range(until.rounds):
            step, distance = self._step(fit, open_minded=number < OPEN_ROUNDS)
            fit = self.fit(values, counts, fit.amounts + step, fit.sharing.shares)
            if number >= OPEN_ROUNDS and distance < until.settled:
                break
        return fit

    def class_shares(self, fit: Fit) -> Floats:
        """Return the share of each class under a fit."""
        shares = np.bincount(self._description.labels, fit.sharing.shares, self._description.classes)
        return np.asarray(shares / shares.sum(), dtype=np.float64)

    def _step(self, fit: Fit, *, open_minded: bool) -> tuple[Floats, float]:
        """Return the next change of the amounts, and how many spreads it moves a typical cell in a channel."""
        description, offsets = self._description, self._parts[0, :, OFFSET]
        pulled, (sizes, near, seen) = pulls(description, fit.corrected, fit.sharing)
        sizes += 1e-12
        voices, excess = kernels.witnessed(
            pulled, description.resting_pulls, sizes, seen, offsets, description.matrices, LEAST_WANDER
        )
        effects = description.drifts.effects(fit.amounts)
        slope = (excess[:, :, None] * effects).sum(axis=1)
        # The expected curvature of the log likelihood. Where levels are concerned, far events count for less.
        within = np.tensordot(voices * sizes, self._within_channels, 1)
        weights = np.concatenate([voices * near, voices * sizes])
        curvature = kernels.curvature(weights, self._parts, self._couplings, within, effects)
        prior = np.broadcast_to(1 / LARGE_AMOUNTS**2, fit.amounts.shape)
        if not open_minded:
            prior = prior + 2 / (USUAL_AMOUNTS**2 + fit.amounts**2)
        step = np.linalg.solve(curvature + np.diag(prior.ravel()), (slope - prior * fit.amounts).ravel())
        distance = np.sqrt(abs(step @ curvature @ step) / (voices @ sizes) / description.channels)
        step = step.reshape(fit.amounts.shape) * (1 if open_minded else STRIDE)
        return step / np.maximum(1, np.abs(step / LARGEST_STEPS).max(axis=1, keepdims=True)), float(distance)
