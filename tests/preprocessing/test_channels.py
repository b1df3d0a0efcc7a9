import numpy as np
import pytest
from preprocessing.tubes import PANEL, SEEN, tube

from cytorule import CytoruleError
from cytorule.data.channels import find, match
from cytorule.data.roles import named_as_bookkeeping
from cytorule.data.sample import Channel
from cytorule.preprocessing.channels import saturation_level
from cytorule.preprocessing.learning import learn

rng = np.random.default_rng(0)


@pytest.mark.parametrize("channels", ["CD34", np.array(["CD34"])])
def test_one_channel_may_be_named_alone(channels):
    assert learn([tube()], channels=channels).names == ("CD34",)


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


@pytest.mark.parametrize(
    ("names", "instrument", "is_left_out"),
    [
        (["Nd142Di", "Er170Di", "Width"], "DVSSCIENCES-CYTOF-6.7.1016", True),
        (["CD3", "Center", "Offset", "Residual", "Width"], "", True),
        (["FSC-A", "FL1-A", "Width"], "Accuri C6", False),
    ],
)
def test_width_is_left_out_only_as_a_mass_cytometers_pulse_shape(names, instrument, is_left_out):
    sample = tube(names, rng.lognormal(4, 1, (300, len(names))), keywords={"$CYT": instrument})
    assert ("Width" in learn([sample]).left_out) == is_left_out


@pytest.mark.parametrize("twin", [Channel("FITC-A"), Channel("PE-A", "CD4")])
def test_the_advice_on_channels_of_one_name_can_be_followed(twin):
    sample = tube(["FSC-A", twin, twin])
    with pytest.raises(CytoruleError, match="name only other channels with `channels`") as refusal:
        learn([sample])
    assert refusal.value.code == "duplicate_channel"
    np.testing.assert_array_equal(learn([sample], channels=["FSC-A"]).apply(sample), SEEN[:, [0]])


@pytest.mark.parametrize(("at_top", "level"), [(2, None), (6, 1000)])
def test_a_chance_tie_at_the_top_is_no_saturation(at_top, level):
    assert saturation_level(Channel("A"), np.array([1, 2, 3, *[1000] * at_top], float)) == level
