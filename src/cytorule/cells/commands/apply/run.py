"""`cells apply`: a decision for every event of each file, in one pass."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.cells.commands.apply.assessment import SENSITIVITY
from cytorule.cells.commands.apply.result import SUMMARY, Applied, AppliedFile
from cytorule.cells.commands.apply.sorting import Sorting
from cytorule.cells.model import CellModel
from cytorule.cells.targets import require_share
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.batch import Batch
from cytorule.io.copies import write_with
from cytorule.io.events import Source, read
from cytorule.io.models.document import given_model
from cytorule.io.outputs import Outputs, Recogniser, distinct_names, searchable_text
from cytorule.labelled.tubes import columns
from cytorule.result import REPORT, Provenance
from cytorule.wording import as_text

COLUMNS = ("score", "keep")  # that each copy gains
# The first files keep some events for dot plots; more would let memory grow with the list.
FILES_WITH_DOTS = 24


@dataclass(frozen=True)
class _Job:
    """What a worker needs besides its file."""

    model: CellModel
    dataset: int | None
    kept_only: bool
    sensitivity: float


def apply(
    model: CellModel | str | os.PathLike[str],
    files: Source | Sequence[Source],
    *,
    out: str | os.PathLike[str] | None = None,
    report: bool = False,
    kept_only: bool = False,
    sensitivity: float = SENSITIVITY,
    dataset: int | None = None,
    client: Any = None,
) -> Applied:
    """Return what a saved rule keeps of each file, the unwanted share before and after, and any flags.

    Parameters
    ----------
    model
        The `model` of a fit, one from `cytorule.load`, or the path of a model file.
    files
        A path, Sample, array, data frame or AnnData, or a list of them.
    out
        A folder for summary.csv and for a copy of each file with the columns `score` and `keep`. Without it
        nothing is written, and each entry of the result's `files` carries those two as arrays.
    report
        Also write report.html in `out`.
    kept_only
        Copy only the kept events.
    sensitivity
        The share of rare cells that you need to detect. The result says how many events that takes.
    dataset
        The data set to read in files that hold several, if not the one that the model was trained on.
    client
        A Dask client, whose workers see the files and `out` under the same paths.
    """
    model, model_files = given_model(model, CellModel)
    batch = Batch.of(files, copied=out is not None, client=client)
    if kept_only and out is None:
        message = f"{option('kept_only')} says what to write, so it needs {option('out')}."
        raise CytoruleError(message, code="conflicting_options", parameter="kept_only")
    chosen = model.preprocessing.dataset if dataset is None else dataset
    job = _Job(model, chosen, kept_only, require_share(sensitivity, "sensitivity"))
    settings = {"kept_only": kept_only, "sensitivity": sensitivity, "dataset": dataset}
    provenance = Provenance(settings, [*model_files, *batch.on_disk])

    if out is None:
        applied = _apply_all(job, batch, [None] * len(batch.sources))
        return Applied(model, tuple(applied), sensitivity, provenance)

    with Outputs(out, Applied.command, inputs=provenance.inputs) as outputs:
        Applied.reserve(outputs, report=report)
        copies = distinct_names([path.name for path in batch.on_disk], taken=(SUMMARY, REPORT))
        is_ours = _earlier_copy(outputs.folder)
        drafts = [outputs.draft(name, is_ours).absolute() for name in copies]
        applied = _apply_all(job, batch, drafts)
        applied = [replace(file, output=name) for file, name in zip(applied, copies, strict=True)]
        result = Applied(model, tuple(applied), sensitivity, provenance)
        result.add_to(outputs, report=report)
    return result


def _earlier_copy(folder: Path) -> Recogniser:
    """Return a recogniser of scored copies: those that the folder's summary lists, or that have our columns."""
    summary = searchable_text(folder / SUMMARY) + "\n"

    def is_ours(path: Path) -> bool:
        if f",{as_text(path.name)}\n" in summary:  # a copy's name is the last cell of its row
            return True
        try:
            return set(COLUMNS) <= set(columns(read(path)))
        except CytoruleError:
            return False

    return is_ours


def _apply_all(job: _Job, batch: Batch, drafts: Sequence[Path | None]) -> list[AppliedFile]:
    """Apply the rule to each source, and write its copy to its draft if it has one."""
    batch.check(partial(_try_source, job))
    with_dots = [number < FILES_WITH_DOTS for number in range(len(drafts))]
    tasks = list(zip(batch.sources, drafts, with_dots, strict=True))
    applied = batch.run(partial(_apply_one, job), tasks, "Applying")
    names = batch.shown([file.name for file in applied])
    return [_renamed(file, name) for file, name in zip(applied, names, strict=True)]


def _renamed(file: AppliedFile, name: str) -> AppliedFile:
    return replace(file, name=name, findings=tuple(finding.changed(sample=name) for finding in file.findings))


def _try_source(job: _Job, source: Source) -> None:
    """Refuse a file that cannot be read or does not match the model."""
    model, sample = job.model, read(source, dataset=job.dataset)
    model.preprocessing.bind(sample)
    if model.parent is not None and not (model.cleanup and model.cleanup.has_gates):  # those may be skipped
        model.parent.bind(sample)


def _apply_one(job: _Job, task: tuple[Source, Path | None, bool]) -> AppliedFile:
    source, draft, with_dots = task
    sample = read(source, dataset=job.dataset)
    # The checks read many short runs, which for a small file would cost more than reading it whole.
    if len(sample.spans()) == 1:
        sample = sample.holding(sample.values)
    sorting = Sorting(job.model, sample)
    account = partial(sorting.account, sensitivity=job.sensitivity, with_dots=with_dots)
    if draft is not None:
        write_with(sample, draft, COLUMNS, sorting.decide, only="keep" if job.kept_only else None)
        return account()
    blocks = parallel.run(lambda span: sorting.decide(sample.rows(*span)), sample.spans())
    no_events = np.empty((0, len(COLUMNS)))  # an empty file has no blocks to join
    score, keep = np.concatenate([no_events, *blocks]).T
    return replace(account(), score=score.copy(), keep=keep == 1)
