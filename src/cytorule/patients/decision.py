"""From a rule's scores to probabilities and calls. A decision can be set again without refitting the rule."""

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Ints, check_shape


def softmax(logits: Floats) -> Floats:
    """Return probabilities that add up to 1 in each row. This spares `predict` the import of SciPy."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Decision(Struct, frozen=True):
    """Probabilities are softmax(slope · scores + offsets), moved from the training mix to the mix in use.

    The call is the class with the greatest probability × cost of missing it. With a `threshold`, the
    positive class is called exactly when its probability reaches that.
    """

    slope: float
    offsets: Floats  # by class, as are the next three
    shares: Floats  # the mix of classes in training
    priors: Floats  # the mix of classes expected in use
    costs: Floats
    threshold: float | None = None

    def __post_init__(self) -> None:
        check_shape("offsets", self.offsets, -1)
        for name, values in (("shares", self.shares), ("priors", self.priors), ("costs", self.costs)):
            check_shape(name, values, len(self.offsets))
            if (values <= 1e-100).any():
                raise ValueError(f"{name} must be above 0")
        if self.slope <= 0:
            raise ValueError("the slope must be above 0")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError("the threshold must be from 0 to 1")

    def logits(self, scores: Floats, *, in_training_mix: bool = False) -> Floats:
        """Return samples by classes: log probabilities, up to a constant."""
        logits = self.slope * scores + self.offsets
        if in_training_mix:
            return logits
        return logits + np.log(self.priors / self.shares)

    def probabilities(self, scores: Floats, *, in_training_mix: bool = False) -> Floats:
        """Return samples by classes."""
        return softmax(self.logits(scores, in_training_mix=in_training_mix))

    def calls(self, scores: Floats) -> Ints:
        """Return the index of the class that each sample is called."""
        probabilities = self.probabilities(scores)
        cost_of_missing = probabilities * self.costs
        if self.threshold is not None:
            # The positive class either beats every other class, or is out of the running.
            cost_of_missing[:, -1] = np.where(probabilities[:, -1] >= self.threshold, np.inf, -np.inf)
        return cost_of_missing.argmax(axis=1)

    @property
    def cutoff(self) -> float | None:
        """The probability from which the positive class is called, or None if no one number decides it."""
        if self.threshold is None and len(self.costs) == 2:
            return float(self.costs[0] / self.costs.sum())
        return self.threshold
