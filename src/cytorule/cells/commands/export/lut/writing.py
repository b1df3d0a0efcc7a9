"""Write a model as a look-up table, and check the file by reading it back."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cytorule.arrays import Values
from cytorule.cells.commands.export.checks import BoundModel, Check, compare
from cytorule.cells.commands.export.lut.compiler import compile_lut
from cytorule.cells.commands.export.lut.table import loads, stored_values
from cytorule.cells.commands.export.probes import probes
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding


def write_table(
    bound: BoundModel, given: Sample | None, *, other_routes: Callable[[], str]
) -> tuple[bytes, tuple[Check, ...]]:
    """Return the table's file and its check, or refuse if it keeps even one event that the model does not.

    `given` is the user's sample, if any. `other_routes` gives the sentence that ends a refusal.
    """
    document = compile_lut(bound.model, given).dumps()
    sample = given or _storable(bound.sample)
    table_keeps = loads(document, "The export").bind(sample)
    check = compare(bound, table_keeps, sample, given.name if given else "made up, spread as in training")
    # Right beside the boundary the table loses events by design, so that check is not reported.
    near_edges = compare(bound, table_keeps, _storable(probes(bound)), "made up, near the edges")
    if gained := check.gained + near_edges.gained:
        raise CytoruleError(
            f"Read back, the table keeps {gained:,} events that the model does not. {other_routes()}",
            code="export_differs",
        )
    return document, (check,)


def table_findings(given: Sample | None) -> list[Finding]:
    """Return what the user of a table should know."""
    message = "The table rounds against each event: a leak limit holds, and those lost come off the yield."
    findings = [Finding("table_rounding", "note", message)]
    if given is not None and given.kind != "fcs":
        message = f"The table takes values as they are in {given.name}. For a sorter, give an FCS file."
        findings.append(
            Finding("table_not_from_fcs", "warning", message, sample=given.name, parameter="sample")
        )
    return findings


def _storable(sample: Sample) -> Sample:
    """Return made-up events moved to the nearest values that the instrument can store."""

    def rows(start: int, stop: int) -> Values:
        values = sample.rows(start, stop).astype(np.float64)
        for column, channel in zip(values.T, sample.channels, strict=True):
            if channel.integer and channel.range:
                stored = np.nan_to_num(stored_values(channel, column)).round()
                column[:] = channel.scale_values(stored.clip(0, channel.range - 1))
        return values

    return replace(sample, rows=rows)
