import os
import shutil

import pytest

from cytorule.app.folder import Folder
from cytorule.app.gates.plot import Plot
from cytorule.app.workbench import Workbench


@pytest.fixture
def bench(tmp_path):
    return Workbench(Folder(tmp_path), {}, [])


def test_a_sheet_saved_elsewhere_is_read_again_unless_it_was_edited_here(bench, tmp_path):
    def label_after_saving(label):
        (tmp_path / "sheet.csv").write_text(f"sample,label,CD4\nP1,{label},1\n")
        bench.open_sheet("sheet.csv")
        return bench.sheets["sheet.csv"].rows[0][1]

    assert [label_after_saving("aml"), label_after_saving("normal")] == ["aml", "normal"]
    bench.sheets["sheet.csv"].paste("typed", 0, 1)
    assert label_after_saving("aml") == "typed"


def test_a_gate_file_saved_elsewhere_is_read_again(bench, tmp_path):
    (tmp_path / "a.csv").write_text("CD4,CD8\n" + "".join(f"{n % 17}.5,{n % 13}.5\n" for n in range(300)))
    shutil.copy(tmp_path / "a.csv", tmp_path / "b.csv")
    drawing = bench.gating("a.csv", "")
    plot = Plot(drawing, None, list(drawing.axes.values()))
    for gates in (1, 2):
        drawing.add(plot.region("box", [[0.1, 0.1], [0.5, 0.5]]), plot.axes, None)
        drawing.save(tmp_path / "gates.xml")
        os.utime(tmp_path / "gates.xml", (gates, gates))
        assert len(bench.gating("b.csv", "gates.xml").gates) == gates
    assert bench.gating("a.csv", "") is drawing
