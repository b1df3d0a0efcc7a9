"""Events in AnnData, laid out as readfcs and pytometry do it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cytorule.arrays import Mask, Values
from cytorule.data.names import text
from cytorule.data.sample import Channel, Sample
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.io.fcs.reader import channel_from_keywords
from cytorule.io.fcs.spillover import from_keywords
from cytorule.preprocessing.defaults import on_analysis_scale


def load(path: Path) -> Any:
    try:
        import anndata
    except ImportError:
        raise CytoruleError(
            f"{path.name} needs AnnData. Install cytorule with its 'anndata' extra."
        ) from None
    try:
        return anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise CytoruleError(f"{path.name} cannot be read as AnnData: {error}. Save it again.") from None


def from_anndata(data: Any) -> Sample:
    """Return X as the channels. The columns of obs can be labels or groups, and are never features."""
    if data.X is None:
        raise CytoruleError("The AnnData object has nothing in X. Put the events there.")
    matrix, meta = data.X, data.uns.get("meta", {})
    precision = np.result_type(np.float32, matrix.dtype)

    def rows(start: int, stop: int) -> Values:
        block = matrix[start:stop]
        return np.ascontiguousarray(block.toarray() if hasattr(block, "toarray") else block, precision)

    channels = tuple(
        Channel(text(row.get("channel")) or name, text(row.get("marker", name if "channel" in row else "")))
        for name, row in data.var.iterrows()
    )
    columns = {str(name): np.asarray(cells) for name, cells in data.obs.items()}
    keywords = {f"${key.upper()}": value for key, value in meta.items() if isinstance(value, str)}
    sample = Sample("AnnData", channels, data.n_obs, rows, text=columns, keywords=keywords)
    if not (meta and sample.events):
        return sample
    preview = sample.preview().astype(np.float64)
    whole = (preview == np.floor(preview)).all(axis=0)
    if not whole.all() and on_analysis_scale(channels, preview):
        return replace(
            sample,
            notes=(
                Finding(
                    "already_transformed",
                    "note",
                    "X is already transformed, so no spillover matrix is applied.",
                ),
            ),
        )
    sample = _as_scale_values(sample, whole)
    if not hasattr(spill := meta.get("spill"), "columns"):
        return sample
    if "original" in data.layers and (data.layers["original"] != matrix).sum():  # pytometry's only trace
        note = "X differs from the layer 'original', so it is taken as compensated."
        return replace(sample, compensated=True, notes=(Finding("already_compensated", "note", note),))
    named = _detectors(list(spill.columns), data.var_names, channels)
    keyword = ",".join(map(str, [len(named), *named, *spill.to_numpy().ravel()]))
    notes: list[Finding] = []
    spillover = from_keywords({"SPILL": keyword}, [channel.name for channel in channels], notes)
    return replace(sample, spillover=spillover, notes=tuple(notes))


def _as_scale_values(sample: Sample, whole: Mask) -> Sample:
    """readfcs leaves values as the FCS file stored them, before log amplifiers and gains are undone."""
    keywords = sample.keywords
    places = {name: key[2:-1] for key, name in keywords.items() if key[:2] + key[-1] == "$PN"}
    kind = keywords.get("$DATATYPE", "F").upper()
    channels = list(sample.channels)
    for index, channel in enumerate(sample.channels):
        place = places.get(channel.name, "")
        if place.isdecimal() and (kind != "I" or whole[index]):
            described = channel_from_keywords(keywords, int(place), kind, [])
            channels[index] = msgspec.structs.replace(described, label=channel.label)

    def rows(start: int, stop: int) -> Values:
        stored = sample.rows(start, stop).T
        return np.column_stack([c.scale_values(values) for c, values in zip(channels, stored, strict=True)])

    return replace(sample, channels=tuple(channels), rows=rows)


def _detectors(names: list[str], variables: Sequence[str], channels: Sequence[Channel]) -> list[str]:
    """readfcs heads the matrix with the names of the variables, which are markers and may be repeated."""
    detectors: dict[str, list[str]] = {}
    for variable, channel in zip(variables, channels, strict=True):
        detectors.setdefault(variable.replace("/", "_"), []).append(channel.name)  # HDF5 allows no slash
    names = [key if (key := name.replace("/", "_")) in detectors else name for name in names]
    for name, count in Counter(names).items():
        if len(detectors.setdefault(name, [name] * count)) != count:
            raise CytoruleError(
                f"The AnnData's spillover matrix names '{name}', which is the marker of several detectors. "
                "Read the FCS file with reindex=False, or give cytorule the FCS file itself."
            )
    return [detectors[name].pop(0) for name in names]
