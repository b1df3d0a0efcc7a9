import msgspec
import numpy as np
import pytest

from cytorule.cells.reference import Reference, reference

WANTED = np.array([False, True])


def score(values):
    return values[:, 0].copy()


def described(count=40_000, width=2):
    labels = np.arange(count) % 2
    values = np.random.default_rng(0).normal(size=(count, width))
    values[:, 0] += 4 * labels
    return reference(values, labels, score(values), wanted=WANTED, cutoff=2.5, score=score), values, labels


@pytest.mark.parametrize("field", ["edges", "counts", "below", "sizes", "spread"])
def test_a_damaged_reference_is_refused(field):
    known, _, _ = described(100)
    with pytest.raises(ValueError, match="reference"):
        Reference(**msgspec.structs.asdict(known) | {field: getattr(known, field)[1:]})


def test_the_share_that_is_kept_is_exact():
    known, values, labels = described()
    assert known.kept(2.5) == pytest.approx([(values[labels == c, 0] > 2.5).mean() for c in (0, 1)])


def test_the_saved_cells_hold_the_far_tail_and_a_fair_sample():
    known, values, labels = described()
    cells = known.cells
    in_tail = (cells.classes == 0) & (cells.scores > 3)
    assert in_tail.sum() > 15
    assert cells.weights[in_tail].sum() == pytest.approx((values[labels == 0, 0] > 3).mean(), rel=0.15)
    typical = cells.typical()
    assert cells.scores[typical][cells.classes[typical] == 1].mean() == pytest.approx(4, abs=0.05)


def test_a_wide_panel_adds_under_300_kilobytes():
    known, _, _ = described(6000, 50)
    assert len(msgspec.json.encode(known.cells, enc_hook=np.ndarray.tolist)) < 300_000


def test_a_control_tube_replaces_only_its_own_class():
    known, _, _ = described()
    today = np.random.default_rng(1).normal(size=(2000, 2)) + np.array([1, 0])
    updated = known.with_controls(today, np.zeros(2000, int), score)
    assert updated.kept(2.5) == pytest.approx([(today[:, 0] > 2.5).mean(), known.kept(2.5)[1]])
    means = np.bincount(updated.cells.classes, updated.cells.weights * updated.cells.scores)
    assert means == pytest.approx([1, 4], abs=0.07)
