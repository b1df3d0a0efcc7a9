"""Events in AnnData, laid out as readfcs and pytometry do it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cytorule.arrays import Mask, Values
from cytorule.data.channels import SCATTER
from cytorule.data.names import text
from cytorule.data.sample import Channel, Sample, most_are_small
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.io.fcs.reader import channel_from_keywords
from cytorule.io.fcs.spillover import from_keywords


def load(path: Path) -> Any:
    """Return the AnnData object in an h5ad file."""
    try:
        import anndata
    except ImportError:
        raise CytoruleError(
            f"{path.name} needs AnnData. Install cytorule with its 'anndata' extra.",
            code="missing_extra",
            sample=path.name,
        ) from None
    try:
        return anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise CytoruleError(
            f"{path.name} cannot be read as AnnData: {error}. Save it again.",
            code="unreadable_file",
            sample=path.name,
        ) from None


def from_anndata(data: Any) -> Sample:
    """Return X as the channels. The columns of obs can be labels or groups, and are never features."""
    if data.X is None:
        raise CytoruleError("The AnnData object has nothing in X. Put the events there.", code="no_events")
    matrix, meta = data.X, data.uns.get("meta", {})
    precision = np.result_type(np.float32, matrix.dtype)

    def rows(start: int, stop: int) -> Values:
        block = matrix[start:stop]
        return np.ascontiguousarray(block.toarray() if hasattr(block, "toarray") else block, precision)

    channels = tuple(_channel(name, row) for name, row in data.var.iterrows())
    columns = {str(name): np.asarray(cells) for name, cells in data.obs.items()}
    # readfcs keeps the FCS keywords in uns['meta'], in lower case and without their $.
    keywords = {f"${key.upper()}": value for key, value in meta.items() if isinstance(value, str)}
    sample = Sample("AnnData", channels, data.n_obs, rows, text=columns, keywords=keywords)
    if not (meta and sample.events):
        return sample
    preview = sample.preview().astype(np.float64)
    whole = (preview == np.floor(preview)).all(axis=0)
    if not whole.all() and _is_transformed(channels, preview):
        message = "X is already transformed, so no spillover matrix is applied."
        return replace(sample, notes=(Finding("already_transformed", "note", message),))
    return _with_spillover(_as_scale_values(sample, whole), data)


def _channel(variable: str, row: Any) -> Channel:
    """readfcs keeps the detector and the marker in columns of var, and names the variable after the marker."""
    if "channel" not in row:
        return Channel(variable, text(row.get("marker", "")))
    return Channel(text(row["channel"]) or variable, text(row.get("marker", variable)))


def _is_transformed(channels: Sequence[Channel], events: Values) -> bool:
    """X is transformed in place and the keywords stay as they were, so only the values can show it."""
    stains = [
        values
        for channel, values in zip(channels, events.T, strict=True)
        if not re.search(SCATTER, channel.name, re.IGNORECASE) and values.min() < values.max()
    ]
    return most_are_small(stains)


def _with_spillover(sample: Sample, data: Any) -> Sample:
    """Add the matrix that readfcs keeps as a frame, unless X has been compensated with it."""
    frame = data.uns["meta"].get("spill")
    if not hasattr(frame, "columns"):
        return sample
    # The only trace of pytometry's compensation is that it keeps the earlier values in this layer.
    if "original" in data.layers and (data.layers["original"] != data.X).sum():
        message = "X differs from the layer 'original', so it is taken as compensated."
        return replace(sample, compensated=True, notes=(Finding("already_compensated", "note", message),))
    detectors = _detectors(list(frame.columns), data.var_names, sample.channels)
    keyword = ",".join(map(str, [len(detectors), *detectors, *frame.to_numpy().ravel()]))
    notes: list[Finding] = []
    spillover = from_keywords({"SPILL": keyword}, [channel.name for channel in sample.channels], notes)
    return replace(sample, spillover=spillover, notes=tuple(notes))


def _as_scale_values(sample: Sample, whole: Mask) -> Sample:
    """Undo log amplifiers and gains, since readfcs leaves values as the FCS file stored them.

    `whole` says which channels hold whole numbers. A channel of an integer file that no longer does has been
    converted by someone else, and is left alone.
    """
    keywords = sample.keywords
    numbers = {
        name: int(found[1]) for key, name in keywords.items() if (found := re.fullmatch(r"\$P(\d+)N", key))
    }
    kind = keywords.get("$DATATYPE", "F").upper()
    channels = list(sample.channels)
    for index, channel in enumerate(sample.channels):
        if channel.name in numbers and (kind != "I" or whole[index]):
            described = channel_from_keywords(keywords, numbers[channel.name], kind, [])
            channels[index] = msgspec.structs.replace(described, label=channel.label)

    def rows(start: int, stop: int) -> Values:
        stored = sample.rows(start, stop).T
        return np.column_stack([c.scale_values(values) for c, values in zip(channels, stored, strict=True)])

    return replace(sample, channels=tuple(channels), rows=rows)


def _detectors(names: list[str], variables: Sequence[str], channels: Sequence[Channel]) -> list[str]:
    """Return the detector for each heading of the matrix.

    readfcs heads it with the names of the variables, which are markers. A marker that is on several detectors
    must head as many columns, which are then taken in order.
    """
    detectors: dict[str, list[str]] = {}
    for variable, channel in zip(variables, channels, strict=True):
        detectors.setdefault(variable.replace("/", "_"), []).append(channel.name)  # HDF5 allows no slash
    without_slashes = [name.replace("/", "_") for name in names]
    names = [key if key in detectors else name for key, name in zip(without_slashes, names, strict=True)]
    for name, count in Counter(names).items():
        detectors.setdefault(name, [name] * count)  # a heading that is no variable is a detector already
        if len(detectors[name]) != count:
            raise CytoruleError(
                f"The AnnData's spillover matrix names '{name}', which is the marker of several detectors. "
                "Read the FCS file with reindex=False, or give cytorule the FCS file itself.",
                code="invalid_matrix",
                channel=name,
            )
    return [detectors[name].pop(0) for name in names]
