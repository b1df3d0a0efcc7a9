"""What is known of a study's samples apart from their cells and labels: batches and covariates.

Either can differ between the classes and move the cells too. So scores are compared, and labels shuffled, only
between samples that are alike in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytorule.arrays import Floats, Ints, Mask
from cytorule.data.cohort import Covariate, Roster
from cytorule.data.roles import role_of

# A column such as the site or the day divides the batches further, as long as they still hold this many samples
# on average. Smaller groups would leave few cases and controls to compare.
FEWEST_PER_BATCH = 5
# A covariate with more values than this also gets its square, since cases may be both the youngest and the oldest.
MOST_VALUES_FOR_A_LINE = 4
FURTHEST_SD = 3.0  # a covariate is clipped here, so that one mistyped age cannot set the slope


@dataclass(frozen=True, eq=False)
class Design:
    """A study's batches and covariates, as numbers.

    Attributes
    ----------
    batch_of
        Each sample's batch, from 0. A study without batches is one batch.
    covariates
        Samples by terms, each term with a mean of 0.
    batch_columns, covariate_columns
        The headings that these came from.
    """

    batch_of: Ints
    covariates: Floats
    batch_columns: tuple[str, ...] = ()
    covariate_columns: tuple[str, ...] = ()

    @classmethod
    def plain(cls, samples: int) -> Self:
        """Return the design of a study with no batches and no covariates."""
        return cls(np.zeros(samples, np.int64), np.empty((samples, 0)))

    @classmethod
    def of(cls, roster: Roster) -> Self:
        batch_of, batch_columns = _batches(roster)
        terms = {heading: _terms(roster.covariates[heading]) for heading in sorted(roster.covariates)}
        varying = tuple(heading for heading, own in terms.items() if own.size)
        covariates = np.hstack([np.empty((len(batch_of), 0)), *terms.values()])
        return cls(batch_of, covariates, batch_columns, varying)

    def take(self, rows: Ints) -> Self:
        return replace(self, batch_of=self.batch_of[rows], covariates=self.covariates[rows])

    def without_covariates(self) -> Self:
        return replace(self, covariates=self.covariates[:, :0], covariate_columns=())

    def terms(self) -> Floats:
        """Return samples by terms for a regression: an indicator of each batch, and then the covariates."""
        return np.hstack([indicators(self.batch_of), self.covariates])


def indicators(group_of: Ints) -> Floats:
    """Return samples by the groups that occur, with 1 where the sample is in the group."""
    return np.asarray(group_of[:, None] == np.unique(group_of), dtype=np.float64)


def numbered(*columns: Sequence[object] | Ints | Mask) -> Ints:
    """Return a number from 0 for each distinct combination of the columns' values, in order of first appearance."""
    numbers: dict[tuple[object, ...], int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in zip(*columns, strict=True)], np.int64)


def _batches(roster: Roster) -> tuple[Ints, tuple[str, ...]]:
    """Return each sample's batch, and the columns that tell the batches apart."""
    batch_of = numbered(roster.batches or [""] * len(roster.samples))
    if roster.batches == ():
        return batch_of, ()
    batch_of = _lone_subjects_pooled(batch_of, roster.subject_numbers())
    columns = ["batch"] if batch_of.any() else []
    others = {
        heading: values
        for heading, values in roster.technical_covariates.items()
        if role_of(heading) != "event count"
    }
    for heading in sorted(others, key=lambda heading: (len(set(others[heading])), heading)):
        divided = numbered(batch_of, others[heading])
        if batch_of.max() < divided.max() < len(divided) // FEWEST_PER_BATCH:
            batch_of = divided
            columns.append(heading)
    return batch_of, tuple(columns)


def _lone_subjects_pooled(batch_of: Ints, subject_of: Ints) -> Ints:
    """Make one batch of all those that hold a single subject, whose effects are part of the subjects' own."""
    subjects_in = np.bincount(np.unique([batch_of, subject_of], axis=1)[0])
    return numbered(np.where(subjects_in[batch_of] > 1, batch_of, -1))


def _terms(covariate: Covariate) -> Floats:
    """Return samples by terms. A missing value is taken as the average of the others."""
    known = np.array([value is not None for value in covariate])
    values = np.array([value for value in covariate if value is not None])
    distinct = np.unique(values)
    if len(distinct) < 2:
        return np.empty((len(covariate), 0))
    if values.dtype.kind == "U":
        own = indicators(numbered(values))[:, 1:]
    else:
        z_scores = np.clip((values - values.mean()) / values.std(), -FURTHEST_SD, FURTHEST_SD)
        own = z_scores[:, None] ** ([1, 2] if len(distinct) > MOST_VALUES_FOR_A_LINE else [1])
    terms = np.zeros((len(covariate), own.shape[1]))
    terms[known] = own - own.mean(axis=0)
    return terms
