import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from preprocessing.tubes import PANEL, SEEN, SPILLOVER, tube

from cytorule.preprocessing.learning import learn


@given(st.permutations(range(3)), st.integers(1, 700))
def test_channel_order_and_block_size_change_nothing(order, size):
    pre = learn([tube(spillover=SPILLOVER)])
    other = tube([PANEL[i] for i in order], SEEN[:700, order], spillover=SPILLOVER)
    binding = pre.bind(other)
    blocks = [binding.scaled(other.rows(start, start + size)) for start in range(0, 700, size)]
    np.testing.assert_array_equal(np.concatenate(blocks), pre.apply(tube(spillover=SPILLOVER))[:700])


def test_values_that_are_not_finite_stay_so():
    values = SEEN[:3].copy()
    values[0, 1], values[1, 2] = np.inf, np.nan
    scaled = learn([tube(spillover=SPILLOVER)]).apply(tube(values=values, spillover=SPILLOVER))
    assert np.isnan(scaled).any(axis=1).tolist() == [True, True, False]
