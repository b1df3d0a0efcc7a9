import numpy as np
from scipy.interpolate import make_interp_spline

from cytorule.numerics.broken_lines import through_knots


def test_a_broken_line_agrees_with_scipy_between_its_knots_and_beyond():
    rng = np.random.default_rng(0)
    given, wanted = np.sort(rng.normal(size=(2, 9)))
    values = rng.normal(0, 3, (3, 1000)).T
    expected = make_interp_spline(given, wanted, k=1)(values)
    np.testing.assert_allclose(through_knots(values, given, wanted), expected, atol=1e-10)
    np.testing.assert_array_equal(
        through_knots([np.nan, np.inf, -np.inf], given, wanted), [np.nan, np.inf, -np.inf]
    )
