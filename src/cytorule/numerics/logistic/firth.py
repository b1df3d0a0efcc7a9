"""Firth's (1993) penalised likelihood, which has a finite maximum even when the classes are separated.

Below, u_g is the gradient of an event's log probability of class g, in units that make the information J the
identity, and E is the mean over classes, by their probabilities for that event.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytorule.arrays import Floats
from cytorule.numerics.logistic.likelihood import Likelihood

# The exact curvature of the penalty is used if it takes no more multiplications than this, some milliseconds.
MOST_MULTIPLICATIONS = 4 * 10**6
MOST_NEWTON_STEPS = 200
MOST_SCORING_STEPS = 25
MOST_HALVINGS = 20  # of one step


@dataclass(frozen=True)
class Penalised:
    """The log likelihood ℓ plus the penalty ½ ln det J, at `theta`, with derivatives on demand."""

    data: Likelihood
    theta: Floats
    value: float  # minus infinity where J is singular
    score: Floats  # the gradient of ℓ alone
    root: Floats  # J = root @ root.T

    @classmethod
    def at(cls, data: Likelihood, theta: Floats) -> "Penalised":
        plain = data.at(theta)
        try:
            root = np.linalg.cholesky(plain.information).astype(np.float64)
        except np.linalg.LinAlgError:
            return cls(data, theta, -math.inf, plain.gradient, np.eye(len(theta)))
        return cls(data, theta, plain.value + float(np.log(root.diagonal()).sum()), plain.gradient, root)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient, to which each event adds ½ E[u |u|²], and minus the second derivatives."""
        data, (others, size) = self.data, self.data.shape
        scores = np.vstack([np.zeros(len(data.y)), data.scores(self.theta)])
        p = np.exp(scores - scores.max(axis=0))  # probabilities, classes by events
        p /= p.sum(axis=0)
        weighted = p * data.weights if len(data.weights) else p
        # The gradient of each class's score in those units: classes but the first, by parameters, by events.
        whitened = np.linalg.inv(self.root).reshape(-1, others, size).swapaxes(0, 1) @ data.design
        covariance = np.einsum("aki,bki->abi", whitened, whitened)  # of each event's scores
        # u_g is that gradient less its mean E, so |u_g|² = |mean|² + |gradient|² − 2 gradient · mean.
        with_mean = np.einsum("abi,bi->ai", covariance, p[1:])
        lengths = np.tile((with_mean * p[1:]).sum(axis=0), (others + 1, 1))
        lengths[1:] += np.einsum("aai->ai", covariance) - 2 * with_mean
        penalty_residuals = 0.5 * weighted * (lengths - (p * lengths).sum(axis=0))
        gradient = self.score + (penalty_residuals[1:] @ data.design.T).ravel()
        # Without the penalty's curvature this is the identity, which makes a Newton step one of Fisher scoring.
        bend = _curvature(whitened, p, weighted) if is_small(data) else np.eye(len(self.theta))
        return gradient, self.root @ bend @ self.root.T


def is_small(data: Likelihood) -> bool:
    """Say whether the penalty's exact curvature can be afforded."""
    return len(data.y) * data.classes * math.prod(data.shape) ** 3 <= MOST_MULTIPLICATIONS


def _curvature(whitened: Floats, p: Floats, weighted: Floats) -> Floats:
    """Return I − ½ tr(J″) + ½ tr(J′J′), where J′ and J″ sum the third and fourth cumulants of u."""
    u = np.concatenate([np.zeros_like(whitened[:1]), whitened])  # classes by parameters by events
    u -= np.einsum("gi,gki->ki", p, u)
    products = np.einsum("gki,hki->ghi", u, u)
    lengths = np.einsum("ggi->gi", products)
    excess_lengths = lengths - (p * lengths).sum(axis=0)
    fourth = excess_lengths[:, None] * u - 2 * np.einsum("ghi,hki->gki", products * p, u)
    # With the classes laid side by side, a sum over classes and events is a matrix product.
    flat, flat_weighted, fourth = (np.hstack(list(table)) for table in (u, weighted[:, None] * u, fourth))
    third_cumulants = ((flat_weighted * row) @ flat.T for row in flat)  # J′ for each parameter
    thirds = sum(cumulant @ cumulant for cumulant in third_cumulants)
    return np.eye(len(flat)) + 0.5 * (thirds - flat_weighted @ fourth.T)


