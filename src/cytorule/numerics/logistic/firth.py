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

WORK = 4 * 10**6  # multiplications in one step


@dataclass(frozen=True)
class Penalised:
    """ℓ + ½ ln det J at `theta`, with derivatives that are worked out when asked for."""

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
        p = np.vstack([np.zeros(len(data.y)), data.scores(self.theta)])
        p = np.exp(p - p.max(axis=0))
        p /= p.sum(axis=0)
        weighted = p * data.weights if len(data.weights) else p
        whitened = np.linalg.inv(self.root).reshape(-1, others, size).swapaxes(0, 1) @ data.design
        covariance = np.einsum("aki,bki->abi", whitened, whitened)  # of each event's scores
        pulled = np.einsum("abi,bi->ai", covariance, p[1:])
        lengths = np.tile((pulled * p[1:]).sum(axis=0), (others + 1, 1))  # |u_g|²
        lengths[1:] += np.einsum("aai->ai", covariance) - 2 * pulled
        push = 0.5 * weighted * (lengths - (p * lengths).sum(axis=0))
        bend = _curvature(whitened, p, weighted) if is_small(data) else np.eye(len(self.theta))
        return self.score + (push[1:] @ data.design.T).ravel(), self.root @ bend @ self.root.T


def is_small(data: Likelihood) -> bool:
    """Say whether the penalty's exact curvature can be afforded."""
    return len(data.y) * data.classes * math.prod(data.shape) ** 3 <= WORK


def _curvature(whitened: Floats, p: Floats, weighted: Floats) -> Floats:
    """Return I − ½ tr(J″) + ½ tr(J′J′), where J′ and J″ sum the third and fourth cumulants of u."""
    u = np.concatenate([np.zeros_like(whitened[:1]), whitened])  # classes by parameters by events
    u -= np.einsum("gi,gki->ki", p, u)
    products = np.einsum("gki,hki->ghi", u, u)
    lengths = np.einsum("ggi->gi", products)
    fourth = (lengths - (p * lengths).sum(axis=0))[:, None] * u - 2 * np.einsum(
        "ghi,hki->gki", products * p, u
    )
    flat, heavy, fourth = (np.hstack(list(table)) for table in (u, weighted[:, None] * u, fourth))
    thirds = sum(part @ part for part in ((heavy * row) @ flat.T for row in flat))
    return np.eye(len(flat)) + 0.5 * (thirds - heavy @ fourth.T)


def maximise(
    data: Likelihood, theta: Floats, free: Floats | None = None, tolerance: float = 1e-10
) -> Penalised:
    """Return the penalised maximum, moving from `theta` only along the columns of `free`.

    Under separation the penalty bends as much as the likelihood, and not always downwards. Newton's steps
    therefore use the size of each curvature, whatever its sign. Large data get at most 25 steps of Fisher
    scoring instead, after which the objective is all but flat.
    """
    free = np.eye(len(theta)) if free is None else free
    point = Penalised.at(data, theta)
    for _ in range(0 if point.value == -math.inf else 200 if is_small(data) else 25):
        gradient, curvature = point.derivatives
        axes = free @ np.linalg.inv(np.linalg.qr(point.root.T @ free, mode="r"))
        bends, turns = np.linalg.eigh(axes.T @ curvature @ axes)
        slopes = gradient @ axes @ turns
        step = axes @ turns @ (slopes / (np.abs(bends) + min(0.05, 0.1 * np.linalg.norm(slopes)) + 1e-12))
        trials = (Penalised.at(data, point.theta + step / 2**halvings) for halvings in range(20))
        better = next((trial for trial in trials if trial.value >= point.value - tolerance), point)
        if better is point or gradient @ step < tolerance:
            return better
        point = better
    return point


def profile_limit(best: Penalised, contrast: Floats, goal: float) -> float:
    """Return the value of `contrast @ theta` at which the signed root of the profile deviance is `goal`.

    A goal of −1.96 gives the lower 95% limit. The penalty keeps the full information matrix.
    """
    free = np.linalg.qr(contrast[:, None], mode="complete")[0][:, 1:]
    outward, goal = math.copysign(1, goal) * contrast, abs(goal)
    point, inside, outside = best, 0.0, math.inf
    reach = goal * float(np.linalg.norm(np.linalg.solve(best.root, contrast))) / 2
    while inside < 0.9999 * outside:
        path = np.linalg.solve(point.root.T, np.linalg.solve(point.root, outward))
        start = point.theta + path * (reach - outward @ (point.theta - best.theta)) / (outward @ path)
        trial = maximise(best.data, start, free, tolerance=1e-5)
        root = math.sqrt(max(0.0, 2 * (best.value - trial.value)))
        inside, outside = (reach, outside) if root < goal else (inside, reach)
        guess = math.inf
        if 0 < root < math.inf:
            point = trial
            fall = -float(trial.derivatives[0] @ outward / (outward @ outward))
            guess = reach + (goal - root) * root / fall if fall > 0 else guess
        if abs(guess - reach) < 1e-3 * reach:
            reach = guess
            break
        reach = guess if inside < guess < min(outside, 3 * reach) else min(3 * reach, (inside + outside) / 2)
    return float(contrast @ best.theta + reach * np.sign(outward @ contrast))
