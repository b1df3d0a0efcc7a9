"""Dirty tubes, from fitting to new files."""

import numpy as np
import pytest
from dirty_tubes import DEBRIS, MARROW, STAINS, cells, clogged, debris, doublets, tube

import cytorule
from cytorule.cells import apply, calibrate, export, fit
from cytorule.errors import CytoruleError


def fitted(rng, *, marrow=(), tumour=(), **options):
    tubes = {
        "marrow": tube(rng, cells(MARROW, 4000, rng), *marrow),
        "tumour": tube(rng, cells("tumour", 4000, rng), *tumour),
    }
    return fit(classes=tubes, keep="marrow", **{"method": "lda", "max_leak": 0.01, **options})


def codes(findings):
    return {finding.code for finding in findings}


def passing(model, events):
    return model.parent.members(cytorule.read(events)).mean() if model.parent else 1.0


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def dirty():
    rng = np.random.default_rng(1)
    return fitted(rng, tumour=[debris("dim", 4000, rng), doublets("tumour", 400, rng)])


@pytest.mark.parametrize("kind", DEBRIS)
@pytest.mark.parametrize("count", [450, 4000])
def test_the_limit_holds_on_true_cells_and_debris_is_not_tumour(kind, count, rng):
    result = fitted(rng, tumour=[debris(kind, count, rng)])
    marrow, tumour = result.cleaning.removed
    assert marrow.total <= 8
    assert tumour.debris == pytest.approx(count, rel=0.05)
    healthy = cells(MARROW, 5000, rng)
    files = [cells("tumour", 20_000, rng), tube(rng, healthy, debris(kind, 1000, rng)), healthy]
    pure, blank, spotless = apply(result.model, files).files
    assert pure.kept / pure.events <= 0.012  # the limit, and the error of counting
    assert blank.before.lower == 0
    assert blank.before.share == pytest.approx(spotless.before.share, abs=0.003)


def test_without_the_cleanup_debris_dilutes_the_limit(rng):
    result = fitted(rng, tumour=[debris("dim", 4000, rng)], clean="none", method="qda")
    assert (result.model.parent, result.model.cleanup) == (None, None)
    assert apply(result.model, cells("tumour", 20_000, rng)).files[0].kept > 0.012 * 20_000
    with pytest.raises(CytoruleError, match="auto or none"):
        fitted(rng, clean="off")


def test_clean_tubes_get_no_gate_and_debris_in_a_new_file_is_not_counted(rng):
    result = fitted(rng)
    assert result.model.parent is None
    assert not result.cleaning.removed
    (file,) = apply(result.model, tube(rng, cells(MARROW, 5000, rng), debris("sticky", 1000, rng))).files
    assert file.left_out == pytest.approx(1000, rel=0.05)
    assert file.before.lower == 0
    assert file.kept == file.keep.sum()
    assert "debris_left_out" in codes(file.findings)


@pytest.mark.parametrize("kind", ["platelet", "small cell", "blast"])
@pytest.mark.parametrize("count", [60, 800])
def test_a_real_population_within_a_class_is_not_cut(kind, count, rng):
    dirt = [debris("dim", 1000, rng), doublets("tumour", 400, rng)]
    result = fitted(rng, marrow=[cells(kind, count, rng)], tumour=dirt)
    assert passing(result.model, cells(kind, 2000, rng)) > 0.98
    if kind != "blast":
        assert "small_events_left_in" in codes(result.findings())


def test_platelets_among_debris_are_not_cut(rng):
    result = fitted(rng, marrow=[cells("platelet", 300, rng), debris("dim", 700, rng)])
    assert passing(result.model, cells("platelet", 2000, rng)) > 0.98


def test_labelled_debris_and_doublets_are_classes(rng):
    events = tube(rng, cells(MARROW, 3000, rng), debris("dim", 600, rng), doublets(MARROW, 300, rng))
    result = fit(data=events, label=events.index.to_numpy(), keep="0", method="lda")
    assert result.totals.sum() == len(events)


def test_events_that_gates_left_over_stay_in_their_class(rng):
    events = tube(rng, cells(MARROW, 2000, rng), cells("tumour", 2000, rng), debris("dim", 600, rng))
    for rest, is_cleaned in (("Ungated", False), ("tumour", True)):
        result = fit(data=events, label=np.where(events.index, rest, "marrow"), keep="marrow", method="lda")
        assert bool(result.cleaning.removed) == is_cleaned


def test_a_block_of_one_class_is_not_unstable_flow(rng):
    events = tube(rng, cells(MARROW, 4000, rng), cells("tumour", 800, rng)).sort_index()
    events["Time"] = np.arange(len(events)) / 7
    assert not fit(data=events, label=events.index.to_numpy(), keep="0", method="lda").cleaning.removed


def test_doublets_go_and_what_went_is_shown(dirty, rng):
    assert passing(dirty.model, doublets("tumour", 2000, rng)) < 0.1
    assert passing(dirty.model, cells(MARROW, 5000, rng)) > 0.995
    assert "cleaned" in codes(dirty.findings())
    assert "cleanup" in {table.key for table in dirty.brief_tables()}
    assert "times FSC-H" in dirty.describe()


def test_a_clog_is_left_out_of_training_and_of_the_estimates(rng):
    tumour = clogged(tube(rng, cells("tumour", 5000, rng)), 1000, 1750)
    result = fit(classes={"marrow": cells(MARROW, 4000, rng), "tumour": tumour}, keep="marrow", method="lda")
    assert result.totals.sum() == 9000 - 750
    (file,) = apply(result.model, clogged(tube(rng, cells(MARROW, 5000, rng)), 4000, 5000, factor=6)).files
    assert file.left_out == 1000
    assert file.before.lower == 0
    assert "unstable_flow" in codes(file.findings)


def test_a_file_without_the_gates_channels_is_flagged_and_not_refused(rng):
    model = fitted(rng, tumour=[debris("dim", 1000, rng)], channels=STAINS).model
    (file,) = apply(model, cells(MARROW, 1000, rng)[STAINS]).files
    assert file.scored == 1000
    assert "cleanup_gate_skipped" in codes(file.findings)


def test_a_lower_gain_is_flagged_and_calibration_moves_the_gates(dirty, rng):
    today = tube(rng, cells(MARROW, 4000, rng), cells("tumour", 1000, rng), debris("dim", 1000, rng))
    today[["FSC-A", "FSC-H"]] *= 0.6
    assert "cleanup_cuts_cells" in codes(apply(dirty.model, today).files[0].findings)
    moved = calibrate(dirty.model, sample=today).model
    assert passing(moved, today.loc[0]) > 0.98
    assert passing(moved, today.loc[2]) < 0.1


def test_the_gates_are_saved_and_exported(dirty, tmp_path):
    cytorule.save(dirty.model, tmp_path / "model.json")
    model = cytorule.load(tmp_path / "model.json")
    assert model.cleanup == dirty.model.cleanup
    assert b"Single" in export(model, to="gatingml").document


def test_bacteria_lose_nothing(data):
    files = sorted((data / "cells" / "pure_tubes").glob("*.fcs"))
    result = fit(classes={"a": files[:2], "b": files[2:4], "c": files[4:]}, keep="c", method="lda")
    assert not result.cleaning.removed
