import numpy as np
import pytest

from cytorule.populations.shares import Confusion

RATES = np.array([[0.7, 0.25, 0.05], [0.3, 0.6, 0.1], [0.05, 0.1, 0.85]])


@pytest.mark.parametrize("concentration", [1e9, 300])
def test_corrected_shares_are_unbiased_and_their_intervals_cover(concentration):
    """With a low concentration, each tube has its own rates of confusion."""
    rng, true = np.random.default_rng(0), np.array([0.2, 0.5, 0.3])

    def tube(sizes):
        return [
            rng.multinomial(size, rng.dirichlet(concentration * row))
            for size, row in zip(sizes, RATES, strict=True)
        ]

    errors, covered = [], []
    for _ in range(200):
        confusion = Confusion(np.array([tube([2000] * 3) for _ in range(3)]))
        estimates = confusion.corrected(np.sum(tube(rng.multinomial(3000, true)), axis=0))
        errors.append([each.share for each in estimates] - true)
        covered += [each.lower <= share <= each.upper for each, share in zip(estimates, true, strict=True)]
    assert abs(np.mean(errors, axis=0)).max() < 0.01
    assert np.mean(covered) >= 0.94


def test_classes_that_are_named_alike_get_no_corrected_share():
    assert Confusion(np.array([[[50, 50], [50, 50]]])).corrected(np.array([40, 60])) is None
