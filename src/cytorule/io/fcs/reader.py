"""Read FCS 2.0 to 3.2, repairing what instruments are known to get wrong and saying so."""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from cytorule.arrays import Values
from cytorule.data.sample import Channel, Sample, is_time
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.io.fcs.damage import damaged, unsupported
from cytorule.io.fcs.data_segment import Segment, Storage, ascii_numbers
from cytorule.io.fcs.locating import locate, stated_places
from cytorule.io.fcs.spillover import from_keywords
from cytorule.io.fcs.text_segment import Header, read_headers, whole
from cytorule.io.paths import Version

MAX_CHANNELS = 4_096  # ten times any instrument's, so that a damaged $PAR cannot use up the memory
MAX_LOG_DECADES = 20  # amplifiers have four or five; far more is a damaged keyword, and would overflow


def read_fcs(path: Path, dataset: int = 1) -> Sample:
    """Return one data set, counting from 1. Its events are read when they are asked for."""
    try:
        return _read(path if path.is_absolute() else path.absolute(), dataset)
    except CytoruleError as error:
        message = f"{path.name} cannot be read: {error}"
        raise CytoruleError(message, code=error.code, parameter=error.parameter, sample=path.name) from None


def _read(path: Path, dataset: int) -> Sample:
    notes: list[Finding] = []
    repairs: list[str] = []
    with path.open("rb") as file:
        headers = read_headers(file, repairs)
        size = file.seek(0, os.SEEK_END)
    if not 1 <= dataset <= len(headers):
        message = f"it has no data set {dataset} (it holds {len(headers)}, counted from 1)."
        raise CytoruleError(message, code="wrong_dataset", parameter="dataset")
    if len(headers) > 1:
        message = f"Data set {dataset} of {len(headers)} was read; {option('dataset')} chooses another."
        notes.append(Finding("several_datasets", "note", message, parameter="dataset"))
    header = headers[dataset - 1]
    keywords = header.keywords
    if keywords.get("$MODE", "L").upper() != "L":
        raise unsupported(f"it holds histograms ($MODE {keywords['$MODE']}), not a list of events.")
    count = whole(keywords.get("$PAR"))
    if not 1 <= count <= MAX_CHANNELS:
        raise damaged(f"$PAR is '{keywords.get('$PAR', '')}', not 1 to {MAX_CHANNELS:,} channels.")
    storage, channels, channel_repairs = _layout(count, tuple(map(keywords.get, _layout_keywords(count))))
    repairs += channel_repairs
    events, rows = _events(path, size - header.base, header, storage, channels, repairs)
    return Sample(
        name=path.name,
        channels=channels,
        events=events,
        rows=rows,
        kind="fcs",
        path=path,
        spillover=from_keywords(keywords, [channel.name for channel in channels], notes),
        keywords=keywords,
        version=header.version,
        dataset=dataset,
        datasets=len(headers),
        notes=tuple(notes),
        repairs=tuple(Finding("fcs_repaired", "note", repair) for repair in dict.fromkeys(repairs)),
    )


@lru_cache(maxsize=16)
def _layout_keywords(count: int) -> list[str]:
    """Return every keyword that `_storage` and `channel_from_keywords` read. Their values key the cache."""
    parts = ("DATATYPE", "B", "E", "G", "N", "R", "S", "V")
    return ["$DATATYPE", "$TIMESTEP", *(f"$P{n}{part}" for n in range(1, count + 1) for part in parts)]


@lru_cache(maxsize=16)  # the files of a study mostly describe their channels alike
def _layout(
    count: int, values: tuple[str | None, ...]
) -> tuple[list[Storage], tuple[Channel, ...], list[str]]:
    """Return how each channel is stored, what it is, and the repairs made, from the `_layout_keywords`."""
    keywords = {key: value for key, value in zip(_layout_keywords(count), values, strict=True) if value}
    storage = [_storage(keywords, n) for n in range(1, count + 1)]
    repairs: list[str] = []
    channels = [channel_from_keywords(keywords, n, item.kind, repairs) for n, item in enumerate(storage, 1)]
    return storage, tuple(channels), repairs


@lru_cache(maxsize=256)
def _positive(text: str | None) -> float | None:
    """Return a keyword's number if it is positive and of a size that an instrument could mean."""
    try:
        value = float(text.replace(",", ".")) if text else 0.0
    except ValueError:
        return None
    return value if 1e-30 < value < 1e30 else None


