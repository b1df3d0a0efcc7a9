from dataclasses import replace

import numpy as np
import pytest

import cytorule
from cytorule.qc.duplicates import refuse_duplicates


def test_the_same_events_under_another_name_are_refused():
    first, other = map(cytorule.read, np.random.default_rng(0).normal(size=(2, 50, 3)))
    refuse_duplicates([first, other])
    with pytest.raises(cytorule.CytoruleError, match=r"a\.fcs and b\.fcs hold the same events") as refusal:
        refuse_duplicates([replace(first, name="a.fcs"), other, replace(first, name="b.fcs")])
    assert (refusal.value.code, refusal.value.sample) == ("duplicate_file", "b.fcs")
