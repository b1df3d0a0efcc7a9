"""The names that a form can offer, given the files that have been chosen: classes, gates, columns and labels."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from cytorule.app.folder import Folder
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError
from cytorule.gating import read_gates
from cytorule.io.paths import confined_to
from cytorule.io.sheets.reader import read_cohort
from cytorule.labelled.tubes import columns, distinct_labels, from_labels


def suggestions(folder: Folder, parameter: str, values: Mapping[str, Any]) -> list[str]:
    """Return the names for one field, or none if its files cannot be read. The run will then say why."""
    with suppress(CytoruleError, OSError), confined_to(folder.root):
        return _names(folder, parameter, values)
    return []


def _names(folder: Folder, parameter: str, values: Mapping[str, Any]) -> list[str]:
    if parameter == "positive":
        if not values.get("source"):
            return []
        labels = read_cohort(folder.path(values["source"]), labelled=False).roster.labels
        return sorted(set(labels) - {""})
    tubes = values.get("classes") or [] if values.get("way") == "tubes" else []
    if parameter == "keep" and tubes:
        return list(dict.fromkeys(name.strip() for name, _ in tubes if name.strip()))
    sample = _first_sample(folder, [file for _, file in tubes if file] or values.get("data") or [])
    if sample is None:
        return []
    if parameter == "label":
        return list(columns(sample))
    if parameter == "keep" and values.get("way") == "column":
        return (
            list(distinct_labels(from_labels([sample], values["label"], "label")))
            if values.get("label")
            else []
        )
    return read_gates(folder.path(values["gates"])).paths(sample) if values.get("gates") else []


def _first_sample(folder: Folder, chosen: list[str]) -> Sample | None:
    """`chosen` holds names of files, and patterns that stand for whole subfolders."""
    for name in folder.names("fcs", "table"):
        if name in chosen or str(PurePosixPath(name).with_stem("*")) in chosen:
            return folder.sample(name)
    return None
