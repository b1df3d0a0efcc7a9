"""The result of an export: the document, its checks, and its gates in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from cytorule.cells.commands.export.checks import Check
from cytorule.data.channels import channel_key
from cytorule.data.sample import Channel
from cytorule.data.spillover import COMPENSATED
from cytorule.findings import Finding, messages
from cytorule.gating import Population
from cytorule.gating.geometry.axes import Axis
from cytorule.gating.geometry.regions import Box, Ellipsoid, Polygon
from cytorule.gating.markup.elements import SIGNATURE
from cytorule.gating.population import Gate
from cytorule.io.outputs import marked
from cytorule.result import FileResult, Provenance, Table
from cytorule.wording import joined, listing

Format = Literal["gatingml", "flowjo", "lut"]
TITLES = {"gatingml": "Gating-ML 2.0", "flowjo": "a FlowJo workspace", "lut": "a look-up table"}


@dataclass(frozen=True)
class Export(FileResult):
    """A rule in another program's format.

    Attributes
    ----------
    document
        The bytes of the file.
    gates
        The gates as they were read back from it, or None for a look-up table.
    checks
        Comparisons with the model. The first is on the user's sample, if one was given.
    flags
        Those that `cells apply` gives that sample.
    warnings
        What else to know before using the export.
    markers
        The marker on each detector, by the detector's `channel_key`.
    transformed
        Whether the rule was learnt on values that were already transformed.
    """

    format: Format
    document: bytes = field(repr=False)
    gates: Population | None = field(repr=False)
    checks: tuple[Check, ...]
    flags: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    markers: Mapping[str, str] = field(repr=False)
    transformed: bool
    provenance: Provenance

    command: ClassVar[str] = "cells export"

    def headline(self) -> str:
        events = sum(check.events for check in self.checks)
        differing = sum(check.lost + check.gained for check in self.checks)
        outcome = (
            f"differs from the model on {differing:,} of" if differing else "agrees with the model on all"
        )
        text = f"Exported as {TITLES[self.format]}. Read back, it {outcome} {events:,} events checked."
        if self.flags:
            return f"{text} But {self.checks[0].source} is flagged, so the rule may select the wrong cells in it."
        if self.gates is not None and not self.transformed:
            return f"{text} Sort on the gate called 'keep'."
        return text

    def findings(self) -> list[Finding]:
        first = self.checks[0]
        findings = [flag.changed(message=f"{flag.message}.").about(first.source) for flag in self.flags]
        if not first.kept:
            message = f"The rule keeps none of the events checked ({first.source})."
            findings.append(Finding("nothing_kept", "warning", message))
        return [*findings, *self.warnings]

    def tables(self) -> list[Table]:
        columns = ["Events", "Number", "Model keeps", "Lost", "Gained"]
        rows = [[check.source, check.events, check.kept, check.lost, check.gained] for check in self.checks]
        tables = [Table("checks", "Checks", columns, rows, brief=True)]
        if self.gates is not None:
            gates = [[gate.name, _shape(gate), _where(gate, self.markers)] for gate in self.gates.gates]
            note = _units(self.gates, self.transformed)
            tables.append(Table("gates", "Gates", ["Gate", "Shape", "Where"], gates, note=note, brief=True))
        return tables

    @staticmethod
    def is_ours(path: Path) -> bool:
        return marked(f"<!--{SIGNATURE}|^CYTO-LUT")(path)

    def content(self, path: Path) -> bytes:
        return self.document

    def fields(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "gates": [] if self.gates is None else [gate.name for gate in self.gates.gates],
            "checks": [vars(check) for check in self.checks],
            "flags": messages(self.flags),
            "notes": messages(self.findings()),
        }


def _units(gates: Population, transformed: bool) -> str:
    if transformed:
        return "Values are in the units of the transformed training data."
    if any(signal.compensation != "none" or COMPENSATED.match(signal.name) for signal in gates.signals()):
        return "Values are in the instrument's units, before any scale, and compensated wherever the rule is."
    return "Values are in the instrument's units, before any scale, with no spillover matrix applied."


def _shape(gate: Gate) -> str:
    if isinstance(gate.region, Box):
        shape = "range" if len(gate.axes) == 1 else "rectangle"
    elif isinstance(gate.region, Polygon):
        shape = f"polygon of {len(gate.region.vertices):,} vertices"
    elif isinstance(gate.region, Ellipsoid):
        shape = "ellipse" if len(gate.axes) == 2 else "ellipsoid"
    else:
        return "Boolean"
    return f"outside of {shape}" if gate.outside else shape


def _where(gate: Gate, markers: Mapping[str, str]) -> str:
    """Return a gate's channels and, for a range or rectangle, the limits that one could type in."""
    titles = [_axis_title(axis, markers) for axis in gate.axes]
    if isinstance(gate.region, Ellipsoid):
        return listing(titles, 4)
    if not isinstance(gate.region, Box):
        return joined(titles)
    limits = []
    for text, low, high in zip(titles, gate.region.low, gate.region.high, strict=True):
        if low is not None:
            text += f" from {low:.6g}"
        if high is not None:
            text += f" up to {high:.6g}"
        limits.append(text)
    return "; ".join(limits)


def _axis_title(axis: Axis, markers: Mapping[str, str]) -> str:
    titles = []
    for signal in axis.signals:
        marker = markers.get(channel_key(signal.name), signal.marker)
        titles.append(Channel(signal.name, marker).title)
    return "/".join(titles)
