import numpy as np
import pytest
from scipy.stats import norm

from cytorule.numerics.roc import auc
from cytorule.patients.validation.intervals import Estimate, auc_estimate, predictive_values, share_estimate


def test_the_interval_of_an_auc_covers_it_even_near_one():
    rng = np.random.default_rng(0)
    y, truth = np.arange(20) < 8, 0.9615  # Φ(2.5 / √2)
    found = [auc_estimate(auc(rng.normal(size=20) + 2.5 * y, y), 8, 12) for _ in range(400)]
    assert np.mean([e.lower <= truth <= e.upper for e in found]) >= 0.93
    assert 0.6 < auc_estimate(1.0, 8, 12).lower < 0.9


def test_predictive_values_follow_bayes_rule_to_the_ends():
    half, whole, none = (Estimate(*v) for v in ((0.5, 0.2, 0.8), (1, 0.9, 1), (0, 0, 0.1)))
    positive, negative = predictive_values(half, whole, 0.02).values()
    assert (positive.value, positive.upper, negative.value) == (1, 1, pytest.approx(0.98 / 0.99))
    assert list(predictive_values(none, whole, 0.02)) == ["Negative predictive value"]


def simulated_cross_validations(studies, subjects, shift, features=8):
    """Yield each study's held-out AUC and error, and the cutoff and class gap of the rule from all its subjects.

    The rule is the difference between the class means. It is quick, and its true figures follow from theory.
    """
    rng = np.random.default_rng(0)
    ill, fold_of = np.arange(subjects) % 2 == 1, np.arange(subjects) // 2 % 5
    effect = np.append(shift, np.zeros(features - 1))

    def rule(values, ill):
        cases, controls = values[ill].mean(axis=0), values[~ill].mean(axis=0)
        direction = (cases - controls) / np.linalg.norm(cases - controls)
        return direction, direction @ (cases + controls) / 2

    for _ in range(studies):
        values = rng.normal(size=(subjects, features)) + ill[:, None] * effect
        scores = np.empty(subjects)
        for fold in range(5):
            direction, cutoff = rule(values[fold_of != fold], ill[fold_of != fold])
            scores[fold_of == fold] = values[fold_of == fold] @ direction - cutoff
        direction, cutoff = rule(values, ill)
        gap = direction @ effect
        yield auc(scores, ill), np.mean((scores > 0) != ill), cutoff, gap


def test_intervals_cover_the_final_rules_true_figures_without_being_needlessly_wide():
    """A weak effect is the hardest case, since the folds' rules then depend most on their shared samples."""
    aucs, errors, cutoffs, gaps = np.array(list(simulated_cross_validations(1500, 100, 0.3))).T
    true_aucs = norm.cdf(gaps / np.sqrt(2))
    true_errors = (norm.sf(cutoffs) + norm.cdf(cutoffs - gaps)) / 2

    def coverage(estimates, truths):
        return np.mean(
            [each.lower <= truth <= each.upper for each, truth in zip(estimates, truths, strict=True)]
        )

    assert 0.94 <= coverage([auc_estimate(value, 50, 50) for value in aucs], true_aucs) <= 0.985
    assert 0.95 <= coverage([share_estimate(value, 100) for value in errors], true_errors) <= 0.985
