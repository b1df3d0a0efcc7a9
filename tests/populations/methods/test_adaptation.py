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


def with_blasts(seed, share, *, stain=0.0, peak=(6, 0.3)):
    """Return three populations that are negative for CD34, and some cells like them that are bright for it."""
    rng = np.random.default_rng(seed)
    kinds, is_blast = rng.integers(3, size=10_000), rng.random(10_000) < share
    values = rng.normal(1, 0.45, (10_000, 3)) + (3 + stain) * (kinds[:, None] == [1, 2, 3])
    values[is_blast, 2] = rng.normal(*peak, is_blast.sum())
    cells = pd.DataFrame(150 * np.sinh(values), columns=["CD3", "CD19", "CD34"])
    return cells.assign(label=np.array(["other", "T", "B"])[kinds]), is_blast


@pytest.fixture(scope="module")
def of_healthy_donors():
    return populations.fit(
        data=[with_blasts(seed, 0)[0] for seed in range(3)], label="label", method="lda"
    ).model


@pytest.mark.parametrize("share", [0.01, 0.05, 0.5, 0.9])
def test_blasts_are_not_squeezed_in_among_the_negative_cells(of_healthy_donors, share):
    cells, is_blast = with_blasts(4, share)
    found = np.asarray(populations.apply(of_healthy_donors, cells.drop(columns="label")).files[0].population)
    assert np.mean(found[is_blast] == "unassigned") > 0.99
    assert np.mean(found[~is_blast] == cells.label[~is_blast]) > 0.98


@pytest.mark.parametrize(("share", "peak"), [(0.01, (5, 0.6)), (0.2, (4.5, 0.9))])
def test_nor_are_blasts_whose_broad_peak_leaves_no_empty_valley(of_healthy_donors, share, peak):
    cells, is_blast = with_blasts(4, share, peak=peak)
    found = np.asarray(populations.apply(of_healthy_donors, cells.drop(columns="label")).files[0].population)
    assert np.mean(found[is_blast] == "unassigned") > 0.8


def test_a_sample_of_blasts_alone_is_flagged(of_healthy_donors):
    (sample,) = populations.apply(of_healthy_donors, with_blasts(4, 1)[0].drop(columns="label")).samples
    assert [(each.code, each.channel) for each in sample.findings if each.severity == "flag"] == [
        ("large_shift", "CD34")
    ]


def test_a_much_brighter_stain_is_still_undone(of_healthy_donors):
    cells, _ = with_blasts(4, 0, stain=2)
    result = populations.apply(of_healthy_donors, cells.drop(columns="label"))
    assert np.mean(result.files[0].population == cells.label) > 0.98
    assert not result.samples[0].is_flagged
