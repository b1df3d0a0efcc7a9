import numpy as np
import pytest

from cytorule.cells.commands.apply.mixture import compare, unwanted
from cytorule.cells.reference import count_below, reference

NOISE = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "heavy": lambda rng, size: rng.standard_t(3, size),
    "tied": lambda rng, size: rng.normal(size=size).round(),
}
WANTED = np.array([False, True])


def estimates(known, scores):
    below = count_below(scores[:, None], known.landmarks) / len(scores)
    shares = compare(known, below, len(scores)).shares
    return unwanted(known, (scores > known.cuts[:, None]).sum(axis=1), len(scores), shares)


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("prevalence", [0.001, 0.3, 0.999])
def test_intervals_cover_and_are_narrow(noise, prevalence):
    rng, draw = np.random.default_rng(0), NOISE[noise]
    leak, gain = ((draw(rng, 500_000) + shift > 2).mean() for shift in (0, 3))
    truths = prevalence, prevalence * leak / (prevalence * leak + (1 - prevalence) * gain)
    covered, widths = [], []
    for _ in range(40):
        labels = np.arange(2000) % 2
        scores = draw(rng, 2000) + 3 * labels
        known = reference(scores[:, None], labels, scores, wanted=WANTED, cutoff=2.0)
        found = estimates(known, draw(rng, 5000) + 3 * (rng.random(5000) > prevalence))
        covered.append([each.lower <= truth <= each.upper for each, truth in zip(found, truths, strict=True)])
        widths.append(found[0].upper - found[0].lower)
    assert np.mean(covered, axis=0).min() >= 0.95
    assert np.mean(widths) < 0.12


def test_a_rare_class_is_detected_by_the_strict_cut():
    rng, labels = np.random.default_rng(1), np.arange(100_000) % 2
    scores = rng.normal(size=100_000) + 3 * labels
    known = reference(scores[:, None], labels, scores, wanted=WANTED, cutoff=2.0)
    before, _ = estimates(known, rng.normal(size=500_000) + 3 * (rng.random(500_000) > 0.002))
    assert 0 < before.lower < 0.002 < before.upper < 0.004


@pytest.mark.parametrize("shares", [(0.2, 0, 0.8), (0, 0.2, 0.8)])
def test_unwanted_classes_may_come_in_any_proportions(shares):
    rng, centres, labels = np.random.default_rng(2), np.array([-4, 1, 4]), np.arange(30_000) % 3
    scores = rng.normal(size=30_000) + centres[labels]
    known = reference(scores[:, None], labels, scores, wanted=centres == 4, cutoff=3.0)
    before, _ = estimates(known, rng.normal(size=50_000) + rng.choice(centres, 50_000, p=shares))
    assert before.lower < 0.2 < before.upper
    assert before.share == pytest.approx(0.2, abs=0.01)


def test_a_file_purer_than_the_controls_keeps_an_upper_limit():
    rng, labels = np.random.default_rng(3), np.arange(4000) % 2
    scores = rng.normal(size=4000) + 2 * labels
    known = reference(scores[:, None], labels, scores, wanted=WANTED, cutoff=1.0)
    before, _ = estimates(known, rng.normal(size=50_000) + 4)
    assert before.lower == 0 < 0.001 < before.upper


def test_differences_between_training_samples_are_tolerated():
    rng, labels, samples = np.random.default_rng(4), np.arange(12_000) % 2, np.arange(12_000) % 3
    X = rng.normal(size=(12_000, 2)) + np.c_[3 * labels, 0.6 * samples]
    new = X[samples == 2]
    moved = []
    for given in (None, samples):
        known = reference(X, labels, X[:, 0], wanted=WANTED, cutoff=1.5, samples=given)
        moved.append(list(compare(known, count_below(new, known.landmarks) / 4000, 4000).moved))
    assert moved == [[False, True], [False, False]]
