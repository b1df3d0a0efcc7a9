import numpy as np
import pytest
from fcs_bytes import fcs_bytes

from cytorule.io.fcs.spillover import from_keywords

VALUES = np.array([[1, 2], [300, 400], [1023, 0]], "<u2")


@pytest.mark.parametrize(
    ("keywords", "names", "matrix"),
    [
        ({"SPILL": "2,B,A,1,0.1,0.2,1"}, "AB", ("B", "A")),
        ({"$SPILLOVER": "2,2,1,1,0.1,0.2,1"}, "AB", ("B", "A")),
        ({"$COMP": "2,B,A,1,0.1,0.2,1"}, "AB", ("B", "A")),
        ({"SPILL": "3,B,A,C,1,0.1,0.3,0.2,1,0.3,0,0,1"}, "AB", ("B", "A")),
        ({"SPILL": "3,B,A,C,1,0.1,0,0.2,1,0,0.3,0,1"}, "AB", None),
        ({"$COMP": "2,1,0.1,0.2,1"}, "AB", None),
        ({"$SPILLOVER": "2,A,B"}, "AB", None),
        ({"SPILL": "2,B,A,1,0.1,0.2,1"}, ("Comp-A", "FJComp-B"), None),
    ],
)
def test_spillover(read, keywords, names, matrix):
    sample = read(fcs_bytes(VALUES, names=names, keywords=keywords))
    if matrix is None:
        assert sample.spillover is None
        assert next(iter(keywords)) in sample.notes[0].message
    else:
        assert sample.spillover.channels == matrix
        assert sample.spillover.matrix.tolist() == [[1, 0.1], [0.2, 1]]


@pytest.mark.parametrize("text", ["2,A,B,1,0,25,0,02,1", "2,1,2,1,000,0,250,0,020,1,000"])
def test_decimal_commas(read, text):
    sample = read(fcs_bytes(VALUES, keywords={"SPILL": text}))
    assert sample.spillover.matrix.tolist() == [[1, 0.25], [0.02, 1]]


def test_decimal_commas_are_read_rightly_or_not_at_all():
    rng, names, read = np.random.default_rng(0), list("ABCDEF"), 0
    for digits in [1, 2, 6] * 100:
        matrix = np.round(rng.normal(0.1, 0.4, (6, 6)) * (rng.random((6, 6)) < 0.6), digits) + 0.0
        matrix[(matrix == np.round(matrix))] = 0
        np.fill_diagonal(matrix, 1)
        text = ",".join(["6", *names, *(f"{x:.10g}".replace(".", ",") for x in matrix.ravel())])
        notes = []
        spillover = from_keywords({"SPILL": text}, names, notes)
        if spillover is None:
            assert digits < 6 and notes[0].code == "unreadable_matrix"
        else:
            np.testing.assert_array_equal(spillover.matrix, matrix)
            read += 1
    assert read > 200
