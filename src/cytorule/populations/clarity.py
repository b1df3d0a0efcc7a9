"""How clearly a sample's populations stand apart, judged without its gates. Unclear samples are checked first.

A sample is gated badly when its cells crowd the edges of populations, whether from weak staining, a drift that
was not undone, or a kind of cell that training lacked. The classifiers' own probabilities show that.
"""

from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.populations.hierarchy import NONE
from cytorule.populations.methods.adaptation import Adapted
from cytorule.populations.methods.gater import Gater


@dataclass(frozen=True)
class Clarity:
    """How clearly a sample's populations stand apart, from 0 to 1.

    Attributes
    ----------
    by_population
        The F1 that each would have within its parent if the probabilities were right. NaN if it has no cells.
    score
        Their mean, times the share of events that are assigned. Each weighs as the square root of its size,
        since a handful of cells gives a noisy F1.
    """

    by_population: Floats
    score: float


def clarity(gater: Gater, values: Floats, adapted: Adapted) -> Clarity:
    """Return the clarity of a sample, given some of its finite, scaled events."""
    hierarchy, (whole, used) = gater.hierarchy, adapted.corrected(values)
    expected = np.full(hierarchy.size, np.nan)

    def choose(index: int, rows: Ints) -> Ints:
        chooser = gater.choosers[index]
        probabilities = chooser.probabilities(hierarchy.choices[index].read(used, rows))
        chosen = probabilities.argmax(axis=1)
        for place in np.unique(chosen):
            own, named = probabilities[:, place], chosen == place
            if chooser.outcomes[place] != NONE:
                expected[chooser.outcomes[place]] = 2 * own[named].sum() / (named.sum() + own.sum())
        return chooser.outcomes[chosen]

    assigned = ~gater.adaptation.is_unlike(whole, adapted)
    sizes = hierarchy.members(assigned, choose).sum(axis=1)
    counted = np.isfinite(expected) & hierarchy.scored
    if not counted.any():
        return Clarity(expected, 0.0)
    return Clarity(
        expected, float(np.average(expected[counted], weights=np.sqrt(sizes[counted])) * assigned.mean())
    )
