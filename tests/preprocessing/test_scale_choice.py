import numpy as np
import pytest
from preprocessing.tubes import SEEN, SPILLOVER, TRUE, acquired, tube

from cytorule.data.sample import Channel
from cytorule.preprocessing.learning import learn
from cytorule.preprocessing.scale_choice import Transform, choose_scale
from cytorule.preprocessing.scales import Arcsinh, Linear, Log
from cytorule.preprocessing.transformed import ValueScale

rng = np.random.default_rng(0)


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


@pytest.mark.parametrize(
    ("instrument", "is_mass"),
    [
        ("CytoFLEX S", False),
        ("Cytofluorograf 50H", False),
        ("CyTOF2", True),
        ("CyTOF XT", True),
        ("Helios", True),
    ],
)
def test_only_a_mass_cytometer_is_scaled_as_one(instrument, is_mass):
    scales = learn([acquired(keywords={"$CYT": instrument})]).scales
    assert scales[1:] == ((Arcsinh(5),) * 2 if is_mass else learn([acquired()]).scales[1:])


def scale_of(values, name="PE-A", transform="auto"):
    asked = Transform.parse(transform)
    return choose_scale(Channel(name), np.array(values, float), asked, found=ValueScale.RAW, mass=False)[0]


def test_the_cofactor_is_twice_the_noise():
    assert scale_of(rng.normal(0, 50, 20_000)).cofactor == pytest.approx(100, rel=0.11)


@pytest.mark.parametrize(
    ("events", "negatives", "is_noise"),
    [(500, 4, False), (500, 25, True), (20_000, 40, False), (20_000, 250, True)],
)
def test_stray_negative_events_do_not_set_the_cofactor(events, negatives, is_noise):
    values = [*np.linspace(100, 200, events), *[-1000] * negatives]
    assert (scale_of(values).cofactor == 3000) == is_noise


def test_without_noise_the_cofactor_is_low_but_within_five_decades_of_the_top():
    assert scale_of(np.arange(1, 1001)).cofactor == 21
    assert scale_of(np.geomspace(1e-6, 1e6, 100_001)).cofactor == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(("top", "kind"), [(3e4, Linear), (1e6, Arcsinh)])
def test_scatter_is_linear_unless_it_spans_decades(top, kind):
    assert isinstance(scale_of(np.geomspace(1e3, top, 500), "SSC-A"), kind)


def test_logicle_width_without_negatives_and_with_huge_ones():
    assert scale_of([1, 1000], transform="logicle").w == 0.5
    assert scale_of([-900, 1000], transform="logicle").w == 2
