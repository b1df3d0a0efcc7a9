import gate_documents as doc
import numpy as np
import pytest
from gate_documents import entry, inside, node, tube, workspace
from msgspec.structs import replace

import cytorule
from cytorule.gating import GateFile, count

ONE_PER_STEP = 'linear t:minRange="0" t:maxRange="256" gain="1"'


def document(vertices, scale, resolution):
    shape = doc.polygon("A", "B", vertices).replace("eventsInside", f"{resolution} eventsInside")
    return workspace(entry(node("g", shape), scales=dict.fromkeys("AB", scale)))


@pytest.mark.parametrize(("folder", "counts"), [("flowjo_tissues", 212), ("flowjo", 15)])
def test_every_stored_count_is_met(data, folder, counts):
    folder = data / "cells" / folder
    result = count(folder / "gating.wsp", sorted(folder.glob("*.fcs")))
    assert [row.difference for row in result.counts] == [0] * counts


@pytest.mark.parametrize(
    ("resolution", "expected"),
    [('gateResolution="256"', [1, 0, 1, 1]), ('gateResolution="1024"', [0, 0, 0, 1]), ("", [0, 0, 0, 0])],
)
def test_events_and_vertices_go_to_the_nearest_step_and_the_outline_is_inside(resolution, expected):
    wedge = document([(10.3, 10.3), (20, 10.3), (10.3, 20)], ONE_PER_STEP, resolution)
    sample = tube([(9.6, 12), (9.4, 12), (15.4, 15.4), (10.2, 12)], "AB")
    assert inside(wedge, "g", sample) == expected


def test_a_log_axis_rounds_and_a_vertex_under_its_floor_stays_there():
    scale = 'log t:offset="1" t:decades="2.56"'  # a step is a hundredth of a decade
    wedge = document([(0.1, 1), (10, 1), (10, 100)], scale, 'gateResolution="256"')
    assert inside(wedge, "g", tube([(10**1.004, 5), (10**1.006, 5), (1, 9), (1, 11)], "AB")) == [1, 0, 1, 0]


def test_a_saved_parent_keeps_its_grid_and_a_table_follows_it(tmp_path):
    rng = np.random.default_rng(0)
    good, bad = (tube(rng.normal(middle, 8, (500, 2)), "AB") for middle in (25, 60))
    model = cytorule.cells.fit(
        classes={"good": [good], "bad": [bad]}, keep="good", method="lda", transform="none"
    ).model
    drawn = GateFile(
        document([(10.4, 10.4), (40, 10.4), (10.4, 40)], ONE_PER_STEP, 'gateResolution="256"'), "w.wsp"
    )
    parent = drawn.population("g", good)
    cytorule.save(replace(model, parent=parent), tmp_path / "model.json")
    saved = cytorule.load(tmp_path / "model.json")
    assert saved.parent.gates[0].region.steps == 256
    (check,) = cytorule.cells.export(saved, to="lut", sample=good).checks
    assert check.kept == parent.members(good).sum() and check.lost <= 0.02 * check.kept
