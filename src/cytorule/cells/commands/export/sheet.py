"""The sheet from which an operator redraws gates by hand: each gate in order, with what it should hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from cytorule.arrays import Floats, Mask
from cytorule.cells.commands.export.result import Export
from cytorule.cells.commands.export.wording import axis_title, number, shape_of, units
from cytorule.data.sample import Sample
from cytorule.findings import Finding
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Boolean, Box, Polygon
from cytorule.gating.population import Gate
from cytorule.gating.tree import Frequency
from cytorule.gating.writing.portable import Plots, joined
from cytorule.io.outputs import Recogniser
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, percent

EVENTS_DRAWN = 20_000  # in each plot
VERTEX_DIGITS = 4  # with three, rounding can move a tenth of the events of a narrow gate


@dataclass(frozen=True)
class Step:
    """One gate to draw. `events` holds the places on `axes` of some of its parent's events (rows)."""

    gate: Gate  # in unscaled values, as printed
    parent: str
    frequency: Frequency
    axes: tuple[Axis, ...]
    titles: tuple[str, ...]
    events: Floats
    inside: Mask
    shape: str


@dataclass(frozen=True)
class Sheet(FolderResult):
    """Gates as they are to be drawn. Its report is the printable page."""

    steps: Sequence[Step]
    sample: str
    units: str
    warnings: Sequence[Finding]
    provenance: Provenance

    command: ClassVar[str] = "cells export"
    outputs: ClassVar[Mapping[str, Recogniser]] = {}

    def headline(self) -> str:
        last = self.steps[-1].frequency
        return (
            f"Draw {counted(len(self.steps), 'gate')} in this order, and sort on 'keep'. In {self.sample} it holds "
            f"{last.events:,} of {last.all_events:,} events ({percent(last.of_all or 0)})."
        )

    def findings(self) -> list[Finding]:
        return list(self.warnings)

    def tables(self) -> list[Table]:
        columns = ["Gate", "Within", "Shape", "Events", "Of parent", "Of all"]
        rows = [
            [
                step.gate.name,
                step.parent,
                step.shape,
                size.events,
                size.of_parent,
                size.of_all,
            ]
            for step, size in ((step, step.frequency) for step in self.steps)
        ]
        formats = {"Of parent": percent, "Of all": percent}
        return [Table("gates", f"Expected in {self.sample}", columns, rows, formats, note=self.units)]

    def fields(self) -> dict[str, Any]:
        return {}

    def contents(self) -> dict[str, bytes]:
        return {}


def as_printed(gate: Gate) -> Gate:
    """Return a `portable` gate with only the digits that the sheet shows, so that its counts are the sheet's."""
    region = gate.region
    if isinstance(region, Polygon):
        vertices = np.array(
            [[_rounded(value, VERTEX_DIGITS) for value in vertex] for vertex in region.vertices]
        )
        repeats = (vertices == np.roll(vertices, 1, axis=0)).all(axis=1)
        return replace(gate, region=replace(region, vertices=vertices[~repeats]))
    if isinstance(region, Box):
        low, high = (
            tuple(None if each is None else _rounded(each, 6) for each in side)
            for side in (region.low, region.high)
        )
        return replace(gate, region=replace(region, low=low, high=high))
    return gate


def _rounded(value: float, digits: int) -> float:
    return float(number(value, digits).replace(",", ""))


def sheet(export: Export, printed: Population, plots: Plots, sample: Sample) -> Sheet:
    """Return the sheet for an export, whose gates are `printed` in unscaled values and shown on `plots`."""
    gates, markers = printed.gates, export.markers
    drawn = printed.with_gates(lambda gate: joined(gate, plots))
    apply_gates = drawn.bind_all(sample)
    counts = np.zeros(len(gates), np.int64)
    shown: list[list[tuple[Floats, Mask]]] = [[] for _ in gates]
    spans = sample.spans()
    for span in spans:
        block = sample.rows(*span)
        masks = apply_gates(block).masks
        values = drawn.values_in(sample, block)
        counts += [np.count_nonzero(mask) for mask in masks]
        for gate, mask, pieces in zip(gates, masks, shown, strict=True):
            rows = np.arange(len(block)) if gate.parent is None else np.flatnonzero(masks[gate.parent])
            rows = rows[: -(-EVENTS_DRAWN // len(spans))]
            places = [plots[axis.source].place(values[axis.source][rows]) for axis in gate.axes]
            pieces.append((np.reshape(places, (len(places), len(rows))).T, mask[rows]))

    steps = []
    frequencies = drawn.tree().frequencies(counts.tolist(), sample.events)
    for gate, frequency, pieces in zip(gates, frequencies, shown, strict=True):
        events, inside = (np.concatenate(part) for part in zip(*pieces, strict=True))
        on_plot = np.isfinite(events).all(axis=1)
        step = Step(
            gate,
            parent="all events" if gate.parent is None else f"'{gates[gate.parent].name}'",
            frequency=frequency,
            axes=tuple(plots[axis.source] for axis in gate.axes),
            titles=tuple(axis_title(axis, markers) for axis in gate.axes),
            events=events[on_plot],
            inside=inside[on_plot],
            shape=_combination(gate.region, gates) if isinstance(gate.region, Boolean) else shape_of(gate),
        )
        steps.append(step)
    return Sheet(steps, sample.name, units(drawn, export.transformed), export.findings(), export.provenance)


def _combination(region: Boolean, gates: Sequence[Gate]) -> str:
    operands = [f"{'NOT ' if negated else ''}'{gates[each].name}'" for each, negated in region.operands]
    return f" {region.operation.upper()} ".join(operands)
