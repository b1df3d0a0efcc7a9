import numpy as np
import pytest

from cytorule.gating.geometry.scales import Biex, Hyperlog


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("width", "decades", "extra"), [(-100, 4.418539922, 0), (-10, 4.5, 1), (-1, 4, 0), (-1000, 5.6, 0.5)]
)
def test_biexponential_scale_equals_flowkit(width, decades, extra):
    from flowkit import transforms

    values = np.sinh(np.linspace(-10, 14, 500))
    expected = transforms.WSPBiexTransform(extra, width, decades, 262144).apply(values) / 4096
    np.testing.assert_allclose(Biex(262144, width, decades, extra).forward(values), expected, atol=1e-9)


def test_hyperlog_inverts_the_function_that_the_standard_defines():
    t, w, m, a = 262144, 0.5, 4.5, 1
    width, zero, b = w / (m + a), (w + a) / (m + a), (m + a) * np.log(10)
    slope = np.exp(b * (zero + width)) / width
    positions = np.linspace(zero, 1, 50)
    curve = np.exp(b * positions) + slope * positions
    values = t * (curve - curve[0]) / (curve[-1] - curve[0])
    found = Hyperlog(t, w, m, a).forward(np.array([*values, *-values, np.nan, np.inf]))
    np.testing.assert_allclose(found, [*positions, *(2 * zero - positions), np.nan, np.inf], atol=1e-12)
