"""format_1/ holds models as the first release saved them, and the events of a simulated tube that it kept.

Their parent gates have a time gate and a matrix of their own. The files are never regenerated.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import cytorule

FOLDER = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("matrix", ["square", "spectral"])
def test_a_parent_gate_keeps_the_events_that_it_kept(matrix, tmp_path):
    expected = json.loads((FOLDER / "kept.json").read_text())[matrix]
    cytorule.save(cytorule.load(FOLDER / f"{matrix}.json"), tmp_path / "again.json")
    for path in (FOLDER / f"{matrix}.json", tmp_path / "again.json"):
        (applied,) = cytorule.cells.apply(cytorule.load(path), FOLDER / "tube.fcs").files
        assert np.flatnonzero(applied.keep).tolist() == expected
