"""Count the events in every gate, beside the counts that FlowJo stored."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cytorule import parallel
from cytorule.data.sample import Sample
from cytorule.gating.gate_file import GateFile, read_gates, strays
from cytorule.io.events import read
from cytorule.io.outputs import distinct_names
from cytorule.result import Provenance, Result, Table
from cytorule.wording import percent


@dataclass(frozen=True)
class Count:
    file: str
    gate: str
    path: str
    events: int
    parent_events: int
    flowjo: int | None  # the count stored in the workspace


@dataclass(frozen=True)
class CountResult(Result):
    counts: Sequence[Count]
    notes: Sequence[str]
    provenance: Provenance

    command: ClassVar[str] = "gates count"

    def headline(self) -> str:
        gates, files = (len({getattr(row, key) for row in self.counts}) for key in ("path", "file"))
        text = f"Counted {gates} gate{'s' * (gates != 1)} in {files} file{'s' * (files != 1)}."
        gaps = [abs(row.events - row.flowjo) for row in self.counts if row.flowjo is not None]
        if gaps:
            text += f" {gaps.count(0)} of {len(gaps)} counts equal FlowJo's"
            text += f"; the largest difference is {max(gaps):,}." if max(gaps) else "."
        return text

    def attention(self) -> list[str]:
        return list(self.notes)

    def tables(self) -> list[Table]:
        columns = ["file", "gate", "events", "of parent", "FlowJo", "difference"]
        rows = [
            [
                row.file,
                row.path,
                row.events,
                row.events / row.parent_events if row.parent_events else None,
                row.flowjo,
                None if row.flowjo is None else row.events - row.flowjo,
            ]
            for row in self.counts
        ]
        shown = 6 if any(row.flowjo is not None for row in self.counts) else 4
        formats = {"of parent": percent, "difference": lambda gap: f"{gap:+,}" if gap else "0"}
        return [
            Table("counts", "Counts", columns[:shown], [row[:shown] for row in rows], formats, brief=True)
        ]

    def fields(self) -> dict[str, Any]:
        return {"counts": [asdict(row) for row in self.counts], "notes": self.attention()}


def count(gates: str | os.PathLike[str], files: Any, *, dataset: int | None = None) -> CountResult:
    """Return the number of events in each gate of a FlowJo workspace or Gating-ML file, for each of `files`.

    `files` is a list of anything that `cytorule.read` takes, or one such thing. Events are streamed.
    """
    gate_file = read_gates(gates)
    samples = [
        read(file, dataset=dataset) for file in (files if isinstance(files, list | tuple) else [files])
    ]
    names = distinct_names([sample.name for sample in samples])
    tallies = [_Tally(gate_file, sample, name) for sample, name in zip(samples, names, strict=True)]
    counted = parallel.run(_Tally.run, tallies, label="Counting")
    return CountResult(
        [row for rows, _ in counted for row in rows],
        [note for _, notes in counted for note in notes],
        Provenance({"dataset": dataset}, [Path(gates), *filter(None, (s.path for s in samples))]),
    )


class _Tally:
    """One file's gates, checked against its channels before any file's events are read."""

    def __init__(self, gate_file: GateFile, sample: Sample, name: str):
        self.sample, self.name, self.tree = sample, name, gate_file.tree(sample)
        self.population, self.place = self.tree.everything(sample)
        self.masks = self.population.bind_all(sample)

    def block(self, span: tuple[int, int]) -> list[int]:
        masks, unreadable = self.masks(self.sample.rows(*span))
        return [*(int(np.count_nonzero(mask)) for mask in masks), unreadable]

    def run(self) -> tuple[list[Count], list[str]]:
        blocks = parallel.run(self.block, self.sample.spans())
        *totals, unreadable = np.sum([[0] * (len(self.place) + 1), *blocks], axis=0).tolist()
        rows = []
        for number, node in enumerate(self.tree.nodes):
            parent = self.population.gates[self.place[number]].parent
            above = self.sample.events if parent is None else totals[parent]
            rows.append(
                Count(self.name, node.name, node.path, totals[self.place[number]], above, node.stored)
            )
        notes = strays(self.name, [(row.path, row.events, row.flowjo) for row in rows])
        notes += self.tree.caveats(self.name)
        if unreadable:
            notes.append(
                f"In {self.name}, {unreadable:,} events hold NaN or infinity and are left out of the "
                "gates that read those values."
            )
        return rows, notes
