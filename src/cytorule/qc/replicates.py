"""Replicates that were not declared as one subject. Parted by a split, they make even noise look like signal."""

from dataclasses import replace

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.cohort import Roster
from cytorule.wording import joined

GAP = 2.5  # how many times farther everyone else must be
MOST_TWINS = 7  # of one sample
FEWEST_FEATURES = 6  # with fewer, strangers coincide by chance
LEAST_SHARE = 0.2  # of the samples


def with_twins_joined(roster: Roster, values: Floats) -> tuple[Roster, tuple[str, ...]]:
    """Where no subjects were given and many samples all but coincide, make each such group one subject."""
    if roster.subjects != roster.samples or values.shape[1] < FEWEST_FEATURES:
        return roster, ()
    owners = np.arange(len(values))
    for label in set(roster.labels):
        rows = np.flatnonzero(np.array(roster.labels) == label)
        owners[rows] = rows[_groups(values[rows])]
    sizes = np.bincount(owners)
    twinned = int(sizes[sizes > 1].sum())
    if np.count_nonzero(sizes > 1) < 2 or twinned < LEAST_SHARE * len(values):
        return roster, ()
    first = joined(roster.samples[row] for row in np.flatnonzero(owners == np.argmax(sizes > 1)))
    note = (
        f"{twinned} samples are near copies of one another, such as {first}. Each such group was taken for one "
        "subject, lest it be tested against itself. Add a 'subject' column to say who gave each sample."
    )
    return replace(roster, subjects=tuple(roster.samples[owner] for owner in owners)), (note,)


def _groups(values: Floats) -> Ints:
    """Return for each row the first row of its group."""
    z = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9 * np.abs(values).max(axis=0) + 1e-300)
    lengths, owners = (z * z).sum(axis=1), np.arange(len(z))
    for row in range(len(z)):
        squares = lengths + lengths[row] - 2 * z @ z[row] + 1e-6
        nearest = np.argsort(squares)[: min(MOST_TWINS, len(z) // 2 - 1) + 2]
        gaps = np.flatnonzero(squares[nearest[2:]] > GAP**2 * squares[nearest[1:-1]])
        if len(gaps):
            group = np.isin(owners, owners[nearest[: gaps[-1] + 2]])
            owners[group] = owners[group].min()
    return owners
