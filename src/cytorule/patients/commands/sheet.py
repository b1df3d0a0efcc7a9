"""`patients sheet`: draft a sample sheet from a folder of event files."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cytorule import parallel
from cytorule.data.channels import match_all, unique_names
from cytorule.data.duplicates import identical_files
from cytorule.data.names import natural_order
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.events import read
from cytorule.io.paths import existing_file
from cytorule.patients.commands.sheet_draft import Entry, SheetDraft
from cytorule.patients.commands.sheet_join import join
from cytorule.patients.commands.sheet_names import labels_from_folders, sample_and_tube_names
from cytorule.result import Provenance

# A panel with at most this share of the commonest one's files is left out as stray. Listed as a tube, it would
# leave most samples incomplete.
STRAY_PANEL_SHARE = 0.2

FCS_SUFFIXES = (".fcs", ".lmd")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")

_SET_UP_CONTROL = re.compile(
    r"(?<![a-z])(compensation|unstained|fmo|beads?|stained control|single stain)", re.IGNORECASE
)


def sheet(
    folder: str | os.PathLike[str], *, clinical: Any = None, columns: Mapping[str, str] | None = None
) -> SheetDraft:
    """Return a draft sample sheet, in which whatever cannot be told safely is left blank.

    Files with the same markers are one tube. Tubes are joined into samples only where their names pair them
    off, and subfolders become labels only where they look like a few groups of whole samples.

    Parameters
    ----------
    folder
        It and its subfolders are searched for FCS files or, if there are none, for tables of events.
    clinical
        A spreadsheet or frame with a row for each sample or person, whose label and other columns are copied in.
    columns
        The headings of its columns, such as `{"label": "Diagnosis", "sample": "Lab number"}`.
    """
    root = Path(folder).absolute()
    if not root.is_dir():
        message = f"There is no folder {folder}. Name the folder that holds the event files."
        raise CytoruleError(message, code="missing_file", parameter="folder")
    if columns and clinical is None:
        message = (
            f"{option('columns')} names the columns of a clinical sheet. Give one with {option('clinical')}."
        )
        raise CytoruleError(message, code="missing_option", parameter="clinical")
    inputs = (Path(clinical).absolute(),) if isinstance(clinical, str | os.PathLike) else ()
    headers, reasons = _find_files(root, inputs)
    panels = []
    groups = _grouped_by_panel(headers)
    commonest = max(map(len, groups), default=0)
    for files in groups:
        if len(files) > STRAY_PANEL_SHARE * commonest:
            panels.append(files)
        else:
            reasons |= dict.fromkeys(files, "few other files have the same markers.")
    left_out = {file.relative_to(root).as_posix(): reason for file, reason in reasons.items()}
    if not panels:
        message = f"{folder} and its subfolders hold no event file of a sample."
        if left_out:
            name = next(iter(left_out))
            message += f" Left out {name}: {left_out[name]}"
        raise CytoruleError(message, code="no_files", parameter="folder")

    panel_of = {file: panel for panel, files in enumerate(panels) for file in files}
    files = sorted(panel_of, key=natural_order)
    shared_folder = Path(os.path.commonpath([file.parent for file in files]))
    paths = [file.relative_to(shared_folder) for file in files]
    samples, tubes = sample_and_tube_names(paths, [panel_of[file] for file in files])
    labels = labels_from_folders(paths, samples)
    entries = [
        Entry(file, sample, tubes[panel_of[file]], label)
        for file, sample, label in zip(files, samples, labels, strict=True)
    ]
    markers = {
        tube: unique_names(headers[panel[0]].channels) for tube, panel in zip(tubes, panels, strict=True)
    }
    joined = None
    if clinical is not None:
        names = [entry.sample or entry.file.stem for entry in entries]
        joined = join(names, clinical, columns, needs_label=not any(labels))
        entries = [
            entry.with_clinical(joined.cells.get(name)) for entry, name in zip(entries, names, strict=True)
        ]
    return SheetDraft(tuple(entries), markers, left_out, Provenance({}, inputs), joined)


def _event_files(root: Path, other_inputs: tuple[Path, ...]) -> list[Path]:
    """Return the FCS files or, if there are none, the tables. Beside FCS files, a table is a sheet or an export."""
    others = {path.resolve() for path in other_inputs}
    found = [path for path in sorted(root.rglob("*"), key=natural_order) if not path.name.startswith(".")]
    for suffixes in (FCS_SUFFIXES, TABLE_SUFFIXES):
        files = [path for path in found if path.suffix.lower() in suffixes and path.is_file()]
        if files := [path for path in files if path.resolve() not in others]:
            return files
    return []


def _find_files(root: Path, other_inputs: tuple[Path, ...]) -> tuple[dict[Path, Sample], dict[Path, str]]:
    """Return the header of each file that is worth listing, and the reason why each other one is not."""
    files = []
    reasons = {}
    for found in _event_files(root, other_inputs):
        path = existing_file(found)
        if _SET_UP_CONTROL.search(str(path.relative_to(root)).replace("_", " ")):
            reasons[path] = "named like a set-up control."
        else:
            files.append(path)

    headers = {}
    for path, outcome in zip(files, parallel.run(_header_or_problem, files, label="Reading"), strict=True):
        if isinstance(outcome, Sample):
            headers[path] = outcome
        else:
            reasons[path] = outcome

    for group in identical_files({path: path for path in headers}):
        # The shortest name is taken for the original, since a copy's is longer: "s1 (copy).fcs".
        original, *copies = sorted(group, key=lambda path: len(str(path)))
        for copy in copies:
            reasons[copy] = f"the same bytes as {original.relative_to(root).as_posix()}."
            del headers[copy]
    return headers, reasons


def _header_or_problem(path: Path) -> Sample | str:
    try:
        sample = read(path)
        # The keywords and events of thousands of files would take much memory.
        return replace(sample.holding(np.empty((0, len(sample.channels)))), keywords={}, text={})
    except CytoruleError as error:
        return str(error).removeprefix(f"{path.name} ")


def _grouped_by_panel(headers: dict[Path, Sample]) -> list[list[Path]]:
    """Return groups of files that have the same markers."""
    groups: list[list[Path]] = []
    for path, header in headers.items():
        for group in groups:
            if _same_panel(headers[group[0]], header):
                group.append(path)
                break
        else:
            groups.append([path])
    return groups


def _same_panel(one: Sample, other: Sample) -> bool:
    if len(one.channels) != len(other.channels):
        return False
    try:
        matches = [other.channels[index] for index in match_all(other, one.channels)]
    except CytoruleError:
        return False
    # Matching accepts a detector that has no marker in place of one that has. Here that is an unstained tube.
    return all(
        (channel.marker == channel.name) == (match.marker == match.name)
        for channel, match in zip(one.channels, matches, strict=True)
    )
