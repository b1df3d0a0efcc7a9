"""The saved decision of a cell model: the cutoff on the rule's score, and what it guarantees.

It is kept apart from the rule so that it can be set again, by `cutoff.decide`, without fitting again.
"""

from msgspec import Struct


class Guarantee(Struct, frozen=True, omit_defaults=True):
    """The target that was asked for, and the bounds that the cutoff achieves, which are at least as good.

    Exactly one of `max_leak`, `min_yield` and `min_purity` is set.

    Attributes
    ----------
    confidence
        The probability that the target holds for further cells of the same samples.
    samples
        The number of samples in which it holds. A sample with too few cells for the target is not counted.
    bounds
        By class: the largest leak of an unwanted class, or the smallest yield of a wanted one.
    max_leak
        By unwanted class.
    prevalence
        The share of unwanted cells before the sort, at which `min_purity` holds.
    cells
        By class, the number of cells whose scores set the cutoff. Models of format 1 did not record it.
    """

    confidence: float
    samples: int
    bounds: dict[str, float]
    max_leak: dict[str, float] | None = None
    min_yield: float | None = None
    min_purity: float | None = None
    prevalence: float | None = None
    cells: dict[str, int] | None = None


class Decision(Struct, frozen=True):
    """A cell is kept if it scores strictly above `cutoff`. `guarantee` is None if none was asked for."""

    cutoff: float
    guarantee: Guarantee | None = None
