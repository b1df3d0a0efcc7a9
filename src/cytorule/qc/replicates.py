"""Replicates that were not declared as one subject.

If cross-validation puts one replicate in training and another in the test fold, even noise looks like signal.
"""

from dataclasses import replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.cohort import Roster
from cytorule.findings import Finding
from cytorule.wording import joined

GAP = 2.5  # every other sample must be this many times farther from a sample than its replicates are
MOST_REPLICATES = 7  # of one sample
FEWEST_FEATURES = 6  # with fewer, samples of different subjects coincide by chance
LEAST_SHARE = 0.2  # of the samples must have replicates before any are joined


def with_replicates_joined(roster: Roster, values: Floats) -> tuple[Roster, tuple[Finding, ...]]:
    """Return the roster with each group of nearly equal samples made one subject, and a warning if any was.

    Nothing changes if subjects were given, or if only a few samples are nearly equal.
    """
    if roster.has_subjects or values.shape[1] < FEWEST_FEATURES:
        return roster, ()
    group_of = np.arange(len(values))  # a group is known by its first row
    for label in set(roster.labels):
        rows = np.flatnonzero(np.array(roster.labels) == label)
        group_of[rows] = rows[_groups(values[rows])]
    sizes = np.bincount(group_of)
    groups = np.flatnonzero(sizes > 1)
    replicated = int(sizes[groups].sum())
    if len(groups) < 2 or replicated < LEAST_SHARE * len(values):
        return roster, ()
    example = joined(roster.samples[row] for row in np.flatnonzero(group_of == groups[0]))
    message = (
        f"{replicated} samples are near copies of one another, such as {example}. Each such group was taken for "
        "one subject, so that it is not tested against itself. Add a 'subject' column to say who gave each sample."
    )
    subjects = tuple(roster.samples[first_row] for first_row in group_of)
    return replace(roster, subjects=subjects), (Finding("undeclared_replicates", "warning", message),)


def _groups(values: Floats) -> Ints:
    """Return for each row the first row of its group: the neighbours that a wide gap parts from the rest."""
    # The small terms keep a constant feature, and the distance between exact copies, clear of rounding error.
    spread = values.std(axis=0) + 1e-9 * np.abs(values).max(axis=0) + 1e-300
    z = (values - values.mean(axis=0)) / spread
    squared_lengths = (z * z).sum(axis=1)
    most_replicates = min(MOST_REPLICATES, len(z) // 2 - 1)
    group_of = np.arange(len(z))
    for row in range(len(z)):
        squared_distances = squared_lengths + squared_lengths[row] - 2 * z @ z[row] + 1e-6
        nearest = np.argsort(squared_distances)[: most_replicates + 2]  # with the row itself and one outsider
        to_neighbours = squared_distances[nearest[1:]]
        before_gap = np.flatnonzero(to_neighbours[1:] > GAP**2 * to_neighbours[:-1])
        if len(before_gap):
            replicates = before_gap[-1] + 1
            merged = np.isin(group_of, group_of[nearest[: 1 + replicates]])
            group_of[merged] = group_of[merged].min()
    return group_of
