import numpy as np
import pytest
from preprocessing.tubes import PANEL, SEEN, tube

from cytorule.preprocessing.learning import learn

rng = np.random.default_rng(0)


@pytest.mark.parametrize("files", [3, 45])
def test_the_order_of_files_changes_nothing(files):
    samples = [tube(values=SEEN[:300] * (1 + i), name=f"{i}.fcs") for i in range(files)]
    samples[1] = tube(PANEL[::-1], SEEN[:300, ::-1], name="reversed.fcs")
    expected = learn(samples)
    for _ in range(3):
        others = [samples[i] for i in rng.permutation(files)]
        assert learn(others) == learn(others, previews=[sample.values for sample in others]) == expected
