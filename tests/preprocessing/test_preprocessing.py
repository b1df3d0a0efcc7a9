from dataclasses import replace

import flowutils
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytorule
from cytorule import CytoruleError
from cytorule.data.channels import find, match
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.scales import Arcsinh, Linear, Log, Logicle

SPILLOVER = Spillover(("FITC-A", "PE-A"), np.array([[1, 0.3], [0.05, 1]]))
PANEL = (Channel("FSC-A"), Channel("FITC-A", "CD3"), Channel("PE-A", "CD34"))
rng = np.random.default_rng(0)
TRUE = np.column_stack(
    [rng.normal(8e4, 1e4, 2000), rng.lognormal(5, 2, (2000, 2)) + rng.normal(0, 50, (2000, 2))]
)
SEEN = np.column_stack([TRUE[:, 0], TRUE[:, 1:] @ SPILLOVER.matrix])


def tube(channels=PANEL, values=SEEN, name="tube.fcs", **fields):
    channels = tuple(Channel(c) if isinstance(c, str) else c for c in channels)
    return Sample(name, channels, len(values), lambda start, stop: values[start:stop], **fields)


def test_scales_agree_with_numpy_and_invert():
    x = np.concatenate([rng.standard_cauchy(5000) * 1e3, [0, 1e-9, 1e12]])
    np.testing.assert_allclose(Arcsinh(150).forward(x), np.arcsinh(x / 150), atol=1e-14)
    np.testing.assert_allclose(Log(0.1).forward(x), np.log10(x.clip(0.1)), atol=1e-14)
    for scale in (Linear(), Log(0.1), Arcsinh(5), Logicle(262144, 0.5)):
        np.testing.assert_allclose(scale.inverse(scale.forward([1, 50, 2e5])), [1, 50, 2e5], rtol=1e-9)
    # From the Gating-ML 2.0 specification's table for T 1000, W 1, M 4, A 0
    assert Logicle(1000, 1, 4).forward([-10, 0, 10, 1000]) == pytest.approx(
        [0.067574, 0.25, 0.432426, 1], abs=1e-6
    )


def test_compensation_is_applied_exactly_once():
    raw = tube(spillover=SPILLOVER)
    exported = tube(["FSC-A", Channel("Comp-FITC-A", "CD3"), Channel("Comp-PE-A", "CD34")], TRUE)
    for setting in ("auto", SPILLOVER):
        pre = learn([raw], transform="none", compensation=setting)
        np.testing.assert_allclose(pre.apply(raw), TRUE, atol=1e-8)
        np.testing.assert_array_equal(pre.apply(exported), TRUE)
        assert pre.changes(exported) == ([], [])
    np.testing.assert_array_equal(learn([raw], transform="none", compensation="none").apply(raw), SEEN)
    np.testing.assert_allclose(
        learn([raw], channels=["CD3"], transform="none").apply(raw), TRUE[:, [1]], atol=1e-8
    )


def test_matrix_from_a_file(tmp_path):
    (tmp_path / "matrix.csv").write_text(",FITC-A,PE-A\nFITC-A,1,0.3\nPE-A,0.05,1\n")
    pre = learn([tube()], transform="none", compensation=tmp_path / "matrix.csv")
    np.testing.assert_allclose(pre.apply(tube()), TRUE, atol=1e-8)


def test_real_compensation_agrees_with_flowutils(data):
    sample = cytorule.read(data / "cells/flowjo/68983.fcs")
    pre = learn([sample], transform="none")
    columns = [find(sample, name) for name in sample.spillover.channels]
    known = flowutils.compensate.compensate(sample.values.astype(float), sample.spillover.matrix, columns)
    np.testing.assert_allclose(pre.apply(sample), known[:, pre.bind(sample).columns], atol=1e-6)


def test_compensated_and_uncompensated_files_do_not_mix():
    with pytest.raises(CytoruleError, match=r"bare\.fcs has no spillover matrix"):
        learn([tube(spillover=SPILLOVER), tube(name="bare.fcs")])
    assert "no spillover matrix" in learn([tube(spillover=SPILLOVER)]).changes(tube())[0][0]


def test_an_identity_matrix_counts_as_none():
    real, empty = tube(spillover=SPILLOVER), tube(spillover=Spillover(SPILLOVER.channels, np.eye(2)))
    with pytest.raises(CytoruleError, match="has an empty spillover matrix"):
        learn([real, empty])
    assert "has an empty spillover matrix" in learn([real]).changes(empty)[0][0]
    assert not learn([empty, tube()]).compensated


def test_only_a_file_from_an_instrument_is_known_to_be_uncompensated():
    ranged, raw = [Channel(c.name, c.label, 262144) for c in PANEL], tube(spillover=SPILLOVER)
    assert learn([tube(ranged)]).changes(raw)[0] == ["is compensated, while the training files were not"]
    assert learn([tube(ranged, compensated=True)]).changes(raw) == ([], [])
    assert learn([tube()]).changes(raw) == learn([tube()]).changes(tube(ranged)) == ([], [])


