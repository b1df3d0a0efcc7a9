import numpy as np
import pytest

from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

rng = np.random.default_rng(0)


def test_scales_agree_with_numpy_and_invert():
    x = np.concatenate([rng.standard_cauchy(5000) * 1e3, [0, 1e-9, 1e12]])
    np.testing.assert_allclose(Arcsinh(150).forward(x), np.arcsinh(x / 150), atol=1e-14)
    np.testing.assert_allclose(Log(0.1).forward(x), np.log10(x.clip(0.1)), atol=1e-14)
    for scale in (Linear(), Log(0.1), Arcsinh(5), Logicle(262144, 0.5)):
        np.testing.assert_allclose(scale.inverse(scale.forward([1, 50, 2e5])), [1, 50, 2e5], rtol=1e-9)
    # From the Gating-ML 2.0 specification's table for T 1000, W 1, M 4, A 0
    assert Logicle(1000, 1, 4).forward([-10, 0, 10, 1000]) == pytest.approx(
        [0.067574, 0.25, 0.432426, 1], abs=1e-6
    )