def _storage(keywords: Mapping[str, str], n: int) -> Storage:
    kind = (keywords.get(f"$P{n}DATATYPE") or keywords.get("$DATATYPE", "")).upper()
    stated = keywords.get(f"$P{n}B", "")
    bits = whole(stated)
    if kind == "I" and 1 <= bits <= 64:
        size = bits // 8
        if bits % 8:  # such values are padded to a word of 1, 2, 4 or 8 bytes: 18 bits take 4
            size = next(word for word in (1, 2, 4, 8) if bits <= 8 * word)
        # Instruments keep flags in the bits above those that the range needs, so only the lower ones count.
        levels = math.ceil(_positive(keywords.get(f"$P{n}R")) or 2**bits)
        bits_used = min(bits, max(1, (levels - 1).bit_length()))
        return Storage(kind, size, mask=2**bits_used - 1)
    if (kind, bits) in (("F", 32), ("D", 64)):
        return Storage(kind, bits // 8)
    if kind == "A" and (stated == "*" or 1 <= bits <= 64):
        return Storage(kind, bits)  # here $PnB counts characters, and * (0) means values between separators
    raise damaged(f"channel {n} has data type '{kind}' and $P{n}B '{stated}', which FCS does not define.")


def channel_from_keywords(keywords: Mapping[str, str], n: int, kind: str, repairs: list[str]) -> Channel:
    """Return channel `n`, counting from 1, whose values are of data type `kind`. Add to `repairs` what was mended."""
    label = keywords.get(f"$P{n}S", "")
    name = keywords.get(f"$P{n}N") or label or f"P{n}"
    top = _positive(keywords.get(f"$P{n}R"))
    integer = kind in "IA"
    decades_text, _, offset_text = keywords.get(f"$P{n}E", "").partition(",")
    decades, offset = _positive(decades_text) or 0.0, _positive(offset_text) or 0.0
    gain = _positive(keywords.get(f"$P{n}G"))
    if is_time(name):
        step = _positive(keywords.get("$TIMESTEP"))
        if step is None:
            repairs.append("$TIMESTEP is missing or not a number, and was read as 1.")
        decades, gain = 0.0, 1 / (step or 1)  # so that its scale values are seconds
    elif decades and not integer:
        repairs.append("Floating-point data are already linear, so their log $PnE was ignored.")
        decades = 0.0
    elif decades:
        if top is None or decades > MAX_LOG_DECADES:
            raise damaged(f"the log amplifier of {name} is not described by its $PnE and $PnR.")
        if not offset:
            repairs.append("A log $PnE with an offset of 0 was read with an offset of 1.")
        gain = 1.0
    elif gain is None and keywords.get(f"$P{n}G"):
        repairs.append("A $PnG that is not a positive number was read as 1.")
    offset = (offset or 1.0) if decades else 0.0
    return Channel(
        name, label, top, integer, decades, offset, gain or 1.0, _positive(keywords.get(f"$P{n}V"))
    )


def _byte_order(stated: str) -> str:
    """Return the byte order, as `Segment` names it, for a $BYTEORD such as 1,2,3,4."""
    digits = re.sub(r"\D", "", stated)
    if digits and "12345678".startswith(digits):
        return "<"
    if digits and "87654321".endswith(digits):
        return ">"
    if digits == "3412":
        return "PDP"
    raise damaged(f"its byte order ($BYTEORD) is '{stated}', which FCS does not define.")


def _events(
    path: Path,
    size: int,
    header: Header,
    storage: list[Storage],
    channels: tuple[Channel, ...],
    repairs: list[str],
) -> tuple[int, Callable[[int, int], Values]]:
    """Return the number of events and the function that reads a range of them."""
    if not all(item.size for item in storage):
        values = _separated_ascii(path, size, header, channels)
        return len(values), lambda start, stop: values[start:stop]
    start, events = locate(header, size, sum(item.size for item in storage), repairs)
    is_text = all(item.kind == "A" for item in storage)  # which has no byte order, and need not state one
    order = "<" if is_text else _byte_order(header.keywords.get("$BYTEORD", ""))
    if order == "PDP" and any(item.size not in (1, 2, 4) for item in storage):
        raise damaged("byte order 3,4,1,2 is defined only for values of 8, 16 or 32 bits.")
    dtype = np.float32 if all(map(_fits_single_precision, storage, channels)) else np.float64
    return events, Segment(Version.of(path), header.base + start, order, storage, channels, dtype)


def _fits_single_precision(storage: Storage, channel: Channel) -> bool:
    """Return whether single precision holds a channel's scale values as exactly as the file does."""
    if storage.kind == "F":
        return True
    is_unchanged = channel.gain == 1 and not channel.decades
    is_small_integer = storage.kind == "I" and storage.mask < 2**24  # a single has 24 significant bits
    return is_small_integer and (is_unchanged or is_time(channel.name))


def _separated_ascii(path: Path, size: int, header: Header, channels: tuple[Channel, ...]) -> Values:
    """Read numbers written as text between spaces or commas. They have no fixed width, so all are read at once."""
    places = stated_places(header)
    start, end = (places[0].start, places[0].end) if places else (0, -1)
    with path.open("rb") as file:
        file.seek(header.base + min(start, size))
        words = file.read(max(0, min(end + 1, size) - start)).replace(b",", b" ").split()
    events = whole(header.keywords.get("$TOT"))
    needed = events * len(channels) if events else len(words)
    if len(words) != needed or needed % len(channels) or any(len(word) > 64 for word in words):
        raise damaged(f"it is truncated or damaged: {needed:,} values expected, {len(words):,} found.")
    stored = ascii_numbers(np.array(words, dtype=bytes), "it").reshape(-1, len(channels))
    with np.errstate(all="ignore"):
        return np.column_stack([channel.scale_values(stored[:, j]) for j, channel in enumerate(channels)])