def maximise(
    data: Likelihood, theta: Floats, free: Floats | None = None, tolerance: float = 1e-10
) -> Penalised:
    """Return the penalised maximum, moving from `theta` only along the columns of `free`.

    Under separation the penalty eigenvalues as much as the likelihood, and not always downwards. Newton's steps
    therefore use the size of each curvature, whatever its sign. Large data get a few steps of Fisher
    scoring instead, after which the objective is all but flat.
    """
    free = np.eye(len(theta)) if free is None else free
    point = Penalised.at(data, theta)
    if point.value == -math.inf:
        return point
    for _ in range(MOST_NEWTON_STEPS if is_small(data) else MOST_SCORING_STEPS):
        gradient, curvature = point.derivatives
        # Directions that span `free`, and in which the information is the identity.
        axes = free @ np.linalg.inv(np.linalg.qr(point.root.T @ free, mode="r"))
        eigenvalues, eigenvectors = np.linalg.eigh(axes.T @ curvature @ axes)
        slopes = gradient @ axes @ eigenvectors
        damping = min(0.05, 0.1 * np.linalg.norm(slopes))  # bounds the step where the objective is flat
        step = axes @ eigenvectors @ (slopes / (np.abs(eigenvalues) + damping + 1e-12))
        trials = (Penalised.at(data, point.theta + step / 2**halvings) for halvings in range(MOST_HALVINGS))
        better = next((trial for trial in trials if trial.value >= point.value - tolerance), point)
        if better is point or gradient @ step < tolerance:
            return better
        point = better
    return point


def profile_limit(best: Penalised, contrast: Floats, goal: float) -> float:
    """Return the value of `contrast @ theta` at which the signed root of the profile deviance is `goal`.

    A goal of −1.96 gives the lower 95% limit. The penalty keeps the full information matrix.

    The search is over `reach`, the distance from the estimate. It takes Newton steps, but bisects where one would
    leave the bracket from `inside` (known to be within the limit) to `outside`.
    """
    # The directions that leave the contrast unchanged.
    free = np.linalg.qr(contrast[:, None], mode="complete")[0][:, 1:]
    outward, goal = math.copysign(1, goal) * contrast, abs(goal)
    point, inside, outside = best, 0.0, math.inf
    standard_error = float(np.linalg.norm(np.linalg.solve(best.root, contrast)))
    reach = goal * standard_error / 2  # half way to Wald's limit
    while inside < 0.9999 * outside:
        # Start the refit where a quadratic log likelihood would have its maximum for this reach.
        path = np.linalg.solve(point.root.T, np.linalg.solve(point.root, outward))
        start = point.theta + path * (reach - outward @ (point.theta - best.theta)) / (outward @ path)
        trial = maximise(best.data, start, free, tolerance=1e-5)
        root = math.sqrt(max(0.0, 2 * (best.value - trial.value)))
        if root < goal:
            inside = reach
        else:
            outside = reach
        guess = math.inf
        if 0 < root < math.inf:
            point = trial
            fall = -float(trial.derivatives[0] @ outward / (outward @ outward))
            if fall > 0:  # the root's derivative is fall / root
                guess = reach + (goal - root) * root / fall
        if abs(guess - reach) < 1e-3 * reach:
            reach = guess
            break
        farthest = 3 * reach  # beyond which the refit would have a poor start
        reach = guess if inside < guess < min(outside, farthest) else min(farthest, (inside + outside) / 2)
    return float(contrast @ best.theta + reach * np.sign(outward @ contrast))
