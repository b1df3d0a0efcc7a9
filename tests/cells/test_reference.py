import msgspec
import numpy as np
import pytest

from cytorule.cells.reference import Reference, reference

WANTED = np.array([False, True])


def test_cuts_avoid_ties_that_the_folds_scored_differently():
    labels = np.arange(10_000) % 2
    for seed in range(10):
        rng = np.random.default_rng(seed)
        scores = (rng.normal(size=10_000) + 2 * labels).round() + rng.choice([-0.02, 0, 0.02], 10_000)
        cuts = reference(scores[:, None], labels, scores, wanted=WANTED, cutoff=2.5).cuts
        assert np.abs(cuts - cuts.round()).min() > 0.03


@pytest.mark.parametrize("field", ["edges", "counts", "cuts", "rates", "below", "sizes", "tolerances"])
def test_a_damaged_reference_is_refused(field):
    scores = np.arange(100.0)
    known = reference(scores[:, None], np.arange(100) // 50, scores, wanted=WANTED, cutoff=50.0)
    with pytest.raises(ValueError, match="reference"):
        Reference(**msgspec.structs.asdict(known) | {field: getattr(known, field)[1:]})
