"""Which labelled cells can give a rule."""

import numpy as np
import pytest
from cells.gaussian_cells import fit, frame

import cytorule
from cytorule import CytoruleError


def test_one_class_the_same_file_twice_and_a_tiny_class_are_refused():
    cells = frame({"good": 50}, [0])
    with pytest.raises(CytoruleError, match="two or more classes"):
        fit(cells)
    with pytest.raises(CytoruleError, match="the same events"):
        cytorule.cells.fit(classes={"a": cells, "b": cells}, keep="a")
    with pytest.raises(CytoruleError, match="only 4 good cells"):
        fit(frame({"good": 4, "bad": 100}, [3, 0]))


def test_a_class_of_fifteen_cells_is_fitted_and_one_of_seven_is_not():
    assert fit(frame({"good": 15, "bad": 100}, [9, 0])).yield_ == 1
    with pytest.raises(CytoruleError) as refusal:
        fit(frame({"good": 7, "bad": 100}, [9, 0]))
    assert refusal.value.code == "too_few_cells"


def test_a_class_with_no_usable_event_is_dropped_unless_it_is_needed():
    cells = frame({"good": 100, "bad": 100, "broken": 100}, [3, 0, 0])
    cells.loc[cells.label == "broken", "CD19"] = np.nan
    assert fit(cells).model.classes == ("bad", "good")
    for keep in ("broken", ["good", "broken"], ["good", "bad"]):
        with pytest.raises(CytoruleError, match="No usable event is of class broken"):
            fit(cells, keep=keep)
