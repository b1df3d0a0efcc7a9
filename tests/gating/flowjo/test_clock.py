import gate_documents as doc
import numpy as np
import pytest
from gate_documents import entry, inside, node, rectangle, tube, workspace

import cytorule
from cytorule import CytoruleError
from cytorule.data.sample import Channel
from cytorule.gating import GateFile, count, read_gates
from cytorule.gating.flowjo.clock import Clock


@pytest.mark.parametrize(
    ("stated", "time"), [(0.01, "Time"), ("xxx", Channel("Time", gain=100)), (5, Channel("Time", gain=100))]
)
def test_time_gates_run_on_flowjos_clock(stated, time):
    scales = {"Time": 'linear t:minRange="0" t:maxRange="100" gain="0.02"'}
    document = workspace(
        entry(node("t", rectangle("Time", 10, 20)), scales=scales, keywords={"$TIMESTEP": stated})
    )
    assert inside(document, "t", tube([4, 6, 9, 11], [time])) == [0, 1, 1, 0]


def test_a_files_own_clock_is_the_one_that_flowjo_stored(data):
    folder = data / "cells" / "flowjo"
    clock = Clock.of(cytorule.read(folder / "68983.fcs"))
    assert (0.01 / clock.unit, clock.bottom, clock.top / clock.unit) == pytest.approx((0.0101614699, 0, 73))


def acquisition(name, span, duration, shape, *, stamped=True):
    """A tube whose times run from 1 for `span`, its entry, and where FlowJo shows its events."""
    times = 1 + np.linspace(0, span, 997)
    stamps = {"$BTIM": "23:59:00", "$ETIM": f"00:{duration // 60 - 1:02}:{duration % 60:02}.50"}
    sample = tube(np.c_[times, times * 0 + 5], ["Time", "A"], name=name, keywords=stamps if stamped else {})
    rate = duration / span
    time = f'linear t:minRange="{rate:.10f}" t:maxRange="{duration}" gain="{0.01 * rate:.10f}"'
    scales, keywords = {"Time": time, "A": doc.LINEAR}, {"$TIMESTEP": 0.01}
    listed = entry(node("t", shape), name=name, scales=scales, keywords=keywords)
    return sample, listed, np.minimum(times * rate, duration)


@pytest.mark.parametrize(
    "shape", [rectangle("Time", 5, 65), doc.polygon("Time", "A", [(5, 0), (65, 0), (65, 9), (5, 9)])]
)
def test_a_groups_time_gate_runs_on_each_files_own_clock(shape, tmp_path):
    runs = [("a", 71.4, 72), ("b", 63.3, 65), ("wrong step", 500, 61), ("unlisted", 190, 200)]
    samples, entries, shown = zip(*(acquisition(*run, shape) for run in runs), strict=True)
    (tmp_path / "w.wsp").write_bytes(workspace(*entries[:3]))
    gates = read_gates(tmp_path / "w.wsp")
    for carried in (gates.shared("t", samples), gates.population("t", samples[1])):
        for sample, seconds in zip(samples, shown, strict=True):
            expected = (seconds >= 5) & (seconds <= 65)
            assert (carried.members(sample) == expected).all()
            assert count(tmp_path / "w.wsp", sample).counts[0].events == expected.sum()
    assert gates.warnings(["t"], samples[0]) == []


def test_a_time_gate_on_files_without_start_and_end_is_shared_in_seconds_if_that_is_close():
    runs = [("a", 71.4, 72), ("b", 63.3, 65), ("far", 500, 61)]
    samples, entries, shown = zip(
        *(acquisition(*run, rectangle("Time", 5, 60), stamped=False) for run in runs), strict=True
    )
    gates, times = GateFile(workspace(*entries), "w.wsp"), samples[1].values[:, 0]
    for sample, seconds in zip(samples, shown, strict=True):
        assert (gates.population("t", sample).members(sample) == (seconds >= 5) & (seconds < 60)).all()
    assert (gates.shared("t", samples[:2]).members(samples[1]) == (times >= 5) & (times < 60)).all()
    assert "lie 2.7% from FlowJo's" in gates.warnings(["t"], samples[1])[0].message
    with pytest.raises(CytoruleError, match="not the same for a as for far"):
        gates.shared("t", samples)


def test_an_ellipse_on_time_lies_where_flowjo_shows_it():
    shape = doc.ellipse("Time", "A", [(98, 1.28), (158, 1.28)], [(64, 1.28), (192, 1.28)])
    sample, listed, seconds = acquisition("a", 30, 61, shape)
    expected = abs((seconds - seconds[0]) / (61 - seconds[0]) - 0.5) <= 0.25
    assert inside(workspace(listed), "t", sample) == expected.tolist()


def test_time_gates_that_differ_as_written_are_not_shared():
    (a, one, _), (b, other, _) = (acquisition(f"{n}", 70, 72, rectangle("Time", n, 60)) for n in (5, 6))
    with pytest.raises(CytoruleError, match="not the same"):
        GateFile(workspace(one, other), "w.wsp").shared("t", [a, b])


@pytest.mark.parametrize(
    ("drift", "outcome"), [(0.0004, "silent"), (0.002, "warned"), (0.04, "warned"), (0.07, "refused")]
)
def test_how_far_a_shared_time_gate_may_drift_from_flowjos(drift, outcome):
    gate = rectangle("Time", 5, 60)
    exact, exact_entry, _ = acquisition("exact", 72, 72, gate, stamped=False)
    drifting, drifting_entry, _ = acquisition("drifting", 72 / (1 + drift), 72, gate, stamped=False)
    gates = GateFile(workspace(exact_entry, drifting_entry), "w.wsp")
    if outcome == "refused":
        with pytest.raises(CytoruleError, match="not the same"):
            gates.shared("t", [exact, drifting])
    else:
        assert gates.shared("t", [exact, drifting]).uses_flowjo_time
        codes = [warning.code for warning in gates.warnings(["t"], drifting)]
        assert codes == (["time_gate_drift"] if outcome == "warned" else [])
