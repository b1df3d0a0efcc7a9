import numpy as np
import pytest

import cytorule
from cytorule import CytoruleError
from cytorule.app.gates.gating import Gating
from cytorule.app.gates.plot import Plot

POLYGON = [[0.1, 0.1], [0.8, 0.2], [0.9, 0.9], [0.3, 0.7]]


def counts(gating):
    return {frequency.path: frequency.events for frequency in gating.frequencies()}


def counted(gates, file):
    return {row["path"]: row["events"] for row in cytorule.gating.count(gates, file).summary()["counts"]}


@pytest.fixture
def drawn(demo):
    """A rectangle on scatter, a polygon on two stains inside it, and a range inside that."""
    gating = Gating(cytorule.read(demo.folder / "cells/marrow.fcs"))
    axes, parent = list(gating.axes.values()), None
    for shown, kind, places in (
        (axes[:2], "box", [[0, 0], [0.8, 0.9]]),
        (axes[2:4], "polygon", POLYGON),
        (axes[4:5], "box", [[0.4, 0], [1, 1]]),
    ):
        plot = Plot(gating, parent, shown)
        parent = gating.add(plot.region(kind, places), plot.axes, parent)
        assert np.allclose(plot.shapes(None)[0]["points"], places)
    return gating


def test_saved_gates_count_what_was_shown_and_open_again(drawn, tmp_path):
    plot = Plot(drawn, None, drawn.plots[0])
    before = counts(drawn)
    drawn.reshape(0, plot.region("box", [[0, 0], [0.5, 0.5]]))
    assert all(0 < after < before[path] for path, after in counts(drawn).items())
    drawn.save(tmp_path / "gates.xml")
    assert counted(tmp_path / "gates.xml", drawn.sample) == counts(drawn)
    assert counts(Gating(drawn.sample, cytorule.gating.read_gates(tmp_path / "gates.xml"))) == counts(drawn)


def test_a_rectangle_to_the_edges_takes_in_the_events_piled_there(drawn):
    drawn.reshape(0, Plot(drawn, None, drawn.plots[0]).region("box", [[1, 1], [0, 0]]))
    assert counts(drawn)["Gate 1"] == drawn.sample.events


def test_deleting_a_gate_deletes_those_inside_it(drawn):
    first = counts(drawn)["Gate 1"]
    drawn.remove(1)
    assert counts(drawn) == {"Gate 1": first}


def test_saving_replaces_no_other_file(drawn, tmp_path):
    (tmp_path / "mine.xml").write_text("my gates")
    with pytest.raises(CytoruleError, match="exists already"):
        drawn.save(tmp_path / "mine.xml")


@pytest.mark.parametrize("name", ["flowjo/68983.fcs", "flowjo_tissues/390C_Liver_026.fcs"])
def test_flowjos_gates_are_shown_with_the_commands_counts(data, name):
    file = data / "cells" / name
    gating = Gating(cytorule.read(file), cytorule.gating.read_gates(file.with_name("gating.wsp")))
    assert counts(gating) == counted(file.with_name("gating.wsp"), file)
    for number, (gate, axes) in enumerate(zip(gating.gates, gating.plots, strict=True)):
        if axes:
            plot = Plot(gating, gate.parent, axes)
            assert all(axis["ticks"] for axis in plot.picture()["axes"])
            assert number in [shape["number"] for shape in plot.shapes(None)]


@pytest.mark.parametrize("name", ["flowjo/68983.fcs", "flowjo_tissues/390C_Liver_026.fcs"])
def test_flowjos_gates_all_survive_saving(data, name, tmp_path):
    file = data / "cells" / name
    gating = Gating(cytorule.read(file), cytorule.gating.read_gates(file.with_name("gating.wsp")))
    gating.save(tmp_path / "gates.xml")
    assert counted(tmp_path / "gates.xml", file) == pytest.approx(counts(gating), rel=0.03, abs=5)


def test_a_gating_knows_when_it_differs_from_its_file(data):
    file = data / "cells/flowjo/68983.fcs"
    gating = Gating(cytorule.read(file), cytorule.gating.read_gates(file.with_name("gating.wsp")))
    assert not gating.is_edited
    gating.rename(0, "Small cells")
    assert gating.is_edited
