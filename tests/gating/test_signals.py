from dataclasses import replace

import gate_documents as doc
import numpy as np
import pytest
from gate_documents import MATRIX, dimension, entry, gate, gatingml, inside, node, rectangle, tube, workspace

from cytorule import CytoruleError
from cytorule.data.spillover import UNREADABLE_MATRIX
from cytorule.findings import Finding
from cytorule.gating.geometry.axes import Signal
from cytorule.gating.signals import Signals


def test_compensation_happens_once_whatever_the_file_holds():
    gates = node("comp", rectangle("Comp-C", 9, 11)), node("raw", rectangle("C", 9, 11))
    document = workspace(entry(*gates, matrix=MATRIX))
    true = np.array([(100.0, 10), (0, 30), (50, 0)])
    raw = tube(true @ doc.SPILL.matrix, "BC")
    exported = tube(true, ["FJComp-B", "FJComp-C"])
    assert inside(document, "comp", raw) == inside(document, "comp", exported) == [1, 0, 0]
    assert inside(document, "raw", raw) == [0, 0, 1]
    with pytest.raises(CytoruleError, match="before compensation"):
        inside(document, "raw", exported)
    drawn_on_export = workspace(entry(gates[0]))
    assert inside(drawn_on_export, "comp", replace(raw, spillover=doc.SPILL)) == [1, 0, 0]
    with pytest.raises(CytoruleError, match="no matrix"):
        inside(drawn_on_export, "comp", raw)


def test_a_compensated_value_does_not_depend_on_other_gates_or_events():
    sample = tube(np.random.default_rng(0).normal(size=(200, 3)), spillover=doc.SPILL)
    alone, among = Signals((), sample), Signals((), sample)
    alone.add(wanted := Signal("B", "file"))
    for name in "ABC":
        among.add(Signal(name, "file"))
    one_by_one = [alone.read(sample.rows(row, row + 1)).values[wanted][0] for row in range(200)]
    assert among.read(sample.values).values[wanted].tolist() == one_by_one


def test_a_gate_that_needs_the_files_matrix_refuses_a_file_whose_matrix_cannot_be_read():
    document = gatingml(
        gate("Rectangle", "compensated", dimension("A", 1, compensation="FCS")),
        gate("Rectangle", "raw", dimension("A", 1)),
    )
    sample = tube([0, 2], "A", notes=(Finding(UNREADABLE_MATRIX, "warning", "its matrix is cut short"),))
    assert inside(document, "raw", sample) == [0, 1]
    with pytest.raises(CytoruleError, match="cannot be read") as refusal:
        inside(document, "compensated", sample)
    assert refusal.value.code == UNREADABLE_MATRIX