@pytest.mark.parametrize("channels", ["CD34", np.array(["CD34"])])
def test_one_channel_may_be_named_alone(channels):
    assert learn([tube()], channels=channels).names == ("CD34",)


@given(st.permutations(range(3)), st.integers(1, 700))
def test_channel_order_and_block_size_change_nothing(order, size):
    pre = learn([tube(spillover=SPILLOVER)])
    other = tube([PANEL[i] for i in order], SEEN[:700, order], spillover=SPILLOVER)
    binding = pre.bind(other)
    blocks = [binding.scaled(other.rows(start, start + size)) for start in range(0, 700, size)]
    np.testing.assert_array_equal(np.concatenate(blocks), pre.apply(tube(spillover=SPILLOVER))[:700])


def test_values_that_are_not_finite_stay_so():
    values = SEEN[:3].copy()
    values[0, 1], values[1, 2] = np.inf, np.nan
    scaled = learn([tube(spillover=SPILLOVER)]).apply(tube(values=values, spillover=SPILLOVER))
    assert np.isnan(scaled).any(axis=1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    "name",
    [
        "Time",
        "TIME2",
        "Event #",
        "Event_length",
        "BC3",
        "label",
        "Sample ID",
        "rep",
        "batch",
        "score",
        "keep",
        "true_label",
        "OmiqFileIndex",
        "Orig_Row_Number",
        "TLSW",
        "PlateLocationX",
    ],
)
def test_bookkeeping_is_known_by_name(name):
    pre = learn([tube([*PANEL, name], np.column_stack([SEEN, rng.normal(size=2000)]))])
    assert list(pre.left_out) == [name]


@pytest.mark.parametrize(
    "column",
    [
        np.cumsum(rng.random(2000)),
        rng.permutation(2000),
        np.repeat([0.5, 2.5], 1000),
        rng.integers(1, 4, 2000),
        rng.choice(3, 2000, p=[0.6, 0.3, 0.1]),
        rng.integers(0, 40, 2000),
        rng.permutation(20_000)[:2000],
        -np.cumsum(rng.random(2000)),
    ],
)
def test_bookkeeping_is_known_by_behaviour(column):
    assert list(learn([tube([*PANEL, "X"], np.column_stack([SEEN, column]))]).left_out) == ["X"]


@pytest.mark.parametrize(
    "name",
    [
        *("BC1(La139)Dd", "BC1.La139.Dd", "102Pd_BC1", "X102Pd_BC1", "102Pd_BC", "Pd104_BC2", "BC1_Pd102"),
        *("MCB1", "102Pd_MCB", "Pd102Di_102Pd_BC1", "Cd106_BC1", "BC1(Cd106)Di", "89Y_CD45_BC", "Pd105Di"),
        *("Sample_ID(La139)Dd", "140Ce_beadDist"),
    ],
)
def test_a_metal_does_not_hide_bookkeeping(name):
    assert named_as_bookkeeping(Channel(name)) and named_as_bookkeeping(Channel("Pd102Di", name))


@pytest.mark.parametrize(
    "name",
    ["BCL2", "Bcl-6(Dy163)Dd", "158Gd_BCMA", "BCR_Nd142", "142Nd_Id2", "CD106", "MCB", "PD1", "104Pd_CD45"],
)
def test_markers_that_resemble_barcodes_are_measurements(name):
    assert not named_as_bookkeeping(Channel(name)) and not named_as_bookkeeping(Channel("Nd142Di", name))


@pytest.mark.parametrize("name", ["CD25 (BC96)", "CD45 BC8", "BC"])
def test_a_clone_is_no_barcode(name):
    assert not named_as_bookkeeping(Channel(name)) and not named_as_bookkeeping(Channel("PE-A", name))


def test_bookkeeping_is_known_by_its_fcs_type():
    values = np.column_stack([SEEN, rng.normal(size=2000)])
    assert list(learn([tube([*PANEL, "X"], values, keywords={"$P4TYPE": "Classification"})]).left_out) == [
        "X"
    ]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("Id2", SEEN[:, 1]),
        ("Class 2", SEEN[:, 1]),
        ("Nd142Di", rng.poisson(2, 2000)),
        ("CD117", np.where(np.arange(2000) % 400, 1, SEEN[:, 1])),
        ("Area", rng.poisson(80, 2000)),
    ],
)
def test_measurements_that_resemble_bookkeeping_are_used(name, column):
    assert not learn([tube([*PANEL, name], np.column_stack([SEEN, column]))]).left_out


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


def test_an_unlabelled_first_file_hides_no_difference_between_the_others():
    unstained = tube([c.name for c in PANEL])
    assert learn([unstained, tube()]).names == ("FSC-A", "CD3", "CD34")
    with pytest.raises(CytoruleError, match="has CD8 on detector PE-A, where CD34 is expected"):
        learn([unstained, tube(), tube([*PANEL[:2], Channel("PE-A", "CD8")])])
    fewer = tube(PANEL[:2], SEEN[:, :2], name="fewer.fcs")
    assert learn([fewer, tube()]).left_out == {"CD34 (PE-A)": "not in fewer.fcs"}


