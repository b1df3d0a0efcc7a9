"""Whether something other than the cells, such as the day that a sample was run, gives its label away.

Each covariate is tested by itself. The statistic is R² of a linear regression of the class indicators on the
covariate, and its p-value comes from shuffling the labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Ints

# A study tests about five covariates, so at this level about one clean study in twenty gets a warning.
SIGNIFICANCE = 0.01
# In a large study, a covariate that is too weak to explain a classifier's accuracy is still significant.
LEAST_EXPLAINED = 0.1
SHUFFLES = 499  # which gives p-values down to 0.002, well under SIGNIFICANCE
ROUNDING = 1e-12  # so that a shuffle that ties with the real labels counts as a tie


@dataclass(frozen=True, eq=False)
class Covariate:
    """Something known of each sample, as orthonormal columns for a regression (samples by columns)."""

    name: str
    basis: Floats


@dataclass(frozen=True)
class Confounder:
    """The share of the label's variance that one covariate explains, and its permutation p-value."""

    name: str
    explained: float
    p: float

    @property
    def serious(self) -> bool:
        """Whether a classifier could owe its accuracy to this covariate."""
        return self.p <= SIGNIFICANCE and self.explained >= LEAST_EXPLAINED


def categorical(name: str, values: Sequence[str]) -> Covariate | None:
    """Return the covariate that groups equal values, or None if all are the same or all differ."""
    if not 1 < len(set(values)) < len(values):
        return None
    members = np.array(values)[:, None] == np.unique(values)
    return Covariate(name, members / np.sqrt(members.sum(axis=0)))


def ranked(name: str, amounts: Floats) -> Covariate | None:
    """Return the covariate of the amounts' ranks, or None if they do not vary. NaN takes the middle rank."""
    known = np.isfinite(amounts)
    ordered = np.sort(amounts[known])
    smaller = np.searchsorted(ordered, amounts, "left")
    larger = len(ordered) - np.searchsorted(ordered, amounts, "right")
    centred_ranks = np.where(known, smaller - larger, 0)
    if not centred_ranks.any():
        return None
    return Covariate(name, (centred_ranks / np.linalg.norm(centred_ranks))[:, None])


def measure_confounding(covariates: Sequence[Covariate], labels: Ints, shuffled: Ints) -> list[Confounder]:
    """Return how well each covariate predicts the labels.

    Parameters
    ----------
    labels
        Each sample's class, as a number.
    shuffled
        Shuffles by samples: the labels after each shuffle, which must keep a subject's samples together.
    """
    labellings = np.vstack([labels, shuffled])
    found = []
    for covariate in covariates:
        explained = _explained(covariate.basis, labellings)
        p = np.mean(explained >= explained[0] - ROUNDING)
        found.append(Confounder(covariate.name, float(explained[0]), float(p)))
    return found


def _explained(basis: Floats, labellings: Ints) -> Floats:
    """Return R² of the class indicators on the columns of `basis`, for each row of `labellings`."""
    explained, total = np.zeros(len(labellings)), np.zeros(len(labellings))
    for label in np.unique(labellings[0]):
        members = labellings == label
        centred = members - members.mean(axis=1, keepdims=True)
        explained += ((centred @ basis) ** 2).sum(axis=1)
        total += (centred**2).sum(axis=1)
    return explained / total
