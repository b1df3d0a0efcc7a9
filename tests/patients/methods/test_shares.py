import numpy as np
import pytest

from cytorule.numerics.roc import auc
from cytorule.patients import rules
from cytorule.patients.labels import Labels
from cytorule.patients.methods.referenced import fit_referenced
from cytorule.patients.methods.shares import fit_with_shares

TRAINING = 40
IS_SHARE = np.arange(620) >= 20


def aucs(change, is_share=IS_SHARE):
    """Return the AUC on new subjects with the shares and without, averaged over a few studies."""
    found = []
    for seed in range(5):
        rng, is_case = np.random.default_rng(seed), np.arange(400) % 2 == 1
        values = rng.normal(size=(400, 620))
        values[is_case] += change(rng)
        labels = Labels(("a", "b"), is_case[:TRAINING].astype(np.int64), np.arange(TRAINING))
        with_shares = rules.scores(fit_with_shares(values[:TRAINING], labels, is_share), values[TRAINING:])
        without = rules.scores(fit_referenced(values[:TRAINING, :20], labels), values[TRAINING:, :20])
        found.append([auc(scores[:, 1], is_case[TRAINING:]) for scores in (with_shares, without)])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("is_share", [IS_SHARE, np.ones(620, dtype=bool)])
def test_one_share_that_stands_out_is_not_drowned(is_share):
    # That share alone would give 0.98.
    assert aucs(lambda rng: 3 * (np.arange(620) == 100), is_share)[0] > 0.93


def test_many_small_differences_add_up():
    with_shares, without = aucs(lambda rng: 0.4 * IS_SHARE)
    assert with_shares > 0.9 and without < 0.6


def test_idle_shares_cost_little_where_each_case_is_abnormal_in_its_own_way():
    with_shares, without = aucs(lambda rng: 6 * np.eye(620)[rng.integers(20, size=200)])
    assert without > 0.8 and with_shares > without - 0.02


def test_a_case_unlike_all_earlier_ones_is_called_although_one_share_tells_those_perfectly():
    rng, is_case = np.random.default_rng(0), np.arange(TRAINING) % 2 == 1
    values, new_cases = rng.normal(size=(TRAINING, 620)), rng.normal(size=(50, 620))
    values[is_case, :20] += rng.normal(0, 8, (TRAINING // 2, 20))
    values[is_case, 100] += 50
    new_cases[:, :20] += rng.normal(0, 8, (50, 20))
    rule = fit_with_shares(
        values, Labels(("a", "b"), is_case.astype(np.int64), np.arange(TRAINING)), IS_SHARE
    )
    assert (rules.scores(rule, new_cases)[:, 1] > 0).mean() > 0.9
