import subprocess
import sys

import gate_documents as doc
import msgspec
import numpy as np
import pytest
from gate_documents import dimension, entry, gate, gatingml, inside, node, on_a, rectangle, tube, workspace

from cytorule import CytoruleError
from cytorule.data.sample import Channel
from cytorule.gating import GateFile, Population, count


def test_every_channel_that_a_file_lacks_is_named():
    document = gatingml(gate("Rectangle", "g", *(dimension(name, 1) for name in "AXYZ")))
    with pytest.raises(
        CytoruleError, match=r"no X channel.*gates on Y, Z fail too\. If the channels were renamed"
    ):
        inside(document, "g", on_a(1))


def test_nan_belongs_to_no_gate_not_even_a_complement(tmp_path):
    document = gatingml(gate("Rectangle", "high", dimension("A", 10)), doc.boolean("low", "not", "high"))
    sample = tube([(20, np.nan), (5, 0), (np.nan, 0), (np.inf, 0)], "AB")
    assert inside(document, "high", sample) == [1, 0, 0, 0]
    assert inside(document, "low", sample) == [0, 1, 0, 0]
    (tmp_path / "g.xml").write_bytes(document)
    assert "2 events hold NaN or infinity" in count(tmp_path / "g.xml", sample).findings()[0].message


def test_a_population_follows_its_channels_and_refuses_another_marker():
    gates = GateFile(workspace(entry(node("g", rectangle("A", 5)))), "w.wsp")
    population = gates.population("g", tube([(9, 0)], [Channel("A", "CD3"), "B"]))
    assert population.members(tube([(0, 9), (9, 0)], ["B", Channel("A", "cd3")])).tolist() == [True, False]
    with pytest.raises(CytoruleError, match=r"Gate 'g'.*CD19.*CD3"):
        population.bind(tube([9], [Channel("A", "CD19")]))


@pytest.mark.parametrize(
    "change", [{"parent": 0}, {"region": {"type": "boolean", "operation": "or", "operands": [[3, False]]}}]
)
def test_a_damaged_population_does_not_load(change):
    box = {"type": "box", "axes": [{"source": {"type": "signal", "name": "A"}}], "low": [1], "high": [None]}
    assert msgspec.convert({"gates": [{"name": "g", "region": box}]}, Population).name == "g"
    with pytest.raises(msgspec.ValidationError, match="does not come before it"):
        msgspec.convert({"gates": [{"name": "g", "region": box} | change]}, Population)


def test_carrying_a_population_loads_no_heavy_library():
    code = "import sys, cytorule.gating; sys.exit(any(m in sys.modules for m in ('lxml', 'scipy', 'numba')))"
    subprocess.run([sys.executable, "-c", code], check=True)
