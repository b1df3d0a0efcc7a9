"""A saved rule for cells, with all that it takes to apply it to a new file."""

import numpy as np
from msgspec import Struct

from cytorule.arrays import Floats, Mask
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.reference import Reference
from cytorule.cells.rules import LinearRule, RiskRule
from cytorule.gating import Population
from cytorule.preprocessing.pipeline import Preprocessing

Rule = LinearRule | RiskRule | GateRule


class Guarantee(Struct, frozen=True, omit_defaults=True):
    """What was asked for, and the bounds that the cutoff achieves, which are at least as good.

    One of `max_leak` (by unwanted class), `min_yield` and `min_purity` is set. `prevalence` is the share of
    unwanted cells before the sort. The target holds with `confidence` in as many training `samples`
    as hold a bounded class, and enough of each that they hold.
    """

    confidence: float
    samples: int
    bounds: dict[str, float]  # by class: the most leak of an unwanted one, the least yield of a wanted one
    max_leak: dict[str, float] | None = None
    min_yield: float | None = None
    min_purity: float | None = None
    prevalence: float | None = None


class CellModel(Struct, frozen=True, tag="cells"):
    """An event is kept when it lies in `parent` and `rule` scores its scaled values strictly above `cutoff`."""

    method: str  # lda, qda, logistic, flexible or gates
    classes: tuple[str, ...]
    keep: tuple[str, ...]
    cutoff: float
    preprocessing: Preprocessing
    rule: Rule
    reference: Reference
    guarantee: Guarantee | None = None
    parent: Population | None = None

    def __post_init__(self) -> None:
        if len(set(self.classes)) < len(self.classes) or not set() < set(self.keep) < set(self.classes):
            raise ValueError("classes must be distinct, and some but not all of them kept")
        if self.rule.width != len(self.preprocessing.channels):
            raise ValueError("the rule and the preprocessing differ in their channels")
        if isinstance(self.rule, RiskRule) and self.rule.likelihoods.shape[1] != len(self.classes):
            raise ValueError("the rule and the model differ in their classes")

    @property
    def wanted(self) -> Mask:
        """Whether each class is kept."""
        return np.isin(self.classes, self.keep)

    def score(self, scaled: Floats) -> Floats:
        """Return a score for each row of scaled values: NaN, which is never kept, if any is not finite."""
        scores = self.rule.score(scaled)
        if not np.isfinite(scaled).all():
            scores[~np.isfinite(scaled).all(axis=1)] = np.nan
        return scores