def test_the_clock_cannot_be_chosen():
    with pytest.raises(CytoruleError, match="holds time"):
        learn([tube(["FSC-A", "CD3", "Time"])], channels=["CD3", "time"])


def test_default_scales():
    assert [type(scale) for scale in learn([tube()]).scales] == [Linear, Arcsinh, Arcsinh]
    assert learn([tube(keywords={"$CYT": "DVSSCIENCES-CYTOF-6"})]).scales[1] == Arcsinh(5)
    assert isinstance(learn([tube(["SSC-A"], np.abs(SEEN[:, [1]]))]).scales[0], Arcsinh)
    amplified = Channel("FL1-H", range=1024, integer=True, decades=4, offset=1)
    assert learn([tube([amplified], np.abs(SEEN[:, [1]]))]).scales == (Log(1),)
    transformed = tube(values=np.arcsinh(TRUE / 150), spillover=SPILLOVER)
    np.testing.assert_array_equal(learn([transformed]).apply(transformed), transformed.values)


def test_logicle_width_is_bounded():
    values = np.abs(SEEN)
    values[0] = -1e-3
    assert learn([tube(values=values)], transform="logicle").scales[1].w == 0.25


def test_saturation_is_a_pile_up():
    clipped = tube(values=SEEN.clip(max=[np.inf, 5000, np.inf]))
    saturated = learn([clipped]).bind(clipped).saturated(clipped.values)
    np.testing.assert_array_equal(saturated, [np.inf, 5000, np.inf] <= SEEN)


@pytest.mark.parametrize(
    "name",
    [
        "CD34",
        "CD34 PE-A",
        "CD34 APC-A750",
        "cd34",
        "CD 34",
        "CD34 PE",
        "CD34-PE-Cy5.5",
        "PE CD34",
        "148Nd_CD34",
    ],
)
def test_spellings_of_one_marker(name):
    assert match(tube(["CD3", "CD340", name]), PANEL[2]) == 2
    assert match(tube([PANEL[1], Channel("PE-A", name)]), PANEL[2]) == 1
    assert find(tube(), name) == 2


def test_other_markers_are_refused():
    with pytest.raises(CytoruleError, match="has CD117 on detector PE-A, where CD34 is expected"):
        match(tube([Channel("PE-A", "CD117"), Channel("APC-A", "CD34")]), PANEL[2])
    for present, wanted in (("CD45RA", "CD45"), ("PE-A", "FITC-A"), ("FL2 Log", "FL1 Log"), ("CD4-", "CD4+")):
        with pytest.raises(CytoruleError, match="has no"):
            match(tube([present]), Channel(wanted))
    with pytest.raises(CytoruleError, match=r"GFP \(FL7-A\), GFP \(FL7-H\)"):
        find(tube([Channel("FL7-A", "GFP"), Channel("FL7-H", "GFP")]), "GFP")
    with pytest.raises(CytoruleError, match="Did you mean CD34"):
        find(tube(), "CD344")


@pytest.mark.parametrize(
    ("present", "wanted"),
    [
        (Channel("PE-H", "CD4"), Channel("PE-A", "CD4")),
        (Channel("CD11 PE-A"), Channel("CD11a")),
        (Channel("FS Log"), Channel("FS Lin")),
        (Channel("FL1 PEAK"), Channel("FL2 PEAK")),
        (Channel("PE (YG)-A"), Channel("PE-Cy7 (YG)-A")),
        (Channel("PE-A", "Granzyme H"), Channel("PE-A", "Granzyme A")),
    ],
)
def test_similar_names_of_other_measurements_are_refused(present, wanted):
    with pytest.raises(CytoruleError):
        match(tube([present]), wanted)


def test_a_marker_is_followed_from_a_detector_left_blank():
    assert match(tube(["PE-A", Channel("APC-A", "CD34")]), PANEL[2]) == 1
    assert match(tube(["PE-A", Channel("PE-H", "CD34")]), PANEL[2]) == 0
    assert match(tube([Channel("PE-A", "CD34-A")]), PANEL[2]) == 0
    assert learn([tube()]).changes(tube([*PANEL[:2], "PE-A"])) == (
        [],
        ["no marker named on the detector of CD34"],
    )


def test_changed_settings():
    def on(**settings):
        return tube(
            [Channel("FL1", **({"range": 1024, "integer": True, "voltage": 500} | settings))], SEEN[:, [1]]
        )

    pre = learn([replace(on(), keywords={"$CYT": "Calibur"})])
    assert pre.changes(on(voltage=520)) == ([], ["another voltage or gain than in training for FL1"])
    assert "another range" in pre.changes(on(range=4096))[0][0]
    assert "measured on Navios" in pre.changes(replace(on(), keywords={"$CYT": "Navios"}))[0][0]
