"""Samples whose values suggest that they come from one person, although no subjects were given.

If cross-validation trains on one of a person's samples and tests on another, even noise looks like signal.
"""

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.data.cohort import Roster

FEWEST_FEATURES = 6  # with fewer, samples of different subjects coincide by chance
MOST_SAMPLES = 1000  # that are compared, to bound the time
# A sample's closeness is how many times nearer its nearest neighbour is than both its OUTSIDER-th neighbour and
# the usual nearest neighbour without repeats. A subtype of a disease, or a crowded study, gives only one of those.
# Repeats are suspected if a share of the samples have a closeness: a few clear copies, or many looser ones. In
# ten public cohorts of distinct people, at most a sixth of the samples reached the lower closeness.
SHARE_BY_CLOSENESS = {1.6: 0.2, 1.3: 0.45}
FEWEST_REPEATS = 4  # samples
FEWEST_IN_BATCH = 4  # taking out the mean of a smaller batch would make its samples look alike
OUTSIDER = 8


def likely_repeats(roster: Roster, values: Floats) -> list[tuple[str, str]]:
    """Return pairs of samples with one label that are too alike, the closest first, or none if there are few."""
    values = values[:MOST_SAMPLES]
    varies = np.ptp(values, axis=0) > 1e-9 * np.abs(values).max(axis=0)
    if varies.sum() < FEWEST_FEATURES or len(values) <= OUTSIDER:
        return []
    class_of = np.unique(roster.labels[:MOST_SAMPLES], return_inverse=True)[1]
    batch_of = np.unique((roster.batches or ("",) * len(values))[:MOST_SAMPLES], return_inverse=True)[1]
    batch_of = np.where(np.bincount(batch_of)[batch_of] < FEWEST_IN_BATCH, 0, batch_of + 1)
    z_scores = _z_scores(values[:, varies], class_of, batch_of)

    distances = _distances(z_scores)
    ordered = np.sort(distances, axis=1)
    nearest, to_nearest = distances.argmin(axis=1), ordered[:, 0]
    # A random rotation of the samples keeps the features' correlations, and blends any repeats away.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=distances.shape))[0]
    by_chance = np.median(_distances(rotation @ z_scores).min(axis=1))
    closeness = np.minimum(by_chance, ordered[:, OUTSIDER - 1]) / (to_nearest + 1e-12)
    for least, share in SHARE_BY_CLOSENESS.items():
        rows = np.flatnonzero((closeness > least) & (class_of == class_of[nearest]))
        if len(rows) >= max(FEWEST_REPEATS, share * len(values)):
            return [
                (roster.samples[row], roster.samples[nearest[row]])
                for row in rows[np.argsort(to_nearest[rows])]
            ]
    return []


def _z_scores(values: Floats, class_of: Ints, batch_of: Ints) -> Floats:
    """Return standardised ranks, without what the class and the batch explain. Ranks tame outliers and skew."""
    ordered = np.sort(values, axis=0)
    ranks = np.column_stack(
        [
            np.searchsorted(ordered[:, j], values[:, j], "left")
            + np.searchsorted(ordered[:, j], values[:, j], "right")
            for j in range(values.shape[1])
        ]
    ).astype(np.float64)
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
    groups = np.hstack([np.eye(group_of.max() + 1)[group_of] for group_of in (class_of, batch_of)])
    return np.asarray(ranks - groups @ np.linalg.lstsq(groups, ranks, rcond=None)[0])


def _distances(rows: Floats) -> Floats:
    """Return the distances between rows, with infinity from each to itself."""
    products = rows @ rows.T
    lengths = np.diag(products)
    distances = np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * products, 0))
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances)
