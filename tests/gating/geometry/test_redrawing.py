import numpy as np

from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.redrawing import redrawn
from cytorule.gating.geometry.regions import Polygon
from cytorule.preprocessing.scales import Arcsinh

LINEAR = (Axis(Signal("A")), Axis(Signal("B")))
ARCSINH = (Axis(Signal("A"), Arcsinh(150)), Axis(Signal("B"), Arcsinh(150)))


def holds(polygon, x, y):
    return polygon.contains([axis.place(values) for axis, values in zip(polygon.axes, (x, y), strict=True)])


def test_a_slanted_edge_stays_in_place_on_other_scales_without_needless_vertices():
    wedge = redrawn(Polygon(LINEAR, np.array([(0.0, 0), (1000, 0), (0, 1000)])), ARCSINH)
    x = np.linspace(1, 999, 2000)
    assert holds(wedge, x, 1000 - x - 0.002).all()
    assert not holds(wedge, x, 1000 - x + 0.002).any()
    assert len(wedge.vertices) < 2500


def test_a_gate_on_the_edge_of_its_plot_still_holds_events_far_off_scale():
    bounded = tuple(Axis(axis.source, low=0, high=1000) for axis in LINEAR)
    corner = redrawn(Polygon(bounded, np.array([(500.0, 0), (1000, 0), (1000, 500), (500, 500)])), LINEAR)
    assert holds(corner, np.array([50_000.0, 400]), np.array([250.0, 250])).tolist() == [True, False]
