"""Which columns hold numbers, and with which decimal mark."""

import pytest

from cytorule.io.tables.values import decimal_mark, holds_numbers


def column(words, numbers):
    return [f"word {index}" for index in range(words)] + [f"{index}.5" for index in range(numbers)]


def test_stray_words_at_the_top_do_not_hide_a_column_of_numbers():
    assert holds_numbers(column(words=20, numbers=500))


def test_the_top_of_a_column_decides_so_that_a_long_file_is_read_once():
    assert not holds_numbers(column(words=35, numbers=500))


@pytest.mark.parametrize(("words", "expected"), [(5, True), (6, False)])
def test_half_of_the_distinct_values_must_be_numbers(words, expected):
    assert holds_numbers(column(words, numbers=5) + ["word 0"] * 100) is expected


@pytest.mark.parametrize(
    ("cells", "expected"), [(["007", "120"], False), (["07", "120"], True), (["0"], True)]
)
def test_codes_have_one_width_and_a_leading_zero(cells, expected):
    assert holds_numbers(cells) is expected


def test_a_few_cells_with_the_other_mark_are_outvoted():
    cells = ["2.5"] * 20 + ["2,5"] * 100
    assert decimal_mark([({"CD4": cells}, str)], owner="t.csv", delimiter="\t") == ","
