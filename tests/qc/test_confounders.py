import numpy as np
import pytest
from scipy import stats

from cytorule.qc.confounders import SHUFFLES, Confounder, categorical, measure_confounding, ranked


def measured(covariate, labels, seed=0):
    shuffled = np.random.default_rng(seed).permuted(np.tile(labels, (SHUFFLES, 1)), axis=1)
    return measure_confounding([covariate], labels, shuffled)[0]


def test_the_statistics_agree_with_scipy():
    rng = np.random.default_rng(0)
    labels, batches = np.arange(60) % 2, rng.integers(4, size=60)
    table = stats.contingency.crosstab(labels, batches).count
    found = measured(categorical("batch", list(map(str, batches))), labels)
    assert found.explained == pytest.approx(stats.contingency.association(table) ** 2)
    assert found.p == pytest.approx(stats.chi2_contingency(table).pvalue, abs=0.08)
    spearman = stats.spearmanr(batches, labels).statistic
    assert measured(ranked("day", batches.astype(float)), labels).explained == pytest.approx(spearman**2)


def test_a_covariate_that_cannot_matter_is_not_tested():
    assert categorical("batch", "aaaa") is categorical("batch", "abcd") is None
    assert ranked("day", np.array([1, 1, np.nan])) is None


def test_a_clean_study_is_seldom_doubted():
    rng, labels = np.random.default_rng(0), np.arange(24) % 2
    found = [measured(ranked("day", rng.normal(size=24)), labels, seed) for seed in range(600)]
    assert np.mean([confounder.serious for confounder in found]) < 0.02


def test_a_small_study_whose_classes_were_run_on_separate_days_is_doubted():
    labels = np.repeat([0, 1], 6)
    assert measured(categorical("date", list(map(str, labels))), labels).serious


@pytest.mark.parametrize(("agreement", "serious"), [(0.62, False), (0.7, True)])
def test_in_a_large_study_only_a_strong_link_is_serious(agreement, serious):
    labels = np.arange(1000) % 2
    batches = np.where(np.arange(1000) < 1000 * agreement, labels, 1 - labels)
    found = measured(categorical("batch", list(map(str, batches))), labels)
    assert found.p < 0.01 and found.serious == serious


def test_a_strong_link_that_chance_often_gives_is_not_serious():
    assert not Confounder("batch", 0.5, 0.02).serious and Confounder("batch", 0.5, 0.008).serious
