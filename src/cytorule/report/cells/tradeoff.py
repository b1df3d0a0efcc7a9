"""Yield and leak as the cutoff moves, from the held-out scores of a cell rule."""

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.cells.commands.fit.result import CellFit
from cytorule.numerics.roc import roc_curve

ROUND_LEAKS = (0.1, 0.01, 0.001)


class Tradeoff:
    """A fit's held-out scores, from which the plots read what any cutoff would keep.

    Attributes
    ----------
    scores, tested
        For each class, its sorted scores and their number.
    least_leak
        The smallest leak that these cells can measure: one cell of the largest unwanted class.
    cutoffs
        Enough cutoffs, from low to high, to draw the ROC curve. The saved one is among them.
    """

    def __init__(self, fit: CellFit):
        held_out = fit.held_out
        self.fit = fit
        self.wanted = fit.model.wanted
        self.scores = [
            np.sort(held_out.scores[held_out.labels == label]) for label in range(len(self.wanted))
        ]
        self.tested = np.array([len(scores) for scores in self.scores])
        self.least_leak = max(1e-6, 1 / self.tested[~self.wanted].max())
        curve = roc_curve(held_out.scores, self.wanted[held_out.labels]).thinned()
        self.cutoffs = np.unique(np.append(curve.cutoffs, fit.model.cutoff))

    def kept(self, cutoffs: Floats) -> Ints:
        """Return the numbers of cells kept, classes by cutoffs."""
        return np.array([len(scores) - np.searchsorted(scores, cutoffs, "right") for scores in self.scores])

    def shares(self, cutoffs: Floats) -> Floats:
        """Return the shares of cells kept, classes by cutoffs."""
        return self.kept(cutoffs) / self.tested[:, None]

    def pooled(self, shares: Floats, classes: Mask) -> Floats:
        """Return the mean of the marked classes' shares, weighted by their numbers in the files."""
        return np.average(shares[classes], axis=0, weights=self.fit.totals.sum(axis=0)[classes])

    def yields_and_leaks(self, cutoffs: Floats) -> tuple[Floats, Floats]:
        """Return the pooled yield and the pooled leak at each cutoff."""
        shares = self.shares(cutoffs)
        return self.pooled(shares, self.wanted), self.pooled(shares, ~self.wanted)

    def cutoffs_by_leak(self) -> dict[float, float]:
        """Return the cutoffs for round leaks, as far as there are cells to measure them."""
        _, leaks = self.yields_and_leaks(self.cutoffs)
        measurable = [leak for leak in ROUND_LEAKS if leak >= self.least_leak]
        return {leak: float(self.cutoffs[np.argmax(leaks <= leak)]) for leak in measurable}
