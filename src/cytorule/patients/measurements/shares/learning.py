"""Learn a tube's gates and clusters from the pooled cells of all samples. No label is looked at."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cytorule.arrays import Floats, Ints
from cytorule.patients.measurements.clusters import cluster, standardised
from cytorule.patients.measurements.shares.atlas import Atlas, Clusters
from cytorule.patients.measurements.shares.grid import LEVELS, Grid, Levels, Outline, Side, side_table
from cytorule.patients.measurements.shares.outlines import outlines_of

CENTRES = 128  # enough for a subset of 0.1% of the pooled cells to get its own
CELLS_PER_CENTRE = 40  # a small pool gets fewer centres
ROUNDS = 8  # of k-means; more would move centres from small populations to large ones
# Simple gates have their sides at these quantiles of the pooled cells.
SIDE_QUANTILES = (0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
# The two-marker gates of a whole panel. A random choice of this many describes a sample almost as well as all
# of them, of which 40 channels would have 150,000.
PAIR_GATES = 1200
FEWEST_PAIR_GATES = 200  # for each tube


def learn_atlas(
    cells: Floats, markers: Sequence[str], kinds: Sequence[str], *, events: Sequence[int], tubes: int
) -> Atlas:
    """Return the atlas of one tube.

    Parameters
    ----------
    cells
        The pooled scaled events, by `markers`.
    kinds
        The kinds of feature that were asked for.
    events
        The number of events in each of the tube's files.
    tubes
        How many tubes share the panel's allowance of two-marker gates.
    """
    # Ties and random choices go by the markers' names, so that the order of the channels changes nothing.
    by_name = np.argsort(markers)
    grid = Grid.over(cells)
    clusters = _clusters(cells, by_name)
    outlines: list[Outline] = []
    if "gates" in kinds:
        levels = grid.levels(cells)[by_name]
        nearest = clusters.nearest(cells)
        outlines = outlines_of(levels, [holds[nearest] for holds in clusters.memberships() > 0])
        outlines += _simple_gates(levels, max(PAIR_GATES // tubes, FEWEST_PAIR_GATES))
    distinct = [
        tuple(side._replace(channel=int(by_name[side.channel])) for side in outline)
        for outline in dict.fromkeys(outlines)
        if outline
    ]
    least_share = 1 / float(np.quantile(events, 0.25))
    return Atlas(grid, side_table(distinct), clusters if "clusters" in kinds else None, least_share)


def _clusters(cells: Floats, by_name: Ints) -> Clusters:
    """Return k-means clusters, joined two at a time by Ward's method until two are left."""
    from scipy.cluster.hierarchy import linkage  # slow to import, and applying a model does not need it

    origin, spread = cells.mean(axis=0), cells.std(axis=0)
    spread = np.where(spread > 1e-90, spread, 1.0)
    count = int(np.clip(len(cells) // CELLS_PER_CENTRE, 2, CENTRES))
    centres, sizes = cluster(standardised(cells, origin, spread)[by_name], count, rounds=ROUNDS)
    centres = centres[sizes > 0]
    # Every centre counts alike whatever its size, so that a small, distinct population stays apart for long.
    unions = linkage(centres, "ward")[:-1, :2] if len(centres) > 2 else np.empty((0, 2))
    return Clusters(centres[:, np.argsort(by_name)] * spread + origin, spread, unions.astype(np.int64))


def _simple_gates(levels: Levels, pair_gates: int) -> list[Outline]:
    """Return every gate of one side, and up to `pair_gates` quadrants of two markers."""
    sides = []
    for channel, own in enumerate(levels):
        below = np.cumsum(np.bincount(own, minlength=LEVELS))[:-1] / len(own)  # by level, from level 1
        cuts = {1 + int(np.abs(below - quantile).argmin()) for quantile in SIDE_QUANTILES}
        sides += [Side(channel, level, True) for level in sorted(cuts) if 0 < below[level - 1] < 1]
    pairs = [(first, second) for first, second in combinations(sides, 2) if first.channel != second.channel]
    gates: list[Outline] = [(side,) for side in sides]
    for number in np.sort(np.random.default_rng(0).permutation(4 * len(pairs))[:pair_gates]).tolist():
        (first, second), quadrant = pairs[number // 4], number % 4
        gates.append((first._replace(above=quadrant > 1), second._replace(above=quadrant % 2 == 1)))
    return gates
