"""`cells apply`: a decision for every event of each file, in one pass."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.cells.commands.apply.result import Applied, AppliedFile
from cytorule.cells.commands.apply.sorting import Sorting
from cytorule.cells.model import CellModel
from cytorule.data.names import as_list
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError, refuse_all
from cytorule.io.copies import write_with
from cytorule.io.events import Source, read
from cytorule.io.models.document import given_model
from cytorule.io.outputs import Outputs, Recogniser, distinct_names, searchable_text
from cytorule.labelled.tubes import columns
from cytorule.result import Provenance
from cytorule.wording import as_text

COLUMNS = ("score", "keep")


def apply(
    model: CellModel | str | os.PathLike[str],
    files: Source | Sequence[Source],
    *,
    out: str | os.PathLike[str] | None = None,
    report: bool = False,
    kept_only: bool = False,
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
    dataset
        The data set to read in files that hold several, if not the one that the model was trained on.
    client
        A Dask client, whose workers see the files and `out` under the same paths.
    """
    sources = [Path(file) if isinstance(file, str | os.PathLike) else file for file in as_list(files)]
    paths = [source.path if isinstance(source, Sample) else source for source in sources]
    paths = [path if isinstance(path, Path) else None for path in paths]
    model, inputs = given_model(model, CellModel)
    inputs += [path for path in paths if path]
    if not sources:
        raise CytoruleError("There is no file to apply the rule to. Give at least one.")
    if out is not None and None in paths:
        raise CytoruleError(
            "Events in memory have no file to copy. Leave out `out`, and use the result's arrays."
        )
    if kept_only and out is None:
        raise CytoruleError("`kept_only` says what to write, so it needs `out`.")
    if client is not None:
        sources = [source.absolute() if isinstance(source, Path) else source for source in sources]
    job = _Job(model, model.preprocessing.dataset if dataset is None else dataset, kept_only)
    provenance = Provenance({"kept_only": kept_only, "dataset": dataset}, inputs)

    with nullcontext() if out is None else Outputs(out, Applied.command, inputs=inputs) as outputs:
        copies = copy_names([path for path in paths if path])
        drafts: list[Path | None] = [None] * len(sources)
        if outputs:
            Applied.reserve(outputs, report=report)
            is_ours = _earlier_copy(outputs.folder)
            drafts = [outputs.draft(name, is_ours).absolute() for name in copies]
        if len(sources) > 1:
            problems = parallel.run(partial(_problem, job), sources, client=client, label="Checking")
            refuse_all(list(filter(None, problems)), where="The list of files")
        tasks = list(zip(sources, drafts, strict=True))
        done = parallel.run(partial(_apply_one, job), tasks, client=client, label="Applying")
        names = _told_apart([file.name for file in done], paths)
        done = [
            replace(file, name=names[index], output=copies[index] if outputs else None)
            for index, file in enumerate(done)
        ]
        result = Applied(model, tuple(done), provenance)
        if outputs:
            result.add_to(outputs, report=report)
    return result


def copy_names(paths: Sequence[Path]) -> list[str]:
    """Return what the scored copies of these files are called."""
    return distinct_names([path.name for path in paths], taken=("summary.csv", "report.html"))


def _earlier_copy(folder: Path) -> Recogniser:
    """Return a recogniser of scored copies: those that the folder's summary lists, or that have our columns."""
    summary = searchable_text(folder / "summary.csv") + "\n"

    def is_ours(path: Path) -> bool:
        if f",{as_text(path.name)}\n" in summary:
            return True
        try:
            return set(COLUMNS) <= set(columns(read(path)))
        except CytoruleError:
            return False

    return is_ours


def _told_apart(names: list[str], paths: list[Path | None]) -> list[str]:
    """Return the names, a repeated one with the folder it came from."""
    repeated = {name for name, other in zip(names, distinct_names(names), strict=True) if name != other}
    return distinct_names(
        [
            f"{path.absolute().parent.name}/{name}".lstrip("/") if path and name in repeated else name
            for name, path in zip(names, paths, strict=True)
        ]
    )


@dataclass(frozen=True)
class _Job:
    model: CellModel
    dataset: int | None
    kept_only: bool


def _problem(job: _Job, source: Source) -> str:
    try:
        Sorting(job.model, read(source, dataset=job.dataset))
    except CytoruleError as error:
        return str(error)
    return ""


def _apply_one(job: _Job, task: tuple[Source, Path | None]) -> AppliedFile:
    source, draft = task
    sample = read(source, dataset=job.dataset)
    sorting = Sorting(job.model, sample)
    if draft is not None:
        write_with(sample, draft, COLUMNS, sorting.decide, only="keep" if job.kept_only else None)
        return sorting.account()
    blocks = parallel.run(lambda span: sorting.decide(sample.rows(*span)), sample.spans())
    score, keep = np.concatenate([np.empty((0, 2)), *blocks]).T
    return replace(sorting.account(), score=score.copy(), keep=keep == 1)
