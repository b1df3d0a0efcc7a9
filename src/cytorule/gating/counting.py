"""`gates count`: the events in every gate, beside the counts that FlowJo stored, and the frequency table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cytorule import parallel
from cytorule.arrays import Ints
from cytorule.data.sample import Sample
from cytorule.errors import refuse_all
from cytorule.findings import Finding, messages
from cytorule.gating.flowjo.counts import Comparison, count_warnings
from cytorule.gating.frequencies import FrequencyTable, Intensities, SampleFrequencies, Tally, outputs
from cytorule.gating.gate_file import read_gates
from cytorule.gating.gated_sample import GatedSample
from cytorule.gating.tree import Frequency
from cytorule.io.events import Source, read
from cytorule.io.outputs import Recogniser, distinct_names
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, percent


@dataclass(frozen=True)
class Count(Frequency):
    """The frequency of one gate in one file."""

    file: str
    flowjo: int | None  # the count stored in the workspace

    @property
    def difference(self) -> int | None:
        """Our count less FlowJo's."""
        return None if self.flowjo is None else self.events - self.flowjo


@dataclass(frozen=True)
class CountResult(FolderResult):
    """A count for each gate of each file, in the order of the files and then of the gate file."""

    counts: Sequence[Count]
    warnings: Sequence[Finding]
    provenance: Provenance
    _files: Sequence["_GatedFile"]

    command: ClassVar[str] = "gates count"
    outputs: ClassVar[Mapping[str, Recogniser]] = outputs(learnt=False)

    @cached_property
    def frequencies(self) -> FrequencyTable:
        """The table with a row per file. The files are read again for its medians, when it is first used."""
        return FrequencyTable(parallel.run(_GatedFile.measure, self._files, label="Finding medians"))

    def contents(self) -> dict[str, bytes]:
        return self.frequencies.contents()

    def headline(self) -> str:
        gates = counted(len({row.path for row in self.counts}), "gate")
        files = counted(len({row.file for row in self.counts}), "file")
        text = f"Counted {gates} in {files}."
        differences = [abs(row.difference) for row in self.counts if row.difference is not None]
        if differences:
            text += f" {differences.count(0)} of {len(differences)} counts equal FlowJo's"
            text += f"; the largest difference is {max(differences):,}." if any(differences) else "."
        return text

    def findings(self) -> list[Finding]:
        is_measured = "frequencies" in vars(self)  # notes on the table concern only those who asked for it
        return [*self.warnings, *(self.frequencies.findings() if is_measured else [])]

    def tables(self) -> list[Table]:
        columns = ["file", "gate", "events", "of parent", "of all"]
        rows: list[list[Any]] = [
            [row.file, row.path, row.events, row.of_parent, row.of_all] for row in self.counts
        ]
        if any(row.flowjo is not None for row in self.counts):
            columns += ["FlowJo", "difference"]
            for cells, row in zip(rows, self.counts, strict=True):
                cells += [row.flowjo, row.difference]
        formats = {"of parent": percent, "of all": percent, "difference": _signed}
        return [Table("counts", "Counts", columns, rows, formats, brief=True)]

    def fields(self) -> dict[str, Any]:
        counts = [
            {
                "file": row.file,
                "gate": row.name,
                "path": row.path,
                "events": row.events,
                "parent_events": row.parent_events,
                "flowjo": row.flowjo,
            }
            for row in self.counts
        ]
        return {"counts": counts, "notes": messages(self.findings())}


def _signed(difference: int) -> str:
    return f"{difference:+,}" if difference else "0"


def count(
    gates: str | os.PathLike[str], files: Source | Sequence[Source], *, dataset: int | None = None
) -> CountResult:
    """Return the number of events in each gate, for each file. Events are streamed, so files may be of any size.

    Parameters
    ----------
    gates
        The path of a FlowJo 10 workspace or a Gating-ML 2.0 file.
    files
        Anything that `cytorule.read` takes, or a list of such things.
    dataset
        Which data set to read from FCS files that hold several, counting from 1.
    """
    gate_file = read_gates(gates)
    sources = files if isinstance(files, list | tuple) else [files]
    samples = [read(source, dataset=dataset) for source in sources]
    names = distinct_names([sample.name for sample in samples])
    # Binding checks a file's channels, so every file is checked before any is read.
    gated = [
        _GatedFile(sample, name, gate_file.bind(sample, name))
        for sample, name in zip(samples, names, strict=True)
    ]
    if not any(file.gates.tree.names for file in gated):
        problems = [finding for file in gated for finding in file.gates.findings]
        refuse_all(messages(problems), where="The count", code=problems[-1].code)
    counts: list[Count] = []
    warnings: list[Finding] = []
    for file_counts, file_warnings in parallel.run(_GatedFile.count, gated, label="Counting"):
        counts += file_counts
        warnings += file_warnings
    inputs = [Path(gates), *(sample.path for sample in samples if sample.path is not None)]
    return CountResult(counts, warnings, Provenance({"dataset": dataset}, inputs), gated)


@dataclass(frozen=True)
class _GatedFile:
    sample: Sample
    name: str
    gates: GatedSample

    def count(self) -> tuple[list[Count], list[Finding]]:
        totals = np.zeros(len(self.gates.tree.names), np.int64)
        non_finite_events = 0
        for block_counts, block_non_finite in parallel.run(self._count_block, self.sample.spans()):
            totals += block_counts
            non_finite_events += block_non_finite

        frequencies = self.gates.tree.frequencies(totals.tolist(), self.sample.events)
        counts = [
            Count(**vars(frequency), file=self.name, flowjo=flowjo)
            for frequency, flowjo in zip(frequencies, self.gates.flowjo_counts, strict=True)
        ]
        comparisons = [
            Comparison(row.path, row.events, row.flowjo) for row in counts if row.flowjo is not None
        ]
        warnings = [*count_warnings(self.name, comparisons), *self.gates.findings]
        if non_finite_events:
            message = (
                f"In {self.name}, {non_finite_events:,} events hold NaN or infinity and are left out of the "
                "gates that read those values."
            )
            warnings.append(Finding("non_finite_values", "warning", message, sample=self.name))
        return counts, warnings

    def _count_block(self, span: tuple[int, int]) -> tuple[Ints, int]:
        """Return a block's events in each population of the tree, and those with NaN or infinity."""
        masks, non_finite_events = self.gates.apply(self.sample.rows(*span))
        return np.array([np.count_nonzero(mask) for mask in masks], np.int64), non_finite_events

    def measure(self) -> SampleFrequencies:
        tally = Tally(self.gates.tree, self.sample, Intensities.of(self.sample, self.gates.matrix))
        for block in self.sample.blocks():
            tally.add(self.gates.masks(block))
        return tally.finish(self.name)
