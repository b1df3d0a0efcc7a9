import numpy as np
import pytest

from cytorule.gating.flowjo.framing import biexponential
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Ellipsoid, Polygon
from cytorule.gating.geometry.scales import scaled
from cytorule.gating.geometry.tracing import traced
from cytorule.preprocessing.scales import Arcsinh, Linear, Logicle

SIGNALS = Signal("A"), Signal("B")
ARCSINH = tuple(Axis(signal, Arcsinh(150)) for signal in SIGNALS)
PLOTS = tuple(biexponential(signal, -1000, 262144, 150) for signal in SIGNALS)
REACH = np.array([(plot.low, plot.high) for plot in PLOTS])
SHAPES = [
    Polygon(ARCSINH, np.array([(-20.0, -19), (20, 12), (20, -19)])),
    Polygon(ARCSINH, np.array([(-1.0, 0), (7, 1), (3, 3), (5, 7), (0, 5.5)])),
    Ellipsoid(ARCSINH, np.array([3.0, 0]), np.array([[4.0, 3], [3, 4]]), 3.0),
]


def holds(shape, values):
    return shape.contains([axis.place(column) for axis, column in zip(shape.axes, values.T, strict=True)])


def joined(vertices, axes, steps=0):
    columns = [scaled(axis.scale, column) for axis, column in zip(axes, vertices.T, strict=True)]
    return Polygon(tuple(axes), np.column_stack(columns), steps)


def on_plot(shares):
    return np.column_stack([plot.scale.inverse(column) for plot, column in zip(PLOTS, shares.T, strict=True)])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_traced_shape_lies_on_the_plot_and_is_the_same_on_any_scales(shape):
    vertices = traced(shape, PLOTS, REACH)
    assert (vertices >= REACH[:, 0]).all() and (vertices <= REACH[:, 1]).all() and len(vertices) < 250
    events = on_plot(np.random.default_rng(0).random((20_000, 2)))
    logicle = Logicle(262144, 0.5)
    for scales in (
        (Linear(), Linear()),
        (logicle, logicle),
        (Linear(), logicle),
        [plot.scale for plot in PLOTS],
    ):
        axes = [Axis(signal, scale) for signal, scale in zip(SIGNALS, scales, strict=True)]
        assert np.count_nonzero(holds(joined(vertices, axes), events) != holds(shape, events)) <= 15
    assert len(traced(shape, PLOTS, REACH, by_hand=True)) < len(vertices) / 3


@pytest.mark.parametrize("shape", SHAPES)
def test_on_flowjos_grid_it_holds_the_steps_whose_middles_the_shape_holds(shape):
    middles = on_plot((np.indices((256, 256)).reshape(2, -1).T + 0.5) / 256)
    on_grid = joined(traced(shape, PLOTS, REACH, steps=256), PLOTS, 256)
    assert np.count_nonzero(holds(on_grid, middles) != holds(shape, middles)) <= 8
    rounded_blindly = joined(traced(shape, PLOTS, REACH), PLOTS, 256)
    assert np.count_nonzero(holds(rounded_blindly, middles) != holds(shape, middles)) > 30


def test_a_gate_on_the_edge_of_its_plot_is_extended_to_hold_the_events_piled_there():
    bounded = tuple(Axis(signal, low=0, high=1000) for signal in SIGNALS)
    wedge = Polygon(bounded, np.array([(500.0, 100), (1200, 100), (1200, 800)]))
    vertices = traced(wedge, bounded, np.array([(0, 5000.0), (0, 1000)]))
    events = np.array([(4000.0, 590), (4000, 610), (4000, 90)])
    assert holds(joined(vertices, [Axis(signal) for signal in SIGNALS]), events).tolist() == [
        True,
        False,
        False,
    ]
