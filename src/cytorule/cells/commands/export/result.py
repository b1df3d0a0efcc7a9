"""The result of an export: the document, its checks, and its gates in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from cytorule.cells.commands.export.checks import Check
from cytorule.cells.commands.export.wording import shape_of, units, where
from cytorule.findings import Finding, messages
from cytorule.gating import Population
from cytorule.gating.markup.elements import SIGNATURE
from cytorule.io.outputs import marked
from cytorule.result import FileResult, Provenance, Table

Format = Literal["gatingml", "flowjo", "sheet", "lut"]
TITLES = {
    "gatingml": "Gating-ML 2.0",
    "flowjo": "a FlowJo workspace",
    "sheet": "a sheet for drawing by hand",
    "lut": "a look-up table",
}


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
    on_other_axes
        Further comparisons on that sample, with the vertices of polygons joined on other scales.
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
    on_other_axes: tuple[Check, ...]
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
        how = "Drawn as printed" if self.format == "sheet" else "Read back"
        text = f"Exported as {TITLES[self.format]}. {how}, it {outcome} {events:,} events checked."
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
        rows = [
            [check.source, check.events, check.kept, check.lost, check.gained]
            for check in (*self.checks, *self.on_other_axes)
        ]
        tables = [Table("checks", "Checks", columns, rows, brief=True)]
        if self.gates is not None:
            gates = [[gate.name, shape_of(gate), where(gate, self.markers)] for gate in self.gates.gates]
            note = units(self.gates, self.transformed)
            tables.append(Table("gates", "Gates", ["Gate", "Shape", "Where"], gates, note=note, brief=True))
        return tables

    @staticmethod
    def is_ours(path: Path) -> bool:
        return marked(f"<!--{SIGNATURE}|^CYTO-LUT|<td>command</td><td>cells export</td>")(path)

    def content(self, path: Path) -> bytes:
        return self.document

    def fields(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "gates": [] if self.gates is None else [gate.name for gate in self.gates.gates],
            "checks": [vars(check) for check in self.checks],
            "on_other_axes": [vars(check) for check in self.on_other_axes],
            "flags": messages(self.flags),
            "notes": messages(self.findings()),
        }
