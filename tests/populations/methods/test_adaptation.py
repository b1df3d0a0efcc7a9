import numpy as np
import pandas as pd
import pytest

from cytorule import populations


def donor(seed, brightness, *, follow):
    """Return cells whose second marker is cut in the middle of a peak, and whose first tells peaks apart."""
    rng = np.random.default_rng(seed)
    typical = 0.5 * rng.standard_normal((2000, 2)) + np.where(rng.random((2000, 1)) < 0.5, [6, 4], [2, 1])
    values = typical + np.array([0, brightness])
    gated = typical if follow else values
    labels = np.where(gated[:, 0] < 4, "other", np.where(gated[:, 1] > 4, "bright", "dim"))
    return pd.DataFrame(values, columns=["CD3", "CD38"]).assign(label=labels)


@pytest.mark.parametrize("follow", [True, False])
def test_new_donors_are_gated_as_the_training_samples_were(follow):
    training = [donor(seed, brightness, follow=follow) for seed, brightness in enumerate([-0.2, 0, 0.2])]
    model = populations.fit(data=training, label="label", method="lda").model
    assert model.gates_follow == follow

    def agreement(cells):
        return (
            populations.apply(model, cells.drop(columns="label")).files[0].population == cells.label
        ).mean()

    assert agreement(donor(5, 0.4, follow=follow)) > 0.95
    # A shift far beyond the donors' is the instrument's, and is undone whatever the gates did.
    assert agreement(donor(6, 3.0, follow=True)) > 0.85
