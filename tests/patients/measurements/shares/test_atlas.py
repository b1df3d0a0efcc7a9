import numpy as np
import pytest
from msgspec.structs import replace

from cytorule.patients.measurements.shares.grid import LEVELS, Grid, Side, count_gates, inside, side_table
from cytorule.patients.measurements.shares.learning import learn_atlas
from cytorule.patients.measurements.shares.pool import Pool, draw_cells

KINDS = ("gates", "clusters")


def atlas_of(cells, markers="ABCDE", kinds=KINDS):
    return learn_atlas(cells, list(markers), kinds, events=[len(cells)], tubes=1)


@pytest.fixture(scope="module")
def cells():
    """Two large populations, and the first 40 cells, which are like the first but for marker C."""
    values = np.random.default_rng(0).normal(size=(20_000, 5))
    values[1::2, :2] += 5
    values[:80:2, 2] += 5
    return values


@pytest.mark.parametrize("events", [0, 1, 64, 8192, 9001])
def test_counting_by_bits_equals_comparing_the_values(events):
    rng = np.random.default_rng(events)
    grid, values = Grid.over(rng.normal(size=(500, 3))), 2 * rng.normal(size=(events, 3))
    outlines = [
        tuple(Side(rng.integers(3), rng.integers(1, LEVELS), rng.random() < 0.5) for _ in range(sides))
        for sides in rng.integers(1, 5, 40)
    ]
    expected = [
        np.all(
            [(values[:, side.channel] >= grid.value(side)) == side.above for side in outline], axis=0
        ).sum()
        for outline in outlines
    ]
    assert count_gates(grid.levels(values), side_table(outlines)).tolist() == expected


def test_a_rare_subset_with_one_aberrant_marker_gets_a_gate(cells):
    atlas = atlas_of(cells)
    levels, planted = atlas.grid.levels(cells), np.isin(np.arange(len(cells)), range(0, 80, 2))
    held = np.array([inside(levels, outline) for outline in atlas.outlines])
    assert (2 * held[:, planted].sum(axis=1) / (held.sum(axis=1) + 40)).max() > 0.8


def test_the_two_largest_unions_divide_the_cells_and_logits_can_be_undone(cells):
    atlas = atlas_of(cells[:3000], kinds=("clusters",))
    shares = atlas.count(cells) / len(cells)
    assert not atlas.outlines and shares[: len(atlas.clusters.centres)].sum() == pytest.approx(1)
    unjoined = np.setdiff1d(range(len(shares)), atlas.clusters.unions)
    assert shares[unjoined] == pytest.approx([0.5, 0.5], abs=0.01)
    assert atlas.shares(atlas.logits(np.append(shares, 0))).tolist() == pytest.approx([*shares, 0], abs=1e-12)


def test_the_order_of_files_events_and_channels_changes_no_share(cells):
    def shares(files, markers):
        pool = Pool.of([draw_cells(events, events.std(axis=0), 800) for events in files])
        return atlas_of(pool.cells, markers)

    files, order = np.split(cells, 4), [3, 0, 4, 2, 1]
    shuffled = [np.random.default_rng(0).permutation(events)[:, order] for events in reversed(files)]
    assert (
        shares(files, "ABCDE").count(cells).tolist()
        == shares(shuffled, "DAECB").count(cells[:, order]).tolist()
    )


@pytest.mark.parametrize(("column", "value"), [(0, 5), (1, 5), (2, LEVELS), (2, -1)])
def test_a_saved_gate_off_the_grid_is_rejected(cells, column, value):
    atlas = atlas_of(cells[:200])
    sides = atlas.sides.copy()
    sides[0, column] = value
    with pytest.raises(ValueError, match="off the grid"):
        replace(atlas, sides=sides).__post_init__()
