"""Dropping channels."""

import pytest
from cells.gaussian_cells import fit, frame


def test_the_smallest_panel_is_the_channel_that_matters():
    result = fit(frame({"good": 3000, "bad": 3000}, [5, 0]), panel=True)
    assert result.summary()["panel"]["smallest"] == ["CD45"]


@pytest.mark.parametrize(("share", "smallest"), [(0.005, ["CD45"]), (0.02, ["CD45", "CD34"])])
def test_a_channel_stays_if_it_saves_over_one_point_of_yield(share, smallest):
    cells = frame({"good": 4000, "bad": 4000}, [12, 0])
    dim = cells.index < share * 4000  # wanted cells that only CD34 tells from unwanted ones
    cells.loc[dim, "CD45"] -= 12
    cells.loc[dim, "CD34"] += 9
    assert fit(cells, method="logistic").panel.smallest == smallest
