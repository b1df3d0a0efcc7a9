import numpy as np
import pytest

from cytorule.numerics.mixtures.prevalence import closest_mixture


@pytest.mark.parametrize("classes", [2, 3, 8])
def test_the_closest_mixture_meets_the_conditions_for_an_optimum(classes):
    """At the optimum, moving any share to another class cannot lower the squared distance."""
    rng = np.random.default_rng(0)
    for _ in range(200):
        profiles, observed = rng.random((classes, 5)), rng.random(5)
        shares = closest_mixture(profiles, observed)
        slopes = profiles @ (shares @ profiles - observed)
        assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
        assert slopes[shares > 1e-9].max() <= slopes.min() + 1e-6


@pytest.mark.parametrize("shares", [[0.3, 0.7], [0.2, 0, 0.5, 0.3]])
def test_an_exact_mixture_is_recovered(shares):
    profiles = np.random.default_rng(0).random((len(shares), 40))
    assert closest_mixture(profiles, shares @ profiles) == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_that_are_alike_get_equal_shares(classes):
    assert closest_mixture(np.ones((classes, 4)), np.ones(4)) == pytest.approx(1 / classes, abs=1e-4)
