"""Counting gates and exporting a rule, beside FlowKit, on a real file and on a hundred copies of its events."""

import io
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import flowkit
import numpy as np
from harness import CYTORULE, DATA, Row, best, process, threads
from peers import flowkit_count

import cytorule
from cytorule.io.fcs.writer import write_fcs

WORKSPACE, FILE = (str(DATA / "cells" / "flowjo" / name) for name in ("gating.wsp", "68983.fcs"))


def flowkit_export(strategy: flowkit.GatingStrategy, file: str) -> int:
    """Write ready-made gates, read them back and apply them. FlowKit has no rule to compare them with."""
    document = io.BytesIO()
    flowkit.export_gatingml(strategy, document)
    returned = flowkit.parse_gating_xml(io.BytesIO(document.getvalue()))
    return int(
        returned.gate_sample(flowkit.Sample(file, subsample=0), cache_events=True).get_gate_count("keep")
    )


def measure(file: str, model_file: Path) -> Iterator[Row]:
    sample, model = cytorule.read(file), cytorule.load(model_file)
    size = f"{sample.events:,} × {len(sample.channels)}"
    ours, theirs = (
        partial(cytorule.gating.count, WORKSPACE, file),
        partial(flowkit_count.counts, WORKSPACE, file),
    )
    expected = theirs()  # FlowKit does not put polygons on FlowJo's grid
    assert all(abs(row.events / expected[row.name] - 1) < 0.01 for row in ours().counts)
    one_pass = best(lambda: np.fromfile(file, np.uint8))
    yield Row(
        f"`gating.count`, 15 gates, {size}", best(ours), {"FlowKit": best(theirs, warm=False)}, one_pass
    )

    command = process(CYTORULE, "gates", "count", WORKSPACE, file)
    script = process(sys.executable, flowkit_count.__file__, WORKSPACE, file)
    memory = f"{command.megabytes:.0f} MB; FlowKit {script.megabytes:.0f} MB"
    yield Row(
        f"`gates count`, whole process, {size}", command.seconds, {"FlowKit": script.seconds}, note=memory
    )

    export = partial(cytorule.cells.export, model, to="gatingml", sample=file)
    peer = partial(flowkit_export, flowkit.parse_gating_xml(io.BytesIO(export().document)), file)
    assert export().checks[0].kept == peer()
    note = "FlowKit writes, reads back and gates; we also apply the rule and compare"
    yield Row(
        f"`cells.export` to Gating-ML, checked on {size}",
        best(export),
        {"FlowKit": best(peer, warm=False)},
        one_pass,
        note=note,
    )

    out = model_file.with_name("sort.wsp")
    command = process(
        CYTORULE, "cells", "export", model_file, "--to", "flowjo", "--sample", file, "--out", out
    )
    yield Row(
        f"`cells export --to flowjo`, whole process, {size}",
        command.seconds,
        note=f"{command.megabytes:.0f} MB",
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, threads(1):
        model_file, large, small = Path(folder, "model.json"), Path(folder, "68983.fcs"), cytorule.read(FILE)
        fit = cytorule.cells.fit(
            data=[FILE], gates=WORKSPACE, keep=["CD8 T cells"], parent="Singlets2", method="gates"
        )
        cytorule.save(fit.model, model_file)
        copies = np.tile(small.values.astype(np.float32), (100, 1))
        write_fcs(large, small.channels, copies, spillover=small.spillover, keywords=small.keywords)
        for file in (FILE, str(large)):
            yield from measure(file, model_file)
