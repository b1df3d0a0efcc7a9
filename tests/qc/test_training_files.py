import numpy as np
import pytest

from cytorule.preprocessing.scales import Arcsinh, Linear
from cytorule.qc.channel_health import Health
from cytorule.qc.training_files import (
    faults_among_tubes,
    limits_of_classes,
    limits_of_typical_files,
    lowest_of_typical_rows,
    shows_no_signal,
)


def health(floor=0.0, span=1.0, events=1000):
    return Health(events, np.array([floor]), np.zeros(1), np.array([[0, span]]), np.zeros((1, 3)))


def limits(odd, usual, events=(1000,) * 12, labels="ab" * 6):
    """Return the limits of twelve files, of which the first are `odd`."""
    return limits_of_typical_files(events, odd + [usual] * (12 - len(odd)), [Linear()], list(labels))


def test_a_somewhat_odd_file_sets_a_limit_and_a_very_odd_one_does_not():
    assert limits([health(0.8), health(0.9)], health(0.5)).floor == [0.8]
    assert limits([health(span=0.3), health(span=0.13)], health()).span == [0.3]
    assert limits([], health(), events=[150, 70] + [1000] * 10).events == 150


@pytest.mark.parametrize(("files", "share", "limit"), [(3, 0.7, 0.7), (2, 0.7, 0), (3, 0.85, 0)])
def test_several_files_show_that_cells_can_lack_a_marker(files, share, limit):
    assert limits([health(share)] * files, health()).floor == [limit]


def test_most_of_a_class_can_set_any_limit_but_a_constant_one():
    labels = "a" * 4 + "b" * 8
    assert limits([health(0.99)] * 3, health(), labels=labels).floor == [0.99]
    assert limits([health(1)] * 3, health(), labels=labels).floor == [0]


def test_where_a_channel_is_blank_as_a_rule_every_blank_file_is_typical():
    assert limits([health(1)], health(0.93)).floor == [1]
    assert limits([health(1)], health(0.8)).floor == [0.8]


@pytest.mark.parametrize(("floor", "no_signal"), [(0.67, []), (0.85, [False]), (0.95, [True])])
def test_a_tube_is_held_against_the_best_tube(floor, no_signal):
    first, second, best = faults_among_tubes([health(floor), health(floor), health()], [Linear()])
    assert [shows_no_signal(fault, Linear()) for fault in first] == no_signal
    assert (second, best) == (first, [])


@pytest.mark.parametrize(("scale", "no_signal"), [(Linear(), False), (Arcsinh(1.0), True)])
def test_a_narrow_tube_is_dead_only_on_a_scale_that_widens_negative_cells(scale, no_signal):
    (fault,), _ = faults_among_tubes([health(span=0.01), health()], [scale])
    assert shows_no_signal(fault, scale) == no_signal


def test_a_few_cells_at_the_floor_do_not_switch_the_check_off():
    found = limits_of_classes([health(1, 0, events=15), health(0.2)], [Linear()])
    assert found.faults([health(0.97, 0), health(1, 0)], [Linear()])[0] == []
    assert found.faults([health(1, 0)], [Linear()])[0][0].sign == "constant"


def test_a_dead_row_of_a_table_sets_no_limit():
    values = np.column_stack([[0.0, 0.5, 1, 1, 1, 1, 1, 1], np.linspace(-2, 1, 8)])
    lowest, _ = lowest_of_typical_rows(values, list("ab" * 4))
    assert lowest.tolist() == [0.5, -2]
