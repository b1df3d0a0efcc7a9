"""Saturated events in the discriminants."""

import pytest
from cells.gaussian_cells import fit, frame


@pytest.mark.parametrize(("piled", "left_out"), [(140, 140), (300, 0)])
def test_saturated_events_are_left_out_of_the_discriminant_unless_many(piled, left_out):
    cells = frame({"good": 2000, "bad": 2000}, [3, 0])
    cells.loc[: piled - 1, "CD34"] = 9.0
    result = fit(cells)
    assert result.learnt.fitted.saturated == left_out
    assert len(result.held_out.scores) == len(cells)
    assert (abs(result.model.rule.weights[1]) < 0.15) == bool(left_out)
