"""Targets as users give them."""

import numpy as np
import pytest

from cytorule import CytoruleError
from cytorule.cells.targets import make_target


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_leak": 0.01, "min_yield": 0.9}, "only one target"),
        ({"max_leak": 0.01, "costs": {"a": 2}}, "only one target"),
        ({"max_leak": 1}, "between 0 and 1"),
        ({"max_leak": {"b": 0.1}}, "which is kept"),
        ({"max_leak": {"aa": 0.1}}, "Did you mean a"),
        ({"min_purity": 0.9}, "`prevalence`"),
        ({"priors": {"a": 0.3, "b": 0.3}}, "add up to 0.6"),
        ({"costs": {"a": float("nan")}}, "not negative"),
        ({"costs": {"a": 0}}, "never wrong"),
        ({"costs": {"a:a": 1}}, "no error"),
    ],
)
def test_senseless_targets_are_refused(options, message):
    with pytest.raises(CytoruleError, match=message) as refusal:
        make_target(("a", "b"), np.array([False, True]), **options)
    assert refusal.value.parameter in {*options, "prevalence"}


def test_priors_may_be_rounded_to_two_digits():
    wanted = np.array([True, False, False])
    assert make_target("abc", wanted, priors=dict.fromkeys("abc", 0.33)).priors.tolist() == [0.33] * 3
    with pytest.raises(CytoruleError, match=r"add up to 0\.98"):
        make_target("abc", wanted, priors={"a": 0.33, "b": 0.33, "c": 0.32})
