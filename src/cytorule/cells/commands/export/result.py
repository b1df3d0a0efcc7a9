"""The account of an export: its checks, its gates in words, and where other programs may differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from cytorule.data.channels import channel_key
from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import COMPENSATED
from cytorule.gating import Population
from cytorule.gating.markup import SIGNATURE
from cytorule.gating.population import Gate
from cytorule.gating.regions import Box, Ellipsoid, Polygon
from cytorule.io.outputs import marked
from cytorule.result import FileResult, Provenance, Table
from cytorule.wording import joined, listing

Format = Literal["gatingml", "flowjo", "lut"]
TITLES = {"gatingml": "Gating-ML 2.0", "flowjo": "a FlowJo workspace", "lut": "a look-up table"}


@dataclass(frozen=True)
class Check:
    """The export, as read back, beside the model."""

    source: str  # the sample's name, or what the events are
    events: int
    kept: int  # by the model
    lost: int  # kept by the model alone
    gained: int  # kept by the export alone


@dataclass(frozen=True)
class Export(FileResult):
    format: Format
    document: bytes = field(repr=False)
    gates: Population | None = field(repr=False)  # as read back
    checks: tuple[Check, ...]
    flags: tuple[str, ...]  # those of `cells apply` on the sample
    notes: tuple[str, ...]
    markers: Mapping[str, str] = field(repr=False)  # by folded detector
    transformed: bool  # whether the rule was learnt on values that were already transformed
    provenance: Provenance

    command: ClassVar[str] = "cells export"

    def headline(self) -> str:
        events, differing = sum(c.events for c in self.checks), sum(c.lost + c.gained for c in self.checks)
        outcome = (
            f"differs from the model on {differing:,} of" if differing else "agrees with the model on all"
        )
        use = " Sort on the gate called 'keep'." if self.gates and not self.transformed else ""
        if self.flags:
            use = f" But {self.checks[0].source} is flagged, so the rule may select the wrong cells in it."
        return f"Exported as {TITLES[self.format]}. Read back, it {outcome} {events:,} events checked.{use}"

    def attention(self) -> list[str]:
        empty = [
            f"The rule keeps none of the events checked ({c.source})." for c in self.checks[:1] if not c.kept
        ]
        return [*(f"{self.checks[0].source}: {flag}." for flag in self.flags), *empty, *self.notes]

    def tables(self) -> list[Table]:
        rows = [[c.source, c.events, c.kept, c.lost, c.gained] for c in self.checks]
        tables = [
            Table("checks", "Checks", ["Events", "Number", "Model keeps", "Lost", "Gained"], rows, brief=True)
        ]
        if self.gates:
            shapes = [[gate.name, *_described(gate, self.markers)] for gate in self.gates.gates]
            note = _units(self.gates, self.transformed)
            tables.append(Table("gates", "Gates", ["Gate", "Shape", "Where"], shapes, note=note, brief=True))
        return tables

    @staticmethod
    def is_ours(path: Path) -> bool:
        return marked(f"<!--{SIGNATURE}|^CYTO-LUT")(path)

    def content(self, path: Path) -> bytes:
        return self.document

    def fields(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "gates": [gate.name for gate in self.gates.gates] if self.gates else [],
            "checks": [vars(check) for check in self.checks],
            "flags": list(self.flags),
            "notes": self.attention(),
        }


def _units(gates: Population, transformed: bool) -> str:
    if transformed:
        return "Values are in the units of the transformed training data."
    if any(signal.compensation != "none" or COMPENSATED.match(signal.name) for signal in gates.signals()):
        return "Values are in the instrument's units, before any scale, and compensated wherever the rule is."
    return "Values are in the instrument's units, before any scale, with no spillover matrix applied."


def _described(gate: Gate, markers: Mapping[str, str]) -> tuple[str, str]:
    """Return a gate's shape and its place, as far as one could draw it by hand."""
    region, side = gate.region, "outside of " * gate.outside
    names = [
        "/".join(Channel(s.name, markers.get(channel_key(s.name), s.marker)).title for s in axis.signals)
        for axis in gate.axes
    ]
    if isinstance(region, Box):
        limits = [
            name
            + ("" if low is None else f" from {low:.6g}")
            + ("" if high is None else f" up to {high:.6g}")
            for name, low, high in zip(names, region.low, region.high, strict=True)
        ]
        return side + ("range" if len(names) == 1 else "rectangle"), "; ".join(limits)
    if isinstance(region, Polygon):
        return f"{side}polygon of {len(region.vertices):,} vertices", joined(names)
    if isinstance(region, Ellipsoid):
        return side + ("ellipse" if len(names) == 2 else "ellipsoid"), listing(names, 4)
    return "Boolean", ""


def caveats(population: Population, to: Format, given: Sample | None) -> list[str]:
    """Return the ways in which other programs may read these gates differently."""
    curved = [gate.region for gate in population.gates if isinstance(gate.region, Polygon | Ellipsoid)]
    notes = []
    if any(len(region.axes) > 2 for region in curved):
        notes.append(
            "The rule is an ellipsoid on more than two channels. No sorter takes one, some programs skip it, "
            "and it needs double precision: compare the count in your program with that of `cells apply`."
        )
    if to == "gatingml" and any(axis.low is not None for region in curved for axis in region.axes):
        notes.append(
            "A gate is drawn on a scale with a floor (boundMin). Programs that ignore floors, such as FlowKit 1.3, "
            "decide otherwise for events under it."
        )
    if to == "flowjo" and curved:
        notes.append(
            "FlowJo evaluates polygons and ellipses on bins, so its counts may differ by about 1%. "
            "Changing the scale of an axis there changes the gate."
        )
    if to == "flowjo" and not given:
        notes.append("Without --sample, the workspace refers to a file called sample.fcs in its own folder.")
    used = {signal.name for signal in population.signals()}
    gained = [c.name for c in given.channels if c.gain != 1 and c.name in used] if given else []
    if to == "flowjo" and gained:
        notes.append(
            f"Programs disagree on the amplifier gain ($PnG) of {listing(gained)}. Before sorting, compare "
            "FlowJo's count for 'keep' with the one given here."
        )
    return notes
