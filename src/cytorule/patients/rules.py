"""From a row of features to a score per class, a probability and a call.

A rule has one row of weights for two classes, and otherwise one per class, against all the others.
"""

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, check_shape

USUAL = 2.0  # standard deviations within which a control's feature counts as usual


class Linear(Struct, frozen=True, tag="linear"):
    """A weighted sum of z-scores, (x − centre) · gain."""

    centre: Floats
    gain: Floats
    weights: Floats  # heads by features
    intercepts: Floats

    def __post_init__(self) -> None:
        check_shape("centre", self.centre, -1)
        check_shape("gain", self.gain, len(self.centre))
        check_shape("intercepts", self.intercepts, -1)
        check_shape("weights", self.weights, len(self.intercepts), len(self.centre))

    @property
    def used(self) -> Ints:
        """The features that a score depends on."""
        return np.flatnonzero(self.weights.any(axis=0))

    def contributions(self, X: Floats) -> Floats:
        """Return each feature's part of each score: samples by heads by features."""
        return ((X - self.centre) * self.gain)[:, None, :] * self.weights


class Referenced(Struct, frozen=True, tag="referenced"):
    """A weighted sum of `terms`, which measure a sample against the controls.

    z = (x − centre) · gain is each feature's distance from the controls. r = (z − z B′B) · residual_gain
    is what remains of it after the controls' usual joint variation, B being `basis`.
    """

    centre: Floats
    gain: Floats
    basis: Floats
    residual_gain: Floats
    weights: Floats  # heads by 5 terms by features
    intercepts: Floats

    def __post_init__(self) -> None:
        check_shape("centre", self.centre, -1)
        check_shape("gain", self.gain, len(self.centre))
        check_shape("basis", self.basis, -1, len(self.centre))
        check_shape("residual_gain", self.residual_gain, len(self.centre))
        check_shape("intercepts", self.intercepts, -1)
        check_shape("weights", self.weights, len(self.intercepts), 5, len(self.centre))

    @property
    def used(self) -> Ints:
        """The features that a score depends on."""
        return np.flatnonzero(self.gain)

    def contributions(self, X: Floats) -> Floats:
        """Return each feature's part of each score: samples by heads by features."""
        z = (X - self.centre) * self.gain
        r = (z - (z @ self.basis.T) @ self.basis) * self.residual_gain
        return np.einsum("ntp,htp->nhp", terms(z, r, len(self.used)), self.weights)


def terms(z: Floats, r: Floats, count: int) -> Floats:
    """Return samples by 5 by features: z and r compressed, the excess of each, and the overall distance.

    The last is the logarithm of r's root mean square over the `count` features in use, shared out among
    them in proportion to r².
    """
    out = np.empty((len(z), 5, z.shape[1]))
    for place, values in ((0, z), (2, r)):
        size = np.abs(values)
        out[:, place] = np.copysign(np.log1p(size), values)
        out[:, place + 1] = np.log1p(np.maximum(size - USUAL, 0))
    squares = r * r + 1e-12
    total = squares.sum(axis=1, keepdims=True)
    out[:, 4] = squares * (np.log(total / max(count, 1) + 0.01) / (2 * total))
    return out


Rule = Linear | Referenced


def scores(rule: Rule, X: Floats) -> Floats:
    """Return samples by classes; a high score speaks for its class."""
    heads = rule.contributions(X).sum(axis=2) + rule.intercepts
    return np.hstack([-heads, heads]) if heads.shape[1] == 1 else heads


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Decision(Struct, frozen=True):
    """Probabilities are softmax(slope · scores + offsets) in the training mix of classes, `shares`.

    The call is the class with the greatest probability × cost of missing it. With a `threshold`, the
    positive class is called exactly when its probability reaches that.
    """

    slope: float
    offsets: Floats
    shares: Floats
    priors: Floats  # the mix of classes expected in use
    costs: Floats
    threshold: float | None = None

    def __post_init__(self) -> None:
        check_shape("offsets", self.offsets, -1)
        for name in ("shares", "priors", "costs"):
            check_shape(name, getattr(self, name), len(self.offsets))
            if (getattr(self, name) <= 1e-100).any():
                raise ValueError(f"{name} must be above 0")
        if self.slope <= 0 or not 0 <= (self.threshold or 0) <= 1:
            raise ValueError("the slope must be above 0, and the threshold from 0 to 1")

    def logits(self, scores: Floats, *, in_training_mix: bool = False) -> Floats:
        """Return samples by classes: log probabilities, up to a constant."""
        return (
            self.slope * scores + self.offsets + (0 if in_training_mix else np.log(self.priors / self.shares))
        )

    def probabilities(self, scores: Floats, *, in_training_mix: bool = False) -> Floats:
        """Return samples by classes."""
        return softmax(self.logits(scores, in_training_mix=in_training_mix))

    def calls(self, scores: Floats) -> Ints:
        """Return each sample's class."""
        probabilities = self.probabilities(scores)
        merit = probabilities * self.costs
        if self.threshold is not None:
            merit[:, -1] = np.where(probabilities[:, -1] >= self.threshold, np.inf, -np.inf)
        return merit.argmax(axis=1)

    @property
    def cutoff(self) -> float | None:
        """The positive class's probability from which it is called, where one number says it."""
        if self.threshold is None and len(self.costs) == 2:
            return float(self.costs[0] / self.costs.sum())
        return self.threshold
