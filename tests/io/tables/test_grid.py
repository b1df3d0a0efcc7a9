"""The headings are told from the titles above them and the rows below."""

import pytest

from cytorule.io.tables.grid import find_grid
from cytorule.io.tables.rows import Page, Row

HEADINGS = ["sample", "label", "CD3", "CD4"]
BODY = [["1", "2", "3.5", "4.5"]]


def headings_found(rows, role=None):
    page = Page("t.csv", [Row(line, cells) for line, cells in enumerate(rows, 1)], ",")
    return list(find_grid([page], role).headings)


def test_headings_under_a_long_preamble():
    assert headings_found([["Setting", "on"]] * 40 + [HEADINGS, *BODY]) == HEADINGS


def test_a_row_of_words_far_down_is_not_the_headings():
    rows = [["", "CD3", "CD4"], *[["1", "2", "3"]] * 70, ["checked", "by", "hand"]]
    assert headings_found(rows) == ["", "CD3", "CD4"]


@pytest.mark.parametrize("unnamed", [0, 2])
def test_a_title_over_half_the_width_loses_to_wavelengths(unnamed):
    headings = [""] * unnamed + ["FSC", "530", "575", "610", "660", "780"][unnamed:]
    assert headings_found([["Exported", "by", "hand"], headings, ["1"] * 6]) == headings


def test_a_title_with_one_wanted_word_is_not_the_headings():
    headings = ["", "CD3", "CD4", "CD8"]
    assert headings_found([["sample", "12"], headings, *BODY], {"sample": "sample"}.get) == headings
