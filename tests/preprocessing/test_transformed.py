from dataclasses import replace

import numpy as np
import pytest
from preprocessing.tubes import PANEL, SEEN, SPILLOVER, TRUE, acquired, tube

import cytorule
from cytorule import CytoruleError
from cytorule.io.copies import write_with
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.scales import Arcsinh, Log, Logicle

rng = np.random.default_rng(0)


def test_raw_values_are_not_taken_for_transformed_ones():
    dead = tube([*PANEL, "V1", "V2", "V3"], np.column_stack([SEEN, np.zeros((2000, 3))]), spillover=SPILLOVER)
    dim = tube(values=rng.normal(80, 50, (2000, 3)), spillover=SPILLOVER)
    volts = tube(values=SEEN / SEEN.max(), spillover=SPILLOVER)
    for pre in (learn([dead]), learn([dim]), learn([volts], transform="arcsinh")):
        assert pre.compensated
        assert isinstance(pre.scales[1], Arcsinh)


def test_values_that_flowcore_transformed_are_not_compensated():
    shown = tube(
        values=rng.normal(2000, 400, (2000, 3)), spillover=SPILLOVER, keywords={"TRANSFORMATION": "custom"}
    )
    np.testing.assert_array_equal(learn([shown]).apply(shown), shown.values)


def test_raw_and_transformed_files_do_not_mix():
    with pytest.raises(CytoruleError, match=r"asinh\.fcs holds values that are already transformed"):
        learn([tube(), tube(values=np.arcsinh(TRUE / 150), name="asinh.fcs")])


DIM = rng.normal(80, 50, (2000, 3))
TINY = rng.normal(3, 2, (2000, 3))
ARCSINH = np.column_stack([TRUE[:, 0], np.arcsinh(TRUE[:, 1:] / 150)])


@pytest.mark.parametrize("values", [DIM, TINY])
@pytest.mark.parametrize("spillover", [None, SPILLOVER])
def test_a_file_as_an_instrument_wrote_it_is_raw(values, spillover, tmp_path):
    sample = acquired(values, spillover=spillover)
    write_with(sample, tmp_path / "scored.fcs", ["keep"], lambda block: np.ones((len(block), 1)))
    for pre in (learn([sample]), learn([cytorule.read(tmp_path / "scored.fcs")])):
        assert not pre.transformed
        assert isinstance(pre.scales[1], Arcsinh)
        assert pre.compensated == (spillover is not None)


@pytest.mark.parametrize(
    "sample",
    [
        acquired(ARCSINH, keywords={"TRANSFORMATION": "custom"}, spillover=SPILLOVER),
        acquired(ARCSINH, top=8, spillover=SPILLOVER),
        acquired(ARCSINH, keywords={"$CYT": ""}, spillover=SPILLOVER),
        tube(values=2 * ARCSINH),
        tube(values=rng.uniform(0, 4096, (2000, 3))),
        tube(values=4096 * rng.random((2000, 3)) ** 3),
    ],
)
def test_evidence_of_rewriting_lets_the_values_speak(sample):
    pre = learn([sample])
    assert pre.transformed and learn([sample], transform="none").transformed
    np.testing.assert_array_equal(pre.apply(sample), sample.values)


@pytest.mark.parametrize(
    "values",
    [rng.uniform(0, 10_000, (2000, 3)), 4096 * rng.random((2000, 3)) ** 6, 45 * rng.random((2000, 3)) ** 6],
)
def test_a_table_that_is_too_high_or_too_crowded_is_raw(values):
    assert not learn([tube(values=values)]).transformed


@pytest.mark.parametrize("trace", [{"FCSVERSION": "3"}, {"$ORIGINALITY": "DataModified"}])
def test_small_values_in_a_file_that_was_saved_again_need_an_answer(trace):
    sample = acquired(TINY, keywords=trace, spillover=SPILLOVER)
    with pytest.raises(CytoruleError, match="transform='arcsinh'") as refusal:
        learn([sample])
    assert (refusal.value.code, refusal.value.parameter) == ("raw_or_transformed", "transform")
    assert learn([sample], transform="arcsinh").compensated
    np.testing.assert_array_equal(learn([sample], transform="none").apply(sample), TINY)
    assert learn([acquired(DIM, keywords=trace, spillover=SPILLOVER)]).compensated


@pytest.mark.parametrize(
    ("make", "raw", "odd", "keywords"),
    [
        (acquired, TRUE, ARCSINH, {}),  # the keywords were left as they were
        (tube, np.abs(TRUE), np.abs(ARCSINH), {}),  # no negative noise, as from a mass cytometer
        (acquired, TRUE, 500 * ARCSINH, {"TRANSFORMATION": "custom"}),
    ],
)
def test_one_transformed_file_is_found_wherever_it_is(make, raw, odd, keywords):
    for place in (0, 1, 17, 39):
        samples = [make(values=raw, name=f"{i:02}.fcs") for i in range(40)]
        samples[place] = make(values=odd[:250], name=f"{place:02}.fcs", keywords=keywords)
        with pytest.raises(CytoruleError, match=rf"{place:02}\.fcs holds values that are already"):
            learn(samples)


def test_a_blank_or_a_few_dim_events_are_not_taken_for_a_transformed_file():
    assert not learn([acquired(TINY, "blank.fcs"), acquired(np.abs(TRUE))]).transformed
    assert not learn([tube(values=TINY[:30], name="few.csv"), tube()]).transformed


@pytest.mark.parametrize("stains", [ARCSINH[:, 1:], ARCSINH[:, 1:] / 10, np.log10(np.abs(TRUE[:, 1:]) + 1)])
def test_values_transformed_without_a_trace_are_not_compensated_in_silence(stains):
    sample = acquired(np.column_stack([TRUE[:, 0], stains]), spillover=SPILLOVER)
    with pytest.raises(CytoruleError, match="transform='none'") as refusal:
        learn([sample])
    assert (refusal.value.code, refusal.value.parameter) == ("raw_or_transformed", "transform")
    np.testing.assert_array_equal(learn([sample], transform="none").apply(sample), sample.values)


@pytest.mark.parametrize(("values", "top"), [(TINY / 10, 1000), (10 * SEEN / SEEN.max(axis=0), 262144)])
def test_tiny_values_are_raw_on_a_fine_range_or_with_a_long_bright_tail(values, top):
    assert learn([acquired(values, top=top, spillover=SPILLOVER)]).compensated


def test_real_stains_under_any_usual_transform_are_told_from_dim_ones(data):
    sample = cytorule.read(data / "cells" / "flowjo" / "68983.fcs")
    sample = replace(sample, keywords={"$CYT": "LSRII"})
    stains = np.array([channel.name in sample.spillover.channels for channel in sample.channels])
    for scale in (Arcsinh(5), Arcsinh(150), Arcsinh(1000), Logicle(262144, 0.5), Log(1)):
        with pytest.raises(CytoruleError, match="may have transformed"):
            learn([sample.holding(np.where(stains, scale.forward(sample.values), sample.values))])
    for file in [*(data / "faults" / "dim_raw").iterdir(), data / "fcs" / "macsquant-fcs31.fcs"]:
        assert not learn([cytorule.read(file)]).transformed
