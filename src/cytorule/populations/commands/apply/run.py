"""`populations apply`: a population for every event of each file, and the table of frequencies."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cytorule import parallel
from cytorule.errors import CytoruleError
from cytorule.io.batch import Batch
from cytorule.io.events import Source, read
from cytorule.io.models.document import given_model
from cytorule.io.outputs import Outputs, Recogniser, distinct_names, searchable_text
from cytorule.labelled.tubes import columns
from cytorule.populations.commands.apply.gating import GatedCounts
from cytorule.populations.commands.apply.one_file import GatedFile, Job
from cytorule.populations.commands.apply.result import REVIEW, AppliedPopulations
from cytorule.populations.model import PopulationModel
from cytorule.populations.numbering import COLUMN, Numbering
from cytorule.result import REPORT, Provenance
from cytorule.wording import as_text


def apply(
    model: PopulationModel | str | os.PathLike[str],
    files: Source | Sequence[Source],
    *,
    out: str | os.PathLike[str] | None = None,
    report: bool = False,
    group: str | None = None,
    adapt: bool = True,
    dataset: int | None = None,
    client: Any = None,
) -> AppliedPopulations:
    """Return the populations of each sample, and the samples that a person should check.

    Each sample is adapted to by itself, so its result does not depend on the others.

    Parameters
    ----------
    model
        The `model` of a fit, one from `cytorule.load`, or the path of a model file.
    files
        A path, Sample, array, data frame or AnnData, or a list of them.
    out
        A folder for the frequencies, for a copy of each file with the column `population`, and for a FlowJo
        workspace. Without it nothing is written, and each of the result's `files` has `population` as an array.
    report
        Also write report.html in `out`.
    group
        The column that names each event's sample, in files that hold several. By default it is a column called
        sample, if there is one; "none" takes each file as one sample.
    adapt
        Whether to undo each sample's drift. Without it, the populations stay where they were in training.
    dataset
        The data set to read in files that hold several, if not the one that the model was trained on.
    client
        A Dask client, whose workers see the files and `out` under the same paths.
    """
    model, model_files = given_model(model, PopulationModel)
    batch = Batch.of(files, copied=out is not None, client=client)
    job = Job(model, model.preprocessing.dataset if dataset is None else dataset, group, adapt)
    provenance = Provenance(
        {"group": group, "adapt": adapt, "dataset": dataset}, [*model_files, *batch.on_disk]
    )
    if out is None:
        gated = _apply_all(job, batch, [None] * len(batch.sources))
        return AppliedPopulations(job, batch.sources, gated, None, provenance)

    with Outputs(out, AppliedPopulations.command, inputs=provenance.inputs) as outputs:
        copies = distinct_names(
            [path.name for path in batch.on_disk], taken=(*AppliedPopulations.outputs, REPORT)
        )
        AppliedPopulations.check_folder(out, report=report)
        is_ours = _earlier_copy(outputs.folder)
        gated = _apply_all(job, batch, [outputs.draft(name, is_ours).absolute() for name in copies])
        gated = tuple(replace(file, output=name) for file, name in zip(gated, copies, strict=True))
        result = AppliedPopulations(job, batch.sources, gated, _workspace(job, batch, copies), provenance)
        result.add_to(outputs, report=report)
    return result


def _earlier_copy(folder: Path) -> Recogniser:
    """Return a recogniser of copies. People have a column `population` too, so the folder's list must name them."""
    listed = searchable_text(folder / REVIEW) + "\n"

    def is_ours(path: Path) -> bool:
        try:  # a copy's name is the last cell of its row
            return f",{as_text(path.name)}\n" in listed and COLUMN in columns(read(path))
        except CytoruleError:
            return False

    return is_ours


def _apply_all(job: Job, batch: Batch, drafts: Sequence[Path | None]) -> tuple[GatedFile, ...]:
    batch.check(job.check)
    tasks = list(zip(batch.sources, drafts, strict=True))
    files = parallel.run(job.run, tasks, client=batch.client, label="Applying")
    file_names = batch.shown([file.name for file in files])
    names = [
        name if len(file.samples) == 1 else sample.name if len(files) == 1 else f"{name}: {sample.name}"
        for file, name in zip(files, file_names, strict=True)
        for sample in file.samples
    ]
    distinct = iter(distinct_names(names))
    return tuple(
        replace(file, name=name, samples=tuple(_renamed(sample, next(distinct)) for sample in file.samples))
        for file, name in zip(files, file_names, strict=True)
    )


def _renamed(sample: GatedCounts, name: str) -> GatedCounts:
    findings = tuple(finding.changed(sample=name) for finding in sample.findings)
    return replace(sample, frequencies=replace(sample.frequencies, sample=name), findings=findings)


def _workspace(job: Job, batch: Batch, copies: Sequence[str]) -> bytes | None:
    """Return a FlowJo workspace that opens the FCS copies with the named tree, if there are any."""
    originals = (read(source, dataset=job.dataset) for source in batch.sources)
    fcs = {name: sample for name, sample in zip(copies, originals, strict=True) if sample.kind == "fcs"}
    if not fcs:
        return None
    from cytorule.gating.flowjo.numbered import numbered_workspace

    numbering = Numbering.of(job.model.gater.hierarchy)
    pairs = zip(numbering.columns, numbering.ranges, strict=True)
    ranges = [(numbering.headings[column], numbers[0], numbers[-1]) for column, numbers in pairs]
    return numbered_workspace(job.model.tree, ranges, fcs)
