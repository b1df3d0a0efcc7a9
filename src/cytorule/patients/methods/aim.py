"""What the calls are for: a stated prevalence, the costs of errors, or a sensitivity to reach."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.names import index_of
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.patients.labels import Labels
from cytorule.wording import percent


@dataclass(frozen=True)
class Aim:
    """With nothing stated, the calls make the fewest errors in the training mix of classes."""

    prevalence: float | None = None  # of the positive class
    costs: Mapping[str, float] = field(default_factory=dict)  # of missing a sample of each class; 1 if absent
    min_sensitivity: float | None = None

    @property
    def stated(self) -> bool:
        """Whether the user stated any aim. If so, the share of wrong calls in this study cannot judge them."""
        return self.prevalence is not None or bool(self.costs) or self.min_sensitivity is not None

    def cost_of(self, classes: tuple[str, ...]) -> Floats:
        """Return the cost of missing each class."""
        costs = np.ones(len(classes))
        for name, cost in self.costs.items():
            costs[index_of(name, classes, "label", parameter="costs")] = cost
        return costs

    def check(self, labels: Labels) -> None:
        """Refuse an aim that makes no sense, or that this many subjects cannot support."""
        # The bounds of 1e-50 and 1e50 keep products of these numbers within what a model file can hold.
        for name, share in (("prevalence", self.prevalence), ("min_sensitivity", self.min_sensitivity)):
            if share is not None and not 1e-50 < share < 1:
                message = f"{option(name)} is {share}, and must lie between 0 and 1."
                raise CytoruleError(message, code="invalid_option", parameter=name)
        if not all(1e-50 < cost < 1e50 for cost in self.cost_of(labels.classes)):
            message = f"Costs must lie between 1e-50 and 1e50; found {dict(self.costs)}."
            raise CytoruleError(message, code="invalid_option", parameter="costs")
        if self.min_sensitivity is None:
            return
        if self.costs:
            raise CytoruleError(
                f"{option('costs')} and {option('min_sensitivity')} both set the cutoff. Give one of them.",
                code="conflicting_options",
                parameter="min_sensitivity",
            )
        # A cutoff at the lowest of n cases catches n / (n + 1) of new ones, and no cutoff can promise more.
        cases = int(labels.subject_counts()[-1])
        needed = math.ceil(self.min_sensitivity / (1 - self.min_sensitivity) - 1e-9)
        if cases < needed:
            raise CytoruleError(
                f"A sensitivity of {percent(self.min_sensitivity)} needs at least {needed} "
                f"{labels.classes[-1]} subjects to set the cutoff, and there are {cases}. They support up to "
                f"{math.floor(100 * cases / (cases + 1))}%. Ask for that, or add subjects.",
                code="too_few_subjects",
                parameter="min_sensitivity",
            )
