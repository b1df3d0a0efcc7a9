"""Learn a tube's gates and clusters from the pooled cells of all samples. No label is looked at."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cytorule.arrays import Floats, Ints, Mask, Singles
from cytorule.patients.measurements.clusters import cluster, nearest_centres, standardised
from cytorule.patients.measurements.shares.atlas import Atlas, Clusters
from cytorule.patients.measurements.shares.grid import LEVELS, Grid, Levels, Outline, Side, side_table
from cytorule.patients.measurements.shares.outlines import outlines_of

LINEAGES = 16  # coarse clusters, within which a marker's usual range is measured
CENTRES = 96
# k-means spends its centres on large populations. So the cells that lie farthest from those centres are
# clustered again by themselves, where a subset of 0.1% is one cell in ten.
OUTLYING_SHARE = 0.01
OUTLYING_CENTRES = 32
CELLS_PER_CENTRE = 20  # a small pool gets fewer centres
ROUNDS = 4  # of k-means; more would move centres from small populations to large ones
LEAST_SPREAD = 0.2  # of a channel within the lineages, as a share of its SD over all cells
# A marker is aberrant for a lineage at this many of the lineage's SDs from its median, where a normal
# distribution has 7 cells in 10,000.
ABERRANT_SDS = 3.2
ABERRANT_GATES = 64
FEWEST_ABERRANT_CELLS = 8  # to draw a gate around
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
    lineage_of, spread = _lineages(cells[:, by_name])
    clusters = _clusters(cells, spread[np.argsort(by_name)], by_name)
    outlines: list[Outline] = []
    if "gates" in kinds:
        levels = np.ascontiguousarray(grid.levels(cells)[by_name])
        nearest = clusters.nearest(cells)
        in_clusters = [holds[nearest] for holds in clusters.memberships() > 0]
        outlines = outlines_of(levels, in_clusters + _aberrant_cells(cells[:, by_name], lineage_of))
        outlines += _simple_gates(levels, max(PAIR_GATES // tubes, FEWEST_PAIR_GATES))
    distinct = [
        tuple(side._replace(channel=int(by_name[side.channel])) for side in outline)
        for outline in dict.fromkeys(outlines)
        if outline
    ]
    least_share = 1 / float(np.quantile(events, 0.25))
    return Atlas(grid, side_table(distinct), clusters if "clusters" in kinds else None, least_share)


def _centres(columns: Singles, most: int) -> Floats:
    centres, sizes = cluster(
        columns, int(np.clip(columns.shape[1] // CELLS_PER_CENTRE, 1, most)), rounds=ROUNDS
    )
    return centres[sizes > 0]


def _lineages(cells: Floats) -> tuple[Ints, Floats]:
    """Return each cell's coarse cluster, and each channel's SD within those clusters.

    In units of that SD, a marker that divides the cells counts for more than one that is only noise.
    """
    overall = cells.std(axis=0)
    overall = np.where(overall > 1e-90, overall, 1.0)
    columns = standardised(cells, cells.mean(axis=0), overall)
    centres = _centres(columns, LINEAGES)
    lineage_of = nearest_centres(columns, centres)[1].astype(np.int64)
    within = (columns.T - centres[lineage_of]).std(axis=0)
    return lineage_of, overall * np.maximum(within, LEAST_SPREAD)


def _aberrant_cells(cells: Floats, lineage_of: Ints) -> list[Mask]:
    """Return sets of cells that belong to a lineage in all but one marker, those with the most cells first."""
    found = []
    for lineage in np.unique(lineage_of):
        rows = np.flatnonzero(lineage_of == lineage)
        own = cells[rows]
        # One SD either side, if it were normal.
        low, median, high = np.quantile(own, [0.16, 0.5, 0.84], axis=0)
        for sign, sd in ((1, high - median), (-1, median - low)):
            is_beyond = sign * (own - median) > ABERRANT_SDS * sd
            found += [rows[beyond] for beyond in is_beyond.T[sd > 0] if beyond.sum() >= FEWEST_ABERRANT_CELLS]
    found.sort(key=len, reverse=True)
    return [np.bincount(rows, minlength=len(cells)) > 0 for rows in found[:ABERRANT_GATES]]


def _clusters(cells: Floats, spread: Floats, by_name: Ints) -> Clusters:
    """Return k-means clusters, joined two at a time by Ward's method until two are left."""
    from scipy.cluster.hierarchy import linkage  # slow to import, and applying a model does not need it

    origin = cells.mean(axis=0)
    columns = standardised(cells, origin, spread)[by_name]
    centres = _centres(columns, CENTRES)
    squares, _ = nearest_centres(columns, centres)
    outlying = np.ascontiguousarray(columns[:, squares >= np.quantile(squares, 1 - OUTLYING_SHARE)])
    centres = np.vstack([centres, _centres(outlying, OUTLYING_CENTRES)])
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
